"""Documents as ordinary SQLite tables, with a column for each field.

A table gathers the namespaces that share a first segment, or the blocks of one kind: a table for
each namespace would be thousands in a store with thousands of users.
"""

import sqlite3
from contextlib import closing
from functools import lru_cache
from itertools import groupby
from typing import Any

import msgspec

from crux.documents import moment_at
from crux.errors import StorageError
from crux.namespaces import BlockId, Path, path_text
from crux.transfer.items import Document, Moved
from crux.transfer.reading import StoreSource
from crux.values import decode_object

_ROOT = "documents"
_MOST_TABLES = 200
_MOST_FIELDS = 500

_FIRST = {"_namespace": str, "_key": str}
_LAST = {
    "_other": str,  # the fields that can have no column, as JSON
    "_text": str,
    "_blobs": str,
    "_version": int,
    "_created_at": str,
    "_updated_at": str,
    "_expires_at": str,
}


class _Table:
    def __init__(self) -> None:
        self.fields: dict[str, set[type]] = {}
        self._taken = {*_FIRST, *_LAST, "rowid", ""}  # SQLite ignores the case of a name

    def meet(self, value: dict[str, Any]) -> None:
        for name, item in value.items():
            if name not in self.fields:
                folded = name.lower()
                if folded in self._taken or "\0" in name or len(self.fields) == _MOST_FIELDS:
                    continue
                self._taken.add(folded)
                self.fields[name] = set()
            if item is not None:
                self.fields[name].add(type(_cell(item)))

    def columns(self) -> dict[str, Any]:
        # Only a column declared BLOB converts nothing; any other would make 7 of "007", or back.
        kinds = {n: next(iter(its)) if len(its) == 1 else bytes for n, its in self.fields.items()}
        return _FIRST | kinds | _LAST

    def row(self, document: Document) -> tuple[Any, ...]:
        doc, value = document.doc, decode_object(document.doc.value)
        cells = [_cell(value.pop(name, None)) for name in self.fields]
        return (
            path_text(document.namespace),
            doc.key,
            *cells,
            _json(value) if value else None,
            "\n".join(document.texts) or None,
            _json(doc.blobs) if doc.blobs else None,
            doc.version,
            *map(_time, (doc.created_ms, doc.updated_ms, doc.expires_ms)),
        )


def write(source: StoreSource, path: str) -> Moved:
    from sqlite_utils import Database
    from sqlite_utils.db import quote_identifier

    tables: dict[str, _Table] = {}

    def name_of(document: Document) -> str:
        name = _table_name(document.namespace)
        return name if name in tables or len(tables) < _MOST_TABLES else _ROOT

    for document in source.documents("Finding fields"):
        if (name := name_of(document)) not in tables:
            tables[name] = _Table()
        tables[name].meet(decode_object(document.doc.value))
    try:
        with closing(Database(path, execute_plugins=False)) as database:
            database.execute("PRAGMA journal_mode = OFF")  # a file that fails is thrown away
            for name, table in tables.items():
                database.create_table(name, table.columns(), pk=tuple(_FIRST))
            with database.atomic():
                for name, documents in groupby(source.documents("Writing"), name_of):
                    marks = ",".join("?" * len(tables[name].columns()))
                    insert = f"INSERT INTO {quote_identifier(name)} VALUES ({marks})"
                    database.conn.executemany(insert, map(tables[name].row, documents))
    except sqlite3.Error as error:
        raise StorageError(f"cannot write the tables: {error}") from None
    return Moved(source.at)


@lru_cache(maxsize=256)
def _table_name(path: Path) -> str:
    kinds = [segment.kind for segment in path if isinstance(segment, BlockId)]
    name = (kinds[-1] if kinds else str(path[0]) if path else _ROOT).lower()
    return f"_{name}" if name.startswith("sqlite_") else name


def _cell(item: Any) -> Any:
    if (kind := type(item)) is bool:
        return int(item)
    if kind is list or kind is dict or (kind is int and not -(2**63) <= item < 2**63):
        return _json(item)
    return item


def _json(item: object) -> str:
    return msgspec.json.encode(item).decode()


@lru_cache(maxsize=256)
def _time(epoch_ms: int | None) -> str | None:
    return None if epoch_ms is None else moment_at(epoch_ms).isoformat(timespec="milliseconds")
