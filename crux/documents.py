"""What reads return, and the one codec for a document: on disk and on the wire it is the same.

{"_cruxDoc": 1, "_expiresAt": 1767225660000, "key": "a", "version": 7,
 "created": 1767225600000, "updated": 1767225600000, "value": {...}}
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, Literal

import msgspec
from msgspec import Raw, Struct, field
from typing_extensions import TypeVar

from crux.errors import Corrupt
from crux.namespaces import Path

T = TypeVar("T", default=Any)

_EPOCH = datetime.fromtimestamp(0, UTC)


def moment_at(epoch_ms: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=epoch_ms)


class Blob(Struct, frozen=True, gc=False, forbid_unknown_fields=True):
    """Names bytes that were put in a namespace. `id` is their SHA-256, and is no use elsewhere."""

    id: str
    size: int


class Doc(
    Struct, Generic[T], frozen=True, gc=False, omit_defaults=True, forbid_unknown_fields=True
):
    """A stored value, with its key, version and times.

    `namespace` leads from the store that read it to where it is, so it is empty unless the read was
    deep. The `_ms` fields are the times as they are stored, in epoch milliseconds.
    """

    _format: Literal[1] = field(name="_cruxDoc")
    expires_ms: int | None = field(name="_expiresAt")
    key: str
    version: int
    created_ms: int = field(name="created")
    updated_ms: int = field(name="updated")
    value: T
    blobs: tuple[Blob, ...] = ()
    namespace: Path = ()  # last: a hit is made of all the others and its own

    @property
    def created_at(self) -> datetime:
        return moment_at(self.created_ms)

    @property
    def updated_at(self) -> datetime:
        return moment_at(self.updated_ms)

    @property
    def expires_at(self) -> datetime | None:
        return None if self.expires_ms is None else moment_at(self.expires_ms)

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        always = [("key", self.key), ("value", self.value), ("version", self.version)]
        expires = self.expires_at and self.expires_at.isoformat()
        others = ("namespace", self.namespace), ("expires_at", expires), ("blobs", self.blobs)
        return always + [pair for pair in others if pair[1]]

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.__rich_repr__())
        return f"{type(self).__name__}({fields})"


class Page(Struct, Generic[T], frozen=True):
    """Part of a listing. `cursor` leads to the next page, and is None at the end."""

    docs: list[Doc[T]]
    cursor: str | None


class Change(Struct, frozen=True):
    """One entry of the change feed. Pass its `position` as `since` to resume after it.

    A "reset" has no key. It says that changes were missed, or erased: read again what you hold.
    """

    position: str
    kind: Literal["set", "delete", "expire", "reset"]
    key: str | None = None
    namespace: Path = ()


class ChangePage(Struct, frozen=True):
    """Part of the change feed. The next part starts at `position`."""

    changes: list[Change]
    position: str
    more: bool


class Usage(Struct, frozen=True):
    """`bytes` are those of documents and their blobs. `embedded` counts documents with vectors."""

    documents: int
    bytes: int
    embedded: int


class Index(Struct, frozen=True):
    """A declared index. It serves reads once it is `ready`."""

    fields: tuple[str, ...]
    deep: bool = False
    ready: bool = True


JsonDoc = Doc[dict[str, Any]]
RawDoc = Doc[Raw]  # its value still encoded, which is all that most writes need
JsonPage = Page[dict[str, Any]]

_DAMAGE = ValueError, TypeError, RecursionError

encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(JsonDoc).decode
_decode_list = msgspec.json.Decoder(list[JsonDoc]).decode
_decode_raw = msgspec.json.Decoder(RawDoc).decode


def decode(payload: bytes | Raw) -> JsonDoc:
    try:
        return _decode(payload)
    except _DAMAGE as error:
        raise _foreign(error) from None


def decode_raw(payload: bytes) -> RawDoc:
    try:
        return _decode_raw(payload)
    except _DAMAGE as error:
        raise _foreign(error) from None


def decode_all(payloads: Iterable[bytes]) -> list[JsonDoc]:
    try:
        return list(map(_decode, payloads))
    except _DAMAGE as error:
        raise _foreign(error) from None


def decode_joined(payloads: bytes) -> list[JsonDoc]:
    try:
        return _decode_list(b"[%b]" % payloads)
    except _DAMAGE as error:
        raise _foreign(error) from None


def _foreign(error: Exception) -> Corrupt:
    return Corrupt(f"a stored record is not a Crux document: {error}")
