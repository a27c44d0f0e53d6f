"""A store gives back its threads, tasks, files and memory."""

import asyncio
import gc
import threading
import time
import weakref

import pytest

import crux
from crux.testing import ManualClock
from crux.testing.conformance.suite import PATIENCE, increment


async def use_every_thread(store):
    live = store.watch(lambda tx: tx.get("a"))
    await live.anext(PATIENCE)
    await store.aset("a", {}, ttl=60)
    await live.anext(PATIENCE)
    store.defer(increment)
    await store.aflush()


@pytest.fixture(params=["memory", "file"])
def target(request, path):
    return ":memory:" if request.param == "memory" else path


def test_closing_leaves_no_thread_task_or_open_file(target, path):
    async def main():
        async with await crux.aopen(target) as store:
            await use_every_thread(store)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    before = set(threading.enumerate())
    asyncio.run(main())
    assert set(threading.enumerate()) <= before
    assert set(path.parent.iterdir()) <= {path}  # the last connection takes the log with it


def test_closing_finishes_the_writes_that_were_accepted(path):
    async def main():
        store = crux.open(path)
        writes = asyncio.gather(*[store.aset(str(n), {}) for n in range(2000)])
        await asyncio.sleep(0)
        store.close()
        await writes

    asyncio.run(main())
    with crux.open(path) as store:
        assert store.count() == 2000


def test_a_store_that_nobody_closed_is_collected_with_its_threads(target):
    before, clock = set(threading.enumerate()), ManualClock()
    held = weakref.ref(clock)  # it lives as long as any part of the store
    asyncio.run(use_every_thread(crux.open(target, clock=clock, sweep_every=0.5)))
    del clock
    deadline = time.monotonic() + PATIENCE
    while held() or set(threading.enumerate()) - before:
        assert time.monotonic() < deadline
        gc.collect()
        time.sleep(0.05)


def test_a_closed_watch_is_collected_while_its_store_lives(open_store):
    store = open_store()
    store.set("a", {}, ttl=3600)

    def function(tx):
        return tx.list()

    with store.watch(function) as live:
        live.next(PATIENCE)
    held = weakref.ref(function)
    del function, live
    deadline = time.monotonic() + PATIENCE / 4
    while held():
        assert time.monotonic() < deadline
        gc.collect()
        time.sleep(0.05)


def test_a_feed_that_its_store_cuts_short_does_not_seem_to_have_ended():
    with crux.open() as store:
        since = store.position()
        store.set_many({str(n): {} for n in range(1500)})
        next(feed := store.changes(since, follow=False))
    with pytest.raises(crux.UsageError, match="closed before"):
        list(feed)
