"""What a server counts. Counting is a few additions on the event loop, and takes no lock."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct, field

from crux.engine.local import LocalStore
from crux.errors import PermissionDenied
from crux.namespaces import Path
from crux.transports.keys import Key

if TYPE_CHECKING:
    from crux.transports.server.connection import Connection, Shared

FUNCTION = "devtools.metrics"
BOUNDS = tuple(round(m * 10.0**e, 7) for e in range(-5, 1) for m in (2.5, 5, 10))  # seconds
OTHER = "other"

_LISTED = 200


class Histogram(Struct):
    """How many took up to each of the bounds, and last, how many took longer."""

    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))
    seconds: float = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds


class Figures(Struct, frozen=True):
    """Totals since `started`, but for the store's `changes`; and gauges as they are `at`.

    `clock` is the store's time, by which documents expire, in epoch milliseconds.
    """

    at: float
    started: float
    bounds: tuple[float, ...]
    calls: dict[str, Histogram]
    errors: dict[str, int]
    rounds: Histogram
    updates: int
    changes: int
    clock: int
    connections: int
    subscriptions: int
    queries: int


class Client(Struct, frozen=True):
    address: str
    since: float
    key: str
    subscriptions: int
    calls: int


class Subscribed(Struct, frozen=True):
    """A live query. `seconds` is what all its runs took."""

    function: str
    namespace: Path | None
    subscribers: int
    runs: int
    seconds: float


class Activity(Struct, frozen=True):
    """The oldest connections, and the costliest queries."""

    connections: list[Client]
    queries: list[Subscribed]


class Metrics:
    """`shared` is set while the server has had a websocket."""

    def __init__(self, store: LocalStore) -> None:
        self.shared: Shared | None = None
        self.rounds = Histogram()
        self.updates = 0
        self._store = store
        self._started = time.time()
        self._calls: dict[str, Histogram] = defaultdict(Histogram)
        self._errors = Counter[str]()
        self._clients: dict[Connection, tuple[str, float]] = {}

    @contextmanager
    def listed(self, connection: "Connection", peer: tuple[str, int] | None) -> Iterator[None]:
        self._clients[connection] = ":".join(map(str, peer or ())), time.time()
        try:
            yield
        finally:
            del self._clients[connection]

    def called(self, function: str, started: float) -> None:
        """Count a call that has been answered. `started` is by `perf_counter`."""
        self._calls[function].add(time.perf_counter() - started)

    def failed(self, function: str, started: float, code: str) -> None:
        """A refused call may name anything, so only a name that has worked is kept."""
        self._errors[code] += 1
        self.called(function if function in self._calls else OTHER, started)

    def read(self, key: Key) -> Figures:
        if not (key.admin or FUNCTION in key.functions):
            raise PermissionDenied(f"metrics take an admin key, or one that lists {FUNCTION}")
        shared = self.shared
        queries = shared.broadcaster.queries() if shared else []
        calls = {name: _copy(each) for name, each in sorted(self._calls.copy().items())}
        return Figures(
            *(time.time(), self._started, BOUNDS, calls, dict(self._errors), _copy(self.rounds)),
            self.updates,
            changes=(head := self._store.backend.head()).position,
            clock=self._store.clock.now(head.time),
            connections=len(self._clients),
            subscriptions=sum(len(query.listeners) for query in queries),
            queries=len(queries),
        )

    def activity(self, key: Key) -> Activity:
        if not key.admin:
            raise PermissionDenied("the list of connections takes an admin key")
        if (shared := self.shared) is None:
            return Activity([], [])
        oldest = list(self._clients.copy().items())[:_LISTED]
        queries = sorted(shared.broadcaster.queries(), key=lambda query: -query.cost[1])
        subscribed = [
            Subscribed(q.name, getattr(q.bound, "path", None), len(q.listeners), *q.cost)
            for q in queries[:_LISTED]
        ]
        return Activity([Client(at, since, *c.load()) for c, (at, since) in oldest], subscribed)


def _copy(histogram: Histogram) -> Histogram:
    return Histogram(histogram.counts.copy(), histogram.seconds)
