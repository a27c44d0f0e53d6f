"""One run: its size, its scratch folder, and the interleaving of sides."""

import gc
import shutil
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from benchmarks.figures import CRUX, Figures, Line, Unit

PEERS = ["langgraph", "diskcache", "redis", "apsw", "postgresql", "triplit", "websockets"]
PEERS += ["chroma", "lancedb", "sqlite-vec", "fts5", "gptcache"]

T = TypeVar("T")

Trial = Callable[[], float]  # plays one round and returns its figure
Side = Callable[[], Trial]  # sets a system up, untimed
Row = Callable[["Run"], list[Line]]


class Unavailable(Exception):
    """A peer is not installed. The message says how to get it."""


class WrongResult(Exception):
    """A system answered wrongly, so its time means nothing."""


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise WrongResult(f"wanted {wanted!r:.200}, found {found!r:.200}")


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    rows: Sequence[Row]
    grid: bool = False  # a column for each side, and no targets

    def choose(self, names: Sequence[str]) -> list[Row]:
        everything = not names or self.name in names
        return [row for row in self.rows if everything or row.__name__ in names]


@dataclass(eq=False)  # so that what is built for a run can be cached by it
class Run:
    """`texts`, `conversations` and `pairs` are the paths of data sets, where they were given."""

    scratch: Path
    size: float
    rounds: int
    systems: Sequence[str]
    texts: Path | None
    conversations: Path | None
    pairs: Path | None

    def __post_init__(self) -> None:
        self.failed = False
        self.notes: dict[str, None] = {}  # an ordered set
        self.versions: dict[str, str] = {}
        # A multiple of 5,000 gives every 1% group whole pages of 50.
        self.documents = 5_000 * self.scaled(20)
        self.subscribers = self.scaled(1_000)
        self.seconds = max(0.03, 0.3 * min(self.size, 1))  # of one side's round
        self._cleanup = ExitStack()
        self.scratch.chmod(0o711)  # PostgreSQL refuses to run as root, so another user must get in

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.size))

    def enter(self, resource: AbstractContextManager[T]) -> T:
        """Hold `resource` until the current row ends."""
        return self._cleanup.enter_context(resource)

    def defer(self, close: Callable[[], object]) -> None:
        self._cleanup.callback(close)

    def folder(self) -> Path:
        """An empty folder that lasts until the current row ends."""
        path = Path(tempfile.mkdtemp(dir=self.scratch))
        self.defer(lambda: shutil.rmtree(path))
        return path

    def wants(self, side: str) -> bool:
        """A side's first word names its system; any other side is a variant of Crux."""
        system = side.split()[0].lower()
        return system in self.systems or (system not in PEERS and "crux" in self.systems)

    def measure(self, row: Row) -> list[Line]:
        started = time.monotonic()
        progress(row.__name__)
        lines = [Line(row.__name__, Unit.TIME, {CRUX: "failed"})]
        with self._reporting(row.__name__, {}), self._cleanup:
            lines = row(self)
        gc.unfreeze()
        progress(f"  took {time.monotonic() - started:.0f} s")
        return [line for line in lines if line.figures]

    def compare(self, sides: Mapping[str, Side], rounds: int | None = None) -> Figures:
        """Each side's median over interleaved rounds, after one round of warm-up.

        The order rotates, so that no side always inherits the same neighbour's leftovers.
        With `rounds=0` the first round is the only one, for figures that are not timings.
        """
        figures: Figures = {name: "failed" for name in sides if self.wants(name)}
        trials: dict[str, Trial] = {}
        for name in figures:
            with self._reporting(name, figures):
                trials[name] = sides[name]()
        # The collector stays on, but no side pays for walking the others' objects.
        gc.collect()
        gc.freeze()
        samples: dict[str, list[float]] = {name: [] for name in trials}
        for turn in range(1 + (self.rounds if rounds is None else rounds)):
            names = list(samples)
            first = turn % max(1, len(names))
            for name in names[first:] + names[:first]:
                so_far = samples.pop(name)  # a side that fails stays out
                with self._reporting(name, figures):
                    samples[name] = [*so_far, trials[name]()]
            samples = {name: samples[name] for name in names if name in samples}
        for name, taken in samples.items():
            counted = taken[1:] or taken
            figures[name] = statistics.median(counted)
            progress(f"  {name}: {' '.join(f'{sample:.3g}' for sample in counted)}")
        return figures

    @contextmanager
    def _reporting(self, name: str, figures: Figures) -> Iterator[None]:
        """One side's trouble is reported, and does not cost the rest of the run."""
        try:
            yield
        except Unavailable as error:
            figures[name] = "not measured"
            self.notes[f"{name} was not measured: {error}"] = None
        except Exception as error:
            traceback.print_exc()
            self.failed = True
            self.notes[f"{name} failed: {error!r:.300}"] = None
