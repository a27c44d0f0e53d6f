"""The one definition of what a filter matches. Indexes and pushdown only narrow its candidates."""

from collections.abc import Callable
from typing import Any

import msgspec

from crux import limits
from crux.errors import InvalidInput, LimitExceeded, shown
from crux.namespaces import Span, past, starting_with
from crux.ordering import MISSING, field_reader, in_utc, sort_bytes, text_bytes

Test = Callable[[Any], bool]

_RANGES = ("$gt", "$gte", "$lt", "$lte")
_OPERATORS = "$eq $ne $gt $gte $lt $lte $in $nin $exists $contains $prefix $not"


class Filter:
    """A checked filter: `matches(value)`, and what must hold of every match, for narrowing.

    `choices` and `bounds` give, by field, the sort bytes that a match is among or between. `needle`
    occurs in the stored form of every match. With `only_choices`, the choices are all it asks.
    """

    def __init__(self, spec: dict[str, Any]) -> None:
        self.choices: dict[str, list[bytes]] = {}
        self.bounds: dict[str, Span] = {}
        self.needle = b""
        self.only_choices = True
        self._conditions = 0
        self.matches = self._clauses(spec, required=True)

    def _clauses(self, spec: object, *, required: bool) -> Test:
        """`required` is true where failing these clauses fails the whole filter."""
        if not isinstance(spec, dict):
            raise InvalidInput(f"a filter must be an object, not {shown(spec)}")
        return _all([self._clause(name, operand, required) for name, operand in spec.items()])

    def _clause(self, name: str, operand: Any, required: bool) -> Test:
        self._count()
        self.only_choices &= name not in ("$not", "$or")
        if name == "$not":
            return _not(self._clauses(_not_empty(operand, name), required=False))
        if name in ("$and", "$or"):
            if not isinstance(operand, list) or (name == "$and" and not operand):
                raise InvalidInput(f"{name} takes a list of filters, not {shown(operand)}")
            required = required and name == "$and"
            tests = [self._clauses(_not_empty(part, name), required=required) for part in operand]
            return _all(tests) if name == "$and" else lambda value: any(t(value) for t in tests)
        if name.startswith("$"):
            raise InvalidInput(
                f"unknown filter operator {shown(name)}; expected a field, $and, $or or $not"
            )
        read, test = field_reader(name), self._operators(name, operand, required)
        return lambda value: test(read(value))

    def _operators(self, field: str, spec: Any, required: bool) -> Test:
        if not (isinstance(spec, dict) and any(name.startswith("$") for name in spec)):
            spec = {"$eq": spec}
        return _all([self._operator(field, op, operand, required) for op, operand in spec.items()])

    def _operator(self, field: str, op: str, operand: Any, required: bool) -> Test:
        def need(kind: str, *types: type) -> None:
            if type(operand) not in types:
                raise InvalidInput(f"{op} on {shown(field)} takes {kind}, not {shown(operand)}")

        self.only_choices &= op in ("$eq", "$in")
        if op in ("$eq", "$ne", "$in", "$nin"):
            if op in ("$in", "$nin"):
                need("a list", list)
            options = operand if op in ("$in", "$nin") else [operand]
            wanted = set(map(sort_bytes, options))
            if op in ("$ne", "$nin"):
                return lambda found: sort_bytes(found) not in wanted
            if required:
                self.choices[field] = sorted(wanted.intersection(self.choices.get(field, wanted)))
                if len(options) == 1:
                    self.needle = max(self.needle, _needle(field, options[0]), key=len)
            return lambda found: sort_bytes(found) in wanted
        if op in _RANGES:
            need("a number, a string or a datetime", int, float, str)
            edge = sort_bytes(operand)
            low, high = edge[:1], bytes([edge[0] + 1])  # values of the operand's type alone
            cut = past(edge) if op in ("$gt", "$lte") else edge
            low, high = (cut, high) if op in ("$gt", "$gte") else (low, cut)
            if required:
                self._bound(field, (low, high))
            return lambda found: low <= sort_bytes(found) < high
        if op == "$prefix":
            need("a string", str)
            # A timestamp sorts by its instant, so not always under the text that it starts with.
            if required and not operand[:1].isdigit():
                self._bound(field, starting_with(text_bytes(operand)))
            return lambda found: type(found) is str and found.startswith(operand)
        if op == "$contains":
            member = sort_bytes(operand)
            return lambda found: (
                member in map(sort_bytes, found)
                if type(found) is list
                else type(found) is str and type(operand) is str and operand in found
            )
        if op == "$exists":
            need("true or false", bool)
            return lambda found: (found is not MISSING) is operand
        if op == "$not":
            self._count()
            return _not(self._operators(field, operand, required=False))
        raise InvalidInput(
            f"unknown filter operator {shown(op)} on {shown(field)}; expected one of {_OPERATORS}"
        )

    def _bound(self, field: str, span: Span) -> None:
        low, high = self.bounds.get(field, span)
        self.bounds[field] = max(low, span[0]), min(high, span[1])

    def _count(self) -> None:
        self._conditions += 1
        if self._conditions > limits.FILTER_CONDITIONS:
            raise LimitExceeded(
                f"a filter has more than {limits.FILTER_CONDITIONS} conditions; use $in for a list"
            )


def _needle(field: str, operand: Any) -> bytes:
    """JSON text that a document holds if the field equals the operand, or nothing if unsure."""
    name = field.rpartition(".")[2]
    if type(operand) in (int, float) and 0 < abs(operand) < 1e15 and operand == int(operand):
        operand = int(operand)  # 3 is also how 3.0 starts
    elif not (type(operand) is bool or (type(operand) is str and not in_utc(operand))):
        return b""
    return b"" if name.isdecimal() else msgspec.json.encode({name: operand})[1:-1]


def _not_empty(spec: object, op: str) -> object:
    # An empty part is a filter that lost its conditions on the way, and would match everything.
    if spec == {}:
        raise InvalidInput(f"{op} holds an empty filter")
    return spec


def _all(tests: list[Test]) -> Test:
    return tests[0] if len(tests) == 1 else lambda value: all(test(value) for test in tests)


def _not(test: Test) -> Test:
    return lambda value: not test(value)
