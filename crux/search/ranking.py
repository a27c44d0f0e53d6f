"""Answers a search: each index gives its best rows, and the best of those become hits."""

import heapq
from collections.abc import Callable, Collection
from functools import partial

import numpy as np
from msgspec.structs import astuple

from crux import documents
from crux.backends import Backend, SharedBackend
from crux.engine.query import compiled_filter
from crux.engine.reads import Reads
from crux.errors import Corrupt, NoEmbedder
from crux.namespaces import Namespace, locate, start_of
from crux.search import columns
from crux.search.arrays import SLACK, Floats, Ints, Mask, kth_best, union
from crux.search.bm25 import Bm25
from crux.search.cache import Cache
from crux.search.cards import Card, Model, card_in, mismatch
from crux.search.graphs import Graphs
from crux.search.hits import Explanation, Found, Hit
from crux.search.index import KEY, Index, Parts
from crux.search.postings import Matches
from crux.search.requests import Search
from crux.search.shortlist import Shortlist

_hit: Callable[..., Hit] = Hit

_FEW = 200  # keyword matches that are scored sooner than they are ruled out
_REMEMBERED = 16  # indexes whose matches are kept between passes, and so kept from eviction
_PLACES = 6  # float32 holds no more, and rounding lets an identical vector score 1


class Searcher:
    def __init__(self, backend: Backend, budget: int) -> None:
        self.cache = Cache(backend, budget)
        self.graphs = Graphs(backend) if isinstance(backend, SharedBackend) else None

    def close(self) -> None:
        if self.graphs:
            self.graphs.close()

    def find(self, namespace: Namespace, request: Search, reads: Reads) -> Found:
        try:
            return _Ranking(self, namespace, request, reads).find()
        except Corrupt:  # an index may hold the damage, and outlive its repair
            self.cache.clear()
            raise


class _Ranking:
    def __init__(
        self, searcher: Searcher, namespace: Namespace, request: Search, reads: Reads
    ) -> None:
        self._cache, self._graphs = searcher.cache, searcher.graphs
        self._namespace = namespace
        self._request = request
        self._reads = reads
        self._draft = reads.draft
        self._seen = reads.seen
        self._count = request.offset + request.limit
        self._best: list[tuple[float, bytes, Namespace]] = []  # with scores negated
        self._unembedded = False
        self._model: Model | None = None
        self._vector: Floats | None = None
        self._bm25: Bm25 | None = None
        if request.vector is not None and request.mode != "keyword":
            self._model = Model(request.vector.dimension, request.vector.embedder)
            self._vector = np.frombuffer(request.vector.data, "<f4")
        elif request.text and request.mode in ("vector", "hybrid"):
            raise NoEmbedder(
                f"a {request.mode} search needs vector=, or an embedder: open the store with "
                "embed='local'"
            )
        if request.text and request.mode != "vector":
            self._bm25 = Bm25(request.text, request.language)
        self._counting = self._bm25 is not None
        self._one_place = False
        self._promising: set[bytes] = set()  # the namespaces that are worth a second pass
        self._matched: dict[tuple[Index, int], Matches | None] = {}  # from the first, by edition
        self._filter = compiled_filter(request.filter)
        self._prefix = request.prefix and compiled_filter({"key": {"$prefix": request.prefix}})

    def find(self) -> Found:
        fields = self._filter.fields if self._filter else frozenset()
        parts = Parts(
            frozenset([self._model.dimension] if self._model else ()),
            frozenset([self._bm25.language] if self._bm25 else ()),
            fields | {KEY} if self._prefix else fields,
        )
        places = self._places() if self._model or self._bm25 else []
        self._one_place = len(places) == 1

        def visit(namespace: Namespace, drafted: set[bytes]) -> None:
            shortcut = None
            if self._graphs and self._model:
                shortcut = partial(self._by_graph, namespace, drafted, parts)
            self._cache.visit(namespace, self._draft, drafted, parts, self._visit, shortcut)

        for namespace, drafted in places:
            visit(namespace, drafted)
        if self._counting:  # that pass only gathered keyword statistics from several indexes
            self._counting = False
            for namespace, drafted in places:
                if namespace.start in self._promising:
                    visit(namespace, drafted)
        return Found(self._hits(), self._unembedded)

    def _places(self) -> list[tuple[Namespace, set[bytes]]]:
        """The namespaces to search, each with the addresses that the draft has written there."""
        request, draft = self._request, self._draft
        roots = request.roots(self._namespace)
        spans = request.spans_of(roots)
        self._seen.spans.update(spans)
        drafted: dict[bytes, set[bytes]] = {}
        for address in draft.edits:
            drafted.setdefault(start_of(address), set()).add(address)
        if request.deep:
            starts = [start for start in drafted if any(a <= start < b for a, b in spans)]
            starts += [shelf for span in spans for shelf in draft.reader.shelves(span, draft.now)]
            roots = [locate(start)[0] for start in starts]
        distinct = {root.start: root for root in roots}
        return [(root, drafted.get(start, set())) for start, root in distinct.items()]

    def _visit(self, index: Index, hidden: Collection[bytes], whole: bool) -> None:
        if not index.addresses:
            return
        live, deadline = index.live(self._draft.now, hidden)
        self._seen.expire_at(deadline)
        if bm25 := self._bm25:
            postings = index.postings[bm25.language]
            matches = self._matched.get((index, index.edition)) if whole else None
            matches = matches or postings.matches(bm25.terms, live)
            if self._counting:
                bm25.count(postings.size(live), matches)
                self._counting = not (whole and self._one_place)
            if self._counting:
                if matches or self._model:
                    self._promising.add(index.namespace.start)
                if whole and len(self._matched) < _REMEMBERED:
                    self._matched[index, index.edition] = matches
                return
        allowed, keywords = self._allowed(index, live), None
        if bm25:
            keywords = bm25.scores(matches, len(index.addresses))
            if allowed is not None:
                keywords = keywords * allowed
        if self._model:
            self._check_models(index, live, self._model)
            rows, scores = self._by_vector(index, allowed, keywords)
        else:
            assert keywords is not None
            scores = keywords[rows := (keywords > 0).nonzero()[0]]
        self._keep(index, rows, scores)

    def _by_graph(self, namespace: Namespace, drafted: set[bytes], parts: Parts) -> bool:
        """Visit only such stored cards as may be among the best, if a graph can tell which."""
        assert self._graphs and self._vector is not None
        draft, weight = self._draft, self._request.keyword_weight
        if not (neighbours := self._graphs.of(draft.reader, namespace, len(self._vector))):
            return False
        shortlist = Shortlist(namespace, drafted, parts, self._reads, self._visit)
        if self._bm25:
            self._promising.add(namespace.start)
            visit = partial(self._by_keywords, shortlist, drafted)
            self._cache.visit(
                namespace, draft, drafted, parts._replace(dimensions=frozenset()), visit
            )
        if not self._counting:
            weight = weight if self._bm25 else 0
            shortlist.visit(neighbours, self._vector, self._request, weight, self._bar)
        return True

    def _by_keywords(
        self,
        shortlist: Shortlist,
        drafted: set[bytes],
        index: Index,
        hidden: Collection[bytes],
        _: bool,
    ) -> None:
        """Count an index's terms or, after that, note what they add to each stored card's score."""
        assert self._bm25
        live, deadline = index.live(self._draft.now, drafted.union(hidden))
        self._seen.expire_at(deadline)
        postings = index.postings[self._bm25.language]
        matches = postings.matches(self._bm25.terms, live)
        if self._counting:
            self._bm25.count(postings.size(live), matches)
        elif matches:
            scores, allowed = (
                self._bm25.scores(matches, len(index.addresses)),
                self._allowed(index, live),
            )
            strengths = self._bm25.strength(scores if allowed is None else scores * allowed)
            shortlist.note(index, strengths * self._request.keyword_weight)

    def _bar(self) -> float:
        """What a document must score, by now, to be a hit."""
        best, threshold = heapq.nsmallest(self._count, self._best), self._request.threshold
        if len(best) == self._count:
            return -best[-1][0]
        return -np.inf if threshold is None else threshold

    def _allowed(self, index: Index, live: Mask | None) -> Mask | None:
        allowed, rows = live, len(index.addresses)
        if self._filter:
            passed = columns.passing(self._filter.tree, index.columns.__getitem__, rows)
            allowed = passed if allowed is None else allowed & passed
        if self._prefix:
            passed = columns.passing(self._prefix.tree, lambda _: index.columns[KEY], rows)
            allowed = passed if allowed is None else allowed & passed
        return allowed

    def _check_models(self, index: Index, live: Mask | None, own: Model) -> None:
        for model in index.models(live):
            if model is None:
                self._unembedded = True
            elif not model.fits(own):
                raise mismatch(index.namespace.path, model, own)
            elif model.embedder and not own.embedder:
                own = model  # a caller's vector cannot fit two embedders at once

    def _by_vector(
        self, index: Index, allowed: Mask | None, keywords: Floats | None
    ) -> tuple[Ints, Floats]:
        assert self._vector is not None
        vector, matrix, count = self._vector, index.matrices[len(self._vector)], self._count
        rows = matrix.nearest(vector, allowed, count)
        cosines = matrix.cosines(vector, rows)
        if keywords is None:
            return rows, cosines
        assert self._bm25
        weight, strength = self._request.keyword_weight, self._bm25.strength

        def fused(rows: Ints) -> Floats:
            cosines = matrix.cosines(vector, rows).astype(np.float64)
            cosines[cosines == -np.inf] = 0
            return cosines * (1 - weight) + strength(keywords[rows]) * weight

        matched = (keywords > 0).nonzero()[0]
        if len(matched) > _FEW + count:
            # No other row has a cosine above the nearest rows' lowest, so few can reach the bar.
            bonuses = strength(keywords[matched]) * weight
            bar = kth_best(fused(union(rows, matched[bonuses >= kth_best(bonuses, count)])), count)
            ceiling = max(kth_best(cosines, count), 0) * (1 - weight)
            matched = matched[bonuses + ceiling >= bar - SLACK]
        return (rows := union(rows, matched)), fused(rows)

    def _keep(self, index: Index, rows: Ints, scores: Floats) -> None:
        if len(rows) > 2 * self._count:
            chosen = (scores >= kth_best(scores, self._count) - SLACK).nonzero()[0]
            rows, scores = rows[chosen], scores[chosen]
        threshold, addresses, namespace = self._request.threshold, index.addresses, index.namespace
        rounded = scores.astype(np.float64).round(_PLACES).tolist()
        self._best += [
            (-score, addresses[row], namespace)
            for row, score in zip(rows.tolist(), rounded, strict=True)
            if threshold is None or score >= threshold
        ]
        if len(self._best) > 4 * self._count:
            self._best = heapq.nsmallest(self._count, self._best)

    def _hits(self) -> list[Hit]:
        best = sorted(self._best)[self._request.offset : self._count]
        addresses = [address for _, address, _ in best]
        payloads = self._draft.payloads(addresses)
        docs = documents.decode_all([payloads.get(address, b"") for address in addresses])
        why: dict[bytes, Explanation] = {}
        if self._request.explain:
            why = {row[0]: self._explain(card_in(row)) for row in self._draft.cards(addresses)}
        depth = len(self._namespace.path)
        return [
            _hit(*astuple(doc)[:-1], home.path[depth:], score=0 - score, explanation=why.get(at))
            for doc, (score, at, home) in zip(docs, best, strict=True)
        ]

    def _explain(self, card: Card) -> Explanation:
        cosine = nearest = passage = None
        if self._vector is not None and card.vectors:
            cosines = np.vecdot(card.vectors.rows(), self._vector)
            nearest = int(cosines.argmax())
            cosine = round(float(cosines[nearest]), _PLACES)
            passage = card.passage(nearest)
        if not self._bm25:
            return Explanation(cosine, nearest, passage, None, {})
        shares = self._bm25.shares(card.texts)
        rounded = {term: round(share, _PLACES) for term, share in shares.items()}
        return Explanation(cosine, nearest, passage, round(sum(shares.values()), _PLACES), rounded)
