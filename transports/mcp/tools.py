"""A block's tool as MCP has it: its description, its result and its failure."""

from contextlib import suppress
from typing import Any

import msgspec
from mcp import types

from crux.blocks import Tool
from crux.errors import (
    Conflict,
    NotFound,
    OutcomeUnknown,
    PermissionDenied,
    Unauthenticated,
    Unavailable,
    shown,
)
from crux.transports.mcp.budget import Place, fit, text_of
from crux.transports.mcp.seat import Seat
from crux.transports.server.functions import fault

_MESSAGE_CHARACTERS = 1000

# An error's own message names the cause. This adds what a model should do next; the first counts.
_ADVICE = {
    Unauthenticated: "Do not try again; tell the user that Crux needs a new key.",
    PermissionDenied: "Trying again will not help.",
    NotFound: "Search or list to see what there is.",
    Conflict: "Read it again before you decide what to change.",
    OutcomeUnknown: "Check whether it took effect before you repeat it.",
    Unavailable: "Nothing was changed, and you may try again shortly.",
}


def described(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        title=tool.name.replace("_", " ").capitalize(),
        description=tool.description,
        input_schema=tool.schema,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.effect == "read",
            destructive_hint=tool.effect == "destroy",
            idempotent_hint=tool.effect == "read",
            open_world_hint=False,
        ),
    )


def call(seat: Seat, name: str, given: dict[str, Any]) -> types.CallToolResult:
    if (tool := seat.tools.get(name)) is None:
        offered = ", ".join(seat.tools) or "none"
        return _failure(NotFound.code, f"There is no tool {shown(name)}. Yours are: {offered}.")
    budget, arguments, place = seat.settings.max_tokens, _as_meant(tool, given), None
    takes = {field.alias: field.default for field in tool.arguments.model_fields.values()}
    if "cursor" in takes:
        place = Place.at(arguments.get("cursor"))
        arguments["cursor"] = place.cursor
    # A tool with a budget of its own knows best what to leave out.
    if "max_tokens" in takes and type(asked := (takes | arguments)["max_tokens"]) is int:
        arguments["max_tokens"] = min(asked, budget)
    result = tool.call(arguments)
    fitted = fit(place.rest_of(result) if place else result, budget, place)
    texts = [text_of(fitted.result), *filter(None, [fitted.omitted])]
    return types.CallToolResult(
        content=[types.TextContent(text=text) for text in texts],
        structured_content=fitted.as_object(),
    )


def _as_meant(tool: Tool, given: dict[str, Any]) -> dict[str, Any]:
    """Hosts and models fill in what is optional with null or "", and send a list as its JSON."""
    schema, arguments = tool.schema, dict(given)
    for name in given.keys() & schema["properties"].keys():
        value, wanted = given[name], schema["properties"][name]
        # To a tool that writes, "" may be what is to be written.
        if value is None or (value == "" and tool.effect == "read"):
            if name not in schema.get("required", ()):
                del arguments[name]
        elif isinstance(value, str):
            kinds = {each.get("type") for each in wanted.get("anyOf", [wanted])} - {"null"}
            if kinds <= {"array", "object"}:
                with suppress(ValueError, RecursionError):  # then the tool says what it takes
                    arguments[name] = msgspec.json.decode(value, type=list[Any] | dict[str, Any])
    return arguments


def failed(name: str, error: Exception) -> types.CallToolResult:
    """A result, since a host shows its model no protocol error."""
    told = fault(error, name)
    advice = next((text for kind, text in _ADVICE.items() if isinstance(error, kind)), "")
    return _failure(told.code, f"{told.message[:_MESSAGE_CHARACTERS]}. {advice}".rstrip())


def _failure(code: str, message: str) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=message)],
        structured_content={"error": {"code": code, "message": message}},
        is_error=True,
    )
