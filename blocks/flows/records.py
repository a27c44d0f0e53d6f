"""What a flow gives back."""

from datetime import datetime
from typing import Any, Literal, TypeAlias

from msgspec import Struct

State: TypeAlias = Literal[
    "running", "suspended", "ready", "interrupted", "completed", "failed", "cancelled"
]
Kind: TypeAlias = Literal["step", "signal", "sleep"]

ENDED = "completed", "failed", "cancelled"


class RunStatus(Struct, frozen=True, kw_only=True):
    """Where one run of a flow stands.

    `steps` counts what it has recorded, and `waiting_for` names the signals that it wants. `due_at`
    is when its runner's lease ends or its suspension does. `attempts` counts the runners that have
    taken it up since one last got as far as a step's end or a wait, or let it go.
    """

    id: str
    state: State
    steps: int = 0
    attempts: int = 0
    last_step: str | None = None
    waiting_for: list[str] = []
    due_at: datetime | None = None
    result: Any = None
    error: str | None = None
    created_at: datetime
    updated_at: datetime


class Step(Struct, frozen=True):
    """Something that a run has done, and will not do again. They are numbered from 1."""

    number: int
    kind: Kind
    name: str
    result: Any
    at: datetime


class Signal(Struct, frozen=True):
    name: str
    payload: Any
    sent_at: datetime
