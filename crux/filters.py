"""The one definition of what a filter matches. Indexes and pushdown only narrow its candidates."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import msgspec
from msgspec import Struct

from crux import limits
from crux.errors import InvalidInput, LimitExceeded, shown
from crux.namespaces import Span, past, starting_with
from crux.ordering import MISSING, field_reader, in_utc, sort_bytes, text_bytes

Test = Callable[[Any], bool]

_RANGES = ("$gt", "$gte", "$lt", "$lte")
_OPERATORS = "$eq $ne $gt $gte $lt $lte $in $nin $exists $contains $prefix $not"


class Condition(Struct, eq=False, weakref=True):
    """A test of one field. If it has sort bytes to be `among` or `within`, those decide it too."""

    field: str
    test: Test
    among: set[bytes] | None = None
    within: Span | None = None


class Join(Struct):
    kind: Literal["all", "any", "none"]
    parts: "list[Condition | Join]"


class Filter:
    """A checked filter: its `tree`, `matches(value)`, and what holds of every match, for narrowing.

    `choices` and `bounds` give, by field, the sort bytes that a match is among or between. `needle`
    occurs in the stored form of every match. With `only_choices`, the choices are all it asks.
    """

    def __init__(self, spec: dict[str, Any]) -> None:
        self.choices: dict[str, list[bytes]] = {}
        self.bounds: dict[str, Span] = {}
        self.needle = b""
        self.only_choices = True
        self.fields: frozenset[str] = frozenset()
        self._conditions = 0
        self.tree = self._clauses(spec, required=True)
        self.matches = _predicate(self.tree)

    def _clauses(self, spec: object, *, required: bool) -> Condition | Join:
        """`required` is true where failing these clauses fails the whole filter."""
        if not isinstance(spec, dict):
            raise InvalidInput(f"a filter must be an object, not {shown(spec)}")
        return _all([self._clause(name, operand, required) for name, operand in spec.items()])

    def _clause(self, name: str, operand: Any, required: bool) -> Condition | Join:
        self._count()
        self.only_choices &= name not in ("$not", "$or")
        if name == "$not":
            return Join("none", [self._clauses(_not_empty(operand, name), required=False)])
        if name in ("$and", "$or"):
            if not isinstance(operand, list) or (name == "$and" and not operand):
                raise InvalidInput(f"{name} takes a list of filters, not {shown(operand)}")
            required = required and name == "$and"
            parts = [self._clauses(_not_empty(part, name), required=required) for part in operand]
            return _all(parts) if name == "$and" else Join("any", parts)
        if name.startswith("$"):
            raise InvalidInput(
                f"unknown filter operator {shown(name)}; expected a field, $and, $or or $not"
            )
        self.fields |= {name}
        return self._operators(name, operand, required)

    def _operators(self, field: str, spec: Any, required: bool) -> Condition | Join:
        if not (isinstance(spec, dict) and any(name.startswith("$") for name in spec)):
            spec = {"$eq": spec}
        return _all([self._operator(field, op, operand, required) for op, operand in spec.items()])

    def _operator(self, field: str, op: str, operand: Any, required: bool) -> Condition | Join:
        def need(kind: str, *types: type) -> None:
            if type(operand) not in types:
                raise InvalidInput(f"{op} on {shown(field)} takes {kind}, not {shown(operand)}")

        self.only_choices &= op in ("$eq", "$in")
        if op in ("$eq", "$ne", "$in", "$nin"):
            if op in ("$in", "$nin"):
                need("a list", list)
            options = operand if op in ("$in", "$nin") else [operand]
            wanted = set(map(sort_bytes, options))
            among = Condition(field, lambda found: sort_bytes(found) in wanted, among=wanted)
            if op in ("$ne", "$nin"):
                return Join("none", [among])
            if required:
                self.choices[field] = sorted(wanted.intersection(self.choices.get(field, wanted)))
                if len(options) == 1:
                    self.needle = max(self.needle, _needle(field, options[0]), key=len)
            return among
        if op in _RANGES:
            need("a number, a string or a datetime", int, float, str)
            edge = sort_bytes(operand)
            low, high = edge[:1], bytes([edge[0] + 1])  # values of the operand's type alone
            cut = past(edge) if op in ("$gt", "$lte") else edge
            low, high = (cut, high) if op in ("$gt", "$gte") else (low, cut)
            if required:
                self._bound(field, (low, high))
            return Condition(field, lambda v: low <= sort_bytes(v) < high, within=(low, high))
        if op == "$prefix":
            need("a string", str)
            # A timestamp sorts by its instant, so not always under the text that it starts with.
            span = None if operand[:1].isdigit() else starting_with(text_bytes(operand))
            if required and span:
                self._bound(field, span)
            return Condition(field, lambda v: type(v) is str and v.startswith(operand), within=span)
        if op == "$contains":
            return Condition(field, partial(_contains, operand, sort_bytes(operand)))
        if op == "$exists":
            need("true or false", bool)
            return Condition(field, lambda found: (found is not MISSING) is operand)
        if op == "$not":
            self._count()
            return Join("none", [self._operators(field, operand, required=False)])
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


def _contains(operand: Any, member: bytes, found: Any) -> bool:
    if type(found) is list:
        return member in map(sort_bytes, found)
    return type(found) is str and type(operand) is str and operand in found


def _all(parts: list[Condition | Join]) -> Condition | Join:
    return parts[0] if len(parts) == 1 else Join("all", parts)


def _predicate(part: Condition | Join) -> Test:
    if isinstance(part, Condition):
        read, test = field_reader(part.field), part.test
        return lambda value: test(read(value))
    tests = list(map(_predicate, part.parts))
    if part.kind == "all":
        return lambda value: all(test(value) for test in tests)
    wanted = part.kind == "any"
    return lambda value: any(test(value) for test in tests) is wanted
