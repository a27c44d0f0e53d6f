"""The one source of time."""

import time
from collections.abc import Callable


class Clock:
    """Epoch milliseconds that never run backwards, so that nothing expired comes back to life.

    While the system clock is behind a time already seen, this one keeps ticking from that time.
    A replaced source, as in tests, stands still instead.
    """

    def __init__(self, source: Callable[[], float] | None = None) -> None:
        self._source = source or time.time
        self._ticks: Callable[[], int] = time.monotonic_ns if source is None else lambda: 0
        self._offset = -(2**80)

    def now(self, at_least: int = 0) -> int:
        """The time. `at_least` is that of the last commit, which another process may have made."""
        # Ticks are read second, so that a pause between the two cannot push the clock ahead.
        wall = max(round(self._source() * 1e6), at_least * 1000) * 1000
        ticks = self._ticks()
        if wall - ticks > self._offset:
            self._offset = wall - ticks
        return (ticks + self._offset) // 1_000_000
