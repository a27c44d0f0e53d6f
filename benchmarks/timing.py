"""Trials that time calls. Inputs are made, and answers checked, with the clock stopped."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterator
from time import perf_counter
from typing import Any

from benchmarks.run import Trial

# Makes a call for each input, and returns the seconds taken and the answers.
Calls = Callable[[list[Any]], tuple[float, list[Any]]]
Check = Callable[[Any, Any], None]  # given an input and its answer


def in_turn(call: Callable[[Any], object]) -> Calls:
    def calls(inputs: list[Any]) -> tuple[float, list[Any]]:
        started = perf_counter()
        answers = [call(each) for each in inputs]
        return perf_counter() - started, answers

    return calls


def awaited(
    runner: asyncio.Runner, call: Callable[[Any], Awaitable[object]], tasks: int = 1
) -> Calls:
    """`tasks` tasks share the inputs, and each awaits one call at a time."""

    async def calls(inputs: list[Any]) -> tuple[float, list[Any]]:
        answers: list[Any] = [None] * len(inputs)
        waiting = enumerate(inputs)

        async def work() -> None:
            for place, each in waiting:
                answers[place] = await call(each)

        started = perf_counter()
        await (work() if tasks == 1 else asyncio.gather(*(work() for _ in range(tasks))))
        return perf_counter() - started, answers

    # Not `runner.run`, which spends longer on signal handlers than a short chunk takes.
    return lambda inputs: runner.get_loop().run_until_complete(calls(inputs))


def for_count(count: int, calls: Calls, inputs: Iterator[Any], check: Check) -> Trial:
    """Mean seconds per call over `count` calls. For writes, so that all stores grow alike."""

    def trial() -> float:
        chunk = list(itertools.islice(inputs, count))
        elapsed, answers = calls(chunk)
        for each, answer in zip(chunk, answers, strict=True):
            check(each, answer)
        return elapsed / count

    return trial


def for_seconds(seconds: float, calls: Calls, inputs: Iterator[Any], check: Check) -> Trial:
    """Mean seconds per call over a round of about `seconds`, and of one call at least.

    Calls go in chunks of about 2 ms: long enough to hide the clock, and short enough that the
    answers held for checking do not crowd the processor's cache.
    """

    def trial() -> float:
        deadline = perf_counter() + seconds
        elapsed, done, count = 0.0, 0, 1
        while not done or perf_counter() < deadline:
            elapsed += for_count(count, calls, inputs, check)() * count
            done += count
            count = max(1, int(0.002 * done / elapsed))
        return elapsed / done

    return trial
