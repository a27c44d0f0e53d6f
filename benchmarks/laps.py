"""Times a block: a lap does each of its operations once, and checks it."""

import asyncio
import inspect
from collections.abc import Callable, Collection, Coroutine
from contextlib import closing
from functools import cache, partial
from time import perf_counter
from typing import Any

import crux
from benchmarks import servers
from benchmarks.figures import CRUX, Line, Within, duration
from benchmarks.run import Run, Trial

LAPS = 40  # in a round
FEW, PAGEFUL = "10 items", "1,000 items"


class Stopwatch:
    """Times one of a lap's operations, by the method or by its twin. The rest go untimed."""

    def __init__(self, work: str, twins: bool) -> None:
        self.work, self.twins = work, twins
        self.seconds, self.calls = 0.0, 0

    async def __call__(self, work: str, target: Any, method: str, *args: Any, **kw: Any) -> Any:
        call = getattr(target, f"a{method}" if self.twins else method)
        started = perf_counter()
        result = call(*args, **kw)
        result = await result if inspect.isawaitable(result) else result
        if work == self.work:
            self.seconds += perf_counter() - started
            self.calls += 1
        return result


Lap = Callable[[Stopwatch], Coroutine[Any, Any, None]]  # does each operation, and checks it
Course = Callable[[crux.CruxStore, int], Lap]  # fills a store with so many items


def fill(store: crux.CruxStore, count: int, make: Callable[[crux.CruxStore, int], object]) -> None:
    for first in range(0, count, 40):
        numbers = range(first, min(first + 40, count))
        store.mutate(lambda tx: [make(tx, number) for number in numbers])  # noqa: B023


def _trial(lap: Lap, work: str, laps: int, twins: bool = False) -> Trial:
    async def round() -> float:
        timed = Stopwatch(work, twins)
        for _ in range(laps):
            await lap(timed)
        return timed.seconds / timed.calls

    return lambda: asyncio.run(round())


def _on_file(run: Run) -> crux.CruxStore:
    return run.enter(closing(crux.open(run.folder() / "store.db")))


def growth(run: Run, course: Course, name: str, works: list[str], laps: int = LAPS) -> list[Line]:
    sizes = {CRUX: max(10, run.scaled(100_000)), FEW: 10, PAGEFUL: 1_000}

    @cache
    def filled(side: str) -> Lap:
        return course(_on_file(run), sizes[side])

    def line(work: str) -> Line:
        # A context shows a bounded number of items, but with 10 in all it has fewer to show.
        base = PAGEFUL if work == "context" else FEW
        sides = {s: lambda s=s: _trial(filled(s), work, laps) for s in (CRUX, FEW, base)}
        return duration(f"{name}: {work}", run.compare(sides), Within(2, base))

    return list(map(line, works))


def by_interface(
    run: Run,
    courses: list[tuple[str, Course, list[str]]],
    long: Collection[Course] = (),
    key: dict[str, Any] | None = None,
) -> list[Line]:
    """Each course's operations among 100 items. Those with `long` laps get fewer.

    With `key`, the client has a key of that scope, and a course has the whole store.
    """

    @cache
    def opened(interface: str) -> crux.CruxStore:
        if interface != "websocket":
            return _on_file(run)
        server = servers.crux(run)
        admin = run.enter(closing(crux.open(server.url("ws"), key=server.secret)))
        if key is None:
            return admin
        secret = crux.Keys(admin).create("benchmark", **key)[1]
        return run.enter(closing(crux.open(server.url("ws"), key=secret)))

    @cache
    def filled(course: Course, interface: str) -> Lap:
        return course(opened(interface).namespace(*() if key else [course.__name__]), 100)

    def side(course: Course, work: str, interface: str) -> Trial:
        laps = 3 if course in long else 15
        return _trial(filled(course, interface), work, laps, twins=interface == "async")

    def line(name: str, course: Course, work: str) -> Line:
        sides = {way: partial(side, course, work, way) for way in ("sync", "async", "websocket")}
        return duration(f"{name}: {work}", run.compare(sides, rounds=min(3, run.rounds)))

    return [line(name, course, work) for name, course, works in courses for work in works]
