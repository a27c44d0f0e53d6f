"""From whatever a caller uploads to pieces of a bounded size."""

import os
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from typing import IO, Any, TypeAlias

from crux.blobs.requests import CHUNK, check_upload
from crux.errors import InvalidInput, UsageError, shown
from crux.twins import finish

Bytes: TypeAlias = bytes | bytearray | memoryview
Source: TypeAlias = Bytes | os.PathLike[str] | IO[bytes] | Iterable[bytes] | AsyncIterable[bytes]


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
    size = 0
    for part in parts:
        if not isinstance(part, bytes | bytearray | memoryview):
            raise InvalidInput(f"a stream must give bytes, not {shown(part)}; open files with 'rb'")
        if isinstance(part, memoryview):  # its items may be wider than a byte
            part = part.cast("B") if part.c_contiguous and part.nbytes else part.tobytes()
        check_upload(size := size + len(part))
        for at in range(0, len(part), CHUNK):
            yield bytes(part[at : at + CHUNK])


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
    iterator, end = aiter(parts), object()

    async def step() -> object:
        return await anext(iterator, end)

    while (part := finish(step())) is not end:
        yield part
