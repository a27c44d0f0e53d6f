"""Context chains: a tree of delegations, each of which lets another space read certain notes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from crux import (
    Conflict,
    CruxStore,
    Doc,
    InvalidInput,
    LimitExceeded,
    NotFound,
    PermissionDenied,
    limits,
)
from crux.blocks.ids import digest, new_id
from crux.blocks.spaces.audiences import Audience
from crux.blocks.spaces.feed import emit
from crux.blocks.spaces.layout import POINTERS
from crux.blocks.spaces.notes import InSpace
from crux.blocks.spaces.operations import Caller, operation
from crux.blocks.spaces.principal import Principal
from crux.blocks.spaces.records import Exposure, Name, Note, Text, note_in
from crux.blocks.spaces.visit import Visit, checked_name
from crux.errors import shown
from crux.twins import threaded

CHAINS = "chains"
_PREFIX = 12  # an id starts with so much of the digest of its target

Status = Literal["active", "completed", "cancelled", "revoked"]


class Delegation(Struct, frozen=True, kw_only=True):
    """`source` lets `target` read `notes`, while this and all above it are "active"."""

    id: str
    purpose: str
    source: str
    target: str
    notes: list[str]
    status: Status
    parent: str | None
    depth: int
    user: str | None
    agent: str | None
    created_at: datetime


class Chains(InSpace):
    @operation("mutation", "share", "read")
    def delegate(
        self,
        to: Name,
        purpose: Text,
        notes: Sequence[Name] = (),
        *,
        parent: Name | None = None,
        visibility: Literal["user", "space"] | None = None,
        pool: bool = False,
    ) -> Delegation:
        """Let the space `to` read these notes: those of its readers who share the caller's user and
        application, unless `visibility` and `pool` say otherwise.

        Each note is the caller's own, or one that all here see, or one that `parent` gave.
        """
        visit, who = self._visit().for_writing(), self.principal
        audience = visit.audience(visibility, pool)
        above = None if parent is None else self._received(parent).value
        if above and not _is_open(self._caller, above):
            raise Conflict(f"the delegation {shown(parent)} is no longer active")
        if above and above["depth"] + 1 >= limits.CHAIN_DEPTH:
            raise LimitExceeded(f"a chain is at most {limits.CHAIN_DEPTH} delegations deep")
        given = {item["id"]: item for item in above["items"]} if above else {}
        if above and given.keys() & notes and not Audience(*above["audience"]).covers(audience):
            raise PermissionDenied("what was delegated cannot be passed on to a wider audience")
        items = [given.get(id) or _granted(visit, id, audience) for id in dict.fromkeys(notes)]
        id = _prefix(checked_name(to)) + new_id()
        # It names the makers of those above it, so it is erased with them too.
        users = sorted({*who.users, *(above["users"] if above else ())})
        ends: dict[str, Any] = {"source": self.id, "target": to, "users": users}
        value = ends | {"id": id, "purpose": purpose, "status": "active", "audience": audience}
        value |= {"items": items, "notes": [item["id"] for item in items], "parent": parent}
        value |= {"depth": above["depth"] + 1 if above else 0}
        value |= {"user": who.user, "agent": who.agent, "application": who.application}
        ways = [("source", self.id), *(("note", note) for note in value["notes"])]
        ways += [("parent", parent)] if parent else []
        self._caller.tenant.namespace(POINTERS).set_many({f"{digest(w)}/{id}": ends for w in ways})
        emit(self._caller, "delegation.made", audience, space=to, delegation=id)
        return _delegation(self._store.set(id, value))

    @operation("query", "read")
    def delegations(self, *, made: bool = False) -> list[Delegation]:
        """Those that this space has received, or with `made`, that the caller has made from it."""
        visit = self._visit()
        if made:
            docs = _pointed_to(self._caller, "source", self.id)
            return [_delegation(doc) for doc in docs if _made_by(visit, doc.value)]
        return [
            _delegation(d) for d in self._store.scan(_prefix(self.id)) if _meant_for(visit, d.value)
        ]

    @operation("query", "read")
    def delegated(self, id: Name) -> list[Note]:
        """The notes of a delegation to this space, as they are now. None once it has ended."""
        value = self._received(id).value
        if not _is_open(self._caller, value):
            return []
        found = []
        for item in value["items"]:
            if held := _as_maker(self._caller, item["by"], item["space"]).find(item["id"]):
                found.append(note_in(held.doc))
        return found

    @operation("mutation", "write", "read")
    def close_delegation(
        self, id: Name, status: Literal["completed", "cancelled", "revoked"] = "completed"
    ) -> Delegation:
        """End a delegation, and so all below it. Either side may; only its maker "revokes" it."""
        visit, doc = self._visit(), self._store.get(id)
        if not (doc and _made_by(visit, doc.value)):
            doc = self._received(id)
            visit.check_writable()
            if status == "revoked":
                raise InvalidInput("only its maker revokes a delegation; complete or cancel it")
        if doc.value["status"] != "active":
            raise Conflict(f"the delegation {shown(id)} is {doc.value['status']} already")
        audience = Audience(*doc.value["audience"])
        emit(
            self._caller, f"delegation.{status}", audience, space=doc.value["target"], delegation=id
        )
        return _delegation(self._store.patch(id, {"status": status}))

    @operation("query", "read")
    def chain(self, id: Name) -> list[Delegation]:
        """A delegation that the caller made or received here, and all that were made from it."""
        visit, doc = self._visit(), self._store.get(id)
        tree = [doc if doc and _made_by(visit, doc.value) else self._received(id)]
        for above in tree:
            below = _pointed_to(self._caller, "parent", above.key)
            tree += [each for each in below if Audience(*each.value["audience"]) in visit.sees]
        return list(map(_delegation, tree))

    @property
    def _store(self) -> CruxStore:
        return self._caller.tenant.namespace(CHAINS)

    def _received(self, id: str) -> Doc:
        if (doc := self._store.get(id)) and _meant_for(self._visit(), doc.value):
            return doc
        raise NotFound(f"the space {shown(self.id)} has no delegation {shown(id)}")

    adelegate = threaded(delegate)
    adelegations = threaded(delegations)
    adelegated = threaded(delegated)
    aclose_delegation = threaded(close_delegation)
    achain = threaded(chain)


def exposures(caller: Caller, note: str) -> list[Exposure]:
    docs = _pointed_to(caller, "note", note)
    seen = ((doc, Audience(*doc.value["audience"])) for doc in docs)
    return [Exposure(d.created_at, a.visibility, a.application, d.value["target"]) for d, a in seen]


def _granted(visit: Visit, id: str, to: Audience) -> dict[str, Any]:
    held, who = visit.need(id), visit.principal
    if not (visit.owns(held.doc.value) or held.audience.covers(to)):
        raise PermissionDenied(f"only its owner may show the note {shown(id)} to a wider audience")
    return {"id": id, "space": visit.name, "by": [who.user, who.agent, who.application]}


def _pointed_to(caller: Caller, *way: str) -> list[Doc]:
    """The delegations with a source, a parent or a note, oldest first."""
    pointers = caller.tenant.namespace(POINTERS).scan(f"{digest(way)}/")
    ids = sorted((doc.key.partition("/")[2] for doc in pointers), key=lambda id: id[_PREFIX:])
    return list(filter(None, map(caller.tenant.namespace(CHAINS).get, ids)))


def _maker(value: dict[str, Any]) -> list[Any]:
    return [value["user"], value["agent"], value["application"]]


def _as_maker(caller: Caller, maker: list[Any], space: str) -> Visit:
    """Through the eyes of whoever granted something, who may have lost the right since."""
    user, agent, application = maker
    eyes = Principal(caller.principal.tenant, user, agent, application, spaces=(space,))
    return Visit(Caller(caller.root, eyes), space)


def _made_by(visit: Visit, value: dict[str, Any]) -> bool:
    who = visit.principal
    own = _maker(value) == [who.user, who.agent, who.application]
    return value["source"] == visit.name and visit.mode != "none" and (own or who.is_operator)


def _meant_for(visit: Visit, value: dict[str, Any]) -> bool:
    return value["target"] == visit.name and Audience(*value["audience"]) in visit.sees


def _is_open(caller: Caller, value: dict[str, Any]) -> bool:
    chains = caller.tenant.namespace(CHAINS)
    while value["status"] == "active" and _as_maker(caller, _maker(value), value["source"]).record:
        if value["parent"] is None:
            return True
        if (above := chains.get(value["parent"])) is None:
            return False
        value = above.value
    return False


def _prefix(target: str) -> str:
    return digest(target)[:_PREFIX]


def _delegation(doc: Doc) -> Delegation:
    return msgspec.convert(doc.value | {"created_at": doc.created_at}, Delegation)
