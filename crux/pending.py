"""A result that another thread will deliver. One side waits for it, the other awaits it."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio


class Pending:
    """Set `value` or `error`, then `deliver` it."""

    __slots__ = ("_future", "_ready", "error", "value")

    def __init__(self, *, awaited: bool = False) -> None:
        self.value: Any = None
        self.error: BaseException | None = None
        self._future: asyncio.Future[None] | None = None
        if awaited:
            self._future = _running_loop().create_future()
        else:
            self._ready = threading.Lock()
            self._ready.acquire()

    def wait(self, timeout: float | None = None) -> Any:
        if not self._ready.acquire(timeout=-1 if timeout is None else max(timeout, 0)):
            raise TimeoutError
        return self._result()

    async def awaited(self) -> Any:
        assert self._future is not None
        await self._future
        return self._result()

    def _result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


def deliver(pendings: Iterable[Pending]) -> None:
    """Wake the callers, each event loop once for all of its own."""
    by_loop: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
    for pending in pendings:
        if (future := pending._future) is None:
            pending._ready.release()
        else:
            by_loop.setdefault(future.get_loop(), []).append(future)
    for loop, futures in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
            loop.call_soon_threadsafe(_finish, futures)


def _finish(futures: "list[asyncio.Future[None]]") -> None:
    for future in futures:
        if not future.done():  # as it is when its caller was cancelled
            future.set_result(None)


def _running_loop() -> "asyncio.AbstractEventLoop":
    import asyncio  # a third of the import time of a program that has no use for it

    return asyncio.get_running_loop()
