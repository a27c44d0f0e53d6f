"""A turn on its way into memory."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from crux import InvalidInput
from crux.blocks import checks
from crux.errors import shown
from crux.writes import Ttl, seconds

if TYPE_CHECKING:
    from crux.blocks.memory.episodes.records import Episode
    from crux.blocks.memory.facts.records import Outcome


class Turn(Struct, frozen=True):
    """The arguments of `Episodes.record`, checked."""

    content: str
    speaker: str | None
    role: str | None
    conversation: str | None
    at: datetime | None
    metadata: dict[str, Any]
    tool_calls: list[dict[str, Any]]
    tool_call_id: str | None
    importance: float
    ttl: float | None


class Capture(Struct):
    """Turns for each block to take what it wants from, and then the report of what they took.

    `errors` names the models that failed. The turns are recorded all the same.
    """

    turns: list[Turn]
    episodes: "list[Episode]" = []
    facts: "list[Outcome]" = []
    errors: list[str] = []


def turn(
    content: str | None = None,
    speaker: str | None = None,
    role: str | None = None,
    conversation: str | None = None,
    at: datetime | str | None = None,
    metadata: Mapping[str, Any] | None = None,
    tool_calls: Iterable[Any] | None = None,
    tool_call_id: str | None = None,
    importance: float = 0.0,
    ttl: Ttl | None = None,
) -> Turn:
    calls = [
        checks.metadata(call, "tool call") for call in checks.listed(tool_calls or (), "tool_calls")
    ]
    silent = _is_blank(content) and (calls or tool_call_id)  # as tool calls and results may be
    return Turn(
        "" if silent else checks.text(content, "content"),
        checks.optional_text(speaker, "speaker"),
        checks.optional_text(role, "role"),
        checks.optional_text(conversation, "conversation"),
        None if at is None else checks.moment(at, "at"),
        checks.metadata(metadata),
        calls,
        checks.optional_text(tool_call_id, "tool_call_id"),
        checks.number(importance, "importance", 0, 1),
        None if ttl is None else seconds(ttl),
    )


def turns_in(records: Iterable[Mapping[str, Any]]) -> list[Turn]:
    turns = []
    for number, record in enumerate(checks.listed(records, "turns")):
        try:
            if not isinstance(record, Mapping):
                raise InvalidInput(f"expected a dict with a content, not {shown(record)}")
            if unknown := record.keys() - Turn.__struct_fields__:
                known = ", ".join(Turn.__struct_fields__)
                raise InvalidInput(f"there is no field {shown(unknown.pop())}; there are {known}")
            turns.append(turn(**record))
        except InvalidInput as error:
            raise type(error)(f"turn {number}: {error}") from None
    return turns


def from_message(message: Any, conversation: str | None) -> dict[str, Any] | None:
    """A chat message as OpenAI's API has them, or a user's text. None if it says nothing."""
    fields: dict[str, Any] = (
        {"content": message} if isinstance(message, str) else checks.metadata(message, "message")
    )
    if isinstance(parts := fields.get("content"), list):
        fields["content"] = "\n".join(map(_text_of, parts))
    if _is_blank(fields.get("content")):
        fields["content"] = fields.get("refusal")
        if not any(map(fields.get, ("content", "tool_calls", "tool_call_id"))):
            return None
    given = {name: fields[name] for name in Turn.__struct_fields__ if name in fields}
    return {"role": "user", "speaker": fields.get("name"), "conversation": conversation} | given


def _is_blank(content: object) -> bool:
    return content is None or (isinstance(content, str) and not content.strip())


def _text_of(part: Any) -> str:
    """An image or a sound is noted, and not kept."""
    return str(part.get("text", f"[{part.get('type')}]") if isinstance(part, dict) else part)
