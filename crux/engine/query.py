"""A list or count, compiled: where its documents can be, which ones match, and in what order."""

from functools import lru_cache
from operator import itemgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from crux import documents
from crux.backends import Row
from crux.documents import JsonDoc
from crux.engine.cursors import Mark
from crux.filters import Filter
from crux.namespaces import Namespace, Span, after, locate, namespace_at
from crux.ordering import field_sorter, inverted
from crux.requests import Selection

_CACHED_BYTES = 2048

_encode = msgspec.json.Encoder(order="sorted").encode
_payload = itemgetter(1)


class Query:
    """It holds no documents, so it serves every page and every run of a live query."""

    def __init__(self, namespace: Namespace, spec: bytes) -> None:
        prefix, filter, order, deep, blocks = msgspec.json.decode(spec)
        self.identity = namespace.tree + spec
        self.namespace = namespace
        self.prefix: str = prefix
        self.deep: bool = deep
        self.blocks: bool = blocks
        self.spans = namespace.spans(deep=deep, blocks=blocks, prefix=prefix)
        self.filter = compiled_filter(filter)
        self.descending: bool = order is not None and order.startswith("-")
        field: str | None = None if order is None else order.removeprefix("-")
        # Within one namespace, addresses are in the order of their keys.
        self.by_address = field is None or (field == "$key" and not deep)
        self.field = None if self.by_address and not self.descending else field
        self._sorter = None if self.field is None else field_sorter(self.field)
        self.plans: tuple[object, Any] | None = None  # the planner's, with the indexes they are for

    def matching(self, rows: list[Row], filtered: bool = False) -> list[JsonDoc]:
        """The documents among these that match. `filtered`: the filter is known to hold."""
        docs = documents.decode_all(map(_payload, rows))
        if self.deep:
            depth, own = len(self.namespace.path), self.namespace.start
            docs = [
                doc
                if row[0].startswith(own)
                else replace(doc, namespace=locate(row[0])[0].path[depth:])
                for row, doc in zip(rows, docs, strict=True)
                if doc.key.startswith(self.prefix)
            ]
        if self.filter and not filtered:
            matches = self.filter.matches
            docs = [doc for doc in docs if matches(doc.value)]
        return docs

    def covers(self, address: bytes) -> bool:
        return any(low <= address < high for low, high in self.spans)

    def between(self, start: Mark | None, end: Mark | None) -> list[Span]:
        """The addresses that can lie after one mark, as far as another."""
        if not (self.by_address and (start or end)):
            return self.spans
        if self.descending:
            low, high = end.address if end else b"", start.address if start else b"\xff"
        else:
            low, high = (
                after(start.address) if start else b"",
                after(end.address) if end else b"\xff",
            )
        return [(max(span[0], low), min(span[1], high)) for span in self.spans]

    def mark(self, doc: JsonDoc) -> Mark:
        home = (
            namespace_at(self.namespace.path + doc.namespace) if doc.namespace else self.namespace
        )
        return Mark(self._sorter(doc) if self._sorter else b"", home.address(doc.key))

    def rank(self, place: JsonDoc | Mark) -> bytes:
        """Bytes that sort as the listing does."""
        mark = place if isinstance(place, Mark) else self.mark(place)
        return (inverted(mark.value) if self.descending else mark.value) + mark.address


def _parsed(spec: bytes) -> Filter:
    return Filter(msgspec.json.decode(spec))


_cached = lru_cache(maxsize=1024)(Query)
_cached_filter = lru_cache(maxsize=1024)(_parsed)


def compiled_filter(filter: dict[str, Any] | None) -> Filter | None:
    if not filter:
        return None
    return (_cached_filter if len(spec := _encode(filter)) <= _CACHED_BYTES else _parsed)(spec)


def compiled(namespace: Namespace, request: Selection, order: str | None = None) -> Query:
    spec = _encode((request.prefix, request.filter or None, order, request.deep, request.blocks))
    return (_cached if len(spec) <= _CACHED_BYTES else Query)(namespace, spec)
