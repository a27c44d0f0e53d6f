"""The records that say which blobs exist and who holds them. They change under the write lock.

    upload ──finished──> blob ──unheld for the grace period, or erased──> trash ──> file deleted
       └──────────────failed, stalled or erased─────────────────────────────┘

A file is recorded before its first byte is written and until its last is deleted, so no crash
leaves one unknown. A commit can hold only a blob, and nothing returns from the trash, so the
collector and a commit never both win. None of this is in the change log: no read depends on it.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeVar

import msgspec
from msgspec import Struct

from crux import documents, limits
from crux.backends import Reader, Record, Writer
from crux.errors import Corrupt, InvalidInput, NotFound
from crux.namespaces import Namespace, start_of, starting_with

T = TypeVar("T")

UPLOADS = Namespace.system("uploads").start  # + namespace + file: nothing
BLOBS = Namespace.system("blobs").start  # + namespace + id: its Stored
HOLDS = Namespace.system("holds").start  # + a document's address: the ids of its blobs
TRASH = Namespace.system("trash").start  # + file: nothing
PLACED = Namespace.system("bucket").address("marked")  # there once a bucket has the store's mark

_encode = msgspec.msgpack.encode


class Stored(Struct, array_like=True):
    file: str
    size: int
    sums: bytes  # a CRC-32 for each chunk
    holders: int = 0
    deadline: int | None = None  # while there are none

    def record(self, address: bytes) -> Record:
        return address, self.deadline, _encode(self)


def address_in(table: bytes, start: bytes, name: str) -> bytes:
    """`start` is a namespace's. A subtree's records are one span, and none is shared."""
    return table + f"{start[1:-1].hex()}/{name}".encode()


def grace_from(now: int) -> int:
    return now + limits.BLOB_GRACE_SECONDS * 1000


def stored_in(payload: bytes | None, now: int) -> Stored | None:
    stored = None if payload is None else _decode(payload, Stored)
    return stored if stored and (stored.deadline is None or stored.deadline > now) else None


def unknown(id: str) -> NotFound:
    return NotFound(
        f"this namespace has no blob {id[:12]}: it was never put here, has been erased, or was "
        f"collected after {limits.BLOB_GRACE_SECONDS:,} seconds without a document"
    )


def check(
    reader: Reader, now: int, edits: Mapping[bytes, Record | None], linked: Iterable[bytes]
) -> None:
    """Raise unless each of these documents' blobs is there to be held."""
    wanted = {
        (address_in(BLOBS, start_of(address), blob.id), blob)
        for address in linked
        for blob in _blobs_of(edits.get(address))
    }
    found = reader.get([address for address, _ in wanted])
    for address, blob in wanted:
        if (stored := stored_in(found.get(address), now)) is None:
            raise unknown(blob.id)
        if stored.size != blob.size:
            raise InvalidInput(f"the blob {blob.id[:12]} has {stored.size} bytes, not {blob.size}")


def relink(writer: Writer, now: int, edits: Mapping[bytes, Record | None]) -> None:
    """Make these documents hold the blobs that they now have, and no others."""
    holds = {address: HOLDS + address.hex().encode() for address in edits}
    before, changes = writer.get(list(holds.values())), Counter[bytes]()
    kept: list[Record] = []
    dropped = []
    for address, hold in holds.items():
        old = _decode(before[hold], set[str]) if hold in before else set()
        new = {blob.id for blob in _blobs_of(edits[address])}
        for id in old ^ new:
            changes[address_in(BLOBS, start_of(address), id)] += 1 if id in new else -1
        if new and new != old:
            kept.append((hold, None, _encode(new)))
        elif old and not new:
            dropped.append(hold)
    for address, payload in writer.get([a for a, change in changes.items() if change]).items():
        stored = _decode(payload, Stored)
        stored.holders += changes[address]
        stored.deadline = None if stored.holders else grace_from(now)
        kept.append(stored.record(address))
    writer.put(kept)
    writer.delete(dropped)


def release(writer: Writer, now: int, addresses: Collection[bytes]) -> None:
    """For documents that are deleted without being read."""
    if addresses and writer.addresses(starting_with(HOLDS), 1):
        relink(writer, now, dict.fromkeys(addresses))


def discard(writer: Writer, addresses: Sequence[bytes]) -> None:
    """Move the uploads and blobs among these addresses to the trash."""
    uploads = [address for address in addresses if address.startswith(UPLOADS)]
    blobs = [address for address in addresses if address.startswith(BLOBS)]
    files = [_file_of(address) for address in uploads]
    trash(writer, files + [_decode(found, Stored).file for found in writer.get(blobs).values()])
    writer.delete(uploads + blobs)


def trash(writer: Writer, files: Iterable[str]) -> None:
    writer.put([(TRASH + file.encode(), None, b"") for file in files])


def erase(writer: Writer, namespace: Namespace) -> None:
    """Discard a subtree's blobs and uploads, once its documents have gone."""
    for table in UPLOADS, BLOBS:
        span = starting_with(table + namespace.tree[1:].hex().encode())
        rows = [row for row in writer.addresses(span, 2**31) if row[0][len(table)] != ord("-")]
        discard(writer, [address for address, _ in rows])
        if table == UPLOADS:  # its writer may yet create the file and crash: look again later
            writer.put([(table + f"-/{_file_of(a)}".encode(), due, b"") for a, due in rows])


def _file_of(upload: bytes) -> str:
    return upload.rpartition(b"/")[2].decode()


def _blobs_of(record: Record | None) -> tuple[documents.Blob, ...]:
    return documents.decode_raw(record[2]).blobs if record else ()


def _decode(payload: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(payload, type=kind)
    except ValueError as error:
        raise Corrupt(f"the record of a blob is damaged: {error}") from None
