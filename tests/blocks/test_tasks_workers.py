"""Waiting for a task, holding one, and sharing a list among processes."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import crux
from crux import Conflict, InvalidInput
from crux.blocks import Flow, Stream, TaskCounts, Tasks
from crux.testing.conformance.suite import PATIENCE
from tests.blocks.test_tasks import Finding, expire, finish


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def test_a_waiting_claim_wakes_for_a_new_a_freed_and_a_lapsed_task(store, drive, clock):
    tasks = Tasks(store, lease=10)
    assert drive(tasks).claim(timeout=0.01) is None

    def claimed_after(event, **wish):
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(drive(tasks).claim, timeout=PATIENCE, **wish)
            time.sleep(0.02)
            event()
            return waiting.result()

    first = claimed_after(lambda: tasks.add("a"))
    tasks.add("b", depends_on=["t1"])
    assert claimed_after(lambda: tasks.complete(first.ticket)).task.id == "t2"
    assert claimed_after(lambda: clock.advance(10)).task.attempts == 2
    assert claimed_after(lambda: clock.advance(10), id="t2").task.attempts == 3


def test_more_claims_can_wait_than_the_pool_has_threads(local):
    tasks = Tasks(local)

    async def main():
        waiting = [asyncio.create_task(tasks.aclaim(timeout=PATIENCE)) for _ in range(50)]
        await asyncio.sleep(0.05)
        await tasks.aadd_many([{"title": "x"}] * 50)
        return await asyncio.gather(*waiting)

    assert len({claim.task.id for claim in asyncio.run(main())}) == 50


def test_a_cancelled_claim_holds_nothing(local):
    tasks = Tasks(local)
    tasks.add("a")

    async def main():
        claiming = asyncio.create_task(tasks.aclaim("kim"))
        await asyncio.sleep(0)
        claiming.cancel()
        with pytest.raises(asyncio.CancelledError):
            await claiming

    asyncio.run(main())
    task = tasks.get("t1")
    assert (task.worker, task.state, task.attempts) == ("kim", "pending", 0)


def test_a_hold_renews_in_the_background_and_completes_at_its_end(store, drive, clock):
    tasks = Tasks(store, lease=0.06)
    tasks.add("a")
    with drive(tasks.hold(tasks.claim())) as held:
        for _ in range(3):
            ends = tasks.get("t1").lease_ends
            clock.advance(0.04)
            until(lambda: tasks.get("t1").lease_ends > ends)  # noqa: B023
        held.report(0.9)
    assert tasks.get("t1").state == "completed"
    assert "crux-lease" not in [thread.name for thread in threading.enumerate()]


def test_a_hold_fails_on_an_error_and_releases_on_an_interruption(local):
    tasks = Tasks(local, schema=Finding)
    tasks.add("a")
    for error, attempts in (KeyboardInterrupt(), 0), (ValueError("no luck"), 1):
        with pytest.raises(type(error)), tasks.hold(tasks.claim()):
            raise error
        assert (tasks.get("t1").state, tasks.get("t1").attempts) == ("pending", attempts)
    assert tasks.get("t1").error == "ValueError: no luck"
    with pytest.raises(InvalidInput, match="Finding"), tasks.hold(tasks.claim()):
        pass
    assert tasks.get("t1").ready
    with tasks.hold(claim := tasks.claim()) as held:
        tasks.complete(claim.ticket, {"score": 1})
    assert held.task.state == "completed"


def test_a_hold_ends_even_if_every_await_is_cancelled(local):
    tasks, holding = Tasks(local), asyncio.Event()
    tasks.add("a")

    async def work():
        async with tasks.hold(await tasks.aclaim()):
            holding.set()
            await asyncio.sleep(PATIENCE)

    async def main():
        working = asyncio.create_task(work())
        await holding.wait()
        while working.cancel():  # as a cancel scope does, in Starlette
            await asyncio.sleep(0)
        return tasks.get("t1")

    task = asyncio.run(main())
    assert (task.state, task.attempts) == ("pending", 0)


@pytest.mark.parametrize("call", ["claim", "hold", "run", "writer"])
def test_a_loop_that_ends_during_a_call_leaves_nothing_held(local, call):
    tasks, flow, stream = Tasks(local), Flow(local), Stream(local)
    tasks.add("a")

    async def work():
        if call == "claim":
            await tasks.aclaim()
        elif call == "run":
            await flow.arun("r", id)
        else:
            async with tasks.hold(tasks.claim()) if call == "hold" else stream.writer():
                await asyncio.sleep(PATIENCE)

    async def main():
        working = asyncio.create_task(work())
        await asyncio.sleep(0)
        return working

    assert asyncio.run(main()).cancelled()
    assert tasks.get("t1").ready and stream.status().state != "streaming"
    assert "running" not in [run.state for run in flow.list()]
    assert not {"crux-lease", "crux-stream"} & {thread.name for thread in threading.enumerate()}


def test_a_hold_learns_that_it_is_lost(local, clock):
    tasks = Tasks(local, lease=0.03)
    tasks.add("a")
    with pytest.raises(Conflict, match="completed"), tasks.hold(tasks.claim()) as held:
        clock.advance(1)
        finish(tasks, "t1", "another's")
        until(lambda: held.lost)
    assert tasks.get("t1").result == "another's"


def test_processes_share_out_the_tasks_and_do_each_once(shared, race):
    store, opening = shared
    tasks = Tasks(store)
    tasks.add_many({"title": "x", "depends_on": [f"t{n // 2}"] * (n > 1)} for n in range(1, 41))
    script = f"""
        from crux.blocks import Plan, Tasks
        store = {opening}
        tasks = Tasks(store, worker=args[0])
        ready()
        tasks.add_many([{{"title": "more"}}] * 5)
        while (counts := tasks.counts()).pending or counts.in_progress:
            if claim := tasks.claim(timeout=0.05):
                assert all(tasks.get(id).state == "completed" for id in claim.task.depends_on)
                say(tasks.complete(claim.ticket).id)
    """
    done = [id for words in race(4, script) for id in words]
    assert sorted(done) == sorted(f"t{n}" for n in range(1, 61))
    assert tasks.counts() == TaskCounts(completed=60)
    assert {task.attempts for task in tasks.list()} == {1}


def test_a_killed_workers_task_goes_to_one_who_waits(shared, spawn):
    store, opening = shared
    tasks = Tasks(store)
    tasks.add("a")
    worker = spawn(f"""
        from crux.blocks import Tasks
        tasks = Tasks({opening})
        with tasks.hold(tasks.claim("doomed")):
            ready()
    """)
    assert worker.hear() == "ready"
    worker.kill()
    worker.wait()
    expire(tasks, "t1")
    task = tasks.claim("heir", timeout=PATIENCE).task
    assert (task.attempts, task.error) == (2, "the lease of doomed ran out")


def test_a_read_only_key_reads_and_cannot_claim(local, clock):
    tasks = Tasks(local)
    tasks.add("a")
    tasks.claim()
    clock.advance(300)
    _, secret = crux.Keys(local).create("reader", namespaces=[()], read_only=True)
    with (
        crux.Server(local, admin_key="a-key-of-16-characters").start(port=0) as running,
        crux.open(running.url, key=secret) as remote,
    ):
        assert Tasks(remote).view().counts == TaskCounts(pending=1)
        with pytest.raises(crux.PermissionDenied):
            Tasks(remote).claim()
