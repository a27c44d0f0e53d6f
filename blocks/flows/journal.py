"""One transaction's view of a run: its status, its lease, its steps and its signals."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crux import Conflict, CruxStore, Delete, Doc, Set
from crux.blocks import leases
from crux.blocks.flows.records import ENDED, Kind, RunStatus, Signal, Step
from crux.blocks.ids import digest
from crux.errors import shown

R = TypeVar("R")


class Wait(Struct, frozen=True):
    """For any of `signals`, or with none just for the time to pass."""

    kind: Kind
    name: str
    signals: tuple[str, ...]
    timeout: float | None

    @property
    def keys(self) -> tuple[str, str]:
        key = digest([self.kind, self.name])  # many signals' names would not fit in a key
        return f"wait/{key}", f"timer/{key}"


class Journal:
    def __init__(self, tx: CruxStore, id: str) -> None:
        self.tx = tx
        self.id = id
        self.own = tx.namespace(id)
        self._writes: list[Set | Delete] = []
        doc, self._lease = tx.get_many([f"run/{id}", leases.key(id)])
        self._stored = msgspec.convert(doc.value, RunStatus) if doc else None

    @cached_property
    def now(self) -> datetime:
        return self.tx.now()

    @property
    def status(self) -> RunStatus | None:
        return self._stored and _current(self._stored, self._lease)

    def held(self, ticket: str) -> RunStatus:
        if (status := self.status) and leases.holds(self._lease, ticket):
            return status
        now = "deleted" if status is None else status.state
        raise Conflict(f"this runner no longer holds run {shown(self.id)}, which is {now}")

    def take(self, ticket: str, lease: float, input: Any) -> RunStatus | None:
        """Hold the run, unless it is over for good. None if another runner has it."""
        if (status := self.status) is None:
            self.own.set("input", {"value": input})
            status = RunStatus(
                id=self.id, state="running", created_at=self.now, updated_at=self.now
            )
        elif input is not None and input != self.input():
            raise Conflict(f"run {shown(self.id)} was started with another input; use a new id")
        elif status.state in ("running", "completed", "cancelled"):
            return None if status.state == "running" else status
        ends = leases.grant(self.tx, self.id, ticket, lease)
        status = replace(status, attempts=status.attempts + 1)
        return self.put(status, state="running", due_at=ends, waiting_for=[], error=None)

    def renew(self, ticket: str, lease: float) -> RunStatus:
        return self.put(self.held(ticket), due_at=leases.grant(self.tx, self.id, ticket, lease))

    def let_go(self, status: RunStatus, **fields: Any) -> RunStatus:
        self._writes.append(Delete(leases.key(self.id)))
        self._lease = None
        return self.put(status, **{"due_at": None, "waiting_for": [], "attempts": 0, **fields})

    def put(self, status: RunStatus, **fields: Any) -> RunStatus:
        new = replace(status, updated_at=self.now, **fields)
        self.tx.write(self._writes + leases.rewrites(_documents(self._stored), _documents(new)))
        self._writes, self._stored = [], new
        return new

    def delete(self) -> bool:
        self.tx.delete_many([*_documents(self._stored), leases.key(self.id)])
        return bool(self.own.clear())

    def input(self) -> Any:
        return doc.value["value"] if (doc := self.own.get("input")) else None

    def record(self, ticket: str, kind: Kind, name: str, result: Any, **fields: Any) -> Step:
        status = self.held(ticket)
        step = Step(status.steps + 1, kind, name, result, self.now)
        self.own.set(step_key(step.number), msgspec.to_builtins(step))
        self.put(status, steps=step.number, last_step=name, attempts=0, **fields)
        return step

    def send(self, name: str, payload: Any, key: str | None) -> bool:
        if key is not None and not self.own.set_if_absent(f"seen/{key}", {}):
            return False
        if (status := self.status) and status.state in ("completed", "cancelled"):
            raise Conflict(f"run {shown(self.id)} is {status.state}, so it takes no more signals")
        last = doc.value["last"] + 1 if (doc := self.own.get("signals")) else 1
        signal = msgspec.to_builtins(Signal(name, payload, self.now))
        self.own.set_many({"signals": {"last": last}, f"{_queue(name)}{last:012}": signal})
        if status and status.state == "suspended" and name in status.waiting_for:
            self.let_go(status, due_at=self.now, waiting_for=status.waiting_for)
        return True

    def receive(self, ticket: str, wait: Wait) -> Step | None:
        """Take a signal off its queue and record it, in one commit. Or record that time is up."""
        status = self.held(ticket)
        begun, timer = self.own.get_many(wait.keys)
        signal = self._first(wait.signals)
        if begun and signal and signal.created_at >= _deadline(begun):
            signal = None  # it came too late for this wait, however late the run has resumed
        if signal or (not timer if begun else wait.timeout == 0):
            self.own.delete_many([*wait.keys, *([signal.key] if signal else [])])
            others = [name for name in status.waiting_for if name not in wait.signals]
            result = signal.value if signal else None
            return self.record(ticket, wait.kind, wait.name, result, waiting_for=others)
        if wait.timeout and not begun:
            ends = self.own.set(wait.keys[1], {}, ttl=wait.timeout).expires_at
            self.own.set(wait.keys[0], {"ends": msgspec.to_builtins(ends)})
        missing = [name for name in wait.signals if name not in status.waiting_for]
        if missing or status.attempts:  # a runner that dies while it waits is no fault of the run's
            self.put(status, waiting_for=[*status.waiting_for, *missing], attempts=0)
        return None

    def news(self, ticket: str, wait: Wait) -> object:
        """True, and different each time, while `receive` would get anywhere."""
        if not leases.holds(self._lease, ticket):
            return "lost"
        begun, timer = self.own.get_many(wait.keys)
        return "time" if begun and not timer else self._first(wait.signals)

    def suspend(self, ticket: str, waits: Sequence[Wait]) -> RunStatus:
        status = self.held(ticket)
        signals = list(dict.fromkeys(name for wait in waits for name in wait.signals))
        docs = self.own.get_many(wait.keys[0] for wait in waits)
        due = min((_deadline(doc) for doc in docs if doc), default=None)
        if self._first(signals):  # it came since the run last looked
            due = self.now
        if due is None or due <= self.now:
            self.let_go(status, state="suspended", waiting_for=signals, due_at=due)
            return self.status or status
        due = leases.grant(self.tx, self.id, None, (due - self.now).total_seconds())
        return self.put(status, state="suspended", waiting_for=signals, due_at=due)

    def _first(self, names: Iterable[str]) -> Doc | None:
        heads = [doc for name in names for doc in self.own.list(_queue(name), limit=1).docs]
        return min(heads, key=lambda doc: doc.key[-12:], default=None)


def change(store: CruxStore, id: str, edit: Callable[[Journal], R]) -> R:
    return store.mutate(lambda tx: edit(Journal(tx, id)))


def statuses(store: CruxStore, ids: Iterable[str]) -> list[RunStatus]:
    docs = store.get_many(key for id in ids for key in (f"run/{id}", leases.key(id)))
    pairs = zip(docs[::2], docs[1::2], strict=True)
    return [_current(msgspec.convert(doc.value, RunStatus), lease) for doc, lease in pairs if doc]


def step_key(number: int) -> str:
    return f"step/{number:012}"


def _current(stored: RunStatus, lease: Doc | None) -> RunStatus:
    if lease or stored.due_at is None:
        return stored
    return replace(stored, state="interrupted" if stored.state == "running" else "ready")


def _queue(name: str) -> str:
    return f"signal/{leases.folder(name)}"


def _deadline(begun: Doc) -> datetime:
    return datetime.fromisoformat(begun.value["ends"])


def _documents(status: RunStatus | None) -> dict[str, Any]:
    if status is None:
        return {}
    documents = {f"run/{status.id}": msgspec.to_builtins(status)}
    if status.state not in ENDED:
        documents[f"open/{status.id}"] = {}
    if status.due_at:
        documents[leases.due_key(status.id, status.due_at)] = {}
    return documents
