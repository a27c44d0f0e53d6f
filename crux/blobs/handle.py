"""`store.blobs`."""

from collections.abc import AsyncIterator, Iterator
from itertools import pairwise

from crux.blobs.requests import CHUNK, PutBlob, ReadBlob, check_sizes, checked_blob
from crux.blobs.sources import Source, pieces, uploading
from crux.documents import Blob
from crux.errors import InvalidInput
from crux.handle import Guard
from crux.namespaces import Namespace
from crux.session import Session
from crux.twins import threaded


class Blobs:
    """One namespace's blobs. They never change, so reading one is no part of a transaction."""

    def __init__(self, session: Session, namespace: Namespace, guard: Guard | None) -> None:
        self._session = session
        self._namespace = namespace
        self._guard = guard

    def put(self, data: Source) -> Blob:
        """Store bytes, a Path's content, a binary file or an iterable of bytes, as they come.

        The blob is collected after a grace period unless a document of this namespace has it.
        """
        if self._guard:
            self._guard(self._namespace.path, PutBlob())
        self._session.check_writable()
        home = self._session.home
        return home.upload(self._namespace, pieces(data, repeatable=self._session is not home))

    def read(self, blob: Blob, start: int = 0, length: int | None = None) -> bytes:
        """All of a blob, or up to `length` bytes from `start`."""
        return b"".join(self.stream(blob, start, length))

    def stream(self, blob: Blob, start: int = 0, length: int | None = None) -> Iterator[bytes]:
        """The same in pieces of up to 1 MiB, each checked against its checksum."""
        reads, home = self._reads(blob, start, length), self._session.home
        return (_whole(read, home.answer(self._namespace, read)) for read in reads)

    async def astream(
        self, blob: Blob, start: int = 0, length: int | None = None
    ) -> AsyncIterator[bytes]:
        for read in self._reads(blob, start, length):
            yield _whole(read, await self._session.home.aanswer(self._namespace, read))

    aput = uploading(put)
    aread = threaded(read)

    def _reads(self, blob: Blob, start: int, length: int | None) -> Iterator[ReadBlob]:
        size = checked_blob(blob).size
        check_sizes(start=start, length=size if length is None else length)
        if self._guard:
            self._guard(self._namespace.path, ReadBlob(blob.id))
        end = max(start, size if length is None else min(size, start + length))
        # There is always one, so that an empty read also finds out whether the blob is there.
        cuts = [start, *range(start - start % CHUNK + CHUNK, end, CHUNK), end]
        return (ReadBlob(blob.id, a, b - a) for a, b in pairwise(cuts))


def _whole(read: ReadBlob, data: bytes) -> bytes:
    if len(data) != read.length:
        raise InvalidInput(f"the blob {read.id[:12]} is shorter than the size given with it")
    return data
