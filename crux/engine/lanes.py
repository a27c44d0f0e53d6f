"""Commits to a shared backend, where a long or blocked write must not hold up unrelated ones.

Such a write moves to a slow lane, with a thread of its own. Later writes to the same namespaces
follow it there, and so stay in order.
"""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager

from crux import limits
from crux.backends import RETRIES, Busy, Locks, Lost, SharedBackend, Writer
from crux.clock import Clock
from crux.engine import log, scopes
from crux.engine.catalog import Catalogs
from crux.engine.commit import Held
from crux.engine.committer import Committer, Job
from crux.errors import CruxError

_PATIENCE_SECONDS = 0.05
_LONGEST_TURN_SECONDS = 2.0
_LONG = 1000  # documents


class _Moved(Held):
    """The write is for the slow lane."""


class _Lane(Committer):
    _backend: SharedBackend
    _patience = _PATIENCE_SECONDS

    def _begin(self, jobs: list[Job], addresses: list[bytes]) -> AbstractContextManager[Writer]:
        locks = scopes.joined([job.locks for job in jobs])
        return self._backend.write(locks, addresses, self._patience)

    def _try(self, jobs: list[Job], patience: float) -> bool:
        """False if another writer has kept their locks for all that time."""
        for _ in range(RETRIES):
            self._patience = patience
            Committer._attempt(self, jobs)
            if not all(type(job.error) is Lost for job in jobs):
                break
        return not all(type(job.error) is Busy for job in jobs)


class _SlowLane(_Lane):
    backlog: "_Backlog"

    def _attempt(self, jobs: list[Job]) -> None:
        # In turns, since others queue behind one who waits. Those grow, so that it gets through.
        turn, deadline = _PATIENCE_SECONDS, time.monotonic() + limits.LOCK_SECONDS
        while not self._try(jobs, turn) and time.monotonic() < deadline:
            time.sleep(random.uniform(0, turn))
            turn = min(1.5 * turn, _LONGEST_TURN_SECONDS)
        for job in jobs:
            if not isinstance(job.error, Held):
                self.backlog.remove(job)


class Lanes(_Lane):
    def __init__(
        self,
        backend: SharedBackend,
        clock: Clock,
        catalogs: Catalogs,
        committed: Callable[[list[log.Entry]], None],
    ) -> None:
        super().__init__(backend, clock, catalogs, committed)
        self._slow = _SlowLane(backend, clock, catalogs, committed)
        self._backlog = self._slow.backlog = _Backlog()

    def close(self) -> None:
        super().close()
        self._slow.close()

    def _attempt(self, jobs: list[Job], patience: float = _PATIENCE_SECONDS) -> None:
        quick = []
        for job in jobs:
            if _is_long(job) or self._backlog.is_ahead_of(job):
                self._move(job)
            else:
                quick.append(job)
        if not quick or self._try(quick, patience):
            return
        if len(quick) == 1:
            self._move(quick[0])
        else:  # find those that are blocked
            self._attempt(quick[: len(quick) // 2], 0)
            self._attempt(quick[len(quick) // 2 :], 0)

    def _hold(self, job: Job) -> bool:
        if type(job.error) is not _Moved:
            return super()._hold(job)
        try:
            self._slow.submit(job)
        except CruxError as error:
            self._backlog.remove(job)
            job.error = error
            return False
        return True

    def _move(self, job: Job) -> None:
        job.error = _Moved()
        if job.scope:  # the rest is upkeep, which no write need stay in order with
            self._backlog.add(job)


class _Backlog:
    """The locks that the slow lane's jobs are going to take."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: dict[Job, Locks] = {}
        self._wanted = Counter[tuple[bytes, bool]]()

    def add(self, job: Job) -> None:
        with self._lock:
            if job not in self._jobs:
                self._jobs[job] = job.locks
                self._wanted.update(job.locks.items())

    def remove(self, job: Job) -> None:
        with self._lock:
            for lock in self._jobs.pop(job, {}).items():
                self._wanted[lock] -= 1
                if not self._wanted[lock]:
                    del self._wanted[lock]

    def is_ahead_of(self, job: Job) -> bool:
        wanted = self._wanted
        return bool(wanted) and (
            job in self._jobs
            or any(
                (n, True) in wanted or (alone and (n, False) in wanted)
                for n, alone in job.locks.items()
            )
        )


def _is_long(job: Job) -> bool:
    return job.scope is None or bool(job.scope.subtrees) or len(job.scope.writes) > _LONG
