"""A store in one SQLite file, shared by any number of threads and processes."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain
from typing import Any

import apsw

from crux import limits
from crux.backends import Backend, CardRow, Head, Record, Row, next_limit, sqlite_file
from crux.backends.sqlite_anchor import BUSY_READS, Anchor
from crux.backends.sqlite_pool import Pool
from crux.errors import Unavailable
from crux.namespaces import Span

_HEAD = "SELECT position, version, time, epoch FROM log ORDER BY position DESC LIMIT 1"
_GET = "SELECT payload FROM records WHERE address = ?"
_BEGIN_READ = f"BEGIN; {_HEAD}"
_BEGIN_WRITE = f"BEGIN IMMEDIATE; {_HEAD}"
_LIVE = "(deadline IS NULL OR deadline > ?)"
_SCAN = f"SELECT address, payload FROM records WHERE address >= ? AND address < ? AND {_LIVE}"
_FILED = (
    "SELECT e.address, payload FROM entries e CROSS JOIN records ON id = record "
    f"WHERE term = ? AND e.address >= ? AND e.address < ? AND {_LIVE} ORDER BY e.address LIMIT +?"
)
# SQLite keeps the order of a subquery that has a LIMIT, or that feeds group_concat.
_JOIN = "SELECT CAST(group_concat(payload) AS BLOB) FROM ({})"
_JOIN_FILED = _JOIN.format(_FILED)
_JOIN_SCANNED = _JOIN.format(f"{_SCAN} ORDER BY address LIMIT +?")
_IDS = "SELECT id FROM records WHERE address IN carray(?)"
# From each shelf to the next by the index, without passing the cards between.
_SHELVES = f"""
    WITH RECURSIVE found (name) AS (
        SELECT min(shelf) FROM cards WHERE shelf >= ?1 AND shelf < ?2
        UNION ALL
        SELECT (SELECT min(shelf) FROM cards WHERE shelf > name AND shelf < ?2)
        FROM found WHERE name IS NOT NULL
    )
    SELECT name FROM found WHERE EXISTS (SELECT 1 FROM cards WHERE shelf = name AND {_LIVE})
"""
_CARDS_BYTES = limits.MIB
_ROWS_PER_INSERT = 64
_COMMITS_BEFORE_GROWING = 50  # by then, slow syncs have cost what growing the log does


class SqliteBackend(Backend):
    def __init__(self, path: str) -> None:
        self._path = path
        self._readers = Pool(path, cache_bytes=16 * limits.MIB)
        self._writers = Pool(path, cache_bytes=4 * limits.MIB)  # apart, so its cache stays warm
        self._anchors = Pool(path, cache_bytes=64 * limits.KIB)
        self._anchor = Anchor(partial(_Transaction, self._anchors, path, _BEGIN_READ))
        self._commits = 0
        try:
            with self._writing() as cursor:
                self.id = sqlite_file.prepare(cursor.connection, path)
        except BaseException:
            self.close()
            raise

    def get(self, address: bytes) -> bytes | None:
        self._anchor.reads += 1
        if self._anchor.reads == BUSY_READS:
            self._anchor.hold()
        return self._readers.one(_GET, (address,))  # type: ignore[no-any-return]

    def head(self) -> Head:
        return Head(*self._readers.one(_HEAD) or ())

    def snapshot(self) -> "_Transaction":
        return _Transaction(self._readers, self._path, _BEGIN_READ)

    def write(self) -> "_Transaction":
        self._commits += 1
        if self._commits == _COMMITS_BEFORE_GROWING:
            with self._writing() as cursor:
                sqlite_file.grow_log(cursor.connection)
        return _Transaction(self._writers, self._path, _BEGIN_WRITE)

    def scrub(self) -> None:
        with self._writing() as cursor:
            # secure_delete has zeroed the pages; their old copies are in the write-ahead log.
            # A checkpoint holds the write lock while it waits for readers, so wait in short turns.
            deadline = time.monotonic() + limits.ERASE_SECONDS
            cursor.connection.set_busy_timeout(50)
            try:
                while cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").get[0]:
                    if time.monotonic() > deadline:
                        raise Unavailable(
                            f"the documents are deleted, but a reader of {self._path} has kept "
                            f"their old pages for {limits.ERASE_SECONDS} seconds; erase again "
                            "once it has finished"
                        )
                    time.sleep(0.05)
            finally:
                cursor.connection.set_busy_handler(sqlite_file.wait_for_lock)

    def faults(self) -> list[str]:
        """What SQLite finds wrong with the file's pages and its own indexes."""
        with self._writing() as cursor:  # it takes no write lock
            return [row[0] for row in cursor.execute("PRAGMA integrity_check") if row != ("ok",)]

    def close(self) -> None:
        self._anchor.close()
        for pool in self._anchors, self._readers, self._writers:
            pool.close()

    @contextmanager
    def _writing(self) -> Iterator[apsw.Cursor]:
        cursor = self._writers.take()
        try:
            yield cursor
        except sqlite_file.FAILURES as error:
            raise sqlite_file.explain(error, self._path) from None
        finally:
            self._writers.give(cursor)


class _Transaction:
    """A snapshot or, as a context manager, a write: which one is up to the statement `begin`."""

    def __init__(self, pool: Pool, path: str, begin: str) -> None:
        self._pool = pool
        self._path = path
        self._cursor = pool.take()
        try:
            rows = self._all(begin)
        except BaseException:
            self.close()
            raise
        self.head = Head(*rows[0]) if rows else Head()

    def __enter__(self) -> "_Transaction":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                self._all("COMMIT")
        finally:
            self.close()

    def close(self) -> None:
        try:
            if self._cursor.connection.in_transaction:
                self._all("ROLLBACK")
        finally:
            self._pool.give(self._cursor)

    def _all(self, sql: str, bindings: Sequence[Any] = ()) -> list[Any]:
        try:
            return self._cursor.execute(sql, bindings).fetchall()
        except sqlite_file.FAILURES as error:
            raise sqlite_file.explain(error, self._path) from None

    def _each(self, sql: str, rows: Sequence[Sequence[Any]]) -> None:
        """Insert many rows in few statements, since each one gives up and retakes the GIL."""
        if len(rows) == 1:
            self._all(_with_values(sql, 1, len(rows[0])), rows[0])
            return
        for at in range(0, len(rows), _ROWS_PER_INSERT):
            part = rows[at : at + _ROWS_PER_INSERT]
            self._all(_with_values(sql, len(part), len(part[0])), list(chain.from_iterable(part)))

    def _among(self, sql: str, addresses: Collection[bytes]) -> list[Any]:
        return self._all(sql, (apsw.carray(tuple(addresses)),)) if addresses else []

    def get(self, addresses: Sequence[bytes]) -> dict[bytes, bytes]:
        if len(addresses) == 1:
            return dict(
                self._all("SELECT address, payload FROM records WHERE address = ?", addresses)
            )
        return dict(
            self._among(
                "SELECT address, payload FROM records WHERE address IN carray(?)", addresses
            )
        )

    def scan(
        self, span: Span, now: int, limit: int, *, reverse: bool = False, needle: bytes = b""
    ) -> list[Row]:
        return self._all(
            f"{_SCAN} {'AND instr(payload, ?)' if needle else ''} "
            f"ORDER BY address {'DESC' if reverse else ''} LIMIT +?",
            (*span, now, needle, limit) if needle else (*span, now, limit),
        )

    def addresses(self, span: Span, limit: int) -> list[tuple[bytes, int | None]]:
        return self._all(
            "SELECT address, deadline FROM records WHERE address >= ? AND address < ? "
            "ORDER BY address LIMIT +?",
            (*span, limit),
        )

    def count(self, span: Span, now: int) -> tuple[int, int | None]:
        [(count, deadline)] = self._all(
            "SELECT count(*), min(deadline) FROM records "
            f"WHERE address >= ? AND address < ? AND {_LIVE}",
            (*span, now),
        )
        return count, deadline

    def expired(self, now: int, limit: int) -> list[bytes]:
        rows = self._all("SELECT address FROM records WHERE deadline <= ? LIMIT +?", (now, limit))
        return [address for (address,) in rows]

    def lookup(self, terms: bytes | Span, span: Span, now: int, limit: int) -> list[Row]:
        if isinstance(terms, bytes):
            return self._all(_FILED, (terms, *span, now, limit))
        # Sort the narrow entries first, and fetch only the payloads that make the page.
        return self._all(
            "SELECT address, payload FROM records WHERE address IN (SELECT address FROM entries "
            f"WHERE term >= ? AND term < ? AND address >= ? AND address < ?) AND {_LIVE} "
            "ORDER BY address LIMIT +?",
            (*terms, *span, now, limit),
        )

    def joined(self, term: bytes | None, span: Span, now: int, limit: int) -> bytes:
        if term:
            [(payloads,)] = self._all(_JOIN_FILED, (term, *span, now, limit))
        else:
            [(payloads,)] = self._all(_JOIN_SCANNED, (*span, now, limit))
        return payloads or b""

    def walk(
        self, terms: Span, now: int, limit: int, *, reverse: bool = False
    ) -> list[tuple[bytes, bytes, bytes]]:
        way = "DESC" if reverse else ""
        return self._all(
            "SELECT term, e.address, payload FROM entries e CROSS JOIN records ON id = record "
            f"WHERE term >= ? AND term < ? AND {_LIVE} "
            f"ORDER BY term {way}, e.address {way} LIMIT +?",
            (*terms, now, limit),
        )

    def count_terms(self, terms: Span, limit: int) -> int:
        [(count,)] = self._all(
            "SELECT count(*) FROM (SELECT 1 FROM entries WHERE term >= ? AND term < ? LIMIT +?)",
            (*terms, limit),
        )
        return int(count)

    def cards(self, addresses: Sequence[bytes]) -> list[CardRow]:
        return self._among(
            f"SELECT address, deadline, shelf, vectors, texts FROM cards WHERE record IN ({_IDS})",
            addresses,
        )

    def shelves(self, span: Span, now: int) -> list[bytes]:
        return sorted([shelf for (shelf,) in self._all(_SHELVES, (*span, now))])

    def shelf(
        self, shelf: bytes, now: int, *, vectors: bool, texts: bool, start: bytes = b""
    ) -> Iterator[list[CardRow]]:
        columns = [n if wanted else "x''" for n, wanted in (("vectors", vectors), ("texts", texts))]
        sql = (
            f"SELECT address, deadline, shelf, {', '.join(columns)} FROM cards "
            f"WHERE shelf = ? AND record > ? AND {_LIVE} ORDER BY record LIMIT +?"
        )
        [(after,)], limit = self._among(_IDS, [start]) or [(0,)], 64
        while cards := self._all(sql, (shelf, after, now, limit)):
            yield cards
            if len(cards) < limit:
                return
            [(after,)] = self._among(_IDS, [cards[-1][0]]) or [(None,)]
            self._cursor.connection.release_memory()  # pages that are read once are no cache
            limit = next_limit(cards, _CARDS_BYTES)

    def count_cards(self, shelf: bytes) -> int:
        [(count,)] = self._all("SELECT count(*) FROM cards WHERE shelf = ?", (shelf,))
        return int(count)

    def log(self, since: int, limit: int) -> list[tuple[int, bytes]]:
        return self._all(
            "SELECT position, entry FROM log WHERE position > ? ORDER BY position LIMIT +?",
            (since, limit),
        )

    def put(self, records: Sequence[Record]) -> None:
        self._each(
            "INSERT OR FAIL INTO records (address, deadline, payload) VALUES {} "
            "ON CONFLICT (address) "
            "DO UPDATE SET deadline = excluded.deadline, payload = excluded.payload",
            records,
        )

    def delete(self, addresses: Sequence[bytes]) -> None:
        self._among("DELETE FROM records WHERE address IN carray(?)", addresses)

    def put_cards(self, cards: Sequence[CardRow]) -> None:
        self._each(
            "INSERT OR REPLACE INTO cards SELECT id, column1, column2, column3, column5, column4 "
            "FROM (VALUES {}) CROSS JOIN records ON address = column1",
            cards,
        )

    def delete_cards(self, addresses: Sequence[bytes]) -> None:
        self._among(f"DELETE FROM cards WHERE record IN ({_IDS})", addresses)

    def set_terms(self, terms: dict[bytes, list[bytes]]) -> None:
        self._among(f"DELETE FROM entries WHERE record IN ({_IDS})", terms)
        self._each(
            "INSERT OR FAIL INTO entries SELECT column1, column2, id "
            "FROM (VALUES {}) CROSS JOIN records ON address = column2",
            [(term, address) for address, its in terms.items() for term in its],
        )

    def append(self, entry: bytes, count: int, version: int, time: int, *, new_epoch: bool) -> int:
        head = self.head = self.head.advanced(count, version, time, new_epoch=new_epoch)
        row = head.position, head.version, head.time, head.epoch, entry
        self._all("INSERT INTO log VALUES (?, ?, ?, ?, ?)", row)
        return head.position

    def rewrite(self, position: int, entry: bytes) -> None:
        self._all("UPDATE log SET entry = ? WHERE position = ?", (entry, position))

    def forget(self, position: int, time: int) -> None:
        self._all(
            "DELETE FROM log WHERE position < coalesce("
            "(SELECT min(position) FROM log WHERE position < ?1 AND time >= ?2), ?1)",
            (position, time),
        )


@cache
def _with_values(sql: str, rows: int, columns: int) -> str:
    return sql.format(",".join([f"({','.join('?' * columns)})"] * rows))
