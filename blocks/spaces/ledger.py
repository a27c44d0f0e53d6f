"""Every change to a note. Each function is part of one transaction.

| below an audience | key | holds |
|---|---|---|
| nothing | id | a note, searched by its title, content and tags |
| history | id/revision | a revision that was replaced, retired or pruned |
| links | id/other id/direction/digest of the relation | one end of a link |
| usage | id/digest of a reader | a `Reader` |
| overrides | a rule's id | the id of the note that stands in for it |

A note's `trail` lists the audiences that it has been in, where its history and usage may lie.
Its `edits` name, for each of its WORDS, the users who have changed it.
"""

from typing import Any

import msgspec

from crux import CruxStore, Doc, Patch, Touch
from crux.blocks.ids import new_id
from crux.blocks.memory.decay import time_left
from crux.blocks.memory.episodes.block import Episodes
from crux.blocks.memory.facts.block import Facts
from crux.blocks.spaces.audiences import Audience
from crux.blocks.spaces.records import Note, note_in
from crux.blocks.spaces.visit import Held, Visit

HISTORY, LINKS, USAGE, OVERRIDES, STORE = "history", "links", "usage", "overrides", "store"

UNUSED_SECONDS = 90 * 86_400  # the life of a pattern in an evolution space

WORDS = "content", "title", "tags", "facet", "metadata"  # what an edit can put words into

_WHO = "user", "agent", "application"


def write(
    visit: Visit,
    audience: Audience,
    fields: dict[str, Any],
    ttl: float | None,
    id: str | None = None,
) -> Note:
    """Add a note by the visit's principal."""
    who, now = visit.principal, visit.now.isoformat()
    value = {"user": who.user, "agent": who.agent, "users": who.users, "revision": 1}
    value |= {name: item for name, item in fields.items() if item is not None}
    value |= {"id": id or new_id(), "space": visit.name, "created_at": now, "updated_at": now}
    note = note_in(place(visit, audience, value | {"trail": []}, ttl))
    agent = note.message.sender if note.message else who.agent
    visit.emit("note.added", audience, note=note.id, agent=agent)
    return note


def place(visit: Visit, audience: Audience, value: dict[str, Any], ttl: float | None) -> Doc:
    """Store a note for an audience that it has not been in."""
    visit.enter(audience)
    step = {"audience": audience, "since": visit.now.isoformat()}
    where = {"visibility": audience.visibility, "application": audience.application}
    return put(visit, audience, value | where | {"trail": [*value["trail"], step]}, ttl)


def put(visit: Visit, audience: Audience, value: dict[str, Any], ttl: float | None) -> Doc:
    visit.charge(len(msgspec.json.encode(value)))
    return _save(visit, audience, value, ttl)


def _save(visit: Visit, audience: Audience, value: dict[str, Any], ttl: float | None) -> Doc:
    if rule := value.get("overrides"):
        visit.at(audience, OVERRIDES).set(rule, {"note": value["id"]}, ttl=ttl)
    if value.get("importance"):
        visit.note_raised()
    searched = [value.get("title"), value["content"], " ".join(value.get("tags", ()))]
    return visit.at(audience).set(
        value["id"], value, ttl=ttl, text="\n".join(filter(None, searched))
    )


def keep(visit: Visit, held: Held, successor: str | None) -> None:
    """Copy a note to the history as it is now."""
    doc = held.doc
    value = doc.value | {"retired_at": visit.now.isoformat(), "superseded_by": successor}
    key = f"{doc.key}/{value['revision']:08}"
    visit.at(held.audience, HISTORY).set(key, value, ttl=time_left(doc, visit.now))


def retire(
    visit: Visit, held: Held, successor: str | None = None, *, purging: bool = False
) -> None:
    """End a note as the space's retention policy says."""
    if visit.info.retention == "supersede" and not purging:
        keep(visit, held, successor)
        take_out(visit, held)
        _forget_turn(visit, held.doc.value)
    else:
        purge(visit, held)
    visit.emit("note.forgotten", held.audience, note=held.doc.value["id"])


def take_out(visit: Visit, held: Held) -> None:
    """Delete a note from its audience, with its links."""
    doc, audience = held
    visit.at(audience).delete(doc.key)
    links = visit.at(audience, LINKS)
    ends = [end.key for end in links.scan(f"{doc.key}/")]
    links.delete_many([*ends, *map(other_end, ends)])
    overrides, rule = visit.at(audience, OVERRIDES), doc.value.get("overrides")
    if rule and (entry := overrides.get(rule)) and entry.value["note"] == doc.key:
        overrides.delete(rule)


def purge(visit: Visit, held: Held, *, turn: bool = True) -> None:
    """Delete a note with its history, its usage, the turn that it repeats and that turn's facts."""
    take_out(visit, held)
    value = held.doc.value
    for audience in reached_by(visit, value):
        for below in HISTORY, USAGE:
            delete_under(visit.at(audience, below), f"{value['id']}/")
    if turn:
        _forget_turn(visit, value)


def revert(visit: Visit, held: Held, user: str) -> bool:
    """Take a user's edits out of another's note: each field that they changed goes back to what
    the history has from before. False if that leaves no content.
    """
    doc, audience = held
    if doc.value["user"] == user:
        return False
    past = [each.value for each in visit.at(audience, HISTORY).scan(f"{doc.key}/")]
    value, edits = dict(doc.value), dict(doc.value.get("edits", {}))
    for name in [name for name, users in edits.items() if user in users]:
        kept = [old for old in past if user not in editors(old, name)]
        clean = kept[-1] if kept else {}
        value[name], edits[name] = clean.get(name), editors(clean, name)
    if value["content"] is None:
        return False
    if value.get("edited_by", {}).get("user") == user:
        del value["edited_by"]
    value = {name: item for name, item in value.items() if item is not None or name in _WHO}
    value |= {"edits": edits, "users": [each for each in value["users"] if each != user]}
    _save(visit, audience, value | {"revision": value["revision"] + 1}, time_left(doc, visit.now))
    return True


def editors(note: dict[str, Any], field: str) -> list[str]:
    return list(note.get("edits", {}).get(field, ()))


def renew(visit: Visit, held: Held) -> None:
    """Give what belongs to a note the TTL that the note now has."""
    doc, audience = held
    prefix, ttl = f"{doc.key}/", time_left(doc, visit.now)
    for place in visit.at(audience, HISTORY), visit.at(audience, USAGE):
        place.write([Touch(each.key, ttl) for each in place.scan(prefix)])
    if rule := doc.value.get("overrides"):
        visit.at(audience, OVERRIDES).touch(rule, ttl)
    links = visit.at(audience, LINKS)
    for end in list(links.scan(prefix)):
        if other := visit.at(audience).get(end.key.split("/")[1]):
            life = link_life(visit, doc, other)
            links.write([Touch(end.key, life), Touch(other_end(end.key), life)])


def link_life(visit: Visit, *notes: Doc) -> float | None:
    """A link lasts as long as both its notes. In an evolution space, that cannot be foretold."""
    lives = [time_left(doc, visit.now) for doc in notes]
    return None if visit.info.kind == "evolution" else min(filter(None, lives), default=None)


def widen(visit: Visit, held: Held, audience: Audience) -> Doc:
    """Its usage goes with it, or those who had voted could vote again."""
    doc, used = held.doc, visit.at(held.audience, USAGE)
    ttl, readers = time_left(doc, visit.now), {d.key: d.value for d in used.scan(f"{doc.key}/")}
    take_out(visit, held)
    used.delete_many(readers)
    visit.at(audience, USAGE).set_many(readers, ttl=ttl)
    return place(visit, audience, doc.value, ttl)


def reached_by(visit: Visit, note: dict[str, Any]) -> list[Audience]:
    """What a note left behind when it was shared is its owner's, whoever may change the note."""
    whole = visit.owns(note) or visit.principal.is_operator
    return [audience for audience in trail_of(note) if whole or audience in visit.sees]


def blocks_of_turn(visit: Visit, note: dict[str, Any]) -> CruxStore | None:
    """Where the turn is that a note repeats, if the visit may change it."""
    first = trail_of(note)[0]
    return visit.at(first, STORE) if note.get("turn") and first in reached_by(visit, note) else None


def _forget_turn(visit: Visit, note: dict[str, Any]) -> None:
    if blocks := blocks_of_turn(visit, note):
        Episodes(blocks).delete(note["turn"])
        for fact in Facts(blocks).history(source=note["turn"]):
            Facts(blocks).delete(fact.id)


def reinforce(visit: Visit, used: list[Held]) -> None:
    """Use keeps a pattern in an evolution space, and makes a fading note stronger."""
    for doc, audience in used:
        if visit.info.kind == "evolution":
            visit.at(audience).touch(doc.key, UNUSED_SECONDS)
        elif visit.decay:
            visit.at(audience).write([Patch(doc.key, visit.decay.reinforced(doc, visit.now))])


def life_after_use(visit: Visit, doc: Doc) -> float | None:
    return UNUSED_SECONDS if visit.info.kind == "evolution" else time_left(doc, visit.now)


def prune(visit: Visit, held: Held) -> bool:
    if not visit.decay or visit.strength(held.doc) is not None:
        return False
    if visit.decay.prune == "archive":
        keep(visit, held, None)
        take_out(visit, held)
    else:
        purge(visit, held)
    return True


def trail_of(note: dict[str, Any]) -> list[Audience]:
    return [Audience(*step["audience"]) for step in note["trail"]]


def other_end(key: str) -> str:
    own, other, direction, relation = key.split("/")
    return f"{other}/{own}/{'in' if direction == 'out' else 'out'}/{relation}"


def delete_under(store: CruxStore, prefix: str) -> int:
    return store.delete_many([doc.key for doc in store.scan(prefix)])
