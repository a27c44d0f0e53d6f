"""`crux dev`."""

import signal
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

import crux
from crux.errors import InvalidInput, shown
from crux.transports.cli.arguments import Embed, ServerKey, load, load_embedder

if TYPE_CHECKING:
    from crux.transports.devtools.console import Console


def dev(
    store: Annotated[
        str, typer.Argument(help="A store's file, created if need be, or a server's address.")
    ],
    port: Annotated[int, typer.Option(help="0 takes a free one.")] = 8765,
    embed: Embed = None,
    blobs: Annotated[
        str | None, typer.Option(help="A folder for blobs, if not the one beside the file.")
    ] = None,
    app: Annotated[str | None, typer.Option(help="Your functions, as module:app.")] = None,
    key: ServerKey = None,
) -> None:
    """Serve a store with its live console, and print a link that signs you in.

    Given a server's ws:// address and an admin key, print a link to that server's console.
    """
    import logging

    from crux.transports.devtools.console import announce

    if store.startswith(("ws://", "wss://")):
        with crux.open(store, key=key) as server:
            ticket = server.call("devtools.ticket")
        base = f"http{store.removeprefix('ws').rstrip('/').removesuffix('/ws')}"
        return announce(f"{base}/console/#ticket={ticket}", sys.stdout, outlives=True)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    functions = load(app, "app") if app else None
    if app and not isinstance(functions, crux.App):
        raise InvalidInput(f"{shown(app)} is no crux.App")
    with (
        crux.open(store, embed=load_embedder(embed), blobs=blobs) as opened,
        crux.console(opened, functions, port=port, quiet=True) as console,
    ):
        print(f"Serving at ws://127.0.0.1:{console.port}")
        return attend(console)


def attend(console: "Console") -> None:
    """Give a link, and another for each Enter on a terminal, until the command is stopped."""
    from crux.transports.devtools.console import announce

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        announce(console.link(), sys.stdout)
        if sys.stdin.isatty() and sys.stdout.isatty():
            if sys.platform != "win32":
                signal.signal(signal.SIGTTIN, signal.SIG_IGN)
            print("Press Enter for another link, or Ctrl-C to stop.", flush=True)
            with suppress(OSError):  # a background job may not read its terminal
                for _ in sys.stdin:
                    announce(console.link(), sys.stdout)
        while True:
            time.sleep(3600)
