"""A workspace as a model's tools. What they return is cut to fit a prompt, and says so."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from crux import InvalidInput
from crux.blocks.tools import Tool, tool
from crux.blocks.workspace import text
from crux.blocks.workspace.mounts import Mount
from crux.blocks.workspace.results import File, Version

if TYPE_CHECKING:
    from crux.blocks.workspace.workspace import Workspace

_CHARACTERS = 20_000
_ENTRIES = 200
_CONTINUATIONS = bytes(range(0x80, 0xC0))


def summary(file: File) -> str:
    state = "final" if file.final else "draft"
    return f"{file.path} ({file.size:,} bytes, version {file.version}, {state})"


def of(files: "Workspace", mounts: list[Mount]) -> list[Tool]:
    tools = _reading(files) + (_writing(files) if any(not m.read_only for m in mounts) else [])
    places = ", ".join(m.path + " (read-only)" * m.read_only for m in mounts)
    where = f"Files are under {places}; a relative path starts in {mounts[0].path}."
    return [
        replace(t, description=f"{t.description} {where}")
        if t.name in ("list_files", "create_file")
        else t
        for t in tools
    ]


def _reading(files: "Workspace") -> list[Tool]:
    def list_files(path: str = "/", recursive: bool = False, cursor: str | None = None) -> Any:
        """List a folder's files and folders. Pass the result's cursor back for more."""
        page = files.list(path, recursive=recursive, limit=_ENTRIES, cursor=cursor)
        found = list(map(summary, page.files))
        return {"folders": page.folders, "files": found, "cursor": page.cursor}

    def find_files(pattern: str) -> Any:
        """Find files by a glob, such as **/*.py or /outputs/report.{md,pdf}."""
        found = files.glob(pattern, limit=_ENTRIES + 1)
        return {"files": list(map(summary, found[:_ENTRIES])), "more": len(found) > _ENTRIES}

    def read_file(path: str, line: int = 1, limit: int = 500, version: int | None = None) -> Any:
        """Read a text file from line number `line`. Go on from next_line, unless it is null."""
        window = files.read_lines(path, line, min(limit, _CHARACTERS), version=version)
        shown, room = list[str](), _CHARACTERS
        for each in window.lines:
            if shown and len(each) >= room:
                break
            shown.append(_cut(each, room))
            room -= len(each) + 1
        more = window.more or len(shown) < len(window.lines)
        return {"text": "\n".join(shown), "next_line": line + len(shown) if more else None}

    def read_file_part(path: str, offset: int = 0) -> Any:
        """Read a text file from a byte offset: for very long lines, or the end of a big file."""
        data = files.read_bytes(path, offset, _CHARACTERS + 4)
        end = len(data)
        if more := end == _CHARACTERS + 4:  # it ends before the last character that it has begun
            end = len(data.rstrip(_CONTINUATIONS)) - 1
        if end < 1 and more:
            raise InvalidInput(f"{path} is not UTF-8 text")
        whole = data[:end].lstrip(_CONTINUATIONS) if offset else data[:end]
        return {"text": text.decoded(whole, path), "next_offset": offset + end if more else None}

    def grep_files(
        pattern: str, path: str = "/", glob: str | None = None, ignore_case: bool = False
    ) -> Any:
        """Find the lines that match a regular expression, in a file or below a folder. `glob`
        picks files, as in *.py. Look-around and backreferences are not supported."""
        found = files.grep(pattern, path, glob=glob, ignore_case=ignore_case, limit=60)
        return {
            "matches": [f"{m.path}:{m.line}: {_cut(m.text, 300)}" for m in found.matches],
            "skipped": list(found.skipped.values())[:20],
            "more": found.stopped is not None,
        }

    def file_history(path: str) -> list[Version]:
        """List a file's kept versions, the newest first. It works for a deleted file too."""
        return files.history(path)

    def diff_file(path: str, old: int | None = None, new: int | None = None) -> str:
        """Show what changed between two versions of a file; by default, its last change."""
        return _cut(files.diff(path, old, new), _CHARACTERS)

    reads = list_files, find_files, read_file, read_file_part, grep_files, file_history, diff_file
    return [tool(function) for function in reads]


def _writing(files: "Workspace") -> list[Tool]:
    def create_file(path: str, content: str) -> str:
        """Create a text file, with any folders that it needs. It fails if the file exists."""
        return summary(files.write(path, content, if_version=0))

    def append_file(path: str, content: str) -> str:
        """Add text to the end of a file, or create it. No newline is added."""
        return summary(files.append(path, content))

    def edit_file(path: str, old: str, new: str, replace_all: bool = False) -> str:
        """Replace `old` by `new` in a text file. It must occur exactly once, unless replace_all."""
        return summary(files.edit(path, old, new, replace_all=replace_all))

    def copy_file(source: str, target: str) -> str:
        """Copy a file or a folder. `target` is the whole new path, and nothing is overwritten."""
        return f"Copied {len(files.copy(source, target))} file(s) to {target}"

    def move_file(source: str, target: str) -> str:
        """Move or rename a file or a folder. `target` is the whole new path, and nothing is
        overwritten."""
        return f"Moved {len(files.move(source, target))} file(s) to {target}"

    def revert_file(path: str, version: int) -> str:
        """Bring back a version from a file's history, also of a deleted file."""

        def revert(joined: "Workspace") -> File:
            if (file := joined.revert(path, version)) is None:
                raise InvalidInput(f"version {version} of {path} is its deletion")
            return file

        return summary(files.mutate(revert))

    def finalize_file(path: str) -> str:
        """Mark a finished file as final. After that you cannot change, move or delete it."""
        return summary(files.finalize(path))

    def overwrite_file(path: str, content: str) -> str:
        """Replace all of a file's content, or create it."""

        def overwrite(joined: "Workspace") -> File:
            if (old := joined.stat(path)) is None:
                return joined.write(path, content)
            ttl = old.expires_at - joined.store.now() if old.expires_at else None
            kind, about = old.media_type, old.metadata
            return joined.write(path, content, ttl=ttl, media_type=kind, metadata=about)

        return summary(files.mutate(overwrite))

    def delete_file(path: str, recursive: bool = False) -> str:
        """Delete a file, or with `recursive` a folder and all that is in it."""
        return f"Deleted {files.delete(path, recursive=recursive)} file(s)"

    safe = create_file, append_file, edit_file, copy_file, move_file, revert_file, finalize_file
    return [
        *(tool(function, "write") for function in safe),
        tool(overwrite_file, "destroy"),
        tool(delete_file, "destroy"),
    ]


def _cut(whole: str, most: int) -> str:
    rest = len(whole) - most
    return whole if rest <= 0 else f"{whole[:most]}[… {rest:,} more characters]"
