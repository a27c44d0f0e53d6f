"""A namespace's vectors of one dimension. Each has a slot, and belongs to a row of the index."""

from collections.abc import Sequence

import numpy as np

from crux import limits
from crux.errors import Corrupt
from crux.search.arrays import NONE, SLACK, Floats, Ints, Mask, kth_best, with_room
from crux.search.sketch import Sketch

_FEWEST_DIMENSIONS = 128  # below this a sketch saves little
_GATHER_COST = 6  # picking a vector out costs as much as scanning this many
_FAR = 2**15


class Matrix:
    def __init__(self, dimension: int) -> None:
        self._dimension = dimension
        self._data: Floats = np.zeros((0, dimension), "<f4")
        self._owners: Ints = np.zeros(0, np.int32)  # -1 for a free slot
        self._count = 0
        self._free: set[int] = set()
        self._aligned = True  # each slot is its owner's row, as when every document has one vector
        self._sketch: Sketch | None = None

    @property
    def nbytes(self) -> int:
        return self._count * (4 * self._dimension + 4) + (
            self._sketch.nbytes if self._sketch else 0
        )

    def reserve(self, more: int) -> None:
        self._data = with_room(self._data, self._count + more)
        self._owners = with_room(self._owners, self._count + more)

    def add(self, rows: Ints, blobs: Sequence[bytes]) -> None:
        """Add each row's vectors. It must have none."""
        size, data = 4 * self._dimension, bytearray().join(blobs)
        if set(map(len, blobs)) != {size}:
            if any(len(blob) % size for blob in blobs):
                raise Corrupt("a stored vector is damaged: its length is wrong")
            rows = rows.repeat([len(blob) // size for blob in blobs])
        vectors = np.frombuffer(data, "<f4").reshape(-1, self._dimension)
        start, end = self._count, self._count + len(rows)
        if not len(self._data):  # the first need no copy of their own
            self._data, self._owners, self._count = vectors, rows.astype(np.int32), end
        elif not self._free:
            self.reserve(len(rows))
            self._data[start:end], self._owners[start:end], self._count = vectors, rows, end
        else:
            self._refill(rows, vectors)
            return
        self._aligned = self._aligned and rows.tolist() == list(range(start, end))
        if self._sketch:
            self._sketch.put(np.arange(start, end), vectors)

    def remove(self, rows: Ints) -> None:
        slots = self._slots_of(rows)
        self._owners[slots] = -1
        self._free.update(slots.tolist())

    def cosines(self, query: Floats, rows: Ints) -> Floats:
        """For sorted rows, the cosine of each one's nearest vector, or minus infinity."""
        slots = self._slots_of(rows)
        scores = self._scores(query, slots)
        if self._aligned and len(slots) == len(rows):
            return scores
        best = np.full(len(rows), -np.inf, np.float32)
        np.maximum.at(best, rows.searchsorted(self._owners[slots]), scores)
        return best

    def nearest(self, query: Floats, allowed: Mask | None, count: int) -> Ints:
        """The best `count` rows among those allowed, with any that tie, in sorted order."""
        total, usable = self._count, self._usable(allowed)
        if usable is not None and np.count_nonzero(usable) < min(total // _GATHER_COST, 2000):
            return self._best(query, usable.nonzero()[0], count)[0]
        if sketch := self._ready_sketch():
            distances, radius = sketch.distances(query, total)
            if usable is not None:
                distances += ~usable * np.uint16(_FAR)
            # Those that look nearest set a bar, and then all that may reach it are scored.
            first = min(4 * count + 40, total - 1)
            cut = min(np.partition(distances, first)[first], _FAR - 1)
            slots: Ints = (distances <= cut).nonzero()[0]
            if len(slots) < total // _GATHER_COST:
                bar = self._best(query, slots, count)[1]
                slots = sketch.reaching(distances, radius, max(bar, -1) - SLACK)
                if len(slots) < total // _GATHER_COST:
                    rows, reached = self._best(query, slots, count)
                    if reached >= bar:
                        return rows
        scores = self._data[:total] @ query
        if usable is None:
            return self._top(scores, None, count)[0]
        slots = usable.nonzero()[0]
        return self._top(scores[slots], slots, count)[0]

    def _usable(self, allowed: Mask | None) -> Mask | None:
        owners = self._owners[: self._count]
        if allowed is None:
            return owners >= 0 if self._free else None
        usable = allowed[: self._count] if self._aligned else allowed.take(owners)
        return usable & (owners >= 0) if self._free else usable

    def _ready_sketch(self) -> Sketch | None:
        held = self._count - len(self._free)
        if held <= limits.EXACT_VECTORS or self._dimension < _FEWEST_DIMENSIONS:
            return None
        if not self._sketch or self._count > 2 * self._sketch.made_for:
            self._sketch = Sketch(self._data[: self._count])
        return self._sketch

    def _best(self, query: Floats, slots: Ints, count: int) -> tuple[Ints, float]:
        return self._top(self._scores(query, slots), slots, count)

    def _top(self, scores: Floats, slots: Ints | None, count: int) -> tuple[Ints, float]:
        """The rows with the best scores, and the score that it takes to be among them."""
        rows = slots
        if not self._aligned and len(scores):
            owners = self._owners[: self._count] if slots is None else self._owners[slots]
            best = np.full(int(owners.max()) + 1, -np.inf, np.float32)
            np.maximum.at(best, owners, scores)
            scores = best[rows := (best > -np.inf).nonzero()[0]]
        bar = kth_best(scores, count)
        chosen = (scores >= bar - SLACK).nonzero()[0]
        return chosen if rows is None else rows[chosen], bar

    def _scores(self, query: Floats, slots: Ints) -> Floats:
        # Row by row: a matrix product rounds a row by where it lies, so equal ones would not tie.
        if len(slots) <= 512:
            return np.vecdot(self._data.take(slots, 0), query)  # type: ignore[no-any-return]
        parts = (slots[at : at + 256] for at in range(0, len(slots), 256))  # each fits the cache
        return np.concatenate([self._scores(query, part) for part in parts])

    def _slots_of(self, rows: Ints) -> Ints:
        if self._aligned:
            slots = rows[rows < self._count]
            return slots[self._owners[slots] >= 0] if self._free else slots
        if not len(rows):
            return NONE
        return np.isin(self._owners[: self._count], rows, kind="table").nonzero()[0]

    def _refill(self, rows: Ints, vectors: Floats) -> None:
        """Add vectors where some slots are free."""
        free, numbers = self._free, rows.tolist()
        own = set(numbers)
        new = sorted(own - free)
        beyond = list(range(self._count, self._count + len(new)))
        if self._aligned and len(own) == len(rows) and new == beyond:
            slots = numbers  # each row has the slot of its own number, as after an overwrite
            free -= own
        else:
            self._aligned = False
            slots = [free.pop() for _ in range(min(len(rows), len(free)))]
            slots += (beyond := list(range(self._count, self._count + len(rows) - len(slots))))
        self.reserve(len(beyond))
        self._count += len(beyond)
        self._data[slots], self._owners[slots] = vectors, rows
        if self._sketch:
            self._sketch.put(np.array(slots), vectors)
