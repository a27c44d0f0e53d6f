"""A Workspace block as Pydantic AI's workspace: files, and no commands.

The block has no empty folders, so those are marks in a block of their own inside it, each under its
path and a slash. The mark of the root says that the environment exists.
"""

import errno
import os
import posixpath
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeVar

from pydantic_ai import RunContext, workspaces
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import Authority
from pydantic_ai.workspaces import (
    FileEntry,
    WorkspaceReadOnlyError,
    WorkspaceRef,
    WorkspaceUnavailableError,
)

from crux import Closed, Conflict, CruxStore, InvalidInput, LimitExceeded, PermissionDenied
from crux.blocks import Workspace
from crux.blocks.ids import digest
from crux.blocks.workspace.mounts import ROOT, folders_above
from crux.transports.frameworks.arguments import expected
from crux.twins import in_thread

R = TypeVar("R")

_PROVIDER = "crux"


class CruxWorkspaceBackend:
    """For `agent.run(workspace=...)`. A `ref` confirms the block, and never leads to another."""

    def __init__(self, files: Workspace, ref: WorkspaceRef | None = None) -> None:
        self.files = expected(files, Workspace, "a Workspace block")
        self._ref = ref
        self._own = WorkspaceRef(provider=_PROVIDER, id=digest(files.store.path))

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    async def working_dir(self) -> str:
        return await self._do("read", lambda tree: tree.mounts.home)

    async def exists(self, path: str) -> bool:
        return await self._do("read", lambda tree: tree.entry(path)) is not None

    async def stat(self, path: str) -> FileEntry:
        return await self._do("read", lambda tree: tree.existing(path))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        return await self._do("read", lambda tree: tree.entries(path))

    async def read_bytes(self, path: str) -> bytes:
        return await self._do("read", lambda tree: tree.read(path))

    async def write_bytes(self, path: str, data: bytes) -> None:
        await self._do("write", lambda tree: tree.write(path, data))

    async def make_dir(self, path: str) -> None:
        await self._do("write", lambda tree: tree.make(path))

    async def remove(self, path: str) -> None:
        await self._do("write", lambda tree: tree.remove(path))

    async def move(self, src: str, dst: str) -> None:
        await self._do("write", lambda tree: tree.transfer(src, dst, move=True))

    async def copy(self, src: str, dst: str) -> None:
        await self._do("write", lambda tree: tree.transfer(src, dst, move=False))

    async def _do(self, effect: Literal["read", "write"], work: "Callable[[_Tree], R]") -> R:
        """One transaction, whose errors are the built-in ones that the framework expects."""

        def attached(tx: CruxStore) -> R:
            tree = _Tree(self.files.within(tx))
            if self._ref != self._own or not tree.is_there():
                raise WorkspaceUnavailableError(
                    f"{self._ref} is not {self.files!r}, or was cleared"
                )
            return work(tree)

        def run() -> R:
            if self._ref is None:
                with suppress(PermissionDenied):  # a reader can use one that holds files
                    _Tree(self.files).marks.set_if_absent(ROOT, {})
                self._ref = self._own
            return (self.files.store.query if effect == "read" else self.files.store.mutate)(
                attached
            )

        try:
            return await in_thread(run)
        except Closed as error:
            raise WorkspaceUnavailableError(str(error)) from error
        except PermissionDenied as error:
            refusal = WorkspaceReadOnlyError if effect == "write" else PermissionError
            raise refusal(str(error)) from error
        except LimitExceeded as error:
            raise OSError(errno.ENOSPC, str(error)) from error
        except (InvalidInput, Conflict) as error:  # outside the mounts, or a final file
            raise PermissionError(errno.EACCES, str(error)) from error


@dataclass
class CruxWorkspace(AbstractCapability[Any]):
    """For `Agent(capabilities=[...])`. Give a function of the `RunContext` for each user's own.

    Agents and users write these files, so by default none of them speaks for the application.
    """

    files: Workspace | Callable[[RunContext[Any]], Workspace]
    _: KW_ONLY
    authority: Authority = "none"

    @classmethod
    def get_serialization_name(cls) -> None:
        """An agent's spec cannot name an open store."""

    def get_workspace(
        self, ctx: RunContext[Any], *, ref: WorkspaceRef | None
    ) -> workspaces.Workspace | None:
        if ref and ref.provider != _PROVIDER:
            return None
        files = self.files(ctx) if callable(self.files) else self.files
        plain = workspaces.Workspace(CruxWorkspaceBackend(files, ref))
        return workspaces.AuthorityWorkspace(plain, authority=self.authority)


class _Tree:
    """The files and the marks together, as a file system."""

    def __init__(self, files: Workspace) -> None:
        self.files, self.mounts = files, files._mounts
        self.marks = files.store.block("folders")

    def is_there(self) -> bool:
        return bool(self.marks.get(ROOT)) or self._holds_files(ROOT)

    def entry(self, path: str) -> FileEntry | None:
        try:
            path = self.mounts.resolve(path)
        except InvalidInput:
            return None
        if file := self.files.stat(path):
            return _entry(path, file.size)
        if path.count("/") == 1 or self._holds_files(path) or self.marks.count(f"{path}/"):
            return _entry(path)
        return None

    def existing(self, path: str) -> FileEntry:
        if entry := self.entry(path):
            return entry
        raise _error(errno.ENOENT, path)

    def entries(self, path: str) -> list[FileEntry]:
        if not (folder := self.existing(path)).is_dir:
            raise _error(errno.ENOTDIR, path)
        sizes: dict[str, int | None] = {}
        if folder.path != ROOT:
            names = (mark.split("/")[1] for mark in self._marks_below(folder.path))
            sizes = {f"{folder.path}/{name}": None for name in names if name}
        cursor = None
        while True:
            page = self.files.list(folder.path, limit=1000, cursor=cursor)
            sizes |= dict.fromkeys(page.folders) | {file.path: file.size for file in page.files}
            if (cursor := page.cursor) is None:
                return [_entry(found, sizes[found]) for found in sorted(sizes)]

    def read(self, path: str) -> bytes:
        if self.existing(path).is_dir:
            raise _error(errno.EISDIR, path)
        return self.files.read_bytes(path)

    def write(self, path: str, data: bytes) -> None:
        if (old := self.entry(path)) and old.is_dir:
            raise _error(errno.EISDIR, path)
        self.files.write(path if old else self._free(path), data)

    def make(self, path: str) -> None:
        if (old := self.entry(path)) is None:
            self.marks.set(f"{self._free(path)}/", {})
        elif not old.is_dir:
            raise _error(errno.EEXIST, path)

    def remove(self, path: str) -> None:
        if (path := self.existing(path).path).count("/") == 1:
            raise ValueError(f"{path} is a root of the workspace, and cannot be removed")
        self.files.delete(path, recursive=True)
        self.marks.delete_many([path + mark for mark in self._marks_below(path)])
        self.make(posixpath.dirname(path))  # it stays, even if nothing is left in it

    def transfer(self, source: str, target: str, *, move: bool) -> None:
        found, target = self.existing(source), self._free(target)
        if not found.is_dir or self._holds_files(found.path):
            transfer = self.files.move if move else self.files.copy
            transfer(found.path, target, overwrite=True)
        marks = self._marks_below(found.path)
        self.marks.set_many({target + mark: {} for mark in marks})
        if move:
            self.marks.delete_many([self.mounts.writable(found.path) + mark for mark in marks])
            self.make(posixpath.dirname(found.path))

    def _free(self, path: str) -> str:
        """A path that may be written, and has no file above it."""
        path = self.mounts.writable(path)
        if any(map(self.files.stat, folders_above(path))):
            raise _error(errno.ENOTDIR, path)
        return path

    def _holds_files(self, folder: str) -> bool:
        return bool(self.files.list(folder, recursive=True, limit=1).files)

    def _marks_below(self, folder: str) -> list[str]:
        """Each from the slash after the folder."""
        return [doc.key[len(folder) :] for doc in self.marks.scan(f"{folder}/")]


def _entry(path: str, size: int | None = None) -> FileEntry:
    return FileEntry(name=posixpath.basename(path), path=path, is_dir=size is None, size=size)


def _error(code: int, path: str) -> OSError:
    """Its class follows from the code."""
    return OSError(code, os.strerror(code), path)
