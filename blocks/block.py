"""What every block has: a place in a store, a prompt context, tools and a live view."""

from collections.abc import Callable
from copy import copy
from typing import Any, Generic, Self, TypeVar, overload

from crux import CruxStore, InvalidInput, Watch
from crux.blocks.composable import Composable
from crux.embedding.choice import EmbedderSpec
from crux.errors import shown
from crux.twins import in_thread

V = TypeVar("V")
R = TypeVar("R")


class Block(Composable, Generic[V]):
    """Subclass it, name a `kind`, and keep documents in `self.store`.

    Making a block does no I/O, so it can be made anywhere, on a transaction's `tx` too. `id` tells
    two of a kind apart, and `embed` overrides the store's embedder.
    """

    def __init__(
        self, store: CruxStore, *, id: str = "default", embed: EmbedderSpec | None = None
    ) -> None:
        if not isinstance(store, CruxStore):
            raise InvalidInput(f"a block takes a store or a namespace first, not {shown(store)}")
        self.id = id
        self.store: CruxStore = store.block(self.kind, id)
        if embed is not None:
            self.store = self.store.with_embedder(embed)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r} in {self.store.path[:-1]!r}>"

    def within(self, tx: CruxStore) -> Self:
        """This block as part of a transaction, of the same store."""
        joined = copy(self)
        joined.store = self.store.within(tx)
        return joined

    @overload
    def watch(self) -> Watch[V]: ...

    @overload
    def watch(self, function: Callable[[Self], R]) -> Watch[R]: ...

    def watch(self, function: Callable[[Self], Any] | None = None) -> Watch[Any]:
        """Keep `view()` current, or else `function(block)`, which may make any of its reads."""
        read = function or type(self).view
        return self._live(lambda tx: read(self.within(tx)))

    def clear(self) -> int:
        """Delete everything in the block, and count the documents that went."""
        return self.store.clear()

    def view(self) -> V:
        """What `watch()` shows."""
        return self.store.list().docs  # type: ignore[return-value]

    def _live(self, read: Callable[[CruxStore], R]) -> Watch[R]:
        return self.store.watch(read)

    async def aview(self) -> V:
        return await in_thread(self.view)

    async def aclear(self) -> int:
        return await in_thread(self.clear)
