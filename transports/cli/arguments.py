"""The arguments that commands share, and how their text is read."""

import os
import sys
from importlib import import_module
from typing import Annotated, Any

import msgspec
import typer

import crux
from crux import limits
from crux.errors import InvalidInput, LimitExceeded, shown
from crux.namespaces import Path

Store = Annotated[str, typer.Argument(help="A store's file, or a server's ws:// address.")]
ServerKey = Annotated[
    str | None, typer.Option("--key", help="The server's key. Better: set CRUX_KEY.")
]
NAMESPACE_HELP = 'A namespace, as user/kim or as a JSON array such as ["a/b"].'
Namespace = Annotated[str, typer.Option("--namespace", "-n", help=NAMESPACE_HELP)]
Filter = Annotated[str | None, typer.Option(help="Only what matches, such as '{\"done\": true}'.")]
Embed = Annotated[
    str | None,
    typer.Option(help="The embedder: local, local:FOLDER, openai:MODEL or module:function."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, as for a pipe.")]


def open_store(
    target: str,
    key: str | None,
    namespace: str = "",
    *,
    create: bool = False,
    embed: str | None = None,
) -> crux.CruxStore:
    path = parse_namespace(namespace)
    return crux.open(target, key=key, create=create, embed=load_embedder(embed)).namespace(*path)


def load(reference: str, default_name: str) -> Any:
    """What `module:name` names, with the module looked for in the current folder too."""
    module, _, name = reference.partition(":")
    module, name = module.removesuffix(".py").replace("/", "."), name or default_name
    sys.path.insert(0, os.getcwd())
    try:
        found = getattr(import_module(module or "?"), name, None)
    except ModuleNotFoundError as error:
        raise InvalidInput(f"cannot import {shown(module)} from {os.getcwd()}: {error}") from None
    if found is None:
        raise InvalidInput(f"{module} has nothing named {shown(name)}")
    return found


def load_embedder(reference: str | None) -> Any:
    if reference is None or reference.partition(":")[0] in ("local", "openai"):
        return reference
    return load(reference, "embed")


def parse_namespace(text: str) -> Path:
    if text.startswith("["):
        return parse_json(text, "the namespace", Path)  # type: ignore[no-any-return]
    return tuple(text.strip("/").split("/")) if text.strip("/") else ()


def parse_json(text: str | None, what: str, kind: Any = dict[str, Any]) -> Any:
    """JSON from an argument, or from standard input if that is "-"."""
    if text is None:
        return None
    try:
        if text == "-":
            raw = sys.stdin.buffer.read(limits.FRAME_BYTES + 1)
            if len(raw) > limits.FRAME_BYTES:
                raise LimitExceeded(f"{what} is larger than {limits.FRAME_BYTES:,} bytes")
            text = raw.decode("utf-8-sig")
        return msgspec.json.decode(text, type=kind)
    except RecursionError:
        raise LimitExceeded(f"{what} nests deeper than {limits.NESTING} levels") from None
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{what} is the wrong kind of JSON: {error}") from None
    except ValueError as error:
        raise InvalidInput(f"{what} is not JSON in UTF-8: {error}") from None
