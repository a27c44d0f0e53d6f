"""Bookkeeping writes that nobody waits for, gathered into one transaction."""

import threading
from collections import deque
from typing import TYPE_CHECKING

from crux import limits
from crux.errors import CruxError
from crux.worker import Worker

if TYPE_CHECKING:
    from crux.session import Function, Root, Transaction

_GATHER_SECONDS = 0.25
_PER_TRANSACTION = 256


class Deferred:
    def __init__(self, root: "Root") -> None:
        self._root = root
        self._queue: deque[Function] = deque(maxlen=limits.DEFERRED)  # the oldest give way
        self._flushing = threading.RLock()
        self._due = False
        self._worker = Worker("crux-deferred", self._step)

    def add(self, function: "Function") -> None:
        self._queue.append(function)
        if not self._due:
            self._worker.ring()

    def flush(self) -> None:
        with self._flushing:
            waiting = len(self._queue)  # and no more: a deferred function may defer another
            while (count := min(waiting, _PER_TRANSACTION)) > 0:
                waiting -= count
                self._commit([self._queue.popleft() for _ in range(count)])

    def close(self) -> None:
        self._worker.stop()
        self.flush()

    def _step(self) -> float | None:
        self._due = not self._due and bool(self._queue)
        if self._due:
            return _GATHER_SECONDS
        self.flush()
        return None

    def _commit(self, functions: "list[Function]") -> None:
        def run_all(transaction: "Transaction") -> list[Exception]:
            failures = []
            for function in functions:
                try:
                    transaction.transact(function, writable=True)
                except Exception as error:
                    failures.append(error)
            return failures

        try:
            failures = self._root.transact(run_all, writable=True)
        except CruxError as error:
            failures = [error]
        if failures:
            import logging

            logging.getLogger("crux").warning("deferred work was dropped", exc_info=failures[0])
