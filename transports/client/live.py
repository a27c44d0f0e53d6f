"""A watch on a server: subscribe to the function's reads, and run it here on their results."""

from collections.abc import Callable, Collection
from typing import Any

from crux.namespaces import Namespace
from crux.requests import Now, Request
from crux.session import Function, Root, Transaction
from crux.transports.client import calls
from crux.transports.client.link import Link
from crux.transports.client.transaction import RemoteTransaction
from crux.transports.protocol import messages
from crux.transports.protocol.client_state import Question, Subscription, Topic
from crux.transports.protocol.messages import Fault

Results = dict[Topic, bytes | Fault | None]


class _Unsubscribed(BaseException):
    """The function made a read that has no result from the same moment as its others."""


class RemoteSource:
    def __init__(
        self, root: Root, link: Link, function: Function, wake: Callable[[], None]
    ) -> None:
        self._root = root
        self._link = link
        self._function = function
        self._wake = wake
        self._held: dict[Topic, Subscription] = {}

    def evaluate(self) -> Any:
        replay = _Replay(self._root, self)
        try:
            result = self._root.call(self._function, replay)
        except _Unsubscribed:
            replay.missed = True
        except Exception:
            self._keep(replay.read)
            raise
        finally:
            replay.close()
        if replay.missed:
            return self._explore()
        self._keep(replay.read)
        return result

    def close(self) -> None:
        self._keep(())

    def results(self, also: Collection[Topic] = ()) -> Results:
        """Every held subscription's result, all from one moment, after subscribing to `also`."""
        link, state = self._link, self._link.state
        if also:
            with link.lock:
                self._held |= {topic: state.subscribe(topic, self._wake) for topic in also}
            link.ask(Question(messages.Sync(state.next_id())).expect()).wait()
        with link.lock:
            state.check()
            return {topic: subscription.result for topic, subscription in self._held.items()}

    def _explore(self) -> Any:
        """Run the function on a snapshot at the server, to learn what it reads now."""
        transaction = RemoteTransaction(self._root, self._link, writable=False)
        try:
            return self._root.complete(transaction, self._function)
        finally:
            self._keep(transaction.read)
            current = self.results(transaction.read)
            if any(
                (None if isinstance(current[topic], Fault) else current[topic]) != result
                for topic, result in transaction.read.items()
            ):
                self._wake()

    def _keep(self, topics: Collection[Topic]) -> None:
        if unused := [topic for topic in self._held if topic not in topics]:
            with self._link.lock:
                for topic in unused:
                    self._link.state.unsubscribe(self._held.pop(topic), self._wake)
            self._link.send()


class _Replay(Transaction):
    def __init__(self, home: Root, source: RemoteSource) -> None:
        super().__init__(home, writable=False)
        self.read: set[Topic] = set()
        self.missed = False
        self._source = source
        self._results = source.results()

    def answer(self, namespace: Namespace, request: Request) -> Any:
        if isinstance(request, Now):  # no write changes it, so a subscription would stand still
            return self.home.answer(namespace, request)
        topic = calls.topic(namespace, request)
        if self._results.get(topic) is None and not self.read:  # nothing yet to disagree with
            self._results = self._source.results([topic])
        if (result := self._results.get(topic)) is None:
            self.missed = True
            raise _Unsubscribed
        self.read.add(topic)
        if isinstance(result, Fault):
            raise result.error()
        return calls.result(request, result)
