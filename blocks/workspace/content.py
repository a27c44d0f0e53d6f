"""A file's bytes: small text in its document, and all else in blobs."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import TypeAlias

from crux import Blob, CruxStore, InvalidInput, LimitExceeded, NotFound, StorageError, limits
from crux.blobs.sources import Source, pieces
from crux.blocks.workspace.records import Content, Record

Data: TypeAlias = str | Blob | Source

_MERGED_BYTES = 8 * limits.MIB  # the most that an append writes again


def stored(store: CruxStore, data: Data, most: int | None = None) -> Content:
    """Upload what must be uploaded, and stop at once if it is more than `most` bytes."""
    if isinstance(data, Blob):
        return Content((data,))
    source = encoded(data) if isinstance(data, str) else data
    parts = capped(pieces(source, repeatable=store.in_transaction), most)
    start = bytearray()
    for part in parts:
        start += part
        if len(start) > limits.INLINE_BYTES:
            break
    else:
        if 0 not in start:
            with suppress(UnicodeDecodeError):
                return Content((), start.decode())
    whole = source if store.in_transaction else chain([bytes(start)], parts)
    return Content((store.blobs.put(whole),))


def encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InvalidInput("the text holds a lone surrogate, which UTF-8 cannot store") from None


def capped(parts: Iterator[bytes], most: int | None) -> Iterator[bytes]:
    size = 0
    for part in parts:
        size += len(part)
        if most is not None and size > most:
            raise LimitExceeded(f"the data is more than the workspace's quota of {most:,} bytes")
        yield part


def joined(store: CruxStore, old: Record, added: Content) -> Content:
    """A small part is merged with those after it once they outgrow it, so parts stay few."""
    parts: list[Blob | bytes] = [*old.content.blobs]
    tail = (old.content.text + added.text).encode()
    if not added.blobs and len(tail) <= limits.INLINE_BYTES:
        return Content(old.content.blobs, tail.decode())
    parts += [tail, *added.blobs] if tail else added.blobs
    first, after = len(parts) - 1, 0
    for at in reversed(range(len(parts))):
        if after + (size := _size(parts[at])) > _MERGED_BYTES:
            break
        first, after = at if size <= after else first, after + size
    if len(last := parts[first:]) > 1:
        whole = (p if isinstance(p, bytes) else b"".join(_named(store, old.path, p)) for p in last)
        parts[first:] = [b"".join(whole)]
    return Content(tuple(p if isinstance(p, Blob) else store.blobs.put(p) for p in parts))


def stream(
    store: CruxStore, record: Record, start: int = 0, length: int | None = None
) -> Iterator[bytes]:
    end = record.size if length is None else min(record.size, start + length)
    at = 0
    for blob in record.content.blobs:
        low, high = max(start - at, 0), min(end - at, blob.size)
        if low < high:
            yield from _named(store, record.path, blob, low, high - low)
        at += blob.size
    if end > max(at, start):
        yield record.content.text.encode()[max(start - at, 0) : end - at]


def read(store: CruxStore, record: Record, purpose: str) -> bytes:
    """All of a file that is small enough to work on in memory."""
    if record.size > limits.EDIT_BYTES:
        raise LimitExceeded(
            f"{record.path} is {record.size:,} bytes; {purpose} takes up to {limits.EDIT_BYTES:,}"
        )
    return b"".join(stream(store, record))


def _named(
    store: CruxStore, path: str, blob: Blob, start: int = 0, length: int | None = None
) -> Iterator[bytes]:
    try:
        yield from store.blobs.stream(blob, start, length)
    except (NotFound, StorageError) as error:
        raise type(error)(f"the content of {path} cannot be read: {error}") from None


def _size(part: Blob | bytes) -> int:
    return part.size if isinstance(part, Blob) else len(part)
