"""A store that this process runs itself. Every request starts here."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from crux import documents, forks
from crux.backends import RETRIES, Backend, Lost, SharedBackend
from crux.backends.buckets import Bucket
from crux.blobs.requests import ReadBlob
from crux.clock import Clock
from crux.embedding import steps as embedding
from crux.embedding.choice import Choice
from crux.embedding.embedder import Embedder
from crux.engine import log, upkeep
from crux.engine.blob_files import BlobFiles, Upload
from crux.engine.catalog import Catalogs
from crux.engine.commit import Commit
from crux.engine.committer import Committer, Job
from crux.engine.directory import Directory
from crux.engine.draft import Draft, decoded, result_of
from crux.engine.fetcher import Fetcher
from crux.engine.lanes import Lanes
from crux.engine.listing import Listing
from crux.engine.query import compiled
from crux.engine.reads import Reads
from crux.engine.receipts import Once
from crux.engine.scopes import Scope
from crux.engine.sweeper import Sweeper
from crux.engine.transaction import LocalTransaction
from crux.engine.triggers import Trigger, Triggers
from crux.engine.turns import Turns
from crux.namespaces import Namespace, encode_name
from crux.requests import Clear, Erase, Get, IndexCommand, List, Request, Sweep
from crux.search.requests import Reembed
from crux.session import Function, Root, Source
from crux.twins import in_thread
from crux.writes import Batch, Write

if TYPE_CHECKING:
    from crux.search.ranking import Searcher


class LocalStore(Root):
    def __init__(
        self,
        backend: Backend,
        bucket: Bucket,
        clock: Clock,
        *,
        history: int,
        sweep_every: float | None,
        embedder: Embedder | Literal[False] | None,
        search_memory: int,
    ) -> None:
        super().__init__()
        self.id = backend.id
        self.backend = backend
        self.shared = isinstance(backend, SharedBackend)  # then even a point read may block
        self.clock = clock
        self.blobs = BlobFiles(self, bucket)
        self.catalogs = Catalogs()
        self.directory = Directory()
        self.embedder = Choice(self, embedder)
        self._search_memory = search_memory
        self._wrote = False
        self._history = history
        self._sweep_every = sweep_every
        self._start()
        self._committed([])
        forks.attend(self)
        self.embedder.offer()

    def _start(self) -> None:
        self.triggers = Triggers(self.backend, self.clock)
        self.turns = Turns()
        parts = self.clock, self.catalogs, self._committed
        self._fetcher: Fetcher | None = None
        if isinstance(backend := self.backend, SharedBackend):
            self.committer: Committer = Lanes(backend, *parts)
            self._fetcher = Fetcher(backend, self._live)
        else:
            self.committer = Committer(backend, *parts)
        self._sweeper = Sweeper(self, self._sweep_every, self._history)
        self._searcher: Searcher | None = None

    @property
    def searcher(self) -> "Searcher":
        if self._searcher is None:
            from crux.search.ranking import Searcher  # it brings numpy with it

            self._searcher = self._searcher or Searcher(self.backend, self._search_memory)
        return self._searcher

    def fetch(self, namespace: Namespace, key: str) -> documents.JsonDoc | None:
        if (payload := self.backend.get(namespace.start + encode_name(key))) is None:
            return None
        return self._live(payload)

    def _live(self, payload: bytes) -> documents.JsonDoc | None:
        doc = documents.decode(payload)
        if doc.expires_ms is None or doc.expires_ms > self.clock.now(self.backend.head().time):
            return doc
        self._sweeper.ring()
        return None

    def answer(self, namespace: Namespace, request: Request) -> Any:
        if not request.embeds:
            return self._answer(namespace, request)
        if isinstance(request, Reembed) and not namespace.path and request.after is None:
            self.embedder.adopt()
        send = partial(self._answer, namespace)
        return embedding.run(self, namespace, request, self.embedder.current, send)

    def with_vectors(self, namespace: Namespace, write: Request) -> Request:
        send = partial(self._answer, namespace)
        return embedding.with_vectors(self, namespace, write, self.embedder.current, send)

    def _answer(self, namespace: Namespace, request: Request) -> Any:
        if type(request) is Get:
            return self.fetch(namespace, request.key)
        if not request.mutates:
            if type(request) is ReadBlob:
                return self.blobs.read(namespace, request)
            for _ in range(RETRIES):
                with suppress(Lost):
                    return self._read(namespace, request)
            return self._read(namespace, request)
        if job := self.job(namespace, request):
            return decoded(self.committer.run(job))
        if isinstance(request, IndexCommand):
            return upkeep.change_index(self.run_alone, namespace, request)
        if isinstance(request, Sweep):
            count = self._sweeper.sweep()
            self.blobs.empty_trash()
            return count
        assert isinstance(request, Erase)
        count = upkeep.erase(self.run_alone, namespace)
        self.blobs.empty_trash()
        self.backend.scrub()
        return count

    async def aanswer(self, namespace: Namespace, request: Request) -> Any:
        if type(request) is Get:
            if self._fetcher is None:  # it cannot block, and a thread hop would cost ten of it
                return self.fetch(namespace, request.key)
            return await self._fetcher.get(namespace.address(request.key))
        if not request.embeds and (job := self.job(namespace, request)):
            await self.committer.asubmit(job)
            return decoded(job.result())
        return await in_thread(self.answer, namespace, request)

    def upload(self, namespace: Namespace, pieces: Iterator[bytes]) -> documents.Blob:
        upload = Upload(self.blobs, namespace)
        try:
            for piece in pieces:
                upload.write(piece)
            return upload.finish()
        except BaseException:
            upload.abandon()
            raise

    def job(self, namespace: Namespace, request: Request, once: Once | None = None) -> Job | None:
        """The job for a request that is one commit. Its result's documents are still encoded."""
        if isinstance(request, Write):
            one = [namespace.start + request.key.encode()]
            return Job(
                lambda commit: commit.write(one, (request,))[0], one, once, False, Scope(one)
            )
        if isinstance(request, Batch):
            many = [namespace.start + write.key.encode() for write in request.writes]
            return Job(
                lambda c: result_of(request, c.write(many, request.writes)),
                many,
                once,
                scope=Scope(many),
            )
        if isinstance(request, Clear):
            return Job(
                partial(upkeep.clear, namespace=namespace),
                once=once,
                alone=True,
                scope=Scope(subtrees=[namespace]),
            )
        return None

    def run_alone(self, apply: Callable[[Commit], Any], scope: Scope | None = None) -> Any:
        return self.committer.run(Job(apply, alone=True, scope=scope))

    def begin(self, *, writable: bool) -> LocalTransaction:
        self.check_open()
        transaction = LocalTransaction(self, writable=writable)
        transaction.start()
        return transaction

    def source(self, function: Function, wake: Callable[[], None]) -> Source:
        return _LocalSource(self, function, wake)

    def shut_down(self) -> None:
        self.backend.hurry()
        self._sweeper.close(last_sweep=self._wrote)  # a short program would otherwise never sweep
        self.committer.close()
        if self._fetcher:
            self._fetcher.close()
        self.triggers.close()
        if self._searcher:
            self._searcher.close()
        self.backend.close()
        self._searcher = None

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
            if type(request) is List:  # nobody will ask what it read, so it is spared the record
                query = compiled(namespace, request, request.order_by)
                return Listing(draft, self.catalogs.of(snapshot), query).page(request, None)
            return Reads(self, draft).answer(namespace, request)
        finally:
            snapshot.close()

    def _committed(self, entries: list[log.Entry]) -> None:
        self._wrote |= bool(entries)
        self.triggers.notify(entries)
        self._sweeper.start()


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
