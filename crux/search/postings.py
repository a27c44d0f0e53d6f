"""A namespace's keyword index: for each term, the texts that hold it, and how often."""

from array import array
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from crux.search import terms
from crux.search.arrays import Floats, Ints, Mask, with_room
from crux.search.cards import texts_in

_TERM_BYTES = 200


class Matches(NamedTuple):
    """For each term, how many rows hold it. Then those rows, term after term."""

    holders: list[int]
    rows: Ints
    counts: Ints  # of the term in the row
    lengths: Floats


class Postings:
    """A document's text gets a new number whenever it changes, so that lists are only added to."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._lists: dict[str, array[int]] = {}  # a text's number, once for each occurrence
        self._rows: Ints = np.zeros(0, np.intp)  # by number; -1 once it has been replaced
        self._lengths: Floats = np.zeros(0)  # by row; 0 for one without text
        self._numbers: Ints = np.zeros(0, np.int32)  # by row
        self._hashes: Ints = np.zeros(0, np.int64)  # by row
        self._issued = 0
        self._entries = 0
        self._texts = 0
        self._length = 0

    @property
    def nbytes(self) -> int:
        return _TERM_BYTES * len(self._lists) + 5 * self._entries + 28 * self._issued

    @property
    def wasteful(self) -> bool:
        return self._entries > 2 * self._length + 10_000

    def put(self, rows: Ints, encoded: Sequence[bytes]) -> None:
        self._make_room(int(rows.max()) + 1)
        hashes = np.array(list(map(hash, encoded)))
        changed = (self._hashes[rows] != hashes).nonzero()[0]
        self.remove(rows := rows[changed])
        lists, lengths = self._lists, []
        for number, at in enumerate(changed.tolist(), self._issued):
            found = terms.of_text(" ".join(texts_in(encoded[at])[0]), self._language)
            lengths.append(len(found))
            for term in found:
                try:
                    lists[term].append(number)
                except KeyError:
                    lists[term] = array("i", [number])
        numbers = np.arange(self._issued, self._issued + len(rows))
        self._issued += len(rows)
        self._rows = with_room(self._rows, self._issued)
        self._rows[numbers], self._numbers[rows] = rows, numbers
        self._lengths[rows], self._hashes[rows] = lengths, hashes[changed]
        self._texts += len(lengths) - lengths.count(0)
        self._length += sum(lengths)
        self._entries += sum(lengths)

    def remove(self, rows: Ints) -> None:
        rows = rows[rows < len(self._lengths)]
        self._hashes[rows] = 0
        rows = rows[self._lengths[rows] > 0]
        self._texts -= len(rows)
        self._length -= int(self._lengths[rows].sum())
        self._rows[self._numbers[rows]], self._lengths[rows] = -1, 0

    def size(self, live: Mask | None) -> tuple[int, int]:
        """How many texts there are, and how many terms they hold in all."""
        if live is None:
            return self._texts, self._length
        self._make_room(len(live))
        lengths = self._lengths[: len(live)] * live
        return int(np.count_nonzero(lengths)), int(lengths.sum())

    def matches(self, wanted: list[str], live: Mask | None) -> Matches | None:
        """All the terms go through each step together, since a step costs more than its length."""
        lists = [self._lists.get(term, b"") for term in wanted]
        if not len(numbers := np.frombuffer(b"".join(lists), np.intc)):
            return None
        ends = list(accumulate(map(len, lists), initial=0))
        edges = np.empty(len(numbers) + 1, np.bool_)
        np.not_equal(numbers[1:], numbers[:-1], out=edges[1:-1])
        edges.put(ends, True)
        starts = edges.nonzero()[0]
        starts, counts = starts[:-1], starts[1:] - starts[:-1]
        rows = self._rows.take(numbers.take(starts))
        if live is not None or self._entries > self._length:
            kept = rows >= 0 if live is None else (rows >= 0) & live.take(rows)
            starts, rows, counts = starts[kept], rows[kept], counts[kept]
        holders = [b - a for a, b in pairwise(starts.searchsorted(ends).tolist())]
        return Matches(holders, rows, counts, self._lengths.take(rows))

    def _make_room(self, rows: int) -> None:
        self._lengths = with_room(self._lengths, rows)
        self._numbers = with_room(self._numbers, rows)
        self._hashes = with_room(self._hashes, rows)
