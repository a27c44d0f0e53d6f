"""How episodes are stored, and every change to them. Each function is part of one transaction.

| namespace | key | holds |
|---|---|---|
| the block's own | thread-number, or a stamp | an episode, searched by its speaker and content |
| timeline | time/stamp | its id, and the fields that a listing filters by |
| conversations | the conversation's id | its title, its thread, and counts of turns and tokens |
| summaries | thread | a summary, and the last turn that it covers |
| speakers | the digest of a name | nothing: it says that a word in a query is a name |

A thread is made anew for each conversation, so no id is used twice. A turn's neighbours follow
from its key.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from crux import CruxStore, Doc, Set, Touch
from crux.blocks.context import estimate
from crux.blocks.ids import new_id
from crux.blocks.memory.capture import Turn
from crux.blocks.memory.decay import time_left
from crux.blocks.memory.episodes import names
from crux.blocks.memory.episodes.records import said_in
from crux.blocks.memory.episodes.traits import traits_of

TIMELINE = "timeline"
CONVERSATIONS = "conversations"
SUMMARIES = "summaries"

_LABEL_TOKENS = 8  # of a turn's date and speaker, in a context
_LISTED = "at", "speaker", "role", "conversation", "metadata"


def key_of(thread: str, number: int) -> str:
    return f"{thread}-{number:08}"


def place_of(key: str) -> tuple[str, int]:
    """A thread, and a number from 1. An episode outside any conversation has the number 0."""
    thread, _, number = key.partition("-")
    return thread, int(number or 0)


def tokens_in(value: dict[str, Any]) -> int:
    return estimate(said_in(value["content"], value.get("tool_calls", []))) + _LABEL_TOKENS


def new_conversation() -> dict[str, Any]:
    """`unsummarized` counts tokens, and `removals` tells a summary under way that it is stale."""
    counts = {"turns": 0, "unsummarized": 0, "removals": 0}
    return {"thread": (stamp := new_id()), "stamp": stamp, "title": None, "metadata": {}, **counts}


def record(
    tx: CruxStore, turns: Sequence[Turn], default_ttl: float | None
) -> tuple[list[Doc], dict[str, dict[str, Any]]]:
    """Store turns. Gives their documents, and the records of their conversations."""
    now, conversations = tx.now(), tx.namespace(CONVERSATIONS)
    ids = list(dict.fromkeys(turn.conversation for turn in turns if turn.conversation))
    known = dict(zip(ids, conversations.get_many(ids) if ids else (), strict=True))
    records = {id: doc.value if doc else new_conversation() for id, doc in known.items()}
    lives = {id: time_left(doc, now) if doc else 0 for id, doc in known.items()}
    entries = []
    for turn in turns:
        value, ttl = _stored(turn, now), turn.ttl or default_ttl
        key = value["stamp"]
        if id := turn.conversation:
            record = records[id]
            record["turns"] += 1
            record["unsummarized"] += tokens_in(value)
            record["stamp"], key = key, key_of(record["thread"], record["turns"])
            lives[id] = None if (life := lives[id]) is None or ttl is None else max(life, ttl)
        entries.append((key, value, ttl))
    docs = put(tx, entries)
    if ids:
        conversations.write([Set(id, records[id], lives[id]) for id in ids])
    names.register(tx, {turn.speaker for turn in turns if turn.speaker})
    return docs, records


def put(tx: CruxStore, entries: Sequence[tuple[str, dict[str, Any], float | None]]) -> list[Doc]:
    docs = tx.write([Set(key, value, ttl, text=_searched(value)) for key, value, ttl in entries])
    tx.namespace(TIMELINE).write(
        Set(_time_key(value), {name: value[name] for name in _LISTED} | {"id": key}, ttl)
        for key, value, ttl in entries
    )
    return docs


def pin(tx: CruxStore, doc: Doc, pinned: bool, ttl: float | None) -> Doc:
    tx.namespace(TIMELINE).write([Touch(_time_key(doc.value), ttl)])
    tx.touch(doc.key, ttl)
    conversations, id = tx.namespace(CONVERSATIONS), doc.value["conversation"]
    if not pinned and id and (record := conversations.get(id)):
        left = time_left(record, tx.now())
        conversations.touch(id, left and ttl and max(left, ttl))
    # While it is pinned it has full strength, so it goes on from there.
    fresh = {"strength": 1, "accessed": round(tx.now().timestamp() * 1000)}
    return tx.patch(doc.key, {"pinned": pinned, **fresh})


def remove(tx: CruxStore, docs: Iterable[Doc]) -> list[str]:
    """Delete turns, and the summaries that cover them. Gives the conversations that lost one."""
    docs, conversations, summaries = (
        list(docs),
        tx.namespace(CONVERSATIONS),
        tx.namespace(SUMMARIES),
    )
    tx.delete_many([doc.key for doc in docs])
    tx.namespace(TIMELINE).delete_many([_time_key(doc.value) for doc in docs])
    first: dict[tuple[str, str], int] = {}
    for doc in sorted(docs, key=lambda doc: doc.key, reverse=True):
        if id := doc.value["conversation"]:
            thread, first[id, thread] = place_of(doc.key)
    bereft = []
    for (id, thread), number in first.items():
        if (record := conversations.get(id)) and record.value["thread"] == thread:
            conversations.patch(id, {"removals": record.value["removals"] + 1})
        if (summary := summaries.get(thread)) and summary.value["through"] >= number:
            summaries.delete(thread)
            bereft.append(id)
    return bereft


def _stored(turn: Turn, now: datetime) -> dict[str, Any]:
    value = {name: getattr(turn, name) for name in ("content", *_LISTED)}
    rare = {name: getattr(turn, name) for name in ("tool_calls", "tool_call_id", "importance")}
    value |= {
        "at": (turn.at or now).isoformat(),
        "stamp": new_id(),
        "traits": traits_of(turn.content),
    }
    return value | {name: item for name, item in rare.items() if item}


def _searched(value: dict[str, Any]) -> str:
    said = said_in(value["content"], value.get("tool_calls", []))
    return f"{value['speaker']}: {said}" if value["speaker"] else said


def _time_key(value: dict[str, Any]) -> str:
    at = datetime.fromisoformat(value["at"]).astimezone(UTC)
    return f"{at.isoformat(timespec='microseconds')[:26]}/{value['stamp']}"
