"""An app's functions and schemas as TypeScript: arguments as they are taken, results as sent."""

import inspect
import json
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, get_origin

import msgspec
import pydantic
from msgspec import inspect as kinds
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode

from crux.errors import InvalidInput, shown
from crux.transports.app import App

Json = dict[str, Any]

_HEAD = '// Written by `crux codegen`. Do not edit.\n\nimport type { Named } from "crux-store";'
_PLAIN = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean"}
_TAKEN = "Named", "Record", "Array", "api"
_TEXTS = (
    *(kinds.StrType, kinds.BytesType, kinds.ByteArrayType, kinds.MemoryViewType, kinds.UUIDType),
    *(kinds.DateTimeType, kinds.DateType, kinds.TimeType, kinds.TimeDeltaType, kinds.DecimalType),
)
_RECORDS = kinds.StructType, kinds.DataclassType, kinds.TypedDictType, kinds.NamedTupleType


def module_for(app: App, schemas: Iterable[Any] = ()) -> str:
    """A module with the type of each schema, and `api`, which has the functions' typed names."""
    functions = sorted(app.functions.values(), key=lambda function: function.name)
    declared = [options.get("schema") for _, options in app.blocks.values()]
    types = _Types()
    arguments = [types.of_pydantic(function.model, "validation") for function in functions]
    results = [types.of_result(f.hints.get("return", Any), f.name) for f in functions]
    for schema in filter(None, [*declared, *schemas]):
        types.of_result(schema, shown(schema))
    types.finish()
    entries = []
    for function, given, result in zip(functions, arguments, results, strict=True):
        name = json.dumps(function.name)
        named = f'Named<{types.inline(given, "  ")}, {types.text(result, "  ")}, "{function.kind}">'
        comment = _comment(inspect.getdoc(function.function), "  ")
        entries.append(f"{comment}  {_key(function.name)}: {name} as {named},\n")
    api = f"export const api = {{\n{''.join(entries)}}};\n"
    return "\n\n".join([_HEAD, *types.declarations(), api])


class _Generator(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """A model is always sent with its defaults."""
        sent = self.mode == "serialization" and field["type"] != "typed-dict-field"
        return sent or super().field_is_required(field, total)

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Json:
        return {}


class _Types:
    """Gathers JSON Schemas: pydantic's for its models, and for the rest what msgspec would send."""

    def __init__(self) -> None:
        self._models: list[tuple[Json, JsonSchemaMode, Any]] = []
        self._records: dict[Any, str] = {}
        self._definitions: Json = {}
        self._names: dict[str, str] = {}

    def of_pydantic(self, model: Any, mode: JsonSchemaMode) -> Json:
        """Empty until `finish`, since pydantic must see all its models at once to name them."""
        schema: Json = {}
        self._models.append((schema, mode, pydantic.TypeAdapter(model).core_schema))
        return schema

    def of_result(self, hint: Any, of: str) -> Json:
        try:
            return self._sent(kinds.type_info(hint))
        except (TypeError, NameError) as error:
            raise InvalidInput(f"cannot describe the type of {of}: {error}") from None

    def finish(self) -> None:
        inputs = [(at, mode, core) for at, (_, mode, core) in enumerate(self._models)]
        found, definitions = _Generator(ref_template="{model}").generate_definitions(inputs)
        for (at, _), schema in found.items():
            self._models[at][0].update(schema)
        self._definitions.update(definitions.items())

    def inline(self, reference: Json, indent: str) -> str:
        return self.text(self._definitions.pop(reference["$ref"]), indent)

    def declarations(self) -> list[str]:
        """Call it last: every definition that has not been inlined."""
        found = []
        for reference, schema in self._definitions.items():
            name, body = self._name(reference), self.text(schema, "")
            found.append(
                (name, f"{_comment(schema.get('description'), '')}export type {name} = {body};")
            )
        return [text for _, text in sorted(found)]

    def text(self, schema: Json | bool, indent: str) -> str:
        if not isinstance(schema, dict):
            return "unknown" if schema else "never"
        text: Callable[[Json | bool], str] = partial(self.text, indent=indent)
        if "$ref" in schema:
            return self._name(schema["$ref"])
        if "const" in schema or "enum" in schema:
            return _union(map(json.dumps, schema.get("enum", [schema.get("const")])))
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return _union(map(text, options))
        match schema.get("type"):
            case list(types):
                return _union(text({**schema, "type": each}) for each in types)
            case "array" if "prefixItems" in schema:
                return f"[{', '.join(map(text, schema['prefixItems']))}]"
            case "array":
                item = text(schema.get("items", True))
                return f"{item}[]" if item.isidentifier() else f"Array<{item}>"
            case "object":
                return self._object(schema, indent)
            case kind:
                return "null" if kind == "null" else _PLAIN.get(kind, "unknown")  # type: ignore[arg-type]

    def _object(self, schema: Json, indent: str) -> str:
        fields, others = schema.get("properties"), schema.get("additionalProperties")
        if not fields:
            # An index signature, since a type may refer to itself in one but not in a Record.
            return f"{{ [key: string]: {self.text(True if others is None else others, indent)} }}"
        inner, lines = indent + "  ", []
        for name, field in fields.items():
            key = _key(name) + ("" if name in schema.get("required", ()) else "?")
            comment = _comment(field.get("description"), inner)
            lines.append(f"{comment}{inner}{key}: {self.text(field, inner)};\n")
        lines += [f"{inner}[key: string]: unknown;\n"] * bool(others)
        return f"{{\n{''.join(lines)}{indent}}}"

    def _name(self, reference: str) -> str:
        if reference not in self._names:
            stem = re.sub(r"\W", "", reference.removesuffix("-Output").partition(" ")[0])
            stem = name = stem[:1].upper() + stem[1:]  # and so no keyword
            number = 1
            while name in _TAKEN or name in self._names.values():
                name = f"{stem}{(number := number + 1)}"
            self._names[reference] = name
        return self._names[reference]

    def _sent(self, kind: Any) -> Json:
        match kind:
            case kinds.Metadata():
                return self._sent(kind.type)
            case kinds.NoneType():
                return {"type": "null"}
            case kinds.BoolType():
                return {"type": "boolean"}
            case kinds.IntType() | kinds.FloatType():
                return {"type": "number"}
            case kinds.LiteralType():
                return {"enum": kind.values}
            case kinds.EnumType():
                return {"enum": [member.value for member in kind.cls]}
            case kinds.UnionType():
                return {"anyOf": list(map(self._sent, kind.types))}
            case kinds.CollectionType():
                return {"type": "array", "items": self._sent(kind.item_type)}
            case kinds.TupleType():
                return {"type": "array", "prefixItems": list(map(self._sent, kind.item_types))}
            case kinds.DictType():
                return {"type": "object", "additionalProperties": self._sent(kind.value_type)}
            case kinds.CustomType() if hasattr(kind.cls, "__pydantic_serializer__"):
                return self.of_pydantic(kind.cls, "serialization")
        if isinstance(kind, _RECORDS):
            return self._record(kind)
        return {"type": "string"} if isinstance(kind, _TEXTS) else {}

    def _record(self, kind: Any) -> Json:
        if kind.cls not in self._records:
            name = kind.cls.__name__ + "".join(
                getattr(each, "__name__", "") for each in getattr(kind.cls, "__args__", ())
            )
            reference = self._records[kind.cls] = f"{name} {len(self._records)}"
            self._definitions[reference] = self._fields(kind)
        return {"$ref": self._records[kind.cls]}

    def _fields(self, kind: Any) -> Json:
        tag = {kind.tag_field: {"const": kind.tag}} if getattr(kind, "tag_field", None) else {}
        fields = tag | {field.encode_name: self._sent(field.type) for field in kind.fields}
        if isinstance(kind, kinds.NamedTupleType) or getattr(kind, "array_like", False):
            return {"type": "array", "prefixItems": list(fields.values())}
        config = getattr(get_origin(kind.cls) or kind.cls, "__struct_config__", None)
        sparse = isinstance(kind, kinds.TypedDictType) or (config and config.omit_defaults)
        absent = {
            field.encode_name
            for field in kind.fields
            if not field.required and (sparse or field.default is msgspec.UNSET)
        }
        return {"type": "object", "properties": fields, "required": fields.keys() - absent}


def _union(options: Iterable[str]) -> str:
    return " | ".join(dict.fromkeys(options)) or "never"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else json.dumps(name)


def _comment(text: str | None, indent: str) -> str:
    summary = " ".join((text or "").partition("\n\n")[0].split()).replace("*/", "*\\/")
    return f"{indent}/** {summary} */\n" if summary else ""
