"""Runs a query over a draft: candidates from storage, merged with the draft's own writes."""

import heapq
from collections.abc import Iterator
from itertools import chain, islice, repeat, takewhile

from crux import documents, limits
from crux.documents import JsonDoc, JsonPage, Page
from crux.engine import cursors, planner
from crux.engine.catalog import Catalog
from crux.engine.cursors import Mark
from crux.engine.draft import Draft
from crux.engine.query import Query
from crux.engine.readset import ReadSet
from crux.engine.scans import Chunks, Scanner
from crux.namespaces import Span, after, past
from crux.requests import List

DEFAULT_LIMIT = 100
_JOINED = 120  # so many of the largest documents fit in one of SQLite's values


class Listing:
    __slots__ = ("_catalog", "_draft", "_query")

    def __init__(self, draft: Draft, catalog: Catalog, query: Query) -> None:
        self._draft = draft
        self._catalog = catalog
        self._query = query

    def count(self, reads: ReadSet) -> int:
        draft, query = self._draft, self._query
        reads.spans.update(query.spans)
        total = len(self._drafted())
        if query.filter or (query.deep and query.prefix):
            for doc in self._stored(self._plan(), limits.PAGE, None, None)[0]:
                total += 1
                reads.expire_at(doc.expires_ms)
            return total
        replaced = draft.reader.get(list(filter(query.covers, draft.edits))).values()
        total -= sum(map(draft.is_live, map(documents.decode_raw, replaced)))
        for span in query.spans:
            count, deadline = draft.reader.count(span, draft.now)
            total += count
            reads.expire_at(deadline)
        return total

    def is_narrowed_to(self, most: int) -> bool:
        """Whether an index leaves fewer candidates than this."""
        if not ((plan := self._plan()) and (plan.pinned or plan.bounds)):
            return False
        return sum(self._draft.reader.count_terms(span, most) for span in plan.spans()) < most

    def stored(self) -> Iterator[list[JsonDoc]]:
        """The matches that the draft has left as they are, a few at a time, in any order."""
        found = self._stored(self._plan(), limits.PAGE, None, None)[0]
        return iter(lambda: list(islice(found, 512)), [])

    def page(self, request: List, reads: ReadSet | None) -> JsonPage:
        query = self._query
        start = None if request.cursor is None else cursors.decode(query.identity, request.cursor)
        end = None if request.until is None else cursors.decode(query.identity, request.until)
        limit = request.limit or (limits.PAGE if end else DEFAULT_LIMIT)
        docs = self._first(limit + 1, start, end)  # one more tells whether this page is the last
        more = len(docs) > limit
        if reads:
            reads.spans.update(query.between(start, query.mark(docs[-1]) if more else end))
            reads.expire_at(min([doc.expires_ms for doc in docs if doc.expires_ms], default=None))
        if not more:
            return Page(docs, None)
        docs.pop()
        return Page(docs, cursors.encode(query.identity, query.mark(docs[-1])))

    def _first(self, count: int, start: Mark | None, end: Mark | None) -> list[JsonDoc]:
        """The first documents after `start`, as far as `end` and with it."""
        query, draft = self._query, self._draft
        plan = self._plan()
        if count <= _JOINED and not draft.edits and _storage_answers(query, plan):
            term, [span] = plan.stems[0] if plan else None, query.between(start, end)
            return documents.decode_joined(draft.reader.joined(term, span, draft.now, count))
        found, in_order = self._stored(plan, count, start, end)
        if in_order and not draft.edits and (end is None or query.by_address):
            return list(islice(found, count))
        rank = query.rank
        low, high = rank(start) if start else b"", rank(end) if end else None

        def in_range(docs: Iterator[JsonDoc] | list[JsonDoc]) -> Iterator[tuple[bytes, JsonDoc]]:
            ranked = ((rank(doc), doc) for doc in docs)
            return (pair for pair in ranked if low < pair[0] and (high is None or pair[0] <= high))

        if in_order:
            found = takewhile(lambda doc: high is None or rank(doc) <= high, islice(found, count))
        return [doc for _, doc in heapq.nsmallest(count, in_range(chain(found, self._drafted())))]

    def _plan(self) -> planner.Plan | None:
        if self._query.filter or self._query.field:
            return planner.choose(self._draft.reader, self._catalog, self._query)
        return None

    def _stored(
        self, plan: planner.Plan | None, count: int, start: Mark | None, end: Mark | None
    ) -> tuple[Iterator[JsonDoc], bool]:
        """Stored matches, and whether they come in order. If so, they all come after `start`."""
        query, reader = self._query, self._draft.reader
        scanner = Scanner(reader, self._draft.now, count)
        spans = query.between(start, end)
        if plan is None:
            reverse = query.by_address and query.descending
            needle = query.filter.needle if query.filter else b""
            return self._matches(scanner.records(spans, reverse, needle), False), query.by_address
        [span] = spans
        if plan.ordered:
            walks = [
                self._matches(self._by_term(scanner, stem, terms, span, start), plan.exact)
                for stem, terms in zip(plan.stems, plan.spans(), strict=True)
            ]
            return (walks[0] if len(walks) == 1 else heapq.merge(*walks, key=query.rank)), True
        if plan.whole or (query.field is None and count <= limits.PAGE // 2):
            filed = scanner.filed(plan.stems if plan.whole else plan.spans(), span)
            return self._matches(filed, plan.exact), query.field is None
        # Every candidate will be read, and that is cheapest in the index's own order.
        chunks = (chunk for terms in plan.spans() for chunk in scanner.by_term(terms, span, False))
        return self._matches(chunks, plan.exact), False

    def _by_term(
        self, scanner: Scanner, stem: bytes, terms: Span, span: Span, start: Mark | None
    ) -> Chunks:
        descending, (low, high) = self._query.descending, terms
        if start:
            term = stem + start.value
            yield from scanner.filed([term], (max(span[0], after(start.address)), span[1]))
            low, high = (low, min(high, term)) if descending else (max(low, past(term)), high)
        yield from scanner.by_term((low, high), span, descending)

    def _matches(self, chunks: Chunks, filtered: bool) -> Iterator[JsonDoc]:
        matching, edits = self._query.matching, self._draft.edits
        if edits:
            chunks = ([row for row in rows if row[0] not in edits] for rows in chunks)
        return chain.from_iterable(map(matching, chunks, repeat(filtered)))

    def _drafted(self) -> list[JsonDoc]:
        draft, query = self._draft, self._query
        rows = [
            (at, r[2])
            for low, high in query.spans
            for at, r in draft.edits.items()
            if low <= at < high and r
        ]
        return list(filter(draft.is_live, query.matching(rows)))


def _storage_answers(query: Query, plan: planner.Plan | None) -> bool:
    """Whether one run of records is just what is wanted, in order. The usual page is."""
    if query.deep or query.field:
        return False
    return not query.filter or bool(plan and plan.whole and plan.exact and len(plan.stems) == 1)
