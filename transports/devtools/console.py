"""`crux.console`: one line that serves the bridge and the console from a running program."""

import atexit
import os
import sys
import tempfile
from contextlib import suppress
from typing import Any, Self, TextIO

from crux import limits
from crux.errors import Unavailable
from crux.store import CruxStore
from crux.transports.app import App
from crux.transports.server.asgi import Server

PORT = 8766  # the same each time, so that an open page finds a restarted program


class Console:
    """A server on loopback, on a thread of its own. `url` holds no secret, and a `link()` does."""

    def __init__(self, store: CruxStore[Any], app: App | None, port: int | None) -> None:
        # Looking at a store, or at a copy of one, must not send its webhooks.
        self._server = Server(store, app, upkeep=False)
        try:
            self._listening = self._server.start(port=PORT if port is None else port)
        except Unavailable:
            if port is not None:
                raise
            self._listening = self._server.start(port=0)
        self.port = self._listening.port
        self.url = f"http://127.0.0.1:{self.port}/console/"

    def __repr__(self) -> str:
        return f"<Console at {self.url}>"

    def link(self) -> str:
        """An address that signs one browser in, once."""
        return f"{self.url}#ticket={self._server.sessions.ticket()}"

    def stop(self) -> None:
        self._listening.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def console(
    store: CruxStore[Any], app: App | None = None, *, port: int | None = None, quiet: bool = False
) -> Console:
    """Serve the console for a store and, unless `quiet`, say on standard error how to sign in.

    Without a `port` it takes 8766, or a free one if that is in use.
    """
    running = Console(store, app, port)
    if not quiet:
        announce(running.link(), sys.stderr)
    return running


def announce(link: str, output: TextIO, *, outlives: bool = False) -> None:
    """Show a link on a terminal. Other output tends to end up in a log, so it gets a file."""
    terms = f"works once, within {limits.TICKET_SECONDS // 60} minutes"
    if output.isatty():
        return print(f"Open the console. This link {terms}:\n\n  {link}\n", file=output, flush=True)
    descriptor, path = tempfile.mkstemp(".txt", "crux-console-")  # which only this user can read
    with open(descriptor, "w") as file:
        print(link, file=file)
    if not outlives:
        atexit.register(_remove, path, os.getpid())
    return print(f"A link to the console, which {terms}, is in {path}", file=output, flush=True)


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        with suppress(OSError):
            os.remove(path)
