"""How a user wants a file's rows read."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgspec import Struct

from crux.errors import InvalidInput, shown

TYPES = "text", "number", "boolean", "json", "dmy", "mdy", "serial"

_FOR_TABLES = "delimiter", "header_line", "last_line", "unquoted", "decimal", "null", "types"


class Options(Struct):
    id: str | None
    text: Sequence[str]
    vector: str | None
    encoding: str | None
    delimiter: str | None
    header_line: int | None
    last_line: int | None
    unquoted: bool
    decimal: str | None
    null: Sequence[str]
    types: Mapping[str, str]

    def __post_init__(self) -> None:
        self.text, self.null = _strings(self.text, "text"), _strings(self.null, "null")
        if not isinstance(self.types, Mapping):
            raise InvalidInput(f"types maps columns to their types, not {shown(self.types)}")
        named = [name for name in (self.id, self.vector, self.encoding) if name is not None]
        _strings([*named, *self.types], "a column or an encoding")
        for name, kind in self.types.items():
            if kind not in TYPES:
                raise InvalidInput(
                    f"the type of {shown(name)} is one of {', '.join(TYPES)}, not {shown(kind)}"
                )
        if self.delimiter in ("\\t", "tab"):  # a shell makes a tab hard to type
            self.delimiter = "\t"
        if self.delimiter not in (None, *",;\t|:^~"):
            raise InvalidInput(
                f"the delimiter is a tab or one of ,;|:^~ not {shown(self.delimiter)}"
            )
        if self.decimal not in (None, ".", ","):
            raise InvalidInput(f"the decimal mark is '.' or ',', not {shown(self.decimal)}")
        for line in self.header_line, self.last_line:
            if line is not None and not (type(line) is int and 0 < line <= sys.maxsize):
                raise InvalidInput(f"lines are counted from 1, unlike {shown(line)}")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise InvalidInput(f"there is no encoding {shown(self.encoding)}") from None

    def refuse_for(self, source: str, *, rows: bool = False) -> None:
        """An option that would do nothing is a sign that the file is not what the user thinks."""
        for name in _FOR_TABLES if rows else self.__struct_fields__:
            if getattr(self, name):
                raise InvalidInput(f"the option {name} does not apply to {source}")


def _strings(given: Any, what: str) -> list[str]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    items = list(given) if several else [given]
    if strays := [item for item in items if not isinstance(item, str)]:
        raise InvalidInput(f"{what} takes strings, not {shown(strays[0])}")
    return items
