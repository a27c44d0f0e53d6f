"""Filters and order in plain Python, sharing no code with the store."""

import operator
from datetime import UTC, datetime

MISSING = object()

_COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def rank(value):
    """A tuple that compares as the value does: first by type."""
    match value:
        case bool():
            return 1, value
        case int() | float():
            return 2, value
        case str() if value[10:11] == "T":
            return 3, datetime.fromisoformat(value).astimezone(UTC).isoformat("T", "microseconds")
        case str():
            return 3, value
        case list():
            return 4, [rank(member) for member in value]
        case dict():
            return 5, [(name, rank(value[name])) for name in sorted(value)]
    return (0,)


def field(value, path):
    for step in path.split("."):
        if isinstance(value, list):
            value = {str(at): member for at, member in enumerate(value)}
        value = value.get(step, MISSING) if isinstance(value, dict) else MISSING
    return value


def matches(value, filter):
    def clause(name, operand):
        match name:
            case "$and":
                return all(matches(value, part) for part in operand)
            case "$or":
                return any(matches(value, part) for part in operand)
            case "$not":
                return not matches(value, operand)
        return _meets(field(value, name), operand)

    return all(clause(*item) for item in filter.items())


def _meets(found, condition):
    if isinstance(condition, dict) and any(name.startswith("$") for name in condition):
        return all(_holds(found, *item) for item in condition.items())
    return rank(found) == rank(condition)


def _holds(found, op, operand):
    match op:
        case "$eq" | "$ne":
            return (rank(found) == rank(operand)) == (op == "$eq")
        case "$in" | "$nin":
            return (rank(found) in map(rank, operand)) == (op == "$in")
        case "$exists":
            return (found is not MISSING) == operand
        case "$not":
            return not _meets(found, operand)
        case "$prefix":
            return isinstance(found, str) and found.startswith(operand)
        case "$contains" if isinstance(found, list):
            return rank(operand) in map(rank, found)
        case "$contains":
            return isinstance(found, str) and isinstance(operand, str) and operand in found
    return rank(found)[0] == rank(operand)[0] and _COMPARISONS[op](rank(found), rank(operand))


def listing(values, *, prefix="", filter=None, order_by=None, deep=False):
    """The (namespace, key) pairs that a listing gives, from a dict of values by such pairs."""
    places = sorted(
        (namespace, key)
        for (namespace, key), value in values.items()
        if (deep or not namespace) and key.startswith(prefix) and matches(value, filter or {})
    )
    if order_by:
        name = order_by.removeprefix("-")
        places.sort(  # stable in both directions
            key=lambda place: place[1] if name == "$key" else rank(field(values[place], name)),
            reverse=name != order_by,
        )
    return places
