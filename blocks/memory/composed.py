"""Memory: several blocks as one, for an agent's loop."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from msgspec.structs import replace

from crux import CruxStore, InvalidInput, ModelFailed, UsageError, Watch
from crux.blocks import checks
from crux.blocks.composable import Composable
from crux.blocks.context import Context, Focus, Section
from crux.blocks.memory import capture
from crux.blocks.memory.capture import Capture
from crux.blocks.tools import Tool
from crux.errors import shown
from crux.twins import threaded

R = TypeVar("R")


class Memory(Composable):
    """Blocks and spaces, from any namespaces. `priorities` overrides theirs, by their `name`."""

    kind = "memory"

    def __init__(self, *blocks: Composable, priorities: Mapping[str, float] | None = None) -> None:
        if not blocks or not all(isinstance(block, Composable) for block in blocks):
            raise InvalidInput(f"Memory takes one or more blocks, not {shown(blocks)}")
        self.blocks = blocks
        self._priorities = checks.named(priorities, "priorities")
        for name, priority in self._priorities.items():
            checks.one_of(name, "a name in priorities", tuple(block.name for block in blocks))
            checks.number(priority, f"the priority of {name}", -1e9, 1e9)

    def capture(self, messages: Any, *, conversation: str | None = None) -> Capture:
        """Hand a turn to each block: a user's text, a chat message, or a list of them.

        Episodes records them, and Facts, if it has a model, extracts from the user's.
        """
        messages = messages if isinstance(messages, list | tuple) else [messages]
        said = filter(None, (capture.from_message(each, conversation) for each in messages))
        taken = Capture(capture.turns_in(said))
        self.take(taken)
        return taken

    def take(self, capture: Capture) -> None:
        # Episodes first, so that the others can name them as their sources.
        for block in sorted(self.blocks, key=lambda block: block.kind != "episodes"):
            offer(block, capture)

    def watch(self, query: str | None = None, **options: Any) -> Watch[Context]:
        """Keep `context(query, ...)` current. The blocks must all be in one store."""
        return self._live(lambda tx: self.within(tx).context(query, **options))

    def within(self, tx: CruxStore) -> Self:
        return type(self)(*(b.within(tx) for b in self.blocks), priorities=self._priorities)

    def sections(self, focus: Focus) -> list[Section]:
        return [
            replace(section, priority=self._priorities.get(block.name, section.priority))
            for block in self.blocks
            for section in block.sections(focus)
        ]

    def all_tools(self) -> list[Tool]:
        tools = [tool for block in self.blocks for tool in block.tools(destroy=True)]
        for name, count in Counter(tool.name for tool in tools).items():
            if count > 1:
                raise UsageError(f"two blocks offer a tool called {name}; give one of them an id=")
        return tools

    def _live(self, read: Callable[[CruxStore], R]) -> Watch[R]:
        return self.blocks[0]._live(read)

    acapture = threaded(capture)


def offer(block: Composable, capture: Capture) -> None:
    """A model that fails costs the turn nothing else."""
    try:
        block.take(capture)
    except ModelFailed as error:
        logging.getLogger("crux").warning("%s took nothing from a turn: %s", block.name, error)
        capture.errors.append(f"{block.name}: the model failed, and the log says how")
