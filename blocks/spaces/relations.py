"""What surrounds a note: its links, its feedback, and the account of how it has been used."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from crux import CruxStore, InvalidInput
from crux.blocks.ids import digest
from crux.blocks.spaces import chains, finding, ledger
from crux.blocks.spaces.ledger import LINKS, USAGE
from crux.blocks.spaces.notes import InSpace
from crux.blocks.spaces.operations import Caller, operation
from crux.blocks.spaces.records import (
    Exposure,
    Link,
    Name,
    NoteExplanation,
    Reader,
    Who,
    note_in,
)
from crux.blocks.spaces.visit import Held, Visit
from crux.twins import threaded

_RANKED = 100  # how far down a search `explain` looks


class Relations(InSpace):
    @operation("mutation", "write")
    def link(self, source: Name, relation: Name, target: Name) -> None:
        """Link two notes of one audience. It takes the right to change the source."""
        other = self._visit().need(target)
        visit, own = self._changing(source)
        if own.audience != other.audience or source == target:
            raise InvalidInput(
                "a link joins two notes that have the same audience; share one first"
            )
        key, links = _end(source, relation, target), visit.at(own.audience, LINKS)
        value = {"relation": relation, "users": self.principal.users}
        visit.charge(2 * len(key.encode() + msgspec.json.encode(value)), 2)
        life = ledger.link_life(visit, own.doc, other.doc)
        links.set_many({key: value, ledger.other_end(key): value}, ttl=life)
        visit.emit("note.linked", own.audience, note=source)

    @operation("mutation", "write")
    def unlink(self, source: Name, relation: Name, target: Name) -> bool:
        """Remove a link, and say whether there was one."""
        visit, own = self._changing(source)
        links = visit.at(own.audience, LINKS)
        key = _end(source, relation, target)
        return links.delete(key) and links.delete(ledger.other_end(key))

    @operation("query", "read")
    def follow(
        self,
        id: Name,
        relation: Name | None = None,
        *,
        direction: Literal["out", "in", "both"] = "out",
        depth: Annotated[int, Meta(ge=1, le=16)] = 1,
    ) -> list[Link]:
        """The notes that links lead to, each once, the nearest first."""
        if (start := (visit := self._visit()).find(id)) is None:
            return []
        links, notes = visit.at(start.audience, LINKS), visit.at(start.audience)
        found: list[Link] = []
        seen, edge = {id}, [id]
        for step in range(1, depth + 1):
            ends, edge = [end for via in edge for end in links.scan(f"{via}/")], []
            for end in ends:
                via, other, way, _ = end.key.split("/")
                wanted = relation in (None, end.value["relation"]) and direction in (way, "both")
                if not wanted or other in seen or (doc := notes.get(other)) is None:
                    continue
                if (strength := visit.strength(doc)) is not None:
                    heading: Any = way
                    found.append(
                        Link(note_in(doc, strength), end.value["relation"], heading, via, step)
                    )
                    seen.add(other)
                    edge.append(other)
        return found

    @operation("mutation", "feedback")
    def feedback(self, id: Name, useful: bool = True) -> None:
        """Say that a note was used and helped, or did not. Each caller has one vote on its rank."""
        held = (visit := self._visit()).need(id)
        visit.check_active()
        before = count_use(visit, held, uses=int(useful), useful=useful).useful
        counts = {name: held.doc.value.get(name, 0) for name in ("useful", "useless")}
        if before is not None:
            counts["useful" if before else "useless"] -= 1
        counts["useful" if useful else "useless"] += 1
        ledger.reinforce(visit, [held] if useful else [])
        visit.at(held.audience).patch(id, counts)
        if useful:
            visit.note_raised()

    @operation("query", "read")
    def explain(self, id: Name, query: str | None = None) -> NoteExplanation | None:
        """Who wrote and owns a note, who could see it and who did, and why a query ranks it."""
        if (held := (visit := self._visit()).find(id)) is None:
            return None
        note, who = note_in(held.doc, visit.strength(held.doc) or 0), self.principal
        usage = visit.at(held.audience, USAGE).scan(f"{id}/")
        readers = [msgspec.convert(doc.value, Reader) for doc in usage]
        exposures = [
            Exposure(
                datetime.fromisoformat(step["since"]), audience.visibility, audience.application
            )
            for step, audience in zip(
                held.doc.value["trail"], ledger.trail_of(held.doc.value), strict=True
            )
            if audience in visit.audiences
        ]
        owner = visit.owns(held.doc.value) or who.is_operator
        exposures += chains.exposures(self._caller, id) if owner else []
        matches = (
            []
            if query is None
            else finding.search(self._caller, [visit], query, _RANKED, explain=True)
        )
        ranks = (m.ranking(rank) for rank, m in enumerate(matches, 1) if m.hit.key == id)
        return NoteExplanation(
            note,
            Who(note.user, note.agent),
            note.user or note.agent,
            exposures,
            [each for each in readers if owner or (each.user, each.agent) == (who.user, who.agent)],
            sum(each.contexts for each in readers),
            sum(each.uses for each in readers),
            next(ranks, None),
        )

    alink = threaded(link)
    aunlink = threaded(unlink)
    afollow = threaded(follow)
    afeedback = threaded(feedback)
    aexplain = threaded(explain)


def count_use(visit: Visit, held: Held, contexts: int = 0, uses: int = 0, **vote: bool) -> Reader:
    """Add to the caller's record of a note, and give that record as it was."""
    who, usage = visit.principal, visit.at(held.audience, USAGE)
    doc = usage.get(key := f"{held.doc.key}/{digest([who.user, who.agent])}")
    old = msgspec.convert(doc.value, Reader) if doc else Reader(who.user, who.agent)
    new = msgspec.structs.replace(
        old, contexts=old.contexts + contexts, uses=old.uses + uses, **vote
    )
    value = msgspec.to_builtins(new) | {"users": who.users}
    usage.set(key, value, ttl=ledger.life_after_use(visit, held.doc))
    return old


def count_contexts(caller: Caller, notes: Sequence[tuple[str, str]]) -> None:
    """Note, by space and id, what entered the caller's context. It is best effort."""

    def count(tx: CruxStore) -> None:
        visits = {name: Visit(caller.within(tx), name) for name in {name for name, _ in notes}}
        for name, id in notes:
            if visits[name].is_active and (held := visits[name].find(id)):
                count_use(visits[name], held, contexts=1)
                ledger.reinforce(visits[name], [held])

    if notes:
        caller.root.defer(count)


def _end(source: str, relation: str, target: str) -> str:
    return f"{source}/{target}/out/{digest(relation)[:16]}"
