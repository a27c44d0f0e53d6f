"""How an item of LangGraph's store lies in Crux. This module does not import LangGraph.

The item at `(namespace, key)` is the document `key` of `store.namespace(*namespace)`, with the same
value, and with its embeddings as the document's vectors. What a document has no place for goes in
one more field of the value, `$langgraph`, which most items do without:

    ttl     the minutes that a read renews the item for
    key     the item's key, if no document may have it; the document's is then a hash of it
    own     the item's own field called `$langgraph`
"""

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import date, time
from enum import Enum
from hashlib import sha256
from typing import Any
from uuid import UUID

from crux import Doc, InvalidInput, Set, limits
from crux.values import decode_object, encode_object

EXTRAS = "$langgraph"

_HASHED = EXTRAS + ":"


def document_key(key: str) -> str:
    encoded = key.encode("utf-8", "surrogatepass")
    if 0 < len(encoded) <= limits.KEY_BYTES and "\0" not in key and not key.startswith(_HASHED):
        return key
    return _HASHED + sha256(encoded).hexdigest()


def write_of(
    key: str,
    value: Mapping[str, Any],
    *,
    ttl_minutes: float | None = None,
    seconds_left: float | None = None,
    texts: Sequence[str] | None = None,
    vectors: Any = None,
) -> Set:
    """The write that stores an item. `seconds_left` is for one that has spent part of its TTL."""
    stored_key, extras = document_key(key), dict[str, Any]()
    if stored_key is not key:
        extras["key"] = key
    if ttl_minutes is not None:
        extras["ttl"] = ttl_minutes
        seconds_left = 60 * ttl_minutes if seconds_left is None else seconds_left
    if EXTRAS in value:
        extras["own"] = value[EXTRAS]
    if extras:
        value = {**value, EXTRAS: extras}
    try:
        return Set(stored_key, value, seconds_left, text=texts, vector=vectors)
    except InvalidInput:
        value = plain(value)
    return Set(stored_key, value, seconds_left, text=texts, vector=vectors)


def item_in(doc: Doc[dict[str, Any]]) -> tuple[str, dict[str, Any], float | None]:
    """The key, value and TTL in minutes of the item that a document holds."""
    if not isinstance(extras := doc.value.get(EXTRAS), dict):
        return doc.key, doc.value, None
    value = {name: field for name, field in doc.value.items() if name != EXTRAS}
    if "own" in extras:
        value[EXTRAS] = extras["own"]
    return extras.get("key", doc.key), value, extras.get("ttl")


def plain(value: object) -> dict[str, Any]:
    """A value as it will be read back."""
    try:
        converted = as_json(value)
    except RecursionError:  # the store says what is wrong with it
        converted = value
    return decode_object(encode_object(converted))


def as_json(value: Any) -> Any:
    """LangGraph's stores take times, UUIDs, enums and dataclasses, and give back their JSON.

    All else is left for the store to take, or to refuse by name.
    """
    if isinstance(value, Enum):
        return as_json(value.value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {name: as_json(field) for name, field in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(member) for member in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if dataclasses.is_dataclass(type(value)):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return as_json(fields)
    return value
