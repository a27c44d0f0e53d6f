"""`crux serve`."""

import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated

import typer

import crux
from crux.errors import InvalidInput, StorageError, shown


def serve(
    store: Annotated[str, typer.Argument(help="The store's file, created if need be.")],
    port: Annotated[int, typer.Option(help="0 takes a free one.")] = 8765,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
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
    functions = _load(app) if app else None
    _allow_many_connections()
    with crux.open(store) as opened:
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


def _load(reference: str) -> "crux.App":
    module, _, name = reference.partition(":")
    module = module.removesuffix(".py").replace("/", ".")
    sys.path.insert(0, os.getcwd())
    try:
        app = getattr(import_module(module), name or "app", None)
    except ModuleNotFoundError as error:
        raise InvalidInput(f"cannot import {shown(module)} from {os.getcwd()}: {error}") from None
    if not isinstance(app, crux.App):
        raise InvalidInput(f"{module} has no crux.App named {shown(name or 'app')}")
    return app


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
