"""The write records, and what each does to a document. They go singly or in a batch."""

import math
from copy import copy
from datetime import timedelta
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

from msgspec import Raw
from msgspec.structs import replace

from crux import limits
from crux.blobs.requests import checked_blobs
from crux.documents import Blob, Doc, JsonDoc, RawDoc
from crux.errors import Conflict, InvalidInput, LimitExceeded, NotFound, shown
from crux.namespaces import encode_name
from crux.requests import Command, check_batch, check_flags
from crux.search import vectors
from crux.search.cards import Card, checked_texts
from crux.values import decode_object, encode_object

Ttl = float | timedelta

_embeds = attrgetter("embeds")

if TYPE_CHECKING:
    Seconds = Any  # a Ttl when the record is made, and a float once it has checked itself
    Held = Any  # any sequence of blobs, and then a tuple
else:
    Seconds = float
    Held = tuple[Blob, ...]


class Write(Command, tag_field="op", tag=str.lower, gc=False):
    """A change to one document. `if_version` makes it a compare-and-set; 0 expects none."""

    key: str

    def apply(self, old: RawDoc | None, version: int, now: int) -> RawDoc | None:
        """What the key holds afterwards. Returning `old` itself leaves it as it is."""
        raise NotImplementedError

    def card(self, old: Card | None) -> Card | None:
        """What the document is searched by afterwards."""
        return old

    def _expect(self, old: RawDoc | None, expected: int | None) -> None:
        if expected is not None and expected != (old.version if old else 0):
            found = f"is at version {old.version}" if old else "does not exist"
            wanted = f"version {expected}" if expected else "no document"
            raise Conflict(f"{shown(self.key)} {found}, but the write expected {wanted}")


class _Searchable(Write, kw_only=True):
    """A write that may bring `blobs`, and `text` and a `vector` to search the document by."""

    text: Any = None
    vector: Any = None
    blobs: Held | None = None

    @property
    def embeds(self) -> bool:
        return bool(self.text) and self.vector is None

    def with_vector(self, vector: vectors.Vectors) -> Self:
        write = copy(self)
        write.vector = vector
        return write

    def _check_card(self) -> None:
        self.text = None if self.text is None else checked_texts(self.text)
        self.vector = None if self.vector is None else vectors.checked(self.vector)


class Set(_Searchable):
    """Store a value, replacing the document with its TTL, text, vectors and blobs.

    With `if_absent`, only a new one. `text` and `vector` are what to search it by: one, or a list.
    """

    name = "store.set"
    returns = JsonDoc | None

    value: Any  # encoded from the moment the record is made, so the caller's may change
    ttl: Seconds | None = None
    if_version: int | None = None
    if_absent: bool = False

    def __post_init__(self) -> None:
        encode_name(self.key)
        self.value = Raw(encode_object(self.value))
        if self.ttl is not None:
            self.ttl = seconds(self.ttl)
        if self.if_version is not None:
            _check_version(self.if_version)
        if self.if_absent is not False:
            check_flags(if_absent=self.if_absent)
        if self.text is not None or self.vector is not None:
            self._check_card()
        if self.blobs is not None:
            self.blobs = checked_blobs(self.blobs)

    def card(self, old: Card | None) -> Card | None:
        return Card(self.text or (), self.vector) if self.text or self.vector else None

    def apply(self, old: RawDoc | None, version: int, now: int) -> RawDoc | None:
        if self.if_version is not None:
            self._expect(old, self.if_version)
        if old and self.if_absent:
            return old
        expires = None if self.ttl is None else _deadline(self.ttl, now)
        created = old.created_ms if old else now
        return Doc(1, expires, self.key, version, created, now, self.value, self.blobs or ())


class Patch(_Searchable):
    """Replace some top-level fields and remove those in `unset`. All else stays, the TTL too."""

    name = "store.patch"
    returns = JsonDoc

    value: Any
    unset: tuple[str, ...] = ()
    ttl: Seconds | None = None
    if_version: int | None = None

    def __post_init__(self) -> None:
        encode_name(self.key)
        self.value = decode_object(encode_object(self.value))
        self.ttl = None if self.ttl is None else seconds(self.ttl)
        _check_version(self.if_version)
        if not isinstance(self.unset, list | tuple | set | frozenset):
            raise InvalidInput(f"unset takes a list of field names, not {shown(self.unset)}")
        self.unset = tuple(self.unset)
        for field in self.unset:
            encode_name(field, "field", may_be_empty=True)
            if field in self.value:
                raise InvalidInput(f"a patch both sets and unsets {shown(field)}")
        self._check_card()
        self.blobs = None if self.blobs is None else checked_blobs(self.blobs)

    def card(self, old: Card | None) -> Card | None:
        old = old or Card()
        texts = old.texts if self.text is None else self.text
        outdated = texts != old.texts and old.vectors and old.vectors.embedder
        kept = self.vector or (None if outdated else old.vectors)
        return Card(texts, kept) if texts or kept else None

    def apply(self, old: RawDoc | None, version: int, now: int) -> RawDoc | None:
        self._expect(old, self.if_version)
        if old is None:
            raise NotFound(f"there is no document {shown(self.key)} to patch; set() creates one")
        value = decode_object(old.value) | self.value
        for field in self.unset:
            value.pop(field, None)
        expires = old.expires_ms if self.ttl is None else _deadline(self.ttl, now)
        return Doc(
            1,
            expires,
            self.key,
            version,
            old.created_ms,
            now,
            Raw(encode_object(value, "patched value")),
            blobs=old.blobs if self.blobs is None else self.blobs,
        )


class Touch(Write):
    """Give a document a new TTL, or with null take it away. Null comes back if there is none."""

    name = "store.touch"
    returns = JsonDoc | None

    ttl: Seconds | None
    if_version: int | None = None

    def __post_init__(self) -> None:
        encode_name(self.key)
        self.ttl = None if self.ttl is None else seconds(self.ttl)
        _check_version(self.if_version)

    def apply(self, old: RawDoc | None, version: int, now: int) -> RawDoc | None:
        self._expect(old, self.if_version)
        if old is None:
            return None
        expires = None if self.ttl is None else _deadline(self.ttl, now)
        return replace(old, expires_ms=expires, version=version)


class Delete(Write):
    """Delete a document, and say whether there was one."""

    name = "store.delete"
    returns = bool

    if_version: int | None = None

    def __post_init__(self) -> None:
        encode_name(self.key)
        _check_version(self.if_version)

    def apply(self, old: RawDoc | None, version: int, now: int) -> RawDoc | None:
        self._expect(old, self.if_version)
        return None


class Embed(Write):
    """Give a document an embedder's vectors, if its text is still this. Its version stays.

    With `force` they may stand beside another embedder's, as while the namespace changes over.
    """

    text: tuple[str, ...]
    vector: Any
    force: bool = False

    def __post_init__(self) -> None:
        encode_name(self.key)
        self.vector = vectors.checked(self.vector)

    def apply(self, old: RawDoc | None, version: int, now: int) -> RawDoc | None:
        return copy(old)

    def card(self, old: Card | None) -> Card | None:
        if old is None or old.texts != self.text or (old.vectors and not old.vectors.embedder):
            return old
        return Card(old.texts, self.vector)


class Batch(Command):
    """Apply writes in order, all or none. Unless `results` is false, give each one's result."""

    name = "store.write"
    returns = list[JsonDoc | bool | None] | None

    writes: list[Set | Patch | Touch | Delete | Embed]
    results: bool = True

    @property
    def embeds(self) -> bool:
        return any(map(_embeds, self.writes))

    def __post_init__(self) -> None:
        check_batch(self.writes)
        for item in self.writes:
            if not isinstance(item, Write):
                raise InvalidInput(f"a batch takes Set, Patch, Touch and Delete, not {shown(item)}")


def seconds(ttl: object) -> float:
    """A TTL as a checked number of seconds."""
    if isinstance(ttl, timedelta):
        ttl = ttl.total_seconds()
    if isinstance(ttl, bool) or not isinstance(ttl, int | float) or not ttl > 0:
        raise InvalidInput(
            f"ttl must be a positive number of seconds or a timedelta, not {shown(ttl)}; "
            "use None for a document that does not expire"
        )
    if ttl > limits.TTL_SECONDS:
        raise LimitExceeded(f"ttl is more than {limits.TTL_SECONDS:,} seconds; use None for never")
    return float(ttl)


def _deadline(ttl: float, now: int) -> int:
    return now + math.ceil(round(ttl * 1000, 3) or 1)


def _check_version(version: object) -> None:
    if version is not None and (type(version) is not int or not 0 <= version < 2**53):
        raise InvalidInput(f"if_version must be a document's version or 0, not {shown(version)}")
