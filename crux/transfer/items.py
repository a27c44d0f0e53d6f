"""What a store is made of, in transit. Each item is one line of an export."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from msgspec import Struct

from crux.documents import Blob, Index, RawDoc
from crux.engine.local import LocalStore
from crux.errors import CruxError, UsageError, shown
from crux.namespaces import Namespace, Path
from crux.search.vectors import Vectors
from crux.store import CruxStore

# Told what is being done, how much of it is done, and how much there is if that is known.
Progress: TypeAlias = Callable[[str, int, int | None], object]

ACCESS_KEYS = Namespace.system("keys")
SETTINGS = Namespace.system("settings")


class _Item(Struct, tag_field="type", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A `namespace` leads from the one that was exported."""


class Sequence(_Item, tag="sequence"):
    """The highest version that the store has given out, to deleted documents too."""

    version: int


class Setting(_Item, tag="setting"):
    name: str
    value: dict[str, Any]


class AccessKey(_Item, tag="access_key"):
    doc: RawDoc


class Indexes(_Item, tag="indexes"):
    namespace: Path
    indexes: list[Index]


class BlobStart(_Item, tag="blob"):
    """Pieces follow, until they come to its size. It goes before the documents that hold it."""

    namespace: Path
    blob: Blob


class Piece(_Item, tag="piece"):
    data: bytes


class Document(_Item, tag="document"):
    namespace: Path
    doc: RawDoc
    texts: tuple[str, ...] = ()
    vectors: Vectors | None = None


Item: TypeAlias = Sequence | Setting | AccessKey | Indexes | BlobStart | Piece | Document

UNDATED = 0  # the times of a document that is to get those of its commit


class Source:
    """Gives items that are within the limits. `at` numbers the row that it has come to."""

    exact = True  # it is a store's own: no text is embedded, and a block comes whole
    at = 0

    def __iter__(self) -> Iterator[Item]:
        raise NotImplementedError

    def place(self, at: int) -> str:
        raise NotImplementedError

    def fault(self, error: CruxError, at: int) -> CruxError:
        return type(error)(f"{self.place(at)}: {error}")


class Moved(Struct, omit_defaults=True):
    """What went in or out. `expired` documents were left out, since their time had passed.

    For a table, `columns` says what each was read as, and `passed_over` counts the rows above its
    header that were taken for titles.
    """

    documents: int
    replaced: int = 0
    expired: int = 0
    blobs: int = 0
    indexes: int = 0
    access_keys: int = 0
    columns: dict[str, str] = {}
    passed_over: int = 0

    def count(self, item: Item) -> None:
        if type(item) is Document:
            self.documents += 1
        elif type(item) is BlobStart:
            self.blobs += 1
        elif type(item) is Indexes:
            self.indexes += len(item.indexes)
        elif type(item) is AccessKey:
            self.access_keys += 1


def engine_of(store: CruxStore[Any]) -> tuple[LocalStore, Namespace]:
    """What is behind a handle, for work that goes past the requests that a handle could check."""
    if not isinstance(store, CruxStore):
        raise UsageError(f"expected a store, as crux.open returns, not {shown(store)}")
    if store.in_transaction or store._guard or store._schema:
        raise UsageError("this takes a store or a namespace, not a tx or a typed or guarded view")
    if not isinstance(store._session, LocalStore):
        raise through_server()
    store._session.check_open()
    return store._session, store._namespace


def through_server() -> UsageError:
    return UsageError(
        "this does not go through a server; use the file or database that it serves, which is "
        "safe while it runs"
    )


def named(path: Path, key: str) -> str:
    return f"{shown(key)} in {shown(path)}" if path else shown(key)
