"""For tests: a clock to move by hand, and in `conformance` the suite that every store passes."""

from crux.testing.clock import ManualClock

__all__ = ["ManualClock"]
