"""One transaction's view of a task list. It keeps the counts and queues in step with the tasks."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from itertools import product
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from crux import Conflict, CruxStore, Delete, Doc, NotFound, Set
from crux.blocks import checks, leases
from crux.blocks.ids import digest
from crux.blocks.tasks.records import DONE, Task, TaskCounts
from crux.errors import shown

R = TypeVar("R")

PRIORITY = 1_000_000  # either side of zero


class Ledger:
    """Load tasks, `put` their new forms, and `save`. Each is read once; all go in a batch."""

    def __init__(self, tx: CruxStore) -> None:
        self.tx = tx
        self._leases: dict[str, Doc | None] = {}
        self.added = 0  # numbers given out
        self._stored: dict[str, Task | None] = {}
        self._changed: dict[str, Task | None] = {}

    @cached_property
    def now(self) -> datetime:
        return self.tx.now()

    @cached_property
    def totals(self) -> Counter[str]:
        return Counter(doc.value if (doc := self.tx.get("counts")) else {})

    def load(self, ids: Iterable[str]) -> None:
        if wanted := [id for id in dict.fromkeys(ids) if id not in self._stored]:
            docs = self.tx.get_many(key for id in wanted for key in (f"task/{id}", leases.key(id)))
            for id, doc, lease in zip(wanted, docs[::2], docs[1::2], strict=True):
                self._stored[id] = msgspec.convert(doc.value, Task) if doc else None
                self._leases[id] = lease

    def find(self, id: str) -> Task | None:
        """The task as it stands, which differs from what is stored if its lease has run out."""
        if not isinstance(id, str) or id not in self._stored:
            self.load([checks.label(id, "task id")])
        if id in self._changed:
            return self._changed[id]
        task = self._stored[id]
        if task and task.lease_ends and not self._leases[id]:
            error = f"the lease of {task.worker} ran out"
            return replace(given_up(task, error), updated_at=task.lease_ends)
        return task

    def get(self, id: str) -> Task:
        if task := self.find(id):
            return task
        raise NotFound(f"there is no task {shown(id)}")

    def get_many(self, ids: Iterable[str]) -> list[Task]:
        self.load(wanted := list(ids))
        return list(map(self.get, wanted))

    def held(self, ticket: str) -> Task:
        task = self.get(leases.name_on(ticket))
        if not leases.holds(self._leases[task.id], ticket):
            now = f"held by {task.worker}" if task.state == "in_progress" else task.state
            raise Conflict(f"this ticket no longer holds task {shown(task.id)}, which is {now}")
        return task

    def renewed(self, ticket: str) -> Task:
        task = self.held(ticket)
        lease = self._leases[task.id]
        assert lease
        ends = leases.grant(self.tx, task.id, ticket, lease.value["seconds"])
        return replace(task, lease_ends=ends)

    @cached_property
    def lapsed(self) -> list[Task]:
        """The tasks that are stored as in progress, and no longer are."""
        return self.get_many(leases.lapsed(self.tx))

    def counts(self) -> TaskCounts:
        totals = self.totals.copy()
        totals.update(self._moves({task.id: task for task in self.lapsed}))
        return msgspec.convert(dict(totals), TaskCounts)

    def put(self, task: Task, **fields: Any) -> Task:
        """Stage a task with these fields changed, and block or free the tasks that depend on it."""
        before = self.find(task.id)
        self._changed[task.id] = task = replace(task, updated_at=self.now, **fields)
        if before and task.dependents and (before.state in DONE) != (task.state in DONE):
            for dependent in self.get_many(self.dependents(task)):
                blockers = {*dependent.blocked_by} ^ {task.id}
                self.put(dependent, blocked_by=[i for i in dependent.depends_on if i in blockers])
        return task

    def stage(self, task: Task) -> None:
        """Stage a task as it is, which must make no difference to its dependents."""
        self._changed[task.id] = task

    def remove(self, task: Task) -> None:
        self._changed[task.id] = None

    def dependents(self, task: Task) -> list[str]:
        return [id_in(doc) for doc in self.tx.scan(f"after/{task.number:012}/")]

    def save(self) -> None:
        writes: list[Set | Delete] = []
        for id, task in self._changed.items():
            stored = self._stored[id]
            writes += leases.rewrites(_documents(stored), _documents(task))
            writes += self._links(id, stored, task)
            if self._leases[id] and not (task and task.lease_ends):
                writes.append(Delete(leases.key(id)))
        moves = self._moves(self._changed)
        moves["last"] = self.added
        if any(moves.values()):  # so that renewals and reports do not contend for the counts
            self.totals.update(moves)
            writes.append(Set("counts", dict(self.totals)))
        if writes:
            self.tx.write(writes)

    def _moves(self, changed: Mapping[str, Task | None]) -> Counter[str]:
        moves: Counter[str] = Counter()
        for id, new in changed.items():
            for task, step in (self._stored[id], -1), (new, 1):
                if task:
                    moves[task.state] += step
                    moves["blocked"] += step * (task.state == "pending" and not task.ready)
        return moves

    def _links(self, id: str, stored: Task | None, task: Task | None) -> list[Set | Delete]:
        old, new = ({*each.depends_on} if each else set() for each in (stored, task))
        keys = {other: f"after/{self.get(other).number:012}/{id}" for other in old ^ new}
        return [Set(key, {}) if other in new else Delete(key) for other, key in keys.items()]


def change(store: CruxStore, edit: Callable[[Ledger], R]) -> R:
    def apply(tx: CruxStore) -> R:
        result = edit(ledger := Ledger(tx))
        ledger.save()
        return result

    return store.mutate(apply)


def given_up(task: Task, error: str, *, retry: bool = True) -> Task:
    """A task after an attempt that went wrong."""
    again = retry and task.attempts < task.max_attempts
    return replace(task, state="pending" if again else "failed", lease_ends=None, error=error)


def queue(assignee: str | None) -> str:
    return f"ready/{leases.folder(assignee or '')}"


def listed_under(state: str | None, assignee: str | None) -> str:
    """A prefix for each way to list, so that a page never reads past tasks that are not on it."""
    whose = "" if assignee is None else f":{digest(assignee)}"
    return f"{state or 'order'}{whose}/"


def id_in(entry: Doc) -> str:
    return entry.key.split("/", 2)[2]


def _documents(task: Task | None) -> dict[str, Any]:
    if task is None:
        return {}
    place = f"{task.number:012}/{task.id}"
    documents = {f"task/{task.id}": msgspec.to_builtins(task)}
    for state, assignee in product((None, task.state), {None, task.assignee}):
        documents[f"{listed_under(state, assignee)}{place}"] = {}
    if task.ready:
        documents[f"{queue(task.assignee)}{PRIORITY - task.priority:07}/{place}"] = task.data
    if task.lease_ends:
        documents[leases.due_key(task.id, task.lease_ends)] = {}
    return documents
