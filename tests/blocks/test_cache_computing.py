"""`get_or_compute` and the decorator, among threads, tasks and processes."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from pydantic import BaseModel

import crux
from crux.blocks import SemanticCache

ASKED, REWORDED = "How do I reset my password?", "How can I reset my password?"


def blind(texts):
    return [[1.0, 0.0]] * len(texts)


def never():
    pytest.fail("it was computed again")


@pytest.fixture
def cache(store):
    return SemanticCache(store, shared=True, embed=blind)


def test_threads_that_miss_at_once_compute_once(cache):
    calls, start = [], threading.Barrier(8)

    def compute():
        calls.append(1)
        time.sleep(0.05)
        return ("an", "answer")

    def ask(_):
        start.wait()
        return cache.get_or_compute(ASKED, compute)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(8))) == [["an", "answer"]] * 8
    assert calls == [1]
    assert cache.get_or_compute(REWORDED, never) == ["an", "answer"]
    assert (cache.stats().misses, cache.stats().hits) == (1, 8)


def test_tasks_hold_no_thread_while_they_compute_or_wait(cache):
    """There are more of both than a pool has threads, and none ends until all compute."""
    calls = []

    async def main():
        everyone = asyncio.Barrier(40)

        @cache.cached()
        async def ask(prompt):
            calls.append(prompt)
            await everyone.wait()
            return prompt.upper()

        return await asyncio.gather(*(ask(f"q {n // 2}") for n in range(80)))

    assert asyncio.run(main()) == [f"Q {n // 2}" for n in range(80)]
    assert len(calls) == 40


def test_a_failure_is_not_cached_and_a_waiter_takes_over(cache):
    async def main():
        began, fail = asyncio.Event(), asyncio.Event()

        async def failing():
            began.set()
            await fail.wait()
            raise OSError("the model is down")

        first = asyncio.create_task(cache.aget_or_compute(ASKED, failing))
        await began.wait()
        with pytest.raises(TimeoutError, match="still computing"):
            await cache.aget_or_compute(ASKED, never, timeout=0)
        second = asyncio.create_task(cache.aget_or_compute(ASKED, lambda: "second"))
        await asyncio.sleep(0.02)
        fail.set()
        with pytest.raises(OSError, match="down"):
            await first
        return await second

    assert asyncio.run(main()) == cache.get(ASKED).answer == "second"


def test_a_cancelled_task_leaves_no_claim(cache):
    async def main():
        for pause in 0, 0.0005, 0.002, 0.03:
            task = asyncio.create_task(cache.aget_or_compute(ASKED, asyncio.Event().wait))
            await asyncio.sleep(pause)
            task.cancel()
            await asyncio.wait([task])
        await asyncio.sleep(0)
        assert len(asyncio.all_tasks()) == 1

    asyncio.run(main())
    assert cache.get_or_compute(ASKED, lambda: "a", timeout=0) == "a"


@pytest.mark.parametrize("mode", ["read-write", "write-only"])
def test_an_invalidation_during_a_compute_stands(store, drive, mode):
    other = SemanticCache(store, user="kim", embed=blind)
    cache = drive(SemanticCache(store, user="kim", embed=blind, mode=mode))
    for invalidate in (
        lambda: other.invalidate(ASKED),
        lambda: other.invalidate(REWORDED),
        lambda: SemanticCache(store).invalidate_all(tag="t"),
        lambda: other.erase_user("kim"),
        SemanticCache(store).clear,
    ):
        assert cache.get_or_compute(ASKED, invalidate, tags=["t"]) == 0
        assert other.get(ASKED) is None
    cache.get_or_compute(ASKED, lambda: other.invalidate("Something else"))
    assert other.get(ASKED)


def test_a_put_during_a_compute_stands(cache):
    assert cache.get_or_compute(ASKED, lambda: cache.put(ASKED, "newer") and "older") == "older"
    assert cache.get(ASKED).answer == "newer"


def test_a_compute_may_ask_for_its_own_prompt(cache, drive):
    def nested():
        return cache.get_or_compute(ASKED, lambda: "inner") + "!"

    assert drive(cache).get_or_compute(ASKED, nested) == cache.get(ASKED).answer == "inner!"


def test_an_answer_outlives_a_failing_embedder(local, caplog):
    def broken(texts):
        raise OSError("down")

    SemanticCache(local, shared=True, embed=blind).put(ASKED, "a")
    cache = SemanticCache(local, shared=True, embed=broken)
    assert cache.get_or_compute(REWORDED, lambda: "b") == cache.get(REWORDED).answer == "b"
    assert "not cached for rewordings" in caplog.text
    assert len(cache.get_or_compute("large", lambda: "x" * 9_000_000)) == 9_000_000


@pytest.mark.parametrize("way", ["sync", "async"])
def test_a_claim_is_renewed_for_as_long_as_its_compute_runs(local, clock, way):
    cache = SemanticCache(local, shared=True, lease=0.06)

    def slow():
        for _ in range(3):
            clock.advance(0.04)
            with local.changes(deep=True, blocks=True) as renewals:
                renewals.next(10), renewals.next(10)  # the first may predate the clock's move
        return "a"

    if way == "sync":
        cache.get_or_compute(ASKED, slow)
    else:
        asyncio.run(cache.aget_or_compute(ASKED, slow))
    assert cache.get(ASKED).answer == "a"


def test_processes_compute_once_and_lose_no_count(shared, race):
    store, opening = shared
    script = f"""
        from crux.blocks import SemanticCache
        with {opening} as store:
            cache = SemanticCache(store, shared=True)
            capped = SemanticCache(store, shared=True, id="capped", max_entries=7)
            def compute():
                time.sleep(0.02)
                return store.mutate(increment)
            ready()
            say(*[cache.get_or_compute(f"q {{n}}", compute) for n in range(5)])
            for n in range(15):
                capped.put(f"q {{n}} of {{args[0]}}", n)
                cache.get("q 0")
    """
    assert race(3, script) == [["1", "2", "3", "4", "5"]] * 3
    stats = SemanticCache(store, shared=True).stats()
    assert (stats.misses, stats.hits) == (5, 10 + 45)
    capped = SemanticCache(store, shared=True, id="capped")
    assert (capped.stats().size, len(capped.entries()), capped.stats().evicted) == (7, 7, 38)


def test_a_dead_process_is_taken_over(shared, spawn):
    store, opening = shared
    script = f"""
        from crux.blocks import SemanticCache
        SemanticCache({opening}, shared=True, lease=0.3).get_or_compute("q", ready)
    """
    child = spawn(script)
    assert child.hear() == "ready"
    child.kill()
    cache = SemanticCache(store, shared=True)
    assert cache.get_or_compute("q", lambda: "mine", timeout=30) == cache.get("q").answer == "mine"


def test_the_decorator_goes_by_the_function_and_all_its_arguments(local):
    cache, calls = SemanticCache(local, embed=blind), []

    @cache.cached(ignore=["client"], tags=["t"])
    def ask(question, user, model="small", temperature=0, client=None):
        calls.append(question)
        return len(calls)

    @cache.cached(prompt="text")
    def judge(user, level, text):
        return "judged"

    assert ask(ASKED, "kim") == ask(REWORDED, user="kim", temperature=0, client=object()) == 1
    assert [ask(ASKED, "mei"), ask(ASKED, "kim", "large"), ask(ASKED, "kim", temperature=1)] == [
        *(2, 3, 4)
    ]
    assert judge("kim", 1, ASKED) == "judged"
    assert cache.invalidate_all(model="large") == 1
    with pytest.raises(crux.InvalidInput, match=r"ignore=\['level'\]"):
        judge("kim", object(), ASKED)
    with pytest.raises(crux.InvalidInput, match="pass user="):
        ask(ASKED, None)


def test_the_decorator_gives_back_the_annotated_type(local):
    class Reply(BaseModel):
        on: date

    cache = SemanticCache(local, shared=True)

    @cache.cached()
    def ask(prompt) -> list[Reply]:
        return [Reply(on=date(2030, 1, 2))]

    @cache.cached()
    def wrong(prompt) -> str:
        return 1

    assert ask(ASKED) == ask(ASKED) == [Reply(on=date(2030, 1, 2))]
    with pytest.raises(crux.InvalidInput, match="return annotation"):
        wrong(ASKED)
    assert (cache.stats().size, cache.stats().hits) == (1, 1)


def test_the_decorator_refuses_what_it_cannot_cache(local):
    def stream(prompt):
        yield prompt

    cache = SemanticCache(local, shared=True)
    with pytest.raises(crux.UsageError, match="generator"):
        cache.cached()(stream)
    with pytest.raises(crux.InvalidInput, match="no parameter 'text'"):
        cache.cached(prompt="text")(lambda prompt: 1)
    with pytest.raises(crux.InvalidInput, match="can be ignored"):
        cache.cached(ignore=["user"])(lambda prompt, user: 1)
