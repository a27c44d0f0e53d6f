"""Facts without a model: adding, changing, listing and recalling them."""

import builtins
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from crux import CruxStore, Doc, InvalidInput, NotFound, limits
from crux.blocks import checks
from crux.blocks.listings import Listing, listing
from crux.blocks.memory.decay import Decay, Fading, time_left, weight
from crux.blocks.memory.facts import records, wording
from crux.blocks.memory.facts.ledger import HISTORY, Ledger, fact_in
from crux.blocks.memory.facts.records import Draft, Fact
from crux.embedding.choice import EmbedderSpec
from crux.errors import shown
from crux.store import Filter
from crux.twins import threaded
from crux.writes import Ttl, seconds

_SPARE_HITS = 10  # beyond the limit, since confidence, importance and strength reorder them


class HeldFacts(Fading[Fact]):
    """The part of `Facts` that a program calls."""

    kind = "facts"

    def __init__(
        self,
        store: CruxStore,
        id: str,
        embed: EmbedderSpec | None,
        decay: Decay | None,
        ttl: Ttl | None,
        single: Mapping[str, bool] | None,
    ) -> None:
        super().__init__(store, id, embed, decay)
        self._ttl = None if ttl is None else seconds(ttl)
        single = checks.named(single, "single")
        self._single = {wording.predicate_key(name): bool(one) for name, one in single.items()}

    def add(
        self,
        content: str,
        *,
        type: str = "fact",
        subject: str | None = None,
        predicate: str | None = None,
        confidence: float = 1.0,
        importance: float = 0.0,
        metadata: Mapping[str, Any] | None = None,
        source: str | None = None,
        single: bool | None = None,
        ttl: Ttl | None = None,
        at: datetime | str | None = None,
    ) -> Fact:
        """Hold a fact true, from now or since `at`. A duplicate gives back the first.

        If its subject and predicate have a `single` value, it supersedes the one before.
        """
        details: Any = confidence, importance, metadata, source, single
        draft = self._settled(Draft(content, type, subject, predicate, *details).checked())
        life = self._ttl if ttl is None else seconds(ttl)
        since = None if at is None else checks.moment(at, "at")

        def add(tx: CruxStore) -> Fact:
            fact = self._ledger(tx, draft).add(draft, life, since).fact
            assert fact
            return fact

        return self.store.mutate(add)

    def get(self, id: str) -> Fact | None:
        """A fact that is held now. `history` has the others."""
        return self._memories([self.store.get(id)])[0]

    def update(self, id: str, content: str | None = None, **changes: Any) -> Fact:
        """Change its content, type, confidence, importance, metadata or source. Its id stays."""
        if fixed := changes.keys() & {"subject", "predicate", "single"}:
            raise InvalidInput(f"a fact's {min(fixed)} cannot change; add another fact instead")
        changes |= {} if content is None else {"content": content}

        def update(tx: CruxStore) -> Fact:
            doc = _current(tx, id)
            return fact_in(Ledger(tx).revise(doc, fact_in(doc).edited(changes)))

        return self.store.mutate(update)

    def retire(self, id: str) -> Fact:
        """Stop holding a fact true. It stays in the history."""
        return self.store.mutate(lambda tx: Ledger(tx).retire(_current(tx, id), tx.now(), None))

    def delete(self, id: str) -> bool:
        """Delete a fact, whether it is current, past or archived, and say if there was one."""

        def delete(tx: CruxStore) -> bool:
            if doc := tx.get(id):
                Ledger(tx).remove(doc)
                Ledger(tx).forget_wordings(doc)
                return True
            past = tx.namespace(HISTORY).delete_many(filter={"id": id})
            return self._forget_archived(tx, id) or past > 0

        return self.store.mutate(delete)

    def list(
        self,
        *,
        subject: str | None = None,
        predicate: str | None = None,
        type: str | None = None,
        filter: Filter | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Listing[Fact]:
        """The current facts, oldest first. `filter` is on a fact's fields, as "metadata.topic"."""
        wanted = _selection(subject, predicate, type, filter)
        return listing(self.store, self._memories, limit, cursor, filter=wanted)

    def recall(
        self,
        query: str,
        *,
        limit: int = 10,
        subject: str | None = None,
        predicate: str | None = None,
        type: str | None = None,
        filter: Filter | None = None,
    ) -> builtins.list[Fact]:
        """The current facts that best match, weighed by confidence, importance and strength."""
        found = self._matches(query, limit, _selection(subject, predicate, type, filter))
        self._reinforce(found)
        return found

    def history(
        self,
        id: str | None = None,
        *,
        subject: str | None = None,
        predicate: str | None = None,
        source: str | None = None,
    ) -> builtins.list[Fact]:
        """Past and current facts, oldest first. With `id`, those in line with that one."""

        def read(tx: CruxStore) -> list[Fact]:
            if id is None:
                return self.within(tx)._ever(
                    _selection(subject, predicate, None, checks.both({"source": source}, None))
                )
            doc = tx.get(id) or next(tx.namespace(HISTORY).scan(filter={"id": id}), None)
            return self.within(tx)._ever({"line": doc.value["line"]}) if doc else []

        return self.store.query(read)

    def as_of(
        self, when: datetime | str, *, subject: str | None = None, predicate: str | None = None
    ) -> builtins.list[Fact]:
        """What was held true at that time, of what has not been deleted, pruned or let expire."""
        moment = checks.moment(when, "when")
        ended = [{"valid_until": None}, {"valid_until": {"$gt": moment}}]
        wanted = _selection(
            subject, predicate, None, {"valid_from": {"$lte": moment}, "$or": ended}
        )
        return self.store.query(lambda tx: self.within(tx)._ever(wanted))

    def view(self) -> builtins.list[Fact]:
        return self.list()

    def _ever(self, wanted: Filter | None) -> builtins.list[Fact]:
        past = sorted(self.store.namespace(HISTORY).scan(filter=wanted), key=lambda d: d.version)
        facts = [*map(fact_in, past), *self.list(filter=wanted)]
        return sorted(facts, key=lambda fact: fact.valid_from)

    def _matches(self, query: str, limit: int, wanted: Filter | None) -> builtins.list[Fact]:
        scored, size = [], min(checks.limit(limit) + _SPARE_HITS, limits.PAGE)
        for hit, strength in self._search(checks.query(query), size, filter=wanted):
            trust = (1 + hit.value["confidence"]) / 2 * (1 + hit.value["importance"] / 4)
            scored.append((round(max(hit.score, 0) * trust * weight(strength), 6), strength, hit))
        scored.sort(key=lambda each: -each[0])
        return [fact_in(hit, strength, score) for score, strength, hit in scored[:limit]]

    def _settled(self, draft: Draft) -> Draft:
        """With `single` decided: by the caller, else the block, else the predicate's words."""
        if draft.single is not None or draft.predicate is None:
            return draft
        declared = self._single.get(wording.predicate_key(draft.predicate))
        one = wording.has_one_value(draft.predicate) if declared is None else declared
        return replace(draft, single=one)

    def _ledger(self, tx: CruxStore, draft: Draft) -> Ledger:
        """Being told a fact again makes it as strong as a new one."""
        ledger = Ledger(tx)
        if self._decay and (same := ledger.duplicate_of(draft)):
            tx.patch(same.key, self._decay.reinforced(same, ledger.now) | {"strength": 1})
        return ledger

    def _memory(self, doc: Doc, strength: float, score: float | None = None) -> Fact:
        return fact_in(doc, strength, score)

    def _remove(self, tx: CruxStore, docs: Iterable[Doc]) -> None:
        ledger = Ledger(tx)
        for doc in docs:
            ledger.remove(doc)
            if self._decay and self._decay.prune == "delete":
                ledger.forget_wordings(doc)

    def _put_back(self, tx: CruxStore, doc: Doc) -> Fact:
        """As of its own time, so that it does not oust a value that came after it."""
        ledger, old = Ledger(tx), fact_in(doc)
        fact = ledger.add(
            old.edited({}), time_left(doc, ledger.now), old.valid_from, id=old.id
        ).fact
        assert fact
        return fact

    aadd = threaded(add)
    aget = threaded(get)
    aupdate = threaded(update)
    aretire = threaded(retire)
    adelete = threaded(delete)
    alist = threaded(list)
    arecall = threaded(recall)
    ahistory = threaded(history)
    aas_of = threaded(as_of)


def _current(tx: CruxStore, id: str) -> Doc:
    if doc := tx.get(id):
        return doc
    raise NotFound(f"no fact {shown(id)} is held now")


def _selection(
    subject: str | None, predicate: str | None, type: str | None = None, more: Filter | None = None
) -> Filter | None:
    names = checks.optional_text(subject, "subject"), checks.optional_text(predicate, "predicate")
    wanted = {f"about.{name}": key for name, key in records.about(*names).items()}
    return checks.both(wanted | {"type": checks.optional_text(type, "type")}, more)
