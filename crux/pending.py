"""A result that another thread will deliver. One side waits for it, the other awaits it."""

import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    import asyncio


class Pending:
    """Set `value` or `error`, then `deliver` it. Its caller first calls `expect` or `aexpect`."""

    __slots__ = ("_future", "_ready", "error", "value")

    def __init__(self) -> None:
        self.value: Any = None
        self.error: BaseException | None = None
        self._future: asyncio.Future[None] | None = None
        self._ready: threading.Lock | None = None

    def expect(self) -> Self:
        self._ready = threading.Lock()
        self._ready.acquire()
        return self

    def aexpect(self) -> "asyncio.Future[None]":
        """What to await before taking the `result`."""
        # Not imported here: a coroutine is running, and a program without any is spared the cost.
        future = self._future = sys.modules["asyncio"].get_running_loop().create_future()
        return future  # type: ignore[no-any-return]

    def wait(self, timeout: float = -1) -> Any:
        if self._ready and not self._ready.acquire(timeout=timeout):
            raise TimeoutError
        return self.result()

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


def deliver(pendings: Iterable[Pending]) -> None:
    """Wake the callers, each event loop once for all of its own."""
    by_loop: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
    for pending in pendings:
        if (future := pending._future) is not None:
            by_loop.setdefault(future.get_loop(), []).append(future)
        elif pending._ready:
            pending._ready.release()
    for loop, futures in by_loop.items():
        with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
            loop.call_soon_threadsafe(_finish, futures)


def _finish(futures: "list[asyncio.Future[None]]") -> None:
    for future in futures:
        if not future.done():  # as it is when its caller was cancelled
            future.set_result(None)
