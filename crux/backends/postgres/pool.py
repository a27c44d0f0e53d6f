"""Connections to one database: how they are made, lent, and made again when they are lost.

Not psycopg's pool: that neither survives a fork nor takes back what an idle borrower holds, and it
reports a wrong password as a timeout.
"""

import random
import re
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from crux import forks
from crux.backends import Lost
from crux.backends.postgres.history import History
from crux.backends.postgres.wire import Rows, Statement, Wire, explain
from crux.errors import Closed, InvalidInput, Unavailable, shown

T = TypeVar("T")

_DEFAULTS = {
    "fallback_application_name": "crux",
    "target_session_attrs": "read-write",  # of several hosts, the primary
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_SNAPSHOTS = 10
_POINT_READS = 4
_CLOSING_SECONDS = 1.0
_IDLE_SECONDS = 0.1  # a snapshot that has gone unused for this long gives way to one that waits


class Address:
    """A URL: libpq's, with Crux's own parameters `schema` and `snapshots`."""

    def __init__(self, url: str) -> None:
        start, _, query = url.partition("?")
        own, rest = {"schema": "crux", "snapshots": str(_SNAPSHOTS)}, []
        for pair in filter(None, query.split("&")):
            name, _, value = pair.partition("=")
            if name in own:
                own[name] = unquote(value)
            else:
                rest.append(pair)
        self.schema = own["schema"]
        if not re.fullmatch(r"(?!pg_)[a-z_][a-z0-9_]{0,62}", self.schema):
            raise InvalidInput(
                "a schema's name is up to 63 lower-case letters, digits and underscores, and "
                f"starts with neither a digit nor pg_; {shown(self.schema)} is not one"
            )
        if not re.fullmatch(r"[1-9][0-9]{0,3}", own["snapshots"]):
            raise InvalidInput(f"snapshots is from 1 to 9999, not {shown(own['snapshots'])}")
        self.snapshots = int(own["snapshots"])
        server, _, database = start.partition("://")[2].partition("/")
        try:
            # Without that slash, libpq would take an @ among the parameters for the login's end.
            given = conninfo_to_dict(f"postgresql://{server}/{database}?{'&'.join(rest)}")
            # With an @ or a / in the password, part of it would be looked up as the host.
            if "@" in f"{given.get('host')}{given.get('port')}{database}":
                raise psycopg.ProgrammingError
        except (psycopg.Error, UnicodeError) as error:  # its message may quote the password
            unknown = re.search(r'query parameter: ("\w+")', str(error))
            raise InvalidInput(
                f"PostgreSQL's URL has no parameter {unknown[1]}"
                if unknown and "@" not in query  # or that may be the password's second half
                else "PostgreSQL's URL is postgresql://user:password@host:port/database, with "
                "any @, /, ? or % in the password percent-encoded"
            ) from None
        self._options: dict[str, Any] = {**_DEFAULTS, **given}

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(autocommit=True, prepare_threshold=None, **self._options)


class Seat:
    """A snapshot's hold on a connection. Use `wire` under `lock`: it may be taken away."""

    __slots__ = ("lock", "used_at", "wire")

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.used_at = time.monotonic()
        self.wire: Wire | None = None


class Pool:
    def __init__(self, address: Address, timeout: float) -> None:
        self.address = address
        self.history = History()
        self._timeout = timeout
        self._closed = False
        self._inherited: list[Wire] = []
        self._start()
        forks.attend(self)

    def _start(self) -> None:
        self._idle: list[Wire] = []
        self._seats: set[Seat] = set()
        self._vacancy = threading.Condition(threading.Lock())
        self._reading = threading.Semaphore(_POINT_READS)

    def take(self, first: Callable[[Wire], T]) -> tuple[Wire, T]:
        """A connection on which `first` has run. It waits for a database that is away."""
        since, pause = None, 0.0
        while True:
            if self._closed:
                raise Closed("the store is closed")
            self.history.check()
            wire = None
            try:
                wire = self._any()
                return wire, first(wire)
            except BaseException as error:
                if wire:
                    wire.roll_back()
                    self.give(wire)
                if not isinstance(error, Lost):
                    raise
                self._close_idle()  # they have probably gone the same way
                since = since or time.monotonic()
                if pause and time.monotonic() - since > self._timeout:
                    raise Unavailable(str(error)) from None
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause + 0.01, 0.5)

    def give(self, wire: Wire) -> None:
        if wire.sound and len(self._idle) < self.address.snapshots + _POINT_READS:
            self._idle.append(wire)
        else:
            wire.close()
        if self._closed:
            self._close_idle()

    def run(self, statement: Statement) -> Rows:
        """A statement that is a transaction by itself, and may safely run twice."""
        with self._reading:
            wire, rows = self.take(lambda wire: wire.read(statement))
            self.give(wire)
        return rows

    def seat(self) -> Seat:
        """Wait for room for one more snapshot. A function's slow step must not hold up others."""
        with self._vacancy:
            while len(self._seats) >= self.address.snapshots:
                idlest = min(self._seats, key=lambda seat: seat.used_at)
                left = idlest.used_at + _IDLE_SECONDS - time.monotonic()
                if left <= 0 and idlest.lock.acquire(blocking=False):
                    self._vacate(idlest)
                    idlest.lock.release()
                else:
                    idlest.used_at += _IDLE_SECONDS * (left <= 0)  # it is in use after all
                    self._vacancy.wait(max(left, 0.001))
            self._seats.add(seat := Seat())
        return seat

    def leave(self, seat: Seat) -> None:
        with seat.lock, self._vacancy:
            self._vacate(seat)
            self._vacancy.notify()

    def hurry(self) -> None:
        self._timeout = min(self._timeout, _CLOSING_SECONDS)

    def close(self) -> None:
        self._closed = True
        self._close_idle()

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, child: bool) -> None:
        if child:  # the sockets are the parent's, so they are neither used nor closed
            self._inherited += self._idle
            for seat in self._seats:
                self._inherited += filter(None, [seat.wire])
                seat.wire, seat.lock = None, threading.Lock()
            self._start()

    def _any(self) -> Wire:
        try:
            return self._idle.pop()
        except IndexError:
            pass
        try:
            wire = Wire(self.address.connect(), self.address.schema)
        except psycopg.Error as error:
            raise explain(error) from None
        try:
            self.history.compare(wire)
        except BaseException:
            wire.close()
            raise
        return wire

    def _vacate(self, seat: Seat) -> None:
        self._seats.discard(seat)
        wire, seat.wire = seat.wire, None
        if wire:
            wire.roll_back()
            self.give(wire)

    def _close_idle(self) -> None:
        while True:
            try:
                self._idle.pop().close()
            except IndexError:
                return
