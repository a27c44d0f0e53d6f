"""Tasks, plans, flows and streams: each operation at two sizes, and through each interface."""

import itertools
from functools import partial
from typing import Any

import crux
from benchmarks.figures import Line
from benchmarks.laps import Lap, Stopwatch, by_interface, fill, growth
from benchmarks.run import Run, Table, expect
from crux.blocks import Flow, Plan, Stream, Tasks

DAY = 86_400
STEPS = 10
TOKENS = 1_000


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
    fill(store, size, make)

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
    fill(store, size, lambda tx, number: Plan(tx).set(f"Goal {number}", steps))
    plan, versions = Plan(store), itertools.count(size + 1)

    async def lap(timed: Stopwatch) -> None:
        version = next(versions)
        expect((await timed("set", plan, "set", f"Aim {version}", steps)).version, version)
        expect((await timed("get", plan, "get")).goal, f"Aim {version}")

    return lap


def _approval(run: Any) -> Any:
    return run.receive("approval", timeout=DAY, suspend=True).payload


def _runs(store: crux.CruxStore, size: int) -> Lap:
    fill(store, size, lambda tx, n: Flow(tx).run(f"r{n}", id if n % 2 else _approval))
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
    fill(store, size, lambda tx, _: stream.within(tx).append(ticket, chunk))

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


_TASKS = ["add", "claim", "renew", "complete", "get", "counts", "page", "context"]
_PLAN = ["set", "get"]
_RUNS = ["start and suspend", "signal", "resume and complete", "get"]
_STREAM = ["append", "status", "read the end"]


def task_list(run: Run) -> list[Line]:
    """Mean time of a call on a file, among 100,000 tasks and among 10.

    A quarter each are held, completed, blocked and another's, all ahead of the one to be claimed.
    The page is of two. The context is held to that of 1,000 tasks, which shows as many.
    """
    return growth(run, _tasks, "tasks", _TASKS, laps=20)


def plan_versions(run: Run) -> list[Line]:
    """A plan of ten steps, from 100,000 versions and from 10. Each `set` adds one."""
    return growth(run, _plan, "plan", _PLAN, laps=10)


def flow_runs(run: Run) -> list[Line]:
    """One more run among 100,000 and among 10, half completed and half suspended with a timeout."""
    return growth(run, _runs, "flow", _RUNS)


def flow_steps(run: Run) -> list[Line]:
    """A new step in a run that has 100,000 and in one that has 10. The replay is not timed."""
    return growth(run, _steps, "flow", ["step"], laps=3)


def stream_chunks(run: Run) -> list[Line]:
    """A stream from 100,000 chunks of 20 characters and from 10. Its end is its last five."""
    return growth(run, _stream, "stream", _STREAM, laps=10)


def work_interfaces(run: Run) -> list[Line]:
    """The same calls among 100 items, one at a time; three rounds. Websocket is the sync client.

    A token is one `append` of a stream's writer, which stores them in the background.
    """

    courses = [("tasks", _tasks, _TASKS), ("plan", _plan, _PLAN), ("flow", _runs, _RUNS)]
    courses += [("flow", _steps, ["step"]), ("stream", _stream, _STREAM)]
    courses += [("stream", _tokens, ["token"])]
    return by_interface(run, courses, long=(_steps, _tokens))


ROWS = [task_list, plan_versions, flow_runs, flow_steps, stream_chunks]
TABLE = Table("work", "Tasks, plans, flows and streams, at 100,000 items", ROWS)
INTERFACES = Table(
    "work-interfaces", "Tasks, plans, flows and streams, by interface", [work_interfaces], grid=True
)
