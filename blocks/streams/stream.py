"""One output of a model."""

import os
import textwrap
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from crux import Conflict, CruxStore, Delete, Set, Touch
from crux.blocks import checks, leases
from crux.blocks.block import Block
from crux.blocks.context import STATE, Focus, Item, Section
from crux.blocks.leases import Seconds
from crux.blocks.streams import chunks
from crux.blocks.streams.chunks import HEAD, Output, Reader, StreamStatus, status_of
from crux.blocks.streams.writer import StreamWriter
from crux.blocks.tools import Tool, tool
from crux.twins import in_thread, threaded

_SHOWN = 4000  # characters at the end that a context may draw on


class Stream(Block[Output]):
    """Text with one writer and any number of readers. Give each output an `id` of its own.

    A writer that is not heard from for `lease` seconds is taken to be dead.
    """

    kind = "stream"

    def __init__(self, store: CruxStore, *, id: str = "default", lease: Seconds = 30) -> None:
        super().__init__(store, id=id)
        self.lease = leases.seconds(lease, "lease")

    def writer(
        self,
        *,
        metadata: Mapping[str, Any] | None = None,
        resume: bool = False,
        every: Seconds = 0.05,
    ) -> StreamWriter:
        """For `with` or `async with`: stores tokens in batches, `every` seconds apart or more."""
        return StreamWriter(
            self, leases.seconds(every, "every", 0), metadata=metadata, resume=resume
        )

    # What a writer is made of. Each call is one commit.

    def start(self, *, metadata: Mapping[str, Any] | None = None, resume: bool = False) -> str:
        """Become the writer, and get its ticket. `resume` takes over a broken stream."""
        given, ticket = checks.metadata(metadata), leases.new_ticket(HEAD)

        def start(tx: CruxStore) -> None:
            status = status_of(tx)
            if status.state == "waiting":
                status = StreamStatus(started_at=tx.now(), take=os.urandom(4).hex())
            elif not (resume and status.state in ("failed", "interrupted")):
                way = "" if status.state in ("streaming", "finished") else "pass resume=True, "
                raise Conflict(f"the stream is {status.state}; {way}clear() it, or use another id")
            head = msgspec.to_builtins(replace(status, state="streaming", error=None))
            tx.set_many({HEAD: head} if metadata is None else {HEAD: head, "metadata": given})
            leases.grant(tx, HEAD, ticket, self.lease)

        self.store.mutate(start)
        return ticket

    def append(self, ticket: str, text: str) -> StreamStatus:
        """Store text and renew the lease. This and the next two refuse a stale ticket."""
        return self._write(ticket, text)

    def finish(self, ticket: str, text: str = "") -> StreamStatus:
        return self._write(ticket, text, state="finished")

    def fail(self, ticket: str, error: str, text: str = "") -> StreamStatus:
        return self._write(ticket, text, state="failed", error=checks.text(error, "error"))

    # Reading

    def status(self) -> StreamStatus:
        return status_of(self.store)

    def metadata(self) -> dict[str, Any]:
        return doc.value if (doc := self.store.get("metadata")) else {}

    def read(self, offset: int = 0) -> Output:
        """The text so far, after its first `offset` characters."""
        checks.whole(offset, "offset", least=0)
        return self.store.query(lambda tx: Reader(tx, offset).advance(status_of(tx)))

    def follow(self, offset: int = 0, *, timeout: Seconds | None = None) -> Iterator[Output]:
        """The text after `offset`, then each new piece. The last one's state says how it ended.

        It waits for a stream that has yet to start. Raises TimeoutError after so long with no news.
        """
        reader, patience = self._following(offset, timeout)
        with self.store.watch(status_of) as live:
            while True:
                output = reader.advance(status := live.next(patience))
                if output.text or status.ended:
                    yield output
                if status.ended:
                    return

    async def afollow(
        self, offset: int = 0, *, timeout: Seconds | None = None
    ) -> AsyncIterator[Output]:
        reader, patience = self._following(offset, timeout)
        with self.store.watch(status_of) as live:
            while True:
                output = await in_thread(reader.advance, status := await live.anext(patience))
                if output.text or status.ended:
                    yield output
                if status.ended:
                    return

    def view(self) -> Output:
        # By listing, which a server sends to a watcher as edits to the last one.
        def read(tx: CruxStore) -> Output:
            status, text = status_of(tx), "".join(doc.value["text"] for doc in tx.scan("chunk/"))
            return Output(text, status.length, status.state, status.error)

        return self.store.query(read)

    def sections(self, focus: Focus) -> list[Section]:
        output = self.read(max(0, self.status().length - _SHOWN))
        lines = [part for line in output.text.splitlines() for part in textwrap.wrap(line, 400)]
        if output.state not in ("waiting", "finished"):
            lines.append(f"({output.state}{f': {output.error}' if output.error else ''})")
        return [
            Section(self.name, [Item(line) for line in reversed(lines)], STATE, transcript=True)
        ]

    def all_tools(self) -> list[Tool]:
        def read_stream(offset: int = 0) -> Output:
            """Read the output so far. Pass the offset that comes back to get only what is new."""
            return self.read(offset)

        return [tool(read_stream)]

    astart = threaded(start)
    aappend = threaded(append)
    afinish = threaded(finish)
    afail = threaded(fail)
    astatus = threaded(status)
    ametadata = threaded(metadata)
    aread = threaded(read)

    def _following(self, offset: int, timeout: Seconds | None) -> tuple[Reader, float | None]:
        reader = Reader(self.store, checks.whole(offset, "offset", least=0))
        return reader, None if timeout is None else leases.seconds(timeout, "timeout", 0)

    def _write(self, ticket: str, text: str, **ending: Any) -> StreamStatus:
        leases.name_on(ticket)
        chunks.checked(text)

        def write(tx: CruxStore) -> StreamStatus:
            status, lease = chunks.held(tx, ticket)
            status, writes = chunks.appended(replace(status, **ending), text)
            if text or ending:
                writes.append(Set(HEAD, msgspec.to_builtins(status)))
            key = leases.key(HEAD)
            tx.write([*writes, Delete(key) if ending else Touch(key, lease)])
            return status

        return self.store.mutate(write)
