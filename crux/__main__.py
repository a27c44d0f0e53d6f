from crux.transports.cli import main

main()
