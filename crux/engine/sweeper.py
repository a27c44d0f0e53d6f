"""Sweeps in the background, when there is something to sweep."""

import os
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from crux.engine import upkeep
from crux.engine.commit import Commit
from crux.engine.scopes import Scope
from crux.errors import CruxError
from crux.namespaces import Namespace
from crux.worker import Worker

if TYPE_CHECKING:
    from crux.engine.local import LocalStore

# Who sweeps a shared store, and until when. It has no deadline and is not logged, since either
# would make another sweep due.
LEASE = Namespace.system("leases").address("sweep")

_LEASE_TURNS = 3


class Sweeper:
    """Of the processes that share a database, one sweeps, until it closes or its lease runs out."""

    def __init__(self, store: "LocalStore", every: float | None, history: int) -> None:
        self._store = store
        self._every = every
        self._history = history
        self._name = os.urandom(8)
        self._leased = False
        self._worker = Worker("crux-sweep", self._step)

    def start(self) -> None:
        if self._every:
            self._worker.start(self._every)

    def ring(self) -> None:
        if self._every:
            self._worker.ring()

    def sweep(self) -> int:
        return upkeep.sweep(self._store.run_alone, self._history)

    def close(self, *, last_sweep: bool) -> None:
        self._worker.stop()
        with suppress(CruxError):
            if self._every and last_sweep:
                self._step()
            if self._leased:
                self._renew(0)

    def _step(self) -> float | None:
        assert self._every
        store = self._store
        snapshot = store.backend.snapshot()  # before any lock, so that an idle store stays idle
        try:
            now, horizon = store.clock.now(snapshot.head.time), snapshot.head.position
            if store.shared and not self._is_free(snapshot.get([LEASE]).get(LEASE), now):
                return self._every
            due = bool(snapshot.expired(now, 1)) or any(
                position <= horizon - self._history for position, _ in snapshot.log(0, 1)
            )
        finally:
            snapshot.close()
        if due and (not store.shared or self._renew(_LEASE_TURNS * self._every)):
            self.sweep()
        with suppress(CruxError):  # the trash waits for a process that has the bucket
            store.blobs.empty_trash()
        return self._every

    def _renew(self, seconds: float) -> bool:
        self._leased = bool(self._store.run_alone(partial(self._lease, seconds), Scope([LEASE])))
        return self._leased

    def _lease(self, seconds: float, commit: Commit) -> bool:
        if free := self._is_free(commit.writer.get([LEASE]).get(LEASE), commit.now):
            until = commit.now + round(seconds * 1000)
            commit.writer.put([(LEASE, None, self._name + until.to_bytes(8))])
        return free

    def _is_free(self, lease: bytes | None, now: int) -> bool:
        return lease is None or lease[:8] == self._name or int.from_bytes(lease[8:]) <= now
