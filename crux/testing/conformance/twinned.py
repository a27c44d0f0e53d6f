"""Drives the asyncio twins from synchronous tests, so that each test is written once."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from crux.blobs.handle import Blobs
from crux.store import CruxStore


class Twinned:
    """Looks like a store or a stream, but awaits `aget` on an event loop when asked to `get`."""

    def __init__(self, target: Any, loop: asyncio.AbstractEventLoop) -> None:
        self._target = target
        self._loop = loop

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._target, f"a{name}", None) or getattr(self._target, name)
        if isinstance(member, Blobs):
            return Twinned(member, self._loop)
        if not callable(member):
            return member

        def call(*args: Any, **kwargs: Any) -> Any:
            result = member(*args, **kwargs)
            if isinstance(result, Awaitable):
                result = self._wait(result)
            if isinstance(result, CruxStore | AsyncIterator):
                return Twinned(result, self._loop)
            return result

        return call

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            return self._wait(anext(self._target))
        except StopAsyncIteration:
            raise StopIteration from None

    def __enter__(self) -> "Twinned":
        return Twinned(self._wait(self._target.__aenter__()), self._loop)

    def __exit__(self, *failure: object) -> None:
        self._wait(self._target.__aexit__(*failure))

    def _wait(self, awaitable: Awaitable[Any]) -> Any:
        async def wait() -> Any:
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self._loop).result()


@contextmanager
def twinned(store: CruxStore) -> Iterator[Any]:
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="twins", daemon=True)
    thread.start()
    try:
        yield Twinned(store, loop)
    finally:
        store.close()  # first, to free any thread of the loop's that a failed test left waiting
        for ending in loop.shutdown_asyncgens, loop.shutdown_default_executor:
            asyncio.run_coroutine_threadsafe(ending(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
