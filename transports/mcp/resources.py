"""What a client can read by URI. Each is a read of its seat's space, so it can be watched too."""

from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
from mcp import types

from crux import LimitExceeded, NotFound, limits
from crux.blocks import Space
from crux.blocks.spaces.space_tools import brief
from crux.errors import shown
from crux.transports.mcp.budget import fit, text_of
from crux.transports.mcp.seat import Seat

_SCHEME = "crux://"
_JSON = "application/json"
_MEMORIES, _FILES = 50, 200  # in their lists


class Kind(NamedTuple):
    """`whole` is the resource at crux://name, and `part` finds one at crux://name/variable."""

    about: str
    whole: Callable[[Any], Any]
    variable: str
    about_part: str
    part: Callable[[Any, str], Any]


def _newest(space: Space) -> Any:
    page = space.list(limit=_MEMORIES, newest_first=True)
    return {"memories": list(map(brief, page)), "more": page.cursor is not None}


def _files(workspace: Any) -> Any:
    page = workspace.list(recursive=True, limit=_FILES)
    return {"files": page.files, "more": page.cursor is not None}


_KINDS = {
    "memories": Kind(
        "The newest memories that you may see.",
        _newest,
        "{id}",
        "One memory, whole.",
        lambda space, id: (note := space.get(id)) and brief(note),
    ),
    "blackboard": Kind(
        "The board that you share with other agents.",
        lambda board: board.get(),
        "{field}",
        "One field of the board, whole.",
        lambda board, field: board.field(field),
    ),
    "tasks": Kind(
        "The tasks, and how many are in each state.",
        lambda tasks: tasks.view(),
        "{id}",
        "One task, whole.",
        lambda tasks, id: tasks.get(id),
    ),
    "workspace": Kind(
        "The files, without their content.",
        _files,
        "{+path}",
        "A file's content. The path is the whole one, as in outputs/report.md.",
        lambda workspace, path: workspace.stat(f"/{path}"),
    ),
}


def listed(seat: Seat) -> list[types.Resource]:
    return [
        types.Resource(uri=_SCHEME + name, name=name, description=kind.about, mime_type=_JSON)
        for name, kind in _kinds(seat).items()
    ]


def templates(seat: Seat) -> list[types.ResourceTemplate]:
    return [
        types.ResourceTemplate(
            uri_template=f"{_SCHEME}{name}/{kind.variable}", name=name, description=kind.about_part
        )
        for name, kind in _kinds(seat).items()
    ]


class Resource:
    def __init__(self, seat: Seat, uri: str) -> None:
        self.seat, self.uri = seat, uri
        self._name, _, part = uri.removeprefix(_SCHEME).partition("/")
        self._part = unquote(part)
        if not uri.startswith(_SCHEME) or self._name not in _kinds(seat):
            offered = ", ".join(_SCHEME + name for name in _kinds(seat)) or "none"
            raise NotFound(f"there is no resource {shown(uri)}; yours are {offered}")

    def state(self, space: Space) -> Any:
        """It differs when the resource does, and is None for a part that is missing or unseen."""
        kind, source = _KINDS[self._name], self._source(space)
        return kind.part(source, self._part) if self._part else kind.whole(source)

    def read(self) -> types.TextResourceContents | types.BlobResourceContents:
        if (state := self.state(self.seat.space)) is None:
            raise NotFound(f"there is nothing at {shown(self.uri)}")
        if self._part and self._name == "workspace":
            return self._content(state)
        plain = msgspec.json.decode(msgspec.json.encode(state))
        budget = limits.MCP_MESSAGE_BYTES // 3 if self._part else self.seat.settings.max_tokens
        text = text_of(fit(plain, budget).as_object())
        return types.TextResourceContents(uri=self.uri, mime_type=_JSON, text=text)

    def _source(self, space: Space) -> Any:
        return space if self._name == "memories" else self.seat.block(self._name, space)

    def _content(self, file: Any) -> types.TextResourceContents | types.BlobResourceContents:
        most = limits.MCP_MESSAGE_BYTES
        if len(data := self._source(self.seat.space).read_bytes(file.path, 0, most + 1)) > most:
            raise LimitExceeded(f"{file.path} is larger than {most:,} bytes; use read_file_part")
        about = {"uri": self.uri, "mime_type": file.media_type}
        with suppress(UnicodeDecodeError):
            return types.TextResourceContents(**about, text=data.decode())
        return types.BlobResourceContents(**about, blob=b64encode(data).decode())


def _kinds(seat: Seat) -> dict[str, Kind]:
    names = ["memories", *seat.settings.block_names] if seat.may_read else []
    return {name: _KINDS[name] for name in names}
