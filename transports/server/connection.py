"""One client's websocket."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

import msgspec
from starlette.types import Receive, Send

from crux import limits
from crux.engine.receipts import Once
from crux.errors import (
    CruxError,
    LimitExceeded,
    OutcomeUnknown,
    PermissionDenied,
    ProtocolError,
    Stale,
    Unauthenticated,
    Unavailable,
    UsageError,
)
from crux.namespaces import encode_name
from crux.transports.keys import Key, Keyring
from crux.transports.protocol import messages
from crux.transports.protocol.messages import Fault, encode
from crux.transports.protocol.subscriptions import State, Subscriptions
from crux.transports.server.broadcaster import Broadcaster, Listener, Query
from crux.transports.server.credentials import Credentials
from crux.transports.server.functions import Functions, fault
from crux.transports.server.leases import Lease, Leases
from crux.transports.server.outlet import Outlet

_SILENT_BEATS = 3
_READS_AT_ONCE = 16  # each holds its result until that is sent
_BYTES_IN_FLIGHT = 2 * limits.FRAME_BYTES
_REFUSED, _RESTARTING = 1008, 1012  # close codes of RFC 6455's registry


@dataclass
class Shared:
    """What all the connections of a running server share."""

    functions: Functions
    keyring: Keyring
    broadcaster: Broadcaster
    connections: "set[Connection]" = field(default_factory=set)
    pinned: set[Lease] = field(default_factory=set)


@dataclass
class _Refusal:
    state: State


class Connection:
    """One task reads frames and starts a task for each call. `serve` sends updates that wait."""

    def __init__(self, shared: Shared, receive: Receive, send: Send, outlet: Outlet | None) -> None:
        self._shared = shared
        self._receive = receive
        self._send = send
        self._outlet = outlet
        self._loop = asyncio.get_running_loop()
        self._credentials = Credentials(
            shared.functions, shared.keyring, shared.broadcaster, self._end
        )
        self._subscriptions = Subscriptions()
        self._queries: dict[int, tuple[Query, Listener]] = {}
        self._leases = Leases(shared.functions, shared.pinned)
        self._calls: dict[asyncio.Task[None], int] = {}  # with the size of each one's frame
        self._bytes_in_flight = 0
        self._reads = asyncio.Semaphore(_READS_AT_ONCE)
        self._sending = asyncio.Lock()
        self._in_order = asyncio.Lock()
        self._news: asyncio.Future[None] = self._loop.create_future()
        self._lifetime = asyncio.timeout(limits.HELLO_SECONDS)
        self._reader: asyncio.Task[None] | None = None
        self._farewell: CruxError | None = ProtocolError("no hello came in time")
        self._ended = False
        self._ping_due = False
        self._paused = False
        self._silent_beats = 0
        self._heartbeat: asyncio.TimerHandle | None = None

    @property
    def _key(self) -> Key:
        return self._credentials.key

    def load(self) -> tuple[str, int, int]:
        """The name of its key, and its subscriptions and calls under way."""
        return self._key.name, len(self._queries), len(self._calls)

    async def serve(self) -> None:
        await self._receive()
        await self._send({"type": "websocket.accept"})
        try:
            async with self._lifetime:
                self._shared.connections.add(self)
                await self._greet()
                self._reader = asyncio.create_task(self._read())
                self._beat(first=True)
                while True:
                    await self._news
                    self._news = self._loop.create_future()
                    await self._flush()
        except (TimeoutError, OSError):
            pass
        except CruxError as error:
            self._farewell = error
        finally:
            self._ended = True
            self._credentials.close()
            await self._clean_up()

    async def drain(self) -> None:
        """Take no more calls, answer those under way, and tell the client to come back later."""
        if self._reader:
            self._reader.cancel()
        if self._calls:
            await asyncio.wait(self._calls, timeout=limits.STOP_SECONDS)
        self._end(Unavailable("the server is stopping"))

    def _end(self, farewell: CruxError | None) -> None:
        if not self._ended and not self._lifetime.expired():
            self._ended, self._farewell = True, farewell
            self._lifetime.reschedule(0)

    async def _clean_up(self) -> None:
        for stoppable in self._reader, self._heartbeat:
            if stoppable:
                stoppable.cancel()
        for id in list(self._queries):
            self._unsubscribe(id)
        try:
            if error := self._farewell:
                # In a time limit, since this client may be one that has stopped reading.
                with suppress(OSError, RuntimeError):
                    async with asyncio.timeout(1):
                        await self._send_text(
                            encode(messages.Error(None, Fault.of(error))).decode()
                        )
                        code = _RESTARTING if isinstance(error, Unavailable) else _REFUSED
                        await self._send({"type": "websocket.close", "code": code})
            await self._leases.close()
        finally:
            self._shared.connections.discard(self)
        if self._calls:  # they are not cancelled: a write that has been accepted is finished
            await asyncio.wait(self._calls, timeout=limits.STOP_SECONDS)

    async def _greet(self) -> None:
        if len(self._shared.connections) > limits.CONNECTIONS:
            raise Unavailable(f"the server has {limits.CONNECTIONS:,} connections already")
        hello = messages.decode(messages.CLIENT_FRAMES, await self._next_frame())
        if not isinstance(hello, messages.Hello):
            raise Unauthenticated("the first frame must be a hello, with a key")
        if hello.protocol != messages.VERSION:
            raise ProtocolError(
                f"the client speaks protocol {hello.protocol} and the server {messages.VERSION}"
            )
        seconds_left = await self._credentials.present(hello.key)
        if not self._ended:
            self._farewell = None
            self._lifetime.reschedule(None)
        welcome = messages.Welcome(
            messages.VERSION,
            limits.HEARTBEAT_SECONDS,
            limits.RESEND_SECONDS,
            self._key.may_write,
            msgspec.to_builtins(self._key.acts_as),
            self._key.id,
            seconds_left,
        )
        await self._send_text(encode(welcome).decode())

    def _beat(self, *, first: bool = False) -> None:
        # While calls hold up the reader, pongs go unread; then it is enough that pings get out.
        alive = self._paused and not self._sending.locked()
        if self._outlet and self._outlet.heard:  # part of a long frame, perhaps
            alive, self._outlet.heard = True, False
        self._silent_beats = 0 if alive else self._silent_beats + 1
        if self._silent_beats > _SILENT_BEATS:
            return self._end(Unavailable("the client stopped answering pings"))
        if not first:
            self._ping_due = True
            self._wake()
        self._heartbeat = self._loop.call_later(limits.HEARTBEAT_SECONDS, self._beat)
        return None

    # Reading

    async def _next_frame(self) -> str | bytes:
        event = await self._receive()
        if event["type"] != "websocket.receive":
            self._farewell = None
            raise ConnectionResetError
        return event.get("text") or event.get("bytes") or b""

    async def _read(self) -> None:
        try:
            while True:
                frame = await self._next_frame()
                self._silent_beats = 0
                if work := self._accept(frame):
                    task = asyncio.create_task(work)
                    self._calls[task] = len(frame)
                    self._bytes_in_flight += len(frame)
                    task.add_done_callback(self._finished)
                while (
                    len(self._calls) >= limits.CALLS_IN_FLIGHT
                    or self._bytes_in_flight > _BYTES_IN_FLIGHT
                ):
                    self._paused = True
                    await asyncio.wait(self._calls, return_when=asyncio.FIRST_COMPLETED)
                self._paused = False
        except OSError:
            self._end(None)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._bytes_in_flight -= self._calls.pop(task)

    def _accept(self, frame: str | bytes) -> Coroutine[Any, Any, None] | None:
        try:
            message = messages.decode(messages.CLIENT_FRAMES, frame)
        except CruxError as error:
            return self._reply(encode(messages.Error(messages.id_in(frame), Fault.of(error))))
        match message:
            case messages.Ask():
                return self._answer(message)
            case messages.Subscribe():
                self._subscribe(message)
            case messages.Unsubscribe():
                self._unsubscribe(message.id)
            case messages.End():
                return self._end_lease(message.tx)
            case messages.Hello():
                self._end(ProtocolError("a second hello"))
        return None

    # Calls

    async def _answer(self, ask: messages.Ask) -> None:
        holding, metrics, started = False, self._shared.broadcaster.metrics, perf_counter()

        async def hold_a_read() -> None:
            nonlocal holding
            holding = await self._reads.acquire()

        try:
            await self._credentials.confirm()
            if self._ended and isinstance(ask, messages.Begin):  # nothing would close it
                return
            if isinstance(ask, messages.Call):
                value = await self._call(ask, hold_a_read)
                metrics.called(ask.function, started)
            elif isinstance(ask, messages.Renew):
                value = encode(None if self._ended else await self._credentials.present(ask.key))
                if self._ended:  # meanwhile
                    self._credentials.close()
            else:
                await self._control(ask)
                value = b"null"
            frame = b'{"type":"result","id":%d,"value":%b}' % (ask.id, value)
        except (Exception, Stale) as error:
            name = ask.function if isinstance(ask, messages.Call) else "the server"
            frame = encode(messages.Error(ask.id, problem := fault(error, name)))
            metrics.failed(name, started, problem.code)
        await self._reply(frame)
        if holding:
            self._reads.release()

    async def _end_lease(self, id: int) -> None:
        with suppress(CruxError):  # as its begin did, which it would otherwise overtake
            await self._credentials.confirm()
        await self._leases.end(id)

    async def _call(self, call: messages.Call, hold_a_read: Callable[[], Awaitable[None]]) -> bytes:
        bound = self._shared.functions.bind(self._key, call.function, call.args)
        if call.tx is not None:
            return await self._leases.call(call.tx, bound, hold_a_read)
        if bound.kind == "query":
            await hold_a_read()
            return await bound.run(None)
        if call.resent and bound.kind == "action":
            raise OutcomeUnknown(
                f"the connection was lost during {call.function}, which is never run twice"
            )
        async with AsyncExitStack() as stack:
            if call.ordered and bound.kind == "mutation":
                await stack.enter_async_context(self._in_order)
            if held := call.optimistic and bound.kind == "mutation":
                await stack.enter_async_context(self._sending)  # no update goes out meanwhile
            result = await bound.run(self._once(call.once) if call.once else None)
            await self._show_own_writes()
            if held:
                with suppress(OSError, RuntimeError):  # the client has gone
                    await self._send_text(encode(messages.Applied(call.id)).decode())
        return result

    async def _control(self, ask: messages.Ask) -> None:
        match ask:
            case messages.Sync():
                await self._shared.broadcaster.current()
            case messages.Begin():
                # A key that may not write gets an error from its first write, which names the
                # cause.
                await self._leases.begin(ask.tx, writable=ask.writable and self._key.may_write)
            case messages.Rollback():
                await self._leases.roll_back(ask.tx, ask.steps)
            case messages.Commit():
                if not self._key.may_write:
                    raise PermissionDenied("this key may not write")
                await self._leases.commit(ask.tx, self._once(ask.once))
                await self._show_own_writes()

    async def _show_own_writes(self) -> None:
        """Make a write's updates due, so that they go out before its answer."""
        if self._shared.broadcaster.any_outdated(query for query, _ in self._queries.values()):
            await self._shared.broadcaster.current()

    def _once(self, once: tuple[str, int]) -> Once:
        encode_name(once[0], "slot")
        return Once(f"{self._key.id}/{once[0]}", once[1])

    # Subscriptions

    def _subscribe(self, message: messages.Subscribe) -> None:
        id = message.id
        self._unsubscribe(id)
        try:
            if len(self._queries) >= limits.SUBSCRIPTIONS:
                raise LimitExceeded(f"a connection holds {limits.SUBSCRIPTIONS:,} subscriptions")
            bound = self._shared.functions.bind(self._key, message.function, message.args)
            if bound.kind != "query":
                raise UsageError(f"the {bound.kind} {message.function} is no query to subscribe to")
        except Exception as error:
            if len(self._subscriptions.due) > 2 * limits.SUBSCRIPTIONS:
                return self._end(LimitExceeded("too many refused subscriptions have gone unread"))
            self._subscriptions.due[id] = _Refusal(State(fault(error, message.function)))
            return self._wake()
        listener = partial(self._changed, id)
        query = self._shared.broadcaster.subscribe(message.function, bound, listener)
        self._queries[id] = query, listener
        return None

    def _unsubscribe(self, id: int) -> None:
        self._subscriptions.forget(id)
        if entry := self._queries.pop(id, None):
            self._shared.broadcaster.unsubscribe(*entry)

    def _changed(self, id: int, query: Query) -> Callable[[], None]:
        self._subscriptions.due[id] = query
        return self._offer

    # Sending

    def _offer(self) -> None:
        """Send the update now if the socket will take it, and otherwise leave it to `serve`."""
        if self._ended or not (self._outlet and self._outlet.ready) or self._sending.locked():
            self._wake()
        elif frame := self._subscriptions.frame(self._shared.broadcaster.position):
            self._outlet.send_now(frame)
            if self._subscriptions.unfinished or self._subscriptions.due:
                self._wake()

    def _wake(self) -> None:
        if not self._news.done():
            self._news.set_result(None)

    async def _flush(self, then: bytes | None = None) -> None:
        """Send what is due. The frame is made last thing, so it holds the newest results."""
        async with self._sending:
            if self._ended:
                return
            while self._subscriptions.unfinished:
                await self._send_update()
            if self._subscriptions.due:
                await self._send_update()
            while self._subscriptions.unfinished:
                await self._send_update()
            if self._ping_due:
                self._ping_due = False
                await self._send_text('{"type":"ping"}')
            if then:
                await self._send_text(then.decode())

    async def _send_update(self) -> None:
        if frame := self._subscriptions.frame(self._shared.broadcaster.position):
            await self._send_text(frame)

    async def _reply(self, frame: bytes) -> None:
        with suppress(OSError, RuntimeError):  # the client has gone
            await self._flush(frame)

    def _send_text(self, text: str) -> Awaitable[None]:
        return self._send({"type": "websocket.send", "text": text})
