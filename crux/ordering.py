"""How JSON values compare: as bytes that sort as the values do, and are equal when they are.

null and missing < false < true < numbers < strings < arrays < objects

Filters, order and indexes all use these bytes, so they cannot disagree. No encoding is the start of
another, which lets them be joined, and inverted for a descending order.
"""

import re
import struct
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Final

from crux.documents import JsonDoc
from crux.errors import InvalidInput, shown
from crux.namespaces import encode_name

MISSING: Final = object()

NULL, _FALSE, _TRUE, NUMBER, STRING, _ARRAY, _OBJECT = (bytes([tag]) for tag in range(1, 8))
_END = b"\0"
_INVERTED = bytes(range(255, -1, -1))
_double = struct.Struct(">d").pack
_TIMESTAMP = re.compile(
    r"\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d(?:\.\d{1,6}(\d*))?)?(?:Z|[+-]\d\d:\d\d)", re.ASCII
)

_METADATA: dict[str, Callable[[JsonDoc], bytes]] = {
    "$key": lambda doc: doc.key.encode() + _END,
    "$created_at": lambda doc: sort_bytes(doc.created_ms),
    "$updated_at": lambda doc: sort_bytes(doc.updated_ms),
}


def sort_bytes(value: Any) -> bytes:
    kind = type(value)
    if kind is str:
        return text_bytes(in_utc(value) or value) + _END
    if kind is int or kind is float:
        return _number_bytes(value)
    if kind is bool:
        return _TRUE if value else _FALSE
    if kind is list:
        return _ARRAY + b"".join(map(sort_bytes, value)) + _END
    if kind is dict:
        members = (text_bytes(name) + _END + sort_bytes(value[name]) for name in sorted(value))
        return _OBJECT + b"".join(members) + _END
    return NULL


def text_bytes(text: str) -> bytes:
    """What the sort bytes of every string that starts with `text` start with, timestamps aside."""
    return STRING + text.encode().replace(b"\1", b"\1\2").replace(b"\0", b"\1\1")


def inverted(encoded: bytes) -> bytes:
    return encoded.translate(_INVERTED)


def in_utc(text: str) -> str | None:
    """A timestamp with an offset in one spelling, so that 10:00+02:00 equals 08:00Z."""
    if text[10:11] != "T" or not (match := _TIMESTAMP.fullmatch(text)):
        return None
    try:
        instant = datetime.fromisoformat(text).astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None
    return instant.isoformat(timespec="microseconds") + (match[1] or "").rstrip("0") + "+00:00"


@lru_cache(maxsize=4096)  # 1 and 1.0 share an entry, as they share their bytes
def _number_bytes(number: float) -> bytes:
    # The nearest double, then how far an integer is from it: exact for both, and 1 equals 1.0.
    nearest = float(max(-sys.float_info.max, min(number, sys.float_info.max))) + 0.0
    bits = _double(nearest)
    bits = inverted(bits) if nearest < 0 else bytes([bits[0] | 0x80]) + bits[1:]
    if nearest == number:
        return NUMBER + bits + b"\1"
    rest = int(number) - int(nearest)
    size = (rest.bit_length() + 7) // 8
    tail = size.to_bytes(2) + abs(rest).to_bytes(size)
    return NUMBER + bits + (b"\2" + tail if rest > 0 else b"\0" + inverted(tail))


def field_reader(path: str) -> Callable[[dict[str, Any]], Any]:
    """Reads a dotted path from a value, giving MISSING where it leads nowhere."""
    encode_name(path, "field")
    steps = path.split(".")
    if "" in steps:
        raise InvalidInput(f"the field {shown(path)} has an empty step")
    if len(steps) == 1:
        return lambda value: value.get(path, MISSING)

    def read(value: Any) -> Any:
        for step in steps:
            if type(value) is dict:
                value = value.get(step, MISSING)
            elif type(value) is list and step.isdecimal() and int(step) < len(value):
                value = value[int(step)]
            else:
                return MISSING
        return value

    return read


def field_sorter(path: str) -> Callable[[JsonDoc], bytes]:
    """Gives a document's sort bytes for a field of its value, or for its key or times."""
    if isinstance(path, str) and path.startswith(("$", "-")):
        if path not in _METADATA:
            raise InvalidInput(
                f"cannot order or index by {shown(path)}; "
                f"name a field of the value, or one of {', '.join(_METADATA)}"
            )
        return _METADATA[path]
    read = field_reader(path)
    return lambda doc: sort_bytes(read(doc.value))
