"""Picks the cards worth scoring in a namespace that has a graph: more and more of the nearest and
of the best by keywords, until no other can be a hit."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from crux.backends import CardRow
from crux.engine.listing import Listing
from crux.engine.query import compiled
from crux.engine.reads import Reads
from crux.namespaces import Namespace
from crux.requests import Selection
from crux.search.arrays import SLACK, Floats, kth_best
from crux.search.cache import Visit, piece, stored_cards
from crux.search.graphs import Neighbours, first_count
from crux.search.index import Index, Parts
from crux.search.requests import Search

_MOST = 2_000  # candidates from a graph; beyond that it is neither quick nor thorough

_shelf = itemgetter(2)


class Shortlist:
    def __init__(
        self, namespace: Namespace, drafted: set[bytes], parts: Parts, reads: Reads, visit: Visit
    ) -> None:
        self._namespace = namespace
        self._parts = parts
        self._reads = reads
        self._reader = reads.draft.reader
        self._visit = visit
        self._shown = set(drafted)
        self._bonuses: list[tuple[float, bytes]] = []  # the best first

    def note(self, index: Index, bonuses: Floats) -> None:
        """Take in what keywords add to the score of each of an index's rows."""
        rows = (bonuses >= max(kth_best(bonuses, _MOST + 1), SLACK)).nonzero()[0].tolist()
        new = [(float(bonuses[row]), index.addresses[row]) for row in rows]
        self._bonuses = heapq.nlargest(_MOST + 1, self._bonuses + new)

    def visit(
        self,
        neighbours: Neighbours,
        vector: Floats,
        request: Search,
        weight: float,
        bar: Callable[[], float],
    ) -> None:
        """`weight` is the keywords' share of a score, and `bar` the least that makes a hit."""
        count, listing = first_count(request.offset + request.limit), None
        if request.filter or request.prefix:
            query = compiled(self._namespace, Selection(request.prefix, request.filter))
            listing = Listing(self._reads.draft, self._reads.catalog, query)
            if listing.is_narrowed_to(_MOST):
                return self._show(self._candidates(listing), last=True)
        self._show(neighbours.rest())
        while count <= _MOST:
            cards, cosine = neighbours.nearest(vector, count)
            matched = [
                address for _, address in self._bonuses[:count] if address not in self._shown
            ]
            self._show([cards, self._reader.cards(matched)])
            if weight:
                bonus = self._bonuses[count][0] if count < len(self._bonuses) else SLACK
                cosine = max(cosine, 0) * (1 - weight) + bonus
            if bar() > cosine:
                return None
            count *= 4
        return self._show(self._candidates(listing), last=True)

    def _candidates(self, listing: Listing | None) -> Iterator[list[CardRow]]:
        """Every card that the filter lets through. If they were many, the graph would have done."""
        if listing is None:
            return stored_cards(self._namespace, self._reader, self._parts)
        address = self._namespace.address
        return (self._reader.cards([address(doc.key) for doc in docs]) for docs in listing.stored())

    def _show(self, chunks: Iterable[list[CardRow]], *, last: bool = False) -> None:
        for cards in chunks:
            new = sorted([card for card in cards if card[0] not in self._shown], key=_shelf)
            if not last:
                self._shown.update([card[0] for card in new])
            for _, shelved in groupby(new, _shelf):
                index = piece(self._namespace, list(shelved), self._parts, self._reader)
                self._visit(index, (), False)
