"""The part of Episodes that keeps conversations: their records, order, pins and summaries."""

from collections.abc import Iterable, Mapping
from typing import Any

from crux import CruxStore, Doc, NotFound
from crux.blocks import checks
from crux.blocks.listings import Listing, listing
from crux.blocks.memory import models
from crux.blocks.memory.decay import ARCHIVE, Decay, Fading, time_left
from crux.blocks.memory.episodes import ledger, rolling
from crux.blocks.memory.episodes.ledger import CONVERSATIONS, SUMMARIES
from crux.blocks.memory.episodes.records import Conversation, Episode, conversation_in, episode_in
from crux.embedding.choice import EmbedderSpec
from crux.errors import shown
from crux.twins import threaded
from crux.writes import Ttl, seconds

_DELETED_AT_ONCE = 5000


class Conversations(Fading[Episode]):
    kind = "episodes"

    def __init__(
        self,
        store: CruxStore,
        *,
        id: str = "default",
        embed: EmbedderSpec | None = None,
        decay: Decay | None = None,
        ttl: Ttl | None = None,
        model: models.Model | None = None,
        budget: int | None = 2000,
    ) -> None:
        super().__init__(store, id, embed, decay)
        self._ttl = None if ttl is None else seconds(ttl)
        self._model = models.checked(model)
        self._budget = None if budget is None else checks.whole(budget, "budget", least=40)

    def conversation(self, id: str) -> Conversation | None:
        doc = self.store.namespace(CONVERSATIONS).get(id)
        return self._described([doc])[0] if doc else None

    def conversations(
        self, *, limit: int | None = None, cursor: str | None = None
    ) -> Listing[Conversation]:
        """The one with the latest turn comes first."""
        records = self.store.namespace(CONVERSATIONS)
        return listing(records, self._described, limit, cursor, order_by="-stamp")

    def describe(
        self,
        conversation: str,
        *,
        title: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Conversation:
        """Give a conversation a title or metadata. It need not have a turn yet."""
        changes: dict[str, Any] = {} if title is None else {"title": checks.text(title, "title")}
        changes |= {} if metadata is None else {"metadata": checks.metadata(metadata)}

        def describe(tx: CruxStore) -> Doc:
            records = tx.namespace(CONVERSATIONS)
            records.set_if_absent(conversation, ledger.new_conversation(), ttl=self._ttl)
            return records.patch(conversation, changes)

        [described] = self._described([self.store.mutate(describe)])
        assert described
        return described

    def summarize(self, conversation: str, *, if_due: bool = False) -> Conversation | None:
        """Bring the summary up to date: now, or as `record` does, if the budget is passed."""
        record, budget = self.store.namespace(CONVERSATIONS).get(conversation), self._budget or 2000
        if record and (not if_due or record.value["unsummarized"] > budget):
            rolling.roll(self.store, conversation, budget, self._model, self._decay)
        return self.conversation(conversation)

    def pin(self, id: str, pinned: bool = True) -> Episode:
        """A pinned turn has no TTL, does not fade, and outlives its conversation."""

        def pin(tx: CruxStore) -> Doc:
            if (doc := tx.get(id)) is None:
                raise NotFound(f"there is no episode {shown(id)}")
            if doc.value.get("pinned", False) == bool(pinned):
                return doc
            return ledger.pin(tx, doc, bool(pinned), None if pinned else self._ttl)

        return episode_in(self.store.mutate(pin))

    def delete_conversation(self, id: str) -> int:
        """Delete it with its summary and all its turns but the pinned, and count those that went.

        A long one goes in parts, and is gone only with the last. If this raises, call it again.
        """

        def delete_part(tx: CruxStore) -> tuple[int, bool]:
            if (record := tx.namespace(CONVERSATIONS).get(id)) is None:
                return 0, True
            thread, archive = record.value["thread"], tx.namespace(ARCHIVE)
            loose = {"pinned": {"$ne": True}}
            turns = tx.list(thread, filter=loose, limit=_DELETED_AT_ONCE)
            archived = archive.list(thread, limit=_DELETED_AT_ONCE)
            ledger.remove(tx, turns.docs)
            archive.delete_many([doc.key for doc in archived.docs])
            if last := turns.cursor is None and archived.cursor is None:
                tx.namespace(SUMMARIES).delete(thread)
                tx.namespace(CONVERSATIONS).delete(id)
            return len(turns.docs) + len(archived.docs), last

        total, last = 0, False
        while not last:
            count, last = self.store.mutate(delete_part)
            total += count
        return total

    def _described(self, docs: list[Doc]) -> list[Conversation | None]:
        summaries = self.store.namespace(SUMMARIES).get_many(doc.value["thread"] for doc in docs)
        return list(map(conversation_in, docs, summaries))

    def _memory(self, doc: Doc, strength: float, score: float | None = None) -> Episode:
        return episode_in(doc, strength, score)

    def _remove(self, tx: CruxStore, docs: Iterable[Doc]) -> None:
        ledger.remove(tx, docs)

    def _put_back(self, tx: CruxStore, doc: Doc) -> Episode:
        return episode_in(ledger.put(tx, [(doc.key, doc.value, time_left(doc, tx.now()))])[0])

    aconversation = threaded(conversation)
    aconversations = threaded(conversations)
    adescribe = threaded(describe)
    asummarize = threaded(summarize)
    apin = threaded(pin)
    adelete_conversation = threaded(delete_conversation)
