"""Data in and out: export, import, backup and check. docs/data.md is their manual.

Each takes `progress`, which is told (stage, done, total) as it goes; total is None if unknown.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any, TypeAlias

from crux.errors import Corrupt, InvalidInput, shown
from crux.requests import check_flags
from crux.store import CruxStore
from crux.transfer import archive, checking
from crux.transfer.checking import Checked
from crux.transfer.items import Moved, Progress, Source, engine_of
from crux.transfer.loading import load
from crux.transfer.reading import reading
from crux.transports.data import files, langgraph, rows, tables
from crux.transports.data.files import FilePath, Input, Kind
from crux.transports.data.options import Options
from crux.twins import threaded

__all__ = [
    "Checked",
    "Moved",
    "abackup",
    "acheck",
    "aexport_tables",
    "aexport_to",
    "aimport_from",
    "backup",
    "check",
    "export_tables",
    "export_to",
    "import_from",
]

File: TypeAlias = FilePath | IO[bytes]


def export_to(store: CruxStore[Any], target: File, *, progress: Progress | None = None) -> Moved:
    """Write a store or a namespace, from one snapshot, to a new file or a binary stream.

    A name that ends in .gz is compressed.
    """
    with reading(store, progress) as source, files.output(target) as file:
        return archive.write(source, file)


def export_tables(
    store: CruxStore[Any], target: FilePath, *, progress: Progress | None = None
) -> Moved:
    """Write a new SQLite database with a column for each field, to browse or to query."""
    with reading(store, progress) as source, files.new(target) as path:
        return tables.write(source, path)


def import_from(
    store: CruxStore[Any],
    source: File | CruxStore[Any],
    *,
    replace: bool = False,
    access_keys: bool | None = None,
    id: str | None = None,
    text: Sequence[str] = (),
    vector: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header_line: int | None = None,
    last_line: int | None = None,
    unquoted: bool = False,
    decimal: str | None = None,
    null: Sequence[str] = (),
    types: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Moved:
    """Add all of a source to a store or a namespace in one commit, or raise and add nothing.

    The source is an export, another store, LangGraph's SQLite store, or CSV, TSV, JSON or JSON
    Lines. A key that is taken is a Conflict, unless `replace`. If the source has a server's keys,
    `access_keys` must say whether they come along. The other options are for rows.
    """
    engine_of(store)
    check_flags(replace=replace, access_keys=False if access_keys is None else access_keys)
    check_flags(unquoted=unquoted)
    layout = encoding, delimiter, header_line, last_line, unquoted
    options = Options(id, text, vector, *layout, decimal, null, types or {})
    with _opened(source, options, progress) as opened:
        moved = load(store, opened, replace=replace, access_keys=access_keys, progress=progress)
    if isinstance(opened, rows.RowSource):
        moved.columns, moved.passed_over = opened.columns, opened.passed_over
    return moved


def backup(store: CruxStore[Any], target: FilePath, *, progress: Progress | None = None) -> Moved:
    """Copy one snapshot of a store, which may be in use, to a new store file with its blobs."""
    with files.new_store(target, embed=False) as copy:
        return import_from(copy, store, access_keys=True, progress=progress)


def check(source: File | CruxStore[Any], *, progress: Progress | None = None) -> Checked:
    """Read all of a store or an export, and list what is damaged."""
    with ExitStack() as stack:
        if not isinstance(source, CruxStore):
            given = stack.enter_context(Input(source, None, progress))
            if given.kind is Kind.EXPORT:
                return _check_export(archive.ArchiveSource(given.name, given.raw_lines("Checking")))
            if given.kind is not Kind.STORE:
                raise InvalidInput(f"{given.name} is neither a Crux store nor an export")
            source = stack.enter_context(files.existing_store(given.path))
        return checking.check(source, progress)


aexport_to = threaded(export_to)
aexport_tables = threaded(export_tables)
aimport_from = threaded(import_from)
abackup = threaded(backup)
acheck = threaded(check)


@contextmanager
def _opened(
    source: File | CruxStore[Any], options: Options, progress: Progress | None
) -> Iterator[Source]:
    with ExitStack() as stack:
        if isinstance(source, CruxStore):
            options.refuse_for("a store")
            yield stack.enter_context(reading(source, progress))
            return
        if not isinstance(source, str | os.PathLike) and not hasattr(source, "read"):
            raise InvalidInput(f"expected a path, a binary file or a store, not {shown(source)}")
        given = stack.enter_context(Input(source, options.encoding, progress))
        if given.kind in (Kind.EXPORT, Kind.STORE, Kind.DATABASE):
            options.refuse_for(given.name)
        match given.kind:
            case Kind.EXPORT:
                yield archive.ArchiveSource(given.name, given.raw_lines("Reading"))
            case Kind.STORE:
                store = stack.enter_context(files.existing_store(given.path))
                yield stack.enter_context(reading(store, progress))
            case Kind.DATABASE:
                yield stack.enter_context(langgraph.reading(given, progress))
            case _:
                yield rows.source_of(given, options)


def _check_export(source: Source) -> Checked:
    moved, problems = Moved(0), []
    try:
        for item in source:
            moved.count(item)
    except (Corrupt, InvalidInput) as error:
        problems.append(str(source.fault(error, source.at)))
    return Checked(moved.documents, moved.blobs, problems)
