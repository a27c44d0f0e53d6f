"""`crux export`, `crux import`, `crux backup` and `crux check`."""

import os
import sys
from contextlib import AbstractContextManager, ExitStack
from typing import Annotated

import typer

import crux
from crux.errors import Corrupt, InvalidInput, shown
from crux.transfer.items import Moved, through_server
from crux.transports.cli import output
from crux.transports.cli.arguments import AsJson, Embed, Namespace, load_embedder, parse_namespace
from crux.transports.cli.progress import bars

Store = Annotated[str, typer.Argument(help="A store's file or database. A server may be using it.")]
Blobs = Annotated[str | None, typer.Option(help="The store's folder of blobs, if not beside it.")]

_ROWS = "Rows"
_TABLES = "CSV and TSV"


def export(
    store: Store,
    file: Annotated[str, typer.Argument(help="A new file; .gz compresses. - is standard output.")],
    namespace: Namespace = "",
    tables: Annotated[
        bool, typer.Option("--tables", help="Write ordinary SQLite tables, as for Datasette.")
    ] = False,
    blobs: Blobs = None,
    json: AsJson = False,
) -> None:
    """Write all of a store, or of a namespace, to a file that `crux import` reads."""
    from crux.transports import data

    if file == "-" and (tables or sys.stdout.isatty()):
        raise InvalidInput("name a file to write to; - is for an export that goes into a pipe")
    path = parse_namespace(namespace)
    with _existing(store, blobs) as opened, bars() as progress:
        if tables:
            moved = data.export_tables(opened.namespace(*path), file, progress=progress)
        else:
            target = sys.stdout.buffer if file == "-" else file
            moved = data.export_to(opened.namespace(*path), target, progress=progress)
    if file != "-":
        output.show(moved, json, lambda: _summary("Exported", moved))


def import_(
    store: Annotated[str, typer.Argument(help="A store's database, or its file, new or not.")],
    source: Annotated[
        str,
        typer.Argument(
            help="An export, a store of Crux or LangGraph, or CSV, TSV, JSON or JSON Lines. "
            "- is standard input."
        ),
    ],
    namespace: Namespace = "",
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite documents whose keys are taken.")
    ] = False,
    access_keys: Annotated[
        bool | None, typer.Option(help="Whether a server's keys in the source come along.")
    ] = None,
    id: Annotated[
        str | None,
        typer.Option(help="The field that is the key; '' numbers the rows.", rich_help_panel=_ROWS),
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option(help="A field to search by.", rich_help_panel=_ROWS)
    ] = None,
    vector: Annotated[
        str | None, typer.Option(help="The field that is the vector.", rich_help_panel=_ROWS)
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(help="If not UTF-8: cp1252, utf-16, ...", rich_help_panel=_ROWS)
    ] = None,
    delimiter: Annotated[
        str | None, typer.Option(help="What is between cells.", rich_help_panel=_TABLES)
    ] = None,
    header_line: Annotated[
        int | None, typer.Option(help="The line of the column names.", rich_help_panel=_TABLES)
    ] = None,
    last_line: Annotated[
        int | None, typer.Option(help="The line that the table ends with.", rich_help_panel=_TABLES)
    ] = None,
    unquoted: Annotated[
        bool, typer.Option("--unquoted", help="Quotes are only text.", rich_help_panel=_TABLES)
    ] = False,
    decimal: Annotated[
        str | None, typer.Option(help="The decimal mark: . or ,", rich_help_panel=_TABLES)
    ] = None,
    null: Annotated[
        list[str] | None, typer.Option(help="A cell that means no value.", rich_help_panel=_TABLES)
    ] = None,
    types: Annotated[
        list[str] | None,
        typer.Option(
            "--type",
            help="COLUMN=text, number, boolean, json, dmy, mdy or serial.",
            rich_help_panel=_TABLES,
        ),
    ] = None,
    embed: Embed = None,
    blobs: Blobs = None,
    json: AsJson = False,
) -> None:
    """Add a file or another store to a store: all of it or, if anything is wrong, none."""
    from crux.transports import data

    if strays := [each for each in types or () if "=" not in each]:
        raise InvalidInput(f"--type takes COLUMN=TYPE, such as zip=text, not {shown(strays[0])}")
    path = parse_namespace(namespace)
    with ExitStack() as stack:
        given: data.File | crux.CruxStore = sys.stdin.buffer if source == "-" else source
        if "://" in source:
            given = stack.enter_context(_existing(source, None))
        opened = stack.enter_context(_target(store, blobs, embed))
        moved = data.import_from(
            opened.namespace(*path),
            given,
            replace=replace,
            access_keys=access_keys,
            id=id,
            text=text or (),
            vector=vector,
            encoding=encoding,
            delimiter=delimiter,
            header_line=header_line,
            last_line=last_line,
            unquoted=unquoted,
            decimal=decimal,
            null=null or (),
            types={each.rpartition("=")[0]: each.rpartition("=")[2] for each in types or ()},
            progress=stack.enter_context(bars()),
        )
    output.show(moved, json, lambda: _summary("Imported", moved))


def backup(
    store: Store,
    file: Annotated[str, typer.Argument(help="A new file. Its blobs go in FILE-blobs.")],
    blobs: Blobs = None,
    json: AsJson = False,
) -> None:
    """Copy a store, which may be in use, to a file that is a store too."""
    from crux.transports import data

    with _existing(store, blobs) as opened, bars() as progress:
        moved = data.backup(opened, file, progress=progress)
    output.show(moved, json, lambda: _summary("Copied", moved))


def check(
    store: Annotated[str, typer.Argument(help="A store's file or database, or an export.")],
    blobs: Blobs = None,
    json: AsJson = False,
) -> None:
    """Read all of a store or an export, and list what is damaged."""
    from crux.transports import data

    with bars() as progress:
        if blobs or "://" in store:
            with _existing(store, blobs) as opened:
                found = data.check(opened, progress=progress)
        else:
            found = data.check(sys.stdin.buffer if store == "-" else store, progress=progress)
    sound = f"Sound: {_counted(found.documents, 'document')}, {_counted(found.blobs, 'blob')}."
    output.show(found, json, lambda: "\n".join(map(output.harmless, found.problems)) or sound)
    if found.problems:
        raise Corrupt("it is damaged; restore it from a backup, or delete or set what is listed")


def _existing(store: str, blobs: str | None) -> crux.CruxStore:
    from crux.transports.data import files

    return files.existing_store(_local(store), blobs)


def _target(
    store: str, blobs: str | None, embed: str | None
) -> AbstractContextManager[crux.CruxStore]:
    """A file that does not exist is made under another name, so a failure leaves none."""
    from crux.transports.data import files

    embedder = load_embedder(embed)
    if "://" in _local(store) or store == ":memory:" or os.path.exists(os.path.expanduser(store)):
        return crux.open(store, blobs=blobs, embed=embedder)
    return files.new_store(store, blobs=blobs, embed=embedder)


def _local(store: str) -> str:
    if store.lower().startswith(("ws://", "wss://")):
        raise through_server()
    return store


def _summary(verb: str, moved: Moved) -> str:
    parts = [_counted(moved.documents, "document")]
    others = (moved.blobs, "blob"), (moved.indexes, "index"), (moved.access_keys, "access key")
    parts += [_counted(count, noun) for count, noun in others if count]
    lines = [f"{verb} {', '.join(parts)}."]
    if moved.replaced:
        lines.append(f"{moved.replaced:,} took the place of others.")
    if moved.expired:
        lines.append(f"Left out {moved.expired:,} that had expired.")
    if moved.passed_over:
        lines.append(f"Passed over {_counted(moved.passed_over, 'row')} above the header.")
    if moved.columns:
        columns = ", ".join(f"{name} ({kind})" for name, kind in moved.columns.items())
        lines.append(f"Columns: {output.harmless(columns)}")
    return "\n".join(lines)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun[-1] == 'x' else 's'}"
