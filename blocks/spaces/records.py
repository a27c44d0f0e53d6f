"""What spaces give back, and the types that check their arguments."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct

from crux import Doc, limits
from crux.blocks.memory.decay import Decay
from crux.blocks.memory.facts.records import Outcome
from crux.blocks.spaces.audiences import Visibility
from crux.blocks.spaces.principal import Mode

Text: TypeAlias = Annotated[str, Meta(pattern=r"\S")]
Name: TypeAlias = Annotated[str, Meta(pattern=r"\S", max_length=limits.LABEL_BYTES)]
Limit: TypeAlias = Annotated[int, Meta(ge=1, le=limits.PAGE)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1)]
Seconds: TypeAlias = float | timedelta
Json: TypeAlias = dict[str, Any]

SpaceKind: TypeAlias = Literal["general", "wiki", "index", "session", "evolution"]
Label: TypeAlias = Literal["personal", "team", "project"]
Retention: TypeAlias = Literal["delete", "supersede"]


class SpaceInfo(Struct, frozen=True, kw_only=True):
    """`participants` are the attached agents. `limit` is in bytes, and `ttl` in seconds."""

    name: str
    kind: SpaceKind = "general"
    label: Label | None = None
    owner: str | None = None
    metadata: Json = {}
    participants: dict[str, Mode] = {}
    limit: int | None = None
    ttl: float | None = None
    retention: Retention = "delete"
    decay: Decay | None = None
    state: Literal["active", "archived", "deleting"] = "active"
    reason: str | None = None
    created_at: datetime


class Who(Struct, frozen=True):
    user: str | None = None
    agent: str | None = None


class Envelope(Struct, frozen=True):
    """What makes a note a message between agents."""

    kind: Literal["message", "request", "reply", "broadcast"]
    sender: str
    to: list[str]
    reply_to: str | None = None


class Note(Struct, frozen=True, kw_only=True):
    """A memory in a space, written by `agent` for `user`. An `application` of None is the pool.

    `turn` is the episode that it repeats, in `conversation`. Only a search gives a `score`, and
    only the history a `retired_at`.
    """

    id: str
    space: str
    content: str
    title: str | None = None
    type: str = "note"
    tags: list[str] = []
    facet: str | None = None
    run: str | None = None
    metadata: Json = {}
    importance: float = 0.0
    visibility: Visibility
    application: str | None = None
    user: str | None = None
    agent: str | None = None
    revision: int = 1
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None = None
    edited_by: Who | None = None
    conversation: str | None = None
    turn: str | None = None
    pinned: bool = False
    message: Envelope | None = None
    overrides: str | None = None
    useful: int = 0
    useless: int = 0
    retired_at: datetime | None = None
    superseded_by: str | None = None
    strength: float = 1.0
    score: float | None = None

    @property
    def text(self) -> str:
        """How a model is told it."""
        if self.message:
            return f"{self.message.sender} to {', '.join(self.message.to)}: {self.content}"
        return f"{self.title}: {self.content}" if self.title else self.content


class Link(Struct, frozen=True):
    """A note that was reached in `depth` steps, the last of them from the note `via`."""

    note: Note
    relation: str
    direction: Literal["out", "in"]
    via: str
    depth: int


class Reader(Struct, frozen=True):
    """Someone whose context a note entered, or who used it or judged it."""

    user: str | None
    agent: str | None
    contexts: int = 0
    uses: int = 0
    useful: bool | None = None


class Exposure(Struct, frozen=True):
    """Who could see a note from a time on: an audience of its space, or another `space`."""

    since: datetime
    visibility: Visibility
    application: str | None = None
    space: str | None = None


class Ranking(Struct, frozen=True):
    """score = match × importance × strength × feedback. `rank` counts from 1."""

    rank: int
    score: float
    match: float
    importance: float
    strength: float
    feedback: float
    cosine: float | None
    terms: dict[str, float]


class NoteExplanation(Struct, frozen=True):
    """`readers` are all of them for the owner, and for anyone else only themselves."""

    note: Note
    writer: Who
    owner: str | None
    exposures: list[Exposure]
    readers: list[Reader]
    contexts: int
    uses: int
    ranking: Ranking | None


class Remembered(Struct, frozen=True):
    """`errors` says what went wrong with the model's part. The exchange is stored all the same."""

    notes: list[Note]
    facts: list[Outcome]
    errors: list[str]


class SpaceStats(Struct, frozen=True):
    """`documents` and `bytes` count all that is stored, blocks and blobs included."""

    notes: int
    documents: int
    bytes: int
    embedded: int


def note_in(doc: Doc, strength: float = 1.0, score: float | None = None) -> Note:
    computed = {"expires_at": doc.expires_at, "strength": strength, "score": score}
    return msgspec.convert(doc.value | computed, Note)
