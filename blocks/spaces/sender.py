"""Sending what waits in the webhooks' queues. Any number of senders can share a store.

To claim an entry is to make it due a little later, so another sender takes over from a dead one.
"""

import logging
import random
import threading
from datetime import datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import msgspec

from crux import Closed, CruxError, CruxStore
from crux.blocks.spaces.events import DETAILS
from crux.blocks.spaces.feed import enqueue
from crux.blocks.spaces.layout import EVENTS, WEBHOOKS, home_of, queues_of
from crux.worker import Worker

if TYPE_CHECKING:
    from crux.blocks.spaces.posting import Answer

# The seconds before each further attempt, as Standard Webhooks suggests: three days in all.
RETRIES = 5, 300, 1800, *(hours * 3600 for hours in (2, 5, 10, 14, 20, 24))

_CLAIM = timedelta(minutes=2)  # longer than an attempt can take
_POLL_SECONDS = 0.5
_THREADS = 16
_IN_A_TURN = 100

log = logging.getLogger("crux")


class _Claim(NamedTuple):
    key: str
    entry: dict[str, Any]
    hook: dict[str, Any]
    body: bytes
    at: datetime


class WebhookSender:
    """Sends every tenant's webhooks, in the background, inside its `with`. A server has one."""

    def __init__(self, store: CruxStore) -> None:
        self._root = store
        self._worker = Worker("crux-webhooks", self._step)
        self._turns: dict[str, threading.Thread] = {}  # one each, so a slow one holds up no other
        self._stopping = False

    def __enter__(self) -> Self:
        self._worker.ring()
        return self

    def __exit__(self, *_: object) -> None:
        """Attempts under way are finished first."""
        self._stopping = True
        self._worker.stop()
        for thread in self._turns.values():
            thread.join()

    def send_due(self) -> int:
        """Make each attempt that is due, on this thread, and count those that succeeded."""
        sent = 0
        while due := self._due():
            sent += sum(map(self._turn, due))
        return sent

    def _step(self) -> float | None:
        try:
            due = self._due()
        except Closed:
            return None
        self._turns = {id: thread for id, thread in self._turns.items() if thread.is_alive()}
        for id in [id for id in due if id not in self._turns][: _THREADS - len(self._turns)]:
            self._turns[id] = threading.Thread(target=self._try, args=(id,), name="crux-webhook")
            self._turns[id].start()
        return _POLL_SECONDS

    def _due(self) -> list[str]:
        """The webhooks that have an attempt due, the longest overdue first."""
        queues = queues_of(self._root)
        pages = ((str(id), queues.namespace(id).list(limit=1)) for [id] in queues.namespaces())
        firsts = sorted((page.docs[0].key, id) for id, page in pages if page.docs)
        return [id for key, id in firsts if _is_due(key, queues.now())]

    def _try(self, id: str) -> None:
        try:
            self._turn(id)
        except CruxError as error:
            log.warning("a webhook's queue could not be used, and will be tried again: %s", error)

    def _turn(self, id: str) -> int:
        from crux.blocks.spaces.posting import post

        for sent in range(_IN_A_TURN):
            if self._stopping or not (claim := self._root.mutate(partial(_claim, id))):
                return sent
            answer = post(claim.hook, claim.entry["event"], claim.body, claim.at)
            self._root.mutate(partial(_settle, id, claim, answer))
            if answer.error:
                return sent
        return _IN_A_TURN


def _is_due(key: str, now: datetime) -> bool:
    return int(key.partition("/")[0]) <= round(now.timestamp() * 1000)


def _claim(id: str, tx: CruxStore) -> _Claim | None:
    queue, now = queues_of(tx).namespace(id), tx.now()
    for _ in range(_IN_A_TURN):
        if not ((docs := queue.list(limit=1).docs) and _is_due(docs[0].key, now)):
            break
        entry = docs[0].value
        queue.delete(docs[0].key)
        tenant = home_of(tx, entry["tenant"])
        hook = tenant.namespace(WEBHOOKS).get(id)
        event = tenant.namespace(EVENTS, entry["feed"]).get(entry["event"])
        if hook and event and hook.value["active"]:  # an erasure takes events, sent or not
            data = {name: event.value.get(name) for name in DETAILS} | {"tenant": entry["tenant"]}
            payload = {"type": event.value["type"], "timestamp": event.created_at, "data": data}
            key = enqueue(queue, entry, now + _CLAIM)
            return _Claim(key, entry, hook.value, msgspec.json.encode(payload), now)
    return None


def _settle(id: str, claim: _Claim, answer: "Answer", tx: CruxStore) -> None:
    queue, attempts = queues_of(tx).namespace(id), claim.entry["attempts"]
    hooks, error = home_of(tx, claim.entry["tenant"]).namespace(WEBHOOKS), answer.error
    if queue.delete(claim.key) and error and not answer.gone:
        if attempts < len(RETRIES):
            pause = max(RETRIES[attempts] * random.uniform(0.9, 1), min(answer.wait, RETRIES[-1]))
            due = tx.now() + timedelta(seconds=pause)
            enqueue(queue, claim.entry | {"attempts": attempts + 1}, due)
        else:
            log.warning("the event %s was never taken by the webhook %s", claim.entry["event"], id)
    if (hook := hooks.get(id)) and hook.value["active"] and hook.value.get("error") != error:
        hooks.patch(id, {"error": error, "active": not answer.gone})
