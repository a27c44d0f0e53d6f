"""Checks of the arguments that blocks share. Each gives back the value to use."""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from typing import Any

from crux import InvalidInput
from crux.errors import shown
from crux.values import decode_object, encode_object


def text(value: object, name: str) -> str:
    if not isinstance(value, str) or not value or value.isspace():
        raise InvalidInput(f"{name} must be a string with something in it, not {shown(value)}")
    return value


def optional_text(value: object, name: str) -> str | None:
    return None if value is None else text(value, name)


def whole(value: object, name: str, least: int = 1) -> int:
    if type(value) is not int or value < least:
        raise InvalidInput(f"{name} must be a whole number from {least} up, not {shown(value)}")
    return value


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
    return found.replace(tzinfo=UTC) if found.utcoffset() is None else found
