"""Users' own types: pydantic models, dataclasses, TypedDicts and msgspec Structs."""

import dataclasses
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Protocol

import msgspec

from crux.errors import InvalidInput, shown


class Schema(Protocol):
    name: str
    stored_names: dict[str, str]  # for each name that a top-level field goes by

    def dump(self, instance: Any) -> Any:
        """An instance as JSON-like builtins."""

    def soften(self, value: Any) -> Any:
        """A mapping whose dates, ids and the like are JSON, as `load` reads them."""

    def load(self, value: Any) -> Any:
        """A checked instance, from plain JSON."""


def is_model(item: object) -> bool:
    kind = type(item)
    return (
        isinstance(item, msgspec.Struct)
        or dataclasses.is_dataclass(kind)
        or hasattr(kind, "__pydantic_serializer__")
    )


def _build(kind: Any) -> Schema:
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return _StructSchema(kind)
    return _PydanticSchema(kind)


_built: Callable[[Any], Schema] = lru_cache(maxsize=1024)(_build)


def schema_for(kind: Any) -> Schema:
    try:
        return _built(kind)
    except (TypeError, SyntaxError, NameError) as error:
        raise InvalidInput(f"{shown(kind)} cannot serve as a schema: {error}") from None


def describe(error: Any) -> str:
    """A pydantic ValidationError in one line, field by field, without the values."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc'])) or 'the whole'}: {fault['msg']}"
        for fault in error.errors()[:10]
    )


class _StructSchema:
    def __init__(self, kind: type) -> None:
        self.name = kind.__name__
        self.stored_names = {f.name: f.encode_name for f in msgspec.structs.fields(kind)}
        self._decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(kind)

    def dump(self, instance: Any) -> Any:
        try:
            return msgspec.to_builtins(instance, str_keys=True)
        except (TypeError, ValueError, RecursionError) as error:
            raise InvalidInput(f"a {self.name} cannot be stored: {error}") from None

    def soften(self, value: Any) -> Any:
        return self.dump(value) if isinstance(value, dict) else value

    def load(self, value: Any) -> Any:
        try:
            return self._decoder.decode(msgspec.json.encode(value))
        except msgspec.ValidationError as error:
            raise InvalidInput(f"not a valid {self.name}: {error}") from None


class _PydanticSchema:
    def __init__(self, kind: Any) -> None:
        import pydantic

        self.name = getattr(kind, "__name__", str(kind))
        self._secrets = (pydantic.Secret, pydantic.SecretStr, pydantic.SecretBytes)
        try:
            self._adapter = pydantic.TypeAdapter(kind)
        except pydantic.PydanticUserError as error:
            raise InvalidInput(f"{shown(kind)} cannot serve as a schema: {error}") from None
        core: Any = self._adapter.core_schema
        # A field that is written under an alias that it is not read from would come back empty.
        self._by_alias = not _has_one_way_alias(core)
        self.stored_names: dict[str, str] = {}
        for name, field in _top_fields(core).items():
            stored = field.get("serialization_alias", name) if self._by_alias else name
            names = name, field.get("validation_alias")
            self.stored_names |= {each: stored for each in names if isinstance(each, str)}

    def dump(self, instance: Any) -> Any:
        dump = self._adapter.dump_python
        try:
            self._refuse_losses(dump(instance, round_trip=True, warnings=False), self.name)
            return dump(
                instance, mode="json", by_alias=self._by_alias, round_trip=True, warnings=False
            )
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"a {self.name} cannot be stored: {error}") from None

    def soften(self, value: Any) -> Any:
        return schema_for(dict[str, Any]).dump(value) if isinstance(value, dict) else value

    def load(self, value: Any) -> Any:
        try:
            # As JSON, so that a strict model reads back the text that its dates were stored as.
            return self._adapter.validate_json(msgspec.json.encode(value), by_name=True)
        except ValueError as error:
            raise InvalidInput(f"not a valid {self.name}: {describe(error)}") from None

    def _refuse_losses(self, item: Any, where: str) -> None:
        """Pydantic's JSON mode would turn NaN into null and a secret into asterisks."""
        if isinstance(item, dict):
            for name, member in item.items():
                self._refuse_losses(member, f"{where}.{name}")
        elif isinstance(item, list | tuple | set | frozenset):
            for member in item:
                self._refuse_losses(member, where)
        elif isinstance(item, float) and not math.isfinite(item):
            raise InvalidInput(f"{where} is {item}, which JSON cannot hold; use None or a string")
        elif isinstance(item, self._secrets):
            raise InvalidInput(f"{where} is a secret, which would be stored as asterisks")


def _has_one_way_alias(node: Any) -> bool:
    """Searches a pydantic core schema."""
    if isinstance(node, list):
        return any(map(_has_one_way_alias, node))
    if not isinstance(node, dict):
        return False
    written = node.get("serialization_alias")
    if isinstance(written, str) and written != node.get("validation_alias"):
        return True
    return any(map(_has_one_way_alias, node.values()))


def _top_fields(node: Any) -> dict[str, Any]:
    """The fields of a pydantic core schema, from beneath its validators and references."""
    definitions = {each["ref"]: each for each in node.get("definitions", ())}
    while inner := node.get("schema") or definitions.get(node.get("schema_ref")):
        node = inner
    fields = node.get("fields", {})
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}
