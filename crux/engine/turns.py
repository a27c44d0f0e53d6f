"""The queue for this process's transactions that have lost a race, so that they stop racing."""

import threading
import time
from collections.abc import Iterable

from crux.engine.readset import ReadSet


class Turn:
    def __init__(self) -> None:
        self.wanted = ReadSet()
        self.over = threading.Event()
        self.patience = 0.0  # how long others wait for it, once it is first in line
        self.deadline = float("inf")


class Turns:
    """Only an economy: stored claims are what guarantees progress, and these save most of them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._line: list[Turn] = []

    def wait(self, turn: Turn) -> None:
        """Join the line, and return when nobody ahead wants the same documents."""
        with self._lock:
            if turn not in self._line:
                self._line.append(turn)
            ahead = self._line[: self._line.index(turn)]
        for other in reversed(ahead):  # the nearest first, so that each wakes only its follower
            if not other.over.is_set() and other.wanted.overlaps(turn.wanted):
                while (left := other.deadline - time.monotonic()) > 0:
                    if other.over.wait(min(left, other.patience)):
                        break
        turn.deadline = time.monotonic() + turn.patience

    def taken(self, addresses: Iterable[bytes]) -> bool:
        """Whether a newcomer that wrote these would go before somebody who is waiting."""
        now = time.monotonic()
        return any(
            turn.deadline > now and any(map(turn.wanted.covers, addresses))
            for turn in self._line.copy()
        )

    def leave(self, turn: Turn) -> None:
        with self._lock:
            self._line.remove(turn)
        turn.over.set()
