"""The server's side of one connection's subscriptions: what it has seen, and what to send next."""

import itertools
from typing import Protocol

from crux import limits
from crux.transports.protocol import diffs
from crux.transports.protocol.messages import Fault, encode

_revisions = itertools.count(1)
_FRAME_CHARACTERS = 8 * limits.MIB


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


class Subscriptions:
    """Holds no results of its own, so a client that reads slowly costs nothing and skips ahead."""

    def __init__(self) -> None:
        self.due: dict[int, Stated] = {}
        self.unfinished: dict[int, str] = {}  # of an update that takes several frames
        self._position = ""
        self._sent: dict[int, int] = {}

    def forget(self, id: int) -> None:
        self.due.pop(id, None)
        self._sent.pop(id, None)
        if id in self.unfinished:
            self.unfinished[id] = ""

    def frame(self, position: str) -> str | None:
        """An update's next frame. An update has all that is due, so queries advance together."""
        if not (results := self.unfinished):
            self._position = position
            for id, query in self.due.items():
                state, sent = query.state, self._sent.get(id)
                if state and state.revision != sent:
                    results[id] = state.edits if state.base == sent else state.whole
                    self._sent[id] = state.revision
            self.due.clear()
            if not results:
                return None
        parts, size = [], 0
        for id in list(results):
            if size and size + len(results[id]) > _FRAME_CHARACTERS:
                break
            if text := results.pop(id):
                parts.append(f'{{"id":{id},{text}}}')
                size += len(text)
        more = '"more":true,' if results else ""
        return (
            f'{{"type":"update",{more}"position":"{self._position}","results":[{",".join(parts)}]}}'
        )
