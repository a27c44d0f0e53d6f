"""Makes the asyncio twin of a method, so that its logic is written once."""

import os
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextvars import ContextVar, copy_context
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

if TYPE_CHECKING:
    import asyncio

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")

_THREADS = 32
_pools: "dict[asyncio.AbstractEventLoop, tuple[object, AsyncIterator[object]]]" = {}
_spare_loops: "dict[int, asyncio.AbstractEventLoop]" = {}  # by process
_calling_loop: "ContextVar[asyncio.AbstractEventLoop | None]" = ContextVar(
    "crux_loop", default=None
)


class _RequestOnly:
    """Stands in for a store, so that a method hands back its request instead of running it."""

    __slots__ = ("_json",)

    def __init__(self, store: Any) -> None:
        self._json = store._json

    def _run(self, request: object) -> object:
        return request


def threaded(function: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    """The twin that hops to a thread once, for any function or method: `aadd = threaded(add)`."""

    @wraps(function)
    async def twin(*args: P.args, **kwargs: P.kwargs) -> R:
        return await in_thread(function, *args, **kwargs)

    return twin


async def in_thread(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call a function on a thread, from where `finish` can reach back to this event loop."""
    loop, context = sys.modules["asyncio"].get_running_loop(), copy_context()
    context.run(_calling_loop.set, loop)
    if loop not in _pools:
        for ended in [each for each in list(_pools) if each.is_closed()]:
            _pools.pop(ended, None)
        lender = _lend_pool(loop)
        _pools[loop] = await anext(lender), lender
    call = partial(context.run, function, *args, **kwargs)
    return await loop.run_in_executor(_pools[loop][0], call)  # type: ignore[no-any-return]


async def _lend_pool(loop: "asyncio.AbstractEventLoop") -> AsyncIterator[object]:
    """Not the loop's own pool: a thread may wait for an async embedder that needs that one.

    It is a generator so that the loop, which closes those as it ends, ends the threads too.
    """
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(_THREADS, "crux-twin")
    try:
        yield pool
    finally:
        if _pools.pop(loop, None):  # unless the loop was closed without ending its generators
            await loop.run_in_executor(None, pool.shutdown)


def finish(work: Awaitable[R]) -> R:
    """Await from synchronous code: on the loop of the twin that led here, or on a spare one."""
    import asyncio

    async def wait() -> tuple[R] | SystemExit | KeyboardInterrupt:
        _calling_loop.set(None)  # or a synchronous call from in there would wait for itself
        try:
            return (await work,)
        except (SystemExit, KeyboardInterrupt) as ending:  # it is the caller's, and not the loop's
            return ending

    loop = _calling_loop.get() or _spare_loop(os.getpid())
    if asyncio._get_running_loop() is loop:  # that loop is the one that is waiting
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1, "crux-async") as pool:
            outcome = pool.submit(asyncio.run, wait()).result()
    else:
        outcome = asyncio.run_coroutine_threadsafe(wait(), loop).result()
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome[0]


def _spare_loop(process: int) -> "asyncio.AbstractEventLoop":
    """One for good, since an async client stays bound to the loop that it first ran on."""
    import asyncio

    if process not in _spare_loops:
        loop = asyncio.new_event_loop()
        if _spare_loops.setdefault(process, loop) is loop:
            threading.Thread(target=loop.run_forever, name="crux-async", daemon=True).start()
        else:  # another thread was quicker
            loop.close()
    return _spare_loops[process]


def awaited(
    method: Callable[Concatenate[S, P], R],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    """The twin, without a hop, of a store's method that only returns `self._run(request)`."""

    @wraps(method)
    async def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        request = method(_RequestOnly(self), *args, **kwargs)  # type: ignore[arg-type]
        return await self._arun(request)  # type: ignore[no-any-return]

    return twin
