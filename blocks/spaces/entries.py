"""A tenant's records and values. With `user=`, each method is about that user's own, instead."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from crux import Conflict, CruxStore, Doc, InvalidInput
from crux.blocks import checks
from crux.blocks.ids import digest
from crux.blocks.listings import Listing, listing
from crux.blocks.spaces.layout import PERSONAL
from crux.blocks.spaces.operations import Part, operation
from crux.blocks.spaces.records import Limit, Name
from crux.errors import shown
from crux.twins import threaded


class Entry(Struct, frozen=True):
    """A record's version, or a value."""

    key: str
    value: Any
    version: int
    at: datetime


class _Entries(Part):
    def _store(self, user: str | None) -> CruxStore:
        """A user's are reached by that user and by admins, and are erased with the user."""
        if user not in (None, self.principal.user):
            self.principal.need("admin")
        owner = () if user is None else (PERSONAL, user)
        return self._caller.tenant.namespace(*owner, self.prefix.removeprefix("spaces."))


class Records(_Entries):
    """Values that never change: each write adds a version."""

    prefix = "spaces.records"

    @operation("mutation", "write")
    def add(self, key: Name, value: Any, *, user: Name | None = None) -> Entry:
        """Add a version."""
        last = self._find(key, None, user)
        stored = {
            "key": key,
            "value": value,
            "version": (version := last.version + 1 if last else 1),
        }
        return _entry(self._store(user).set(f"{digest(key)}/{version:012}", stored))

    @operation("query", "read")
    def get(
        self,
        key: Name,
        version: Annotated[int, Meta(ge=1, lt=10**12)] | None = None,
        *,
        user: Name | None = None,
    ) -> Entry | None:
        """A version, by default the latest."""
        return self._find(key, version, user)

    @operation("query", "read")
    def versions(
        self,
        key: Name,
        *,
        user: Name | None = None,
        limit: Limit | None = None,
        cursor: str | None = None,
    ) -> Listing[Entry]:
        """A record's versions, oldest first."""
        store, prefix = self._store(user), f"{digest(key)}/"
        return listing(store, lambda docs: list(map(_entry, docs)), limit, cursor, prefix=prefix)

    def _find(self, key: str, version: int | None, user: str | None) -> Entry | None:
        prefix = f"{digest(key)}/{'' if version is None else f'{version:012}'}"
        page = self._store(user).list(prefix, order_by="-$key", limit=1)
        return next(map(_entry, page.docs), None)

    aadd = threaded(add)
    aget = threaded(get)
    aversions = threaded(versions)


class Values(_Entries):
    """Values that change, atomically."""

    prefix = "spaces.values"

    @operation("query", "read")
    def get(self, key: Name, *, user: Name | None = None) -> Entry | None:
        """A value, with the version that `set` can expect."""
        return _entry(doc) if (doc := self._store(user).get(digest(key))) else None

    @operation("mutation", "write")
    def set(
        self, key: Name, value: Any, *, if_version: int | None = None, user: Name | None = None
    ) -> Entry:
        """Store a value. With `if_version`, Conflict unless it is at that one (0: is absent)."""
        stored = {"key": key, "value": value}
        return _entry(self._store(user).set(digest(key), stored, if_version=if_version))

    @operation("mutation", "write", "read")
    def increment(self, key: Name, by: int | float = 1, *, user: Name | None = None) -> Entry:
        """Add to a number, which starts at 0."""
        entry = self.get(key, user=user)
        if type(old := entry.value if entry else 0) not in (int, float):
            raise InvalidInput(f"{shown(key)} holds {shown(old)}, which is no number to add to")
        return self.set(key, old + by, user=user)

    @operation("mutation", "write")
    def delete(self, key: Name, *, user: Name | None = None) -> bool:
        """Delete a value, and say whether there was one."""
        return self._store(user).delete(digest(key))

    def update(self, key: str, function: Callable[[Any], Any], *, user: str | None = None) -> Entry:
        """Store `function(value)`, which is given None at first. It may run again."""
        checks.function(function, "the function of an update")
        while True:
            old = self.get(key, user=user)
            value = function(old.value if old else None)
            try:
                return self.set(key, value, if_version=old.version if old else 0, user=user)
            except Conflict:
                continue

    aget = threaded(get)
    aset = threaded(set)
    aincrement = threaded(increment)
    adelete = threaded(delete)
    aupdate = threaded(update)


def _entry(doc: Doc) -> Entry:
    value = doc.value
    return Entry(value["key"], value["value"], value.get("version", doc.version), doc.updated_at)
