"""An agent's working state: one small, typed document."""

from collections.abc import Callable, Mapping
from typing import Any, Generic

from typing_extensions import TypeVar

from crux import CruxStore
from crux.blocks.block import Block
from crux.blocks.context import STATE, Focus, Section
from crux.blocks.forms import Fields, as_items, form_of
from crux.blocks.tools import Tool, tool
from crux.twins import threaded
from crux.writes import Ttl, seconds

S = TypeVar("S", default=dict[str, Any])

_KEY = "state"


class WorkingState(Block[S], Generic[S]):
    """`schema` is a pydantic model, whose defaults stand until they are overwritten.

    A value that fails it raises InvalidInput, and changes nothing. With `ttl`, the state goes back
    to its defaults that long after the last write.
    """

    kind = "state"

    def __init__(
        self,
        store: CruxStore,
        *,
        schema: type[S] | None = None,
        id: str = "default",
        ttl: Ttl | None = None,
    ) -> None:
        super().__init__(store, id=id)
        self._form = form_of(schema)
        self._ttl = None if ttl is None else seconds(ttl)

    def get(self) -> S:
        return self._form.load(_stored(self.store))

    def set(self, value: S | Mapping[str, Any]) -> S:
        """Replace the whole state."""
        return self._form.load(self.store.set(_KEY, self._form.whole(value), ttl=self._ttl).value)

    def patch(self, fields: Mapping[str, Any] | None = None, /, **named: Any) -> S:
        """Replace these fields and keep the rest, whoever else is writing."""
        changes = self._form.changes(fields, named)
        return self._revise(
            lambda stored: (stored | changes) | self._form.checked(stored | changes)
        )

    def update(self, function: Callable[[S], S | Mapping[str, Any] | None]) -> S:
        """Store `function(state)`, or the state as the function left it. It may run again."""
        return self._revise(lambda stored: self._form.updated(stored, function))

    def view(self) -> S:
        return self.get()

    def sections(self, focus: Focus) -> list[Section]:
        return [Section(self.name, as_items(self._form.shown(_stored(self.store)).items()), STATE)]

    def all_tools(self) -> list[Tool]:
        def get_state() -> Fields:
            """Read the working state of the task at hand."""
            return self._form.shown(_stored(self.store))

        def update_state(changes: Any) -> S:
            """Change fields of the working state. Those left out keep their values."""
            return self.patch(changes)

        update_state.__annotations__["changes"] = self._form.partial
        return [tool(get_state), tool(update_state, "write")]

    def _revise(self, revised: Callable[[Fields], Fields]) -> S:
        doc = self.store.mutate(lambda tx: tx.set(_KEY, revised(_stored(tx)), ttl=self._ttl))
        return self._form.load(doc.value)

    aget = threaded(get)
    aset = threaded(set)
    apatch = threaded(patch)
    aupdate = threaded(update)


def _stored(store: CruxStore) -> Fields:
    return doc.value if (doc := store.get(_KEY)) else {}
