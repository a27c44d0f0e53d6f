"""Lists and counts: candidates from storage, the filter, the order, and a draft's own writes."""

import heapq
from collections.abc import Iterator
from itertools import chain, islice, takewhile
from typing import TypeAlias

from msgspec.structs import replace

from crux import documents, limits
from crux.backends import Row
from crux.documents import JsonDoc, JsonPage, Page
from crux.engine import planner
from crux.engine.catalog import Catalog
from crux.engine.cursors import Cursors, Mark
from crux.engine.draft import Draft
from crux.engine.readset import ReadSet
from crux.engine.scans import Chunks, Scanner
from crux.filters import Filter
from crux.namespaces import Namespace, Span, after, locate, past
from crux.ordering import field_sorter, inverted
from crux.requests import List, Selection

DEFAULT_LIMIT = 100

Found: TypeAlias = tuple[bytes, JsonDoc]  # address, document


class Listing:
    def __init__(
        self, draft: Draft, catalog: Catalog, namespace: Namespace, request: Selection
    ) -> None:
        self._draft = draft
        self._catalog = catalog
        self._namespace = namespace
        self._request = request
        self._spans = namespace.spans(
            deep=request.deep, blocks=request.blocks, prefix=request.prefix
        )
        self._filter = Filter(request.filter) if request.filter else None
        order = request.order_by if isinstance(request, List) else None
        self._descending = order is not None and order.startswith("-")
        self._order = None if order is None else order.removeprefix("-")
        if order == "$key" and not request.deep:
            self._order = None
        self._sorter = None if self._order is None else field_sorter(self._order)

    def count(self, reads: ReadSet) -> int:
        draft, request = self._draft, self._request
        reads.spans.update(self._spans)
        if self._filter or (request.deep and request.prefix):
            total = 0
            for _, doc in chain(self._stored(limits.PAGE, None, None)[0], self._drafted()):
                total += 1
                reads.expire_at(doc.expires_ms)
            return total
        edited = list(filter(self._within, draft.edits))
        replaced = documents.decode_all(list(draft.reader.get(edited).values())) if edited else []
        total = len(self._drafted())
        total -= sum(doc.expires_ms is None or doc.expires_ms > draft.now for doc in replaced)
        for span in self._spans:
            count, deadline = draft.reader.count(span, draft.now)
            total += count
            reads.expire_at(deadline)
        return total

    def page(self, request: List, reads: ReadSet) -> JsonPage:
        cursors = Cursors(self._namespace, request)
        start, end = cursors.decode(request.cursor), cursors.decode(request.until)
        limit = request.limit or (limits.PAGE if end else DEFAULT_LIMIT)
        found = self._first(limit + 1, start, end)  # one more tells whether this page is the last
        more = len(found) > limit
        reads.spans.update(self._between(start, self._mark(found[-1]) if more else end))
        docs = [doc for _, doc in found]
        reads.expire_at(min([doc.expires_ms for doc in docs if doc.expires_ms], default=None))
        return Page(docs[:limit], cursors.encode(self._mark(found[-2])) if more else None)

    def _first(self, count: int, start: Mark | None, end: Mark | None) -> list[Found]:
        """The first documents after `start`, as far as `end` and with it."""
        found, in_order = self._stored(count, start, end)
        drafted = self._drafted()
        if not drafted and in_order and (self._order is None or not (start or end)):
            return list(islice(found, count))
        rank = self._rank
        low = None if start is None else self._rank_of(start)
        high = None if end is None else self._rank_of(end)
        if in_order:
            found = heapq.merge(found, sorted(drafted, key=rank), key=rank) if drafted else found
            if high is not None:
                found = takewhile(lambda item: rank(item) <= high, found)
            if low is not None and drafted:
                found = (item for item in found if rank(item) > low)
            return list(islice(found, count))
        ranked = ((rank(item), item) for item in chain(found, drafted))
        wanted = (
            r for r in ranked if (low is None or r[0] > low) and (high is None or r[0] <= high)
        )
        return [item for _, item in heapq.nsmallest(count, wanted)]

    def _stored(
        self, count: int, start: Mark | None, end: Mark | None
    ) -> tuple[Iterator[Found], bool]:
        """Stored matches, and whether they come in order. If so, none is at or before `start`."""
        scanner = Scanner(self._draft.reader, self._draft.now, count)
        spans, plan = self._between(start, end), self._plan()
        if plan is None:
            reverse = self._by_key_descending()
            needle = self._filter.needle if self._filter else b""
            chunks = (c for s in spans for c in scanner.records(s, reverse=reverse, needle=needle))
            return self._matches(chunks), self._order is None or reverse
        [span] = spans
        if plan.ordered:
            walks = [
                self._matches(self._by_term(scanner, stem, terms, span, start))
                for stem, terms in zip(plan.stems, plan.spans(), strict=True)
            ]
            return (walks[0] if len(walks) == 1 else heapq.merge(*walks, key=self._rank)), True
        if plan.whole:
            filed = [scanner.filed(stem, span) for stem in plan.stems]
        elif self._order is None and count <= limits.PAGE // 2:
            filed = [scanner.filed(terms, span) for terms in plan.spans()]
        else:  # every candidate will be read, and that is cheapest in the index's own order
            chunks = (c for t in plan.spans() for c in scanner.by_term(t, span, reverse=False))
            return self._matches(self._clipped(chunks, span)), False
        merged = filed[0] if len(filed) == 1 else scanner.merged(filed)
        return self._matches(merged), self._order is None

    def _plan(self) -> planner.Plan | None:
        request, reader = self._request, self._draft.reader
        if request.blocks or not (self._filter or self._order):
            return None
        usable = [
            coverage
            for coverage in self._catalog.indexes(reader, self._namespace)
            if coverage.index.ready
            and coverage.index.deep == request.deep
            and coverage.home.tree == self._namespace.tree
        ]
        return planner.choose(reader, usable, self._filter, self._order)

    def _by_term(
        self, scanner: Scanner, stem: bytes, terms: Span, span: Span, start: Mark | None
    ) -> Chunks:
        if start:
            term = stem + start.value
            yield from scanner.filed(term, (max(span[0], after(start.address)), span[1]))
            low, high = terms
            terms = (low, min(high, term)) if self._descending else (max(low, past(term)), high)
        chunks = scanner.by_term(terms, span, reverse=self._descending)
        yield from self._clipped(chunks, span) if self._request.prefix else chunks

    def _matches(self, chunks: Chunks) -> Iterator[Found]:
        edits = self._draft.edits
        if edits:
            chunks = ([row for row in rows if row[0] not in edits] for rows in chunks)
        return chain.from_iterable(map(self._decoded, chunks))

    def _drafted(self) -> list[Found]:
        if not (edits := self._draft.edits):
            return []
        return self._decoded([(r[0], r[2]) for r in edits.values() if r and self._within(r[0])])

    def _decoded(self, rows: list[Row]) -> list[Found]:
        if not rows:
            return []
        addresses, payloads = zip(*rows, strict=True)
        found = list(zip(addresses, documents.decode_all(payloads), strict=True))
        if self._filter:
            matches = self._filter.matches
            found = [item for item in found if matches(item[1].value)]
        if self._request.deep:
            prefix, depth = self._request.prefix, len(self._namespace.path)
            found = [
                (address, replace(doc, namespace=locate(address)[0].path[depth:]))
                for address, doc in found
                if doc.key.startswith(prefix)
            ]
        return found

    def _between(self, start: Mark | None, end: Mark | None) -> list[Span]:
        """The addresses that can lie between two marks. Only an order by key narrows them."""
        if self._order is None:
            low, high = (
                after(start.address) if start else b"",
                after(end.address) if end else b"\xff",
            )
        elif self._by_key_descending():
            low, high = end.address if end else b"", start.address if start else b"\xff"
        else:
            return self._spans
        return [(max(span[0], low), min(span[1], high)) for span in self._spans]

    def _by_key_descending(self) -> bool:
        return self._order == "$key" and not self._request.deep

    def _within(self, address: bytes) -> bool:
        return any(low <= address < high for low, high in self._spans)

    @staticmethod
    def _clipped(chunks: Chunks, span: Span) -> Chunks:
        return ([row for row in rows if span[0] <= row[0] < span[1]] for rows in chunks)

    def _mark(self, item: Found) -> Mark:
        return Mark(self._sorter(item[1]) if self._sorter else b"", item[0])

    def _rank_of(self, mark: Mark) -> bytes:
        return (inverted(mark.value) if self._descending else mark.value) + mark.address

    def _rank(self, item: Found) -> bytes:
        return self._rank_of(self._mark(item))
