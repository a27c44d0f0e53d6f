"""Turns a function's arguments into a prompt and a scope, and an answer into what it returns."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial, wraps
from typing import TYPE_CHECKING, Any, get_type_hints

import msgspec

from crux import InvalidInput, UsageError
from crux.blocks.cache.computing import as_json
from crux.blocks.ids import digest
from crux.errors import shown

if TYPE_CHECKING:
    from crux.blocks.cache.semantic_cache import SemanticCache

_SCOPE = ("user", "model", "system")


def decorate(
    cache: "SemanticCache",
    function: Callable[..., Any],
    prompt: str | None,
    ignore: Sequence[str],
    options: dict[str, Any],
) -> Callable[..., Any]:
    calls = _Calls(function, prompt, ignore)
    bound = inspect.ismethod(function) and not inspect.isclass(function.__self__)
    if (bound or function.__name__ == "<lambda>") and options["version"] is None:
        kind = "the methods of two objects" if bound else "lambdas"
        raise InvalidInput(f"{kind} have one name, and would share answers; give each a version=")

    def call(*args: Any, **kwargs: Any) -> Any:
        def compute() -> Any:
            return calls.checked(function(*args, **kwargs))

        asked = calls.asked(args, kwargs)
        return calls.typed(cache.get_or_compute(compute=compute, **asked, **options))

    async def acall(*args: Any, **kwargs: Any) -> Any:
        async def compute() -> Any:
            return calls.checked(await function(*args, **kwargs))

        asked = calls.asked(args, kwargs)
        return calls.typed(await cache.aget_or_compute(compute=compute, **asked, **options))

    return wraps(function)(acall if inspect.iscoroutinefunction(function) else call)


class _Calls:
    def __init__(
        self, function: Callable[..., Any], prompt: str | None, ignore: Sequence[str]
    ) -> None:
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            raise InvalidInput(f"cached() decorates a function, not {shown(function)}")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError("a generator cannot be cached; join its parts, and return them")
        self._function = function
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._signature = inspect.signature(function)
        names = list(self._signature.parameters)
        rest = [name for name in names if name not in (*ignore, *_SCOPE, "self", "cls")]
        self._prompt = prompt or next(iter(rest), "prompt")
        self._ignore = ignore
        captured = _captured(function)
        self._closure = {name: item for name, item in captured.items() if name not in ignore}
        self._keywords = next(
            (p.name for p in self._signature.parameters.values() if p.kind is p.VAR_KEYWORD), ""
        )
        named = self._prompt, *(name for name in ignore if name not in captured)
        if unknown := [name for name in named if name not in names]:
            raise InvalidInput(f"{function.__qualname__} has no parameter {shown(unknown[0])}")
        if "user" in ignore or self._prompt in ignore:
            raise InvalidInput("neither the prompt nor the user can be ignored")

    def asked(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        rest = {name: item for name, item in bound.arguments.items() if name not in self._ignore}
        asked = {"prompt": rest.pop(self._prompt)}
        # Wherever the user is named, the entry must be theirs, or erasing them would miss it.
        for named in rest, rest.get(self._keywords, {}):
            if named.get("user") is not None:
                asked["user"] = named.pop("user")
        asked |= {name: rest.pop(name) for name in _SCOPE if isinstance(rest.get(name), str)}
        for name, item in rest.items():
            try:
                as_json(item)
            except InvalidInput:
                raise InvalidInput(
                    f"{self._name} is cached by its arguments, but {name}={shown(item)} is not "
                    f"JSON; if it has no part in the answer, pass ignore=[{name!r}]"
                ) from None
        return asked | {"params": {self._name: [rest, self._closure]}}

    def checked(self, result: Any) -> Any:
        """Refuse now what every hit would fail on."""
        if self._returns is not Any:
            self.typed(as_json(result))
        return result

    def typed(self, answer: Any) -> Any:
        try:
            return self._convert(answer)
        except (msgspec.ValidationError, TypeError) as error:
            raise InvalidInput(
                f"an answer of {self._name} does not fit its return annotation: {error}. If that "
                "has changed, give cached() a new version"
            ) from None

    @cached_property
    def _convert(self) -> Callable[[Any], Any]:
        return partial(msgspec.convert, type=self._returns, str_keys=True, dec_hook=_model)

    @cached_property
    def _returns(self) -> Any:
        try:
            return get_type_hints(self._function).get("return", Any)
        except (NameError, AttributeError):  # it names what only a type checker imports
            return Any


def _captured(function: Callable[..., Any]) -> dict[str, str]:
    """The data that it closes over, as that is now. A factory's products differ only by it."""
    inner, found = inspect.unwrap(function), {}
    if inspect.isfunction(inner):
        for name, cell in zip(inner.__code__.co_freevars, inner.__closure__ or (), strict=True):
            with suppress(TypeError, ValueError, RecursionError):  # it is not data, or not yet set
                found[name] = digest(msgspec.to_builtins(cell.cell_contents, order="sorted"))
    return found


def _model(kind: Any, value: Any) -> Any:
    if not hasattr(kind, "model_validate_json"):
        raise TypeError(f"{kind!r} cannot be read from JSON")
    return kind.model_validate_json(msgspec.json.encode(value))
