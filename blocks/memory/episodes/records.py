"""An episode, and a conversation."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from crux import Doc


class Episode(Struct, frozen=True):
    """A turn of a conversation, or something that happened by itself.

    `strength` is 1 unless the block has a Decay. Only a recall gives a `score`.
    """

    id: str
    content: str
    at: datetime
    speaker: str | None = None
    role: str | None = None
    conversation: str | None = None
    metadata: dict[str, Any] = {}
    tool_calls: list[dict[str, Any]] = []
    tool_call_id: str | None = None
    importance: float = 0.0
    pinned: bool = False
    expires_at: datetime | None = None
    strength: float = 1.0
    score: float | None = None

    @property
    def message(self) -> dict[str, Any]:
        """As a chat message of OpenAI's API."""
        calls = {"tool_calls": self.tool_calls, "tool_call_id": self.tool_call_id}
        return {"role": self.role or "user", "content": self.content} | {
            name: item for name, item in calls.items() if item
        }

    @property
    def text(self) -> str:
        """How a model is told it."""
        who = self.speaker or self.role
        said = said_in(self.content, self.tool_calls)
        return f"[{self.at.date()}] {who}: {said}" if who else f"[{self.at.date()}] {said}"


class Conversation(Struct, frozen=True):
    """`turns` counts all that were recorded. `summary` covers the first `summarized` of them."""

    id: str
    title: str | None
    metadata: dict[str, Any]
    turns: int
    started_at: datetime
    updated_at: datetime
    summary: str | None = None
    summarized: int = 0


def said_in(content: str, tool_calls: list[dict[str, Any]]) -> str:
    return (
        " ".join(filter(None, [content, *map(_call_text, tool_calls)])) if tool_calls else content
    )


def episode_in(doc: Doc, strength: float = 1.0, score: float | None = None) -> Episode:
    computed = {"id": doc.key, "expires_at": doc.expires_at, "strength": strength, "score": score}
    return msgspec.convert(doc.value | computed, Episode)


def conversation_in(doc: Doc, summary: Doc | None) -> Conversation:
    value = doc.value
    known = doc.key, value["title"], value["metadata"], value["turns"], doc.created_at
    covered = (summary.value["text"], summary.value["through"]) if summary else (None, 0)
    return Conversation(*known, doc.updated_at, *covered)


def _call_text(call: dict[str, Any]) -> str:
    inner = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = inner.get("arguments", inner.get("input", inner.get("args", "")))
    try:  # JSON inside a string may have its characters escaped
        arguments = msgspec.json.decode(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return f"[calls {inner.get('name')} {arguments}]"
    return f"[calls {inner.get('name')} {msgspec.json.encode(arguments).decode()}]"
