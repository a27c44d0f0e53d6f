"""A write: it locks what it will touch, and holds its statements back until it must read or commit.

So a usual one takes two round trips. Writers meet only at the log: each takes the log's lock with
the same message that commits, numbers its entries after the last, and holds the lock until it is
visible. Positions are thus in the order of commits, with no gaps, and none can turn up late.
"""

import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from crux import limits
from crux.backends import CardRow, Head, Locks, Lost, Record
from crux.backends.postgres import schema
from crux.backends.postgres.pool import Pool
from crux.backends.postgres.reader import LAST, PostgresReader, among, getting
from crux.backends.postgres.wire import Rows, Statement, Wire, bigints, byteas
from crux.errors import CruxError, OutcomeUnknown

_WRITING = "READ COMMITTED"  # each statement sees what the lock's last holder wrote
_LOCK = """
    SELECT count(CASE WHEN alone = 1 THEN pg_advisory_xact_lock(key)
        ELSE pg_advisory_xact_lock_shared(key) END)
    FROM unnest($1::bigint[], $2::bigint[]) AS wanted (key, alone)
    WHERE set_config('lock_timeout', $3::bigint::text, true) IS NOT NULL
"""
# Set for each transaction, since a reload of the server's settings reaches open sessions too.
_DURABLE = "replace(current_setting('synchronous_commit'), 'off', 'on')"
_PATIENT_HEAD: Statement = (
    f"SELECT * FROM ({LAST}) head "
    f"WHERE set_config('lock_timeout', '{limits.LOCK_SECONDS}s', true) IS NOT NULL "
    f"AND set_config('synchronous_commit', {_DURABLE}, true) IS NOT NULL",
    (),
)
_ADD = "INSERT INTO @records (address, deadline, payload) "
_ADD_ONE = f"{_ADD} VALUES ($1, nullif($2::bigint, 0), $3)"
_ADD_MANY = f"{_ADD} SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bytea[])"
_OR_REPLACE = (
    f" ON CONFLICT ({schema.UNIQUE}) "
    "DO UPDATE SET deadline = excluded.deadline, payload = excluded.payload"
)
_PUT_ONE, _PUT_MANY = _ADD_ONE + _OR_REPLACE, _ADD_MANY + _OR_REPLACE
_DELETE = {
    table: f"DELETE FROM @{table} WHERE ctid = ANY (array({among('ctid', table)}))"
    for table in ("records", "entries", "cards")
}
_PUT_CARDS = (
    "INSERT INTO @cards (address, deadline, shelf, vectors, texts, rack) "
    f"SELECT *, {schema.rack('shelf')} "
    "FROM unnest($1::bytea[], $2::bigint[], $3::bytea[], $4::bytea[], $5::bytea[]) "
    "AS new (address, deadline, shelf, vectors, texts)"
)
_PUT_TERMS = "INSERT INTO @entries SELECT * FROM unnest($1::bytea[], $2::bytea[])"
_LOCK_LOG = "SELECT pg_advisory_xact_lock($1), pg_notify('crux_' || $2::text, '')"
_APPEND = (
    "INSERT INTO @log SELECT position + $1::bigint, greatest(version, $2), greatest(time, $3), "
    "CASE WHEN $4::bigint = 1 THEN position + $1 ELSE epoch END, $5::bigint, $6::bytea "
    f"FROM ({LAST}) head RETURNING position, version, time, epoch"
)
_FORGET = (
    "DELETE FROM @log WHERE position < coalesce("
    "(SELECT min(position) FROM @log WHERE position < $1 AND time >= $2), $1)"
)
_OUTCOME = """
    SELECT position, version, time, epoch, token = $2 FROM @log
    WHERE position = $1 OR (position > $1 AND token = $2) ORDER BY position DESC LIMIT 1
"""
_COMMIT: Statement = "COMMIT", ()
_LOG_LOCK = b"\xfflog"  # no namespace has this name
_STATEMENT_BYTES = 16 * limits.MIB

_key = lru_cache(maxsize=8192)(schema.lock_key)


class PostgresWriter(PostgresReader):
    def __init__(
        self, pool: Pool, store: str, locks: Locks, addresses: Sequence[bytes], patience: float
    ) -> None:
        self._pool = pool
        self._store = store
        self._alone = locks.get(b"", False)
        self._keys = _keys(store, tuple(locks.items()))
        self._queued: list[Statement] = []
        self._queued_bytes = 0
        self._appends: list[Statement] = []
        self._wrote = False
        self._token = 0
        self._log: tuple[int, Rows] | None = None  # every entry after a position
        first = [self._locking(patience), _PATIENT_HEAD]
        first += [getting(addresses)] if addresses else []
        before = pool.history.latest

        def begin(wire: Wire) -> list[Rows]:
            answers = wire.begin(_WRITING, first)
            self._start = self.head = pool.history.saw(answers[1][0], before)
            return answers

        self._wire, answers = pool.take(begin)
        self._loaded = (addresses, answers[2]) if addresses else None
        self._absent = set(addresses).difference(row[0] for row in answers[-1])

    def __enter__(self) -> "PostgresWriter":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        committed = False
        try:
            if failure is None and self._wrote:
                self._commit()
                committed = True
                self._pool.history.note(self.head)
        finally:
            if not committed:
                self._wire.roll_back()
            self._pool.give(self._wire)

    def rows(self, sql: str, *values: bytes | int) -> Rows:
        queued, self._queued, self._queued_bytes = self._queued, [], 0
        return self._wire.run([*queued, (sql, values)])[-1]

    def get(self, addresses: Sequence[bytes]) -> dict[bytes, bytes]:
        if self._loaded and not self._wrote and self._loaded[0] == addresses:
            return dict(self._loaded[1])
        return super().get(addresses)

    def log(self, since: int, limit: int) -> list[tuple[int, bytes]]:
        """Each transaction in a group asks for much the same entries."""
        if self._wrote:
            return super().log(since, limit)
        if self._log and self._log[0] <= since:
            return [row for row in self._log[1] if row[0] > since][:limit]
        if len(rows := super().log(since, limit)) < limit:
            self._log = since, rows
        return rows

    def put(self, records: Sequence[Record]) -> None:
        # An insert that need not look out for a conflict takes a third less time.
        new = self._absent.issuperset([record[0] for record in records])
        self._absent = set()
        if len(records) == 1:
            [(address, deadline, payload)] = records
            return self._queue(_ADD_ONE if new else _PUT_ONE, address, deadline or 0, payload)
        for addresses, deadlines, payloads in _columns(records):
            columns = byteas(addresses), bigints(deadlines), byteas(payloads)
            self._queue(_ADD_MANY if new else _PUT_MANY, *columns)
        return None

    def delete(self, addresses: Sequence[bytes]) -> None:
        self._delete(addresses, *_DELETE)

    def put_cards(self, cards: Sequence[CardRow]) -> None:
        self.delete_cards([card[0] for card in cards])
        for addresses, deadlines, *rest in _columns(cards):
            self._queue(_PUT_CARDS, byteas(addresses), bigints(deadlines), *map(byteas, rest))

    def delete_cards(self, addresses: Sequence[bytes]) -> None:
        self._delete(addresses, "cards")

    def set_terms(self, terms: dict[bytes, list[bytes]]) -> None:
        self._delete(list(terms), "entries")
        for columns in _columns([(term, at) for at, its in terms.items() for term in its]):
            self._queue(_PUT_TERMS, *map(byteas, columns))

    def append(self, entry: bytes, count: int, version: int, time: int, *, new_epoch: bool) -> int:
        self.head = self.head.advanced(count, version, time, new_epoch=new_epoch)
        if not self._token:
            self._token = int.from_bytes(os.urandom(8), signed=True) | 1
            self._appends.append((_LOCK_LOG, [_key(self._store, _LOG_LOCK), self._store.encode()]))
        self._appends.append((_APPEND, [count, version, time, int(new_epoch), self._token, entry]))
        self._wrote = True
        if self._alone:  # nobody else can append, and it may read the log back
            self._queued += self._appends
            self._appends = []
        return self.head.position

    def rewrite(self, position: int, entry: bytes) -> None:
        self._queue("UPDATE @log SET entry = $2 WHERE position = $1", position, entry)

    def forget(self, position: int, time: int) -> None:
        self._queue(_FORGET, position, time)

    def _locking(self, patience: float) -> Statement:
        return _LOCK, [*self._keys, max(1, round(patience * 1000))]

    def _delete(self, addresses: Sequence[bytes], *tables: str) -> None:
        if addresses:
            array = byteas(addresses)
            for table in tables:
                self._queue(_DELETE[table], array)

    def _queue(self, sql: str, *values: bytes | int) -> None:
        self._wrote = True
        self._queued_bytes += sum([len(value) for value in values if isinstance(value, bytes)])
        if self._queued_bytes > _STATEMENT_BYTES:
            self.rows(sql, *values)
        else:
            self._queued.append((sql, values))

    def _commit(self) -> None:
        try:
            answers = self._wire.run([*self._queued, *self._appends, _COMMIT])
        except Lost:
            # What is not logged changes no document, and is safe to do again.
            if not (self._token and self._went_through()):
                raise
        else:
            if self._appends:
                self.head = Head(*answers[-2][0])

    def _went_through(self) -> bool:
        """Once its locks are free, the lost transaction has ended, and the log says how."""

        def ask(wire: Wire) -> Rows:
            outcome = _OUTCOME, [self._start.position, self._token]
            return wire.begin(_WRITING, [self._locking(limits.LOCK_SECONDS), outcome])[1]

        self._wire.close()
        lost = "the connection to PostgreSQL was lost during a commit"
        try:
            wire, found = self._pool.take(ask)
        except CruxError as error:
            raise OutcomeUnknown(f"{lost}: {error}") from None
        wire.roll_back()
        self._pool.give(wire)
        if not found:
            raise OutcomeUnknown(f"{lost}, and the change log no longer reaches back to it")
        *head, own = found[0]
        if own:
            self.head = Head(*head)
        return bool(own)


@lru_cache(maxsize=64)
def _keys(store: str, locks: tuple[tuple[bytes, bool], ...]) -> tuple[bytes, bytes]:
    """Everybody takes locks in one order, so nobody deadlocks."""
    keys, modes = zip(*sorted([(_key(store, name), alone) for name, alone in locks]), strict=True)
    return bigints(keys), bigints(modes)


def _columns(rows: Sequence[tuple[Any, ...]]) -> Iterator[list[Any]]:
    """Rows as columns, in parts that keep a statement's size within bounds."""
    start = size = 0
    for end, row in enumerate(rows, 1):
        size += len(row[0]) + len(row[-1]) + (len(row[3]) if len(row) > 3 else 0)
        if size > _STATEMENT_BYTES or end == len(rows):
            yield list(zip(*rows[start:end], strict=True))
            start, size = end, 0
