"""Subscribers on their own connections, served by one thread in the same way for every system."""

import queue
import selectors
import threading
from time import perf_counter

from benchmarks.channels import Channel
from benchmarks.corpus import Value
from benchmarks.processes import PATIENCE
from benchmarks.run import Run, WrongResult
from benchmarks.wire import Connection


class Audience:
    """The thread reads while the writer waits for its answer, and answers pings between rounds."""

    def __init__(self, run: Run, channel: Channel) -> None:
        self._channel = channel
        self._connections: list[Connection] = []
        self._waiting: set[Connection] = set()
        self._wanted: Value = {}
        self._outcomes: queue.SimpleQueue[float | Exception] = queue.SimpleQueue()
        self._selector = selectors.DefaultSelector()
        self._closed = False
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()
        run.defer(self._close)

    def admit(self, connection: Connection) -> None:
        self._connections.append(connection)
        connection.socket.setblocking(False)  # with a timeout, every read would poll first
        self._selector.register(connection.socket, selectors.EVENT_READ, connection)

    def grow(self, count: int) -> "Audience":
        for _ in range(count):
            self.admit(self._channel.subscribe())
        return self

    def deliver(self, value: Value) -> float:
        """Write `value`, and return the seconds until the last subscriber had decoded it."""
        self._wanted, self._waiting = value, set(self._connections)
        started = perf_counter()
        self._channel.write(value)
        try:
            outcome = self._outcomes.get(timeout=PATIENCE)
        except queue.Empty:
            raise WrongResult(f"{len(self._waiting)} subscribers never got a write") from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome - started

    def check(self) -> None:
        """Raise if a subscriber was dropped or sent something while it should have been idle."""
        if not self._outcomes.empty():
            raise WrongResult(f"an idle subscriber met {self._outcomes.get()!r}")

    def _listen(self) -> None:
        try:
            while not self._closed:
                for ready, _ in self._selector.select(0.25):
                    self._read(ready.data)
        except Exception as error:
            self._outcomes.put(error)

    def _read(self, connection: Connection) -> None:
        connection.fill()
        for message in connection.messages():
            if (value := self._channel.read(connection, message)) is None:
                continue
            # Not the whole value: Triplit sends only the fields that changed, as these two do.
            wanted = self._wanted
            if value["number"] != wanted.get("number") or value["text"] != wanted["text"]:
                raise WrongResult(f"a subscriber got {value!r:.200}")
            self._waiting.remove(connection)
            if not self._waiting:
                self._outcomes.put(perf_counter())

    def _close(self) -> None:
        self._closed = True
        self._thread.join()
        self._selector.close()
        for connection in self._connections:
            connection.close()
