"""Group commit: writes that arrive while the disk is busy share the next sync."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from crux import limits
from crux.backends import Backend
from crux.clock import Clock
from crux.engine import log, receipts
from crux.engine.catalog import Catalogs
from crux.engine.commit import Commit, Held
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

    `apply` must raise before it changes anything, unless the job is `alone` in its commit.
    """

    __slots__ = ("addresses", "alone", "apply", "once")

    def __init__(
        self,
        apply: Callable[[Commit], Any],
        addresses: Sequence[bytes] = (),
        *,
        once: receipts.Once | None = None,
        alone: bool = False,
        awaited: bool = False,
    ) -> None:
        Pending.__init__(self, awaited=awaited)
        self.apply = apply
        self.addresses = addresses if once is None else [*addresses, once.address]
        self.once = once
        self.alone = alone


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
        self._worker = Worker("crux-commit", self._drain)
        self.turn = threading.Lock()

    def run(self, job: Job) -> Any:
        """Commit a job and wait. With nobody ahead, this thread does the work itself."""
        if self._queue or self._closed or not self.turn.acquire(blocking=False):
            self.submit(job)
        else:
            try:
                self._commit([job])
            finally:
                self.turn.release()
            if self._held:
                self._worker.ring()
        return job.wait()

    def submit(self, job: Job) -> None:
        if self._closed:
            raise Closed("the store is closed")
        if len(self._queue) >= limits.QUEUED_WRITES:
            raise LimitExceeded(f"{limits.QUEUED_WRITES:,} writes are waiting; use set_many")
        self._queue.append(job)
        self._worker.ring()
        if self._closed:  # close() may have emptied the queue just before
            self.close()

    def close(self) -> None:
        """Finish the writes that were accepted."""
        self._closed = True
        self._worker.stop()
        self._drain()
        with self.turn:
            held, self._held = self._held, []
            self._fail(held, Closed("the store was closed while the write waited for its turn"))

    def _drain(self) -> float | None:
        with self.turn:
            self._queue.extendleft(reversed(self._held))
            self._held = []
        while self._queue:
            with self.turn:
                self._commit(self._next_group())
        return _HELD_PAUSE_SECONDS if self._held else None

    def _next_group(self) -> list[Job]:
        queue, group = self._queue, list[Job]()
        while queue and len(group) < _GROUP and not (group and (group[0].alone or queue[0].alone)):
            group.append(queue.popleft())
        return group

    def _commit(self, jobs: list[Job]) -> None:
        try:
            with self._backend.write() as writer:
                commit = Commit(
                    writer, self._clock.now(writer.head.time), self._catalogs.of(writer)
                )
                commit.draft.load([address for job in jobs for address in job.addresses])
                for job in jobs:
                    _attempt(job, commit)
                commit.flush()
        except Exception as error:
            if len(jobs) == 1 or isinstance(error, Unavailable | Closed):
                self._fail(jobs, error)
            else:  # one job may have sunk the group, by filling the disk for example
                for job in jobs:
                    self._commit([job])
            return
        except BaseException:
            self._fail(jobs, OutcomeUnknown("the commit was interrupted"))
            raise
        self._committed(commit.logged)
        if held := [job for job in jobs if isinstance(job.error, Held)]:
            self._held += held
            jobs = [job for job in jobs if not isinstance(job.error, Held)]
        deliver(jobs)

    @staticmethod
    def _fail(jobs: list[Job], error: Exception) -> None:
        for job in jobs:
            job.error = error
        deliver(jobs)


def _attempt(job: Job, commit: Commit) -> None:
    job.error = None
    try:
        if job.once:
            receipts.check(commit.draft.get(job.once.address), job.once)
        job.value = job.apply(commit)
        if job.once:
            receipts.issue(commit.draft, job.once, job.value)
    except receipts.Repeat as repeat:
        job.value = repeat.result
    except (CruxError, Stale, Held) as error:
        if job.alone or isinstance(error, StorageError):
            raise
        job.error = error
