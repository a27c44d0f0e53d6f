"""Gathers a model's tokens, and stores them a batch at a time from a thread of its own."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from crux import Closed, CruxError, OutcomeUnknown, UsageError, limits
from crux.blocks import checks, leases
from crux.blocks.streams import chunks
from crux.blocks.streams.chunks import StreamStatus
from crux.twins import in_thread, threaded

if TYPE_CHECKING:
    from crux.blocks.streams.stream import Stream


class StreamWriter:
    """Get one from `Stream.writer`, and use it in `with` or `async with`.

    Once a flush has failed, every call raises that error, and `unsent` has the text left over.
    """

    def __init__(self, stream: "Stream", every: float, **start: Any) -> None:
        self._stream = stream
        self._every = every
        self._start = start
        self._ticket = ""
        self._news = threading.Condition()  # guards the buffer, and wakes the thread
        self._storing = threading.Lock()  # keeps batches in order
        self._buffer: list[str] = []
        self._size = 0
        self._ended = False
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._work, name="crux-stream", daemon=True)

    @property
    def unsent(self) -> str:
        """The text that is not known to be stored."""
        with self._news:
            return "".join(self._buffer)

    def append(self, text: str) -> None:
        """Add text. It does no I/O, unless the store has fallen far behind."""
        if self._add(text):
            self.flush()

    async def aappend(self, text: str) -> None:
        if self._add(text):
            await in_thread(self.flush)

    def flush(self) -> None:
        """Store what has been appended, now."""
        self._check_open()
        self._store()

    def finish(self) -> StreamStatus:
        return self._end(None)

    def fail(self, error: str) -> StreamStatus:
        """End the stream as failed. The text so far stays."""
        return self._end(chunks.checked(checks.text(error, "error")))

    def __enter__(self) -> Self:
        if self._ticket:
            raise UsageError("a writer serves once; stream.writer() makes another")
        self._ticket = self._stream.start(**self._start)
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._ended:
            return
        try:
            self._end(None if error is None else leases.described(error))
        except CruxError as failure:
            if error is None:
                raise
            if failure is not error:  # the stream will show as interrupted
                error.add_note(f"The end of the stream was not stored: {failure}")

    async def __aenter__(self) -> Self:
        await leases.uncut(self.__enter__, lambda _: self.fail("CancelledError"))
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await leases.uncut(lambda: self.__exit__(kind, error, trace))

    aflush = threaded(flush)
    afinish = threaded(finish)
    afail = threaded(fail)

    def _check_open(self) -> None:
        if self._failure:
            raise self._failure
        if self._ended:
            raise Closed("the stream has ended")
        if not self._ticket:
            raise UsageError("a writer works inside `with stream.writer() as writer:`")

    def _add(self, text: str) -> bool:
        """Says whether the caller must wait for the store."""
        chunks.checked(text)
        with self._news:
            self._check_open()
            if text:
                if not self._buffer:
                    self._news.notify()
                self._buffer.append(text)
                self._size += len(text)
            return self._size > limits.UNSENT_CHARACTERS

    def _end(self, error: str | None) -> StreamStatus:
        with self._news:
            if self._ended or not self._ticket:
                self._check_open()
            self._ended = True
            self._news.notify()
        self._thread.join()
        if error is None:
            return self._store(lambda text: self._stream.finish(self._ticket, text))
        return self._store(lambda text: self._stream.fail(self._ticket, error, text))

    def _store(self, write: Callable[[str], StreamStatus] | None = None) -> StreamStatus:
        with self._storing:
            if self._failure:
                raise self._failure
            with self._news:
                count, text = len(self._buffer), "".join(self._buffer)
            try:
                status = write(text) if write else self._stream.append(self._ticket, text)
            except Exception as failure:
                self._failure = failure
                raise
            except BaseException:  # sending the text again might double it
                self._failure = OutcomeUnknown("a flush was interrupted, and may have been stored")
                raise
            with self._news:
                del self._buffer[:count]
                self._size -= len(text)
            return status

    def _work(self) -> None:
        """The first token goes at once. With none to send, an empty append renews the lease."""
        renewal, rest = self._stream.lease / leases.RENEWALS, 0.0
        while True:
            with self._news:
                self._news.wait_for(lambda: self._ended, min(rest, renewal))
                self._news.wait_for(lambda: self._ended or self._buffer, max(0, renewal - rest))
                if self._ended:
                    return
            try:
                self._store()
            except Exception as failure:
                leases.log.warning("%r could not be written to: %s", self._stream, failure)
                return
            rest = self._every
