"""The cards of one namespace, in memory. A document has a row, and a part loads on demand."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from crux import documents
from crux.backends import CardRow
from crux.namespaces import Namespace
from crux.ordering import field_reader
from crux.search.arrays import Ints, Mask, with_room
from crux.search.cards import Model, model_of
from crux.search.columns import Column
from crux.search.matrix import Matrix
from crux.search.postings import Postings

Payloads: TypeAlias = Callable[[Sequence[bytes]], dict[bytes, bytes]]

KEY = ""  # as a column's field; no filter can name it

_NEVER = 2**62
_ROW_BYTES = 140
_INDEX_BYTES = 4000
_SPARE_COLUMNS = 16


class Parts(NamedTuple):
    """What a search needs of an index: vectors of a dimension, a language's terms, and fields."""

    dimensions: frozenset[int] = frozenset()
    languages: frozenset[str] = frozenset()
    fields: frozenset[str] = frozenset()


class Index:
    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self.addresses: list[bytes] = []  # by row
        self.matrices: dict[int, Matrix] = {}
        self.postings: dict[str, Postings] = {}
        self.columns: dict[str, Column] = {}
        self.filled = False
        self.edition = 0  # it grows when rows may have changed
        self._free: list[int] = []
        self._deadlines: Ints = np.zeros(0, np.int64)  # by row; 0 for a free one
        self._earliest = _NEVER  # no deadline is before this
        self._shelves: Ints = np.zeros(0, np.int32)  # by row, a number in the next two
        self._shelf_numbers: dict[bytes, int] = {}
        self._models: list[Model | None] = []
        self._shelved: Counter[int] = Counter()

    @property
    def nbytes(self) -> int:
        parts: list[Any] = [
            *self.matrices.values(),
            *self.postings.values(),
            *self.columns.values(),
        ]
        row = _ROW_BYTES + len(self.namespace.start)
        return _INDEX_BYTES + row * len(self.addresses) + sum([part.nbytes for part in parts])

    @property
    def parts(self) -> Parts:
        return Parts(frozenset(self.matrices), frozenset(self.postings), frozenset(self.columns))

    @cached_property
    def _rows(self) -> dict[bytes, int]:
        """By address. An index that is only searched never needs it."""
        return dict(zip(self.addresses, range(len(self.addresses)), strict=True))

    def has(self, parts: Parts) -> bool:
        return (
            self.filled
            and parts.dimensions <= self.matrices.keys()
            and parts.languages <= self.postings.keys()
            and parts.fields <= self.columns.keys()
        )

    def open_parts(self, wanted: Parts) -> Parts:
        """Make the parts that are missing, empty, and say which those are."""
        if len(self.columns) > _SPARE_COLUMNS:
            self.columns = {f: c for f, c in self.columns.items() if f in wanted.fields}
        new = Parts(
            wanted.dimensions.difference(self.matrices),
            wanted.languages.difference(self.postings),
            wanted.fields.difference(self.columns),
        )
        self.matrices |= {dimension: Matrix(dimension) for dimension in new.dimensions}
        self.postings |= {language: Postings(language) for language in new.languages}
        self.columns |= {field: Column() for field in new.fields}
        return new

    def replace(self, addresses: Collection[bytes], cards: list[CardRow], read: Payloads) -> None:
        """Take in that the documents at these addresses now have these cards, or none."""
        self.edition += 1
        if not self._rows.keys().isdisjoint(addresses):
            held = self.rows_of(addresses)
            for matrix in self.matrices.values():
                matrix.remove(held)
            self._shelved.subtract(self._shelves[held].tolist())
            self._release(self.rows_of(set(addresses).difference(card[0] for card in cards)))
        for _, shelved in groupby(sorted(cards, key=_shelf), _shelf):
            self.add(list(shelved), self.parts, read)
        if self.postings or self.columns:
            self.postings = {n: part for n, part in self.postings.items() if not part.wasteful}
            self.columns = {n: part for n, part in self.columns.items() if not part.wasteful}

    def add(
        self, cards: list[CardRow], parts: Parts, read: Payloads, *, seen: bool = False
    ) -> None:
        """Put cards of one shelf into these parts. They have their rows already if `seen`."""
        addresses, deadlines, shelves, vectors, texts = zip(*cards, strict=True)
        if (shelf := self._shelf_numbers.get(shelves[0])) is None:
            self._models.append(model_of(shelves[0]))
            shelf = self._shelf_numbers[shelves[0]] = len(self._models) - 1
        rows = self.rows_of(addresses) if seen else self._seat(addresses, deadlines, shelf)
        if (model := self._models[shelf]) and model.dimension in parts.dimensions:
            self.matrices[model.dimension].add(rows, vectors)
        for language in parts.languages:
            self.postings[language].put(rows, texts)
        if KEY in parts.fields:
            at = len(self.namespace.start)
            self.columns[KEY].put(rows, [address[at:].decode() for address in addresses])
        if parts.fields and (fields := parts.fields - {KEY}):
            payloads = read(addresses)
            docs = documents.decode_all([payloads.get(address, b"") for address in addresses])
            for field in fields:
                value_of = field_reader(field)
                self.columns[field].put(rows, [value_of(doc.value) for doc in docs])

    def rows_of(self, addresses: Collection[bytes]) -> Ints:
        rows = self._rows
        return np.array([rows[address] for address in addresses if address in rows], np.intp)

    def live(self, now: int, hidden: Collection[bytes]) -> tuple[Mask | None, int | None]:
        """The rows that count, or None if all do, and when the first of them may expire."""
        if not hidden and self._earliest > now:
            return None, None if self._earliest == _NEVER else self._earliest
        deadlines = self._deadlines[: len(self.addresses)]
        self._earliest = int(deadlines.min(where=deadlines > 0, initial=_NEVER))
        live = deadlines > now
        live[self.rows_of(hidden)] = False
        earliest = int(deadlines.min(where=live, initial=_NEVER))
        return live, None if earliest == _NEVER else earliest

    def models(self, live: Mask | None) -> list[Model | None]:
        """Where the live rows' vectors came from. None stands for rows that have none."""
        return [
            self._models[shelf]
            for shelf, count in self._shelved.items()
            if count and (live is None or (live & (self._shelves[: len(live)] == shelf)).any())
        ]

    def _seat(self, addresses: Sequence[bytes], deadlines: Sequence[Any], shelf: int) -> Ints:
        if self.filled:
            rows = self._rows
            for address in addresses:
                if address not in rows:
                    rows[address] = self._free.pop() if self._free else len(self.addresses)
                    self.addresses[rows[address] : rows[address] + 1] = [address]
            seats = self.rows_of(addresses)
        else:
            self.addresses += addresses
            seats = np.arange(len(self.addresses) - len(addresses), len(self.addresses))
        self._deadlines = with_room(self._deadlines, len(self.addresses))
        self._shelves = with_room(self._shelves, len(self.addresses))
        due = [deadline or _NEVER for deadline in deadlines] if any(deadlines) else [_NEVER]
        self._deadlines[seats], self._shelves[seats] = due, shelf
        self._earliest = min(self._earliest, min(due))
        self._shelved[shelf] += len(seats)
        return seats

    def _release(self, rows: Ints) -> None:
        self._deadlines[rows] = 0
        for postings in self.postings.values():
            postings.remove(rows)
        for row in rows.tolist():
            del self._rows[self.addresses[row]]
            self.addresses[row] = b""
            self._free.append(row)


def _shelf(card: CardRow) -> bytes:
    return card[2]
