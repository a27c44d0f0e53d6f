"""The `crux` command."""

import sys
from typing import Annotated

import typer

from crux.errors import CruxError
from crux.transports.cli import (
    codegen,
    data,
    demo,
    dev,
    documents,
    keys,
    mcp,
    search,
    serve,
    spaces,
)
from crux.transports.cli.output import harmless

app = typer.Typer(
    help="Crux: a reactive document store for AI agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("get")(documents.get)
app.command("set")(documents.set_)
app.command("list")(documents.list_)
app.command("delete")(documents.delete)
app.command("watch")(documents.watch)
app.command("search")(search.search)
app.command("reembed")(search.reembed)
app.command("export")(data.export)
app.command("import")(data.import_)
app.command("backup")(data.backup)
app.command("check")(data.check)
app.command("call")(documents.call)
app.command("serve")(serve.serve)
app.command("mcp")(mcp.mcp)
app.command("codegen")(codegen.codegen)
app.command("dev")(dev.dev)
app.command("demo")(demo.demo)
app.add_typer(keys.app, name="keys")
app.add_typer(spaces.app, name="spaces")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"crux {version('crux-store')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="crux")
    except CruxError as error:
        sys.exit(f"crux: {harmless(str(error))}")
