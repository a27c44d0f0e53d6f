"""`crux codegen`."""

from pathlib import Path
from typing import Annotated

import typer

import crux
from crux.errors import InvalidInput, StorageError, shown
from crux.transports.cli.arguments import load


def codegen(
    app: Annotated[str, typer.Argument(help="Your functions, as module:app.")],
    out: Annotated[Path | None, typer.Option(help="The .ts file. Without it, prints.")] = None,
    schema: Annotated[
        list[str] | None, typer.Option(help="A type of documents to add, as module:Name.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and fail if the file is out of date.")
    ] = False,
) -> None:
    """Write TypeScript types for an app's functions and schemas."""
    from crux.transports.typescript import module_for

    if not isinstance(functions := load(app, "app"), crux.App):
        raise InvalidInput(f"{shown(app)} is no crux.App")
    if check and out is None:
        raise InvalidInput("--check compares a file, so it takes --out")
    text = module_for(functions, [load(reference, "") for reference in schema or ()])
    if out is None:
        return print(text, end="")
    try:
        old = out.read_text("utf-8-sig", "replace") if out.exists() else ""
        if old == text:
            return None
        if check:
            raise InvalidInput(f"{out} is out of date; run the same command without --check")
        if old and not old.startswith(text.partition("\n")[0]):
            raise InvalidInput(f"{out} was not written by this command, so it is left as it is")
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(text, "utf-8", newline="\n")
    except OSError as error:
        raise StorageError(f"cannot write {out}: {error.strerror}") from None
    return None
