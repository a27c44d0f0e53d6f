"""For tests: a clock to move by hand, an embedder, and in `conformance` the stores' suite."""

from crux.testing.clock import ManualClock
from crux.testing.embedder import WordEmbedder

__all__ = ["ManualClock", "WordEmbedder"]
