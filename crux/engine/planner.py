"""Picks the index, if any, that a query reads its candidates from."""

from msgspec import Struct

from crux.backends import Reader
from crux.engine.catalog import Catalog
from crux.engine.indexes import Coverage
from crux.engine.query import Query
from crux.namespaces import Span, past

_MOST_STEMS = 1_000
_FEW = 1_000  # this many candidates are sorted sooner than an ordered index is filtered


class Plan(Struct):
    """Terms that start with one of `stems` and go on within `bounds`."""

    stems: list[bytes]
    bounds: Span | None
    pinned: int  # how many of the index's fields the filter gives the values of
    whole: bool  # all of them, so each stem is a whole term
    ordered: bool  # the rest of a term is the field that the query is ordered by
    exact: bool  # the filter asks for nothing more, in the same sort bytes

    def spans(self) -> list[Span]:
        low, high = self.bounds or (b"", b"\xff")
        return [(stem + low, stem + high) for stem in self.stems]


def choose(reader: Reader, catalog: Catalog, query: Query) -> Plan | None:
    if not (coverages := catalog.indexes(reader, query.namespace)):
        return None
    if query.plans is None or query.plans[0] is not coverages:
        query.plans = coverages, list(filter(None, [_plan(each, query) for each in coverages]))
    plans: list[Plan] = query.plans[1]
    if len(plans) < 2:
        return plans[0] if plans else None
    narrowing = [plan for plan in plans if plan.pinned or plan.bounds]
    sizes = [sum(reader.count_terms(s, _FEW) for s in plan.spans()) for plan in narrowing]
    if sizes and min(sizes) < _FEW:
        return narrowing[sizes.index(min(sizes))]
    return max(plans, key=lambda p: (p.ordered or (p.whole and query.field is None), p.pinned))


def _plan(coverage: Coverage, query: Query) -> Plan | None:
    index, filter = coverage.index, query.filter
    if not index.ready or index.deep != query.deep or query.blocks:
        return None
    if coverage.home.tree != query.namespace.tree:
        return None
    choices, bounds = (filter.choices, filter.bounds) if filter else ({}, {})
    stems, rest = [coverage.stem], list(index.fields)
    while rest and rest[0] in choices and rest[0] != query.field:
        if len(stems) * len(options := choices[rest[0]]) > _MOST_STEMS:
            break
        stems = [stem + option for stem in stems for option in options]
        del rest[0]
    pinned = len(index.fields) - len(rest)
    exact = not filter or (filter.only_choices and set(choices) <= set(index.fields[:pinned]))
    if not rest:
        return Plan(stems, None, pinned, True, False, exact)
    options = choices.get(rest[0], [])
    within = (options[0], past(options[-1])) if options else bounds.get(rest[0])
    ordered = rest == [query.field]
    return (
        Plan(stems, within, pinned, False, ordered, exact) if pinned or within or ordered else None
    )
