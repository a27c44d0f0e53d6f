import asyncio
import random
from contextlib import suppress
from datetime import date

import pytest
from pydantic import BaseModel

import crux
from crux import Conflict, InvalidInput, NotFound, UsageError
from crux.blocks import Flow
from crux.testing.conformance.suite import PATIENCE


class Quote(BaseModel):
    on: date


def approval(run, suspend=True):
    answer = run.receive("approval", timeout=60, suspend=suspend)
    return answer.payload if answer else "timed out"


def test_a_failed_run_resumes_after_its_last_step(store, drive):
    flow, calls, outcomes = drive(Flow(store)), [], [ValueError("down"), None]

    def pay(amount, *, to):
        calls.append("pay")
        if error := outcomes.pop(0):
            raise error
        return f"{amount} to {to}"

    def order(run):
        price = run.step("price", lambda: calls.append("price") or 7)
        return run.step("pay", pay, price, to=run.input["shop"])

    with pytest.raises(ValueError, match="down"):
        flow.run("r", order, {"shop": "kim"})
    assert (flow.get("r").state, flow.get("r").error) == ("failed", "ValueError: down")
    assert flow.resume(order) is None
    done = flow.run("r", order)
    assert (done.state, done.result, done.error) == ("completed", "7 to kim", None)
    assert flow.run("r", order, {"shop": "kim"}) == done
    assert calls == ["price", "pay", "pay"]
    assert [(step.name, step.result) for step in flow.steps("r", after=1)] == [("pay", "7 to kim")]
    with pytest.raises(Conflict, match="another input"):
        flow.run("r", order, {"shop": "mei"})
    assert flow.delete("r") and flow.get("r") is None and flow.store.count(deep=True) == 0


def test_a_steps_result_is_the_same_on_the_first_run_and_on_replay(local):
    flow, seen = Flow(local), []

    def function(run):
        quote = Quote(on=date(2031, 5, 1))
        plain = run.step("tuple", lambda: (1, None)), run.step("model", lambda: quote)
        typed = run.step("typed", lambda: [quote], returns=list[Quote])
        seen.append((*plain, typed, run.step("none", lambda: seen.append("once")), run.input))
        run.receive("go", suspend=True)

    flow.run("r", function, (1, 2))
    flow.run("r", function)
    results = [1, None], {"on": "2031-05-01"}, [Quote(on=date(2031, 5, 1))], None, [1, 2]
    assert seen == ["once", results, results]


@pytest.mark.parametrize(
    ("error", "cause", "function"),
    [
        (InvalidInput, "step 'a'.*set", lambda run: run.step("a", set)),
        (InvalidInput, "on", lambda run: run.step("a", dict, returns=Quote)),
        (InvalidInput, "function to call", lambda run: run.step("a", 7)),
        (InvalidInput, "result.*bytes", lambda run: b"x"),
        (InvalidInput, "timeout", lambda run: run.receive("a", timeout=-1)),
        (InvalidInput, "signal name", lambda run: run.receive([])),
        (UsageError, "already", lambda run: [run.step("a", int) for _ in range(2)]),
        (UsageError, "inside a step", lambda run: run.step("a", run.sleep, 0)),
    ],
)
def test_a_mistake_fails_the_run_and_is_named(local, error, cause, function):
    flow = Flow(local)
    with pytest.raises(error, match=cause):
        flow.run("r", function)
    assert flow.get("r").state == "failed"


def test_a_step_that_raised_may_be_tried_again_in_place(local):
    divisors = [0, 2]

    def function(run):
        while True:
            with suppress(ZeroDivisionError):
                return run.step("divide", lambda: 8 / divisors.pop(0))

    assert Flow(local).run("r", function).result == 4


def test_a_stale_runner_neither_records_nor_starts_a_step(store, clock):
    flow, started = Flow(store, lease=1000), []

    def overtaken():
        clock.advance(1000)
        assert flow.get("r").state == "interrupted"
        flow.resume(lambda run: run.step("a", lambda: "fresh"))
        return "stale"

    def stale(run):
        with pytest.raises(Conflict, match="no longer holds"):
            run.step("a", overtaken)
        run.step("b", started.append, "b")

    with pytest.raises(Conflict, match="no longer holds"):
        flow.run("r", stale)
    assert [step.result for step in flow.steps("r")] == ["fresh"] and not started
    assert flow.get("r").state == "completed"


def test_a_long_step_keeps_its_lease(local, clock):
    flow = Flow(local, lease=0.06)

    def slow():
        with flow.watch(lambda flow: flow.get("r").due_at) as live:
            live.next(PATIENCE)
            for _ in range(3):
                clock.advance(0.04)
                live.next(PATIENCE)

    assert flow.run("r", lambda run: run.step("slow", slow)).state == "completed"


def test_cancelling_stops_a_run_at_its_next_step(local):
    flow, started = Flow(local), []

    def function(run):
        flow.cancel("r")
        run.step("a", started.append, "a")

    assert flow.run("r", function).state == flow.run("r", function).state == "cancelled"
    assert not started and flow.view() == []
    with pytest.raises(NotFound):
        flow.cancel("nope")


def test_async_steps_run_together_and_suspend_from_a_task_group(store):
    flow, calls = Flow(store), []

    async def double(n):
        calls.append(n)
        await asyncio.sleep(0)
        return 2 * n

    async def function(run):
        doubles = await asyncio.gather(*(run.astep(f"double {n}", double, n) for n in range(5)))
        total = await run.astep("sum", sum, doubles)
        await run.asleep(0)
        async with asyncio.TaskGroup() as group:
            more = group.create_task(run.areceive("more", suspend=True))
        return total + more.result().payload

    assert asyncio.run(flow.arun("r", function)).state == "suspended"
    flow.signal("r", "more", 1)
    assert flow.resume(function).result == 21
    assert flow.run("sync", lambda run: run.step("a", double, 9)).result == 18
    assert sorted(calls) == [0, 1, 2, 3, 4, 9]


def test_a_run_that_is_too_long_for_a_transaction_can_be_deleted(local, monkeypatch):
    flow = Flow(local)
    flow.run("r", lambda run: [run.step(str(n), int) for n in range(30)] + [approval(run)])
    monkeypatch.setattr(crux.limits, "BATCH", 20)
    assert flow.delete("r") and flow.store.count(deep=True) == 0


def test_a_cancelled_coroutine_leaves_its_run_for_another(local):
    flow = Flow(local)

    async def function(run):
        asyncio.current_task().cancel()
        return (await run.areceive("go")).payload

    flow.signal("r", "go", "kept")
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(flow.arun("r", function))
    assert flow.get("r").state == "interrupted"
    assert flow.resume(lambda run: run.receive("go", timeout=0).payload).result == "kept"


def test_listings_go_past_a_page_and_models_see_the_open_runs(local):
    flow = Flow(local)
    flow.run("long", lambda run: [run.step(f"s{n}", int, n) for n in range(250)] + [approval(run)])
    for n in range(3):
        flow.run(f"done{n}", lambda run: None)
    assert [step.result for step in flow.steps("long")] == list(range(250))
    assert len(flow.steps("long", limit=120)) == 120
    assert [run.id for run in flow.list(cursor=flow.list(limit=3).cursor)] == ["long"]
    assert "long [suspended] steps done: 250; last step: s249; waiting for: approval" in (
        flow.context().text
    )
    tools = {tool.name: tool for tool in flow.tools()}
    assert len(tools["list_runs"].call()["runs"]) == 1 and "cancel_run" not in tools
    tools["signal_run"].call({"id": "long", "name": "approval", "payload": "yes"})
    assert tools["get_run"].call({"id": "long"})["status"]["state"] == "ready"
    replayed = flow.resume(lambda run: [run.step(f"s{n}", pytest.fail) for n in range(250)])
    assert replayed.result == list(range(250))


@pytest.mark.parametrize("seed", range(5))
def test_interruptions_anywhere_leave_the_result_of_a_plain_run(local, clock, seed):
    flow, chance, effects = Flow(local), random.Random(seed), []
    program = chance.choices(["step", "receive", "sleep"], k=25)

    def function(run):
        seen = []
        for at, kind in enumerate(program):
            if chance.random() < 0.05:
                raise chance.choice([KeyboardInterrupt, ValueError])
            if kind == "step":
                seen.append(run.step(str(at), lambda at: effects.append(at) or at, at))
            elif kind == "receive":
                seen.append(run.receive("n", suspend=True).payload)
            else:
                seen.append(run.sleep(10, suspend=True))
        return seen

    sent = 0
    while not (status := flow.get("r")) or status.state != "completed":
        clock.advance(chance.choice([0, 5]))
        if chance.random() < 0.3:
            sent += flow.signal("r", "n", f"signal {sent}")
        with suppress(KeyboardInterrupt, ValueError):
            flow.resume(function) if status and status.state != "failed" else flow.run(
                "r", function
            )
    signals = (f"signal {n}" for n in range(sent))
    plain = {"step": lambda at: at, "receive": lambda _: next(signals), "sleep": lambda _: None}
    assert status.result == [plain[kind](at) for at, kind in enumerate(program)]
    assert effects == [at for at, kind in enumerate(program) if kind == "step"]
    assert [doc.key for doc in flow.store.scan()] == ["run/r"]


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_function_of_either_kind_that_raises_fails_its_run(store, drive, kind):
    def broken(run):
        raise ValueError("down")

    async def abroken(run):
        broken(run)

    flow = drive(Flow(store))
    with pytest.raises(ValueError, match="down"):
        flow.run("r", broken if kind == "sync" else abroken)
    assert (flow.get("r").state, flow.get("r").error) == ("failed", "ValueError: down")


def test_a_failure_lets_steps_under_way_finish_and_starts_no_more(local):
    flow, calls = Flow(local), []

    async def function(run):
        paying, broken = asyncio.Event(), asyncio.Event()

        async def pay():
            paying.set()
            await broken.wait()
            await run.astep("inner", calls.append, "pay")

        async def pay_and_ship():
            await run.astep("pay", pay)
            await run.astep("ship", calls.append, "ship")

        async def fail():
            await paying.wait()
            raise ValueError("down")

        try:
            await asyncio.gather(pay_and_ship(), fail())
        finally:
            broken.set()

    for id, start in ("a", flow.run), ("b", lambda *args: asyncio.run(flow.arun(*args))):
        with pytest.raises(ValueError, match="down"):
            start(id, function)
        assert [step.name for step in flow.steps(id)] == ["inner", "pay"]
    assert calls == ["pay", "pay"]


def test_an_async_function_under_a_plain_run_neither_hangs_nor_ends_the_spare_loop(local):
    async def answer():
        return 42

    async def nested(run):
        return run.step("a", answer)

    async def quitting(run):
        raise SystemExit

    with pytest.raises(SystemExit):
        Flow(local).run("quits", quitting)
    assert Flow(local).run("nested", nested).result == 42
