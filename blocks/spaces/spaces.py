"""A tenant's spaces, as a principal sees them."""

import builtins
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Literal, Self, TypeVar

import msgspec
from msgspec import Struct

from crux import CruxStore, Doc, InvalidInput, LimitExceeded, Watch, limits
from crux.blocks.context import Focus
from crux.blocks.listings import Listing, listing
from crux.blocks.memory import models
from crux.blocks.memory.knowledge.block import KnowledgeBase, Passage
from crux.blocks.spaces import briefing, erasure, finding
from crux.blocks.spaces.briefing import Briefed, Line, Offer
from crux.blocks.spaces.directory import Knowledge, Participants, Users
from crux.blocks.spaces.entries import Records, Values
from crux.blocks.spaces.erasure import Erasure
from crux.blocks.spaces.events import Events
from crux.blocks.spaces.finding import Match
from crux.blocks.spaces.layout import ATTACHED, SPACES
from crux.blocks.spaces.messages import Messages
from crux.blocks.spaces.operations import Caller, operation
from crux.blocks.spaces.principal import ANY, Principal
from crux.blocks.spaces.records import Label, Limit, Name, Note, SpaceInfo
from crux.blocks.spaces.rules import RULES, Rules
from crux.blocks.spaces.space import Space
from crux.blocks.spaces.visit import Visit, checked_name
from crux.blocks.spaces.webhooks import Webhooks
from crux.blocks.tools import Few, Tool, tool
from crux.errors import shown
from crux.twins import threaded

R = TypeVar("R")


class Found(Struct, frozen=True):
    """`label` is the space's name, the passage's citation, or the rule's id."""

    source: Literal["space", "knowledge", "rule"]
    label: str
    content: str
    score: float
    note: Note | None = None

    @property
    def text(self) -> str:
        """How a model is told it."""
        return self.note.text if self.note else self.content


class Spaces(Messages, Events, Briefed):
    """With a space key, the principal is the key's, and everything runs on the server.

    Otherwise it runs here, and `model` extracts facts from what is remembered, and summarises it.
    """

    kind = prefix = "spaces"

    def __init__(
        self,
        store: CruxStore,
        principal: Principal | None = None,
        *,
        model: models.Model | None = None,
    ) -> None:
        if not isinstance(store, CruxStore) or not isinstance(principal, Principal | None):
            raise InvalidInput(
                f"Spaces takes a store and a Principal, not {shown((store, principal))}"
            )
        if key := store.principal:
            if model or store.path:
                raise InvalidInput(
                    "with a space key, pass the whole store; the model is the server's"
                )
            caller = Caller(store, msgspec.convert(key, Principal).acting(principal), served=True)
        elif principal is None:
            raise InvalidInput(
                "Spaces needs a Principal, unless the store was opened with a space key"
            )
        else:
            caller = Caller(store, principal.checked(), models.checked(model))
        super().__init__(caller)

    @classmethod
    def for_key(cls, store: CruxStore, principal: Principal, model: models.Model | None) -> Self:
        """On a server, for a space key: it may not do what is for whoever runs the store."""
        spaces = cls(store, principal, model=model)
        spaces._caller = replace(spaces._caller, keyed=True)
        return spaces

    def __repr__(self) -> str:
        return f"<Spaces for {self.principal!r}>"

    def __getitem__(self, name: str) -> Space:
        return Space(self._caller, name)

    __iter__ = None  # or Python would take the above for a sequence's

    @property
    def rules(self) -> Rules:
        return Rules(self._caller)

    @property
    def knowledge(self) -> Knowledge:
        return Knowledge(self._caller)

    @property
    def users(self) -> Users:
        return Users(self._caller)

    @property
    def participants(self) -> Participants:
        return Participants(self._caller)

    @property
    def records(self) -> Records:
        return Records(self._caller)

    @property
    def values(self) -> Values:
        return Values(self._caller)

    @property
    def webhooks(self) -> Webhooks:
        return Webhooks(self._caller)

    @operation("query", "read")
    def list(
        self, *, label: Label | None = None, limit: Limit | None = None, cursor: str | None = None
    ) -> Listing[SpaceInfo]:
        """The spaces that the caller may see, by name."""
        if not self.principal.has_all_spaces:  # it has few, of a tenant that may have many
            names = sorted(name for name in self._own(None) if name > (cursor or ""))
            found = [v.info for v in self._visits_to(names) if label in (None, v.info.label)]
            more = limit is not None and len(found) > limit
            return Listing(found[:limit], found[:limit][-1].name if more else None)

        def seen(docs: list[Doc]) -> list[SpaceInfo | None]:
            visits = (Visit(self._caller, doc.key, doc) for doc in docs)
            return [visit.info if visit.record else None for visit in visits]

        wanted = None if label is None else {"label": label}
        return listing(self._caller.tenant.namespace(SPACES), seen, limit, cursor, filter=wanted)

    @operation("read", "read")
    def search(
        self, query: str, *, limit: Limit = 10, spaces: Sequence[Name] | None = None
    ) -> builtins.list[Found]:
        """The best of the caller's own spaces (or of `spaces`), the knowledge and the rules."""
        depth = len(self._caller.tenant.path)
        also = [(RULES,), KnowledgeBase(self._caller.tenant).store.path[depth:]]
        matches = finding.search(self._caller, self._visits(spaces), query, limit, also)
        finding.reinforce(self._caller, matches)
        return builtins.list(map(_found, matches))

    @operation("action")
    def erase_user(self, user: Name, *, dry_run: bool = False) -> Erasure:
        """Erase all that a user said or had made for them, in every space of the tenant."""
        return erasure.erase_user(self._caller, user, dry_run=dry_run)

    @operation("action", "admin")
    def resume_erasures(self) -> int:
        """Finish the erasures and deletions that a crash cut short, and count them."""
        return erasure.resume(self._caller.root, self.principal.tenant)

    def watch(self, function: Callable[[Self], R]) -> Watch[R]:
        """Keep `function(spaces)` current. It may make any reads, of any spaces."""
        return self._live(lambda tx: function(self.within(tx)))

    def all_tools(self) -> builtins.list[Tool]:
        def search_everywhere(query: str, limit: Few = 10) -> list[dict[str, Any]]:
            """Search all your memory spaces, the reference documents and the rules."""
            found = self.search(query, limit=limit)
            return [{each.source: each.label, "content": each.text} for each in found]

        def read_inbox(cursor: str | None = None) -> dict[str, Any]:
            """Read the messages that other agents have sent you. Pass the cursor back for more."""
            page = self.inbox(limit=20, cursor=cursor)
            return {"messages": {note.id: note.text for note in page}, "cursor": page.cursor}

        def send_message(to: str, content: str) -> str:
            """Write to another agent, by its name. Gives the message's id."""
            return self.send(to, content).id

        def reply_to_message(id: str, content: str) -> str:
            """Answer a message in your inbox."""
            return self.reply(id, content).id

        post = [tool(read_inbox), tool(send_message, "write"), tool(reply_to_message, "write")]
        return [tool(search_everywhere), *(post if self.principal.agent else ())]

    def _own(self, most: int | None) -> builtins.list[str]:
        """The caller's own spaces: those it lists and its agent's, or without either, all."""
        who, tenant = self.principal, self._caller.tenant
        names = [name for name in who.spaces if name != ANY]
        if who.agent or who.has_all_spaces:
            index = tenant.namespace(ATTACHED, who.agent) if who.agent else tenant.namespace(SPACES)
            names += [doc.key for doc in islice(index.scan(), most)]
        return builtins.list(dict.fromkeys(names))

    def _visits(self, names: Sequence[str] | None = None) -> builtins.list[Visit]:
        most = limits.SPACES_SEARCHED
        names = builtins.list(dict.fromkeys(self._own(most + 1) if names is None else names))
        if len(names) > most:
            raise LimitExceeded(f"a search spans at most {most:,} spaces; name some")
        return self._visits_to(names)

    def _visits_to(self, names: Sequence[str]) -> builtins.list[Visit]:
        records = self._caller.tenant.namespace(SPACES).get_many(map(checked_name, names))
        visits = (Visit(self._caller, name, doc) for name, doc in zip(names, records, strict=True))
        return [visit for visit in visits if visit.record]

    def _offers(self, focus: Focus) -> builtins.list[Offer]:
        caller, visits = self._caller, self._visits()
        [known] = KnowledgeBase(caller.tenant).sections(focus)
        knowledge = Offer(known.name, [Line(item.text) for item in known.items])
        return [
            *briefing.of_rules(caller, visits),
            *briefing.of_spaces(caller, visits, focus),
            knowledge,
        ]

    alist = threaded(list)
    asearch = threaded(search)
    aerase_user = threaded(erase_user)
    aresume_erasures = threaded(resume_erasures)


def _found(match: Match) -> Found:
    hit = match.hit
    if match.visit:
        return Found("space", match.visit.name, (note := match.note).content, match.score, note)
    if hit.namespace == (RULES,):
        return Found("rule", hit.key, hit.value["content"], match.score)
    passage = Passage(hit.key, **hit.value, score=match.score)
    return Found("knowledge", passage.citation, passage.content, match.score)
