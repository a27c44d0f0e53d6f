"""Blocks as a toolset, and as a capability that also recalls before a run and records after it."""

import logging
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import pydantic_ai
from pydantic_ai import AgentRunResult, FunctionToolset, ModelRetry, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelResponse, TextContent
from pydantic_ai.tools import ToolAnnotations

from crux import InvalidInput, LimitExceeded, PermissionDenied, limits
from crux.blocks import Memory
from crux.blocks.composable import Composable
from crux.blocks.context import MAX_TOKENS
from crux.blocks.tools import Tool
from crux.transports.frameworks import calls
from crux.transports.frameworks.arguments import expected


class CruxToolset(FunctionToolset[Any]):
    """For `Agent(toolsets=[...])`. Takes blocks, spaces, a Memory, tools, and lists of tools.

    `options` are those of `FunctionToolset`, such as `max_retries`.
    """

    def __init__(self, *sources: calls.Source, **options: Any) -> None:
        super().__init__(list(map(_tool, calls.tools_in(sources).values())), **options)


@dataclass
class CruxMemory(AbstractCapability[Any]):
    """For `Agent(capabilities=[...])`: a block, a space or a Memory as an agent's memory.

    A run gets its context for the prompt as instructions, and its tools. Afterwards the prompt and
    the answer are captured. Give a function of the `RunContext` to pick each user's own memory.
    """

    memory: Composable | Callable[[RunContext[Any]], Composable]
    _: KW_ONLY
    max_tokens: int = MAX_TOKENS
    tools: bool = True
    capture: bool = True
    _run: tuple[Composable, str] | None = field(default=None, init=False, repr=False)

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent's spec cannot name an open store."""

    async def for_run(self, ctx: RunContext[Any]) -> "CruxMemory":
        # Once, and not for each request: instructions that change would miss the provider's cache.
        given = self.memory(ctx) if callable(self.memory) else self.memory
        memory = expected(given, Composable, "a block, a space or a Memory")
        query = _said(ctx)[: limits.QUERY_CHARACTERS] or None
        bound = copy(self)
        bound._run = memory, (await memory.acontext(query, max_tokens=self.max_tokens)).text
        return bound

    def get_instructions(self) -> Callable[[], str] | None:
        # A function, so that it comes after the agent's fixed instructions.
        text = self._run[1] if self._run else ""
        return (lambda: text) if text else None

    def get_toolset(self) -> CruxToolset | None:
        return CruxToolset(self._run[0]) if self._run and self.tools else None

    async def after_run(
        self, ctx: RunContext[Any], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        if self._run and self.capture:
            answers = [m.text for m in result.new_messages() if isinstance(m, ModelResponse)]
            answer = {"role": "assistant", "content": _mended(answers[-1:])}
            try:
                await Memory(self._run[0]).acapture(
                    [_said(ctx), answer], conversation=ctx.conversation_id
                )
            except (LimitExceeded, PermissionDenied) as refusal:  # the run's result must stand
                logging.getLogger("crux").warning("a run's turn was not captured: %s", refusal)
        return result


def _tool(tool: Tool) -> pydantic_ai.Tool[Any]:
    async def call(**arguments: Any) -> Any:
        try:
            return await tool.acall(arguments)
        except calls.MISTAKES as error:
            # Only a call that can be mended counts against the tool's retries.
            raise (ModelRetry if isinstance(error, InvalidInput) else ToolFailed)(
                str(error)
            ) from error

    hints = ToolAnnotations(read_only=tool.effect == "read", destructive=tool.effect == "destroy")
    described = tool.name, tool.description, tool.schema
    return pydantic_ai.Tool.from_schema(call, *described, annotations=hints)


def _said(ctx: RunContext[Any]) -> str:
    """The text of the prompt, without its images and files."""
    parts = [ctx.prompt] if isinstance(ctx.prompt, str) else ctx.prompt or ()
    return _mended([part.content if isinstance(part, TextContent) else part for part in parts])


def _mended(parts: Sequence[object]) -> str:
    """The texts among them, without the half of a surrogate pair that a cut may leave."""
    text = "\n".join(part for part in parts if isinstance(part, str))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
