"""Keeps every subscription current, in rounds. A round reads one snapshot, so all results agree."""

import asyncio
import logging
import threading
from collections.abc import Callable, Hashable, Iterable
from contextlib import closing, suppress
from functools import partial
from time import perf_counter

from crux.backends import RETRIES, Lost, Reader
from crux.engine import log
from crux.engine.transaction import LocalTransaction
from crux.engine.triggers import Trigger
from crux.errors import Closed, CruxError, Stale, Unavailable
from crux.transports.protocol.subscriptions import State
from crux.transports.server.functions import Bound, Functions, fault
from crux.transports.server.metrics import Metrics

# Told of a query's new state. What it returns is called once, after all of the round's news.
Listener = Callable[["Query"], Callable[[], None] | None]
News = tuple[list[tuple["Query", State]], str]  # the results that have changed, and the position

_IN_PLACE = 32  # this many point reads take less time than the hop to a thread and back
_RETRY_SECONDS = 2.0
_REST, _LONGEST_REST = 8, 5.0  # times a round's own duration, and at most so many seconds
_SHORT_PAUSE, _LONG_PAUSE = 0.015, 0.25  # the least rest, which grows while writes keep coming


class Query:
    """One evaluation, shared by all who subscribe to the same thing."""

    __slots__ = "bound", "cost", "identity", "joining", "listeners", "name", "state", "trigger"

    def __init__(self, name: str, bound: Bound, identity: Hashable) -> None:
        self.name = name
        self.bound = bound
        self.identity = identity
        self.listeners: set[Listener] = set()
        self.joining: set[Listener] = set()  # not told of a round that began before they came
        self.state: State | None = None
        self.trigger: Trigger | None = None
        self.cost = 0, 0.0  # how often it has run, and for how many seconds in all

    @property
    def wanted(self) -> bool:
        return bool(self.listeners or self.joining)


class Broadcaster:
    """Its methods are for the event loop.

    A `gentle` one rests after each round, so that however fast the store is written, it leaves
    most of the time to the writers. It serves people, who would not see the difference.
    """

    def __init__(self, functions: Functions, metrics: Metrics, *, gentle: bool = False) -> None:
        self.position = ""
        self.metrics = metrics
        self._gentle = gentle
        self._pause = _SHORT_PAUSE
        self._functions = functions
        self._store = functions.store
        self._loop = asyncio.get_running_loop()
        self._queries: dict[Hashable, Query] = {}
        self._lock = threading.Lock()  # a commit on any thread marks queries
        self._dirty: set[Query] = set()
        self._evaluating: set[Query] = set()
        self._joining: list[tuple[Query, Listener]] = []
        self._waiting: list[asyncio.Event] = []
        self._due = asyncio.Event()
        self._asked = asyncio.Event()  # someone waits for the round, so it ends a rest
        self._closed = False
        self._task = asyncio.create_task(self._run())

    def subscribe(self, name: str, bound: Bound, listener: Listener) -> Query:
        """Call `listener` on each new state, the first of them no older than this moment."""
        identity = bound.identity()
        if (query := self._queries.get(identity)) is None:
            query = self._queries[identity] = Query(name, bound, identity)
            self._mark(query)
        query.joining.add(listener)
        self._joining.append((query, listener))
        self._ask()
        return query

    def unsubscribe(self, query: Query, listener: Listener) -> None:
        query.listeners.discard(listener)
        query.joining.discard(listener)
        if not query.wanted:
            del self._queries[query.identity]
            if query.trigger:
                self._store.triggers.disarm(query.trigger)

    def any_outdated(self, queries: Iterable[Query]) -> bool:
        """Whether one of this process's commits may have news for these that is not yet out."""
        with self._lock:
            behind = self._dirty | self._evaluating
        return bool(behind) and not behind.isdisjoint(queries)

    async def current(self) -> None:
        """Return once listeners have heard of every commit so far."""
        self._waiting.append(done := asyncio.Event())
        self._ask()
        await done.wait()

    async def close(self) -> None:
        self._closed = True
        self._ask()
        await self._task

    def queries(self) -> list[Query]:
        """Those of clients, without the watches on their keys. It is safe on any thread."""
        return [query for query in self._queries.copy().values() if query.name != "key"]

    def _ask(self) -> None:
        self._asked.set()
        self._due.set()

    def _mark(self, query: Query) -> None:
        with self._lock:
            first = not self._dirty
            self._dirty.add(query)
        if first:
            with suppress(RuntimeError):  # the loop has ended
                self._loop.call_soon_threadsafe(self._due.set)

    async def _run(self) -> None:
        while await self._due.wait() and not self._closed:
            self._due.clear()
            self._asked.clear()
            started = perf_counter()
            waiting, self._waiting = self._waiting, []
            joining, self._joining = self._joining, []
            try:
                if self._store.shared:
                    self._publish(
                        await self._functions.in_thread(self._far_round, "round"), joining
                    )
                else:
                    self._publish(await self._round(), joining)
            except Closed:
                pass
            except CruxError:
                logging.getLogger("crux.server").exception("subscriptions cannot be read")
                self._joining += joining
                self._loop.call_later(_RETRY_SECONDS, self._due.set)
            self._evaluating = set()
            for done in waiting:
                done.set()
            self.metrics.rounds.add(took := perf_counter() - started)
            if self._gentle:
                await self._rest(took)

    async def _rest(self, took: float) -> None:
        with suppress(TimeoutError):
            seconds = min(max(_REST * took, self._pause), _LONGEST_REST)
            await asyncio.wait_for(self._asked.wait(), seconds)
        self._pause = min(2 * self._pause, _LONG_PAUSE) if self._dirty else _SHORT_PAUSE

    async def _round(self) -> News:
        """Evaluate what is out of date."""
        snapshot = self._store.backend.snapshot()
        try:
            evaluate, dirty = self._prepare(snapshot), self._evaluating
            if len(dirty) <= _IN_PLACE and all(query.bound.quick for query in dirty):
                return evaluate()
            return await self._functions.in_thread(evaluate, "round")
        finally:
            snapshot.close()

    def _far_round(self) -> News:
        """The same for a database, where any step may block, or lose its connection."""
        for _ in range(RETRIES):
            with (
                suppress(Lost, Stale),
                closing(self._store.backend.reserved_snapshot()) as snapshot,
            ):
                return self._prepare(snapshot)()
            with self._lock:
                self._dirty |= self._evaluating
        raise Unavailable("the connection to the database keeps being lost")

    def _prepare(self, snapshot: Reader) -> Callable[[], News]:
        store = self._store
        now = store.clock.now(snapshot.head.time)
        store.triggers.catch_up(snapshot, now)  # whatever is not dirty now holds here too
        with self._lock:
            dirty = self._evaluating = self._dirty
            self._dirty = set()

        def evaluate() -> News:
            states = ((q, self._evaluate(q, snapshot, now)) for q in dirty if q.wanted)
            changed = [(query, state) for query, state in states if state]
            return changed, log.position_text(store.id, snapshot.head.position)

        return evaluate

    def _evaluate(self, query: Query, reader: Reader, now: int) -> State | None:
        """The query's new state, if it has one."""
        store, previous, started = self._store, query.state, perf_counter()
        transaction = LocalTransaction(store, writable=False)
        transaction.start((reader, now))
        try:
            outcome = store.call(query.bound.within, transaction)
        except Exception as error:
            outcome = fault(error, query.name)
            if isinstance(error, Unavailable):  # it may pass with no change to what was read
                transaction.seen.expire_at(now + int(_RETRY_SECONDS * 1000))
        transaction.close()
        query.cost = query.cost[0] + 1, query.cost[1] + perf_counter() - started
        if query.trigger:  # of a round that failed
            store.triggers.disarm(query.trigger)
        query.trigger = Trigger(transaction.seen, transaction.position, partial(self._mark, query))
        store.triggers.arm(query.trigger)
        if not query.wanted:  # the last one left meanwhile
            store.triggers.disarm(query.trigger)
        return None if previous and previous.outcome == outcome else State(outcome, previous)

    def _publish(self, news: News, joining: list[tuple[Query, Listener]]) -> None:
        changed, self.position = news
        for query, state in changed:
            query.state = state
        afterwards = [listener(query) for query, _ in changed for listener in query.listeners]
        self.metrics.updates += len(afterwards)
        for query, listener in joining:
            if listener in query.joining:
                query.listeners.add(listener)
                query.joining.remove(listener)
                afterwards.append(listener(query))
        for finish in filter(None, dict.fromkeys(afterwards)):
            finish()
