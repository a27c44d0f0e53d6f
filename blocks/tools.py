"""A tool is described once, by a function. Every framework's form of it is a view of this."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import msgspec
from annotated_types import Interval

from crux import InvalidInput, UsageError
from crux.errors import shown
from crux.twins import finish, threaded
from crux.values import decode_object, encode_object

if TYPE_CHECKING:
    import pydantic

Few: TypeAlias = Annotated[int, Interval(ge=1, le=50)]  # the results that a model may ask for
Effect: TypeAlias = Literal["read", "write", "destroy"]

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what OpenAI's and Anthropic's APIs both accept
_models: "dict[object, type[pydantic.BaseModel]]" = {}


@dataclass(frozen=True)
class Tool:
    """Make one with `tool`. `call` checks a model's arguments, and gives a result that is JSON."""

    name: str
    description: str
    function: Callable[..., Any]
    effect: Effect

    @cached_property
    def arguments(self) -> "type[pydantic.BaseModel]":
        from crux import signatures

        # Blocks make their tools afresh for each caller, and a model takes a millisecond to build.
        try:
            key: object = self.function.__code__, repr(inspect.signature(self.function))
            key = key, *self.function.__annotations__.values()
            if key not in _models:
                _models[key] = signatures.model_of(self.function.__name__, self.function)
            return _models[key]
        except (AttributeError, TypeError):  # no plain function, or an annotation has no hash
            return signatures.model_of(self.name, self.function)

    @property
    def schema(self) -> dict[str, Any]:
        """The arguments, as JSON Schema."""
        return decode_object(_schema_of(self.arguments))

    def call(self, arguments: Mapping[str, Any] | str | None = None) -> Any:
        """`arguments` is an object, or its JSON. Raises InvalidInput, naming any that are wrong."""
        from crux import signatures

        encoded: str | bytes = arguments or "{}"  # type: ignore[assignment]
        if not isinstance(encoded, str):
            encoded = encode_object(arguments, "arguments")
        result = self.function(**signatures.arguments_in(encoded, self.arguments, self.name))
        result = finish(result) if inspect.isawaitable(result) else result
        return decode_object(msgspec.json.encode(result, enc_hook=_dump))

    def of(self, block_id: str) -> "Tool":
        """The same tool under a name of its own, for one of several blocks of a kind."""
        name = f"{self.name}_{block_id}"
        if not _NAME.fullmatch(name):
            plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
            name = f"{plain[:55]}_{sha256(block_id.encode()).hexdigest()[:8]}"
        return replace(self, name=name, description=f"{self.description} (In {block_id!r}.)")

    acall = threaded(call)


def tool(function: Callable[..., Any], effect: Effect = "read") -> Tool:
    """A function's name, docstring and annotated parameters are all that a model is told."""
    name = getattr(function, "__name__", "")
    if not _NAME.fullmatch(name) or not function.__doc__:
        raise UsageError(f"a tool is a function with a name and a docstring, not {shown(function)}")
    if effect not in ("read", "write", "destroy"):
        raise InvalidInput(f"effect is 'read', 'write' or 'destroy', not {shown(effect)}")
    return Tool(name, " ".join(function.__doc__.split()), function, effect)


@lru_cache(maxsize=1024)
def _schema_of(model: "type[pydantic.BaseModel]") -> bytes:
    """Encoded, so that each caller gets a copy. Tools are often made anew for every run."""
    return msgspec.json.encode(model.model_json_schema())


def _dump(item: object) -> Any:
    return decode_object(encode_object(item, "result"))
