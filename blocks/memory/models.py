"""Language models: any function from chat messages to text, and one for OpenAI's API."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import msgspec

from crux import InvalidInput, ModelFailed
from crux.blocks import checks
from crux.embedding.openai import Endpoint
from crux.errors import shown
from crux.twins import finish

T = TypeVar("T")

Message: TypeAlias = dict[str, Any]

# Takes a list of {"role", "content"}, gives text, and may be async. If it has a parameter called
# `schema`, it is given the JSON Schema of the answer where that must be JSON.
Model: TypeAlias = Callable[..., Any]


class OpenAIModel:
    """A chat model at any endpoint that speaks OpenAI's API. `options` go into each request.

    `client` is an `OpenAI` or an `AsyncOpenAI`; by default the SDK's variables make one. Pass
    `structured=False` for an endpoint that refuses a JSON Schema as its response format.
    """

    def __init__(
        self, model: str, *, client: Any = None, structured: bool = True, **options: Any
    ) -> None:
        self._options = {"model": checks.text(model, "the model's name"), **options}
        self._endpoint = Endpoint(client, ModelFailed)
        self._structured = structured

    def __call__(self, messages: list[Message], schema: dict[str, Any] | None = None) -> str:
        options = {**self._options, "messages": messages}
        if schema and self._structured:
            wanted = {"name": "answer", "strict": True, "schema": schema}
            options["response_format"] = {"type": "json_schema", "json_schema": wanted}
        choice = self._endpoint.ask(lambda c: c.chat.completions.create(**options)).choices[0]
        if choice.finish_reason == "length":
            raise ModelFailed("the model's answer was cut off at its token limit")
        if choice.message.content is None:
            raise ModelFailed(f"the model gave no text: {choice.message.refusal or 'no reason'}")
        return str(choice.message.content)


def checked(model: Model | None) -> Model | None:
    if model is not None and not callable(model):
        raise InvalidInput(
            f"model is a function from messages to text, or OpenAIModel(name), not {shown(model)}"
        )
    return model


def chat(instructions: str, *turns: str) -> list[Message]:
    """`turns` are the user's and the model's by turns: examples first, and the question last."""
    roles = "user", "assistant"
    said = [{"role": roles[at % 2], "content": turn} for at, turn in enumerate(turns)]
    return [{"role": "system", "content": instructions}, *said]


def ask(model: Model, messages: list[Message], schema: dict[str, Any] | None = None) -> str:
    options = {}
    with suppress(TypeError, ValueError):  # it has no signature to read
        if schema and "schema" in inspect.signature(model).parameters:
            options["schema"] = schema
    try:
        answer = model(messages, **options)
        answer = finish(answer) if inspect.isawaitable(answer) else answer
    except ModelFailed:
        raise
    except Exception as error:
        raise ModelFailed(f"the model raised {type(error).__name__}: {error}") from error
    if not isinstance(answer, str) or not answer.strip():
        raise ModelFailed(f"the model must answer with text, not {shown(answer)}")
    return answer.rpartition("</think>")[2].strip()


def ask_for(kind: type[T], model: Model, messages: list[Message], schema: dict[str, Any]) -> T:
    """The JSON object in a model's answer, which may come with a code fence or a remark."""
    answer = ask(model, messages, schema)
    try:
        found, _ = json.JSONDecoder().raw_decode(answer, answer.index("{"))
        return msgspec.convert(found, kind, strict=False)
    except (ValueError, RecursionError) as error:
        raise ModelFailed(f"the model's answer is not the JSON asked for: {error}") from None


def object_of(**properties: Any) -> dict[str, Any]:
    """A JSON Schema as OpenAI's strict mode wants it: every property required, and no others."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
