"""What a function has read. It validates transactions and wakes live queries."""

from collections.abc import Iterable

from crux.backends import Reader
from crux.engine import log
from crux.namespaces import Span


class ReadSet:
    """Addresses and spans, misses included, and when the first document among them expires."""

    __slots__ = ("addresses", "deadline", "spans")

    def __init__(self, addresses: Iterable[bytes] = (), spans: Iterable[Span] = ()) -> None:
        self.addresses = set(addresses)
        self.spans = set(spans)
        self.deadline: int | None = None

    def expire_at(self, deadline: int | None) -> None:
        if deadline is not None and (self.deadline is None or deadline < self.deadline):
            self.deadline = deadline

    def covers(self, address: bytes) -> bool:
        return address in self.addresses or any(low <= address < high for low, high in self.spans)

    def stems(self) -> set[bytes]:
        """For each span, what all of its addresses start with."""
        return {_stem(low, high) for low, high in self.spans}

    def is_reset_by(self, lineage: bytes) -> bool:
        return any(log.resets(lineage, stem) for stem in self.addresses | self.stems())

    def overlaps(self, other: "ReadSet") -> bool:
        return (
            any(map(self.covers, other.addresses))
            or any(map(other.covers, self.addresses))
            or any(a < d and c < b for a, b in self.spans for c, d in other.spans)
        )

    def outdated(self, reader: Reader, since: int, now: int) -> bool:
        """Whether what was read at position `since` could read differently now."""
        if self.deadline is not None and self.deadline <= now:
            return True
        if not (self.addresses or self.spans):
            return False
        return any(
            any(map(self.is_reset_by, entry.lineages())) or any(map(self.covers, entry.addresses))
            for entry in log.entries(reader, since)
        )


def _stem(low: bytes, high: bytes) -> bytes:
    if high.startswith(low):
        return low
    return low[: next((at for at, (a, b) in enumerate(zip(low, high, strict=False)) if a != b), 0)]
