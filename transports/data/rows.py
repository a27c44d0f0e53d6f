"""Users' rows as documents. sqlite-utils parses CSV, TSV, JSON and JSON Lines."""

import io
import json
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, cast

import msgspec
from msgspec import Raw

from crux import limits
from crux.documents import Doc
from crux.errors import InvalidInput, LimitExceeded, shown
from crux.namespaces import encode_name
from crux.search import vectors
from crux.search.cards import checked_texts
from crux.transfer import archive
from crux.transfer.items import UNDATED, Document, Item, Source
from crux.transports.data import cells, files
from crux.transports.data.files import Input, Kind
from crux.transports.data.options import Options
from crux.transports.data.sheets import Sheet
from crux.values import encode_object

Row = dict[str, Any]

_IDS = "id", "_id", "key"


class RowSource(Source):
    exact = False
    unit = "line"

    def __init__(self, given: Input, options: Options) -> None:
        self.columns: dict[str, str] = {}
        self.passed_over = 0
        self._given = given
        self._options = options
        self._id, self._text, self._vector = options.id, list(options.text), options.vector

    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def place(self, at: int) -> str:
        return f"{self._given.name}, {self.unit} {at:,}" if at else self._given.name

    def __iter__(self) -> Iterator[Item]:
        unseen, fields = set[str](), set[str]()
        for number, row in enumerate(self.rows(), 1):
            if not isinstance(row, dict):
                raise InvalidInput(f"a document is a JSON object, not {shown(row)}")
            if archive.is_line(row):
                raise InvalidInput(
                    'this is part of an export, which must be UTF-8 and start with {"_cruxExport"'
                    f":{archive.FORMAT}}}"
                )
            if number == 1:
                self._id = _id_among(row) if self._id is None else self._id
                unseen = {*self._text, *filter(None, [self._vector])}
            if row.keys() != fields:  # most rows have those of the row before
                fields = set(row)
                unseen -= fields
                if self._id is None and (late := _id_among(row)):
                    raise _keyless(f"it has {shown(late)}, but the rows before it have no key")
            vector = row.pop(self._vector, None) if self._vector else None
            value = Raw(encode_object(row))
            doc = Doc(1, None, self._key(row, number), number, UNDATED, UNDATED, value)
            texts = checked_texts(self._texts(row)) if self._text else ()
            yield Document((), doc, texts, None if vector is None else vectors.checked(vector))
        if unseen:
            self.at = 0
            raise InvalidInput(f"no row has the field {shown(unseen.pop())}")

    def _key(self, row: Row, number: int) -> str:
        if not self._id:
            return f"{self._given.stem or 'row'}-{number:08}"
        if type(key := row.get(self._id)) is int:
            key = str(key)
        if key is None or key == "":
            raise _keyless(f"it has no {shown(self._id)} to be its key")
        if type(key) is not str:
            raise _keyless(f"a key must be a string or a whole number, not {shown(key)}")
        return encode_name(key).decode()

    def _texts(self, row: Row) -> list[str]:
        found = [row[name] for name in self._text if row.get(name) is not None]
        parts = [part for item in found for part in (item if type(item) is list else [item])]
        return [p if type(p) is str else msgspec.json.encode(p).decode() for p in parts]


class _Table(RowSource):
    """Read twice: a column's type is known only once all of its cells are."""

    def rows(self) -> Iterator[Row]:
        options, sheet = self._options, Sheet(self._given, self._options, self)
        names, self.passed_over = sheet.names, sheet.passed_over
        wanted = _id_among(names) if self._id is None else self._id
        self._id = _column(names, wanted) if wanted else ""
        self._text = [_column(names, name) for name in self._text]
        self._vector = self._vector and _column(names, self._vector)
        types: dict[str | None, str] = {self._id: "text", self._vector: "json"}
        types |= {_column(names, name): kind for name, kind in options.types.items()}
        null = {"", *options.null}
        surveys = [cells.Survey(name, types.get(name)) for name in names]
        for row in sheet.rows("Finding types"):
            for survey, cell in zip(surveys, row, strict=True):
                if survey.open and cell not in null:
                    survey.add(cell, self.at)
        self.at = 0
        columns = cells.decide(surveys, options.decimal, sheet.delimiter)
        self.columns = {name: column.type for name, column in zip(names, columns, strict=True)}
        readers = [(name, column.read) for name, column in zip(names, columns, strict=True)]
        for row in sheet.rows("Reading"):
            yield {
                name: None if cell in null else read(cell)
                for (name, read), cell in zip(readers, row)  # noqa: B905 - as in the first pass
            }


class _Json(RowSource):
    unit = "item"

    def rows(self) -> Iterator[Row]:
        from sqlite_utils.utils import Format, RowsFromFileError, rows_from_file

        whole = io.BytesIO()
        for line in self._given.lines("Reading"):
            whole.write(line.encode())
            if whole.tell() > limits.IMPORT_BYTES:
                raise files.too_long("the file")
        whole.seek(0)
        alone = whole.read(limits.KIB).lstrip().startswith(b"{")
        whole.seek(0)
        try:
            items = list(rows_from_file(whole, Format.JSON)[0])
        except json.JSONDecodeError as error:
            self.unit, self.at = "line", error.lineno
            raise _not_json(error) from None
        except (ValueError, RecursionError, RowsFromFileError) as error:
            raise _not_json(error) from None
        if alone and self._id is None and _id_among(items[0]) is None:
            raise InvalidInput(
                "it is one object with no id, where a list of them was expected; take the list "
                "out of it, or import it as one document with --id ''"
            )
        for self.at, item in enumerate(items, 1):
            yield item


class _JsonLines(RowSource):
    def rows(self) -> Iterator[Row]:
        from sqlite_utils.utils import Format, rows_from_file

        try:
            yield from rows_from_file(cast(BinaryIO, self._counted()), Format.NL)[0]
        except (ValueError, RecursionError) as error:
            raise _not_json(error) from None

    def _counted(self) -> Iterator[str]:
        self.at = 1
        for line in self._given.lines("Reading"):
            yield line
            self.at += 1


def source_of(given: Input, options: Options) -> RowSource:
    if given.kind is Kind.TABLE:
        return _Table(given, options)
    options.refuse_for("JSON, which has types of its own", rows=True)
    return (_Json if given.kind is Kind.JSON else _JsonLines)(given, options)


def _keyless(problem: str) -> InvalidInput:
    return InvalidInput(f"{problem}; name another field with --id, or number the rows with --id ''")


def _not_json(cause: Exception) -> InvalidInput:
    if isinstance(cause, json.JSONDecodeError):
        near = cause.doc[max(cause.pos - 20, 0) : cause.pos + 20].strip()
        return InvalidInput(
            f"{shown(near)} is not JSON, which has no comments, fences or trailing commas "
            f"({cause.msg}, column {cause.colno})"
        )
    if isinstance(cause, RecursionError):
        return LimitExceeded(f"it nests deeper than {limits.NESTING} levels")
    return InvalidInput(f"this is not JSON: {cause}")


def _id_among(names: Iterable[str]) -> str | None:
    found = sorted([name for name in names if name.lower() in _IDS], reverse=True)
    return min(found, key=lambda name: _IDS.index(name.lower())) if found else None


def _column(names: list[str], wanted: str) -> str:
    matches = [name for name in names if name.casefold() == wanted.strip().casefold()]
    if wanted not in names and len(matches) != 1:
        raise InvalidInput(f"there is no column {shown(wanted)}; there are {', '.join(names)}")
    return wanted if wanted in names else matches[0]
