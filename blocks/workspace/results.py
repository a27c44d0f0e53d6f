"""What a workspace's methods return."""

from datetime import datetime
from typing import Any, Literal, TypeAlias

from msgspec import Struct

Action: TypeAlias = Literal[
    "write", "append", "edit", "copy", "move", "delete", "undo", "revert", "restore",
    "finalize", "reopen",
]  # fmt: skip


class File(Struct, frozen=True):
    """A file without its content. `sha256` is None once appends have left it in several parts."""

    path: str
    size: int
    version: int
    sha256: str | None
    media_type: str | None
    final: bool
    metadata: dict[str, Any]
    author: str | None
    created_at: datetime
    updated_at: datetime
    expires_at: datetime | None


class Entries(Struct, frozen=True):
    """Part of a folder. `cursor` leads to the next part, and is None at the end."""

    files: list[File]
    folders: list[str]
    cursor: str | None


class Version(Struct, frozen=True):
    version: int
    action: Action
    size: int
    deleted: bool
    author: str | None
    at: datetime


class Lines(Struct, frozen=True):
    """Lines without their endings, from number `start`. `more` says that the file goes on."""

    lines: list[str]
    start: int
    more: bool


class Match(Struct, frozen=True):
    path: str
    line: int
    text: str


class Matches(Struct, frozen=True):
    """`skipped` gives the reason for each file that could not be searched to its end.

    `stopped` says what ended the search early, if anything did.
    """

    matches: list[Match]
    skipped: dict[str, str]
    stopped: Literal["limit", "time"] | None


class Snapshot(Struct, frozen=True):
    name: str
    at: datetime


class Difference(Struct, frozen=True):
    """What has become of a file since a snapshot."""

    path: str
    kind: Literal["added", "changed", "deleted"]


class Usage(Struct, frozen=True):
    files: int
    bytes: int
    max_files: int | None
    max_bytes: int | None
