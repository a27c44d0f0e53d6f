"""Writes, reads and deletes the files that the blob ledger records. None of it holds a lock."""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from crux import limits
from crux.backends.buckets import Bucket, Sink, explained
from crux.blobs.requests import CHUNK, ReadBlob, check_upload
from crux.documents import Blob
from crux.engine import blob_ledger as ledger
from crux.engine.blob_ledger import BLOBS, PLACED, TRASH, UPLOADS, Stored
from crux.engine.commit import Commit
from crux.engine.scopes import Scope
from crux.errors import Corrupt, CruxError, StorageError, Unavailable
from crux.namespaces import Namespace, starting_with

if TYPE_CHECKING:
    from crux.engine.local import LocalStore

_FILES_AT_ONCE = 500


class BlobFiles:
    def __init__(self, store: "LocalStore", bucket: Bucket) -> None:
        self.store = store
        self.bucket = bucket
        self._mark = f"{store.id}/mark"

    def now(self) -> int:
        return self.store.clock.now(self.store.backend.head().time)

    def name_of(self, file: str) -> str:
        return f"{self.store.id}/{file[:2]}/{file}"

    def commit(self, within: bytes, apply: Callable[[Commit], Any]) -> Any:
        """A namespace's part of the ledger changes under that namespace's lock."""
        return self.store.run_alone(apply, Scope([within]))

    def find(self, namespace: Namespace, id: str) -> Stored | None:
        address = ledger.address_in(BLOBS, namespace.start, id)
        return ledger.stored_in(self.store.backend.get(address), self.now())

    def read(self, namespace: Namespace, request: ReadBlob) -> bytes:
        if (stored := self.find(namespace, request.id)) is None:
            raise ledger.unknown(request.id)
        start, end = request.start, min(request.start + request.length, stored.size)
        if start >= end:
            return b""
        numbers = range(start // CHUNK, (end - 1) // CHUNK + 1)
        try:
            data = b"".join([self.chunk(stored, number) for number in numbers])
        except Corrupt:
            if self.find(namespace, request.id) is None:  # it was erased or collected just now
                raise ledger.unknown(request.id) from None
            raise
        return data[start % CHUNK : start % CHUNK + end - start]

    def chunk(self, stored: Stored, number: int) -> bytes:
        name, start = self.name_of(stored.file), number * CHUNK
        with explained(self.bucket, "read a blob"):
            try:
                data = self.bucket.read(name, start, min(CHUNK, stored.size - start))
            except FileNotFoundError:
                self.check_bucket()
                raise Corrupt(f"the blob's file {name} is missing from {self.bucket}") from None
        if _checksum(data) != stored.sums[4 * number : 4 * number + 4]:
            raise Corrupt(f"the blob's file {name} in {self.bucket} fails its checksum")
        return data

    def is_sound(self, stored: Stored) -> bool:
        try:
            for number in range(len(stored.sums) // 4):
                self.chunk(stored, number)
        except StorageError:
            return False
        return True

    def empty_trash(self) -> None:
        while addresses := self._trash():
            self.check_bucket()
            with explained(self.bucket, "delete a blob"):
                self.bucket.delete([self.name_of(a[len(TRASH) :].decode()) for a in addresses])
            self.commit(TRASH, lambda commit: commit.writer.delete(addresses))

    def check_bucket(self) -> None:
        """Mark the bucket on first use, and refuse another: deleting there would delete nothing."""
        placed = self.store.backend.get(PLACED) is not None  # first, since it is written last
        with explained(self.bucket, "keep blobs"):
            marked = self.bucket.size(self._mark) is not None
            if placed and not marked:
                raise StorageError(
                    f"this store's blobs are not in {self.bucket}; move them there, or open it "
                    f"with blobs= where they are. If they are lost, create {self._mark} there"
                )
            if not placed:
                self.bucket.create(self._mark).close()
        if not placed:
            self.commit(PLACED, lambda commit: commit.writer.put([(PLACED, None, b"")]))

    def _trash(self) -> list[bytes]:
        snapshot = self.store.backend.snapshot()
        try:
            return [row[0] for row in snapshot.addresses(starting_with(TRASH), _FILES_AT_ONCE)]
        finally:
            snapshot.close()


class Upload:
    """Call `write` for each piece, and then `finish`; after any error, `abandon`."""

    def __init__(self, files: BlobFiles, namespace: Namespace) -> None:
        self._files = files
        self._namespace = namespace
        self._commit = partial(files.commit, namespace.start)
        self._file = os.urandom(16).hex()
        self._address = ledger.address_in(UPLOADS, namespace.start, self._file)
        self._entry: bytes | None = None  # the address of its blob, once that is known
        self._sink: Sink | None = None
        self._renew_at = 0
        self._pending = bytearray()
        self._digest = sha256()
        self._sums = bytearray()
        self._size = 0

    def write(self, data: bytes) -> None:
        check_upload(self._size + len(self._pending) + len(data))
        if not self._pending and len(data) == CHUNK:
            self._write_chunk(data)
            return
        self._pending += data
        while len(self._pending) >= CHUNK:
            self._write_chunk(bytes(self._pending[:CHUNK]))
            del self._pending[:CHUNK]

    def finish(self) -> Blob:
        files, sink = self._files, self._write_chunk(bytes(self._pending))
        with explained(files.bucket, "write a blob"):
            sink.close()
        blob = Blob(self._digest.hexdigest(), self._size)
        self._entry = ledger.address_in(BLOBS, self._namespace.start, blob.id)
        twin = files.find(self._namespace, blob.id)
        damaged = twin.file if twin and not files.is_sound(twin) else None
        if self._commit(partial(self._enter, blob, damaged)):
            with suppress(CruxError):  # the blob is stored; a sweep will try again
                files.empty_trash()
        return blob

    def abandon(self) -> None:
        if self._sink:
            self._sink.abandon()
        if self._renew_at:
            with suppress(CruxError):  # then its record is left to expire
                self._commit(self._discard)
                self._files.empty_trash()

    def _write_chunk(self, data: bytes) -> Sink:
        files = self._files
        if self._sink is None:
            files.check_bucket()
        if files.now() >= self._renew_at:
            self._renew_at = self._commit(self._record)
        with explained(files.bucket, "write a blob"):
            self._sink = self._sink or files.bucket.create(files.name_of(self._file))
            self._sink.write(data)
        if data:
            self._digest.update(data)
            self._sums += _checksum(data)
            self._size += len(data)
        return self._sink

    def _record(self, commit: Commit) -> int:
        if self._sink:
            self._check_recorded(commit)
        commit.writer.put([(self._address, ledger.grace_from(commit.now), b"")])
        return commit.now + limits.BLOB_GRACE_SECONDS * 100

    def _enter(self, blob: Blob, damaged: str | None, commit: Commit) -> bool:
        """Turn the upload into a blob, and say whether that left a file over."""
        writer, address = commit.writer, self._entry
        if address is None or self._is_entered(commit):
            return False
        self._check_recorded(commit)
        payload = writer.get([address]).get(address)
        if (stored := ledger.stored_in(payload, commit.now)) is None:
            ledger.discard(writer, [address])
            stored = Stored(self._file, blob.size, bytes(self._sums))
        elif stored.file == damaged:
            ledger.trash(writer, [stored.file])
            stored.file = self._file
        else:
            ledger.trash(writer, [self._file])
        if not stored.holders:
            stored.deadline = ledger.grace_from(commit.now)
        writer.delete([self._address])
        writer.put([stored.record(address)])
        return payload is not None

    def _discard(self, commit: Commit) -> None:
        if not self._is_entered(commit):
            ledger.discard(commit.writer, [self._address])

    def _is_entered(self, commit: Commit) -> bool:
        """Whether its file is a blob's, by a commit whose answer a database's connection lost."""
        payload = self._entry and commit.writer.get([self._entry]).get(self._entry)
        stored = ledger.stored_in(payload, 0)
        return stored is not None and stored.file == self._file

    def _check_recorded(self, commit: Commit) -> None:
        if not commit.writer.get([self._address]):
            raise Unavailable("the upload was dropped: it stalled, or its namespace was erased")


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
