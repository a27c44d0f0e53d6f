"""Everything that can be asked of a store, as data that checks itself.

A store's methods build these, the engine answers them, and the wire carries them under their
`name`, so an argument is checked by the same code wherever it came from.
"""

from collections.abc import Sized
from datetime import datetime
from typing import Any, ClassVar

from msgspec import Struct

from crux import limits
from crux.documents import ChangePage, Index, JsonDoc, JsonPage, Usage
from crux.errors import InvalidInput, LimitExceeded, shown
from crux.namespaces import Path, encode_name
from crux.ordering import field_sorter
from crux.values import decode_object, encode_object


class Request(Struct, forbid_unknown_fields=True, omit_defaults=True):
    name: ClassVar[str]
    returns: ClassVar[Any]
    mutates: ClassVar[bool] = False

    @property
    def embeds(self) -> bool:
        """Whether an embedder has work to do on it."""
        return False

    def reaches(self) -> list[Path]:
        """The namespaces whose subtrees it stays within, as paths from the one that is asked."""
        return [()]


class Get(Request):
    """Read one document, or null."""

    name = "store.get"
    returns = JsonDoc | None

    key: str

    def __post_init__(self) -> None:
        encode_name(self.key)


class GetMany(Request):
    """Read documents by key: for each key, its document or null."""

    name = "store.get_many"
    returns = list[JsonDoc | None]

    keys: list[str]

    def __post_init__(self) -> None:
        check_batch(self.keys)
        for key in self.keys:
            encode_name(key)


class Selection(Request):
    """Which documents a read is about."""

    prefix: str = ""
    filter: dict[str, Any] | None = None
    deep: bool = False
    blocks: bool = False

    def __post_init__(self) -> None:
        if self.prefix != "":
            encode_name(self.prefix, "prefix")
        check_depth(self.deep, self.blocks)
        if self.filter is not None:
            encoded = encode_object(self.filter, "filter", times=True)
            if len(encoded) > limits.FILTER_BYTES:
                raise LimitExceeded(f"a filter is larger than {limits.FILTER_BYTES:,} bytes")
            self.filter = decode_object(encoded)


class Count(Selection):
    """Count documents."""

    name = "store.count"
    returns = int


class List(Selection):
    """Read a page of documents."""

    name = "store.list"
    returns = JsonPage

    order_by: str | None = None
    limit: int | None = None
    cursor: str | None = None
    until: str | None = None

    def __post_init__(self) -> None:
        Selection.__post_init__(self)
        if self.order_by is not None:
            encode_name(self.order_by, "field")
        for cursor in self.cursor, self.until:
            if cursor is not None and not isinstance(cursor, str):
                raise InvalidInput(f"a cursor must be a string, not {shown(cursor)}")
        if self.limit is not None:
            check_limit(self.limit)


class Namespaces(Request):
    """List the namespaces that hold a document, from this one down."""

    name = "store.namespaces"
    returns = list[Path]

    blocks: bool = False
    limit: int | None = None

    def __post_init__(self) -> None:
        check_flags(blocks=self.blocks)
        if self.limit is not None and (type(self.limit) is not int or self.limit < 1):
            check_limit(self.limit)


class Position(Request):
    """The place in the change feed that reads are at."""

    name = "store.position"
    returns = str


class Measure(Request):
    """Count the documents, bytes and embedded documents of the subtree."""

    name = "store.usage"
    returns = Usage


class Now(Request):
    """The store's time."""

    name = "store.now"
    returns = datetime


class Changes(Request):
    """Read the change feed after a position."""

    name = "store.changes"
    returns = ChangePage

    since: str
    limit: int = 1000
    deep: bool = False
    blocks: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.since, str):
            raise InvalidInput(f"since must be a position, not {shown(self.since)}")
        check_limit(self.limit)
        check_depth(self.deep, self.blocks)


class Indexes(Request):
    """List the indexes declared on this namespace."""

    name = "store.indexes"
    returns = list[Index]


class Command(Request):
    mutates = True


class Clear(Command):
    """Delete the whole subtree at once, and count the documents that went."""

    name = "store.clear"
    returns = int


class Erase(Command):
    """Delete the whole subtree and every trace of it in the store's files."""

    name = "store.erase"
    returns = int


class Sweep(Command):
    """Remove expired documents and old history now, and count the documents."""

    name = "store.sweep"
    returns = int


class IndexCommand(Command):
    returns = None

    fields: tuple[str, ...]
    deep: bool = False

    def __post_init__(self) -> None:
        if not 1 <= len(self.fields) <= limits.INDEX_FIELDS:
            raise InvalidInput(f"an index takes 1 to {limits.INDEX_FIELDS} fields")
        check_flags(deep=self.deep)
        for field in self.fields:
            field_sorter(field)


class AddIndex(IndexCommand):
    """Declare an index, and build it."""

    name = "store.index"


class DropIndex(IndexCommand):
    """Remove an index."""

    name = "store.drop_index"


class Call(Request):
    """Call one of a server's named functions."""

    returns = Any

    function: str
    args: dict[str, Any]

    def __post_init__(self) -> None:
        encode_name(self.function, "function name")
        self.args = decode_object(encode_object(self.args, "arguments", times=True))


def check_limit(limit: object) -> None:
    if type(limit) is not int or limit < 1:
        raise InvalidInput(f"limit must be a whole number from 1 up, not {shown(limit)}")
    if limit > limits.PAGE:
        raise LimitExceeded(f"limit is {limit:,}; a page holds at most {limits.PAGE:,}")


def check_depth(deep: object, blocks: object) -> None:
    if deep is not False or blocks is not False:
        check_flags(deep=deep, blocks=blocks)
        if not deep:
            raise InvalidInput("blocks=True widens a deep read; pass deep=True as well")


def check_batch(items: Sized) -> None:
    if len(items) > limits.BATCH:
        raise LimitExceeded(f"a batch has {len(items):,} items; the limit is {limits.BATCH:,}")


def check_flags(**flags: object) -> None:
    for name, flag in flags.items():
        if type(flag) is not bool:
            raise InvalidInput(f"{name} must be True or False, not {shown(flag)}")
