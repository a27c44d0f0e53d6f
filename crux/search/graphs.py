"""Searches a namespace whose vectors pass the memory budget through the backend's graph of them.

A graph only names candidates, which are scored like any other cards. It is used only once it has
been measured to find what a scan does: some vectors, such as random ones, defeat any graph.
"""

import logging
import random
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain

import numpy as np

from crux import limits
from crux.backends import CardRow, Graph, Reader, SharedBackend
from crux.chores import Chores
from crux.errors import Closed, Corrupt
from crux.namespaces import Namespace, locate
from crux.search.arrays import SLACK, Floats
from crux.search.cards import model_of

_LAG = 200  # cards that are scanned sooner than they are added to the graph
_EFFORTS = 50, 100, 200, 400, 700
_TRIALS, _TOP, _RECALL = 100, 10, 0.995
_ROUNDING = 2e-4  # a graph holds its vectors at half precision


class Graphs:
    def __init__(self, backend: SharedBackend) -> None:
        self._backend = backend
        self._graphs = backend.graphs()
        self._chores = Chores()
        self._refused: set[bytes] = set()
        self._closed = False

    def of(self, reader: Reader, namespace: Namespace, dimension: int) -> "Neighbours | None":
        """None while the namespace has no graph to rely on. One is then built in the background."""
        found, others = [], []
        for shelf in reader.shelves(namespace.spans()[0], 0):
            model = model_of(shelf)
            if model and model.dimension == dimension and shelf not in self._refused:
                graph = self._graphs.find(reader, shelf)
                if graph is None or graph.unmeasured:
                    self.tend(shelf)
                if graph and graph.effort:
                    found.append(graph)
                    continue
                if graph:  # it may do better once it has caught up
                    next(self.outside(reader, graph), None)
            others.append(shelf)
        return Neighbours(self, reader, found, others) if found else None

    def tend(self, shelf: bytes) -> None:
        self._chores.add(shelf, partial(self._grow, shelf))

    def close(self) -> None:
        self._closed = True
        self._graphs.close()
        self._chores.close()

    def nearest(
        self, reader: Reader, graph: Graph, vector: Floats, count: int, effort: int
    ) -> tuple[list[CardRow], float]:
        return self._graphs.nearest(reader, graph, vector.tobytes(), count, effort + 2 * count)

    def outside(self, reader: Reader, graph: Graph) -> Iterator[list[CardRow]]:
        for cards in self._graphs.outside(reader, graph):
            if len(cards) > _LAG:
                self.tend(graph.shelf)
            yield cards

    def _grow(self, shelf: bytes) -> None:
        model = model_of(shelf)
        assert model
        with closing(self._backend.reserved_snapshot()) as reader:
            if reader.count_cards(shelf) <= limits.EXACT_VECTORS:
                return
        measure = partial(self._measure, shelf, model.dimension)
        if not self._graphs.grow(shelf, model.dimension, measure):
            self._refused.add(shelf)
            _warn(shelf, "a graph takes pgvector 0.8 or later, and at most 4,000 dimensions")

    def _measure(self, shelf: bytes, dimension: int) -> int:
        """The least effort at which the graph finds what a scan does, or 0 if there is none."""
        with closing(self._backend.reserved_snapshot()) as reader:
            graph, queries = self._graphs.find(reader, shelf), _queries(reader, shelf, dimension)
            if graph is None or not len(queries):
                return 0
            outside = {card[0] for cards in self._graphs.outside(reader, graph) for card in cards}
            best = np.full((len(queries), _TOP), -np.inf, np.float32)
            for cards in reader.shelf(shelf, 0, vectors=True, texts=False):
                if self._closed:
                    raise Closed("the store is closed")
                scores = queries @ _rows([c for c in cards if c[0] not in outside], dimension).T
                best = np.partition(np.hstack([best, scores]), -_TOP)[:, -_TOP:]
            for effort in _EFFORTS:
                found = 0
                for query, bar in zip(queries, best.min(1) - SLACK, strict=True):
                    cards = self.nearest(reader, graph, query, first_count(_TOP), effort)[0]
                    found += min(_TOP, int((_rows(cards, dimension) @ query >= bar).sum()))
                if found >= _RECALL * _TOP * len(queries):
                    return effort
        _warn(shelf, "their graph misses too many neighbours")
        return 0


class Neighbours:
    """One namespace's cards in one snapshot: those in its graphs, and the `rest`."""

    def __init__(
        self, graphs: Graphs, reader: Reader, own: list[Graph], others: list[bytes]
    ) -> None:
        self._graphs = graphs
        self._reader = reader
        self._own = own
        self._others = others

    def rest(self) -> Iterator[list[CardRow]]:
        reader = self._reader
        return chain(
            *[self._graphs.outside(reader, graph) for graph in self._own],
            *[reader.shelf(shelf, 0, vectors=True, texts=True) for shelf in self._others],
        )

    def nearest(self, vector: Floats, count: int) -> tuple[list[CardRow], float]:
        """Some cards, and a cosine that the graphs' other cards stay under."""
        found = [self._graphs.nearest(self._reader, g, vector, count, g.effort) for g in self._own]
        return [c for cards, _ in found for c in cards], max(f for _, f in found) + _ROUNDING


def first_count(hits: int) -> int:
    return 2 * hits + 10


def _queries(reader: Reader, shelf: bytes, dimension: int) -> Floats:
    """Each lies between two stored vectors. A stored one itself would be too easy."""
    rng, picked = random.Random(0), list[bytes]()
    for cards in reader.shelf(shelf, 0, vectors=False, texts=False):
        picked += [card[0] for card in rng.sample(cards, len(cards) // 8)]
    sample = reader.cards(rng.sample(picked, min(len(picked), 2 * _TRIALS) // 2 * 2))
    firsts = [(*card[:3], card[3][: 4 * dimension], card[4]) for card in sample]
    sums = _rows(firsts, dimension).reshape(-1, 2, dimension).sum(1)
    lengths = np.linalg.norm(sums, axis=1)
    return sums[lengths > 0.1] / lengths[lengths > 0.1, None]  # type: ignore[no-any-return]


def _rows(cards: list[CardRow], dimension: int) -> Floats:
    if len(data := b"".join([card[3] for card in cards])) % (4 * dimension):
        raise Corrupt("a stored vector is damaged: its length is wrong")
    return np.frombuffer(data, "<f4").reshape(-1, dimension)


def _warn(shelf: bytes, cause: str) -> None:
    logging.getLogger("crux").warning(
        "the vectors of %s pass search_memory, and each search scans them: %s",
        locate(shelf)[0].path,
        cause,
    )
