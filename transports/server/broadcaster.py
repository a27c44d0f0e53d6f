"""Keeps every subscription current, in rounds. A round reads one snapshot, so all results agree."""

import asyncio
import threading
from collections.abc import Callable, Hashable
from functools import partial

from crux.backends import Reader
from crux.engine import log
from crux.engine.local import LocalStore
from crux.engine.transaction import LocalTransaction
from crux.engine.triggers import Trigger
from crux.errors import Closed
from crux.transports.protocol.subscriptions import State
from crux.transports.server.functions import Bound, fault
from crux.worker import Worker

Listener = Callable[["Query"], None]


class Query:
    """One evaluation, shared by all who subscribe to the same thing."""

    __slots__ = ("bound", "identity", "latest", "listeners", "name", "state", "trigger")

    def __init__(self, name: str, bound: Bound, identity: Hashable) -> None:
        self.name = name
        self.bound = bound
        self.identity = identity
        self.listeners: set[Listener] = set()
        self.latest: State | None = None  # the round's thread has this one
        self.state: State | None = None  # and the event loop this one
        self.trigger: Trigger | None = None


class Broadcaster:
    """Its methods are for the event loop. Rounds run on a thread, as a query may be slow."""

    def __init__(self, store: LocalStore) -> None:
        self.position = ""
        self._store = store
        self._loop = asyncio.get_running_loop()
        self._queries: dict[Hashable, Query] = {}
        self._lock = threading.Lock()
        self._dirty: set[Query] = set()
        self._waiting: list[Callable[[], None]] = []
        self._unpublished = 0  # rounds that have begun and not yet reached the loop
        self._worker = Worker("crux-broadcast", self._round)

    def subscribe(self, name: str, bound: Bound, listener: Listener) -> Query:
        """Call `listener` on each new state, the first of them no older than this moment."""
        identity = bound.identity()
        if (query := self._queries.get(identity)) is None:
            query = self._queries[identity] = Query(name, bound, identity)
            query.listeners.add(listener)
            self._mark(query)
        else:
            query.listeners.add(listener)
            self._after_round(lambda: listener(query) if listener in query.listeners else None)
        return query

    def unsubscribe(self, query: Query, listener: Listener) -> None:
        query.listeners.discard(listener)
        if not query.listeners:
            del self._queries[query.identity]
            if query.trigger:
                self._store.triggers.disarm(query.trigger)

    async def current(self, *, own_writes_only: bool = False) -> None:
        """Return once listeners have heard of every commit so far, or of this process's."""
        with self._lock:
            if own_writes_only and not (self._dirty or self._unpublished or self._waiting):
                return
        done = asyncio.Event()
        self._after_round(done.set)
        await done.wait()

    def close(self) -> None:
        self._worker.stop()

    def _mark(self, query: Query) -> None:
        with self._lock:
            self._dirty.add(query)
        self._worker.ring()

    def _after_round(self, callback: Callable[[], None]) -> None:
        with self._lock:
            self._waiting.append(callback)
        self._worker.ring()

    def _round(self) -> None:
        store, position, changed = self._store, self.position, []
        with self._lock:
            waiting, self._waiting = self._waiting, []
            self._unpublished += 1
        try:
            snapshot = store.backend.snapshot()
            try:
                now = store.clock.now(snapshot.head.time)
                store.triggers.catch_up(snapshot, now)  # whatever is not dirty now holds here too
                with self._lock:
                    dirty, self._dirty = self._dirty, set()
                position = log.position_text(store.id, snapshot.head.position)
                for query in dirty:
                    if query.listeners and (state := self._evaluate(query, snapshot, now)):
                        changed.append((query, state))
            finally:
                snapshot.close()
        except Closed:
            pass
        finally:
            self._loop.call_soon_threadsafe(self._publish, position, changed, waiting)

    def _evaluate(self, query: Query, reader: Reader, now: int) -> State | None:
        """The query's new state, if it has one."""
        store, previous = self._store, query.latest
        transaction = LocalTransaction(store, writable=False)
        transaction.start((reader, now))
        try:
            outcome = store.call(query.bound.within, transaction)
        except Exception as error:
            outcome = fault(error, query.name)
        transaction.close()
        query.trigger = Trigger(transaction.seen, transaction.position, partial(self._mark, query))
        store.triggers.arm(query.trigger)
        if not query.listeners:  # the last one left meanwhile
            store.triggers.disarm(query.trigger)
        if previous and previous.outcome == outcome:
            return None
        query.latest = State(outcome, previous)
        return query.latest

    def _publish(
        self, position: str, changed: list[tuple[Query, State]], waiting: list[Callable[[], None]]
    ) -> None:
        self.position = position
        for query, state in changed:
            query.state = state
            for listener in query.listeners:
                listener(query)
        for callback in waiting:
            callback()
        with self._lock:
            self._unpublished -= 1
