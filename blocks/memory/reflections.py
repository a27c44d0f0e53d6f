"""What has been learnt from experience, with links to what it was learnt from."""

import builtins
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from crux import CruxStore, Doc, InvalidInput
from crux.blocks import checks
from crux.blocks.block import Block
from crux.blocks.context import Focus, Item, Section
from crux.blocks.ids import new_id
from crux.blocks.listings import Listing, listing
from crux.blocks.memory import models, summaries
from crux.blocks.tools import Few, Tool, tool
from crux.embedding.choice import EmbedderSpec
from crux.errors import shown
from crux.store import Filter
from crux.twins import threaded

_IN_CONTEXT = 5
_SHOWN_TOKENS = 6000  # of the sources, to a model


class Reflection(Struct, frozen=True):
    """`sources` are the ids of episodes, facts or other reflections."""

    id: str
    content: str
    sources: list[str]
    metadata: dict[str, Any]
    at: datetime
    expires_at: datetime | None = None
    score: float | None = None


class Reflections(Block[list[Reflection]]):
    """A reflection expires with the first of its sources. Without a `model`, it picks sentences."""

    kind = "reflections"

    def __init__(
        self,
        store: CruxStore,
        *,
        id: str = "default",
        embed: EmbedderSpec | None = None,
        model: models.Model | None = None,
    ) -> None:
        super().__init__(store, id=id, embed=embed)
        self._model = models.checked(model)

    def reflect(
        self,
        sources: Iterable[Any],
        *,
        question: str = "What should be remembered from this for next time?",
        max_tokens: int = 200,
        metadata: Mapping[str, Any] | None = None,
    ) -> Reflection:
        """Sum up episodes, facts or reflections, and keep the result."""
        sources = checks.listed(sources, "sources")
        if not sources or not all(hasattr(each, "content") for each in sources):
            raise InvalidInput(f"reflect takes some episodes or facts, not {shown(sources)}")
        lines = [(getattr(each, "speaker", None) or "", each.content) for each in sources]
        size, task = checks.whole(max_tokens, "max_tokens", 10), checks.text(question, "question")
        content = summaries.summary(lines, size, self._model, task, _SHOWN_TOKENS)
        if not content:
            raise InvalidInput(f"no sentence of the sources fits in max_tokens={max_tokens}")
        return self.add(content, sources=sources, metadata=metadata)

    def add(
        self,
        content: str,
        *,
        sources: Iterable[Any] = (),
        metadata: Mapping[str, Any] | None = None,
    ) -> Reflection:
        """Keep a reflection that is written already. `sources` are memories, or their ids."""
        sources = checks.listed(sources, "sources")
        ids = [checks.text(getattr(each, "id", each), "a source's id") for each in sources]
        value = {
            "content": checks.text(content, "content"),
            "sources": builtins.list(dict.fromkeys(ids)),
            "metadata": checks.metadata(metadata),
        }
        ends = [end for each in sources if (end := getattr(each, "expires_at", None))]
        ttl = max((min(ends) - self.store.now()).total_seconds(), 0.001) if ends else None
        return _reflection(self.store.set(new_id(), value, ttl=ttl, text=content))

    def get(self, id: str) -> Reflection | None:
        return _reflection(doc) if (doc := self.store.get(id)) else None

    def list(
        self,
        *,
        source: str | None = None,
        filter: Filter | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Listing[Reflection]:
        """Oldest first. With `source`, those that were made from it."""
        wanted = checks.both({"sources": None if source is None else {"$contains": source}}, filter)
        return listing(self.store, _reflections, limit, cursor, filter=wanted)

    def recall(
        self, query: str, *, limit: int = 10, filter: Filter | None = None
    ) -> builtins.list[Reflection]:
        hits = self.store.search(checks.query(query), limit=limit, filter=filter)
        return [_reflection(hit, hit.score) for hit in hits]

    def delete(self, id: str) -> int:
        """Delete a reflection, or those of a source, and all that were made from them."""

        def delete(tx: CruxStore) -> int:
            gone = {id}
            for doc in tx.scan():  # oldest first, so a source comes before what is made from it
                if not gone.isdisjoint(doc.value["sources"]):
                    gone.add(doc.key)
            return tx.delete_many(gone)

        checks.text(id, "id")
        return self.store.mutate(delete)

    def view(self) -> builtins.list[Reflection]:
        return self.list()

    def sections(self, focus: Focus) -> builtins.list[Section]:
        if focus.query:
            found = self.recall(focus.query, limit=_IN_CONTEXT)
        else:
            found = listing(self.store, _reflections, _IN_CONTEXT, None, order_by="-$key")
        return [Section(self.name, [Item(each.content, each) for each in found])]

    def all_tools(self) -> builtins.list[Tool]:
        def recall_reflections(query: str, limit: Few = 5) -> list[dict[str, Any]]:
            """Search the lessons that were drawn from past work."""
            found = self.recall(query, limit=limit)
            return [{"id": each.id, "lesson": each.content} for each in found]

        def add_reflection(lesson: str, sources: tuple[str, ...] = ()) -> str:
            """Keep a lesson, with the ids of the episodes or facts that it comes from."""
            return self.add(lesson, sources=sources).id

        return [tool(recall_reflections), tool(add_reflection, "write")]

    areflect = threaded(reflect)
    aadd = threaded(add)
    aget = threaded(get)
    alist = threaded(list)
    arecall = threaded(recall)
    adelete = threaded(delete)


def _reflection(doc: Doc, score: float | None = None) -> Reflection:
    return Reflection(
        doc.key, **doc.value, at=doc.created_at, expires_at=doc.expires_at, score=score
    )


def _reflections(docs: list[Doc]) -> list[Reflection | None]:
    return list(map(_reflection, docs))
