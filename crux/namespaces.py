"""Namespaces, and the addresses that put every document of a store in one bytewise order.

An address is a plane, the namespace's segments and the key:

    plane | 02 "user" 00 | 03 kind 00 id 00 | 01 key

Text is UTF-8 without NUL, so no two paths share an address, and a namespace, a key prefix and a
subtree are each one span. The plane counts the block segments in the path, which takes a block's
documents out of the span that a deep read of its parent covers.
"""

from functools import lru_cache
from typing import Self, TypeAlias

import msgspec
from msgspec import Struct

from crux import limits
from crux.errors import Corrupt, InvalidInput, LimitExceeded, shown

Span: TypeAlias = tuple[bytes, bytes]  # from the first, up to and without the second

_KEY, _NAME, _BLOCK = b"\x01", b"\x02", b"\x03"
SYSTEM_PLANE = b"\xf0"


class BlockId(Struct, frozen=True, forbid_unknown_fields=True):
    """The namespace segment under which a block keeps its documents. No string equals it."""

    kind: str
    id: str = "default"


Segment: TypeAlias = str | BlockId
Path: TypeAlias = tuple[Segment, ...]


def starting_with(prefix: bytes) -> Span:
    return prefix, prefix + b"\xff"  # UTF-8 never holds that byte


def after(address: bytes) -> bytes:
    """The least of all that is greater."""
    return address + b"\x00"


def past(prefix: bytes) -> bytes:
    """Greater than all that starts with this, and less than all else that is greater."""
    return starting_with(prefix)[1]


def encode_name(text: object, what: str = "key", may_be_empty: bool = False) -> bytes:
    """Check a key, a prefix or a segment, and give its bytes."""
    try:
        encoded = str.encode(text)  # type: ignore[arg-type]
    except TypeError:
        raise InvalidInput(f"a {what} must be a string, not {shown(text)}") from None
    except UnicodeEncodeError:
        raise InvalidInput(f"the {what} {shown(text)} holds a lone surrogate") from None
    if 0 in encoded:
        raise InvalidInput(f"the {what} {shown(text)} holds a NUL character")
    if len(encoded) > limits.KEY_BYTES:
        raise LimitExceeded(f"a {what} is {len(encoded)} bytes; the limit is {limits.KEY_BYTES}")
    if not encoded and not may_be_empty:
        raise InvalidInput(f"a {what} cannot be empty")
    return encoded


class Namespace:
    """A checked path, with the spans of addresses that it covers."""

    __slots__ = ("path", "start", "tree")

    def __init__(self, path: Path = (), *, plane: bytes | None = None) -> None:
        if len(path) > limits.NAMESPACE_SEGMENTS:
            raise LimitExceeded(
                f"a namespace has {len(path)} segments; the limit is {limits.NAMESPACE_SEGMENTS}"
            )
        segments = b"".join(map(_encode_segment, path))
        if len(segments) > limits.NAMESPACE_BYTES:
            raise LimitExceeded(
                f"a namespace is {len(segments)} bytes; the limit is {limits.NAMESPACE_BYTES}"
            )
        blocks = sum(isinstance(segment, BlockId) for segment in path)
        if blocks > limits.NESTED_BLOCKS:
            raise LimitExceeded(f"blocks nest {blocks} deep; the limit is {limits.NESTED_BLOCKS}")
        self.path = path
        self.tree = (plane or bytes([blocks])) + segments
        self.start = self.tree + _KEY

    @classmethod
    def system(cls, name: str) -> Self:
        """A place for the store's own records, which no path leads to."""
        return cls((name,), plane=SYSTEM_PLANE)

    def address(self, key: str) -> bytes:
        """The address of a key that `encode_name` has passed."""
        return self.start + key.encode()

    def spans(self, *, deep: bool = False, blocks: bool = False, prefix: str = "") -> list[Span]:
        """What a read covers, in order. The prefix cannot narrow a deep one."""
        if not deep:
            return [starting_with(self.address(prefix))]
        inner = range(self.tree[0] + 1, limits.NESTED_BLOCKS + 1) if blocks else ()
        return [starting_with(bytes([plane]) + self.tree[1:]) for plane in (self.tree[0], *inner)]

    def subtree(self) -> list[Span]:
        return self.spans(deep=True, blocks=True)

    def lineage(self) -> "list[Namespace]":
        """This namespace and each one above it, the root first."""
        if self.tree[:1] == SYSTEM_PLANE:
            return [self]
        return [namespace_at(self.path[:length]) for length in range(len(self.path) + 1)]


@lru_cache(maxsize=4096)
def namespace_at(path: Path) -> Namespace:
    return Namespace(path)


def path_text(path: Path) -> str:
    """A namespace as --namespace takes it."""
    names = [s for s in path if isinstance(s, str) and "/" not in s and not s.startswith("[")]
    return "/".join(names) if len(names) == len(path) else msgspec.json.encode(path).decode()


def namespace_given(path: Path) -> Namespace:
    """The same for a caller's path, which may hold anything."""
    try:
        return namespace_at(path)
    except TypeError:  # the cache cannot hash a list; the check says what is wrong with it
        return Namespace(path)


def start_of(address: bytes) -> bytes:
    """The `start` of an address's namespace. A key has no NUL, and the root's plane is one."""
    return address[: address.rfind(b"\0") + 2]


def locate(address: bytes) -> tuple[Namespace, str]:
    """The namespace and key at an address."""
    # Only a marker can follow a NUL, except within a block segment, where an id does.
    at = 1
    try:
        while (marker := address[at : at + 1]) != _KEY:
            at = address.index(b"\0", at) + 1
            if marker == _BLOCK:
                at = address.index(b"\0", at) + 1
        return _namespace_of(address[:at]), address[at + 1 :].decode()
    except (ValueError, TypeError, IndexError, RuntimeError, InvalidInput, AttributeError):
        raise Corrupt("the address of a stored record is damaged") from None


@lru_cache(maxsize=4096)
def _namespace_of(tree: bytes) -> Namespace:
    parts = iter(tree[1:].decode().split("\0")[:-1])
    path = tuple(p[1:] if p[0] == "\x02" else BlockId(p[1:], next(parts)) for p in parts)
    if (namespace := Namespace(path, plane=tree[:1])).tree != tree:
        raise ValueError
    return namespace


def _encode_segment(segment: Segment) -> bytes:
    if isinstance(segment, BlockId):
        kind, id = encode_name(segment.kind, "block kind"), encode_name(segment.id, "block id")
        return _BLOCK + kind + b"\0" + id + b"\0"
    return _NAME + encode_name(segment, "namespace segment") + b"\0"
