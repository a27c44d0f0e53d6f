"""The client's side of the protocol: calls in flight, subscriptions, and what a reconnect repeats.

It is told what happened and when, and leaves frames in `outbox`. Its caller holds one lock over it.
"""

import itertools
import os
from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from msgspec import Raw
from msgspec.structs import replace

from crux import limits
from crux.errors import CruxError, LimitExceeded, OutcomeUnknown, ProtocolError, Unavailable
from crux.pending import Pending, deliver
from crux.transports.protocol import diffs, messages
from crux.transports.protocol.messages import Ask, Call, Commit, Fault, Outcome, encode

Topic: TypeAlias = tuple[str, bytes]  # a function and its encoded arguments
Wake: TypeAlias = Callable[[], None]

_MOST_SENDS = 20  # so that a call which itself breaks the connection does not hold up all others


class Question(Pending):
    """A message that awaits its answer. One that may write carries a slot and a serial."""

    __slots__ = ("asked_at", "frame", "message", "sends", "sent_at")

    def __init__(self, message: Ask) -> None:
        super().__init__()
        self.message = message
        self.frame = b""
        self.asked_at = 0.0
        self.sends = 0
        self.sent_at: float | None = None

    @property
    def once(self) -> tuple[str, int] | None:
        return self.message.once if isinstance(self.message, Call | Commit) else None


class Subscription:
    def __init__(self, id: int, topic: Topic) -> None:
        self.id = id
        self.topic = topic
        self.watchers: set[Wake] = set()
        self.latest: bytes | Fault | None = None  # what edits apply to
        self.result: bytes | Fault | None = None  # what watchers may see


class ClientState:
    def __init__(self) -> None:
        self.welcome: messages.Welcome | None = None  # None while there is no connection
        self.failure: CruxError | None = None  # set once there will never be another
        self.outbox: deque[bytes | Question] = deque()
        self.questions: dict[int, Question] = {}
        self.subscriptions: dict[Topic, Subscription] = {}
        self._by_id: dict[int, Subscription] = {}
        self._awaited: set[int] = set()  # subscriptions not yet heard from since the reconnect
        self._partial = False
        self._changed: set[Subscription] = set()
        self._ids = itertools.count(1)
        self._name = os.urandom(12).hex()
        self._free_slots: list[str] = []
        self._lost_at = 0.0

    def next_id(self) -> int:
        return next(self._ids)

    def check(self) -> None:
        if self.failure:
            raise type(self.failure)(str(self.failure))

    def ask(self, question: Question, now: float, *, may_write: bool) -> None:
        self.check()
        if len(self.questions) >= limits.QUEUED_WRITES:
            raise LimitExceeded(f"{limits.QUEUED_WRITES:,} calls are waiting; use batches")
        message = question.message
        if may_write and isinstance(message, Call | Commit):
            slot = self._free_slots.pop() if self._free_slots else f"{self._name}-{message.id}"
            message.once = slot, self.next_id()  # its id may be older than the slot's last serial
        question.frame = messages.within_frame(encode(message), "the request")
        question.asked_at = now
        self.questions[message.id] = question
        if self.welcome:
            self.outbox.append(question)

    def tell(self, message: messages.Message) -> None:
        """Send a message that means nothing to a later connection."""
        if self.welcome:
            self.outbox.append(encode(message))

    def next_frame(self, now: float) -> bytes:
        item = self.outbox.popleft()
        if isinstance(item, bytes):
            return item
        item.sends += 1
        if item.sent_at is None:
            item.sent_at = now
        elif isinstance(item.message, Call):
            return encode(replace(item.message, resent=True))
        return item.frame

    def subscribe(self, topic: Topic, wake: Wake) -> Subscription:
        if (subscription := self.subscriptions.get(topic)) is None:
            subscription = Subscription(self.next_id(), topic)
            self.subscriptions[topic] = self._by_id[subscription.id] = subscription
            self._send_subscribe(subscription)
        subscription.watchers.add(wake)
        return subscription

    def unsubscribe(self, subscription: Subscription, wake: Wake) -> None:
        subscription.watchers.discard(wake)
        if not subscription.watchers:
            del self.subscriptions[subscription.topic], self._by_id[subscription.id]
            self._awaited.discard(subscription.id)
            self.tell(messages.Unsubscribe(subscription.id))
            self._show()

    def connected(self, welcome: messages.Welcome, now: float) -> None:
        """Subscribe again, then repeat in order whatever was not answered."""
        self.welcome, self._partial = welcome, False
        self._awaited = set(self._by_id)
        for subscription in self._by_id.values():
            self._send_subscribe(subscription)
        self._give_up(
            lambda q: (
                bool(q.once) and q.sent_at is not None and now - q.sent_at > welcome.resend_window
            ),
            "it is too late to send it again",
        )
        self._give_up(
            lambda q: q.sends >= _MOST_SENDS,
            f"the connection was lost on all of {_MOST_SENDS} tries",
        )
        self.outbox += self.questions.values()

    def too_large(self, limit: str) -> None:
        """The server closed the connection over a frame's size, so it has not read the largest."""
        if sent := [question for question in self.questions.values() if question.sends]:
            largest = max(sent, key=lambda question: len(question.frame))
            cause = f"the server refused a request of {len(largest.frame):,} bytes: {limit}"
            self._answer(largest.message.id, None, LimitExceeded(cause))

    def disconnected(self, now: float) -> None:
        if self.welcome:
            self.welcome, self._lost_at = None, now
            self.outbox.clear()

    def expire(self, now: float, timeout: float, cause: str) -> None:
        """Give up on the calls that have waited too long for a connection."""
        if not self.welcome:
            self._give_up(lambda q: now - max(q.asked_at, self._lost_at) >= timeout, cause)

    def fail(self, error: CruxError) -> None:
        self.failure = self.failure or error
        self.disconnected(0)
        self._give_up(lambda _: True, str(error), type(error))
        for subscription in self._by_id.values():
            for wake in subscription.watchers:
                wake()

    def receive(self, frame: str | bytes) -> None:
        match message := messages.decode(messages.SERVER_FRAMES, frame):
            case messages.Result():
                self._answer(message.id, message.value, None)
            case messages.Update():
                for outcome in message.results:
                    self._apply(outcome)
                self._partial = message.more
                self._show()
            case messages.Error(id=None):
                raise message.error.error()
            case messages.Error(id=int(id)):
                self._answer(id, None, message.error.error())
            case messages.Ping():
                self.tell(messages.Pong())

    def _answer(self, id: int, value: Raw | None, error: BaseException | None) -> None:
        if question := self.questions.pop(id, None):
            question.value, question.error = value, error
            if once := question.once:
                self._free_slots.append(once[0])
            deliver([question])

    def _apply(self, outcome: Outcome) -> None:
        if subscription := self._by_id.get(outcome.id):
            old, new = subscription.latest, bytes(outcome.value)
            if outcome.edits is not None:
                if not isinstance(old, bytes):
                    raise ProtocolError("the server sent edits before a result")
                new = diffs.patched(old, new, outcome.edits)
            subscription.latest = outcome.error or new
            self._awaited.discard(outcome.id)
            self._changed.add(subscription)

    def _show(self) -> None:
        """Let watchers see new results, unless others of the same moment are yet to come."""
        if self._awaited or self._partial:
            return
        changed, self._changed = self._changed, set()
        for subscription in changed:
            old, subscription.result = subscription.result, subscription.latest
            if old is not None and old != subscription.result:  # a first result has its own waiter
                for wake in subscription.watchers:
                    wake()

    def _send_subscribe(self, subscription: Subscription) -> None:
        function, args = subscription.topic
        self.tell(messages.Subscribe(subscription.id, function, Raw(args)))

    def _give_up(
        self, due: Callable[[Question], bool], cause: str, kind: type[CruxError] = Unavailable
    ) -> None:
        for id, question in list(self.questions.items()):
            if due(question):
                error = kind(cause)
                if question.once and question.sent_at is not None:
                    error = OutcomeUnknown(f"the call was sent and never answered: {cause}")
                del self.questions[id]  # its slot is never used again, since the write may yet land
                question.error = error
                deliver([question])
