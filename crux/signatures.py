"""A function's parameters as a pydantic model, for callers who send their arguments as JSON."""

import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

import pydantic

from crux.errors import InvalidInput
from crux.schemas import describe

_BY_NAME = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


def all_named(parameters: list[inspect.Parameter]) -> bool:
    return all(parameter.kind in _BY_NAME for parameter in parameters)


def model_of(name: str, function: Callable[..., Any], skip: int = 0) -> type[pydantic.BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    # Fields go by alias, since an argument may be called `json` or `model_config`.
    fields: dict[str, Any] = {
        f"field_{at}": (
            hints.get(p.name, Any),
            pydantic.Field(
                alias=p.name, **({} if p.default is p.empty else {"default": p.default})
            ),
        )
        for at, p in enumerate(parameters_of(function)[skip:])
    }
    config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
    return pydantic.create_model(f"{name}_args", __config__=config, **fields)


def arguments_in(
    encoded: str | bytes, model: type[pydantic.BaseModel], name: str
) -> dict[str, Any]:
    try:
        values = model.model_validate_json(encoded).__dict__.values()
    except pydantic.ValidationError as error:
        raise InvalidInput(f"bad arguments to {name}: {describe(error)}") from None
    names = [field.alias or "" for field in model.model_fields.values()]
    return dict(zip(names, values, strict=True))
