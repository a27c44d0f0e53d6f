"""Group commit: writes that arrive while the disk is busy share the next sync."""

import threading
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from crux import limits
from crux.backends import Backend, Busy, Locks, Lost, Writer
from crux.clock import Clock
from crux.engine import log, receipts
from crux.engine.catalog import Catalogs
from crux.engine.commit import Commit, Held
from crux.engine.scopes import Scope, locks_for
from crux.errors import (
    Closed,
    CruxError,
    LimitExceeded,
    OutcomeUnknown,
    Stale,
    StorageError,
    Unavailable,
)
from crux.pending import Pending, deliver
from crux.worker import Worker

_GROUP = 1024
_HELD_PAUSE_SECONDS = 0.002


class Job(Pending):
    """One caller's part in a commit.

    `apply` finds `addresses` loaded. It must raise before it changes anything, unless the job is
    `alone` in its commit. It must keep within its `scope`, which by default is the whole store.
    """

    __slots__ = ("_locks", "addresses", "alone", "apply", "once", "scope")

    def __init__(
        self,
        apply: Callable[[Commit], Any],
        addresses: Sequence[bytes] = (),
        once: receipts.Once | None = None,
        alone: bool = False,
        scope: Scope | None = None,
    ) -> None:
        Pending.__init__(self)
        self.apply = apply
        self.addresses = addresses if once is None else [*addresses, once.address]
        self.once = once
        self.alone = alone
        self.scope = scope
        self._locks: Locks | None = None

    @property
    def locks(self) -> Locks:
        if self._locks is None:
            self._locks = locks_for(self.scope, self.once.address if self.once else None)
        return self._locks


class Committer:
    def __init__(
        self,
        backend: Backend,
        clock: Clock,
        catalogs: Catalogs,
        committed: Callable[[list[log.Entry]], None],
    ) -> None:
        self._backend = backend
        self._clock = clock
        self._catalogs = catalogs
        self._committed = committed
        self._queue: deque[Job] = deque()
        self._held: list[Job] = []
        self._closed = False
        self._draining = False  # spares all but the first of a burst from ringing
        self._worker = Worker("crux-commit", self._drain)
        self._writing = threading.Lock()

    def run(self, job: Job) -> Any:
        """Commit a job and wait. With nobody ahead, this thread does the work itself."""
        if not (self._queue or self._closed) and self._writing.acquire(False):
            try:
                self._attempt([job])
            finally:
                self._writing.release()
            if not isinstance(job.error, Held):
                return job.result()
        self.submit(job.expect())
        return job.wait()

    def submit(self, job: Job) -> None:
        if self._closed:
            raise Closed("the store is closed")
        if len(self._queue) >= limits.QUEUED_WRITES:
            raise LimitExceeded(f"{limits.QUEUED_WRITES:,} writes are waiting; use set_many")
        self._queue.append(job)
        if not self._draining:
            self._draining = True
            self._worker.ring()
        if self._closed:  # close() may have emptied the queue just before
            self.close()

    def asubmit(self, job: Job) -> Awaitable[None]:
        """Queue a job. Await what this returns, then take the job's result."""
        committed = job.aexpect()
        self.submit(job)
        return committed

    def close(self) -> None:
        """Finish the writes that were accepted."""
        self._closed = True
        self._worker.stop()
        self._drain()
        with self._writing:
            held, self._held = self._held, []
        for job in held:
            job.error = Closed("the store was closed while the write waited for its turn")
        deliver(held)

    def _drain(self) -> float | None:
        with self._writing:
            self._queue.extendleft(reversed(self._held))
            self._held = []
        while True:
            self._draining = False
            with self._writing:
                if not (jobs := self._next_group()):
                    return _HELD_PAUSE_SECONDS if self._held else None
                self._draining = True
                self._attempt(jobs)
                done = [j for j in jobs if not (isinstance(j.error, Held) and self._hold(j))]
            deliver(done)

    def _hold(self, job: Job) -> bool:
        """Keep a job for later, or leave it an error and return False."""
        self._held.append(job)
        return True

    def _next_group(self) -> list[Job]:
        queue, group = self._queue, list[Job]()
        while queue and len(group) < _GROUP and not (group and (group[0].alone or queue[0].alone)):
            group.append(queue.popleft())
        return group

    def _attempt(self, jobs: list[Job]) -> None:
        """Commit the jobs together, and leave each its value or its error."""
        addresses = [address for job in jobs for address in job.addresses]
        try:
            with self._begin(jobs, addresses) as writer:
                now = self._clock.now(writer.head.time)
                commit = Commit(writer, now, self._catalogs.of(writer))
                commit.draft.load(addresses)
                for job in jobs:
                    _apply(job, commit)
                commit.flush()
        except Exception as error:
            for job in jobs:
                job.error = error
            if len(jobs) > 1 and not isinstance(error, Unavailable | Closed | OutcomeUnknown):
                for job in jobs:  # one may have sunk the rest, by filling the disk for example
                    self._attempt([job])
        else:
            if (logged := commit.logged) and (behind := writer.head.position - logged[-1].position):
                for entry in logged:  # other writers got to the log first
                    entry.position += behind
            self._committed(logged)

    def _begin(self, jobs: list[Job], addresses: list[bytes]) -> AbstractContextManager[Writer]:
        return self._backend.write()


def _apply(job: Job, commit: Commit) -> None:
    job.error = None
    try:
        if job.once is None:
            job.value = job.apply(commit)
        else:
            receipts.check(commit.draft.get(job.once.address), job.once)
            job.value = job.apply(commit)
            receipts.issue(commit.draft, job.once, job.value)
    except receipts.Repeat as repeat:
        job.value = repeat.result
    except (CruxError, Stale, Held) as error:
        if job.alone or isinstance(error, StorageError | Lost | Busy):
            raise
        job.error = error
