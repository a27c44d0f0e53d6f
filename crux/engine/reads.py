"""Answers every kind of read from a draft, and records what the answer depends on."""

from typing import TYPE_CHECKING, Any, Literal

from crux.blobs.requests import ReadBlob
from crux.documents import Blob, Change, ChangePage, Usage, decode_raw, moment_at
from crux.engine import indexes, log
from crux.engine.draft import Draft
from crux.engine.listing import Listing
from crux.engine.query import compiled
from crux.engine.readset import ReadSet
from crux.errors import UsageError
from crux.namespaces import Namespace, locate, start_of
from crux.requests import (
    Changes,
    Count,
    Get,
    GetMany,
    Indexes,
    List,
    Measure,
    Namespaces,
    Now,
    Position,
    Request,
)
from crux.search import backlog
from crux.search.cards import Card, card_in, model_of
from crux.search.requests import Cards, Search, Unembedded

if TYPE_CHECKING:
    from crux.engine.local import LocalStore

_KINDS: dict[int, Literal["set", "delete", "expire"]] = {
    log.SET: "set",
    log.DELETE: "delete",
    log.EXPIRE: "expire",
}
_MEASURED_AT_ONCE = 64
_CHANGES_SCANNED = 50_000  # bounds one read of a quiet namespace's feed in a busy store


class Reads:
    def __init__(self, store: "LocalStore", draft: Draft) -> None:
        self.store = store
        self.draft = draft
        self.catalog = store.catalogs.of(draft.reader)
        self.seen = ReadSet()

    def answer(self, namespace: Namespace, request: Request) -> Any:
        match request:
            case Get():
                return self.documents([namespace.address(request.key)])[0]
            case List():
                query = compiled(namespace, request, request.order_by)
                return Listing(self.draft, self.catalog, query).page(request, self.seen)
            case Search():
                return self.store.searcher.find(namespace, request, self)
            case Cards():
                return self._cards(list(map(namespace.address, request.keys)))
            case Unembedded():
                if request.embedder and not namespace.path:
                    self.store.embedder.check_takeover(request.embedder)
                self.seen.spans.update(request.spans(namespace))
                return backlog.read(namespace, request, self.draft)
            case GetMany():
                return self.documents(list(map(namespace.address, request.keys)))
            case Count():
                return Listing(self.draft, self.catalog, compiled(namespace, request)).count(
                    self.seen
                )
            case Namespaces():
                return self.store.directory.find(namespace, request, self.draft, self.seen)
            case Position():
                self.seen.spans.update(namespace.subtree())
                return log.position_text(self.store.id, self.draft.reader.head.position)
            case Measure():
                return self._usage(self.live_addresses(namespace))
            case Now():
                return moment_at(self.draft.now)
            case Changes():
                return self._changes(namespace, request)
            case Indexes():
                address = indexes.DECLARATIONS.address(indexes.declaration_key(namespace))
                return indexes.parse(self.documents([address])[0])
            case ReadBlob():
                raise UsageError("a blob never changes: read it without a tx or a subscription")
        raise UsageError("named functions are a server's; open its ws:// address to call them")

    def documents(self, addresses: list[bytes]) -> list[Any]:
        self.seen.addresses.update(addresses)
        self.draft.load(addresses)
        docs = list(map(self.draft.get, addresses))
        for doc in docs:
            if doc:
                self.seen.expire_at(doc.expires_ms)
        return docs

    def _cards(self, addresses: list[bytes]) -> list[Card | None]:
        self.seen.addresses.update(addresses)
        cards = {}
        for row in self.draft.cards(addresses):
            if row[1] is None or row[1] > self.draft.now:
                self.seen.expire_at(row[1])
                cards[row[0]] = card_in(row)
        return list(map(cards.get, addresses))

    def live_addresses(self, namespace: Namespace) -> list[bytes]:
        """Where the subtree's documents are, found without reading them."""
        draft, spans = self.draft, namespace.subtree()
        self.seen.spans.update(spans)
        found = {a for a, r in draft.edits.items() if r and any(x <= a < y for x, y in spans)}
        for span in spans:
            for address, deadline in draft.reader.addresses(span, 2**31):
                if address not in draft.edits and (deadline is None or deadline > draft.now):
                    self.seen.expire_at(deadline)
                    found.add(address)
        return sorted(found)

    def _usage(self, addresses: list[bytes]) -> Usage:
        size = embedded = 0
        blobs: set[tuple[bytes, Blob]] = set()  # one that several documents hold is there once
        for at in range(0, len(addresses), _MEASURED_AT_ONCE):
            part = addresses[at : at + _MEASURED_AT_ONCE]
            for address, payload in self.draft.payloads(part).items():
                size += len(payload)
                blobs.update((start_of(address), blob) for blob in decode_raw(payload).blobs)
            embedded += sum(model_of(row[2]) is not None for row in self.draft.cards(part))
        return Usage(len(addresses), size + sum(blob.size for _, blob in blobs), embedded)

    def _changes(self, namespace: Namespace, request: Changes) -> ChangePage:
        reader, spans = self.draft.reader, namespace.spans(deep=request.deep, blocks=request.blocks)
        self.seen.spans.update(spans)
        head = log.position_text(self.store.id, reader.head.position)
        since = log.parse_position(self.store.id, request.since)
        if since is None or since > reader.head.position:  # the store was replaced or restored
            return ChangePage([Change(head, "reset")], head, more=False)
        changes: list[Change] = []
        own, depth = log.lineage(namespace), len(namespace.path)
        stems = tuple(low for low, _ in spans)
        for entry in log.entries(reader, since):
            for position, kind, address in entry.changes():
                if kind == log.RESET:
                    if own.startswith(address) or (request.deep and address.startswith(own)):
                        changes.append(Change(log.position_text(self.store.id, position), "reset"))
                elif address.startswith(stems):
                    inner, key = locate(address)
                    text = log.position_text(self.store.id, position)
                    changes.append(Change(text, _KINDS[kind], key, inner.path[depth:]))
                if len(changes) == request.limit or position - since >= _CHANGES_SCANNED:
                    text = log.position_text(self.store.id, position)
                    return ChangePage(changes, text, more=position < reader.head.position)
        return ChangePage(changes, head, more=False)
