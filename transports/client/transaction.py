"""A transaction that the server holds, while its function runs here."""

from typing import Any

from msgspec import Raw

from crux.namespaces import Namespace
from crux.requests import Now, Request
from crux.session import Root, Transaction
from crux.transports.client import calls
from crux.transports.client.link import Link
from crux.transports.protocol import messages
from crux.transports.protocol.client_state import Question, Topic


class RemoteTransaction(Transaction):
    """After a reconnect the server no longer knows it, and answers its next step with "stale"."""

    def __init__(self, home: Root, link: Link, *, writable: bool) -> None:
        super().__init__(home, writable=writable)
        self.read: dict[Topic, bytes | None] = {}  # for a watch to subscribe to; None: it failed
        self._link = link
        self._next_id = link.state.next_id
        self._id = self._next_id()
        self._for_writing = writable  # `writable` itself is lowered during a nested query
        self._committed = False
        self._start()  # not waited for: the first step follows it down the same socket

    def answer(self, namespace: Namespace, request: Request) -> Any:
        function, args = topic = calls.topic(namespace, request)
        if recording := not self._for_writing and not isinstance(request, Now):
            self.read[topic] = None
        encoded = self._ask(messages.Call(self._next_id(), function, Raw(args), self._id))
        if recording:
            self.read[topic] = bytes(encoded)
        return calls.result(request, encoded)

    def roll_back(self, steps: int) -> None:
        self._ask(messages.Rollback(self._next_id(), self._id, steps))

    def commit(self) -> None:
        message = messages.Commit(self._next_id(), self._id, ("", 0))
        self._link.ask(Question(message).expect(), may_write=True).wait()
        self._committed = True

    def restart(self) -> None:
        self.read = {}
        self._start().wait()

    def close(self) -> None:
        super().close()
        if not self._committed:
            with self._link.lock:
                self._link.state.tell(messages.End(self._id))
            self._link.send()

    def _start(self) -> Question:
        return self._link.ask(
            Question(messages.Begin(self._next_id(), self._id, self._for_writing)).expect()
        )

    def _ask(self, message: messages.Ask) -> Any:
        return self._link.ask(Question(message).expect()).wait()
