"""How a stream's text is stored and read back."""

from datetime import datetime
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from crux import Conflict, CruxStore, InvalidInput, Set
from crux.blocks import leases
from crux.errors import shown

State: TypeAlias = Literal["waiting", "streaming", "finished", "failed", "interrupted"]

HEAD = "head"
_MARK_EVERY = 256  # characters, and so the most that a reader fetches only to skip
_CHUNK_CHARACTERS = 16_384
_CHUNKS_AT_ONCE = 256


class StreamStatus(Struct, frozen=True):
    """A stream without its text. It is "waiting" until a writer starts it."""

    state: State = "waiting"
    length: int = 0
    chunks: int = 0
    error: str | None = None
    started_at: datetime | None = None
    take: str = ""

    @property
    def ended(self) -> bool:
        return self.state not in ("waiting", "streaming")


class Output(Struct, frozen=True):
    """Some of a stream's text, and the `offset` at which to go on after it."""

    text: str
    offset: int
    state: State
    error: str | None = None


def status_of(store: CruxStore) -> StreamStatus:
    head, lease = store.get_many([HEAD, leases.key(HEAD)])
    status = msgspec.convert(head.value if head else {}, StreamStatus)
    if status.state == "streaming" and not lease:
        return msgspec.structs.replace(status, state="interrupted")
    return status


def held(tx: CruxStore, ticket: str) -> tuple[StreamStatus, float]:
    """The status and the length of the lease, if this is the writer's ticket."""
    head, lease = tx.get_many([HEAD, leases.key(HEAD)])
    if head and lease and leases.holds(lease, ticket):
        return msgspec.convert(head.value, StreamStatus), lease.value["seconds"]
    state = status_of(tx).state
    now = {"waiting": "cleared", "streaming": "another writer's"}.get(state, state)
    raise Conflict(f"this writer no longer holds the stream, which is {now}")


def checked(text: object) -> str:
    if not isinstance(text, str):
        raise InvalidInput(f"a stream takes text, not {shown(text)}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InvalidInput(f"{shown(text)} holds a lone surrogate, which is not text") from None
    return text


def appended(status: StreamStatus, text: str) -> tuple[StreamStatus, list[Set]]:
    writes, number, offset = [], status.chunks, status.length
    for at in range(0, len(text), _CHUNK_CHARACTERS):
        part = text[at : at + _CHUNK_CHARACTERS]
        chunk = {"take": status.take, "offset": offset, "text": part}
        marks = range(-(-offset // _MARK_EVERY), -(-(offset + len(part)) // _MARK_EVERY))
        writes.append(Set(f"chunk/{number:012}", chunk))
        writes += [Set(f"mark/{mark:012}", {"chunk": number}) for mark in marks]
        number, offset = number + 1, offset + len(part)
    return msgspec.structs.replace(status, chunks=number, length=offset), writes


class Reader:
    """A place in a stream. It fetches each chunk once, since none ever changes."""

    def __init__(self, store: CruxStore, offset: int) -> None:
        self._store = store
        self._offset = offset
        self._next: int | None = None if offset else 0  # the chunk, once it is known
        self._take = ""

    def advance(self, status: StreamStatus) -> Output:
        """Everything from here to where `status` says that the stream has got."""
        self._take = self._take or status.take
        self._check(status.take)
        if self._offset > status.length:
            raise InvalidInput(f"offset {self._offset} is past the stream's end, {status.length}")
        parts = []
        if self._offset < status.length:
            if self._next is None:
                mark = self._store.get(f"mark/{self._offset // _MARK_EVERY:012}")
                self._next = mark.value["chunk"] if mark else 0
            for first in range(self._next, status.chunks, _CHUNKS_AT_ONCE):
                numbers = range(first, min(first + _CHUNKS_AT_ONCE, status.chunks))
                for doc in self._store.get_many(f"chunk/{number:012}" for number in numbers):
                    chunk: dict[str, Any] = doc.value if doc else {"take": ""}
                    self._check(chunk["take"])
                    parts.append(chunk["text"][max(0, self._offset - chunk["offset"]) :])
        self._offset, self._next = status.length, status.chunks
        return Output("".join(parts), status.length, status.state, status.error)

    def _check(self, take: str) -> None:
        if take != self._take:
            raise Conflict("the stream was cleared while it was being read; read it from offset 0")
