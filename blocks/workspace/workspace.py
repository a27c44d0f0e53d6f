"""The Workspace block."""

import mimetypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar

from msgspec.structs import replace

from crux import Blob, CruxStore, InvalidInput, LimitExceeded, NotFound, limits
from crux.blobs.sources import Source, pieces, uploading
from crux.blocks import checks
from crux.blocks.context import STATE, Focus, Item, Section
from crux.blocks.tools import Tool
from crux.blocks.workspace import content, snapshots, text, tools, transfers
from crux.blocks.workspace.changes import Changes, Rules
from crux.blocks.workspace.content import Data
from crux.blocks.workspace.mounts import Mount, Mounts, PathLike
from crux.blocks.workspace.reading import Reading, flag, version_of
from crux.blocks.workspace.records import Record
from crux.blocks.workspace.results import File, Snapshot
from crux.errors import shown
from crux.namespaces import encode_name
from crux.twins import threaded
from crux.values import encode_object
from crux.writes import Ttl, seconds

R = TypeVar("R")


class Workspace(Reading):
    """Files with versions. Every change is one transaction.

    A relative path starts in the first of `mounts`. `history` is how many versions of a file are
    kept, and `keep_deleted` is for how long after it is deleted. A file remembers both, and starts
    with 10 and 7 days. `author` is stamped on changes.
    """

    kind = "workspace"

    def __init__(
        self,
        store: CruxStore,
        *,
        id: str = "default",
        mounts: Sequence[str | Mount] = ("/workspace", "/outputs"),
        max_files: int | None = None,
        max_bytes: int | None = None,
        history: int | None = None,
        keep_deleted: Ttl | None = None,
        author: str | None = None,
    ) -> None:
        super().__init__(store, id=id)
        if history is not None and checks.whole(history, "history") > limits.FILE_VERSIONS:
            raise LimitExceeded(f"history keeps at most {limits.FILE_VERSIONS} versions")
        self._mounts = Mounts(mounts)
        self._rules = Rules(
            history,
            None if keep_deleted is None else seconds(keep_deleted),
            _count(max_files, "max_files"),
            _count(max_bytes, "max_bytes"),
            checks.optional_text(author, "author"),
        )

    def write(
        self,
        path: PathLike,
        data: Data,
        *,
        ttl: Ttl | None = None,
        if_version: int | None = None,
        final: bool = False,
        media_type: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> File:
        """Create or replace a file from text, bytes, a Path, a binary file or a stream of bytes.

        With `if_version`, raise Conflict unless the file is at that version (0: is absent).
        """
        record = _described(self._mounts.writable(path), flag(final, "final"), media_type, metadata)
        return self._write({record.path: (record, data)}, ttl, _count(if_version, "if_version"))[0]

    def write_many(self, files: Mapping[str, Data], *, ttl: Ttl | None = None) -> list[File]:
        """Write them all or none."""
        if not isinstance(files, Mapping):
            raise InvalidInput(f"expected a mapping from paths to data, not {shown(files)}")
        given = {self._mounts.writable(path): data for path, data in files.items()}
        if len(given) < len(files):
            raise InvalidInput("two of the paths name the same file")
        return self._write({p: (_described(p), data) for p, data in given.items()}, ttl, None)

    def upload(self, data: Source) -> Blob:
        """Store a stream ahead of a transaction, which can then `write` or `append` the result."""
        if self.store.in_transaction:
            return self.store.blobs.put(data)
        return self.store.blobs.put(content.capped(pieces(data), self._rules.max_bytes))

    def append(self, path: PathLike, data: Data) -> File:
        """Add to the end of a file, or create it. A big file is not written again."""
        file = self._mounts.writable(path)
        added = content.stored(self.store, data, self._rules.max_bytes)

        def change(changes: Changes) -> None:
            if old := changes.contents([file]).get(file):
                new = old.holding(content.joined(changes.tx, old, added))
            else:
                expires = changes.deadline(self._mounts.ttl_of(file))
                new = replace(_described(file), expires=expires).holding(added)
            changes.put(new, "append")

        return self._change(file, change)[file]

    def edit(
        self,
        path: PathLike,
        old: str,
        new: str,
        *,
        replace_all: bool = False,
        if_version: int | None = None,
    ) -> File:
        """Replace text that occurs once. NotFound if it never does, and Conflict if more often."""
        file, every = self._mounts.writable(path), flag(replace_all, "replace_all")
        if not (isinstance(old, str) and isinstance(new, str) and old):
            raise InvalidInput("an edit takes two strings, and the one to find cannot be empty")

        def change(changes: Changes) -> None:
            changes.expect(file, _count(if_version, "if_version"))
            record = changes.existing(file)
            before = text.decoded(content.read(changes.tx, record, "an edit"), file)
            after = content.stored(changes.tx, text.edited(before, old, new, every, file))
            changes.put(record.holding(after), "edit")

        return self._change(file, change)[file]

    def copy(self, source: PathLike, target: PathLike, *, overwrite: bool = False) -> list[File]:
        """Copy a file or a folder to exactly `target`, and give the new files."""
        return self._transfer(source, target, False, overwrite)

    def move(self, source: PathLike, target: PathLike, *, overwrite: bool = False) -> list[File]:
        """The same, and delete the source. Its history stays under its old path."""
        return self._transfer(source, target, True, overwrite)

    def delete(
        self,
        path: PathLike,
        *,
        recursive: bool = False,
        purge: bool = False,
        if_version: int | None = None,
    ) -> int:
        """Delete a file or a folder, and count the files. With `purge` their history goes too."""
        file = self._mounts.writable(path, or_folder=flag(recursive, "recursive"))
        how = recursive, flag(purge, "purge"), _count(if_version, "if_version")
        return self.store.mutate(lambda tx: transfers.delete(tx, self._rules, file, *how))

    def undo(self, path: PathLike, *, if_version: int | None = None) -> File | None:
        """Take back the last change, and next time the one before. None if no file is left."""
        file = self._mounts.writable(path)

        def change(changes: Changes) -> None:
            changes.expect(file, _count(if_version, "if_version"))
            if (last := changes.latest(file)) is None or (last.deleted and not last.parent):
                raise NotFound(f"{file} has no change to undo")
            past = version_of(changes.tx, file, last.parent) if last.parent else None
            changes.bring_back(file, past, "undo", past.parent if past else 0)

        return self._change(file, change).get(file)

    def revert(self, path: PathLike, version: int) -> File | None:
        """Make a version from the history the newest again."""
        file = self._mounts.writable(path)

        def change(changes: Changes) -> None:
            changes.bring_back(file, version_of(changes.tx, file, version), "revert")

        return self._change(file, change).get(file)

    def finalize(self, path: PathLike) -> File:
        """Turn a draft into a final artifact, which cannot be changed until it is reopened."""
        return self._set_final(path, True)

    def reopen(self, path: PathLike) -> File:
        return self._set_final(path, False)

    def touch(self, path: PathLike, ttl: Ttl | None) -> File:
        """Count a new TTL from now, or with None keep the file for good."""
        file = self._mounts.writable(path)
        return self._change(file, lambda changes: changes.touch(file, ttl))[file]

    def snapshot(self, name: str) -> Snapshot:
        """Remember every file as it is now. It costs the same however many there are."""
        encode_name(name, "snapshot name")
        return self.store.mutate(lambda tx: snapshots.take(tx, name))

    def restore(self, snapshot: str) -> int:
        """Put the writable mounts back as they were, and count the files that changed."""
        mounts, rules = self._mounts, self._rules
        return self.store.mutate(lambda tx: transfers.restore(tx, mounts, rules, snapshot))

    def drop_snapshot(self, name: str) -> None:
        snapshots.drop(self.store, name)

    def clear(self) -> int:
        """Delete the whole workspace: every mount, with its history and the snapshots."""
        for mount in self._mounts.by_path:
            self._mounts.writable(mount, or_folder=True)
        return super().clear()

    def mutate(self, function: Callable[[Self], R]) -> R:
        """Run `function(files)` as one transaction. It may run more than once."""
        return self.store.mutate(lambda tx: function(self.within(tx)))

    def view(self) -> list[File]:
        """Every file."""
        return self.glob("/**")

    def sections(self, focus: Focus) -> list[Section]:
        page = self.list(recursive=True, limit=200)
        items = [Item(tools.summary(file), file) for file in page.files]
        if page.cursor:
            items.insert(0, Item("These are only the first files; list a folder for the rest."))
        return [Section(self.name, items, STATE - 10)]

    def all_tools(self) -> list[Tool]:
        return tools.of(self, list(self._mounts.by_path.values()))

    awrite = uploading(write)
    awrite_many = uploading(write_many)
    aupload = uploading(upload)
    aappend = uploading(append)
    aedit = threaded(edit)
    acopy = threaded(copy)
    amove = threaded(move)
    adelete = threaded(delete)
    aundo = threaded(undo)
    arevert = threaded(revert)
    afinalize = threaded(finalize)
    areopen = threaded(reopen)
    atouch = threaded(touch)
    asnapshot = threaded(snapshot)
    arestore = threaded(restore)
    adrop_snapshot = threaded(drop_snapshot)
    amutate = threaded(mutate)

    def _change(self, file: str, change: Callable[[Changes], None]) -> dict[str, File]:
        def run(tx: CruxStore) -> dict[str, File]:
            change(changes := Changes(tx, self._rules, [file]))
            return changes.apply()

        return self.store.mutate(run)

    def _write(
        self, given: dict[str, tuple[Record, Data]], ttl: Ttl | None, if_version: int | None
    ) -> list[File]:
        ttl, most = None if ttl is None else seconds(ttl), self._rules.max_bytes
        new = [rec.holding(content.stored(self.store, data, most)) for rec, data in given.values()]

        def run(tx: CruxStore) -> dict[str, File]:
            changes = Changes(tx, self._rules, given)
            for record in new:
                changes.expect(record.path, if_version)
                expires = changes.deadline(ttl or self._mounts.ttl_of(record.path))
                changes.put(replace(record, expires=expires), "write")
            return changes.apply()

        files = self.store.mutate(run)
        return [files[path] for path in given]

    def _set_final(self, path: PathLike, final: bool) -> File:
        file = self._mounts.writable(path)

        def change(changes: Changes) -> None:
            if (old := changes.existing(file)).final != final:
                # With the old parent, an undo passes over this version, to the content.
                changes.put(
                    replace(old, final=final), "finalize" if final else "reopen", old.parent
                )

        return self._change(file, change)[file]

    def _transfer(
        self, source: PathLike, target: PathLike, move: bool, overwrite: bool
    ) -> list[File]:
        mounts, rules = self._mounts, self._rules
        how = (source, target), move, flag(overwrite, "overwrite")
        return self.store.mutate(lambda tx: transfers.transfer(tx, mounts, rules, *how))


def _count(value: object, name: str) -> int | None:
    return None if value is None else checks.whole(value, name, least=0)


def _described(
    path: str,
    final: bool = False,
    media_type: str | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> Record:
    guess, compression = mimetypes.guess_type(path)
    kind = checks.optional_text(media_type, "media_type") or (None if compression else guess)
    about = checks.metadata(metadata)
    if len(encode_object({"": [about, kind]}, "metadata")) > limits.FILE_METADATA_BYTES:
        raise LimitExceeded(f"a file's metadata is at most {limits.FILE_METADATA_BYTES:,} bytes")
    return Record(path, media_type=kind, metadata=about, final=final)
