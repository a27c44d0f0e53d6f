"""A task list as a model meets it: its context and its tools."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec

from crux import Conflict, NotFound
from crux.blocks.context import STATE, Item, Section
from crux.blocks.tasks.records import STATES, Claim, State, Task, TaskBoard
from crux.blocks.tools import Tool, tool
from crux.errors import shown

if TYPE_CHECKING:
    from crux.blocks.tasks.tasks import Tasks

_MOST_WANTED = "in_progress", "pending", "failed", "completed", "skipped", "cancelled"


def sections(name: str, board: TaskBoard) -> list[Section]:
    if not board.tasks:
        return []
    counts = board.counts
    totals = [f"{n} {state}" for state in STATES if (n := getattr(counts, state))]
    tasks = sorted(board.tasks, key=lambda task: (_MOST_WANTED.index(task.state), not task.ready))
    items = [Item(f"Tasks: {', '.join(totals)}", counts), *(Item(line(t), t) for t in tasks)]
    return [Section(name, items, STATE)]


def line(task: Task) -> str:
    is_open = task.state in ("pending", "in_progress")
    facts = {
        "assigned to": is_open and task.assignee,
        "held by": task.state == "in_progress" and task.worker,
        "progress": is_open and task.progress and f"{task.progress:.0%}",
        "blocked by": is_open and ", ".join(task.blocked_by),
        "note": task.state != "completed" and task.note,
        "error": task.error,
        "review": is_open and task.reviews and task.reviews[-1].comment,
        "result": task.result is not None and msgspec.json.encode(task.result).decode(),
    }
    told = "".join(f"; {name}: {_short(fact)}" for name, fact in facts.items() if fact)
    return f"{task.id} [{task.state}] {_short(task.title)}{told}"


def _short(fact: object) -> str:
    return text if len(text := str(fact)) <= 300 else f"{text[:300]}…"


def tools(tasks: "Tasks") -> list[Tool]:
    def list_tasks(state: State | None = None, cursor: str | None = None) -> dict[str, Any]:
        """List tasks in the order of adding, a line each. Pass the cursor back for more."""
        page = tasks.list(state, limit=50, cursor=cursor)
        return {"tasks": list(map(line, page)), "cursor": page.cursor}

    def get_task(id: str) -> Task:
        """Read a task in full, with its description, result and reviews."""
        if task := tasks.get(id):
            return task
        raise NotFound(f"there is no task {shown(id)}")

    def add_task(
        title: str,
        description: str = "",
        depends_on: list[str] | None = None,
        assignee: str | None = None,
        priority: int = 0,
    ) -> dict[str, str]:
        """Add a task. It waits for the ids in depends_on. A higher priority is claimed first."""
        needs = depends_on or ()
        task = tasks.add(
            title, description=description, depends_on=needs, assignee=assignee, priority=priority
        )
        return {"id": task.id}

    def claim_task(id: str | None = None) -> Claim | None:
        """Start on a task: this one, or the next that is ready. Null means that none is.

        Keep the ticket, to report on, complete or fail the task. It lasts `lease` seconds from
        the claim or the last report.
        """
        claim = tasks.claim(id=id)
        if id is not None and claim is None:
            raise Conflict(f"the task cannot be claimed now: {line(get_task(id))}")
        return claim

    def report_task(ticket: str, progress: float | None = None, note: str | None = None) -> str:
        """Say how a task that you claimed is going, with progress from 0 to 1, and keep it."""
        return line(tasks.report(ticket, progress, note))

    def complete_task(ticket: str, result: Any = None) -> str:
        """Finish a task that you claimed, with its result."""
        return line(tasks.complete(ticket, result))

    def fail_task(ticket: str, error: str, retry: bool = True) -> str:
        """Give up a task that you claimed, and say why. With retry, it may be attempted again."""
        return line(tasks.fail(ticket, error, retry=retry))

    def release_task(ticket: str) -> str:
        """Hand back a task that you claimed and will not do."""
        return line(tasks.release(ticket))

    def skip_task(id: str, reason: str) -> str:
        """Mark a task as not needed. The tasks that depend on it go ahead."""
        return line(tasks.skip(id, reason))

    def cancel_task(id: str, reason: str) -> str:
        """Call a task off. The tasks that depend on it stay blocked."""
        return line(tasks.cancel(id, reason))

    def reopen_task(id: str, comment: str) -> str:
        """Send a finished task back to be done again, and say what must change."""
        return line(tasks.reopen(id, comment, reviewer=tasks.worker))

    def delete_task(id: str) -> bool:
        """Delete a task for good."""
        return tasks.delete(id)

    complete = tool(complete_task, "write")
    if isinstance(tasks.schema, type) and issubclass(tasks.schema, msgspec.Struct):
        shape = msgspec.json.encode(msgspec.json.schema(tasks.schema)).decode()
        complete = replace(complete, description=f"{complete.description} Its schema: {shape}")
    elif tasks.schema is not None:  # pydantic can describe it among the arguments
        complete_task.__annotations__["result"], complete_task.__defaults__ = tasks.schema, None
    writes = add_task, claim_task, report_task, fail_task, release_task
    return [
        tool(list_tasks),
        tool(get_task),
        *(tool(each, "write") for each in (*writes, skip_task, cancel_task, reopen_task)),
        complete,
        tool(delete_task, "destroy"),
    ]
