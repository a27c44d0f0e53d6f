"""From whatever a caller uploads to pieces of a bounded size."""

import os
from collections.abc import AsyncIterable, Callable, Coroutine, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import wraps
from typing import IO, TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar

from crux.blobs.requests import CHUNK, check_upload
from crux.errors import InvalidInput, Unavailable, UsageError, shown
from crux.twins import finish, in_thread

if TYPE_CHECKING:
    import asyncio

P = ParamSpec("P")
R = TypeVar("R")

Bytes: TypeAlias = bytes | bytearray | memoryview
Source: TypeAlias = Bytes | os.PathLike[str] | IO[bytes] | Iterable[bytes] | AsyncIterable[bytes]


class _Caller:
    """The coroutine that an upload's thread works for."""

    gone = False
    step: "asyncio.Task[Any] | None" = None  # what waits for an async source's next piece

    def check(self) -> None:
        if self.gone:
            raise Unavailable("the upload was cancelled")


_caller: ContextVar[_Caller | None] = ContextVar("crux_uploader", default=None)


def uploading(function: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    """Like `threaded`, but cancelling it stops the reading of its source, which may never end."""

    @wraps(function)
    async def twin(*args: P.args, **kwargs: P.kwargs) -> R:
        caller = _Caller()

        def call() -> R:
            _caller.set(caller)  # in the thread's own copy of the context
            return function(*args, **kwargs)

        try:
            return await in_thread(call)
        finally:
            caller.gone = True
            if caller.step:
                caller.step.cancel()

    return twin


def pieces(source: Source, *, repeatable: bool = False) -> Iterator[bytes]:
    """With `repeatable`, refuse a stream, which would be empty when a transaction runs again."""
    if isinstance(source, bytes | bytearray | memoryview):
        return _cut([source])
    if isinstance(source, os.PathLike):
        return _from_path(source)
    streams = hasattr(source, "read") or isinstance(source, Iterable | AsyncIterable)
    if not streams or isinstance(source, str | Mapping):
        raise InvalidInput(
            f"expected bytes, a Path, a binary file or an iterable of bytes, not {shown(source)}"
        )
    if repeatable:
        raise UsageError(
            "a transaction may run again, and a stream can be read only once; "
            "upload it before the transaction, or pass bytes or a Path"
        )
    if isinstance(source, AsyncIterable):
        return _cut(_awaited(source))
    return _cut(_read(source) if hasattr(source, "read") else source)


def _cut(parts: Iterable[object]) -> Iterator[bytes]:
    size, caller = 0, _caller.get() or _Caller()
    for part in parts:
        if not isinstance(part, bytes | bytearray | memoryview):
            raise InvalidInput(f"a stream must give bytes, not {shown(part)}; open files with 'rb'")
        if isinstance(part, memoryview):  # its items may be wider than a byte
            part = part.cast("B") if part.c_contiguous and part.nbytes else part.tobytes()
        check_upload(size := size + len(part))
        for at in range(0, len(part), CHUNK):
            caller.check()
            yield bytes(part[at : at + CHUNK])
    caller.check()  # a source may have ended early for the same reason


def _read(file: Any) -> Iterator[object]:
    while (part := file.read(CHUNK)) != b"":
        yield part


def _from_path(path: os.PathLike[str]) -> Iterator[bytes]:
    try:
        with open(path, "rb") as file:
            check_upload(os.fstat(file.fileno()).st_size)
            yield from _cut(_read(file))
    except OSError as error:
        raise InvalidInput(f"cannot read {shown(os.fspath(path))}: {error.strerror}") from None


def _awaited(parts: AsyncIterable[bytes]) -> Iterator[object]:
    import asyncio

    iterator, end, caller = aiter(parts), object(), _caller.get() or _Caller()

    async def step() -> object:
        caller.check()
        caller.step = asyncio.current_task()
        _caller.set(None)  # tasks that the source starts are no part of this upload
        return await anext(iterator, end)

    while (part := finish(step())) is not end:
        yield part
