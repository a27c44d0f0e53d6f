"""Makes the asyncio twin of a method, so that its logic is written once."""

import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar, copy_context
from functools import cache, partial, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

if TYPE_CHECKING:
    import asyncio

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")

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


def in_thread(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Awaitable[R]:
    """Call a function on a thread, from where `finish` can reach back to this event loop."""
    import asyncio

    loop, context = asyncio.get_running_loop(), copy_context()
    context.run(_calling_loop.set, loop)
    return loop.run_in_executor(None, context.run, partial(function, *args, **kwargs))


def finish(work: Awaitable[R]) -> R:
    """Await from synchronous code: on the loop of the twin that led here, or on a spare one."""
    import asyncio

    async def wait() -> R:
        _calling_loop.set(None)  # or a synchronous call from in there would wait for itself
        return await work

    return asyncio.run_coroutine_threadsafe(
        wait(), _calling_loop.get() or _spare_loop(os.getpid())
    ).result()


@cache
def _spare_loop(process: int) -> "asyncio.AbstractEventLoop":
    """One for good, since an async client stays bound to the loop that it first ran on."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="crux-async", daemon=True).start()
    return loop


def awaited(
    method: Callable[Concatenate[S, P], R],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    """The twin, without a hop, of a store's method that only returns `self._run(request)`."""

    @wraps(method)
    async def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        request = method(_RequestOnly(self), *args, **kwargs)  # type: ignore[arg-type]
        return await self._arun(request)  # type: ignore[no-any-return]

    return twin
