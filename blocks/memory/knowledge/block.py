"""KnowledgeBase.

| namespace | key | holds |
|---|---|---|
| the block's own | digest of the source/digest of the chunk | a chunk, searched by its text |
| sources | the source | its digest, metadata and number of chunks |

A chunk's key follows from its words, so an update embeds only the chunks that are new.
"""

import builtins
import os
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from crux import CruxStore, Delete, Doc, InvalidInput, LimitExceeded, Patch, Set, limits
from crux.blocks import checks, ids
from crux.blocks.block import Block
from crux.blocks.context import Focus, Item, Section
from crux.blocks.listings import Listing, listing
from crux.blocks.memory.knowledge import files
from crux.blocks.memory.knowledge.chunks import Chunk, chunks_of
from crux.blocks.tools import Few, Tool, tool
from crux.embedding.choice import EmbedderSpec
from crux.errors import shown
from crux.namespaces import encode_name
from crux.store import Filter
from crux.twins import threaded

_SOURCES = "sources"


class Passage(Struct, frozen=True):
    """A chunk of a source, under its `headings`. Lines count from 1."""

    id: str
    content: str
    source: str
    headings: list[str]
    first_line: int
    last_line: int
    metadata: dict[str, Any]
    score: float

    @property
    def citation(self) -> str:
        """As in "guide.md:12-18 (Setup > Keys)"."""
        lines = "-".join(map(str, sorted({self.first_line, self.last_line})))
        return f"{self.source}:{lines}" + (
            f" ({' > '.join(self.headings)})" if self.headings else ""
        )


class Source(Struct, frozen=True):
    name: str
    chunks: int
    metadata: dict[str, Any]
    updated_at: datetime


class KnowledgeBase(Block[list[Source]]):
    """Documents, in chunks of at most `chunk_size` characters."""

    kind = "knowledge"

    def __init__(
        self,
        store: CruxStore,
        *,
        id: str = "default",
        embed: EmbedderSpec | None = None,
        chunk_size: int = 900,
    ) -> None:
        super().__init__(store, id=id, embed=embed)
        self._chunk_size = checks.whole(chunk_size, "chunk_size", least=50)

    def add(
        self,
        source: str,
        text: str,
        *,
        markdown: bool = True,
        metadata: Mapping[str, Any] | None = None,
    ) -> Source:
        """Store a text, in place of whatever the source held, in one transaction."""
        checks.text(source, "source")
        if not isinstance(text, str):
            raise InvalidInput(f"text must be a string, not {shown(text)}")
        if len(text) > limits.SOURCE_BYTES:
            raise LimitExceeded(f"a source has at most {limits.SOURCE_BYTES:,} bytes; split it")
        shared = {"source": source, "metadata": checks.metadata(metadata)}
        digest = ids.digest([text, markdown, self._chunk_size, shared])
        if (doc := self.store.namespace(_SOURCES).get(source)) and doc.value["digest"] == digest:
            return _source(doc)
        chunks = _keyed(source, chunks_of(text, self._chunk_size, markdown=markdown))
        values = {key: chunk._asdict() | shared for key, chunk in chunks.items()}
        record = {"digest": digest, "chunks": len(chunks), "metadata": shared["metadata"]}

        def replace(tx: CruxStore) -> Doc:
            old = {doc.key: doc.value for doc in tx.scan(_prefix(source))}
            writes: list[Any] = [Delete(key) for key in old.keys() - values.keys()]
            for key, value in values.items():
                if key not in old:
                    writes.append(Set(key, value, text=_searched(chunks[key])))
                elif old[key] != value | {"headings": builtins.list(value["headings"])}:
                    writes.append(Patch(key, value))
            tx.write(writes)
            return tx.namespace(_SOURCES).set(source, record)

        return _source(self.store.mutate(replace))

    def ingest(
        self,
        path: str | os.PathLike[str],
        *,
        source: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        remove_missing: bool = False,
        encoding: str = "UTF-8",
    ) -> builtins.list[Source]:
        """Add a file, or each text and Markdown file under a folder.

        `source` stands for the path in their names. With `remove_missing`, the sources under the
        folder whose files have gone are removed.
        """
        root = files.located(path)
        name = files.source_of(root) if source is None else checks.text(source, "source")
        prefix = "" if name == "." else f"{name.rstrip('/')}/"
        found = {name: root}
        if root.is_dir():
            found = {prefix + each.relative_to(root).as_posix(): each for each in files.under(root)}
            if not found and not remove_missing:
                raise InvalidInput(f"{root} holds no .md, .markdown, .mdx or .txt file")
            if remove_missing and not prefix:
                raise InvalidInput("remove_missing in '.' would cover every source; name a source=")
        for name, each in found.items():  # so that a bad file or name changes nothing
            encode_name(name, "source")
            files.text_of(each, encoding)
        added = [
            self.add(
                name,
                files.text_of(each, encoding),
                markdown=each.name.lower().endswith(files.MARKDOWN),
                metadata=metadata,
            )
            for name, each in found.items()
        ]
        if remove_missing and root.is_dir():
            for doc in builtins.list(self.store.namespace(_SOURCES).scan(prefix)):
                if doc.key not in found:
                    self.remove(doc.key)
        return added

    def remove(self, source: str) -> bool:
        """Delete a source and its chunks, and say whether there was one."""

        def remove(tx: CruxStore) -> bool:
            tx.delete_many([doc.key for doc in tx.scan(_prefix(source))])
            return tx.namespace(_SOURCES).delete(source)

        return self.store.mutate(remove)

    def list(self, *, limit: int | None = None, cursor: str | None = None) -> Listing[Source]:
        """The sources, by name."""
        sources = self.store.namespace(_SOURCES)
        return listing(sources, lambda docs: builtins.list(map(_source, docs)), limit, cursor)

    def recall(
        self, query: str, *, limit: int = 5, source: str | None = None, filter: Filter | None = None
    ) -> builtins.list[Passage]:
        """The best passages. `filter` is on "source" and "metadata"."""
        wanted = checks.both({"source": source}, filter)
        hits = self.store.search(checks.query(query), limit=limit, filter=wanted)
        return [Passage(hit.key, **hit.value, score=hit.score) for hit in hits]

    def view(self) -> builtins.list[Source]:
        return self.list()

    def sections(self, focus: Focus) -> builtins.list[Section]:
        found = self.recall(focus.query) if focus.query else []
        return [Section(self.name, [Item(f"[{p.citation}]\n{p.content}", p) for p in found])]

    def all_tools(self) -> builtins.list[Tool]:
        def search_knowledge(query: str, limit: Few = 5) -> list[dict[str, str]]:
            """Search the reference documents. Give a passage's citation when you use it."""
            found = self.recall(query, limit=limit)
            return [{"citation": each.citation, "passage": each.content} for each in found]

        return [tool(search_knowledge)]

    aadd = threaded(add)
    aingest = threaded(ingest)
    aremove = threaded(remove)
    alist = threaded(list)
    arecall = threaded(recall)


def _prefix(source: str) -> str:
    return f"{ids.digest(source)}/"


def _keyed(source: str, chunks: list[Chunk]) -> dict[str, Chunk]:
    prefix, keyed = _prefix(source), {}
    seen: Counter[str] = Counter()  # a text may say the same thing twice
    for chunk in chunks:
        seen[digest := ids.digest(_searched(chunk))] += 1
        keyed[f"{prefix}{digest}-{seen[digest]}"] = chunk
    return keyed


def _searched(chunk: Chunk) -> str:
    """With its headings, which often name what the text below them takes as understood."""
    return "\n".join([" > ".join(chunk.headings), chunk.content]).lstrip()


def _source(doc: Doc) -> Source:
    return Source(doc.key, doc.value["chunks"], doc.value["metadata"], doc.updated_at)
