"""One connection, which sends several statements in a round trip.

It uses psycopg's libpq layer: a cursor for each statement would cost more than the statement does.
"""

import selectors
import struct
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, TypeAlias

import psycopg
from psycopg import pq
from psycopg.adapt import Transformer

from crux import limits
from crux.backends import Busy, Lost
from crux.backends.postgres.schema import qualified
from crux.errors import Corrupt, CruxError, StorageError

Statement: TypeAlias = tuple[str, Sequence[bytes | int]]  # an int is sent as a bigint
Rows: TypeAlias = list[Any]

ROLLBACK: Statement = "ROLLBACK", ()

_SETTINGS = {
    # Each statement has one right plan. One chosen while a table was small would outlive that.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_sort": "off",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    # A process that hangs or vanishes must not keep its locks, or old rows alive.
    "idle_in_transaction_session_timeout": f"{limits.LEASE_SECONDS}s",
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "3",
    "tcp_keepalives_count": "3",
    "lock_timeout": f"{limits.LOCK_SECONDS}s",
}
_SETTLE = "SELECT " + ", ".join(
    f"set_config('{name}', '{value}', {{local}})" for name, value in _SETTINGS.items()
)
_SETTLE_TRANSACTION: Statement = _SETTLE.format(local="true"), ()

_SILENT_SECONDS = 2 * limits.LOCK_SECONDS  # keepalives do not reach past a proxy
_LOST = "08", "57P", "25P03", "25P04", "25006"  # the last: it has become a standby
_BUSY = "55P03", "40P01"
_DAMAGED = "XX001", "XX002"

_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # these hold no file
_BINARY = pq.Format.BINARY
_FAILED, _SYNCED = int(pq.ExecStatus.FATAL_ERROR), int(pq.ExecStatus.PIPELINE_SYNC)
_array = struct.Struct(">iiiii").pack
_bigint = struct.Struct(">iq").pack
_NULL = b"\xff" * 4


def byteas(items: Sequence[bytes]) -> bytes:
    """A bytea[] in binary form."""
    return _array(1, 0, 17, len(items), 1) + b"".join([len(b).to_bytes(4) + b for b in items])


def bigints(items: Sequence[int | None]) -> bytes:
    parts = [_NULL if number is None else _bigint(8, number) for number in items]
    return _array(1, 1, 20, len(items), 1) + b"".join(parts)


def is_direct(connection: psycopg.Connection[Any]) -> bool:
    """False behind a pooler, which makes up the process id that it announces."""
    return connection.execute("SELECT pg_backend_pid()").fetchone() == (
        connection.info.backend_pid,
    )


def explain(error: psycopg.Error) -> CruxError:
    """The error that a caller gets. It leaves out the detail, which may quote a row."""
    state, cause = error.sqlstate or "", error.diag.message_primary or " ".join(str(error).split())
    if state.startswith(_LOST) or (not state and isinstance(error, psycopg.OperationalError)):
        return Lost(f"cannot reach PostgreSQL: {cause}")
    if state in _BUSY:
        return Busy(f"another writer has held its lock for {limits.LOCK_SECONDS} seconds")
    if state in _DAMAGED:
        return Corrupt(f"the database is damaged ({cause}); restore it from a backup")
    return StorageError(f"PostgreSQL: {cause}")


class Wire:
    """For one thread at a time."""

    def __init__(self, connection: psycopg.Connection[Any], schema: str) -> None:
        self._connection = connection
        self._pq = connection.pgconn
        self._text = partial(qualified, schema=schema)
        self._loader = Transformer(connection)
        # Behind a pooler, the next transaction may have another session: nothing is left in one.
        self._direct = is_direct(connection)
        self._names: dict[str, bytes] = {}
        self._unanswered = False
        self.sound = True
        if self._direct:
            connection.execute(_SETTLE.format(local="false").encode())
        self._pq.enter_pipeline_mode()
        self._readable = _Selector()
        self._readable.register(self._pq.socket, selectors.EVENT_READ)

    def run(self, statements: Sequence[Statement]) -> list[Rows]:
        """Each statement's rows. Outside a BEGIN, they are one transaction."""
        if not self.sound:  # it may yet get the answers to earlier statements
            raise Lost("the connection to PostgreSQL was lost")
        self.sound = False  # as it stays if this is interrupted
        try:
            self._send(statements)
            return self._receive()
        except psycopg.Error as error:
            explained = explain(error)
            self.sound &= not isinstance(explained, Lost)
            raise explained from None

    def begin(self, mode: str, statements: Iterable[Statement]) -> list[Rows]:
        first: list[Statement] = [(f"BEGIN ISOLATION LEVEL {mode}", ())]
        if not self._direct:
            first.append(_SETTLE_TRANSACTION)
        return self.run([*first, *statements])[len(first) :]

    def read(self, statement: Statement) -> Rows:
        """A statement that is a transaction by itself."""
        return self.run([statement] if self._direct else [_SETTLE_TRANSACTION, statement])[-1]

    def roll_back(self) -> None:
        """It neither waits nor raises."""
        if self.sound:
            self.sound = False
            try:
                self._pq.send_query_params(b"ROLLBACK", None)
                self._sync()
            except psycopg.Error:
                return
            self.sound = self._unanswered = True

    def close(self) -> None:
        self.sound = False
        self._connection.close()

    def _send(self, statements: Sequence[Statement]) -> None:
        connection, names = self._pq, self._names
        if self._unanswered:
            self._unanswered = False
            self._receive()
        for sql, _ in statements if self._direct else ():
            if sql not in names:
                self.sound = False
                connection.send_prepare(name := b"s%d" % len(names), self._text(sql))
                self._sync()
                self._receive()
                names[sql] = name
        self.sound = False
        for sql, given in statements:
            values = [v.to_bytes(8, signed=True) if isinstance(v, int) else v for v in given]
            formats = [_BINARY] * len(values)
            if self._direct:
                connection.send_query_prepared(names[sql], values, formats, _BINARY)
            else:
                connection.send_query_params(self._text(sql), values, None, formats, _BINARY)
        self._sync()

    def _sync(self) -> None:
        connection = self._pq
        connection.pipeline_sync()
        if connection.flush():  # the socket is full
            with _Selector() as selector:
                selector.register(connection.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
                while connection.flush():
                    if not selector.select(_SILENT_SECONDS):
                        raise psycopg.OperationalError("it has stopped reading")
                    connection.consume_input()

    def _receive(self) -> list[Rows]:
        connection, loader = self._pq, self._loader
        answers: list[Rows] = []
        failure = None
        while (result := self._result()) is not None and result.status != _SYNCED:
            if result.status == _FAILED:
                failure = failure or psycopg.errors.error_from_result(result)
            if count := result.ntuples:
                loader.set_pgresult(result)
                answers.append(loader.load_rows(0, count, tuple))
            else:
                answers.append([])
            connection.get_result()  # a statement's results end with None, which never waits
        loader.set_pgresult(None)  # or an idle connection would keep the last one
        if result is None:
            raise psycopg.OperationalError(str(failure or connection.get_error_message()))
        self.sound = True
        if failure:
            raise failure
        return answers

    def _result(self) -> "pq.abc.PGresult | None":
        connection = self._pq
        while connection.is_busy():  # libpq would wait too, but holding the GIL
            if not self._readable.select(_SILENT_SECONDS):
                raise psycopg.OperationalError(f"it has been silent for {_SILENT_SECONDS} seconds")
            connection.consume_input()
        return connection.get_result()
