"""Upkeep that a read found to be due, and could not do itself."""

from collections.abc import Callable, Hashable

from crux.errors import Closed
from crux.worker import Worker


class Chores:
    def __init__(self) -> None:
        self._due: dict[Hashable, Callable[[], None]] = {}
        self._worker = Worker("crux-chores", self._step)

    def add(self, name: Hashable, work: Callable[[], None]) -> None:
        """Do it soon, and once however often it is added meanwhile."""
        self._due[name] = work
        self._worker.ring()

    def close(self) -> None:
        self._due.clear()
        self._worker.stop()

    def _step(self) -> None:
        for name in list(self._due):
            try:
                if work := self._due.pop(name, None):
                    work()
            except Closed:
                return
