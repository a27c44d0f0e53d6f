"""Tools for the OpenAI and Anthropic APIs: their schemas, and the answers to a model's calls.

It imports neither SDK, and takes their objects or the same as dicts.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from crux import InvalidInput
from crux.blocks.tools import Tool
from crux.errors import shown
from crux.transports.frameworks import calls
from crux.transports.frameworks.calls import Reply, Source
from crux.twins import in_thread

# Anthropic's reasons for stopping, perhaps in the middle of a call.
_CUT_OFF = "max_tokens", "model_context_window_exceeded", "refusal", "schema_enforcement_failed"


class _Tools(ABC):
    def __init__(self, *sources: Source) -> None:
        """Takes blocks, spaces, a Memory, tools, and lists of tools."""
        self._tools = calls.tools_in(sources)
        self.schemas: list[Any] = list(map(self._schema, self._tools.values()))

    @abstractmethod
    def answer(self, response: Any) -> list[Any]:
        """Run the response's calls in order, and give what to append to the conversation after it.

        That is empty if it called nothing.
        """

    async def aanswer(self, response: Any) -> list[Any]:
        return await in_thread(self.answer, response)

    @abstractmethod
    def _schema(self, tool: Tool) -> dict[str, Any]: ...

    def _reply(self, name: str, arguments: Any) -> Reply:
        if name not in self._tools:
            return calls.failure(f"there is no tool {shown(name)}; use {', '.join(self._tools)}")
        return calls.reply(self._tools[name], arguments)


class OpenAIChatTools(_Tools):
    """For `chat.completions.create`. `answer` takes the completion, or one of its messages."""

    def answer(self, response: Any) -> list[Any]:
        if choices := _field(response, "choices"):
            response = _field(choices[0], "message")
        _expect(response, "a chat completion or its message", "role", "tool_calls")
        answers = []
        for call in _field(response, "tool_calls") or ():
            if function := _field(call, "function"):
                text, _ = self._reply(_field(function, "name"), _field(function, "arguments"))
                answers.append(
                    {"role": "tool", "tool_call_id": _field(call, "id"), "content": text}
                )
        return answers

    def _schema(self, tool: Tool) -> dict[str, Any]:
        return {"type": "function", "function": _described(tool, "parameters")}


class OpenAIResponsesTools(_Tools):
    """For `responses.create`."""

    def answer(self, response: Any) -> list[Any]:
        _expect(response, "a response of the Responses API", "output")
        return [
            {
                "type": "function_call_output",
                "call_id": _field(call, "call_id"),
                "output": self._reply(_field(call, "name"), _field(call, "arguments")).text,
            }
            for call in _field(response, "output")
            if _field(call, "type") == "function_call"
        ]

    def _schema(self, tool: Tool) -> dict[str, Any]:
        # This API is strict unless told, and would make every optional argument a required one.
        return {"type": "function", **_described(tool, "parameters"), "strict": False}


class AnthropicTools(_Tools):
    """For `messages.create`."""

    def answer(self, response: Any) -> list[Any]:
        _expect(response, "a message of Anthropic's API", "content")
        blocks, results = _field(response, "content"), []
        for block in blocks:
            if _field(block, "type") != "tool_use":
                continue
            if block is blocks[-1] and _field(response, "stop_reason") in _CUT_OFF:
                # Its input is still an object, and may pass for a whole one.
                text, failed = calls.failure(
                    "the call was cut off, and not run; send a shorter one"
                )
            else:
                text, failed = self._reply(_field(block, "name"), _field(block, "input"))
            result = {"type": "tool_result", "tool_use_id": _field(block, "id"), "content": text}
            results.append({**result, "is_error": failed})
        return [{"role": "user", "content": results}] if results else []

    def _schema(self, tool: Tool) -> dict[str, Any]:
        return _described(tool, "input_schema")


def _described(tool: Tool, arguments: str) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, arguments: tool.schema}


def _expect(response: Any, kind: str, *fields: str) -> None:
    """Or another API's response, a stream or a coroutine would seem to have called nothing."""
    if all(_field(response, name) is None for name in fields):
        raise InvalidInput(f"answer takes {kind}, whole, and not {shown(response)}")


def _field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)
