"""What `Memory` composes: anything with a prompt context and tools."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar

from crux import CruxStore, Watch
from crux.blocks.context import MAX_TOKENS, Context, Counter, Focus, Section, estimate, render
from crux.blocks.tools import Tool
from crux.twins import threaded

if TYPE_CHECKING:
    from crux.blocks.memory.capture import Capture

R = TypeVar("R")


class Composable:
    """A block, a space, or a Memory. A subclass fills in `sections` and `all_tools`."""

    kind: ClassVar[str]
    id = "default"

    @property
    def name(self) -> str:
        """What a prompt calls it."""
        return self.kind if self.id == "default" else f"{self.kind}: {self.id}"

    def context(
        self,
        query: str | None = None,
        *,
        conversation: str | None = None,
        max_tokens: int = MAX_TOKENS,
        count: Counter = estimate,
    ) -> Context:
        """What a model should know of it, as text of at most `max_tokens` by `count`."""
        return render(self.sections(Focus(query, conversation)), max_tokens, count)

    def tools(self, *, write: bool = True, destroy: bool = False) -> list[Tool]:
        """What a model may call. Tools that remove or overwrite for good need `destroy=True`."""
        allowed = {"read": True, "write": write, "destroy": write and destroy}
        tools = [tool for tool in self.all_tools() if allowed[tool.effect]]
        return tools if self.id == "default" else [tool.of(self.id) for tool in tools]

    def within(self, tx: CruxStore) -> Self:
        """The same, as part of a transaction or a watch on its store."""
        raise NotImplementedError

    def _live(self, read: Callable[[CruxStore], R]) -> Watch[R]:
        raise NotImplementedError

    def sections(self, focus: Focus) -> list[Section]:
        """What `context()` chooses from."""
        return []

    def all_tools(self) -> list[Tool]:
        """What `tools()` chooses from."""
        return []

    def take(self, capture: "Capture") -> None:
        """Keep what is wanted of the turns that a Memory has captured."""

    acontext = threaded(context)
