"""A fact, a draft that is not yet one, and what became of a draft."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from crux import InvalidInput
from crux.blocks import checks
from crux.blocks.ids import digest
from crux.blocks.memory.facts import wording
from crux.errors import shown


class Draft(Struct, frozen=True):
    """What a fact says. `single` is whether its subject and predicate have only one value."""

    content: str
    type: str = "fact"
    subject: str | None = None
    predicate: str | None = None
    confidence: float = 1.0
    importance: float = 0.0
    metadata: dict[str, Any] = {}
    source: str | None = None
    single: bool | None = None

    def checked(self) -> "Draft":
        if not isinstance(self.single, bool | None) or (self.single and self.predicate is None):
            raise InvalidInput(f"single is True or False, of a predicate, not {shown(self.single)}")
        return Draft(
            checks.text(self.content, "content").strip(),
            checks.text(self.type, "type"),
            checks.optional_text(self.subject, "subject"),
            checks.optional_text(self.predicate, "predicate"),
            checks.number(self.confidence, "confidence", 0, 1),
            checks.number(self.importance, "importance", 0, 1),
            checks.metadata(self.metadata),
            checks.optional_text(self.source, "source"),
            self.single,
        )

    def edited(self, changes: dict[str, Any]) -> "Draft":
        if unknown := changes.keys() - Draft.__struct_fields__:
            raise InvalidInput(f"a fact has no field {shown(min(unknown))}")
        fields = {name: getattr(self, name) for name in Draft.__struct_fields__}
        return Draft(**fields | changes).checked()

    @property
    def about(self) -> dict[str, str | None]:
        return about(self.subject, self.predicate)

    @property
    def topic(self) -> str:
        """Equal for facts of one subject and predicate."""
        return digest(self.about)

    @property
    def key(self) -> str:
        """Equal for duplicates."""
        return f"{self.topic}/{digest(wording.folded(self.content))}"

    @property
    def text(self) -> str:
        """What it is searched by, and how a model is told it."""
        label = " ".join(filter(None, (self.subject, self.predicate))).replace("_", " ")
        return f"{label}: {self.content}" if label else self.content


class Fact(Draft, frozen=True, kw_only=True):
    """A draft that is held true from `valid_from`, and no longer from `valid_until`.

    `strength` is 1 unless the block has a Decay. Only a recall gives a `score`.
    """

    id: str
    valid_from: datetime
    valid_until: datetime | None = None
    superseded_by: str | None = None
    expires_at: datetime | None = None
    strength: float = 1.0
    score: float | None = None


Action = Literal["add", "update", "supersede"]


class Proposal(Draft, frozen=True, kw_only=True):
    """A draft that waits for review. If approved, it is to `action` the fact `target`."""

    id: str
    proposed_at: datetime
    action: Action = "add"
    target: str | None = None
    target_key: str | None = None  # to tell whether the target has changed since


class Outcome(Struct, frozen=True):
    """What became of a draft.

    `fact` is the one that now stands, and `replaced` those that it retired. A draft that is
    "proposed" has its `proposal`, and one that is "rejected" or "ignored" its `reason`.
    """

    status: Literal["added", "updated", "superseded", "ignored", "proposed", "rejected"]
    content: str
    fact: Fact | None = None
    replaced: list[Fact] = []
    proposal: Proposal | None = None
    reason: str | None = None


def about(subject: str | None, predicate: str | None) -> dict[str, str | None]:
    return {
        "subject": subject and wording.folded(subject),
        "predicate": predicate and wording.predicate_key(predicate),
    }
