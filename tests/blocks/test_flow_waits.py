"""Signals, timeouts and suspension."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest

import crux
from crux import Conflict
from crux.blocks import Flow
from crux.testing.conformance.suite import PATIENCE, reaches
from tests.blocks.test_flow import approval
from tests.blocks.test_tasks import expire


def watch_state(flow):
    return flow.watch(lambda flow: (status := flow.get("r")) and status.state)


def test_a_suspended_run_holds_nothing_and_is_ready_after_its_signal(store, drive):
    flow = drive(Flow(store))
    status = flow.run("r", approval)
    assert (status.state, status.waiting_for) == ("suspended", ["approval"])
    assert "crux-lease" not in [thread.name for thread in threading.enumerate()]
    flow.signal("r", "another")
    assert flow.due() == [] and flow.resume(approval) is None
    flow.signal("r", "approval", "yes")
    assert [(status.id, status.state) for status in flow.due(limit=2**64)] == [("r", "ready")]
    assert flow.resume(approval).result == "yes"
    with pytest.raises(Conflict, match="completed"):
        flow.signal("r", "approval")


def test_a_deadline_survives_a_restart(path, clock):
    for wait, state in (40, "suspended"), (20, "suspended"), (0, "completed"):
        with crux.open(path, clock=clock) as store:
            status = Flow(store).run("r", approval)
        assert status.state == state
        clock.advance(wait)
    assert status.result == "timed out"


def test_a_timeout_wakes_a_watch_and_a_waiting_resume(store, drive, clock):
    flow = Flow(store)
    flow.run("r", approval)
    with watch_state(flow) as live:
        assert live.next(PATIENCE) == "suspended"
        clock.advance(60)
        assert live.next(PATIENCE) == "ready"
    assert flow.resume(approval).result == "timed out"
    flow.run("later", approval)
    threading.Timer(0.02, clock.advance, [60]).start()
    assert drive(flow).resume(approval, timeout=PATIENCE).id == "later"


@pytest.mark.parametrize(("sent_after", "results"), [(59, ["yes", None]), (60, [None, "yes"])])
def test_a_signal_counts_by_when_it_was_sent(local, clock, sent_after, results):
    def twice(run):
        found = [run.receive("a", timeout=timeout, suspend=True) for timeout in (60, 0)]
        return [signal and signal.payload for signal in found]

    flow = Flow(local)
    flow.run("r", twice)
    clock.advance(sent_after)
    flow.signal("r", "a", "yes")
    clock.advance(1000)
    assert flow.resume(twice).result == results


def test_signals_queue_in_order_even_before_the_run_starts(local):
    flow = Flow(local)
    sent = [("b", 1, "x"), ("a", 2, None), ("b", 3, "x"), ("a/b", 4, None), ("b", 5, None)]
    assert [flow.signal("r", name, n, key=key) for name, n, key in sent].count(False) == 1

    def drain(run):
        return [each.payload for each in iter(lambda: run.receive(["a", "b"], timeout=0), None)]

    assert flow.run("r", drain).result == [1, 2, 5]


@pytest.mark.parametrize("event", ["signal", "timeout", "cancel"])
def test_waiting_in_place(store, clock, event):
    flow = Flow(store, lease=1000)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(flow.run, "r", lambda run: approval(run, suspend=False))
        with flow.watch(lambda flow: [run.waiting_for for run in flow.view()]) as live:
            reaches(live, [["approval"]])
        assert flow.get("r").attempts == 0  # so dying here would not count against the run
        with pytest.raises(Conflict, match="another runner"):
            flow.run("r", approval)
        if event == "signal":
            flow.signal("r", "approval", "yes")
        elif event == "timeout":
            clock.advance(60)
        else:
            flow.cancel("r", "no longer wanted")
        status = flow.run("r", approval, timeout=PATIENCE)
    assert running.result() == status
    told = {"signal": "yes", "timeout": "timed out", "cancel": "no longer wanted"}
    assert (status.result or status.error) == told[event]


def test_a_sleep_counts_from_its_first_pass(local, clock):
    def nap(run):
        with suppress(BaseException):  # swallowing the suspension does not undo it
            run.sleep(timedelta(hours=1), suspend=True)
        return run.step("after", lambda: "awake")

    flow = Flow(local)
    due = flow.run("r", nap).due_at
    clock.advance(3599)
    assert flow.run("r", nap).due_at == due and flow.steps("r") == []
    clock.advance(1)
    assert flow.resume(nap).result == "awake"


def test_a_suspension_lets_steps_under_way_finish(local):
    flow, calls = Flow(local), []

    async def slow():
        calls.append("slow")
        await asyncio.sleep(0.05)

    async def function(run):
        await asyncio.gather(run.areceive("go", suspend=True), run.astep("slow", slow))

    assert asyncio.run(flow.arun("r", function)).state == "suspended"
    flow.signal("r", "go")
    assert asyncio.run(flow.aresume(function)).state == "completed"
    assert calls == ["slow"]


@pytest.mark.parametrize("kind", ["async", "sync"])
def test_more_runs_can_wait_in_place_than_the_pool_has_threads(local, kind):
    flow = Flow(local)

    async def wait(run):
        return (await run.areceive("go")).payload

    async def main():
        function = wait if kind == "async" else lambda run: run.receive("go").payload
        runs = [asyncio.create_task(flow.arun(str(n), function)) for n in range(40)]
        with flow.watch(lambda flow: sum(len(r.waiting_for) for r in flow.view())) as live:
            await live.auntil(lambda waiting: waiting == 40, PATIENCE)
        for n in range(40):
            await flow.asignal(str(n), "go", n)
        return [status.result for status in await asyncio.gather(*runs)]

    assert asyncio.run(main()) == list(range(40))


def test_processes_that_run_one_flow_do_each_step_once_and_lose_no_signal(shared, race):
    store, opening = shared
    script = f"""
        from crux.blocks import Flow
        flow = Flow({opening})

        def function(run):
            for n in range(10):
                run.step(str(n), say, n)
            return [run.receive("n").payload for _ in range(15)]

        ready()
        for n in range(5):
            flow.signal("r", "n", int(args[0]) * 5 + n)
        assert flow.run("r", function, timeout=None).state == "completed"
    """
    assert sorted(int(n) for words in race(3, script) for n in words) == list(range(10))
    assert sorted(Flow(store).get("r").result) == list(range(15))


def test_a_process_killed_just_after_a_signal_has_consumed_it_once(shared, spawn):
    store, opening = shared
    flow = Flow(store)
    flow.signal("r", "n", 1)
    flow.signal("r", "n", 2)
    runner = spawn(f"""
        from crux.blocks import Flow

        def function(run):
            run.step("first", os.getpid)
            run.receive("n")
            ready()

        Flow({opening}).run("r", function)
    """)
    assert runner.hear() == "ready"
    runner.kill()
    runner.wait()
    expire(flow, "r")

    def function(run):
        first = run.step("first", pytest.fail)
        return [first, *(each.payload for each in iter(lambda: run.receive("n", timeout=0), None))]

    assert flow.resume(function, timeout=PATIENCE).result == [runner.pid, 1, 2]


def test_one_wait_may_name_many_signals(local):
    flow, names = Flow(local), [f"worker {n:040} is done" for n in range(100)]

    def function(run):
        return run.receive(names, timeout=60, suspend=True).name

    assert flow.run("r", function).waiting_for == names
    flow.signal("r", names[70])
    assert flow.resume(function).result == names[70]


def test_a_run_that_keeps_killing_its_runner_fails_but_one_that_gets_further_does_not(path, spawn):
    def die(after):
        runner = spawn(f"""
            from crux.blocks import Flow

            def function(run):
                run.step("a", int) if {after!r} == "step" else None
                os._exit(9)

            flow = Flow(crux.open(path), max_attempts=2)
            flow.resume(function, timeout=None) if flow.get("r") else flow.run("r", function)
        """)
        assert runner.wait() == 9
        expire(flow, "r")
        return flow.get("r").attempts

    with crux.open(path) as store:
        flow = Flow(store, max_attempts=2)
        assert [die(after) for after in (None, "step", "step", "step")] == [1, 0, 1, 2]
        failed = flow.resume(pytest.fail, timeout=PATIENCE)
        assert failed.state == "failed" and "2 runners" in failed.error
        assert flow.due() == [] and flow.run("r", lambda run: "mended").result == "mended"
