"""The ways to walk stored rows in order, a chunk at a time."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import TypeAlias

from crux import limits
from crux.backends import Reader, Row
from crux.namespaces import Span, after, past

Chunks: TypeAlias = Iterator[list[Row]]

_MOST_ROWS = 1024
_CHUNK_BYTES = 4 * limits.MIB


class Scanner:
    """Walks start with `first` rows, which is what a page needs, and take more as they go on."""

    def __init__(self, reader: Reader, now: int, first: int) -> None:
        self._reader = reader
        self._now = now
        self._first = min(first, 128)

    def records(self, span: Span, *, reverse: bool = False, needle: bytes = b"") -> Chunks:
        """By address."""
        scan, now = self._reader.scan, self._now
        return self._chunks(
            lambda rest, size: scan(rest, now, size, reverse=reverse, needle=needle), span, reverse
        )

    def filed(self, terms: bytes | Span, span: Span) -> Chunks:
        """Those indexed under a term or a span of terms, by address."""
        return self._chunks(
            lambda rest, size: self._reader.lookup(terms, rest, self._now, size), span
        )

    def by_term(self, terms: Span, span: Span, *, reverse: bool) -> Chunks:
        """By term in either direction, and by ascending address within a term."""
        size = self._first + 1
        while terms[0] < terms[1]:
            found = self._reader.walk(terms, self._now, size, reverse=reverse)
            groups = [[row[1:] for row in rows] for _, rows in groupby(found, itemgetter(0))]
            cut = groups.pop() if len(found) == size else None  # its term may have more rows
            yield [row for group in groups for row in (reversed(group) if reverse else group)]
            if cut is None:
                return
            term = found[-1][0]
            yield from self.filed(term, span)
            terms = (terms[0], term) if reverse else (past(term), terms[1])
            size = _next_size(size, cut)

    def merged(self, walks: Iterable[Chunks]) -> Chunks:
        """Several walks by address, as one."""
        rows = heapq.merge(*map(chain.from_iterable, walks))
        while chunk := list(islice(rows, self._first)):
            yield chunk

    def _chunks(
        self, fetch: Callable[[Span, int], list[Row]], span: Span, reverse: bool = False
    ) -> Chunks:
        size = self._first
        while rows := fetch(span, size):
            yield rows
            if len(rows) < size:
                return
            span = (span[0], rows[-1][0]) if reverse else (after(rows[-1][0]), span[1])
            size = _next_size(size, rows)


def _next_size(size: int, rows: list[Row]) -> int:
    average = sum(len(payload) for _, payload in rows) // len(rows) + 1
    return max(2, min(size * 4, _MOST_ROWS, _CHUNK_BYTES // average))
