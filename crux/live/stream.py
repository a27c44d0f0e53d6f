"""What watches and feeds share: they iterate, time out and close the same way."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, Self, TypeVar

from crux.errors import Closed, InvalidInput, shown

T = TypeVar("T")

OFFLINE_SECONDS = 0.05  # between looks at whether a lost connection is back


class Stream(ABC, Generic[T]):
    @abstractmethod
    def next(self, timeout: float | None = None) -> T:
        """The next item. Raises TimeoutError if there is none in time, and Closed after the end."""

    @abstractmethod
    async def anext(self, timeout: float | None = None) -> T: ...

    @abstractmethod
    def close(self) -> None:
        """End the stream, from any thread. A loop over it finishes."""

    def until(self, wanted: Callable[[T], object], timeout: float | None = None) -> T:
        """The first item that is wanted. `timeout` is for the whole wait."""
        end = Deadline(timeout)
        while not wanted(item := self.next(end.remaining())):
            end.left(0)
        return item

    async def auntil(self, wanted: Callable[[T], object], timeout: float | None = None) -> T:
        end = Deadline(timeout)
        while not wanted(item := await self.anext(end.remaining())):
            end.left(0)
        return item

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        try:
            return self.next()
        except Closed:
            raise StopIteration from None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        try:
            return await self.anext()
        except Closed:
            raise StopAsyncIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


class Deadline:
    def __init__(self, timeout: float | None) -> None:
        if timeout is not None and (not isinstance(timeout, int | float) or math.isnan(timeout)):
            raise InvalidInput(f"timeout must be a number of seconds or None, not {shown(timeout)}")
        self._timeout = timeout
        self._at = time.monotonic() + (timeout or 0)

    def left(self, at_most: float) -> float:
        """How long to wait now. Raises TimeoutError if the time is up."""
        if self._timeout is None:
            return at_most
        if (left := self._at - time.monotonic()) <= 0:
            raise TimeoutError(f"nothing new within {self._timeout} seconds")
        return min(left, at_most)

    def remaining(self) -> float | None:
        return None if self._timeout is None else max(self._at - time.monotonic(), 0)
