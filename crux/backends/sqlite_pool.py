"""Connections to one SQLite file, lent to one thread at a time and never carried over a fork."""

import os
import threading
import time
from typing import Any

import apsw

from crux import forks
from crux.backends import sqlite_file
from crux.errors import Closed, UsageError

_IDLE = 4  # connections kept for reuse; each has a page cache of its own
_FORK_PATIENCE_SECONDS = 2.0

# Connections that a fork caught in use, by file. SQLite tracks a file's locks per process, so the
# child would believe that it holds the parent's. It must neither close these nor open others.
_stranded: dict[str, list[apsw.Connection]] = {}


class Pool:
    """Lends a cursor, each on a connection of its own."""

    def __init__(self, path: str, *, cache_bytes: int) -> None:
        self._path = path
        self._cache_bytes = cache_bytes
        self._open: set[apsw.Connection] = set()
        self._idle: list[apsw.Cursor] = []
        self._returned = self._idle  # a list of its own during a fork, so that nothing is lent
        self._opening = threading.Lock()
        self._closed = False
        forks.attend(self)

    def take(self) -> apsw.Cursor:
        try:
            return self._idle.pop()
        except IndexError:
            pass
        with self._opening:
            if self._closed:
                raise Closed("the store is closed")
            if os.path.realpath(self._path) in _stranded:
                raise UsageError(
                    f"this process was forked during a transaction on {self._path}, so it cannot "
                    "use that file safely; start processes with multiprocessing's 'spawn' method"
                )
            try:
                # The first connection does most of the work, so the others get a small cache.
                share = 16 if self._open else 1
                connection = sqlite_file.connect(self._path, self._cache_bytes // share)
            except sqlite_file.FAILURES as error:
                raise sqlite_file.explain(error, self._path) from None
            self._open.add(connection)
        return connection.cursor()

    def give(self, cursor: apsw.Cursor) -> None:
        self._returned.append(cursor)
        if self._closed or len(self._returned) > _IDLE:
            self._close_returned(keep=0 if self._closed else _IDLE)

    def one(self, sql: str, bindings: tuple[bytes, ...] = ()) -> Any:
        """The one row that a statement finds, or None. `take` and `give` are inlined for `get`."""
        try:
            cursor = self._idle.pop()
        except IndexError:
            cursor = self.take()
        try:
            return cursor.execute(sql, bindings).get
        except sqlite_file.FAILURES as error:
            raise sqlite_file.explain(error, self._path) from None
        finally:
            self._returned.append(cursor)
            if self._closed:
                self._close_returned()

    def close(self) -> None:
        self._closed = True
        self._close_returned()

    def before_fork(self) -> None:
        self._opening.acquire()
        self._idle = []
        deadline = time.monotonic() + _FORK_PATIENCE_SECONDS
        self._close_returned()
        while self._open and time.monotonic() < deadline:
            time.sleep(0.001)
            self._close_returned()

    def after_fork(self, *, child: bool) -> None:
        if child and self._open:
            _stranded.setdefault(os.path.realpath(self._path), []).extend(self._open)
        else:
            self._idle = self._returned
        self._opening.release()

    def _close_returned(self, keep: int = 0) -> None:
        while len(self._returned) > keep:
            try:
                connection = self._returned.pop().connection
            except IndexError:  # another thread was quicker
                return
            connection.close(force=True)
            self._open.discard(connection)
