"""`crux serve`."""

import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Annotated

import typer

import crux
from crux.errors import InvalidInput, StorageError, shown
from crux.transports.cli.arguments import Embed, load, load_embedder


def serve(
    store: Annotated[str, typer.Argument(help="The store's file, created if need be.")],
    port: Annotated[int, typer.Option(help="0 takes a free one.")] = 8765,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    embed: Embed = None,
    blobs: Annotated[
        str | None, typer.Option(help="A folder for blobs, if not the one beside the file.")
    ] = None,
    app: Annotated[str | None, typer.Option(help="Your functions, as module:app.")] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A name that clients reach the server by.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(help="A web page's origin that may call the server.")
    ] = None,
) -> None:
    """Serve a store over a websocket and HTTP.

    The admin key is CRUX_ADMIN_KEY, or else one that is made on the first start.
    """
    import logging

    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    functions = load(app, "app") if app else None
    if app and not isinstance(functions, crux.App):
        raise InvalidInput(f"{shown(app)} is no crux.App")
    _allow_many_connections()
    with crux.open(store, embed=load_embedder(embed), blobs=blobs) as opened:
        hosts = [host, *(allow_host or ())]
        server = crux.Server(opened, functions, hosts=hosts, origins=allow_origin or ())
        listening = server.listen(host, port)
        if not os.environ.get("CRUX_ADMIN_KEY"):
            _ensure_admin_key(crux.Keys(opened), store)
        # uvicorn raises the signal again once it has stopped, and the store must still close.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"Serving {store} at {listening.url}", flush=True)
        with suppress(KeyboardInterrupt):
            listening.run()
    # Python would wait for the threads of calls that the server has given up on.
    last_resort = threading.Timer(2, os._exit, [0])
    last_resort.daemon = True
    last_resort.start()


def _ensure_admin_key(keys: "crux.Keys", store: str) -> None:
    if any(key.admin for key in keys.list()):
        return
    key, secret = keys.create("admin", admin=True)
    if sys.stdout.isatty():
        print(f"Made an admin key. It is not shown again:\n\n  export CRUX_KEY={secret}\n")
        return
    # Output that is not a terminal tends to end up in a log.
    path = f"{os.path.expanduser(store) if store != ':memory:' else 'crux'}.admin-key"
    try:
        with suppress(FileNotFoundError):
            os.remove(path)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            print(secret, file=file)
    except OSError as error:
        keys.revoke(key.id)
        raise StorageError(f"cannot save the admin key ({error}); set CRUX_ADMIN_KEY") from None
    print(f"Made an admin key, and saved it to {path}")


def _allow_many_connections() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))
