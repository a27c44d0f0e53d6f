"""Hears of other processes' commits, so that the log need seldom be polled.

A notification is only a wake-up. It has no content, and polling covers one that is lost.
"""

import selectors
import socket
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress

import psycopg

from crux.backends.postgres.pool import Address
from crux.backends.postgres.wire import is_direct

_POLL_SECONDS = 0.25
_DEAF_POLL_SECONDS = 0.04  # behind a pooler, or while the connection is being made
_UNWANTED_SECONDS = 5.0


class Listener:
    """Its thread and its connection last for as long as somebody keeps asking for `news`."""

    def __init__(self, address: Address, channel: str) -> None:
        self._address = address
        self._channel = channel
        self._thread: threading.Thread | None = None
        self._bell: socket.socket | None = None
        self._asked_at = self._told_at = 0.0
        self._heard = self._listening = self._pooled = self._closed = False

    def news(self, wake: Callable[[], None]) -> bool:
        now = self._asked_at = time.monotonic()
        if not (self._pooled or self._closed or (self._thread and self._thread.is_alive())):
            self._thread = threading.Thread(
                target=self._run, args=[weakref.WeakMethod(wake)], name="crux-listen", daemon=True
            )
            self._thread.start()
        patience = _POLL_SECONDS if self._listening else _DEAF_POLL_SECONDS
        if not self._heard and now - self._told_at < patience:
            return False
        self._heard, self._told_at = False, now
        return True

    def close(self) -> None:
        self._closed = True
        if bell := self._bell:
            bell.close()
        if self._thread:
            self._thread.join()

    def _run(self, wake: "weakref.WeakMethod[Callable[[], None]]") -> None:
        rung, self._bell = socket.socketpair()
        with rung, self._bell:
            try:
                self._listen(rung, wake)
            except (psycopg.Error, OSError):
                self._listening = False
                rung.settimeout(0 if self._closed else 1)  # then `news` starts over
                with suppress(OSError):
                    rung.recv(1)
            self._listening = False

    def _listen(self, rung: socket.socket, wake: "weakref.WeakMethod[Callable[[], None]]") -> None:
        with self._address.connect() as connection, selectors.DefaultSelector() as selector:
            self._pooled = not is_direct(connection)
            if self._pooled:
                return
            connection.execute(f"LISTEN {self._channel}".encode())
            self._heard = self._listening = True
            selector.register(rung, selectors.EVENT_READ)
            selector.register(connection.fileno(), selectors.EVENT_READ)
            while not self._closed and time.monotonic() - self._asked_at < _UNWANTED_SECONDS:
                selector.select(_UNWANTED_SECONDS)
                connection.pgconn.consume_input()
                if list(iter(connection.pgconn.notifies, None)):
                    self._heard = True
                    (wake() or _nothing)()


def _nothing() -> None:
    pass
