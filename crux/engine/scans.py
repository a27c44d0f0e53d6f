"""The ways to walk stored rows in order, a chunk at a time."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from functools import partial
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

    def records(self, spans: list[Span], reverse: bool, needle: bytes) -> Chunks:
        """By address."""
        scan = partial(self._reader.scan, reverse=reverse, needle=needle)
        return self._chunks(scan, spans, reverse)

    def filed(self, terms: Sequence[bytes | Span], span: Span) -> Chunks:
        """Those indexed under any of these terms or spans of terms, by address."""
        walks = [self._chunks(partial(self._reader.lookup, each), [span]) for each in terms]
        return walks[0] if len(walks) == 1 else self._merged(walks)

    def by_term(self, terms: Span, span: Span, reverse: bool) -> Chunks:
        """By term in either direction, and by ascending address within a term."""
        size, (low, high) = self._first + 1, span
        while terms[0] < terms[1]:
            found = self._reader.walk(terms, self._now, size, reverse=reverse)
            groups = [[row[1:] for row in rows] for _, rows in groupby(found, itemgetter(0))]
            cut = groups.pop() if len(found) == size else None  # its term may have more rows
            rows = chain.from_iterable(map(reversed, groups) if reverse else groups)
            yield [row for row in rows if low <= row[0] < high]
            if cut is None:
                return
            term = found[-1][0]
            yield from self.filed([term], span)
            terms = (terms[0], term) if reverse else (past(term), terms[1])
            size = _next_size(size, cut)

    def _merged(self, walks: list[Chunks]) -> Chunks:
        rows = heapq.merge(*map(chain.from_iterable, walks))
        while chunk := list(islice(rows, self._first)):
            yield chunk

    def _chunks(
        self, fetch: Callable[[Span, int, int], list[Row]], spans: list[Span], reverse: bool = False
    ) -> Chunks:
        size = self._first
        for span in spans:
            while rows := fetch(span, self._now, size):
                yield rows
                if len(rows) < size:
                    break
                span = (span[0], rows[-1][0]) if reverse else (after(rows[-1][0]), span[1])
                size = _next_size(size, rows)


def _next_size(size: int, rows: list[Row]) -> int:
    average = sum(len(payload) for _, payload in rows) // len(rows) + 1
    return max(2, min(size * 4, _MOST_ROWS, _CHUNK_BYTES // average))
