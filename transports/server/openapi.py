"""The OpenAPI description of the HTTP interface, made from the types that check the calls."""

import inspect
from importlib.metadata import version
from typing import Any

import msgspec
import pydantic

from crux.documents import Blob
from crux.namespaces import Path
from crux.transports.app import NamedFunction
from crux.transports.protocol.messages import Fault
from crux.transports.server import blocks
from crux.transports.server.functions import BUILT_IN
from crux.transports.server.spaces import SpaceFunction
from crux.writes import Write

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"


class Refusal(msgspec.Struct):
    error: Fault


def describe(named: list[NamedFunction], of_spaces: list[SpaceFunction], base: str) -> Json:
    """The built-in functions and these named ones, as served under the path `base`."""
    kinds = list(BUILT_IN.values())
    types = [Refusal, Path, Blob, *kinds, *(kind.returns for kind in kinds)]
    others = [(f.name, f.method, f.parameters, f.returns) for f in blocks.functions({}).values()]
    others += [(f.name, f.operation.method, f.parameters, f.operation.returns) for f in of_spaces]
    types += [kind for each in others for kind in each[2:]]
    (refusal, path, blob, *schemas), components = msgspec.json.schema_components(
        types, ref_template=_REFERENCE
    )
    paths: Json = {}
    for kind, arguments, result in zip(kinds, schemas, schemas[len(kinds) :], strict=False):
        arguments = dict(components[arguments["$ref"].rpartition("/")[2]])
        arguments["properties"] = {"namespace": path, **arguments["properties"]}
        if issubclass(kind, Write):  # the tag is needed only to tell a batch's writes apart
            del arguments["properties"]["op"]
            arguments["required"] = [name for name in arguments["required"] if name != "op"]
        paths[f"/call/{kind.name}"] = _operation(kind.name, kind, arguments, result, refusal)
    described = iter(schemas[2 * len(kinds) :])
    for (name, method, *_), arguments, result in zip(others, described, described, strict=True):
        paths[f"/call/{name}"] = _operation(name, method, arguments, result, refusal)
    for function in named:
        arguments = _schema(function.model, "validation", components)
        result = _schema(function.hints.get("return", Any), "serialization", components)
        paths[f"/call/{function.name}"] = _operation(
            function.name, function.function, arguments, result, refusal
        )
    paths |= _blob_paths(path, blob, refusal)
    paths["/health"] = {
        "get": {
            "operationId": "health",
            "security": [],
            "responses": {
                "200": _content("The store can be read", {"type": "object"}),
                "503": _content("It cannot, or the server is stopping", refusal),
            },
        }
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Crux", "version": version("crux-store")},
        "servers": [{"url": base or "/"}],
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(name: str, documented: object, arguments: Json, result: Json, refusal: Json) -> Json:
    once = {
        "name": "Idempotency-Key",
        "in": "header",
        "description": "Makes a write that is sent again apply once.",
        "schema": {"type": "string"},
    }
    return {
        "post": {
            "operationId": name,
            "description": inspect.getdoc(documented) or "",
            "parameters": [once],
            "requestBody": _content("The arguments", arguments),
            "responses": {
                "200": _content("The result", result),
                "default": _content("An error", refusal),
            },
        }
    }


def _blob_paths(path: Json, blob: Json, refusal: Json) -> Json:
    raw = {"description": "The bytes", "content": {"application/octet-stream": {}}}
    namespace = {"name": "namespace", "in": "query", **_content("Its segments", path)}
    id = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
    window = {"name": "Range", "in": "header", "schema": {"type": "string"}}
    error = _content("An error", refusal)
    put = {
        "operationId": "blobs.put",
        "parameters": [namespace],
        "requestBody": raw,
        "responses": {"200": _content("The blob, for a write's `blobs`", blob), "default": error},
    }
    get = {
        "operationId": "blobs.get",
        "parameters": [id, namespace, window],
        "responses": {"200": raw, "206": raw, "default": error},
    }
    return {"/blobs": {"post": put}, "/blobs/{id}": {"get": get}}


def _content(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _schema(kind: Any, mode: pydantic.json_schema.JsonSchemaMode, components: Json) -> Json:
    prefix = "app." if mode == "validation" else "app.result."
    try:
        schema = pydantic.TypeAdapter(kind).json_schema(
            mode=mode, ref_template=_REFERENCE.format(name=prefix + "{model}")
        )
    except pydantic.PydanticUserError:  # not a type that pydantic knows, such as Page
        return {}
    components |= {prefix + name: part for name, part in schema.pop("$defs", {}).items()}
    return schema
