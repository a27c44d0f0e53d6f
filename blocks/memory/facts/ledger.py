"""How facts are stored, and every change to them. Each method is part of one transaction.

| namespace | key | holds |
|---|---|---|
| the block's own | id | a current fact, searched by its text |
| keys | topic/wording | the id of the current fact that says this |
| keys | !/rank/id | the id of a current fact that has an importance, the highest first |
| history | topic/id/stamp | a fact that is no longer held, or an earlier wording of one |

A fact's documents expire together. Its `line` is the id of the first of those that it succeeds.
"""

from datetime import datetime
from typing import Any

import msgspec

from crux import CruxStore, Doc, InvalidInput, Set, Touch
from crux.blocks.ids import new_id
from crux.blocks.memory.decay import time_left
from crux.blocks.memory.facts.records import Draft, Fact, Outcome

KEYS = "keys"
HISTORY = "history"

_USAGE = "strength", "accessed", "recalls"


def fact_in(doc: Doc, strength: float = 1.0, score: float | None = None) -> Fact:
    computed = {"expires_at": doc.expires_at, "strength": strength, "score": score}
    return msgspec.convert(doc.value | computed, Fact)


class Ledger:
    def __init__(self, tx: CruxStore) -> None:
        self.now = tx.now()
        self.facts = tx
        self._keys = tx.namespace(KEYS)
        self._history = tx.namespace(HISTORY)

    def duplicate_of(self, draft: Draft) -> Doc | None:
        entry = self._keys.get(draft.key)
        return entry and self.facts.get(entry.value["id"])

    def rivals_of(self, draft: Draft) -> list[Doc]:
        """The current facts that cannot stand beside it."""
        ids = [entry.value["id"] for entry in self._keys.scan(draft.topic)] if draft.single else []
        return list(filter(None, self.facts.get_many(ids))) if ids else []

    def add(
        self,
        draft: Draft,
        ttl: float | None,
        at: datetime | None = None,
        *,
        id: str | None = None,
        retiring: Doc | None = None,
    ) -> Outcome:
        """Hold a draft true from `at`, in place of its rivals and of `retiring`."""
        if at and at > self.now:
            raise InvalidInput(f"a fact cannot be held from {at.isoformat()}, which is yet to come")
        id, rivals = id or new_id(), self.rivals_of(draft)
        if at and retiring and (newer := fact_in(retiring)).valid_from > at and not rivals:
            value = _stored(draft, id, retiring.value["line"], at)
            return Outcome(
                "added", draft.content, self._record(value, ttl, newer.valid_from, newer.id)
            )
        if at and draft.single and (earlier := self._backdate(draft, ttl, at, id, rivals)):
            return earlier
        same, at = self.duplicate_of(draft), at or self.now
        outgoing = {doc.key: doc for doc in (*rivals, retiring) if doc}
        outgoing.pop(same.key if same else "", None)
        replaced = [self.retire(doc, at, same.key if same else id) for doc in outgoing.values()]
        if same:
            return _known(draft, self._retold(same, draft, ttl), replaced)
        line = next((doc.value["line"] for doc in outgoing.values()), id)
        fact = fact_in(self._put(draft, ttl, _stored(draft, id, line, at)))
        return Outcome("superseded" if replaced else "added", draft.content, fact, replaced)

    def revise(self, doc: Doc, draft: Draft) -> Doc:
        """Change a fact in place. If its words change, history keeps the earlier ones."""
        old = fact_in(doc)
        if (same := self.duplicate_of(draft)) and same.key != doc.key:
            raise InvalidInput(f"the fact {same.key} says that already; delete this one instead")
        value = doc.value | _stored(draft, old.id, doc.value["line"], old.valid_from)
        if draft.content != old.content:
            self.retire(doc, self.now, None)
            value["valid_from"] = self.now.isoformat()
        elif draft.importance != old.importance:
            self._keys.delete_many(_keys_of(old, old.id))
        return self._put(draft, time_left(doc, self.now), value)

    def retire(self, doc: Doc, at: datetime, successor: str | None) -> Fact:
        self.remove(doc)
        value = {name: item for name, item in doc.value.items() if name not in _USAGE}
        at = max(at, fact_in(doc).valid_from)
        return self._record(value, time_left(doc, self.now), at, successor)

    def remove(self, doc: Doc) -> None:
        self.facts.delete(doc.key)
        self._keys.delete_many(_keys_of(fact_in(doc), doc.key))

    def forget_wordings(self, doc: Doc) -> None:
        prefix = f"{fact_in(doc).topic}/{doc.key}/"
        self._history.delete_many([each.key for each in self._history.scan(prefix)])

    def _put(self, draft: Draft, ttl: float | None, value: dict[str, Any]) -> Doc:
        self._keys.set_many({k: {"id": value["id"]} for k in _keys_of(draft, value["id"])}, ttl=ttl)
        return self.facts.set(value["id"], value, ttl=ttl, text=draft.text)

    def _record(
        self, value: dict[str, Any], ttl: float | None, until: datetime, successor: str | None
    ) -> Fact:
        key = f"{msgspec.convert(value, Draft).topic}/{value['id']}/{new_id()}"
        ended = value | {"valid_until": until.isoformat(), "superseded_by": successor}
        return fact_in(self._history.write([Set(key, ended, ttl)])[0])

    def _retold(self, doc: Doc, draft: Draft, ttl: float | None) -> Fact:
        """A fact that is told twice has the greater life, confidence and importance of the two."""
        old = fact_in(doc)
        if (left := time_left(doc, self.now)) is not None and (ttl is None or ttl > left):
            self._keys.write([Touch(key, ttl) for key in _keys_of(old, old.id)])
            doc = self.facts.touch(doc.key, ttl) or doc
        changes: dict[str, Any] = {
            name: getattr(draft, name)
            for name in ("confidence", "importance")
            if getattr(draft, name) > getattr(old, name)
        }
        if draft.single and draft.content[1:].rstrip(".") != old.content[1:].rstrip("."):
            changes["content"] = draft.content  # its case may be the news, as in a password
        return fact_in(self.revise(doc, old.edited(changes)) if changes else doc)

    def _backdate(
        self, draft: Draft, ttl: float | None, at: datetime, id: str, rivals: list[Doc]
    ) -> Outcome | None:
        """Put a value in its place among the earlier ones, if a later one is known."""
        if rivals and all(fact_in(doc).valid_from <= at for doc in rivals):
            return None
        known = [(fact_in(doc), doc) for doc in (*self._history.scan(draft.topic), *rivals)]
        later = [pair for pair in known if pair[0].valid_from > at]
        then = [(f, doc) for f, doc in known if f.valid_from <= at < (f.valid_until or at)]
        successor, following = min(later, key=lambda p: p[0].valid_from, default=(None, None))
        if successor and (same := [f for f, _ in then if f.key == draft.key]):
            return _known(draft, same[0], [])
        heir = successor.id if successor and successor.key == draft.key else id
        for _, doc in then:
            self._history.patch(doc.key, {"valid_until": at.isoformat(), "superseded_by": heir})
        if not (successor and following):
            return None
        value = _stored(draft, id, following.value["line"], at)
        if successor.key == draft.key:  # it has merely been true for longer than was known
            place = self._history if successor.valid_until else self.facts
            return _known(
                draft, fact_in(place.patch(following.key, {"valid_from": at.isoformat()})), []
            )
        fact = self._record(value, ttl, successor.valid_from, successor.id)
        return Outcome("added", draft.content, fact)


def most_important(store: CruxStore, limit: int) -> list[Doc | None]:
    entries = store.namespace(KEYS).list("!/", limit=limit).docs
    return store.get_many(entry.value["id"] for entry in entries) if entries else []


def _keys_of(draft: Draft, id: str) -> list[str]:
    return [draft.key, *[f"!/{1 - draft.importance:.6f}/{id}"] * (draft.importance > 0)]


def _stored(draft: Draft, id: str, line: str, since: datetime) -> dict[str, Any]:
    fields = {name: getattr(draft, name) for name in Draft.__struct_fields__}
    return fields | {"id": id, "line": line, "about": draft.about, "valid_from": since.isoformat()}


def _known(draft: Draft, fact: Fact, replaced: list[Fact]) -> Outcome:
    return Outcome("ignored", draft.content, fact, replaced, reason="it is known already")
