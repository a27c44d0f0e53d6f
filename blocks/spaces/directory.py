"""What a tenant keeps across its spaces: profiles, participants and knowledge."""

import builtins
from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from crux import CruxStore, Doc, InvalidInput
from crux.blocks import checks
from crux.blocks.listings import Listing, listing
from crux.blocks.memory.knowledge.block import KnowledgeBase, Passage, Source
from crux.blocks.spaces.operations import Part, operation
from crux.blocks.spaces.records import Json, Limit, Name, Text
from crux.twins import threaded

USERS, PARTICIPANTS = "users", "participants"


class Profile(Struct, frozen=True):
    id: str
    data: Json
    created_at: datetime


class Participant(Struct, frozen=True):
    name: str
    kind: str
    description: str | None
    metadata: Json


class Users(Part):
    """A caller reaches its own user's profile, and an admin anyone's."""

    prefix = "spaces.users"

    @operation("query", "read")
    def get(self, id: Name | None = None) -> Profile | None:
        """A profile, by the application's own id for the user."""
        doc = self._place(id).get("profile")
        return _profile(doc) if doc else None

    @operation("mutation", "write", "read")
    def get_or_create(self, id: Name | None = None, data: Json | None = None) -> Profile:
        """The same, made with `data` if there is none."""
        place = self._place(id)
        value = {"id": place.path[-1], "data": data or {}}
        return _profile(place.get("profile") or place.set("profile", value))

    @operation("mutation", "write", "read")
    def update(self, id: Name | None = None, data: Json | None = None) -> Profile:
        """Replace these fields of a profile, and keep the rest."""
        merged = self.get_or_create(id).data | (data or {})
        return _profile(self._place(id).patch("profile", {"data": merged}))

    @operation("query", "admin", "read")
    def list(self, *, limit: Limit | None = None, cursor: str | None = None) -> Listing[Profile]:
        """The profiles, by id."""
        return _listed(self._caller.tenant.namespace(USERS), _profile, limit, cursor, deep=True)

    def _place(self, id: str | None) -> CruxStore:
        if (id := id or self.principal.user) is None:
            raise InvalidInput("name the user, since this principal has none")
        if id != self.principal.user:
            self.principal.need("admin")
        return self._caller.tenant.namespace(USERS, id)

    aget = threaded(get)
    aget_or_create = threaded(get_or_create)
    aupdate = threaded(update)
    alist = threaded(list)


class Participants(Part):
    """The agents and tools of a tenant. An agent registers itself, and an admin any."""

    prefix = "spaces.participants"

    @operation("mutation", "write")
    def register(
        self,
        name: Name,
        *,
        kind: Literal["agent", "tool"] = "agent",
        description: Text | None = None,
        metadata: Json | None = None,
    ) -> Participant:
        """Add a participant, or replace what is said of it."""
        said = {"kind": kind, "description": description, "metadata": metadata or {}}
        return _participant(self._for(name).set(name, said))

    @operation("mutation", "write")
    def remove(self, name: Name) -> bool:
        """Take a participant off the list. What it wrote stays."""
        return self._for(name).delete(name)

    @operation("query", "read")
    def list(
        self, *, limit: Limit | None = None, cursor: str | None = None
    ) -> Listing[Participant]:
        """The participants, by name."""
        return _listed(self._caller.tenant.namespace(PARTICIPANTS), _participant, limit, cursor)

    def _for(self, name: str) -> CruxStore:
        if checks.label(name, "name") != self.principal.agent:
            self.principal.need("admin")
        return self._caller.tenant.namespace(PARTICIPANTS)

    aregister = threaded(register)
    aremove = threaded(remove)
    alist = threaded(list)


class Knowledge(Part):
    """The tenant's knowledge base, which `search` and `context` draw on."""

    prefix = "spaces.knowledge"

    @operation("action", "admin")
    def add(
        self, source: Text, text: str, *, markdown: bool = True, metadata: Json | None = None
    ) -> Source:
        """Store a text, in place of whatever the source held."""
        self.principal.need_all_spaces()
        return self._block.add(source, text, markdown=markdown, metadata=metadata)

    @operation("mutation", "admin")
    def remove(self, source: Text) -> bool:
        """Delete a source, and say whether there was one."""
        self.principal.need_all_spaces()
        return self._block.remove(source)

    @operation("query", "read")
    def list(self, *, limit: Limit | None = None, cursor: str | None = None) -> Listing[Source]:
        """The sources, by name."""
        return self._block.list(limit=limit, cursor=cursor)

    @operation("query", "read")
    def recall(self, query: str, *, limit: Limit = 5) -> builtins.list[Passage]:
        """The best passages."""
        return self._block.recall(query, limit=limit)

    @property
    def _block(self) -> KnowledgeBase:
        return KnowledgeBase(self._caller.tenant)

    aadd = threaded(add)
    aremove = threaded(remove)
    alist = threaded(list)
    arecall = threaded(recall)


def _listed(
    store: CruxStore,
    convert: Callable[[Doc], Any],
    limit: int | None,
    cursor: str | None,
    **options: Any,
) -> Listing[Any]:
    return listing(store, lambda docs: list(map(convert, docs)), limit, cursor, **options)


def _profile(doc: Doc) -> Profile:
    return Profile(doc.value["id"], doc.value["data"], doc.created_at)


def _participant(doc: Doc) -> Participant:
    return Participant(doc.key, **doc.value)
