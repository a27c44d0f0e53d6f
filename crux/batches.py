"""From the arguments of `set_many` and its kin to write records."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from crux.errors import InvalidInput, shown
from crux.requests import check_batch
from crux.schemas import Schema

PerKey: TypeAlias = Mapping[str, Any] | Iterable[Any]


def of(
    write: Callable[..., Any],
    values: Mapping[str, Any],
    texts: PerKey | None,
    vectors: PerKey | None,
    schema: Schema | None,
    *options: object,
) -> list[Any]:
    if not isinstance(values, Mapping):
        raise InvalidInput(f"expected a mapping from keys to values, not {shown(values)}")
    check_batch(values)
    if schema:
        values = {key: schema.soften(value) for key, value in values.items()}
    plain = texts is None and vectors is None
    text_of, vector_of = _by_key(texts, values, "texts"), _by_key(vectors, values, "vectors")
    key = ""
    try:
        if plain:
            return [write((key := name), value, *options) for name, value in values.items()]
        return [
            write(
                (key := name), value, *options, text=text_of.get(name), vector=vector_of.get(name)
            )
            for name, value in values.items()
        ]
    except InvalidInput as error:
        raise type(error)(f"at the key {shown(key)}: {error}") from None


def _by_key(given: PerKey | None, values: Mapping[str, Any], what: str) -> Mapping[str, Any]:
    if given is None:
        return {}
    if isinstance(given, Mapping):
        if strays := [key for key in given if key not in values]:
            raise InvalidInput(f"{what} has the key {shown(strays[0])}, which has no value")
        return given
    if (
        isinstance(given, str | bytes)
        or not isinstance(given, Iterable)
        or getattr(given, "ndim", 1) == 0
    ):
        raise InvalidInput(f"{what} must be a mapping by key or a list, not {shown(given)}")
    if len(items := list(given)) != len(values):
        raise InvalidInput(f"there are {len(values):,} values but {len(items):,} {what}")
    return dict(zip(values, items, strict=True))
