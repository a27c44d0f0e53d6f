"""A large shelf's vectors in an HNSW index of pgvector's, one for each such shelf.

No write waits for a graph. It holds the cards up to some serial, and is brought forward afterwards.
A card's points are deleted with it.
"""

import re
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any

import numpy as np
import psycopg

from crux.backends import CardRow, Graph, Reader, next_limit
from crux.backends.postgres import schema
from crux.backends.postgres.pool import Pool
from crux.backends.postgres.reader import CARDS_BYTES, PostgresReader
from crux.backends.postgres.wire import explain
from crux.errors import Closed

_DIMENSIONS = 4000  # the most that pgvector indexes
_MOST_EFFORT = 1000  # and the most that it takes; further candidates come by its iterative scan
_BATCH, _INDEXED_BATCH = 500, 16  # a write to one of a batch's documents waits for the batch

_FIND = "SELECT through, effort, added >= measured, operators FROM @graphs WHERE rack = $1"
_CARD = "address, deadline, shelf, vectors, texts"
_AFTER = (
    f"SELECT serial, {_CARD} FROM @cards WHERE rack = $1 AND serial > $2 ORDER BY serial LIMIT $3"
)
_TUNE = """
    SELECT set_config('hnsw.ef_search', $1::bigint::text, true),
        set_config('hnsw.iterative_scan', 'relaxed_order', true),
        set_config('hnsw.max_scan_tuples', '200000', true),
        set_config('hnsw.scan_mem_multiplier', '16', true)
"""
_NEAREST = f"""
    SELECT distance, {_CARD} FROM (
        SELECT * FROM (
            SELECT serial,
                {{embedding}} OPERATOR({{operators}}.<#>) $1::{{operators}}.halfvec AS distance
            FROM @points WHERE rack = {{rack}} ORDER BY 2 LIMIT $2
        ) every ORDER BY distance + 0 LIMIT $3
    ) best,
    LATERAL (SELECT * FROM @cards WHERE rack = {{rack}} AND serial = best.serial OFFSET 0) card
"""
_EXTENSION = (
    "SELECT extnamespace::regnamespace::text, extversion FROM pg_extension WHERE extname = 'vector'"
)
_POINTS = """
    CREATE TABLE @points (
        serial bigint NOT NULL, rack bytea NOT NULL, embedding {operators}.halfvec NOT NULL,
        FOREIGN KEY (rack, serial) REFERENCES @cards ON DELETE CASCADE
    );
    ALTER TABLE @points ALTER embedding SET STATISTICS 0;
    CREATE INDEX points_by_card ON @points (rack, serial);
"""


class PostgresGraphs:
    def __init__(self, pool: Pool, store: str) -> None:
        self._pool = pool
        self._store = store
        self._lock = threading.Lock()
        self._building: psycopg.Connection[Any] | None = None
        self._closed = False

    def find(self, reader: Reader, shelf: bytes) -> Graph | None:
        rows = _own(reader).rows(_FIND, _rack(shelf))
        return Graph(shelf, *rows[0]) if rows else None

    def nearest(
        self, reader: Reader, graph: Graph, vector: bytes, count: int, effort: int
    ) -> tuple[list[CardRow], float]:
        sql = _NEAREST.format(**_names(graph.shelf, len(vector) // 4, graph.operators))
        _own(reader).rows(_TUNE, min(effort, _MOST_EFFORT))
        rows = _own(reader).rows(sql, _halves(vector, len(vector) // 4)[0], effort, count)
        floor = -max(row[0] for row in rows) if len(rows) == count else 1.0
        return list({row[1]: row[1:] for row in rows}.values()), floor

    def outside(self, reader: Reader, graph: Graph) -> Iterator[list[CardRow]]:
        after, limit = graph.through, 256
        while rows := _own(reader).rows(_AFTER, _rack(graph.shelf), after, limit):
            yield (cards := [row[1:] for row in rows])
            if len(rows) < limit:
                return
            after, limit = rows[-1][0], next_limit(cards, CARDS_BYTES)

    def grow(self, shelf: bytes, dimension: int, measure: Callable[[], int]) -> bool:
        try:
            with self._connection() as connection:
                found = connection.execute(_EXTENSION).fetchone()
                version = [int(part) for part in re.findall(r"\d+", found[1])] if found else []
                if not found or version < [0, 8] or dimension > _DIMENSIONS:
                    return False
                with self._sole_builder() as alone:
                    if alone:
                        names = _names(shelf, dimension, found[0])
                        _Build(connection, self._pool.address.schema, names).run(dimension, measure)
        except psycopg.Error as error:
            raise Closed("the store is closed") if self._closed else explain(error) from None
        return True

    def close(self) -> None:
        with self._lock, suppress(psycopg.Error, OSError):
            self._closed = True
            if self._building:  # the next builder goes on from where this one got to
                self._building.cancel_safe(timeout=5)
                with socket.socket(fileno=socket.dup(self._building.fileno())) as line:
                    line.shutdown(socket.SHUT_RDWR)  # in case it was between two statements

    @contextmanager
    def _connection(self) -> Iterator[psycopg.Connection[Any]]:
        with self._pool.address.connect() as connection:
            with self._lock:
                if self._closed:
                    raise Closed("the store is closed")
                self._building = connection
            try:
                yield connection
            finally:
                with self._lock:
                    self._building = None

    @contextmanager
    def _sole_builder(self) -> Iterator[bool]:
        """A lock on a connection of its own, since an index is built outside any transaction."""
        with self._pool.address.connect() as guard:
            guard.execute(
                "BEGIN ISOLATION LEVEL READ COMMITTED; "
                "SET LOCAL idle_in_transaction_session_timeout = 0"
            )
            key = schema.lock_key(self._store, b"\xffgraphs")
            yield guard.execute(f"SELECT pg_try_advisory_xact_lock({key})".encode()).fetchone() == (
                True,
            )


class _Build:
    """Each step can be cut short, and goes on from there the next time."""

    def __init__(
        self, connection: psycopg.Connection[Any], name: str, names: dict[str, str]
    ) -> None:
        connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        self._connection = connection
        self._schema = name
        self._names = names

    def run(self, dimension: int, measure: Callable[[], int]) -> None:
        self._drop_empty()
        if self._one("SELECT to_regclass('@points')") is None:
            self._execute(_POINTS)
        self._execute(
            "INSERT INTO @graphs (rack, operators) VALUES ({rack}, %s) ON CONFLICT DO NOTHING",
            self._names["operators"],
        )
        indexed = self._one(
            "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass('@{index}')"
        )
        if not indexed:
            self._execute("DROP INDEX CONCURRENTLY IF EXISTS @{index}")
        while self._copy(dimension, _INDEXED_BATCH if indexed else _BATCH):
            pass
        if not indexed:
            self._execute(
                "CREATE INDEX CONCURRENTLY {index} ON @points "
                "USING hnsw (({embedding}) {operators}.halfvec_ip_ops) WHERE rack = {rack}"
            )
            self._execute("ALTER INDEX @{index} ALTER 1 SET STATISTICS 0")
        if self._one("SELECT added >= measured FROM @graphs WHERE rack = {rack}"):
            self._execute(
                "UPDATE @graphs SET effort = %s, added = 0, measured = "
                "(SELECT count(*) FROM @cards WHERE rack = {rack}) WHERE rack = {rack}",
                measure(),
            )

    def _copy(self, dimension: int, limit: int) -> bool:
        """Add some cards' vectors, and say whether there may be more."""
        with suppress(psycopg.errors.LockNotAvailable), self._connection.transaction():
            # Rather than wait for a writer, which may be about to wait for this.
            self._execute("SET LOCAL lock_timeout = '100ms'; SET LOCAL enable_sort = off")
            cards = self._execute(
                "SELECT serial, vectors FROM @cards WHERE rack = {rack} AND serial > "
                "(SELECT through FROM @graphs WHERE rack = {rack}) ORDER BY serial LIMIT %s "
                "FOR KEY SHARE",
                limit,
            ).fetchall()
            if cards:
                points = [(n, half) for n, data in cards for half in _halves(data, dimension)]
                rack = bytes.fromhex(self._names["index"].removeprefix("graph_"))
                copying = self._text("COPY @points FROM STDIN (FORMAT BINARY)")
                with self._connection.cursor().copy(copying) as copy:
                    copy.set_types(["int8", "bytea", "bytea"])  # the last is a halfvec's bytes
                    for serial, half in points:
                        copy.write_row((serial, rack, half))
                self._execute(
                    "UPDATE @graphs SET through = %s, added = added + %s WHERE rack = {rack}",
                    cards[-1][0],
                    len(cards),
                )
            return len(cards) == limit
        return True

    def _drop_empty(self) -> None:
        empty = "FROM @graphs g WHERE NOT EXISTS (SELECT FROM @cards WHERE rack = g.rack)"
        for (rack,) in self._execute(f"DELETE {empty} RETURNING rack").fetchall():
            self._execute(f"DROP INDEX CONCURRENTLY IF EXISTS @graph_{rack.hex()}")

    def _one(self, sql: str) -> Any:
        return (self._execute(sql).fetchone() or [None])[0]

    def _execute(self, sql: str, *values: Any) -> psycopg.Cursor[Any]:
        return self._connection.execute(self._text(sql), values or None, binary=bool(values))

    def _text(self, sql: str) -> bytes:
        return schema.qualified(sql.format(**self._names), self._schema)


def _own(reader: Reader) -> PostgresReader:
    assert isinstance(reader, PostgresReader)
    return reader


def _rack(shelf: bytes) -> bytes:
    return sha256(shelf).digest()[:16]  # as `schema.rack`


def _names(shelf: bytes, dimension: int, operators: str) -> dict[str, str]:
    """The parts of statements. A partial index is used only where its rack is spelt out."""
    return {
        "rack": f"'\\x{_rack(shelf).hex()}'::bytea",
        "index": f"graph_{_rack(shelf).hex()}",
        "embedding": f"embedding::{operators}.halfvec({dimension})",
        "operators": operators,
    }


def _halves(data: bytes, dimension: int) -> list[bytes]:
    """Vectors in the binary form of pgvector's halfvec."""
    rows = np.frombuffer(data, "<f4").reshape(-1, dimension).astype(">f2")
    return [struct.pack(">hh", dimension, 0) + row.tobytes() for row in rows]
