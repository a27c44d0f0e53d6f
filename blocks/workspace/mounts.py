"""Mounts, and the one place where a caller's path is checked against them."""

import os
import re
import unicodedata
from collections.abc import Iterable
from typing import TypeAlias

from msgspec import Struct

from crux import InvalidInput, LimitExceeded, PermissionDenied, limits
from crux.errors import shown
from crux.writes import Ttl, seconds

PathLike: TypeAlias = str | os.PathLike[str]

ROOT = "/"

# Backslashes too: a path that is later used on Windows must not gain a segment there.
_FORBIDDEN = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\\\\]")


class Mount(Struct, frozen=True):
    """A folder at the root that a workspace reaches. `ttl` is for the files written there."""

    path: str
    read_only: bool = False
    ttl: Ttl | None = None

    def __post_init__(self) -> None:
        if len(names := segments(self.path)) != 1 or self.path != ROOT + names[0]:
            raise InvalidInput(f"a mount is a path such as '/inputs', not {shown(self.path)}")
        if type(self.read_only) is not bool:
            raise InvalidInput(f"read_only must be True or False, not {shown(self.read_only)}")
        if self.ttl is not None:
            seconds(self.ttl)


class Mounts:
    def __init__(self, mounts: Iterable[str | Mount]) -> None:
        # A mapping would be read as its keys, and so as all writable.
        if not isinstance(mounts, list | tuple) or not mounts:
            raise InvalidInput(f"mounts takes a list of paths and Mounts, not {shown(mounts)}")
        given = [mount if isinstance(mount, Mount) else Mount(mount) for mount in mounts]
        self.by_path = {mount.path: mount for mount in given}
        self.home = given[0].path
        if len(self.by_path) < len(given):
            raise InvalidInput("two mounts have the same path")

    def absolute(self, path: PathLike) -> str:
        """A relative path starts in the first mount."""
        names = segments(path)
        start = [] if os.fspath(path).startswith(ROOT) else [self.home[1:]]
        _check_length(found := ROOT + "/".join(start + names))
        return found

    def resolve(self, path: PathLike) -> str:
        """The root, a mount, or something in one."""
        if (found := self.absolute(path)) != ROOT and self.of(found) is None:
            raise InvalidInput(
                f"{shown(found)} is in none of the mounts, which are {', '.join(self.by_path)}"
            )
        return found

    def file(self, path: PathLike) -> str:
        if (found := self.resolve(path)).count("/") == 1:
            raise InvalidInput(f"{found} is a folder; name a file in a mount")
        if names_folder(path):
            raise InvalidInput(f"{shown(path)} names a folder; add the name of the file")
        return found

    def writable(self, path: PathLike, *, or_folder: bool = False) -> str:
        found = self.resolve(path)
        if not or_folder or found == ROOT:
            self.file(path)
        if (mount := self.of(found)) and mount.read_only:
            raise PermissionDenied(f"{found} is in {mount.path}, which is mounted read-only")
        return found

    def of(self, path: str) -> Mount | None:
        return self.by_path.get(ROOT + path.split("/", 2)[1])

    def ttl_of(self, path: str) -> Ttl | None:
        return mount.ttl if (mount := self.of(path)) else None

    def under(self, folder: str) -> list[str]:
        """The folders that make up this one."""
        return sorted(self.by_path) if folder == ROOT else [folder]


def segments(path: object) -> list[str]:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text:
        raise InvalidInput(f"a path is a string such as '/workspace/notes.md', not {shown(path)}")
    if bad := _FORBIDDEN.search(text):
        raise InvalidInput(f"the path {shown(text)} holds {bad[0]!r}, which no path may")
    _check_length(text)
    composed = unicodedata.normalize("NFC", text)  # macOS gives é as e and an accent
    names = [name for name in composed.split("/") if name not in ("", ".")]
    if ".." in names:
        raise InvalidInput(f"the path {shown(text)} holds '..'; give it from its mount down")
    return names


def names_folder(path: PathLike) -> bool:
    return os.fspath(path).endswith(("/", "/."))


def _check_length(path: str) -> None:
    if len(path.encode()) > limits.PATH_BYTES or path.count("/") > limits.PATH_SEGMENTS:
        raise LimitExceeded(
            f"a path has at most {limits.PATH_BYTES} bytes and {limits.PATH_SEGMENTS} segments"
        )


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def folders_above(path: str) -> list[str]:
    """Those between it and its mount, the nearest first."""
    found = []
    while (path := parent_of(path)).count("/") > 1:
        found.append(path)
    return found
