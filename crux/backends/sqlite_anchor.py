"""Spares a run of point reads their two lock calls, which are two fifths of each one's time.

SQLite asks the system for a read lock only if no other connection of the process holds it. So while
reads are frequent and nobody writes, an idle snapshot holds it. No read uses that snapshot.
"""

from collections.abc import Callable

from crux import forks
from crux.backends import Head, Snapshot
from crux.errors import CruxError
from crux.worker import Worker

BUSY_READS = 256

_HOLD_SECONDS = 0.02  # short, since a checkpoint cannot get past a snapshot
_REST_SECONDS = 0.5  # after a write


class Anchor:
    """Count point reads in `reads`, and call `hold` when they come to BUSY_READS."""

    def __init__(self, snapshot: Callable[[], Snapshot]) -> None:
        self.reads = 0
        self._snapshot = snapshot
        self._held: Snapshot | None = None
        self._worker = Worker("crux-anchor", self._renew)
        self._active = False
        forks.attend(self)

    def hold(self) -> None:
        if not self._active:
            self._active = True
            self._worker.ring()

    def close(self) -> None:
        self._worker.stop()
        self._release()

    def before_fork(self) -> None:
        pass  # the pool waits for the snapshot, which is given back within _HOLD_SECONDS

    def after_fork(self, *, child: bool) -> None:
        if child:
            self.reads, self._active = 0, False
            self._worker = Worker("crux-anchor", self._renew)

    def _renew(self) -> float | None:
        before, busy, self.reads = self._release(), self.reads >= BUSY_READS, 0
        if not busy:
            self._active = False
            return None
        try:
            self._held = self._snapshot()
        except CruxError:  # the reads themselves report it
            return _REST_SECONDS
        if before in (None, self._held.head):
            return _HOLD_SECONDS
        self._release()
        return _REST_SECONDS

    def _release(self) -> Head | None:
        """Let go, and give the state that was held."""
        held, self._held = self._held, None
        if held:
            held.close()
        return held.head if held else None
