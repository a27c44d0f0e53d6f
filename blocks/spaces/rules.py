"""A tenant's rules: decisions that recur are proposed, and once approved enter every context."""

import builtins
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from crux import Conflict, CruxStore, Doc, NotFound, PermissionDenied
from crux.blocks.ids import digest
from crux.blocks.spaces.feed import emit
from crux.blocks.spaces.layout import SPACES
from crux.blocks.spaces.operations import Caller, Part, operation
from crux.blocks.spaces.records import Name, Text
from crux.blocks.spaces.visit import Held, Visit
from crux.errors import shown
from crux.search import terms
from crux.twins import threaded

RULES = "rules"

State = Literal["proposed", "approved", "rejected"]

_SOURCES = 100  # that a rule keeps

# Common words that turn a decision around, and so must be the same in both.
_TELLING = {"but", "can", "could", "from", "if", "or", "should", "t", "than", "to"}


class RuleSource(Struct, frozen=True):
    space: str
    note: str
    user: str | None


class Rule(Struct, frozen=True, kw_only=True):
    """A `floor` cannot be overridden in a space. Only an admin is told its `sources`."""

    id: str
    content: str
    facet: str | None = None
    state: State
    floor: bool = False
    sources: list[RuleSource] = []


class Rules(Part):
    prefix = "spaces.rules"

    @operation("query", "read")
    def list(self, state: State = "approved") -> builtins.list[Rule]:
        """The rules in force. The proposed and the rejected are for an admin."""
        if state != "approved":
            self.principal.need("admin")
            self.principal.need_all_spaces()
        docs = self._store.scan(filter={"state": state}, order_by="$created_at")
        return [_rule(doc, self._caller) for doc in docs]

    @operation("action", "admin", "read")
    def consolidate(self, min_spaces: Annotated[int, Meta(ge=2)] = 2) -> builtins.list[Rule]:
        """Propose each note that recurs in so many spaces, of those that a whole space sees."""
        self.principal.need_all_spaces()
        groups: dict[str, list[Held]] = {}
        for held in self._decisions():
            groups.setdefault(_id_of(held.doc.value["content"]), []).append(held)
        recurring = [each for each in groups.items() if _spread(each[1]) >= min_spaces]

        def propose(tx: CruxStore) -> list[Rule]:
            rules = (self.within(tx)._propose(id, found, min_spaces) for id, found in recurring)
            return builtins.list(filter(None, rules))

        return self._caller.root.mutate(propose)

    @operation("mutation", "admin", "read")
    def approve(self, id: Name, *, floor: bool = False, content: Text | None = None) -> Rule:
        """Put a proposal in force, in other words if need be; or change a rule that is."""
        old = self._get(id).value
        changes: dict[str, Any] = {"content": content, "worded_by": None} if content else {}
        return self._enact(old | changes | {"floor": floor})

    @operation("mutation", "admin")
    def add(self, content: Text, *, facet: Name | None = None, floor: bool = False) -> Rule:
        """Put a rule in force that no space proposed."""
        self.principal.need_all_spaces()
        said = {"id": _id_of(content), "content": content, "facet": facet, "floor": floor}
        return self._enact(said | {"sources": [], "worded_by": None})

    @operation("mutation", "admin", "read")
    def reject(self, id: Name) -> Rule:
        """Turn a proposal down, or repeal a rule. It is not proposed again."""
        if (old := self._get(id).value)["state"] == "rejected":
            raise Conflict(f"the rule {shown(id)} has been rejected already")
        if old["state"] == "approved":
            emit(self._caller, "rule.repealed", rule=id)
        return _rule(self._store.set(id, old | {"state": "rejected"}), self._caller)

    @property
    def _store(self) -> CruxStore:
        return self._caller.tenant.namespace(RULES)

    def _get(self, id: str) -> Doc:
        self.principal.need_all_spaces()
        if doc := self._store.get(id):
            return doc
        raise NotFound(f"there is no rule {shown(id)}")

    def _decisions(self) -> Iterator[Held]:
        said = {"turn": None, "message": None, "overrides": None}
        for record in self._caller.tenant.namespace(SPACES).scan():
            visit = Visit(self._caller, record.key, record)
            for audience in (each for each in visit.reached() if each.visibility == "space"):
                docs = visit.at(audience).scan(filter=said)
                yield from (Held(d, audience) for d in docs if visit.strength(d) is not None)

    def _propose(self, id: str, found: builtins.list[Held], min_spaces: int) -> Rule | None:
        if self._store.get(id):
            return None
        # They were read before this transaction, and some may have been erased since.
        found = [held for held in found if self._stands(held)]
        if _spread(found) < min_spaces:
            return None
        # Each source keeps its own words, so that the rule can do without any one of them.
        names = "space", "user", "users", "content", "facet"
        docs = [held.doc for held in found[:_SOURCES]]
        sources = [{"note": d.key} | {name: d.value.get(name) for name in names} for d in docs]
        value = {"id": id, "state": "proposed", "sources": sources, **_worded_by(sources[0])}
        emit(self._caller, "rule.proposed", rule=id, admin=True)
        return _rule(self._store.set(id, value), self._caller)

    def _stands(self, held: Held) -> bool:
        visit = Visit(self._caller, held.doc.value["space"])
        now = visit.at(held.audience).get(held.doc.key) if visit.record else None
        return now is not None and now.value["revision"] == held.doc.value["revision"]

    def _enact(self, value: dict[str, Any]) -> Rule:
        value = value | {"state": "approved"}
        if (doc := self._store.get(value["id"])) is None or doc.value != value:
            emit(self._caller, "rule.approved", rule=value["id"])
            doc = self._store.set(value["id"], value, text=value["content"])
        return _rule(doc, self._caller)

    alist = threaded(list)
    aconsolidate = threaded(consolidate)
    aapprove = threaded(approve)
    aadd = threaded(add)
    areject = threaded(reject)


def in_force(caller: Caller) -> list[Doc]:
    """The floors come first."""
    docs = caller.tenant.namespace(RULES).scan(filter={"state": "approved"})
    return sorted(docs, key=lambda doc: (not doc.value["floor"], doc.created_ms))


def check_overridable(caller: Caller, id: str) -> None:
    doc = caller.tenant.namespace(RULES).get(id)
    if doc is None or doc.value["state"] != "approved":
        raise NotFound(f"there is no rule {shown(id)}")
    if doc.value["floor"]:
        raise PermissionDenied(f"the rule {shown(id)} is a floor, which no space can override")


def drop_sources(caller: Caller, field: Literal["space", "users"], name: str, dry_run: bool) -> int:
    """Take a space's or a user's words out of the rules, and count the rules that had some.

    A rule in their words goes on in another source's, and is deleted if there is none.
    """

    def theirs(source: dict[str, Any]) -> bool:
        return bool(name in source["users"] if field == "users" else name == source["space"])

    def drop(tx: CruxStore) -> int:
        touched = [doc for doc in tx.scan() if any(map(theirs, doc.value["sources"]))]
        for doc in () if dry_run else touched:
            value = doc.value | {"sources": [s for s in doc.value["sources"] if not theirs(s)]}
            if value["worded_by"] not in (None, *(source["note"] for source in value["sources"])):
                if not value["sources"]:
                    tx.delete(doc.key)
                    continue
                value |= _worded_by(value["sources"][0])
            tx.set(doc.key, value, text=value["content"] if value["state"] == "approved" else None)
        return len(touched)

    return caller.tenant.namespace(RULES).mutate(drop)


def _worded_by(source: dict[str, Any]) -> dict[str, Any]:
    return {"worded_by": source["note"], "content": source["content"], "facet": source["facet"]}


def _spread(found: list[Held]) -> int:
    return len({held.doc.value["space"] for held in found})


def _rule(doc: Doc, caller: Caller) -> Rule:
    who = caller.principal
    told = "admin" in who.permissions
    sources = [each for each in doc.value["sources"] if told and who.lists(each["space"])]
    return msgspec.convert(doc.value | {"sources": sources}, Rule)


def _id_of(content: str) -> str:
    """Equal for texts that differ only in case, punctuation, endings and the commonest words."""
    found = terms.of_text(content, "english")
    telling = [term for term in found if term not in terms.STOP_WORDS or term in _TELLING]
    signs = [character for character in content if character in "<>=+#%$€£"]
    return digest([telling or content, signs])
