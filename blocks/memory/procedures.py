"""Standing instructions."""

import builtins

from msgspec import Struct

from crux import CruxStore, Doc
from crux.blocks import checks
from crux.blocks.block import Block
from crux.blocks.context import INSTRUCTIONS, Focus, Item, Section
from crux.blocks.listings import Listing, listing
from crux.blocks.tools import Tool, tool
from crux.twins import threaded
from crux.writes import Ttl

_MATCHED = 5
_NEAR = 0.3  # the cosine above which the local model's texts are on one subject

# Keys start with one of these, so that a context need not read past the first kind.
_ALWAYS, _WHEN = "always/", "when/"


class Procedure(Struct, frozen=True):
    """It applies always, or else `when` a query is about that. Higher priorities come first."""

    name: str
    content: str
    when: str | None = None
    priority: float = 0
    score: float | None = None

    @property
    def text(self) -> str:
        return f"({self.when}) {self.content}" if self.when else self.content


class Procedures(Block[list[Procedure]]):
    """How the agent is to work. These come first in a context."""

    kind = "procedures"

    def set(
        self,
        name: str,
        content: str,
        *,
        when: str | None = None,
        priority: float = 0,
        ttl: Ttl | None = None,
    ) -> Procedure:
        """Store an instruction, in place of any by that name."""
        procedure = Procedure(
            checks.text(name, "name"),
            checks.text(content, "content"),
            checks.optional_text(when, "when"),
            checks.number(priority, "priority", -1e9, 1e9),
        )

        def replace(tx: CruxStore) -> None:
            self.within(tx).delete(name)
            key = (_WHEN if when else _ALWAYS) + name
            tx.set(key, procedure, ttl=ttl, text=when)

        self.store.mutate(replace)
        return procedure

    def get(self, name: str) -> Procedure | None:
        return next(map(_procedure, filter(None, self.store.get_many(_keys(name)))), None)

    def delete(self, name: str) -> bool:
        return self.store.delete_many(_keys(name)) > 0

    def list(self, *, limit: int | None = None, cursor: str | None = None) -> Listing[Procedure]:
        """Those that always apply, by name, and then the others."""
        return listing(self.store, lambda docs: builtins.list(map(_procedure, docs)), limit, cursor)

    def recall(self, query: str, *, limit: int = _MATCHED) -> builtins.list[Procedure]:
        """Those whose `when` shares a word with the query, or is near it in meaning."""
        return [
            _procedure(hit, hit.score)
            for hit in self.store.search(checks.query(query), limit=limit, explain=True)
            if (why := hit.explanation) and (why.bm25 or (why.cosine or 0) >= _NEAR)
        ]

    def view(self) -> builtins.list[Procedure]:
        return self.list()

    def sections(self, focus: Focus) -> builtins.list[Section]:
        applying = list(map(_procedure, self.store.scan(_ALWAYS)))
        applying += self.recall(focus.query) if focus.query else []
        applying.sort(key=lambda procedure: -procedure.priority)
        return [Section(self.name, [Item(each.text, each) for each in applying], INSTRUCTIONS)]

    def all_tools(self) -> builtins.list[Tool]:
        def find_procedures(query: str) -> list[dict[str, str]]:
            """Find the instructions for a kind of task."""
            return [{"name": each.name, "instruction": each.text} for each in self.recall(query)]

        def set_procedure(name: str, instruction: str, when: str | None = None) -> None:
            """Store or replace a standing instruction. `when` says what tasks it is for."""
            self.set(name, instruction, when=when)

        def delete_procedure(name: str) -> bool:
            """Delete a standing instruction."""
            return self.delete(name)

        # Opt-in, both: any text that a model reads could otherwise rewrite its orders for good.
        risky = tool(set_procedure, "destroy"), tool(delete_procedure, "destroy")
        return [tool(find_procedures), *risky]

    aset = threaded(set)
    aget = threaded(get)
    adelete = threaded(delete)
    alist = threaded(list)
    arecall = threaded(recall)


def _keys(name: str) -> list[str]:
    return [kind + checks.text(name, "name") for kind in (_ALWAYS, _WHEN)]


def _procedure(doc: Doc, score: float | None = None) -> Procedure:
    return Procedure(**doc.value | {"score": score})
