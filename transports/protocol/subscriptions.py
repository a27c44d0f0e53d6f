"""The server's side of one connection's subscriptions: what it has seen, and what to send next."""

import itertools
from typing import Protocol

from crux import limits
from crux.errors import LimitExceeded
from crux.transports.protocol import diffs
from crux.transports.protocol.messages import Fault, encode

_revisions = itertools.count(1)


class State:
    """One result of a query, encoded once for all its subscribers: whole, and as edits."""

    __slots__ = ("base", "edits", "outcome", "revision", "whole")

    def __init__(self, outcome: bytes | Fault, previous: "State | None" = None) -> None:
        self.revision = next(_revisions)
        self.outcome = outcome
        self.base, self.edits = 0, ""
        if isinstance(outcome, Fault):
            self.whole = f'"error":{encode(outcome).decode()}'
            return
        self.whole = f'"value":{outcome.decode()}'
        if (
            previous
            and isinstance(previous.outcome, bytes)
            and (found := diffs.diff(previous.outcome, outcome))
        ):
            self.base = previous.revision
            self.edits = f'"value":{found[0].decode()},"edits":{encode(found[1]).decode()}'


class Stated(Protocol):
    @property
    def state(self) -> State | None: ...


_TOO_MUCH = State(
    Fault.of(
        LimitExceeded(
            f"the connection's results came to more than {limits.FRAME_BYTES:,} bytes at once; "
            "subscribe to less"
        )
    )
)


class Subscriptions:
    """Holds no results of its own, so a client that reads slowly costs nothing and skips ahead."""

    def __init__(self) -> None:
        self.due: dict[int, Stated] = {}
        self._sent: dict[int, int] = {}

    def forget(self, id: int) -> None:
        self.due.pop(id, None)
        self._sent.pop(id, None)

    def frame(self, position: str) -> str | None:
        """One update with everything that is due, so that all the queries advance together."""
        parts, size = [], 0
        for id, query in self.due.items():
            state, sent = query.state, self._sent.get(id)
            if state is None or state.revision == sent:
                continue
            text = state.edits if state.base == sent else state.whole
            if size + len(text) > limits.FRAME_BYTES + 16:
                state, text = _TOO_MUCH, _TOO_MUCH.whole
            size += len(text)
            self._sent[id] = state.revision
            parts.append(f'{{"id":{id},{text}}}')
        self.due.clear()
        if not parts:
            return None
        return f'{{"type":"update","position":"{position}","results":[{",".join(parts)}]}}'
