"""Makes the asyncio twin of a method, so that its logic is written once."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")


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
        import asyncio

        return await asyncio.to_thread(function, *args, **kwargs)

    return twin


def awaited(
    method: Callable[Concatenate[S, P], R],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, R]]:
    """The twin, without a hop, of a store's method that only returns `self._run(request)`."""

    @wraps(method)
    async def twin(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        request = method(_RequestOnly(self), *args, **kwargs)  # type: ignore[arg-type]
        return await self._arun(request)  # type: ignore[no-any-return]

    return twin
