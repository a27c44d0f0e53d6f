"""Tells a live query when what it read has changed: by any process's write, or by expiry."""

import heapq
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing, suppress

from crux.backends import Backend, Lost, Reader
from crux.clock import Clock
from crux.engine import log
from crux.engine.readset import ReadSet
from crux.errors import StorageError, Unavailable
from crux.worker import Worker

# Waking costs about 100 µs, so this keeps an idle watcher under 1% of a core.
POLL_SECONDS = 0.014


class Trigger:
    """Calls `wake` once, when `reads` no longer stands as it did at `position`."""

    __slots__ = ("position", "reads", "stems", "wake")

    def __init__(self, reads: ReadSet, position: int, wake: Callable[[], None]) -> None:
        self.reads = reads
        self.position = position
        self.wake: Callable[[], None] | None = wake  # dropped once it is disarmed
        self.stems = reads.stems()


class Triggers:
    """Matches changes to triggers at a cost that does not grow with the unrelated ones.

    A trigger is filed under its addresses, and under the stem that each of its spans lies within.
    `wake` runs under the lock, so it must be brief and must not come back here.
    """

    def __init__(self, backend: Backend, clock: Clock) -> None:
        self._backend = backend
        self._clock = clock
        self._lock = threading.Lock()
        self._armed: set[Trigger] = set()
        self._by_address: dict[bytes, set[Trigger]] = {}
        self._by_stem: dict[bytes, set[Trigger]] = {}
        self._stem_lengths: Counter[int] = Counter()
        self._deadlines: list[tuple[int, int, Trigger]] = []
        self._order = itertools.count()
        self._position = 0  # every change up to here has been matched
        self._furthest = 0  # and none beyond here
        self._polling = False
        self._closed = False
        self._worker = Worker("crux-live", self._poll)

    def arm(self, trigger: Trigger) -> None:
        reads = trigger.reads
        with self._lock:
            if self._closed:
                return trigger.wake() if trigger.wake else None
            if not self._armed:
                self._position = max(self._position, trigger.position)
                self._furthest = max(self._furthest, self._position)
            self._armed.add(trigger)
            for address in reads.addresses:
                self._by_address.setdefault(address, set()).add(trigger)
            for stem in trigger.stems:
                self._by_stem.setdefault(stem, set()).add(trigger)
                self._stem_lengths[len(stem)] += 1
            if reads.deadline is not None:
                if len(self._deadlines) > 2 * len(self._armed) + 64:
                    self._deadlines = sorted(d for d in self._deadlines if d[2] in self._armed)
                heapq.heappush(self._deadlines, (reads.deadline, next(self._order), trigger))
            late = self._furthest > trigger.position
            if not self._polling:
                self._polling = True
                self._worker.ring()
        if late:  # changes went by between the query's snapshot and now
            with suppress(Unavailable), closing(self._backend.snapshot()) as snapshot:
                if not reads.outdated(snapshot, trigger.position, 0):
                    return None
            with self._lock:
                self._fire([trigger])
        return None

    def disarm(self, trigger: Trigger) -> None:
        with self._lock:
            self._remove(trigger)

    def notify(self, entries: Iterable[log.Entry]) -> None:
        for entry in entries:
            with self._lock:
                if self._armed and entry.position > self._position:
                    self._fire([t for t in self._matching(entry) if t.position < entry.position])
                if entry.position - len(entry.kinds) <= self._position or not self._armed:
                    self._position = max(self._position, entry.position)
                self._furthest = max(self._furthest, entry.position)

    def catch_up(self, reader: Reader, now: int) -> None:
        """Fire every trigger that is out of date in this snapshot."""
        if self._armed:
            for entry in log.entries(reader, self._position):
                self.notify([entry])
                with self._lock:  # a RESET covers the gap before it
                    self._position = max(self._position, entry.position)
        self._expire(now)

    def close(self) -> None:
        self._worker.stop()
        with self._lock:
            self._closed = True
            self._fire(list(self._armed))

    def abandon(self) -> None:
        """In a forked child, send the inherited queries to arm themselves anew."""
        self._lock = threading.Lock()
        self._fire(list(self._armed))

    def _poll(self) -> float | None:
        if not self._armed:
            with self._lock:
                self._polling = bool(self._armed)
                return POLL_SECONDS if self._polling else None
        try:
            self._follow()
        except StorageError:  # each query's reader meets it too, and does not wait in vain
            with self._lock:
                self._fire(list(self._armed))
            raise
        return POLL_SECONDS

    def _follow(self) -> None:
        backend = self._backend
        if backend.news(self._worker.ring) and backend.head().position > self._position:
            with suppress(Lost), closing(backend.reserved_snapshot()) as snapshot:
                self.catch_up(snapshot, self._clock.now(snapshot.head.time))
        elif self._deadlines:
            self._expire(self._clock.now())

    def _expire(self, now: int) -> None:
        with self._lock:
            while self._deadlines and self._deadlines[0][0] <= now:
                self._fire([heapq.heappop(self._deadlines)[2]])

    def _matching(self, entry: log.Entry) -> set[Trigger]:
        found = {t for reset in entry.lineages() for t in self._armed if t.reads.is_reset_by(reset)}
        for address in entry.addresses:
            if address in self._by_address:
                found |= self._by_address[address]
            for length in self._stem_lengths:
                if candidates := self._by_stem.get(address[:length]):
                    found.update([t for t in candidates - found if t.reads.covers(address)])
        return found

    def _fire(self, triggers: list[Trigger]) -> None:
        for trigger in triggers:
            wake = trigger.wake
            if self._remove(trigger) and wake:
                wake()

    def _remove(self, trigger: Trigger) -> bool:
        if trigger not in self._armed:
            return False
        self._armed.remove(trigger)
        trigger.wake = None  # the heap of deadlines may hold the trigger for long yet
        for filed, names in (
            (self._by_address, trigger.reads.addresses),
            (self._by_stem, trigger.stems),
        ):
            for name in names:
                filed[name].remove(trigger)
                if not filed[name]:
                    del filed[name]
        for stem in trigger.stems:
            self._stem_lengths[len(stem)] -= 1
            if not self._stem_lengths[len(stem)]:
                del self._stem_lengths[len(stem)]
        return True
