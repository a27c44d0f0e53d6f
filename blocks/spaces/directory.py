"""What a tenant keeps across its spaces: profiles, participants, records, values and knowledge."""

import builtins
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from crux import Conflict, CruxStore, Doc, InvalidInput
from crux.blocks import checks
from crux.blocks.ids import digest
from crux.blocks.listings import Listing, listing
from crux.blocks.memory.knowledge.block import KnowledgeBase, Passage, Source
from crux.blocks.spaces.operations import Part, operation
from crux.blocks.spaces.records import Json, Limit, Name, Text
from crux.errors import shown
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


class Entry(Struct, frozen=True):
    """A record's version, or a value. It is erased with its `user`."""

    key: str
    value: Any
    version: int
    user: str | None
    at: datetime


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


class Records(Part):
    """Values that never change: each write adds a version. All of the tenant's readers see them."""

    prefix = "spaces.records"

    @operation("mutation", "write")
    def add(self, key: Name, value: Any, *, user: Name | None = None) -> Entry:
        """Add a version. `user` is whom it is about."""
        counts, name = self._store.namespace("counts"), digest(key)
        version = doc.value["last"] + 1 if (doc := counts.get(name)) else 1
        counts.set(name, {"last": version})  # so that no number is used again after an erasure
        return _entry(
            self._store.set(f"{name}/{version:012}", _stored(self, key, value, version, user))
        )

    @operation("query", "read")
    def get(self, key: Name, version: Annotated[int, Meta(ge=1)] | None = None) -> Entry | None:
        """A version, by default the latest."""
        prefix = f"{digest(key)}/{'' if version is None else f'{version:012}'}"
        return next(map(_entry, self._store.list(prefix, order_by="-$key", limit=1).docs), None)

    @operation("query", "read")
    def versions(
        self, key: Name, *, limit: Limit | None = None, cursor: str | None = None
    ) -> Listing[Entry]:
        """A record's versions, oldest first."""
        return _listed(self._store, _entry, limit, cursor, prefix=f"{digest(key)}/")

    @property
    def _store(self) -> CruxStore:
        return self._caller.tenant.namespace("records")

    aadd = threaded(add)
    aget = threaded(get)
    aversions = threaded(versions)


class Values(Part):
    """Values that change, atomically. All of the tenant's readers see them."""

    prefix = "spaces.values"

    @operation("query", "read")
    def get(self, key: Name) -> Entry | None:
        """A value, with the version that `set` can expect."""
        return _entry(doc) if (doc := self._store.get(digest(key))) else None

    @operation("mutation", "write")
    def set(
        self, key: Name, value: Any, *, if_version: int | None = None, user: Name | None = None
    ) -> Entry:
        """Store a value. With `if_version`, Conflict unless it is at that one (0: is absent)."""
        old = self._store.get(digest(key))
        stored = _stored(self, key, value, None, user)
        stored["users"] = stored["users"] or (old.value["users"] if old else [])
        return _entry(self._store.set(digest(key), stored, if_version=if_version))

    @operation("mutation", "write", "read")
    def increment(self, key: Name, by: int | float = 1) -> Entry:
        """Add to a number, which starts at 0."""
        doc = self._store.get(digest(key))
        if type(old := doc.value["value"] if doc else 0) not in (int, float):
            raise InvalidInput(f"{shown(key)} holds {shown(old)}, which is no number to add to")
        return self.set(key, old + by)

    @operation("mutation", "write")
    def delete(self, key: Name) -> bool:
        """Delete a value, and say whether there was one."""
        return self._store.delete(digest(key))

    def update(self, key: str, function: Callable[[Any], Any]) -> Entry:
        """Store `function(value)`, which is given None at first. It may run again."""
        checks.function(function, "the function of an update")
        while True:
            old = self.get(key)
            value = function(old.value if old else None)
            try:
                return self.set(key, value, if_version=old.version if old else 0)
            except Conflict:
                continue

    @property
    def _store(self) -> CruxStore:
        return self._caller.tenant.namespace("values")

    aget = threaded(get)
    aset = threaded(set)
    aincrement = threaded(increment)
    adelete = threaded(delete)
    aupdate = threaded(update)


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


def _stored(part: Part, key: str, value: Any, version: int | None, user: str | None) -> Json:
    if user not in (None, part.principal.user):
        part.principal.need("admin")
    return {"key": key, "value": value, "version": version, "users": [user] if user else []}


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


def _entry(doc: Doc) -> Entry:
    value = doc.value
    user = next(iter(value["users"]), None)
    return Entry(
        value["key"], value["value"], value["version"] or doc.version, user, doc.updated_at
    )
