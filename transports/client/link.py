"""The client's socket: one background thread that connects, sends, receives and reconnects."""

import asyncio
import logging
import random
import re
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.server import broadcast
from websockets.exceptions import InvalidStatus, InvalidURI, WebSocketException
from websockets.frames import CloseCode
from websockets.protocol import OPEN

from crux import limits
from crux.errors import Closed, CruxError, InvalidInput, ProtocolError, Unavailable
from crux.pending import Pending, deliver
from crux.transports.protocol import messages
from crux.transports.protocol.client_state import ClientState, Question

try:
    from uvloop import new_event_loop
except ImportError:  # it has no build for Windows
    from asyncio import new_event_loop  # type: ignore[assignment]

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 2.0
_SILENT_BEATS = 3

_log = logging.getLogger("crux.client")
_socket_log = logging.getLogger("crux.client.socket")
_socket_log.setLevel(logging.INFO)  # at debug level it logs frames, and the hello has the key


class _Socket(ClientConnection):
    heard = False  # set whenever bytes arrive, so that a long frame on a slow line is not silence

    def data_received(self, data: bytes) -> None:
        self.heard = True
        super().data_received(data)


class Link:
    """Use `state` under `lock`, then call `send`."""

    def __init__(self, urls: str, key: str, timeout: float) -> None:
        self.state = ClientState()
        self.lock = threading.Lock()
        self.writable = False
        self.principal: dict[str, Any] | None = None
        # In an order of its own, so that clients spread over the servers.
        self._urls = deque(map(_socket_url, re.split(r",\s*(?=wss?://)", urls)))
        random.shuffle(self._urls)
        self._key = key
        self._timeout = timeout
        self._trouble = "not connected yet"
        self._flush_due = False
        self._loop = new_event_loop()
        self._socket: ClientConnection | None = None
        self._opened: Pending | None = Pending().expect()
        self._main = self._loop.create_task(self._run())
        self._thread = threading.Thread(target=self._serve, name="crux-client", daemon=True)
        opened = self._opened
        self._thread.start()
        try:
            opened.wait()
        except BaseException:
            self.close()
            raise

    @property
    def url(self) -> str:
        """Of the server that it is connected to, or will try next."""
        return self._urls[0]

    def ask(self, question: Question, *, may_write: bool = False) -> Question:
        with self.lock:
            self.state.ask(question, time.time(), may_write=may_write)
        self.send()
        return question

    def forget(self, question: Question) -> None:
        """Stop waiting for an answer that its caller no longer wants."""
        with self.lock:
            self.state.questions.pop(question.message.id, None)

    def send(self) -> None:
        if not self._flush_due:
            self._flush_due = True
            with suppress(RuntimeError):  # the loop has ended
                self._loop.call_soon_threadsafe(self._flush)

    def stop(self) -> None:
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._main.cancel)

    def close(self) -> None:
        """Wait for the answers to writes that are under way, then end the thread."""
        deadline = time.monotonic() + self._timeout
        while self.state.welcome and time.monotonic() < deadline:
            with self.lock:
                if not any(question.once for question in self.state.questions.values()):
                    break
            time.sleep(0.002)
        self.stop()
        self._thread.join()

    def _serve(self) -> None:
        failure: CruxError = Closed("the store is closed")
        try:
            self._loop.run_until_complete(self._main)
        except asyncio.CancelledError:
            pass
        except CruxError as error:
            failure = error
        finally:
            with self.lock:
                self.state.fail(failure)
            self._report_opening(failure)
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
            self._loop.close()

    async def _run(self) -> None:
        pause, untried = _FIRST_PAUSE, len(self._urls)
        expiring = asyncio.create_task(self._expire())
        try:
            while True:
                try:
                    await self._converse()
                except (OSError, WebSocketException, Unavailable) as error:
                    self._trouble = f"cannot reach {self.url}: {str(error) or type(error).__name__}"
                self._urls.rotate()
                if self._opened and not (untried := untried - 1):
                    raise Unavailable(f"{self._trouble}; is `crux serve` running there?")
                with self.lock:
                    if self.state.welcome:
                        pause = _FIRST_PAUSE
                        _log.info("reconnecting: %s", self._trouble)
                    self.state.disconnected(time.time())
                # At random, so that a restarted server's clients do not all return at once.
                await asyncio.sleep(random.uniform(pause / 2, pause))
                pause = min(pause * 2, _LONGEST_PAUSE)
        finally:
            expiring.cancel()
            await asyncio.wait([expiring])

    async def _expire(self) -> None:
        while True:
            await asyncio.sleep(min(self._timeout / 4, 1))
            with self.lock:
                self.state.expire(time.time(), self._timeout, self._trouble)

    async def _converse(self) -> None:
        socket = await self._connect()
        tasks: list[asyncio.Task[None]] = []
        try:
            async with asyncio.timeout(limits.HELLO_SECONDS):
                await socket.send(
                    messages.encode(messages.Hello(messages.VERSION, self._key)), text=True
                )
                welcome = messages.decode(messages.SERVER_FRAMES, await socket.recv())
            if isinstance(welcome, messages.Error):
                raise welcome.error.error()
            if not isinstance(welcome, messages.Welcome):
                raise ProtocolError(f"{self.url} did not answer as a Crux server does")
            with self.lock:
                self.state.connected(welcome, time.time())
            self.writable, self.principal = welcome.writable, welcome.principal
            self._socket = socket
            self._flush()
            self._report_opening(None)
            work = self._read(socket), self._listen_for_life(socket, welcome.heartbeat)
            tasks = list(map(asyncio.create_task, work))
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            self._socket = None
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await socket.close()
            if socket.close_code == CloseCode.MESSAGE_TOO_BIG:
                with self.lock:
                    self.state.too_large(socket.close_reason or "it is too large")

    async def _connect(self) -> ClientConnection:
        local = urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")
        try:
            return await connect(
                self.url,
                compression=None,
                proxy=None if local else True,
                ping_interval=None,
                open_timeout=min(self._timeout, 10),
                close_timeout=1,
                max_size=None,  # the server bounds its results
                logger=_socket_log,
                create_connection=_Socket,
            )
        except InvalidURI as error:
            raise InvalidInput(str(error)) from None
        except InvalidStatus as error:
            if error.response.status_code == 403:
                with suppress(ValueError, KeyError):
                    body = msgspec.json.decode(error.response.body, type=dict[str, messages.Fault])
                    raise body["error"].error() from None
            raise

    def _flush(self) -> None:
        self._flush_due = False
        while self.state.outbox and self._socket and self._socket.state is OPEN:
            with self.lock:
                frame = self.state.next_frame(time.time())
            # It sends without a task. The socket's buffer holds only what callers are waiting on.
            broadcast([self._socket], frame.decode())

    async def _read(self, socket: ClientConnection) -> None:
        while True:
            frame = await socket.recv(decode=False)
            with self.lock:
                self.state.receive(frame)
            if self.state.outbox:
                self._flush()

    async def _listen_for_life(self, socket: Any, heartbeat: float) -> None:
        silent_beats = 0
        while silent_beats < _SILENT_BEATS:
            await asyncio.sleep(heartbeat)
            silent_beats, socket.heard = 0 if socket.heard else silent_beats + 1, False
            with self.lock:  # unasked, since the server's ping may be queued behind a long frame
                self.state.tell(messages.Pong())
            self._flush()
        raise Unavailable("the server has gone silent")

    def _report_opening(self, error: CruxError | None) -> None:
        if opened := self._opened:
            self._opened, opened.error = None, error
            deliver([opened])


def _socket_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018 - it raises for a bad one
    except ValueError as error:
        raise InvalidInput(f"not a server's URL: {error}") from None
    if parts.query or "@" in parts.netloc:
        raise InvalidInput("a server's URL takes no query or password, which logs keep; pass key=")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/ws')}/ws"
