"""Values and filters as a person writes them.

They travel as text, because a browser would round 2^53 + 1 and turn 1.0 into 1.
"""

import json
import re
from collections import Counter
from typing import Any

import msgspec

from crux import limits
from crux.errors import InvalidInput, LimitExceeded, shown

_OPERATORS = {
    "=": "$eq",
    "==": "$eq",
    "!=": "$ne",
    ">": "$gt",
    ">=": "$gte",
    "<": "$lt",
    "<=": "$lte",
    "~": "$contains",
    "^": "$prefix",
}
_CONDITION = re.compile(
    r"""\s*+(?P<field>[^\s=!<>~^"']++)\s*+(?P<operator>[=!<>]=|[=<>~^])\s*+
    (?P<value>"(?:[^"\\]|\\.)*+"|'[^']*+'|[^\s"'=<>][^\s"]*+)(?:\s++(?i:and)\s++(?=\S)|\s*+$)""",
    re.VERBOSE,
)
_PYTHON = {"True": "true", "False": "false", "None": "null"}
_STRAIGHT = str.maketrans("“”‘’", "\"\"''")


def object_in(text: str, what: str) -> dict[str, Any]:
    try:
        value = json.loads(text.removeprefix("\ufeff"), object_pairs_hook=_once_each)
    except RecursionError:
        raise LimitExceeded(f"{what} nests deeper than {limits.NESTING} levels") from None
    except InvalidInput:
        raise
    except ValueError as error:
        raise InvalidInput(f"{what} is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise InvalidInput(f'{what} must be a JSON object, such as {{"name": "Kim"}}')
    return value


def filter_in(text: str) -> dict[str, Any] | None:
    """From JSON, or from conditions such as `status = open and priority >= 2`."""
    if len(text) > limits.FILTER_BYTES:
        raise LimitExceeded(f"a filter is larger than {limits.FILTER_BYTES:,} bytes")
    if (text := text.strip()).startswith("{"):
        return object_in(text, "the filter")
    if '"' not in text:  # a keyboard may have curled them
        text = re.sub(r"(?<=[\s=<>~^])[“‘]|[”’](?=\s|$)", lambda q: q[0].translate(_STRAIGHT), text)
    conditions, start = [], 0
    while start < len(text):
        if (found := _CONDITION.match(text, start)) is None:
            raise InvalidInput(
                f'cannot read {shown(text[start:])} as a condition; write name = "Kim Lee" and '
                "age >= 18, with = != < <= > >= ~ (contains) or ^ (starts with), or a JSON filter"
            )
        operator = _OPERATORS[found["operator"]]
        conditions.append({found["field"]: {operator: _operand(found["value"])}})
        start = found.end()
    return {"$and": conditions} if len(conditions) > 1 else next(iter(conditions), None)


def pretty(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=2).decode()


def brief(value: Any, most: int) -> str:
    """JSON on one line. If it is cut short, it ends in an ellipsis."""
    text = json.dumps(value[:most] if isinstance(value, str | list) else value, ensure_ascii=False)
    return text if len(text) <= most else f"{text[:most]}…"


def _operand(word: str) -> Any:
    if word.startswith("'"):
        return word[1:-1]
    try:
        return msgspec.json.decode(_PYTHON.get(word, word))
    except (ValueError, RecursionError):
        return word.strip('"')


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise InvalidInput(f"the field {shown(name)} is there twice; one would be lost")
    return fields
