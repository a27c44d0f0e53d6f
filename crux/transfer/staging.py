"""The slow half of an import, which holds no lock: reading, checking, embedding and uploading.

Nothing that it does is visible. Its blobs are held by no document yet, so if the import ends here,
by an error or a kill, they are collected like any others.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO, Generic, TypeVar

import msgspec
from msgspec import Struct

from crux import limits
from crux.documents import Blob
from crux.embedding.embedder import Embedder, scope_of
from crux.engine import blob_ledger
from crux.engine.commit import Commit
from crux.engine.committer import Job
from crux.engine.local import LocalStore
from crux.errors import CruxError, InvalidInput, StorageError
from crux.namespaces import BlockId, Namespace, Path, namespace_at
from crux.search.cards import Card
from crux.transfer import items
from crux.transfer.items import Document, Item, Moved, Source

T = TypeVar("T")

_BATCH = 1000
_BATCH_BYTES = 2 * limits.MIB
_TEXTS_AT_ONCE = 256


class Staged(Struct, array_like=True, gc=False):
    at: int
    address: bytes
    expires: int | None
    key: str
    version: int
    created: int
    updated: int
    value: bytes
    blobs: tuple[Blob, ...]
    card: Card | None


class Spool(Generic[T]):
    """A list that is kept in a temporary file, and read back a batch at a time."""

    def __init__(self, kind: type[T], file: IO[bytes]) -> None:
        self._decode = msgspec.msgpack.Decoder(list[kind]).decode  # type: ignore[valid-type]
        self._file = file
        self._batch: list[T] = []
        self._size = 0

    def add(self, item: T, size: int = 0) -> None:
        self._batch.append(item)
        self._size += size
        if len(self._batch) == _BATCH or self._size > _BATCH_BYTES:
            encoded = msgspec.msgpack.encode(self._batch)
            try:
                self._file.seek(0, 2)
                self._file.writelines([len(encoded).to_bytes(8), encoded])
                self._file.flush()
            except OSError as error:
                raise StorageError(
                    f"cannot keep the import in {tempfile.gettempdir()}: {error.strerror}; "
                    "set TMPDIR to a folder with room for it"
                ) from None
            self._batch, self._size = [], 0

    def batches(self) -> Iterator[list[T]]:
        self._file.seek(0)
        while length := self._file.read(8):
            yield self._decode(self._file.read(int.from_bytes(length)))
        if self._batch:
            yield self._batch

    def __iter__(self) -> Iterator[T]:
        return (item for batch in self.batches() for item in batch)


class Stage:
    """A source's items, addressed for their new place."""

    def __init__(
        self,
        stack: ExitStack,
        engine: LocalStore,
        root: Namespace,
        source: Source,
        embedder: Embedder | None,
    ) -> None:
        def spool(kind: type[T]) -> Spool[T]:
            return Spool(kind, stack.enter_context(tempfile.SpooledTemporaryFile(limits.MIB)))

        self.source = source
        self.documents = spool(Staged)
        self.indexes = spool(tuple[int, items.Indexes])
        self.blocks = spool(tuple[int, Path])  # the outermost ones, each with where it starts
        self.settings: dict[str, items.Setting] = {}
        self.moved = Moved(0)
        self.lowest, self.highest = 2**53, 0  # versions
        self._engine = engine
        self._root = root
        self._embedder = embedder
        self._uploaded = spool(bytes)
        self._renewed = engine.blobs.now()
        self._unembedded: list[Staged] = []
        self._path: Path | None = None
        self._home = root

    def fill(self, access_keys: bool | None) -> None:
        stream = iter(self.source)
        while True:
            try:
                if (item := next(stream, None)) is not None:
                    self._take(item, stream, access_keys)
            except CruxError as error:
                raise self.source.fault(error, self.source.at) from None
            if item is None or len(self._unembedded) == _TEXTS_AT_ONCE:
                self._embed()
            if self.moved.blobs:
                self._keep_blobs()
            if item is None:
                return

    def _take(self, item: Item, stream: Iterator[Item], access_keys: bool | None) -> None:
        match item:
            case Document():
                if item.namespace != self._path:
                    self._enter(item.namespace)
                self._stage(self._home, item)
            case items.BlobStart():
                home = namespace_at(self._root.path + item.namespace)
                blob = self._engine.upload(home, self._pieces(stream, item.blob.size))
                if blob != item.blob:
                    raise InvalidInput(f"the blob {item.blob.id[:12]} has other bytes than its id")
                self._uploaded.add(blob_ledger.address_in(blob_ledger.BLOBS, home.start, blob.id))
            case items.Indexes():
                path = namespace_at(self._root.path + item.namespace).path
                self.indexes.add((self.source.at, items.Indexes(path, item.indexes)))
            case items.AccessKey():
                if access_keys is False:
                    return
                if not access_keys or self._root.path:
                    raise InvalidInput(
                        "there are a server's keys among the data; leave them out with "
                        "--no-access-keys, or let them open the whole store with --access-keys"
                    )
                self._stage(items.ACCESS_KEYS, Document((), item.doc))
            case items.Setting():
                self.settings[item.name] = item
            case items.Sequence():
                self.highest = max(self.highest, item.version)
        self.moved.count(item)

    def _enter(self, path: Path) -> None:
        self._home = namespace_at(self._root.path + path)
        if (block := _outermost(path)) and block != _outermost(self._path or ()):
            self.blocks.add((self.source.at, self._root.path + block))
        self._path = path

    def _stage(self, home: Namespace, document: Document) -> None:
        doc, texts, vectors = document.doc, document.texts, document.vectors
        if doc.version < self.lowest:
            self.lowest = doc.version
        if doc.version > self.highest:
            self.highest = doc.version
        staged = Staged(
            self.source.at,
            home.start + doc.key.encode(),
            doc.expires_ms,
            doc.key,
            doc.version,
            doc.created_ms,
            doc.updated_ms,
            bytes(doc.value),
            doc.blobs,
            Card(texts, vectors) if texts or vectors else None,
        )
        if self._embedder and texts and not vectors:
            self._unembedded.append(staged)
        else:
            self._keep(staged)

    def _keep(self, staged: Staged) -> None:
        size = len(staged.value) + 80 * len(staged.blobs)
        if card := staged.card:
            size += sum(map(len, card.texts)) + (len(card.vectors.data) if card.vectors else 0)
        self.documents.add(staged, size)

    def _embed(self) -> None:
        due, self._unembedded = self._unembedded, []
        if due:
            self._embed_together(due)

    def _embed_together(self, due: list[Staged]) -> None:
        assert self._embedder
        texts = [staged.card.texts for staged in due if staged.card]
        try:
            made = self._embedder.documents(texts, scope_of(self._root), {})
        except CruxError as error:
            if len(due) == 1:
                raise self.source.fault(error, due[0].at) from error.__cause__
            self._embed_together(due[: len(due) // 2])  # to find the row
            self._embed_together(due[len(due) // 2 :])
            return
        for staged, its, vectors in zip(due, texts, made, strict=True):
            staged.card = Card(its, vectors)
            self._keep(staged)

    def _pieces(self, stream: Iterator[Item], size: int) -> Iterator[bytes]:
        while size > 0 and isinstance(piece := next(stream, None), items.Piece):
            size -= len(piece.data)
            self._keep_blobs()
            yield piece.data

    def _keep_blobs(self) -> None:
        """An import may outlast the grace period of the blobs that it has uploaded."""
        if (now := self._engine.clock.now()) - self._renewed > limits.BLOB_GRACE_SECONDS * 250:
            self._renewed = now
            for addresses in self._uploaded.batches():
                self._engine.committer.run(Job(partial(_renew, addresses), alone=True))


def _renew(addresses: list[bytes], commit: Commit) -> None:
    renewed = []
    for address, payload in commit.writer.get(addresses).items():
        if (stored := blob_ledger.stored_in(payload, commit.now)) and not stored.holders:
            stored.deadline = blob_ledger.grace_from(commit.now)
            renewed.append(stored.record(address))
    commit.writer.put(renewed)


def _outermost(path: Path) -> Path:
    """The path of the outermost block that this is in, or () if there is none."""
    return next((path[: at + 1] for at, part in enumerate(path) if isinstance(part, BlockId)), ())
