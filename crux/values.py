"""Turns what a caller passes into plain JSON, or says why it cannot. Nothing changes silently."""

import math
from collections.abc import Mapping
from datetime import datetime
from enum import Enum
from typing import Any

import msgspec

from crux import limits
from crux.errors import InvalidInput, LimitExceeded, shown

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def _nested(levels: int) -> Any:
    scalar = bool | int | float | str | None
    inner: Any = scalar
    for _ in range(levels):
        inner = scalar | list[inner] | dict[str, inner]
    return inner


# Most values pass this, which proves them within the nesting limit at no extra cost.
_decode_shallow = msgspec.json.Decoder(_nested(7)).decode

Trail = tuple[str | int, ...]


def encode_object(value: object, what: str = "value", *, times: bool = False) -> bytes:
    """`value` as a JSON object. With `times`, aware datetimes become text."""
    # A round trip in C comes back equal only if the encoder changed nothing. Whatever is left takes
    # the slow walk, which converts models or names the fault.
    try:
        encoded = _encode(value)
        if len(encoded) > limits.DOCUMENT_BYTES:
            raise _too_large(encoded, what)
        try:
            copy = _decode_shallow(encoded)
        except msgspec.ValidationError:
            _check_nesting(copy := _decode(encoded), what)
        if type(value) is dict and copy == value:
            return encoded
    except (TypeError, ValueError, RecursionError, OverflowError):
        pass
    if not isinstance(copy := _plain(value, what, times), dict):
        raise InvalidInput(
            f"a {what} must be a JSON object (a dict, a pydantic model, a dataclass or a Struct), "
            f"not {shown(value)}"
        )
    if len(encoded := _encode(copy)) > limits.DOCUMENT_BYTES:
        raise _too_large(encoded, what)
    return encoded


def decode_object(encoded: bytes | msgspec.Raw) -> dict[str, Any]:
    return _decode(encoded)  # type: ignore[no-any-return]


def _plain(value: object, what: str, times: bool) -> Any:
    steps = limits.FRAME_BYTES // 8  # shared references can make a small object endless to walk

    def fault(trail: Trail, problem: str) -> InvalidInput:
        return InvalidInput(f"{what}{''.join(f'[{shown(step)}]' for step in trail)} {problem}")

    def walk(item: object, trail: Trail) -> Any:
        nonlocal steps
        if (steps := steps - 1) < 0:
            raise LimitExceeded(f"the {what} has too many parts")
        match item:
            case None | bool():
                return item
            case Enum():
                return walk(item.value, trail)
            case str():
                try:
                    return str.encode(item).decode()
                except UnicodeEncodeError:
                    raise fault(trail, "holds a lone surrogate, which is not text") from None
            case int():
                if item.bit_length() > 14_000:  # Python reads no more than 4,300 digits
                    raise fault(trail, "is an integer too large to read back")
                return int(item)
            case float():
                if not math.isfinite(item):
                    raise fault(trail, f"is {item}, which JSON cannot hold; use None or a string")
                return float(item)
            case datetime() if times:
                if item.utcoffset() is None:
                    raise fault(trail, "is a datetime without a time zone")
                return item.isoformat()
        if len(trail) >= limits.NESTING:
            raise _too_deep(what)
        if isinstance(item, Mapping):
            for name in item:
                if not isinstance(name, str):
                    raise fault(trail, f"has the key {shown(name)}; JSON keys must be strings")
            return {walk(k, trail): walk(v, (*trail, k)) for k, v in item.items()}
        if isinstance(item, list | tuple):
            return [walk(member, (*trail, at)) for at, member in enumerate(item)]
        from crux import schemas

        if schemas.is_model(item):
            return walk(schemas.schema_for(type(item)).dump(item), trail)
        raise fault(
            trail,
            f"is of type {type(item).__name__}, which is not JSON; convert it, or put it in a "
            "pydantic model and read it through store.typed()",
        )

    return walk(value, ())


def _too_large(encoded: bytes, what: str) -> LimitExceeded:
    return LimitExceeded(
        f"the {what} is {len(encoded):,} bytes as JSON; the limit is {limits.DOCUMENT_BYTES:,}"
    )


def _check_nesting(value: Any, what: str) -> None:
    level: list[Any] = [value]
    for _ in range(limits.NESTING):
        level = [
            member
            for item in level
            for member in (item.values() if isinstance(item, dict) else item)
            if isinstance(member, dict | list)
        ]
        if not level:
            return
    raise _too_deep(what)


def _too_deep(what: str) -> LimitExceeded:
    return LimitExceeded(f"the {what} nests deeper than {limits.NESTING} levels, or holds itself")
