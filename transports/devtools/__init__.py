"""The devtools bridge: the `devtools.*` functions of a server, which the console is a view of."""
