"""A live query. It runs on the thread that asks for a result, and only if something has changed."""

import _thread
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

from crux.errors import Closed, StorageError, Unavailable
from crux.live.stream import OFFLINE_SECONDS, Deadline, Stream
from crux.pending import Pending, deliver
from crux.session import Function, Root
from crux.twins import in_thread

T = TypeVar("T")

_fingerprint = msgspec.json.Encoder(enc_hook=lambda _: None).encode


class _Outcome:
    """A result or an error."""

    def __init__(self, value: Any = None, error: Exception | None = None) -> None:
        self.value = value
        self.error = error
        # Equality alone takes True for 1, and goes by what the caller has since done to a result.
        try:
            self._print = _fingerprint(repr(error) if error else value)
        except (TypeError, ValueError, RecursionError):
            self._print = b""

    def same_as(self, other: "_Outcome") -> bool:
        try:
            return self._print == other._print and bool(self.value == other.value)
        except (TypeError, ValueError):  # as with arrays
            return False


def _call_if_alive(method: "weakref.WeakMethod[Callable[[], None]]") -> None:
    if alive := method():
        alive()


class Watch(Stream[T]):
    """Gives a function's current result, then each different one.

    A slow reader skips to the newest. If the function raises, so does `next`; the watch goes on.
    """

    def __init__(self, root: Root, function: Function) -> None:
        self._lock = threading.Lock()
        self._evaluating = threading.Lock()
        self._waiters: set[Pending] = set()
        self._dirty = True
        self._closed = False
        self._given: _Outcome | None = None
        self._ready: _Outcome | None = None  # kept here, so that a cancelled caller loses nothing
        self._root = root
        # The store holds it weakly, so that one which is dropped unclosed ends too. It is closed on
        # a new thread, as a finalizer may interrupt code that holds any lock.
        self._source = root.source(
            function, partial(_call_if_alive, weakref.WeakMethod(self._wake))
        )
        self._finalizer = weakref.finalize(self, _thread.start_new_thread, self._source.close, ())
        self._finalizer.atexit = False

    def next(self, timeout: float | None = None) -> T:
        deadline = Deadline(timeout)
        while True:
            if online := self._root.online:
                self._refresh()
            if outcome := self._take():
                return self._open(outcome)
            left = deadline.left(3600 if online else OFFLINE_SECONDS)
            waiter = Pending().expect()
            with self._waiting(waiter, online), suppress(TimeoutError):
                waiter.wait(left)

    async def anext(self, timeout: float | None = None) -> T:
        import asyncio

        deadline = Deadline(timeout)
        while True:
            if (online := self._root.online) and (self._dirty or self._evaluating.locked()):
                await in_thread(self._refresh)
            if outcome := self._take():
                return self._open(outcome)
            left = deadline.left(3600 if online else OFFLINE_SECONDS)
            waiter = Pending()
            woken = waiter.aexpect()
            with self._waiting(waiter, online), suppress(TimeoutError):
                async with asyncio.timeout(left):
                    await woken

    def close(self) -> None:
        self._closed = True
        self._finalizer.detach()
        self._wake()
        if self._evaluating.acquire(blocking=False):  # otherwise its holder sees to it
            try:
                self._source.close()
            finally:
                self._evaluating.release()

    def _wake(self) -> None:
        with self._lock:
            self._dirty = True
            waiters, self._waiters = self._waiters, set()
        deliver(waiters)

    @contextmanager
    def _waiting(self, waiter: Pending, online: bool) -> Iterator[None]:
        with self._lock:
            if (self._dirty and online) or self._closed:
                deliver([waiter])
            else:
                self._waiters.add(waiter)
        try:
            yield
        finally:
            with self._lock:
                self._waiters.discard(waiter)

    def _refresh(self) -> None:
        with self._evaluating:
            if self._dirty and not self._closed:
                self._dirty = False
                outcome = self._evaluate()
                with self._lock:
                    self._ready = None if self._given and outcome.same_as(self._given) else outcome
        if self._closed:
            self.close()

    def _evaluate(self) -> _Outcome:
        try:
            return _Outcome(self._source.evaluate())
        except BaseException as error:
            if isinstance(error, Exception) and not isinstance(
                error, Closed | StorageError | Unavailable
            ):
                return _Outcome(error=error)
            self._dirty = True  # this is no answer of the function's, so ask again next time
            raise

    def _take(self) -> _Outcome | None:
        if self._closed:
            raise Closed("the watch is closed")
        with self._lock:
            outcome, self._ready = self._ready, None
            self._given = outcome or self._given
        return outcome

    def _open(self, outcome: _Outcome) -> T:
        if outcome.error:
            raise outcome.error
        return outcome.value  # type: ignore[no-any-return]
