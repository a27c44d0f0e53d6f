"""Gathers lookups, so that a thousand of them cost one deferred write and not a thousand."""

import threading
from collections import Counter
from functools import partial

from crux import CruxStore, forks
from crux.blocks.cache import entries
from crux.blocks.cache.lookup import Match

_RECORDS = 250  # in a batch; this also bounds one that is never written, as with a read-only key


class _Batch:
    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self.hits: dict[str, int] = {}
        self.writer: object = None  # once it has one, nothing more is added


class Tally:
    def __init__(self) -> None:
        self.after_fork(child=True)
        forks.attend(self)

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, child: bool) -> None:
        if child:  # what is waiting is the parent's to write
            self._lock = threading.Lock()
            self._batch = _Batch()

    def add(self, store: CruxStore, match: Match | None) -> None:
        with self._lock:
            if self._batch.writer or len(self._batch.hits) == _RECORDS:
                self._batch = _Batch()
            batch = self._batch
            batch.outcomes[("exact" if match.hit.exact else "similar") if match else "miss"] += 1
            if match:
                batch.hits[match.record] = batch.hits.pop(match.record, 0) + 1
        # Every lookup defers, since none can tell whether an earlier one's function was dropped.
        store.defer(partial(self._write, batch, object()))

    def _write(self, batch: _Batch, caller: object, tx: CruxStore) -> None:
        """The first to run writes the batch, and does so again if its transaction runs again."""
        with self._lock:
            batch.writer = batch.writer or caller
        if batch.writer is caller:
            entries.count_lookups(tx, batch.outcomes, batch.hits)
