"""The reads, which a snapshot and a write share."""

import time
from collections.abc import Iterator, Sequence
from functools import cache

from crux import limits
from crux.backends import CardRow, Head, Lost, Row, next_limit
from crux.backends.postgres.pool import Pool, Seat
from crux.backends.postgres.schema import CUT, cut, equal, rack, within
from crux.backends.postgres.wire import Rows, Statement, byteas
from crux.namespaces import Span, after

LAST = "SELECT position, version, time, epoch FROM @log ORDER BY position DESC LIMIT 1"
HEAD: Statement = LAST, ()
GET = f"SELECT address, payload FROM @records WHERE {equal('address', '$1')}"


def among(columns: str, table: str) -> str:
    """Looks each of the addresses in $1 up, whatever the planner makes of the table's size."""
    return (
        "SELECT found.* FROM unnest($1::bytea[]) AS wanted, LATERAL "
        f"(SELECT {columns} FROM @{table} WHERE {equal('address', 'wanted')} OFFSET 0) found"
    )


# Where a statement has them, $1 and $2 are a span, $3 is the time and $4 the limit.
_LIVE = "(deadline IS NULL OR deadline > $3)"
_SPAN = within("address", "$1", "$2")
_ORDER = f"{cut('address')}, address"
_GET_MANY = among("address, payload", "records")
_ADDRESSES = f"SELECT address, deadline FROM @records WHERE {_SPAN} ORDER BY {_ORDER} LIMIT $3"
_COUNT = f"SELECT count(*), min(deadline) FROM @records WHERE {_SPAN} AND {_LIVE}"
_EXPIRED = "SELECT address FROM @records WHERE deadline <= $1 ORDER BY deadline LIMIT $2"
_PAYLOAD = (
    f"LATERAL (SELECT payload FROM @records WHERE {equal('address', 'e.address')} AND {_LIVE} "
    "OFFSET 0) r"
)
# A nested loop keeps the order of its outer side, and stops once the limit is reached.
_FILED = (
    f"SELECT e.address, payload FROM (SELECT address FROM @entries WHERE {equal('term', '$5')} "
    f"AND {_SPAN} ORDER BY {_ORDER} OFFSET 0) e, {_PAYLOAD} LIMIT $4"
)
_FILED_WITHIN = (
    "SELECT e.address, payload FROM (SELECT address FROM (SELECT address FROM @entries "
    f"WHERE {within('term', '$5', '$6')} OFFSET 0) every WHERE address >= $1 AND address < $2 "
    f"ORDER BY address OFFSET 0) e, {_PAYLOAD} LIMIT $4"
)
_JOIN = "SELECT string_agg(payload, ',') FROM ({}) page"
_COUNT_TERMS = (
    f"SELECT count(*) FROM (SELECT FROM @entries WHERE {within('term', '$1', '$2')} LIMIT $3) few"
)
_CARDS = among("address, deadline, shelf, vectors, texts", "cards")
_SHELF_ORDER = f"ORDER BY {cut('shelf')}, rack"
# From each shelf to the next by the index, without passing the cards between.
_SHELVES = f"""
    WITH RECURSIVE found (name, place) AS (
        (SELECT shelf, rack FROM @cards WHERE {cut("shelf")} BETWEEN {cut("$1")} AND {cut("$2")}
            {_SHELF_ORDER} LIMIT 1)
        UNION ALL
        SELECT next.* FROM found, LATERAL (
            SELECT shelf, rack FROM @cards
            WHERE ({cut("shelf")}, rack) > ({cut("name")}, place) AND {cut("shelf")} <= {cut("$2")}
            {_SHELF_ORDER} LIMIT 1
        ) next
    )
    SELECT name FROM found, LATERAL (SELECT FROM @cards WHERE rack = place AND {_LIVE} LIMIT 1) one
    WHERE name >= $1 AND name < $2
"""
_COUNT_CARDS = f"SELECT count(*) FROM @cards WHERE rack = {rack('$1')}"
_LOG = (
    "SELECT position, entry FROM @log WHERE position > $1 AND position <= $2 "
    "ORDER BY position LIMIT $3"
)
CARDS_BYTES = 2 * limits.MIB
_READING = "REPEATABLE READ READ ONLY"


def getting(addresses: Sequence[bytes]) -> Statement:
    return (GET, addresses) if len(addresses) == 1 else (_GET_MANY, [byteas(addresses)])


@cache
def _scan(reverse: bool, needle: bool) -> str:
    way = "DESC" if reverse else ""
    return (
        f"SELECT address, payload FROM @records WHERE {_SPAN} AND {_LIVE} "
        f"{'AND position($5::bytea in payload) > 0' if needle else ''} "
        f"ORDER BY {cut('address')} {way}, address {way} LIMIT $4"
    )


@cache
def _walk(reverse: bool, long_terms: bool) -> str:
    order = cut("term"), "term" if long_terms else cut("address"), "address"
    return (
        "SELECT term, e.address, payload FROM (SELECT term, address FROM @entries "
        f"WHERE {within('term', '$1', '$2')} "
        f"ORDER BY {', '.join(f'{each} DESC' if reverse else each for each in order)} OFFSET 0) e, "
        f"{_PAYLOAD} LIMIT $4"
    )


@cache
def _shelf(vectors: bool, texts: bool) -> str:
    columns = ["vectors" if vectors else "''::bytea", "texts" if texts else "''::bytea"]
    return (
        f"SELECT address, deadline, shelf, {', '.join(columns)} FROM @cards "
        f"WHERE {cut('shelf')} = {cut('$1')} AND rack = {rack('$1')} "
        f"AND {cut('address')} >= {cut('$2')} AND address >= $2 AND {_LIVE} "
        f"ORDER BY {_ORDER} LIMIT $4"
    )


_JOIN_FILED, _JOIN_SCANNED = _JOIN.format(_FILED), _JOIN.format(_scan(False, False))


class PostgresReader:
    head: Head

    def rows(self, sql: str, *values: bytes | int) -> Rows:
        raise NotImplementedError

    def get(self, addresses: Sequence[bytes]) -> dict[bytes, bytes]:
        sql, values = getting(addresses)
        return dict(self.rows(sql, *values)) if addresses else {}

    def scan(
        self, span: Span, now: int, limit: int, *, reverse: bool = False, needle: bytes = b""
    ) -> list[Row]:
        return self.rows(_scan(reverse, bool(needle)), *span, now, limit, *filter(None, [needle]))

    def addresses(self, span: Span, limit: int) -> list[tuple[bytes, int | None]]:
        return self.rows(_ADDRESSES, *span, limit)

    def count(self, span: Span, now: int) -> tuple[int, int | None]:
        [(count, deadline)] = self.rows(_COUNT, *span, now)
        return count, deadline

    def expired(self, now: int, limit: int) -> list[bytes]:
        return [address for (address,) in self.rows(_EXPIRED, now, limit)]

    def lookup(self, terms: bytes | Span, span: Span, now: int, limit: int) -> list[Row]:
        if isinstance(terms, bytes):
            return self.rows(_FILED, *span, now, limit, terms)
        return self.rows(_FILED_WITHIN, *span, now, limit, *terms)

    def joined(self, term: bytes | None, span: Span, now: int, limit: int) -> bytes:
        if term:
            [(payloads,)] = self.rows(_JOIN_FILED, *span, now, limit, term)
        else:
            [(payloads,)] = self.rows(_JOIN_SCANNED, *span, now, limit)
        return payloads or b""

    def walk(
        self, terms: Span, now: int, limit: int, *, reverse: bool = False
    ) -> list[tuple[bytes, bytes, bytes]]:
        rows = self.rows(_walk(reverse, False), *terms, now, limit)
        if any(len(row[0]) >= CUT for row in rows):  # the index's order is not theirs
            return self.rows(_walk(reverse, True), *terms, now, limit)
        return rows

    def count_terms(self, terms: Span, limit: int) -> int:
        [(count,)] = self.rows(_COUNT_TERMS, *terms, limit)
        return int(count)

    def cards(self, addresses: Sequence[bytes]) -> list[CardRow]:
        return self.rows(_CARDS, byteas(addresses)) if addresses else []

    def shelves(self, span: Span, now: int) -> list[bytes]:
        return sorted([shelf for (shelf,) in self.rows(_SHELVES, *span, now)])

    def shelf(
        self, shelf: bytes, now: int, *, vectors: bool, texts: bool, start: bytes = b""
    ) -> Iterator[list[CardRow]]:
        limit = 64
        while cards := self.rows(_shelf(vectors, texts), shelf, after(start), now, limit):
            yield cards
            if len(cards) < limit:
                return
            start, limit = cards[-1][0], next_limit(cards, CARDS_BYTES)

    def count_cards(self, shelf: bytes) -> int:
        [(count,)] = self.rows(_COUNT_CARDS, shelf)
        return int(count)

    def log(self, since: int, limit: int) -> list[tuple[int, bytes]]:
        return self.rows(_LOG, since, self.head.position, limit)


class PostgresSnapshot(PostgresReader):
    def __init__(self, pool: Pool, seat: Seat) -> None:
        self._pool = pool
        self._seat = seat
        before = pool.history.latest
        try:
            with seat.lock:
                seat.wire, [[head]] = pool.take(lambda wire: wire.begin(_READING, [HEAD]))
                seat.used_at = time.monotonic()
            self.head = pool.history.saw(head, before)
        except BaseException:
            self.close()
            raise

    def rows(self, sql: str, *values: bytes | int) -> Rows:
        seat = self._seat
        with seat.lock:
            if seat.wire is None:
                raise Lost("the snapshot gave way to others; raise ?snapshots= in the store's URL")
            [rows] = seat.wire.run([(sql, values)])
            seat.used_at = time.monotonic()
        return rows

    def close(self) -> None:
        self._pool.leave(self._seat)
