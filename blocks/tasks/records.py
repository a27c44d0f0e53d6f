"""What a task list gives back."""

from datetime import datetime
from typing import Any, Literal, TypeAlias, get_args

from msgspec import Struct

State: TypeAlias = Literal["pending", "in_progress", "completed", "failed", "skipped", "cancelled"]

STATES: tuple[State, ...] = get_args(State)
OPEN = "pending", "in_progress"
DONE = "completed", "skipped"  # what lets a dependent go ahead


class Review(Struct, frozen=True):
    """Why a task was reopened, and the result that it had then."""

    comment: str
    reviewer: str | None
    at: datetime
    result: Any = None


class Task(Struct, frozen=True, kw_only=True):
    """`assignee` is who alone may claim it, and `worker` who last did.

    `blocked_by` is the part of `depends_on` that is neither completed nor skipped, and `dependents`
    counts the tasks that depend on this one. `note` comes from the last report of progress, or is
    why the task was skipped or cancelled.
    """

    id: str
    number: int
    title: str
    description: str = ""
    data: dict[str, Any] = {}
    state: State = "pending"
    priority: int = 0
    assignee: str | None = None
    depends_on: list[str] = []
    blocked_by: list[str] = []
    dependents: int = 0
    worker: str | None = None
    lease_ends: datetime | None = None
    attempts: int = 0
    max_attempts: int
    progress: float | None = None
    note: str | None = None
    result: Any = None
    error: str | None = None
    reviews: list[Review] = []
    created_at: datetime
    updated_at: datetime

    @property
    def ready(self) -> bool:
        """Whether it can be claimed."""
        return self.state == "pending" and not self.blocked_by


class Claim(Struct, frozen=True):
    """A task, and the ticket that proves the hold on it for `lease` seconds at a time."""

    task: Task
    ticket: str
    lease: float


class TaskCounts(Struct, frozen=True):
    """Tasks by state. `blocked` is the part of `pending` that waits for other tasks."""

    pending: int = 0
    in_progress: int = 0
    completed: int = 0
    failed: int = 0
    skipped: int = 0
    cancelled: int = 0
    blocked: int = 0

    @property
    def total(self) -> int:
        return sum(getattr(self, state) for state in STATES)


class TaskBoard(Struct, frozen=True):
    """The counts, and the first tasks of each state, all in the order of adding."""

    counts: TaskCounts
    tasks: list[Task]
