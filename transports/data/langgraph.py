"""The items of LangGraph's SQLite store, read from its tables. It does not import LangGraph."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import Any

import apsw
import msgspec

from crux import limits
from crux.documents import Doc
from crux.errors import Corrupt, InvalidInput
from crux.transfer.items import Document, Item, Progress, Source, named
from crux.transports.data.files import Input
from crux.transports.frameworks.langgraph_items import write_of

_COLUMNS = "prefix", "key", "value", "created_at", "updated_at"
_LATER_COLUMNS = "expires_at", "ttl_minutes"
_VECTORS = "SELECT embedding FROM store_vectors WHERE prefix = ? AND key = ? ORDER BY field_name"


@contextmanager
def reading(given: Input, progress: Progress | None) -> Iterator[Source]:
    try:
        with closing(apsw.Connection(given.path, apsw.SQLITE_OPEN_READONLY)) as connection:
            connection.set_busy_timeout(limits.LOCK_SECONDS * 1000)
            yield _Items(given.name, connection, progress)
    except (apsw.Error, UnicodeDecodeError) as error:
        raise Corrupt(f"cannot read {given.name}: {error}") from None


class _Items(Source):
    exact = False

    def __init__(self, name: str, connection: apsw.Connection, progress: Progress | None) -> None:
        self._name = name
        self._connection = connection
        self._progress = progress
        connection.execute("BEGIN")  # one snapshot
        columns = [
            row[0] for row in connection.execute("SELECT name FROM pragma_table_info('store')")
        ]
        if not set(_COLUMNS) <= set(columns):
            raise InvalidInput(f"{name} is a SQLite database, but no store of Crux or LangGraph")
        self._columns = [*_COLUMNS, *(c if c in columns else "NULL" for c in _LATER_COLUMNS)]
        self._has_vectors = connection.table_exists(None, "store_vectors")

    def place(self, at: int) -> str:
        found = self._connection.execute("SELECT prefix, key FROM store WHERE rowid = ?", (at,)).get
        item = f" ({named(tuple(str(found[0]).split('.')), found[1])})" if found else ""
        return f"{self._name}, row {at:,}{item}"

    def __iter__(self) -> Iterator[Item]:
        total = self._connection.execute("SELECT count(*) FROM store").get
        rows = self._connection.execute(
            f"SELECT rowid, {', '.join(self._columns)} FROM store ORDER BY prefix, key"
        )
        for done, (self.at, *row) in enumerate(rows, 1):
            try:
                yield self._document(done, *row)
            except (ValueError, TypeError, AttributeError, RecursionError) as error:
                raise InvalidInput(f"this is not an item as LangGraph writes it: {error}") from None
            if self._progress and (done % 1000 == 0 or done == total):
                self._progress("Reading", done, total)

    def _document(self, version: int, prefix: str, key: str, value: bytes, *rest: Any) -> Document:
        *times, ttl = rest
        created, updated, expires = map(_milliseconds, times)
        write = write_of(
            key,
            msgspec.json.decode(value, type=dict[str, Any]),
            ttl_minutes=ttl if ttl and ttl > 0 else None,
            vectors=self._vectors(prefix, key),
        )
        updated = updated or created or round(time.time() * 1000)
        doc = Doc(1, expires, write.key, version, created or updated, updated, write.value)
        return Document(tuple(prefix.split(".")), doc, (), write.vector)

    def _vectors(self, prefix: str, key: str) -> Any:
        if not self._has_vectors:
            return None
        import numpy as np

        found = self._connection.execute(_VECTORS, (prefix, key))
        rows = [np.frombuffer(data, "<f4") for (data,) in found if data]
        return [row for row in rows if row.any()] or None  # zeros have no direction to search by


def _milliseconds(text: str | None) -> int | None:
    """SQLite's own times are in UTC, and do not say so."""
    if text is None:
        return None
    moment = datetime.fromisoformat(text)
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
