"""Memory: several blocks as one, for an agent's loop."""

import logging
from collections import Counter
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from crux import CruxStore, InvalidInput, UsageError, Watch
from crux.blocks import checks, context
from crux.blocks.block import Block
from crux.blocks.context import MAX_TOKENS, Context, Focus, Section
from crux.blocks.memory import capture, models
from crux.blocks.memory.capture import Capture
from crux.blocks.tools import Tool
from crux.errors import shown
from crux.twins import threaded


class Memory:
    """Blocks of any kind, from any namespaces. `priorities` overrides theirs, by their `name`."""

    def __init__(self, *blocks: Block[Any], priorities: Mapping[str, float] | None = None) -> None:
        if not blocks or not all(isinstance(block, Block) for block in blocks):
            raise InvalidInput(f"Memory takes one or more blocks, not {shown(blocks)}")
        self.blocks = blocks
        self._priorities = checks.named(priorities, "priorities")
        names = [block.name for block in blocks]
        for name, priority in self._priorities.items():
            checks.one_of(name, "a name in priorities", tuple(names))
            checks.number(priority, f"the priority of {name}", -1e9, 1e9)

    def capture(self, messages: Any, *, conversation: str | None = None) -> Capture:
        """Hand a turn to each block: a user's text, a chat message, or a list of them.

        Episodes records them, and Facts, if it has a model, extracts from the user's.
        """
        messages = messages if isinstance(messages, list | tuple) else [messages]
        said = filter(None, (capture.from_message(each, conversation) for each in messages))
        taken = Capture(capture.turns_in(said))
        # Episodes first, so that the others can name them as their sources.
        for block in sorted(self.blocks, key=lambda block: block.kind != "episodes"):
            try:
                if take := getattr(block, "capture", None):
                    take(taken)
            except models.ModelFailed as error:
                logging.getLogger("crux").warning(
                    "%s took nothing from a turn: %s", block.name, error
                )
                taken.errors.append(f"{block.name}: {error}")
        return taken

    def context(
        self,
        query: str | None = None,
        *,
        conversation: str | None = None,
        max_tokens: int = MAX_TOKENS,
        count: context.Counter = context.estimate,
    ) -> Context:
        """One text from all blocks, of at most `max_tokens` by `count`."""
        focus = Focus(query, conversation)
        sections: list[Section] = []
        for block in self.blocks:
            found = block.sections(focus)
            if (priority := self._priorities.get(block.name)) is not None:
                found = [replace(section, priority=priority) for section in found]
            sections += found
        return context.render(sections, max_tokens, count)

    def tools(self, *, write: bool = True, destroy: bool = False) -> list[Tool]:
        tools = [
            tool for block in self.blocks for tool in block.tools(write=write, destroy=destroy)
        ]
        for name, count in Counter(tool.name for tool in tools).items():
            if count > 1:
                raise UsageError(f"two blocks offer a tool called {name}; give one of them an id=")
        return tools

    def watch(self, query: str | None = None, **options: Any) -> Watch[Context]:
        """Keep `context(query, ...)` current. The blocks must all be in one store."""

        def read(tx: CruxStore) -> Context:
            # A read through a block's own handle counts as the watch's, in whichever namespace.
            return self.context(query, **options)

        return self.blocks[0].store.watch(read)

    acapture = threaded(capture)
    acontext = threaded(context)
