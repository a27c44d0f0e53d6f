"""The items of a store's subtree, all from one snapshot. Writers do not wait for it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any

from crux import documents
from crux.backends import Reader, Row
from crux.documents import Blob, Index
from crux.engine import blob_ledger, indexes
from crux.engine.local import LocalStore
from crux.engine.scans import Scanner
from crux.errors import Corrupt, Unavailable
from crux.namespaces import Namespace, Span, locate
from crux.search.cards import card_in
from crux.store import CruxStore
from crux.transfer import items
from crux.transfer.items import Document, Item, Progress, engine_of, named

_CARDS_AT_ONCE = 128


@contextmanager
def reading(store: CruxStore[Any], progress: Progress | None) -> Iterator["StoreSource"]:
    engine, namespace = engine_of(store)
    store.flush()
    with closing(engine.backend.reserved_snapshot()) as snapshot:
        yield StoreSource(engine, namespace, snapshot, progress)


class StoreSource(items.Source):
    def __init__(
        self, engine: LocalStore, root: Namespace, reader: Reader, progress: Progress | None
    ) -> None:
        self._engine = engine
        self._root = root
        self._reader = reader
        self._now = engine.clock.now(reader.head.time)
        self._progress = progress

    def place(self, at: int) -> str:
        return f"document {at:,} of the source"

    def __iter__(self) -> Iterator[Item]:
        yield items.Sequence(self._reader.head.version)
        for _, payload in self._rows(items.SETTINGS.spans()):
            setting = documents.decode(payload)
            yield items.Setting(setting.key, setting.value)
        if not self._root.path:
            for _, payload in self._rows(items.ACCESS_KEYS.spans()):
                yield items.AccessKey(documents.decode_raw(payload))
        for _, payload in self._rows(indexes.declarations_under(self._root)):
            home, declared = declaration_in(payload)
            # One that is still being built is built in full where it arrives.
            whole = [Index(index.fields, index.deep) for index in declared]
            yield items.Indexes(home.path[len(self._root.path) :], whole)
        path, sent = None, set[Blob]()
        for document in self.documents("Reading"):
            if document.doc.blobs and document.namespace != path:
                path, sent = document.namespace, set()
            for blob in document.doc.blobs:
                if blob not in sent:
                    sent.add(blob)
                    yield from self._blob(document, blob)
            yield document

    def documents(self, stage: str) -> Iterator[Document]:
        """In the order of their addresses, so a namespace's are together."""
        reader, spans, depth = self._reader, self._root.subtree(), len(self._root.path)
        total = sum(reader.count(span, self._now)[0] for span in spans) if self._progress else 0
        home, path, self.at = self._root, self._root.path[depth:], 0
        for rows in in_parts(reader, spans, self._now):
            cards = {card[0]: card for card in reader.cards([row[0] for row in rows])}
            for address, payload in rows:
                if not address.startswith(home.start):
                    home = locate(address)[0]
                    path = home.path[depth:]
                try:
                    document = Document(path, documents.decode_raw(payload))
                    if address != home.start + document.doc.key.encode():
                        raise Corrupt("its record has another key")
                    if address in cards:
                        card = card_in(cards[address])
                        document.texts, document.vectors = card.texts, card.vectors
                except Corrupt as error:
                    raise _damaged(home, locate(address)[1], error) from None
                self.at += 1
                yield document
            if self._progress:
                self._progress(stage, self.at, total)

    def _rows(self, spans: list[Span]) -> Iterator[Row]:
        return chain.from_iterable(in_parts(self._reader, spans, self._now))

    def _blob(self, holder: Document, blob: Blob) -> Iterator[Item]:
        files, home = self._engine.blobs, Namespace(self._root.path + holder.namespace)
        address = blob_ledger.address_in(blob_ledger.BLOBS, home.start, blob.id)
        stored = blob_ledger.stored_in(self._reader.get([address]).get(address), 0)
        if stored is None or stored.size != blob.size:
            raise _damaged(home, holder.doc.key, Corrupt(f"its blob {blob.id[:12]} is unknown"))
        yield items.BlobStart(holder.namespace, blob)
        try:
            for number in range(len(stored.sums) // 4):
                keep_alive(self._reader)
                yield items.Piece(files.chunk(stored, number))
        except Corrupt as error:
            if (latest := files.find(home, blob.id)) and latest.file == stored.file:
                raise _damaged(home, holder.doc.key, error) from None
            raise Unavailable(
                f"the blob of {named(home.path, holder.doc.key)} was erased or collected while "
                "the store was being read; try again"
            ) from None


def in_parts(reader: Reader, spans: list[Span], now: int) -> Iterator[list[Row]]:
    """Records in order, so few at a time that they and their cards fit in memory."""
    for chunk in Scanner(reader, now, 2).records(spans, False, b""):
        for first in range(0, len(chunk), _CARDS_AT_ONCE):
            yield chunk[first : first + _CARDS_AT_ONCE]


def keep_alive(reader: Reader) -> None:
    """A database across a network ends a snapshot that stands idle, as during a large blob."""
    reader.get([blob_ledger.PLACED])


def declaration_in(payload: bytes) -> tuple[Namespace, list[Index]]:
    doc = documents.decode(payload)
    try:
        tree = bytes.fromhex(doc.key)
    except ValueError:
        raise Corrupt("the declaration of an index is damaged: it names no namespace") from None
    return locate(tree + b"\1")[0], indexes.parse(doc)


def _damaged(home: Namespace, key: str, error: Corrupt) -> Corrupt:
    return Corrupt(f"{named(home.path, key)}: {error}; `crux check` lists all that is damaged")
