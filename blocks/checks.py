"""Checks of the arguments that blocks share. Each gives back the value to use."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, date, datetime, time
from typing import Any, TypeVar

from crux import InvalidInput, LimitExceeded, limits
from crux.errors import shown
from crux.namespaces import encode_name
from crux.values import decode_object, encode_object

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def text(value: object, name: str) -> str:
    if not isinstance(value, str) or not value or value.isspace():
        raise InvalidInput(f"{name} must be a string with something in it, not {shown(value)}")
    return value


def label(value: object, name: str) -> str:
    """Text that is to be part of a key."""
    given = text(value, name)
    if len(encode_name(given, name)) > limits.LABEL_BYTES:
        raise LimitExceeded(f"{name} is longer than {limits.LABEL_BYTES} bytes: {shown(given)}")
    return given


def optional_text(value: object, name: str) -> str | None:
    return None if value is None else text(value, name)


def whole(value: object, name: str, least: int = 1) -> int:
    if type(value) is not int or value < least:
        raise InvalidInput(f"{name} must be a whole number from {least} up, not {shown(value)}")
    return value


def limit(value: object) -> int:
    if (count := whole(value, "limit")) > limits.PAGE:
        raise LimitExceeded(f"limit is {count:,}; a recall gives at most {limits.PAGE:,}")
    return count


def query(value: object) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"a query must be a string, not {shown(value)}")
    if len(value) > limits.QUERY_CHARACTERS:
        raise LimitExceeded(f"a query is longer than {limits.QUERY_CHARACTERS:,} characters")
    return value


def listed(items: Iterable[T], name: str) -> list[T]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InvalidInput(f"{name} must be a list, not {shown(items)}")
    return list(items)


def number(value: Any, name: str, least: float = 0, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        span = f"from {least:g} up" if most == math.inf else f"from {least:g} to {most:g}"
        raise InvalidInput(f"{name} must be a number {span}, not {shown(value)}")
    if abs(value) > 1e300:
        raise InvalidInput(f"{name} must be finite, not {shown(value)}")
    return float(value)


def one_of(value: Any, name: str, choices: tuple[str, ...]) -> Any:
    if value not in choices:
        raise InvalidInput(f"{name} is one of {', '.join(map(repr, choices))}, not {shown(value)}")
    return value


def metadata(value: Mapping[str, Any] | None, name: str = "metadata") -> dict[str, Any]:
    return {} if value is None else decode_object(encode_object(value, name))


def function(given: F, name: str) -> F:
    """An async one is refused: its verdict would be a coroutine, which passes for a yes."""
    if not callable(given) or inspect.iscoroutinefunction(given):
        raise InvalidInput(f"{name} must be a plain function, not {shown(given)}")
    return given


def hook(given: F | None, name: str) -> F | None:
    return None if given is None else function(given, name)


def named(mapping: Mapping[str, T] | None, name: str) -> dict[str, T]:
    if mapping is not None and not (
        isinstance(mapping, Mapping) and all(isinstance(key, str) for key in mapping)
    ):
        raise InvalidInput(f"{name} must be a dict by name, not {shown(mapping)}")
    return dict(mapping or {})


def both(equal: dict[str, Any], filter: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """A caller's filter, and that each of these fields, unless it is None, is matched too."""
    if filter is not None and not isinstance(filter, Mapping):
        raise InvalidInput(f"a filter must be an object, not {shown(filter)}")
    equal = {field: value for field, value in equal.items() if value is not None}
    return {"$and": [equal, filter]} if equal and filter else equal or filter or None


def moment(value: object, name: str) -> datetime:
    """A datetime, a date or ISO 8601 text. Without a time zone it is in UTC."""
    try:
        found = datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        found = None
    if not isinstance(found, date):
        raise InvalidInput(
            f"{name} must be a datetime, or ISO 8601 text such as '2026-05-08T13:56+02:00', "
            f"not {shown(value)}"
        )
    if not isinstance(found, datetime):
        found = datetime.combine(found, time())
    if not 1 < found.year < 9999:  # so that it can be told in any time zone
        raise InvalidInput(f"{name} lies in the year {found.year}")
    return found.replace(tzinfo=UTC) if found.utcoffset() is None else found
