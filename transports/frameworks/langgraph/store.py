"""LangGraph's `BaseStore`. `langgraph_items` says how its items are kept."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

from langgraph.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    validate_op_namespace,
)

from crux import Conflict, CruxStore, Delete, Doc, InvalidInput, PermissionDenied, Set, UsageError
from crux.blocks import checks
from crux.errors import shown
from crux.transports.frameworks.arguments import checked_store
from crux.transports.frameworks.langgraph import filters, listing
from crux.transports.frameworks.langgraph.indexing import Indexing
from crux.transports.frameworks.langgraph.listing import Labels
from crux.transports.frameworks.langgraph.memos import remember
from crux.transports.frameworks.langgraph.newest import Newest
from crux.transports.frameworks.langgraph.opening import Opening
from crux.transports.frameworks.langgraph_items import (
    EXTRAS,
    document_key,
    item_in,
    plain,
    write_of,
)
from crux.transports.frameworks.spill import quiet
from crux.twins import in_thread

Read = tuple[Labels, Doc]

_PLACES = 4096
_USUAL = dict, type(None)
_moment = datetime.fromtimestamp


class _Items(BaseStore):
    """The operations. The two public classes add what differs between LangGraph's own two."""

    supports_ttl = True

    def __init__(
        self, store: CruxStore, *, index: IndexConfig | None = None, ttl: TTLConfig | None = None
    ) -> None:
        self.store = checked_store(store)
        self.index_config, self.ttl_config = index, ttl
        self._indexing = None if index is None else Indexing(index)
        self.embeddings = self._indexing and self._indexing.embeddings
        self._newest = Newest()
        self._places: dict[Labels, CruxStore] = {}

    @classmethod
    def from_conn_string(cls, conn_string: str, **options: Any) -> Opening[Self]:
        return Opening(conn_string, partial(cls, **options))

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Reads see the store as it was before the batch. Its writes are then made, all or none."""
        ops = _checked(ops)
        results: list[Result] = [None] * len(ops)
        puts: list[PutOp] = []
        gets: dict[Labels, dict[int, GetOp]] = defaultdict(dict)
        renewed: list[Read] = []
        for at, op in enumerate(ops):
            if isinstance(op, PutOp):
                puts.append(op)
            elif isinstance(op, GetOp):
                gets[tuple(op.namespace)][at] = op
            elif isinstance(op, SearchOp):
                found = self._search(op)
                results[at] = [_found(*read) for read in found]
                renewed += found if op.refresh_ttl else ()
            else:
                results[at] = listing.namespaces(self.store, op)
        for labels, wanted in gets.items():
            docs = self._at(labels).get_many([document_key(str(op.key)) for op in wanted.values()])
            for (at, op), doc in zip(wanted.items(), docs, strict=True):
                results[at] = _item(labels, doc) if doc else None
                renewed += [(labels, doc)] if doc and op.refresh_ttl else ()
        self._renew(renewed)
        if puts:
            self._commit(self._writes(puts))
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        ops = list(ops)
        if len(ops) == 1 and isinstance(put := ops[0], PutOp) and not self.embeddings:
            [(labels, writes)] = self._writes([put]).items()
            await self._at(labels)._arun(quiet(writes))  # no thread: tasks share one commit
            return [None]
        return await in_thread(self.batch, ops)

    # A point read is so cheap that the way through a batch would double it.

    def get(self, namespace: Labels, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        if (doc := self._at(namespace).get(document_key(str(key)))) is None:
            return None
        if doc.expires_ms and self._refreshes(refresh_ttl):
            self._renew([(namespace, doc)])
        return _item(namespace, doc)

    async def aget(
        self, namespace: Labels, key: str, *, refresh_ttl: bool | None = None
    ) -> Item | None:
        if (doc := await self._at(namespace).aget(document_key(str(key)))) is None:
            return None
        if doc.expires_ms and self._refreshes(refresh_ttl):
            await in_thread(self._renew, [(namespace, doc)])
        return _item(namespace, doc)

    def _at(self, labels: Labels) -> CruxStore:
        try:
            return self._places[labels]
        except (KeyError, TypeError):
            validate_op_namespace(GetOp(labels, ""))
        return remember(self._places, tuple(labels), self.store.namespace(*labels), _PLACES)

    def _search(self, op: SearchOp) -> list[Read]:
        prefix, (offset, limit) = tuple(op.namespace_prefix), listing.bounds(op.offset, op.limit)
        store, filter = self._at(prefix), filters.translated(op.filter)
        docs: Sequence[Doc]
        if not limit:
            return []
        if op.query and self._indexing and (query := self._indexing.query(op.query)):
            docs = listing.best(store, query, filter, offset, limit)
        else:
            docs = self._newest.page(store, filter, offset, limit)
        return [(prefix + doc.namespace, doc) for doc in docs]  # type: ignore[operator]

    def _writes(self, puts: list[PutOp]) -> Mapping[Labels, list[Set | Delete]]:
        writes: dict[Labels, list[Set | Delete]] = defaultdict(list)
        # LangGraph's SQLite store also takes a pydantic model.
        puts = [p if type(p.value) in _USUAL else p._replace(value=plain(p.value)) for p in puts]
        cards = self._indexing.cards(puts) if self._indexing else [{}] * len(puts)
        for (labels, key, value, _, ttl), card in zip(puts, cards, strict=True):
            if value is None or (ttl is not None and checks.number(ttl, "ttl", -1e12, 1e12) <= 0):
                writes[tuple(labels)].append(Delete(document_key(str(key))))
            else:
                writes[tuple(labels)].append(write_of(str(key), value, ttl_minutes=ttl, **card))
        return writes

    def _commit(self, writes: Mapping[Labels, list[Set | Delete]]) -> None:
        places = [(self._at(labels), its) for labels, its in writes.items()]
        if len(places) == 1:
            places[0][0]._run(quiet(places[0][1]))
        else:
            self.store.mutate(lambda tx: [place.within(tx).write(its) for place, its in places])

    def _refreshes(self, asked: bool | None) -> bool:
        return (self.ttl_config or {}).get("refresh_on_read", True) if asked is None else asked

    def _renew(self, reads: list[Read]) -> None:
        """Count TTLs from now. An item that is read all the time costs one write a second."""
        timed = [
            (labels, doc, 60 * minutes)
            for labels, doc in reads
            if doc.expires_ms and EXTRAS in doc.value and (minutes := item_in(doc)[2])
        ]
        if not timed:
            return
        now = self.store.now().timestamp()
        due = [
            (labels, doc, ttl)
            for labels, doc, ttl in timed
            if now + ttl - (doc.expires_ms or 0) / 1000 > min(1, ttl / 100)
        ]

        def touch(tx: CruxStore) -> None:
            for labels, doc, ttl in due:
                with suppress(Conflict):  # a newer write has set its own TTL
                    tx.namespace(*labels).touch(doc.key, ttl, if_version=doc.version)

        if due:
            with suppress(PermissionDenied, UsageError):  # a reader that may not write
                self.store.mutate(touch)

    def _sweep(self) -> int:
        with suppress(PermissionDenied):  # then it is left to the store's owner
            return self.store.sweep()
        return 0


class CruxLangGraphStore(_Items):
    """LangGraph's store on a Crux store or namespace, for synchronous and asyncio callers alike.

    `index` and `ttl` are LangGraph's own settings. The methods below are there for programs that
    were written for `SqliteStore`: Crux needs no set-up, and sweeps by itself.
    """

    def setup(self) -> None:
        pass

    def sweep_ttl(self) -> int:
        return self._sweep()

    def start_ttl_sweeper(self, sweep_interval_minutes: int | None = None) -> Future[None]:
        started: Future[None] = Future()
        started.set_result(None)
        return started

    def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        return True


class AsyncCruxLangGraphStore(_Items):
    """The same, for programs that were written for `AsyncSqliteStore` and await its set-up."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def setup(self) -> None:
        pass

    async def sweep_ttl(self) -> int:
        return await in_thread(self._sweep)

    async def start_ttl_sweeper(
        self, sweep_interval_minutes: int | None = None
    ) -> asyncio.Task[None]:
        return asyncio.create_task(self.setup())

    async def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        return True


def _checked(ops: Iterable[Op]) -> list[Op]:
    ops = list(ops)
    for op in ops:
        if isinstance(op, ListNamespacesOp):  # `_at` checks the namespaces of the others
            validate_op_namespace(op)
        elif not isinstance(op, PutOp | GetOp | SearchOp):
            raise InvalidInput(f"a batch takes LangGraph's operations, not {shown(op)}")
    return ops


def _times(doc: Doc) -> tuple[datetime, datetime]:
    """As `created_at` and `updated_at`, by a quicker way: they would show in a `get`."""
    created = _moment(doc.created_ms / 1000, UTC)
    same = doc.updated_ms == doc.created_ms
    return created, created if same else _moment(doc.updated_ms / 1000, UTC)


def _item(labels: Labels, doc: Doc) -> Item:
    key, value, _ = item_in(doc)
    created, updated = _times(doc)
    return Item(value=value, key=key, namespace=labels, created_at=created, updated_at=updated)


def _found(labels: Labels, doc: Doc) -> SearchItem:
    key, value, _ = item_in(doc)
    created, updated = _times(doc)
    return SearchItem(labels, key, value, created, updated, getattr(doc, "score", None))
