"""Writes held back over a snapshot. A transaction and a group commit each have one."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from msgspec import Raw

from crux import documents
from crux.backends import Reader, Record
from crux.documents import Doc, JsonDoc, RawDoc, encode
from crux.errors import Corrupt, shown
from crux.namespaces import Namespace
from crux.writes import Batch, Delete, Set, Write

Edits: TypeAlias = dict[bytes, Record | None]  # by address; None deletes
Outcomes: TypeAlias = list[Raw | bool | None]  # a stored document, or whether a delete found one

_DAMAGED: RawDoc = Doc(1, None, "", 0, 0, 0, Raw())


class Draft:
    __slots__ = ("_stored", "edits", "now", "reader", "version")

    def __init__(self, reader: Reader, now: int) -> None:
        self.reader = reader
        self.now = now
        self.version = reader.head.version
        self.edits: Edits = {}
        self._stored: dict[bytes, bytes] = {}

    def load(self, addresses: Sequence[bytes]) -> None:
        """Fetch in one go what `get` and `plan` will be asked for, until the next load."""
        self._stored = self.reader.get(addresses)

    def get(self, address: bytes) -> JsonDoc | None:
        """The live document at a loaded address."""
        record = self.edits.get(address, (address, None, self._stored.get(address)))
        if record is None or record[2] is None:
            return None
        doc = documents.decode(record[2])
        return doc if self.is_live(doc) else None

    def is_live(self, doc: Doc) -> bool:
        return doc.expires_ms is None or doc.expires_ms > self.now

    def plan(self, addresses: Sequence[bytes], writes: Sequence[Write]) -> tuple[Outcomes, Edits]:
        """Work out the outcomes and edits of writes to loaded addresses. It changes nothing yet."""
        outcomes: Outcomes = []
        edits: Edits = {}
        earlier, stored, now = self.edits, self._stored, self.now
        for address, write in zip(addresses, writes):  # noqa: B905 - one was made from the other
            old = None
            if address in edits or address in earlier:
                if record := (edits if address in edits else earlier)[address]:
                    old = self._live(record[2], write)
            elif address in stored:
                old = self._live(stored[address], write)
            self.version += 1
            new = write.apply(old, self.version, now)
            if new is old:
                outcomes.append(False if type(write) is Delete else None)
            elif new is None:
                edits[address] = None
                outcomes.append(True)
            else:
                payload = encode(new)
                edits[address] = address, new.expires_ms, payload
                outcomes.append(Raw(payload))
        return outcomes, edits

    def _live(self, payload: bytes, write: Write) -> RawDoc | None:
        try:
            doc = documents.decode_raw(payload)
        except Corrupt:
            return _stand_in(write)
        return doc if self.is_live(doc) else None

    def put(self, namespace: Namespace, key: str, value: Any, deadline: int | None = None) -> None:
        """Write one of the store's own records."""
        self.version += 1
        doc: JsonDoc = Doc(1, deadline, key, self.version, self.now, self.now, value)
        address = namespace.address(key)
        self.edits[address] = address, deadline, encode(doc)


def _stand_in(write: Write) -> RawDoc | None:
    """Lets a damaged record be replaced or deleted, by a write that does not depend on it."""
    if isinstance(write, Delete) and write.if_version is None:
        return _DAMAGED
    if isinstance(write, Set) and write.if_version is None and not write.if_absent:
        return None
    raise Corrupt(f"the record at {shown(write.key)} is not a Crux document; set or delete it")


def result_of(request: Write | Batch, outcomes: Outcomes) -> Any:
    """A write request's result, with its documents still encoded."""
    if isinstance(request, Batch):
        return outcomes if request.results else None
    return outcomes[0]


def decoded(result: Any) -> Any:
    if type(result) is Raw:
        return documents.decode(result)
    return list(map(decoded, result)) if type(result) is list else result
