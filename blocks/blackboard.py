"""A typed board that several agents write on.

| namespace | key | holds |
|---|---|---|
| the block's own | a field | its `value`, who wrote it, and how many items were `appended` since |
| appended | digest of the field/count | the `items` of one append |

So a write to one field costs the same however much the others, or its own list, hold.
"""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from datetime import datetime
from itertools import islice
from typing import Any, Generic, Self

from msgspec import Struct
from typing_extensions import TypeVar

from crux import CruxStore, Doc, InvalidInput, NotFound, Set, Watch
from crux.blocks import checks
from crux.blocks.block import Block
from crux.blocks.context import STATE, Focus, Section
from crux.blocks.forms import Fields, as_items, form_of
from crux.blocks.ids import digest
from crux.blocks.tools import Tool, tool
from crux.errors import shown
from crux.ordering import sort_bytes
from crux.twins import threaded

S = TypeVar("S", default=dict[str, Any])

_APPENDED = "appended"
_FIELDS_SHOWN, _ITEMS_SHOWN = 200, 20


class Authorship(Struct, frozen=True):
    """The last write to a field."""

    by: str | None
    at: datetime


class Blackboard(Block[S], Generic[S]):
    """`schema` is a pydantic model, whose defaults stand until they are overwritten.

    Writes are signed by `agent`. One that fails the schema raises InvalidInput, and is not made.
    """

    kind = "blackboard"

    def __init__(
        self,
        store: CruxStore,
        *,
        schema: type[S] | None = None,
        id: str = "default",
        agent: str | None = None,
    ) -> None:
        super().__init__(store, id=id)
        self._form = form_of(schema)
        self._agent = checks.optional_text(agent, "agent")

    def by(self, agent: str) -> Self:
        """The same board, with writes signed by another agent."""
        signed = copy(self)
        signed._agent = checks.text(agent, "agent")
        return signed

    def get(self) -> S:
        return self._form.load(self.store.query(_read))

    def field(self, name: str) -> Any:
        """One field. Without a schema, None if it has not been written."""
        name = self._form.name_of(name)
        return self._form.member(self.store.query(lambda tx: self._needed(tx, name)), name)

    def authors(self) -> dict[str, Authorship]:
        """Who last wrote each field that has been written, and when."""
        return {doc.key: Authorship(doc.value["by"], doc.updated_at) for doc in self.store.scan()}

    def patch(self, fields: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Replace these fields. Whatever others write to the rest stands."""
        changes = self._form.changes(fields, named)
        self.store.mutate(lambda tx: self._put(tx, changes))

    def update(self, function: Callable[[S], S | Mapping[str, Any] | None]) -> S:
        """Store `function(board)`, or the board as the function left it. It may run again."""

        def update(tx: CruxStore) -> Fields:
            after = self._form.updated(stored := _read(tx), function)
            _erase(tx, list(stored.keys() - after.keys()))
            self._write(tx, _differing(after, self._form.defaults() | stored))
            return after

        return self._form.load(self.store.mutate(update))

    def append(self, field: str, *items: Any) -> int:
        """Add to the end of a list, and give its new length."""
        [(name, added)] = self._form.changes({field: list(items)}, {}).items()

        def append(tx: CruxStore) -> int:
            doc = tx.get(name)
            if doc and doc.value["length"] is not None and self._form.takes_any_length(name):
                length, count = doc.value["length"] + len(added), doc.value["appended"] + 1
                checked = self._form.checked({name: added})[name]
                tx.namespace(_APPENDED).set(f"{digest(name)}/{count:010}", {"items": checked})
                tx.patch(name, {"by": self._agent, "length": length, "appended": count})
                return int(length)
            if not isinstance(old := self._value(tx, name, []), list):
                raise InvalidInput(f"{name} holds {shown(old)}, which is no list to append to")
            return len(self._put(tx, {name: old + added})[name])

        return self.store.mutate(append)

    def increment(self, field: str, by: float = 1) -> Any:
        """Add to a number, and give the sum."""
        name = self._form.name_of(field)
        checks.number(by, "by", -1e300, 1e300)

        def increment(tx: CruxStore) -> Any:
            if type(old := self._value(tx, name, 0)) not in (int, float):
                raise InvalidInput(f"{name} holds {shown(old)}, which is no number to add to")
            return self._put(tx, {name: old + by})[name]

        return self.store.mutate(increment)

    def compare_and_set(self, field: str, expected: Any, value: Any) -> bool:
        """Write a field only if it holds what is expected, and say whether it did."""
        [(name, wanted)] = self._form.changes({field: expected}, {}).items()
        if isinstance(expected, set | frozenset):
            wanted.sort(key=sort_bytes)
        changes = self._form.changes({field: value}, {})

        def swap(tx: CruxStore) -> bool:
            value = self._value(tx, name, None)
            if isinstance(expected, set | frozenset) and isinstance(value, list):
                value = sorted(value, key=sort_bytes)
            if held := _same(value, wanted):
                self._put(tx, changes)
            return held

        return self.store.mutate(swap)

    def reset(self, *fields: str) -> None:
        """Put these fields back to their defaults. `clear` does so for all."""
        names = list(map(self._form.name_of, fields))

        def reset(tx: CruxStore) -> None:
            _erase(tx, names)
            if not self._form.fields_stand_alone:
                self._form.shown(_read(tx))

        self.store.mutate(reset)

    def watch_field(self, name: str) -> Watch[Any]:
        """Keep one field current. Writes to the others give no result."""
        self._form.name_of(name)
        return self.watch(lambda board: board.field(name))

    def wait_until(self, condition: Callable[[S], object], timeout: float | None = None) -> S:
        """Give the board once the condition holds of it. Raises TimeoutError."""
        with self._watch_for(condition) as live:
            return live.until(bool, timeout)[0]

    async def await_until(
        self, condition: Callable[[S], object], timeout: float | None = None
    ) -> S:
        async with self._watch_for(condition) as live:
            return (await live.auntil(bool, timeout))[0]

    def view(self) -> S:
        return self.get()

    def sections(self, focus: Focus) -> list[Section]:
        return [Section(self.name, as_items(self.store.query(self._overview).items()), STATE)]

    def all_tools(self) -> list[Tool]:
        def read_blackboard(field: str | None = None) -> Any:
            """Read the board that you share with other agents: an overview, or one field whole."""
            return self.store.query(self._overview) if field is None else self.field(field)

        def write_blackboard(changes: Any) -> None:
            """Replace fields of the shared board. Those left out keep their values."""
            self.patch(changes)

        def append_to_blackboard(field: str, item: Any) -> int:
            """Add an item to a list on the shared board, and keep what others have added."""
            return self.append(field, item)

        write_blackboard.__annotations__["changes"] = self._form.partial
        writing = tool(write_blackboard, "write"), tool(append_to_blackboard, "write")
        return [tool(read_blackboard), *writing]

    def _watch_for(self, condition: Callable[[S], object]) -> Watch[list[S]]:
        def check(board: Self) -> list[S]:
            try:
                value = board.get()
            except NotFound:  # its required fields are yet to be written
                return []
            return [value] if condition(value) else []

        checks.function(condition, "condition")
        return self.watch(check)

    def _needed(self, tx: CruxStore, name: str) -> Fields:
        """The stored fields that it takes to make sense of this one."""
        if not self._form.fields_stand_alone:
            return _read(tx)
        return {name: _whole(tx, doc)} if (doc := tx.get(name)) else {}

    def _value(self, tx: CruxStore, name: str, empty: Any) -> Any:
        value = self._form.shown(self._needed(tx, name)).get(name)
        return empty if value is None else value

    def _put(self, tx: CruxStore, changes: Fields) -> Fields:
        if self._form.fields_stand_alone:
            checked, derived = self._form.checked(changes), {}
        else:  # a validator may read the other fields, or set them
            checked = self._form.checked((stored := _read(tx)) | changes)
            derived = _differing(checked, self._form.defaults() | stored)
        self._write(tx, derived | (named := {name: checked[name] for name in changes}))
        return named

    def _write(self, tx: CruxStore, fields: Fields) -> None:
        _erase(tx, list(fields))
        tx.write(Set(name, _entry(value, self._agent)) for name, value in fields.items())

    def _overview(self, tx: CruxStore) -> Fields:
        """Each field under a label that names its author, and of a long list only the end."""
        docs = {doc.key: doc for doc in tx.list(limit=_FIELDS_SHOWN).docs}
        overview = {}
        for name, value in (self._form.defaults() | dict.fromkeys(docs)).items():
            notes = []
            if doc := docs.get(name):
                value, length = doc.value["value"], doc.value["length"]
                if length is not None:
                    value = [*islice(_newest_first(tx, doc), _ITEMS_SHOWN)][::-1]
                    notes += [f"last {len(value)} of {length}"] * (len(value) < length)
                notes += [f"by {doc.value['by']}"] * bool(doc.value["by"])
            overview[f"{name} ({', '.join(notes)})" if notes else name] = value
        return overview

    aget = threaded(get)
    afield = threaded(field)
    aauthors = threaded(authors)
    apatch = threaded(patch)
    aupdate = threaded(update)
    aappend = threaded(append)
    aincrement = threaded(increment)
    acompare_and_set = threaded(compare_and_set)
    areset = threaded(reset)


def _entry(value: Any, agent: str | None) -> Fields:
    length = len(value) if isinstance(value, list) else None
    return {"value": value, "by": agent, "length": length, "appended": 0}


def _read(tx: CruxStore) -> Fields:
    return {doc.key: _whole(tx, doc) for doc in tx.scan()}


def _whole(tx: CruxStore, doc: Doc) -> Any:
    if not doc.value["appended"]:
        return doc.value["value"]
    parts = tx.namespace(_APPENDED).scan(digest(doc.key))
    return [*doc.value["value"], *(item for part in parts for item in part.value["items"])]


def _newest_first(tx: CruxStore, doc: Doc) -> Iterator[Any]:
    if doc.value["appended"]:
        appended = tx.namespace(_APPENDED)
        for part in appended.scan(digest(doc.key), order_by="-$key", page_size=_ITEMS_SHOWN):
            yield from reversed(part.value["items"])
    yield from reversed(doc.value["value"])


def _erase(tx: CruxStore, names: list[str]) -> None:
    appended = tx.namespace(_APPENDED)
    for doc in tx.get_many(names):
        if doc and doc.value["appended"]:
            appended.delete_many([part.key for part in appended.scan(digest(doc.key))])
    tx.delete_many(names)


def _differing(fields: Fields, before: Fields) -> Fields:
    return {
        n: value for n, value in fields.items() if n not in before or not _same(value, before[n])
    }


def _same(one: Any, other: Any) -> bool:
    """As filters have it: 1 is 1.0, and true is not 1."""
    return sort_bytes(one) == sort_bytes(other)
