"""Tasks, plans, flows and streams: each operation at two sizes, and through each interface."""

import asyncio
import inspect
import itertools
from collections.abc import Callable, Coroutine
from contextlib import closing
from functools import cache, partial
from time import perf_counter
from typing import Any

import crux
from benchmarks import servers
from benchmarks.figures import CRUX, Line, Within, duration
from benchmarks.run import Run, Table, Trial, expect
from crux.blocks import Flow, Plan, Stream, Tasks

DAY = 86_400
LAPS = 40  # in a round
STEPS = 10
TOKENS = 1_000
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


def _fill(store: crux.CruxStore, count: int, make: Callable[[crux.CruxStore, int], object]) -> None:
    for first in range(0, count, 40):
        numbers = range(first, min(first + 40, count))
        store.mutate(lambda tx: [make(tx, number) for number in numbers])  # noqa: B023


def _tasks(store: crux.CruxStore, size: int) -> Lap:
    def make(tx: crux.CruxStore, number: int) -> None:
        tasks = Tasks(tx, lease=DAY)
        if number % 4 < 2:
            claim = tasks.claim("busy", id=f"t{number + 1}")
            if number % 4:
                tasks.complete(claim.ticket)

    tasks = Tasks(store)
    for first in range(0, size, 4_000):
        tasks.add_many(
            {
                "title": f"Task {n}",
                "depends_on": [f"t{n - 1}"] if n % 4 == 2 else [],
                "assignee": "another" if n % 4 == 3 else None,
            }
            for n in range(first, min(first + 4_000, size))
        )
    _fill(store, size, make)

    async def lap(timed: Stopwatch) -> None:
        id = (await timed("add", tasks, "add", "One more")).id
        claim = await timed("claim", tasks, "claim", "me")
        expect(claim.task.id, id)
        expect((await timed("renew", tasks, "renew", claim.ticket)).state, "in_progress")
        await timed("complete", tasks, "complete", claim.ticket, {"n": 1})
        expect((await timed("get", tasks, "get", id)).result, {"n": 1})
        tasks.delete(id)
        expect((await timed("counts", tasks, "counts")).total, size)
        expect(len(await timed("page", tasks, "list", "completed", limit=2)), 2)
        expect("t1 [in_progress]" in (await timed("context", tasks, "context")).text, True)

    return lap


def _plan(store: crux.CruxStore, size: int) -> Lap:
    steps = [f"Step {n}" for n in range(10)]
    _fill(store, size, lambda tx, number: Plan(tx).set(f"Goal {number}", steps))
    plan, versions = Plan(store), itertools.count(size + 1)

    async def lap(timed: Stopwatch) -> None:
        version = next(versions)
        expect((await timed("set", plan, "set", f"Aim {version}", steps)).version, version)
        expect((await timed("get", plan, "get")).goal, f"Aim {version}")

    return lap


def _approval(run: Any) -> Any:
    return run.receive("approval", timeout=DAY, suspend=True).payload


def _runs(store: crux.CruxStore, size: int) -> Lap:
    _fill(store, size, lambda tx, n: Flow(tx).run(f"r{n}", id if n % 2 else _approval))
    flow = Flow(store)

    async def lap(timed: Stopwatch) -> None:
        expect((await timed("start and suspend", flow, "run", "x", _approval)).state, "suspended")
        await timed("signal", flow, "signal", "x", "approval", "yes")
        expect((await timed("get", flow, "get", "x")).state, "ready")
        expect((await timed("resume and complete", flow, "resume", _approval)).result, "yes")
        flow.delete("x")

    return lap


def _steps(store: crux.CruxStore, size: int) -> Lap:
    """A lap takes a run up again, and adds steps. A short run is made afresh, to stay short."""

    def prepare(tx: crux.CruxStore, count: int) -> None:
        def function(run: Any) -> None:
            for n in range(count):
                run.step(f"old {n}", int, n)
            run.sleep(DAY, suspend=True)

        Flow(tx, lease=DAY).run("r", function)

    flow, names = Flow(store), itertools.count()
    for count in *range(50_000, size, 50_000), size:
        store.mutate(partial(prepare, count=count))

    async def double(n: int) -> int:
        return 2 * n

    async def lap(timed: Stopwatch) -> None:
        async def function(run: Any) -> None:
            for n in itertools.islice(names, STEPS):
                work = double if timed.twins else partial(int.__mul__, 2)
                expect(await timed("step", run, "step", f"new {n}", work, n), 2 * n)
            run.sleep(DAY, suspend=True)

        if size <= 1_000:
            flow.delete("r")
            store.mutate(partial(prepare, count=size))
        expect((await flow.arun("r", function)).state, "suspended")

    return lap


def _stream(store: crux.CruxStore, size: int) -> Lap:
    stream, chunk = Stream(store, lease=DAY), "twenty characters.. "
    ticket = stream.start()
    _fill(store, size, lambda tx, _: stream.within(tx).append(ticket, chunk))

    async def lap(timed: Stopwatch) -> None:
        length = (await timed("append", stream, "append", ticket, chunk)).length
        expect((await timed("status", stream, "status")).length, length)
        expect((await timed("read the end", stream, "read", length - 100)).text, chunk * 5)

    return lap


def _tokens(store: crux.CruxStore, size: int) -> Lap:
    async def lap(timed: Stopwatch) -> None:
        (stream := Stream(store, id="tokens")).clear()
        async with stream.writer() as writer:
            for _ in range(TOKENS):
                await timed("token", writer, "append", "word ")
        expect(stream.read().text, "word " * TOKENS)

    return lap


def _trial(lap: Lap, work: str, laps: int, twins: bool = False) -> Trial:
    async def round() -> float:
        timed = Stopwatch(work, twins)
        for _ in range(laps):
            await lap(timed)
        return timed.seconds / timed.calls

    return lambda: asyncio.run(round())


def _on_file(run: Run) -> crux.CruxStore:
    return run.enter(closing(crux.open(run.folder() / "store.db")))


def _growth(run: Run, course: Course, name: str, works: list[str], laps: int = LAPS) -> list[Line]:
    sizes = {CRUX: max(10, run.scaled(100_000)), FEW: 10, PAGEFUL: 1_000}

    @cache
    def filled(side: str) -> Lap:
        return course(_on_file(run), sizes[side])

    def line(work: str) -> Line:
        # A context shows up to 20 tasks of a state, so with 10 in all it has less to show.
        base = PAGEFUL if work == "context" else FEW
        sides = {s: lambda s=s: _trial(filled(s), work, laps) for s in (CRUX, FEW, base)}
        return duration(f"{name}: {work}", run.compare(sides), Within(2, base))

    return list(map(line, works))


_TASKS = ["add", "claim", "renew", "complete", "get", "counts", "page", "context"]
_PLAN = ["set", "get"]
_RUNS = ["start and suspend", "signal", "resume and complete", "get"]
_STREAM = ["append", "status", "read the end"]


def task_list(run: Run) -> list[Line]:
    """Mean time of a call on a file, among 100,000 tasks and among 10.

    A quarter each are held, completed, blocked and another's, all ahead of the one to be claimed.
    The page is of two. The context is held to that of 1,000 tasks, which shows as many.
    """
    return _growth(run, _tasks, "tasks", _TASKS, laps=20)


def plan_versions(run: Run) -> list[Line]:
    """A plan of ten steps, from 100,000 versions and from 10. Each `set` adds one."""
    return _growth(run, _plan, "plan", _PLAN, laps=10)


def flow_runs(run: Run) -> list[Line]:
    """One more run among 100,000 and among 10, half completed and half suspended with a timeout."""
    return _growth(run, _runs, "flow", _RUNS)


def flow_steps(run: Run) -> list[Line]:
    """A new step in a run that has 100,000 and in one that has 10. The replay is not timed."""
    return _growth(run, _steps, "flow", ["step"], laps=3)


def stream_chunks(run: Run) -> list[Line]:
    """A stream from 100,000 chunks of 20 characters and from 10. Its end is its last five."""
    return _growth(run, _stream, "stream", _STREAM, laps=10)


def work_interfaces(run: Run) -> list[Line]:
    """The same calls among 100 items, one at a time; three rounds. Websocket is the sync client.

    A token is one `append` of a stream's writer, which stores them in the background.
    """

    @cache
    def opened(interface: str) -> crux.CruxStore:
        if interface != "websocket":
            return _on_file(run)
        server = servers.crux(run)
        return run.enter(closing(crux.open(server.url("ws"), key=server.secret)))

    @cache
    def filled(course: Course, interface: str) -> Lap:
        return course(opened(interface).namespace(course.__name__), 100)

    def side(course: Course, work: str, interface: str) -> Trial:
        laps = 3 if course in (_steps, _tokens) else 15
        return _trial(filled(course, interface), work, laps, twins=interface == "async")

    def line(name: str, course: Course, work: str) -> Line:
        sides = {way: partial(side, course, work, way) for way in ("sync", "async", "websocket")}
        return duration(f"{name}: {work}", run.compare(sides, rounds=min(3, run.rounds)))

    courses = [("tasks", _tasks, _TASKS), ("plan", _plan, _PLAN), ("flow", _runs, _RUNS)]
    courses += [("flow", _steps, ["step"]), ("stream", _stream, _STREAM)]
    courses += [("stream", _tokens, ["token"])]
    return [line(name, course, work) for name, course, works in courses for work in works]


ROWS = [task_list, plan_versions, flow_runs, flow_steps, stream_chunks]
TABLE = Table("work", "Tasks, plans, flows and streams, at 100,000 items", ROWS)
INTERFACES = Table("work-interfaces", "Their interfaces", [work_interfaces], grid=True)
