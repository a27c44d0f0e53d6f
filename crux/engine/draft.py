"""Writes held back over a snapshot. A transaction and a group commit each have one."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from crux import documents, limits
from crux.backends import Reader, Record
from crux.documents import Doc, JsonDoc
from crux.errors import Corrupt, shown
from crux.namespaces import Namespace
from crux.values import check_size
from crux.writes import Delete, Patch, Set, Write

Edits: TypeAlias = dict[bytes, Record | None]  # by address; None deletes

_DAMAGED: JsonDoc = Doc(1, None, "", 0, 0, 0, {})


class Draft:
    def __init__(self, reader: Reader, now: int) -> None:
        self.reader = reader
        self.now = now
        self.version = reader.head.version
        self.edits: Edits = {}
        self._stored: dict[bytes, bytes | None] = {}

    def load(self, addresses: Sequence[bytes]) -> None:
        """Fetch what `get` will be asked for, in one go."""
        if wanted := [address for address in addresses if address not in self._stored]:
            self._stored |= dict.fromkeys(wanted)
            self._stored |= self.reader.get(wanted)

    def get(self, address: bytes) -> JsonDoc | None:
        """The live document at an address that was loaded."""
        if address in self.edits:
            record = self.edits[address]
            payload = record[2] if record else None
        else:
            payload = self._stored[address]
        if payload is None:
            return None
        doc = documents.decode(payload)
        return doc if doc.expires_ms is None or doc.expires_ms > self.now else None

    def plan(self, addresses: Sequence[bytes], writes: Sequence[Write]) -> tuple[list[Any], Edits]:
        """Work out the results and edits of writes to loaded addresses. It changes nothing yet."""
        results: list[Any] = []
        edits: Edits = {}
        latest: dict[bytes, JsonDoc | None] = {}
        now, encode = self.now, documents.encode
        for address, write in zip(addresses, writes, strict=True):
            try:
                old = latest[address] if address in latest else self.get(address)
            except Corrupt:
                old = _stand_in(write)
            self.version += 1
            new = latest[address] = write.apply(old, self.version, now)
            if new is not old:
                if new is None:
                    edits[address] = None
                else:
                    payload = encode(new)
                    if len(payload) > limits.DOCUMENT_BYTES and isinstance(write, Patch):
                        check_size(encode(new.value), "patched value")
                    edits[address] = address, new.expires_ms, payload
            results.append(write.outcome(old, new))
        return results, edits

    def put(self, namespace: Namespace, key: str, value: Any, deadline: int | None = None) -> None:
        """Write one of the store's own records."""
        self.version += 1
        doc: JsonDoc = Doc(1, deadline, key, self.version, self.now, self.now, value)
        address = namespace.address(key)
        self.edits[address] = address, deadline, documents.encode(doc)

    def settle(self) -> None:
        """Forget the edits, which have been written through to the reader."""
        self.edits = {}
        self._stored = {}


def _stand_in(write: Write) -> JsonDoc | None:
    """Lets a damaged record be replaced or deleted, by a write that does not depend on it."""
    if isinstance(write, Delete) and write.if_version is None:
        return _DAMAGED
    if isinstance(write, Set) and write.if_version is None and not write.if_absent:
        return None
    raise Corrupt(f"the record at {shown(write.key)} is not a Crux document; set or delete it")
