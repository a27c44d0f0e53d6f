"""Tables for a terminal, and JSON for a pipe. Stored text is never markup or an escape sequence."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from crux.documents import Doc, Page
from crux.namespaces import path_text as path_text

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.table import Table

Column = tuple[str, Callable[[Any], str]]  # a heading, and a document's cell

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MOST_COLUMNS = 6
_CELL = 200


def for_terminal(as_json: bool) -> bool:
    return sys.stdout.isatty() and not as_json


def show(result: object, as_json: bool, render: "Callable[[], RenderableType]") -> None:
    if for_terminal(as_json):
        from rich.console import Console

        Console(highlight=False, markup=False, emoji=False).print(render())
    else:
        sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
        sys.stdout.buffer.flush()


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], caption: str = "", *, brief: bool = False
) -> "Table":
    """With `brief`, a cell that is too wide is cut short, so that a row takes one line."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    result = Table(box=box.SIMPLE_HEAD, caption=Text(caption, "dim") if caption else None)
    for at, header in enumerate(headers):
        result.add_column(Text(harmless(header)), style="" if at else "cyan", overflow="fold")
    for row in rows:
        first, *others = map(harmless, row)
        result.add_row(
            Text(first),
            *(Text(c, no_wrap=brief, overflow="ellipsis" if brief else "fold") for c in others),
        )
    return result


def value_view(value: Any) -> "RenderableType":
    from rich.highlighter import JSONHighlighter

    lines = msgspec.json.format(msgspec.json.encode(value)).decode().split("\n")
    return JSONHighlighter()("\n".join(map(harmless, lines)))


def doc_view(doc: Doc | None) -> "RenderableType":
    from rich.console import Group
    from rich.text import Text

    if doc is None:
        return Text("no such document", "dim")
    row = [doc.key, str(doc.version), _time(doc.updated_at), _time(doc.expires_at)]
    return Group(table(["key", "version", "updated", "expires"], [row]), value_view(doc.value))


def page_view(page: Page) -> "RenderableType":
    docs = page.docs
    caption = f"the first {len(docs)}" if page.cursor else "" if docs else "empty"
    return listing(columns_of(docs), docs, caption)


def columns_of(docs: Sequence[Doc]) -> list[Column]:
    """A column for each field if there are few, or else the values as JSON."""
    fields = list(dict.fromkeys(field for doc in docs for field in doc.value))
    columns: list[Column] = [("key", lambda doc: doc.key)]
    if any(doc.namespace for doc in docs):
        columns.append(("namespace", lambda doc: path_text(doc.namespace)))
    if len(fields) <= _MOST_COLUMNS:
        columns += [(field, _field_cell(field)) for field in fields]
    else:
        columns.append(("value", lambda doc: _cell(doc.value)))
    if any(doc.expires_ms for doc in docs):
        columns.append(("expires", lambda doc: _time(doc.expires_at)))
    return columns


def listing(columns: list[Column], docs: Sequence[Doc], caption: str) -> "RenderableType":
    rows = ([cell(doc) for _, cell in columns] for doc in docs)
    return table([name for name, _ in columns], rows, caption, brief=True)


def _field_cell(field: str) -> Callable[[Doc], str]:
    return lambda doc: _cell(doc.value[field]) if field in doc.value else ""


def _cell(value: Any) -> str:
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    return text if len(text) <= _CELL else text[: _CELL - 1] + "…"


def _time(moment: Any) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}" if moment else "never"
