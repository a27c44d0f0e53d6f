"""Picks the index, if any, that a listing reads its candidates from."""

from msgspec import Struct

from crux.backends import Reader
from crux.engine.indexes import Coverage
from crux.filters import Filter
from crux.namespaces import Span, past

_MOST_STEMS = 1_000
_FEW = 1_000  # this many candidates are sorted sooner than an ordered index is filtered


class Plan(Struct):
    """Terms that start with one of `stems` and go on within `bounds`."""

    stems: list[bytes]
    bounds: Span | None
    fixed: int  # how many of the index's fields the filter pins to given values
    whole: bool  # every field is pinned, so each stem is a whole term
    ordered: bool  # the rest of a term is the field that the listing is ordered by

    def spans(self) -> list[Span]:
        low, high = self.bounds or (b"", b"\xff")
        return [(stem + low, stem + high) for stem in self.stems]


def choose(
    reader: Reader, coverages: list[Coverage], filter: Filter | None, order: str | None
) -> Plan | None:
    plans = [plan for coverage in coverages if (plan := _plan(coverage, filter, order))]
    if len(plans) < 2:
        return plans[0] if plans else None
    narrowing = [plan for plan in plans if plan.fixed or plan.bounds]
    sizes = [sum(reader.count_terms(s, _FEW) for s in plan.spans()) for plan in narrowing]
    if sizes and min(sizes) < _FEW:
        return narrowing[sizes.index(min(sizes))]
    return max(plans, key=lambda p: (p.ordered or (p.whole and order is None), p.fixed))


def _plan(coverage: Coverage, filter: Filter | None, order: str | None) -> Plan | None:
    choices, bounds = (filter.choices, filter.bounds) if filter else ({}, {})
    fields, stems = coverage.index.fields, [coverage.stem]
    for fixed, field in enumerate(fields):
        last = fixed == len(fields) - 1
        options = choices.get(field)
        if options is not None and len(stems) * len(options) <= _MOST_STEMS and field != order:
            stems = [stem + option for stem in stems for option in options]
            continue
        within = (options[0], past(options[-1])) if options else bounds.get(field)
        ordered = last and field == order
        return Plan(stems, within, fixed, False, ordered) if fixed or within or ordered else None
    return Plan(stems, None, len(fields), True, False)
