"""What every framework's view of tools shares: which tools, and what a model is told of a call."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import msgspec

from crux import Conflict, InvalidInput, NotFound, PermissionDenied, UsageError
from crux.blocks.composable import Composable
from crux.blocks.tools import Tool
from crux.errors import shown

Source: TypeAlias = Composable | Tool | Iterable[Tool]

# A model can do something about these. Any other error is the program's, and is raised to it.
MISTAKES = InvalidInput, NotFound, Conflict, PermissionDenied


class Reply(NamedTuple):
    text: str
    failed: bool = False


def tools_in(sources: Iterable[Source]) -> dict[str, Tool]:
    """By name. A block, a space or a Memory stands for its `tools()`."""
    named: dict[str, Tool] = {}
    for source in sources:
        given = source.tools() if isinstance(source, Composable) else source
        for tool in given if isinstance(given, Iterable) else [given]:
            if not isinstance(tool, Tool):
                raise InvalidInput(
                    f"expected a block or its tools, not {shown(tool)}; "
                    "crux.blocks.tool(function) makes a tool of a function"
                )
            if named.setdefault(tool.name, tool) is not tool:
                raise UsageError(f"two tools are called {tool.name}; give one block an id=")
    return named


def reply(tool: Tool, arguments: Mapping[str, Any] | str | None) -> Reply:
    """The result as JSON, or else what was wrong with the call."""
    try:
        result = tool.call(arguments)
    except MISTAKES as error:
        return failure(error)
    return Reply(result if isinstance(result, str) and result else _json(result))


def failure(cause: object) -> Reply:
    return Reply(f"Error: {cause}", failed=True)


def _json(result: object) -> str:
    return msgspec.json.encode(result).decode()
