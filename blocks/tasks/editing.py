"""Adds, edits and deletes tasks, so that their dependencies always exist and never form a cycle."""

from collections import Counter
from collections.abc import Callable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from crux import Conflict, InvalidInput, LimitExceeded, limits
from crux.blocks import checks
from crux.blocks.tasks.ledger import PRIORITY, Ledger
from crux.blocks.tasks.records import DONE, OPEN, Review, State, Task
from crux.errors import shown


def _description(value: object, name: str) -> str:
    return "" if value == "" else checks.text(value, name)


def _priority(value: object, name: str) -> int:
    if type(value) is not int or abs(value) > PRIORITY:
        raise InvalidInput(
            f"{name} must be a whole number within ±{PRIORITY:,}, not {shown(value)}"
        )
    return value


def _ids(value: Any, name: str) -> list[str]:
    given = checks.listed(value, name)
    ids = list(dict.fromkeys(checks.label(id, f"task id in {name}") for id in given))
    if len(ids) > limits.TASK_DEPENDENCIES:
        raise LimitExceeded(f"a task depends on at most {limits.TASK_DEPENDENCIES:,} others")
    return ids


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "id": checks.label,
    "title": checks.text,
    "description": _description,
    "data": checks.metadata,
    "priority": _priority,
    "assignee": checks.label,
    "depends_on": _ids,
    "max_attempts": checks.whole,
}


def checked(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a caller's fields that are not None."""
    if not isinstance(fields, Mapping):
        raise InvalidInput(f"a task is a dict of the arguments of add(), not {shown(fields)}")
    for name in fields:
        checks.one_of(name, "a task's field", tuple(_CHECKS))
    return {name: _CHECKS[name](value, name) for name, value in fields.items() if value is not None}


def add(ledger: Ledger, drafts: list[dict[str, Any]]) -> list[Task]:
    last = ledger.totals["last"]
    named = Counter(draft["id"] for draft in drafts if "id" in draft)
    ledger.load(
        id
        for number, draft in enumerate(drafts, last + 1)
        for id in (draft.get("id", f"t{number}"), *draft.get("depends_on", ()))
    )
    for id, times in named.items():
        if times > 1:
            raise InvalidInput(f"the id {shown(id)} is given to {times} tasks")
        if ledger.find(id):
            raise Conflict(f"there is a task {shown(id)} already")
    wanted: dict[str, list[str]] = {}
    for draft in drafts:
        last += 1
        while "id" not in draft and (f"t{last}" in named or ledger.find(f"t{last}")):
            last += 1
        fields = {"id": f"t{last}", **draft}
        wanted[fields["id"]] = fields.pop("depends_on", [])
        ledger.stage(Task(number=last, created_at=ledger.now, updated_at=ledger.now, **fields))
    ledger.added = last - ledger.totals["last"]
    _refuse_cycles(wanted)  # no older task depends on these, so a cycle lies among them
    for id, depends_on in wanted.items():
        if depends_on:
            _link(ledger, id, depends_on)
    return ledger.get_many(wanted)


def update(ledger: Ledger, id: str, fields: dict[str, Any]) -> Task:
    task = ledger.put(ledger.get(id), **{k: v for k, v in fields.items() if k != "depends_on"})
    if task.state == "pending" and task.attempts >= task.max_attempts:
        raise Conflict(
            f"task {shown(id)} has had {task.attempts} attempts, so max_attempts must be higher; "
            "cancel() gives it up"
        )
    if (depends_on := fields.get("depends_on")) is not None:
        _link(ledger, id, depends_on)
        graph: dict[str, list[str]] = {}
        reached = {id} if ledger.get(id).dependents else set()
        while reached:
            graph |= {each.id: each.depends_on for each in ledger.get_many(sorted(reached))}
            reached = {other for each in reached for other in graph[each] if other not in graph}
        _refuse_cycles(graph)
    return ledger.get(id)


def end(ledger: Ledger, id: str, state: State, reason: str | None) -> Task:
    checks.optional_text(reason, "reason")
    if (task := ledger.get(id)).state == "completed":
        raise Conflict(f"task {shown(id)} is completed; reopen() it first")
    if task.state == state:
        return task
    return ledger.put(task, state=state, lease_ends=None, note=reason)


def reopen(ledger: Ledger, id: str, comment: str, reviewer: str | None) -> Task:
    if (task := ledger.get(id)).state in OPEN:
        raise Conflict(f"task {shown(id)} is {task.state}, so it cannot be reopened")
    reviews = [*task.reviews, Review(comment, reviewer, ledger.now, task.result)]
    blank = dict.fromkeys(["result", "error", "progress", "note"])
    return ledger.put(task, state="pending", attempts=0, reviews=reviews, **blank)


def delete(ledger: Ledger, id: str) -> bool:
    if (task := ledger.find(id)) is None:
        return False
    if task.dependents:
        raise Conflict(
            f"the tasks {shown(ledger.dependents(task))} depend on {shown(id)}; "
            "delete or update them first"
        )
    _link(ledger, id, [])
    ledger.remove(task)
    return True


def _link(ledger: Ledger, id: str, depends_on: list[str]) -> None:
    old, new = {*ledger.get(id).depends_on}, {*depends_on}
    ledger.load(sorted(old | new))
    if unknown := [other for other in depends_on if not ledger.find(other)]:
        raise InvalidInput(f"task {shown(id)} depends on {shown(unknown)}: there is no such task")
    for other in ledger.get_many(old ^ new):
        dependents = other.dependents + (1 if other.id in new else -1)
        if dependents > limits.TASK_DEPENDENTS:
            raise LimitExceeded(
                f"at most {limits.TASK_DEPENDENTS:,} tasks may depend on {shown(other.id)}"
            )
        ledger.put(other, dependents=dependents)
    blockers = [other.id for other in ledger.get_many(depends_on) if other.state not in DONE]
    ledger.put(ledger.get(id), depends_on=depends_on, blocked_by=blockers)


def _refuse_cycles(graph: dict[str, list[str]]) -> None:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = shown(error.args[1][::-1])
        raise InvalidInput(f"these tasks would wait for each other in a cycle: {cycle}") from None
