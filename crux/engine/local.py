"""A store that this process runs itself. Every request starts here."""

from collections.abc import Callable
from functools import partial
from typing import Any

from crux import documents, forks
from crux.backends import Backend
from crux.clock import Clock
from crux.engine import log, upkeep
from crux.engine.catalog import Catalogs
from crux.engine.commit import Commit
from crux.engine.committer import Committer, Job
from crux.engine.draft import Draft, decoded, result_of
from crux.engine.listing import Listing
from crux.engine.query import compiled
from crux.engine.reads import Reads
from crux.engine.receipts import Once
from crux.engine.transaction import LocalTransaction
from crux.engine.triggers import Trigger, Triggers
from crux.engine.turns import Turns
from crux.namespaces import Namespace, encode_name
from crux.requests import Clear, Erase, Get, IndexCommand, List, Request, Sweep
from crux.session import Function, Root, Source
from crux.worker import Worker
from crux.writes import Batch, Write


class LocalStore(Root):
    def __init__(
        self, backend: Backend, clock: Clock, *, history: int, sweep_every: float | None
    ) -> None:
        super().__init__()
        self.id = backend.id
        self.backend = backend
        self.clock = clock
        self.catalogs = Catalogs()
        self._history = history
        self._sweep_every = sweep_every
        self._start()
        self._committed([])
        forks.attend(self)

    def _start(self) -> None:
        self.triggers = Triggers(self.backend, self.clock)
        self.turns = Turns()
        self.committer = Committer(self.backend, self.clock, self.catalogs, self._committed)
        self._sweeper = Worker("crux-sweep", self._sweep_if_due)

    def fetch(self, namespace: Namespace, key: str) -> documents.JsonDoc | None:
        if (payload := self.backend.get(namespace.start + encode_name(key))) is None:
            return None
        doc = documents.decode(payload)
        if doc.expires_ms is None or doc.expires_ms > self.clock.now(self.backend.head().time):
            return doc
        if self._sweep_every:
            self._sweeper.ring()
        return None

    def answer(self, namespace: Namespace, request: Request) -> Any:
        if type(request) is Get:
            return self.fetch(namespace, request.key)
        if not request.mutates:
            return self._read(namespace, request)
        if job := self.job(namespace, request):
            return decoded(self.committer.run(job))
        if isinstance(request, IndexCommand):
            return upkeep.change_index(self._run_alone, namespace, request)
        if isinstance(request, Sweep):
            return upkeep.sweep(self._run_alone, self._history)
        assert isinstance(request, Erase)
        count = upkeep.erase(self._run_alone, namespace)
        self.backend.scrub()
        return count

    async def aanswer(self, namespace: Namespace, request: Request) -> Any:
        if type(request) is Get:  # it cannot block, and a thread hop would cost ten of it
            return self.fetch(namespace, request.key)
        if job := self.job(namespace, request):
            await self.committer.asubmit(job)
            return decoded(job.result())
        import asyncio

        return await asyncio.to_thread(self.answer, namespace, request)

    def job(self, namespace: Namespace, request: Request, once: Once | None = None) -> Job | None:
        """The job for a request that is one commit. Its result's documents are still encoded."""
        if isinstance(request, Write):
            one = [namespace.start + request.key.encode()]
            return Job(lambda commit: commit.write(one, (request,))[0], one, once)
        if isinstance(request, Batch):
            many = [namespace.start + write.key.encode() for write in request.writes]
            return Job(lambda c: result_of(request, c.write(many, request.writes)), many, once)
        if isinstance(request, Clear):
            return Job(partial(upkeep.clear, namespace=namespace), once=once, alone=True)
        return None

    def begin(self, *, writable: bool) -> LocalTransaction:
        self.check_open()
        transaction = LocalTransaction(self, writable=writable)
        transaction.start()
        return transaction

    def source(self, function: Function, wake: Callable[[], None]) -> Source:
        return _LocalSource(self, function, wake)

    def shut_down(self) -> None:
        self._sweeper.stop()
        self.committer.close()
        self.triggers.close()
        self.backend.close()

    def after_fork(self, *, child: bool) -> None:
        super().after_fork(child=child)
        if child and not self.closed:
            inherited = self.triggers
            self._start()
            inherited.abandon()

    def _read(self, namespace: Namespace, request: Request) -> Any:
        snapshot = self.backend.snapshot()
        try:
            draft = Draft(snapshot, self.clock.now(snapshot.head.time))
            catalog = self.catalogs.of(snapshot)
            if type(request) is List:  # nobody will ask what it read, so it is spared the record
                query = compiled(namespace, request, request.order_by)
                return Listing(draft, catalog, query).page(request, None)
            return Reads(self.id, draft, catalog).answer(namespace, request)
        finally:
            snapshot.close()

    def _run_alone(self, apply: Callable[[Commit], Any]) -> Any:
        return self.committer.run(Job(apply, alone=True))

    def _committed(self, entries: list[log.Entry]) -> None:
        self.triggers.notify(entries)
        if self._sweep_every:
            self._sweeper.start(self._sweep_every)

    def _sweep_if_due(self) -> float | None:
        """Look before taking the write lock, so that an idle store stays idle."""
        snapshot = self.backend.snapshot()
        try:
            oldest = snapshot.log(0, 1)
            due = bool(snapshot.expired(self.clock.now(snapshot.head.time), 1)) or any(
                position <= snapshot.head.position - self._history for position, _ in oldest
            )
        finally:
            snapshot.close()
        if due:
            upkeep.sweep(self._run_alone, self._history)
        return self._sweep_every


class _LocalSource:
    def __init__(self, store: LocalStore, function: Function, wake: Callable[[], None]) -> None:
        self._store = store
        self._function = function
        self._wake = wake
        self._trigger: Trigger | None = None

    def evaluate(self) -> Any:
        self.close()
        transaction = self._store.begin(writable=False)
        try:
            return self._store.call(self._function, transaction)
        finally:  # also if it raised: the next change may mend that
            transaction.close()
            self._trigger = Trigger(transaction.seen, transaction.position, self._wake)
            self._store.triggers.arm(self._trigger)

    def close(self) -> None:
        if self._trigger:
            self._store.triggers.disarm(self._trigger)
