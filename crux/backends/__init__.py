"""What the engine needs from storage: ordered records, their cards and index entries, and a log.

A backend knows addresses, deadlines and opaque bytes. Every rule about documents is above it.
Methods that take `now` leave out the records whose deadline is at or before it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeAlias

from msgspec import Struct

from crux import limits
from crux.errors import Unavailable
from crux.namespaces import Span

Row: TypeAlias = tuple[bytes, bytes]  # address, payload
Record: TypeAlias = tuple[bytes, int | None, bytes]  # address, deadline, payload
# A record's address and deadline, the shelf that its card is on, and the card's vectors and texts.
CardRow: TypeAlias = tuple[bytes, int | None, bytes, bytes, bytes]
Locks: TypeAlias = Mapping[bytes, bool]  # by name: True to hold it alone, False to share it

EVERYTHING: Locks = {b"": True}  # every writer takes this lock, one way or the other
RETRIES = 10  # after Lost. Each has waited for a new connection, so few are ever needed


class Lost(Unavailable):
    """A snapshot or a write has lost its connection. Another may well succeed."""


class Busy(Unavailable):
    """A write did not get its locks in time."""


class Head(Struct, frozen=True, gc=False):
    """The state of the store after a commit."""

    position: int = 0  # how many changes the log has ever held
    version: int = 0  # the highest version given out
    time: int = 0
    epoch: int = 0  # the position of the last change to an index or a claim

    def advanced(self, count: int, version: int, time: int, *, new_epoch: bool) -> "Head":
        position = self.position + count
        return Head(
            position,
            version if version > self.version else self.version,
            time if time > self.time else self.time,
            position if new_epoch else self.epoch,
        )


class Reader(Protocol):
    """One unchanging view of the store, for one thread at a time."""

    @property
    def head(self) -> Head: ...

    def get(self, addresses: Sequence[bytes]) -> dict[bytes, bytes]:
        """The payloads at these addresses, expired or not."""

    def scan(
        self, span: Span, now: int, limit: int, *, reverse: bool = False, needle: bytes = b""
    ) -> list[Row]:
        """Records in address order. It may leave out those whose payload lacks `needle`."""

    def addresses(self, span: Span, limit: int) -> list[tuple[bytes, int | None]]:
        """Addresses in order with their deadlines, expired or not."""

    def count(self, span: Span, now: int) -> tuple[int, int | None]:
        """How many records there are, and their earliest deadline."""

    def expired(self, now: int, limit: int) -> list[bytes]:
        """Addresses whose deadline has come."""

    def lookup(self, terms: bytes | Span, span: Span, now: int, limit: int) -> list[Row]:
        """Records in `span` that are indexed under a term, or a span of them, in address order."""

    def joined(self, term: bytes | None, span: Span, now: int, limit: int) -> bytes:
        """The payloads that `scan` or, given a term, `lookup` would find, with commas between."""

    def walk(
        self, terms: Span, now: int, limit: int, *, reverse: bool = False
    ) -> list[tuple[bytes, bytes, bytes]]:
        """Term, address and payload of the records indexed under `terms`, by term then address."""

    def count_terms(self, terms: Span, limit: int) -> int:
        """How many index entries there are, counting no further than `limit`."""

    def cards(self, addresses: Sequence[bytes]) -> list[CardRow]:
        """The cards of the records at these addresses, expired or not."""

    def shelves(self, span: Span, now: int) -> list[bytes]:
        """The shelves in a span that hold a card, in order."""

    def shelf(
        self, shelf: bytes, now: int, *, vectors: bool, texts: bool, start: bytes = b""
    ) -> Iterator[list[CardRow]]:
        """A shelf's cards in a fixed order, a few at a time, from after the record at `start`.

        Parts that are not asked for may be left empty.
        """

    def count_cards(self, shelf: bytes) -> int: ...

    def log(self, since: int, limit: int) -> list[tuple[int, bytes]]:
        """The log's entries that end after position `since`: where each ends, and its bytes."""


class Snapshot(Reader, Protocol):
    def close(self) -> None: ...


class Writer(Reader, Protocol):
    """A transaction that reads its own writes."""

    def put(self, records: Sequence[Record]) -> None: ...

    def delete(self, addresses: Sequence[bytes]) -> None:
        """Remove records, with their cards and index entries."""

    def put_cards(self, cards: Sequence[CardRow]) -> None:
        """Give stored records these cards, in place of any that they have."""

    def delete_cards(self, addresses: Sequence[bytes]) -> None: ...

    def set_terms(self, terms: dict[bytes, list[bytes]]) -> None:
        """Replace what the records at these addresses are indexed under."""

    def append(self, entry: bytes, count: int, version: int, time: int, *, new_epoch: bool) -> int:
        """Log `count` changes, advance the head, and give the position where they end."""

    def rewrite(self, position: int, entry: bytes) -> None:
        """Replace the bytes of the log entry that ends at `position`."""

    def forget(self, position: int, time: int) -> None:
        """Drop the log's entries that end before `position` and were made before `time`."""


class Backend(Protocol):
    id: str  # tells this store's positions from another's

    def get(self, address: bytes) -> bytes | None:
        """The latest payload at an address, expired or not. It never waits for a writer."""

    def head(self) -> Head: ...

    def snapshot(self) -> Snapshot: ...

    def reserved_snapshot(self) -> Snapshot:
        """Where snapshots are scarce, one that neither waits for the others nor gives way."""
        return self.snapshot()

    def write(self) -> AbstractContextManager[Writer]:
        """A transaction, durable once its block ends and undone if it raises. One at a time."""

    def news(self, wake: Callable[[], None]) -> bool:
        """Whether `head` is worth asking again. It may call the method `wake` once it is."""
        return True

    def hurry(self) -> None:
        """The store is closing, so nothing should wait long for a lost connection."""
        return

    def scrub(self) -> None:
        """Take whatever has been deleted out of the files, or raise."""

    def close(self) -> None: ...


class Graph(Struct, frozen=True):
    """An approximate index of a shelf's vectors, as one snapshot sees it."""

    shelf: bytes
    through: int  # how far it has got among the shelf's cards
    effort: int  # the last that was measured; 0 before that
    unmeasured: bool  # it has been built, or has doubled, since
    operators: str  # for the backend


class GraphStore(Protocol):
    def find(self, reader: Reader, shelf: bytes) -> Graph | None: ...

    def nearest(
        self, reader: Reader, graph: Graph, vector: bytes, count: int, effort: int
    ) -> tuple[list[CardRow], float]:
        """The cards of the best `count` among `effort` candidates, and the last one's cosine.

        That is 1 if there were too few to tell anything of the others.
        """

    def outside(self, reader: Reader, graph: Graph) -> Iterator[list[CardRow]]:
        """The shelf's cards that are not in the graph yet."""

    def grow(self, shelf: bytes, dimension: int, measure: Callable[[], int]) -> bool:
        """Make a graph or bring it forward, unless another process is. False if there can be none.

        `measure` is called for its effort whenever that is due.
        """

    def close(self) -> None:
        """Make a `grow` that is under way raise Closed."""


class SharedBackend(Backend, ABC):
    """One across a network. Any call may block or raise Lost, and writers work side by side."""

    @abstractmethod
    def get_many(self, addresses: Sequence[bytes]) -> dict[bytes, bytes]: ...

    @abstractmethod
    def graphs(self) -> GraphStore: ...

    @abstractmethod
    def write(
        self,
        locks: Locks = EVERYTHING,
        addresses: Sequence[bytes] = (),
        patience: float = limits.LOCK_SECONDS,
    ) -> AbstractContextManager[Writer]:
        """A write that only what `locks` guard stands still for. It will `get` the addresses.

        Its entries go after those of whoever commits first, so its head is final only at the end.
        """


def next_limit(cards: list[CardRow], budget: int) -> int:
    """How many cards to read after these, for about `budget` bytes."""
    sample = cards[:: len(cards) // 8]
    size = sum(len(card[3]) + len(card[4]) for card in sample) // len(sample) + 1
    return max(8, min(budget // size, 4 * len(cards), 2048))
