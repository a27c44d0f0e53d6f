"""A space's notes: adding, reading, changing, forgetting and sharing them."""

import builtins
from collections.abc import Sequence
from typing import Any

from crux import Conflict, InvalidInput, PermissionDenied
from crux.blocks import checks
from crux.blocks.listings import Listing
from crux.blocks.memory.decay import time_left
from crux.blocks.spaces import audiences, finding, ledger, rules
from crux.blocks.spaces.audiences import Visibility
from crux.blocks.spaces.operations import Caller, Part, operation
from crux.blocks.spaces.records import Json, Limit, Name, Note, Seconds, Share, Text, note_in
from crux.blocks.spaces.visit import Held, Visit, checked_name
from crux.errors import shown
from crux.twins import threaded
from crux.writes import seconds


class InSpace(Part):
    prefix = "space"

    def __init__(self, caller: Caller, name: str) -> None:
        super().__init__(caller)
        self.id = checked_name(name)

    def _address(self) -> dict[str, Any]:
        return super()._address() | {"space": self.id}

    def _visit(self) -> Visit:
        return Visit(self._caller, self.id)

    def _changing(self, id: str) -> tuple[Visit, Held]:
        """A note that the caller may change. One that it cannot see is missing, not forbidden."""
        held = (visit := self._visit()).need(id)
        visit.check_writable()
        visit.check_change(held.doc.value)
        return visit, held


class Notes(InSpace):
    @operation("mutation", "write")
    def add(
        self,
        content: Text,
        *,
        title: Text | None = None,
        type: Name = "note",
        tags: Sequence[Name] = (),
        facet: Name | None = None,
        run: Name | None = None,
        metadata: Json | None = None,
        importance: Share = 0,
        visibility: Visibility | None = None,
        pool: bool = False,
        ttl: Seconds | None = None,
        supersedes: Name | None = None,
        overrides: Name | None = None,
    ) -> Note:
        """Add a note: by default for the caller's user if it has one, within its application.

        `supersedes` is a note of the same audience to retire, and `overrides` a rule of the tenant.
        """
        visit = self._visit().for_writing()
        check_direct(visit)
        audience = visit.audience(visibility, pool)
        if overrides:
            self.principal.need("curate")
            rules.check_overridable(self._caller, overrides)
        about: Json = {"title": title, "type": type, "tags": builtins.list(tags), "facet": facet}
        about |= {
            "run": run,
            "metadata": metadata,
            "importance": importance,
            "overrides": overrides,
        }
        life = visit.info.ttl if ttl is None else seconds(ttl)
        note = ledger.write(visit, audience, {"content": content, **about}, life)
        if supersedes:
            _, old = self._changing(supersedes)
            if old.audience != audience:
                raise InvalidInput("a note supersedes only one that has the same audience")
            ledger.retire(visit, old, note.id)
        return note

    @operation("query", "read")
    def get(self, id: Name) -> Note | None:
        """A note that the caller may see."""
        held = (visit := self._visit()).find(id)
        return note_in(held.doc, visit.strength(held.doc) or 0) if held else None

    @operation("query", "read")
    def list(
        self,
        *,
        facet: Name | None = None,
        tag: Name | None = None,
        run: Name | None = None,
        participant: Name | None = None,
        filter: Json | None = None,
        limit: Limit | None = None,
        cursor: str | None = None,
        newest_first: bool = False,
    ) -> Listing[Note]:
        """The notes that the caller may see, by age. `filter` is on a note's fields."""
        visit, wanted = self._visit(), selection(facet, tag, run, participant, filter)
        return finding.page(visit, visit.audiences, wanted, limit, cursor, newest_first)

    @operation("read", "read")
    def search(
        self,
        query: str,
        *,
        limit: Limit = 10,
        facet: Name | None = None,
        tag: Name | None = None,
        run: Name | None = None,
        participant: Name | None = None,
        filter: Json | None = None,
    ) -> builtins.list[Note]:
        """The best matches, weighed by importance, strength and feedback."""
        wanted = selection(facet, tag, run, participant, filter)
        matches = finding.search(self._caller, [self._visit()], query, limit, filter=wanted)
        finding.reinforce(self._caller, matches)
        return [match.note for match in matches]

    @operation("mutation", "write", "read")
    def update(
        self,
        id: Name,
        content: Text | None = None,
        *,
        title: Text | None = None,
        tags: Sequence[Name] | None = None,
        facet: Name | None = None,
        metadata: Json | None = None,
        importance: Share | None = None,
        ttl: Seconds | None = None,
        if_revision: int | None = None,
    ) -> Note:
        """Replace the fields that are given. With `if_revision`, Conflict if it has changed."""
        visit, held = self._changing(id)
        check_direct(visit)
        old, who = held.doc.value, self.principal
        if if_revision not in (None, old["revision"]):
            raise Conflict(
                f"the note {shown(id)} is at revision {old['revision']}, not {if_revision}"
            )
        if old.get("message") or old.get("turn"):
            raise InvalidInput("what was said cannot be changed; forget it, or add a note")
        if visit.info.retention == "supersede":
            ledger.keep(visit, held, id)
        words = zip(ledger.WORDS, (content, title, tags, facet, metadata), strict=True)
        new = {name: item for name, item in words if item not in (None, old.get(name))}
        value = old | new
        if new:
            edits = {name: sorted({*ledger.editors(old, name), *who.users}) for name in new}
            value["edits"] = old.get("edits", {}) | edits
            value["users"] = sorted({*old["users"], *who.users})
            value["edited_by"] = {"user": who.user, "agent": who.agent}
        value |= {} if importance is None else {"importance": importance}
        value |= {"revision": old["revision"] + 1, "updated_at": visit.now.isoformat()}
        life = time_left(held.doc, visit.now) if ttl is None else seconds(ttl)
        visit.emit("note.updated", held.audience, note=id)
        doc = ledger.put(visit, held.audience, value, life)
        if ttl is not None:
            ledger.renew(visit, Held(doc, held.audience))
        return note_in(doc)

    @operation("mutation", "write")
    def forget(self, id: Name, *, purge: bool = False) -> bool:
        """End a note as the space's retention says, or with `purge` delete it and its history."""
        visit = self._visit()
        if (held := visit.find(id, faded=purge)) is None and purge:
            held = next(iter(_past(visit, id)[-1:]), None)
        if held is None:
            return False
        visit.check_writable()
        visit.check_change(held.doc.value)
        ledger.retire(visit, held, purging=purge)
        return True

    @operation("query", "read")
    def history(self, id: Name) -> builtins.list[Note]:
        """A note's revisions that were kept and that the caller may see, the current one last."""
        visit = self._visit()
        return [note_in(held.doc) for held in (*_past(visit, id), visit.find(id)) if held]

    @operation("mutation", "share", "read")
    def share(self, id: Name, *, visibility: Visibility | None = None, pool: bool = False) -> Note:
        """Widen who sees one of the caller's notes. It leaves its history, and loses its links."""
        held = (visit := self._visit()).need(id)
        visit.check_writable()
        value, old = held.doc.value, held.audience
        if not visit.owns(value):
            raise PermissionDenied("only its owner may share a note")
        new = audiences.audience_for(
            self.principal, visibility or old.visibility, pool or not old.application
        )
        if not new.covers(old):
            raise InvalidInput(
                f"sharing only widens, and this note's visibility is {old.visibility}"
            )
        if new == old:
            return note_in(held.doc)
        if value.get("overrides"):
            self.principal.need("curate")
        visit.emit("note.shared", new, note=id)
        return note_in(ledger.widen(visit, held, new))

    aadd = threaded(add)
    aget = threaded(get)
    alist = threaded(list)
    asearch = threaded(search)
    aupdate = threaded(update)
    aforget = threaded(forget)
    ahistory = threaded(history)
    ashare = threaded(share)


def selection(
    facet: str | None, tag: str | None, run: str | None, agent: str | None, filter: Json | None
) -> Any:
    tagged = None if tag is None else {"$contains": tag}
    return checks.both({"facet": facet, "tags": tagged, "run": run, "agent": agent}, filter)


def check_direct(visit: Visit) -> None:
    if visit.info.kind == "evolution":
        raise PermissionDenied(
            "an evolution space takes no direct writes; propose, validate and ship"
        )


def _past(visit: Visit, id: str) -> list[Held]:
    kept = [
        Held(doc, audience)
        for audience in visit.audiences
        for doc in visit.at(audience, ledger.HISTORY).scan(f"{id}/")
    ]
    return sorted(kept, key=lambda held: held.doc.key)
