"""The half of a workspace that only reads."""

import builtins
from collections.abc import AsyncIterator, Iterator
from itertools import islice

from crux import CruxStore, InvalidInput, NotFound
from crux.blocks import checks
from crux.blocks.block import Block
from crux.blocks.workspace import content, folders, records, snapshots, text, usage
from crux.blocks.workspace.changes import Changes, Rules
from crux.blocks.workspace.grep import Search
from crux.blocks.workspace.mounts import ROOT, Mounts, PathLike, segments
from crux.blocks.workspace.records import Record, head_key
from crux.blocks.workspace.results import (
    Difference,
    Entries,
    File,
    Lines,
    Matches,
    Snapshot,
    Usage,
    Version,
)
from crux.errors import shown
from crux.twins import in_thread, threaded

_OF_CONTENT = {"action": {"$nin": ["finalize", "reopen"]}}


class Reading(Block[list[File]]):
    _mounts: Mounts
    _rules: Rules

    def stat(self, path: PathLike) -> File | None:
        """The file without its content, or None if there is no file at this path."""
        doc = self.store.get(head_key(self._mounts.resolve(path)))
        return records.file_in(doc) if doc and not records.is_folder(doc) else None

    def list(
        self,
        path: PathLike = ROOT,
        *,
        recursive: bool = False,
        limit: int = 100,
        cursor: str | None = None,
    ) -> Entries:
        """A page of a folder's files and folders, or with `recursive` of all the files below it."""
        folder, deep = self._mounts.resolve(path), flag(recursive, "recursive")
        checks.whole(limit, "limit")
        return folders.listing(self.store, self._mounts, folder, deep, limit, cursor)

    def glob(self, pattern: str, *, limit: int | None = None) -> builtins.list[File]:
        """The files that match a pattern such as `src/**/*.{py,md}`: all, or the first `limit`."""
        most = None if limit is None else checks.whole(limit, "limit")
        found = folders.glob(self.store, self._mounts, self._mounts.absolute(pattern))
        return list(map(records.file_in, islice(found, most)))

    def stream(
        self,
        path: PathLike,
        start: int = 0,
        length: int | None = None,
        *,
        version: int | None = None,
        snapshot: str | None = None,
    ) -> Iterator[bytes]:
        """The file as it is now, or `length` bytes from `start`, in pieces of up to 1 MiB."""
        checks.whole(start, "start", least=0)
        if length is not None:
            checks.whole(length, "length", least=0)
        return content.stream(self.store, self._existing(path, version, snapshot), start, length)

    async def astream(
        self,
        path: PathLike,
        start: int = 0,
        length: int | None = None,
        *,
        version: int | None = None,
        snapshot: str | None = None,
    ) -> AsyncIterator[bytes]:
        parts = await in_thread(
            self.stream, path, start, length, version=version, snapshot=snapshot
        )
        while part := await in_thread(next, parts, b""):
            yield part

    def read_bytes(
        self,
        path: PathLike,
        start: int = 0,
        length: int | None = None,
        *,
        version: int | None = None,
        snapshot: str | None = None,
    ) -> bytes:
        return b"".join(self.stream(path, start, length, version=version, snapshot=snapshot))

    def read_text(
        self,
        path: PathLike,
        *,
        encoding: str = "utf-8",
        version: int | None = None,
        snapshot: str | None = None,
    ) -> str:
        """The text exactly as it is stored, with its line endings and any byte order mark."""
        data = self.read_bytes(path, version=version, snapshot=snapshot)
        try:
            return data.decode(encoding)
        except (LookupError, TypeError):
            raise InvalidInput(f"there is no text encoding named {shown(encoding)}") from None
        except ValueError as error:
            raise InvalidInput(
                f"{path} is not {encoding} text ({error}); pass encoding=, or use read_bytes"
            ) from None

    def read_lines(
        self,
        path: PathLike,
        start: int = 1,
        limit: int = 200,
        *,
        version: int | None = None,
        snapshot: str | None = None,
    ) -> Lines:
        """Up to `limit` lines from number `start`. It reads no further into the file than that."""
        bounds = checks.whole(start, "start"), checks.whole(limit, "limit")
        record = self._existing(path, version, snapshot)
        return text.window(content.stream(self.store, record), record.path, *bounds)

    def grep(
        self,
        pattern: str,
        path: PathLike = ROOT,
        *,
        glob: str | None = None,
        literal: bool = False,
        ignore_case: bool = False,
        limit: int = 100,
    ) -> Matches:
        """The lines that match a regular expression, in a file or below a folder.

        `glob` picks files by their path from there, or from their mount if `path` is the root.
        If it has no slash, it picks them by their name.
        """
        place = self._mounts.resolve(path)
        search = Search(
            pattern,
            literal=flag(literal, "literal"),
            ignore_case=flag(ignore_case, "ignore_case"),
            limit=checks.whole(limit, "limit"),
        )
        names = segments("*" if glob is None else glob)
        matches = folders.matcher("/".join(names if "/" in str(glob) else ["**", *names]))
        depth = 0 if str(glob).startswith(ROOT) else place.count("/")  # the root's is a mount's
        if record := records.newest(self.store, place):
            return search.in_file(self.store, record)
        if place.count("/") > 1 and not self.store.get(head_key(place)):
            raise NotFound(f"there is no file or folder {place}")
        heads = (d for f in self._mounts.under(place) for d in folders.files_below(self.store, f))
        return search.in_files(
            self.store, heads, lambda found: matches(found.split("/", depth + 1)[-1])
        )

    def history(self, path: PathLike) -> builtins.list[Version]:
        """The versions that are kept, the newest first. A deleted file has them too."""
        docs = self.store.list(records.versions_of(self._mounts.file(path)), limit=1000).docs
        return list(map(records.version_in, docs))

    def diff(
        self,
        path: PathLike,
        old: int | None = None,
        new: int | None = None,
        *,
        snapshot: str | None = None,
    ) -> str:
        """A unified diff between two versions, or from a snapshot. By default, the last change."""
        file = self._mounts.file(path)

        def sides(tx: CruxStore) -> tuple[Record | None, Record | None]:
            if snapshot is not None:
                return _find(tx, file, old, snapshot), _find(tx, file, new, None)
            versions = records.versions_of(file)
            docs = tx.list(versions, filter=_OF_CONTENT, limit=1).docs
            if not (docs := docs or tx.list(versions, limit=1).docs):
                raise NotFound(f"there is no file {file}")
            after = records.record_in(docs[0]) if new is None else version_of(tx, file, new)
            number = after.version - 1 if old is None else old
            return (None if number == 0 else version_of(tx, file, number)), after

        found = self.store.query(sides)
        before, after = (content.read(self.store, r, "a diff") if r else b"" for r in found)
        one, two = (f"{file}\tv{r.version}" if r and not r.deleted else "/dev/null" for r in found)
        return text.diff(before, after, file, (one, two))

    def snapshots(self) -> builtins.list[Snapshot]:
        """The oldest first."""
        return snapshots.listed(self.store)

    def changed_since(self, snapshot: str) -> builtins.list[Difference]:
        def compare(tx: CruxStore) -> list[Difference]:
            return [
                Difference(path, "added" if not then else "changed" if now else "deleted")
                for path, then, now in snapshots.differences(tx, snapshot, self._mounts.of)
            ]

        return self.store.query(compare)

    def usage(self) -> Usage:
        """The current files of all mounts, whether or not this handle has them."""

        def count(tx: CruxStore) -> tuple[int, int, bool]:
            docs, now = records.fetch(tx, usage.SHARDS), records.epoch_ms(tx.now())
            tally = usage.Tally(tx, usage.SHARDS, docs, lambda: now)
            tally.read_next_to_expire()
            return *min(tally.totals()), bool(tally.overdue)

        files, size, overdue = self.store.query(count)
        if overdue:
            self.store.defer(lambda tx: Changes(tx, self._rules, []).apply())
        return Usage(files, size, self._rules.max_files, self._rules.max_bytes)

    astat = threaded(stat)
    alist = threaded(list)
    aglob = threaded(glob)
    aread_bytes = threaded(read_bytes)
    aread_text = threaded(read_text)
    aread_lines = threaded(read_lines)
    agrep = threaded(grep)
    ahistory = threaded(history)
    adiff = threaded(diff)
    asnapshots = threaded(snapshots)
    achanged_since = threaded(changed_since)
    ausage = threaded(usage)

    def _existing(self, path: PathLike, version: int | None, snapshot: str | None) -> Record:
        file = self._mounts.file(path)
        if snapshot is None:
            record = _find(self.store, file, version, None)
        else:
            record = self.store.query(lambda tx: _find(tx, file, version, snapshot))
        if record and not record.deleted:
            return record
        if version is not None or snapshot is not None:
            when = f"version {version}" if snapshot is None else f"the snapshot {shown(snapshot)}"
            raise NotFound(f"there was no file {file} at {when}")
        doc = self.store.get(head_key(file))
        if doc and records.is_folder(doc) and folders.holds_files(self.store, doc):
            raise InvalidInput(f"{file} is a folder, not a file")
        raise NotFound(f"there is no file {file}")


def flag(value: object, name: str) -> bool:
    if type(value) is not bool:
        raise InvalidInput(f"{name} must be True or False, not {shown(value)}")
    return value


def version_of(store: CruxStore, path: str, version: int) -> Record:
    number = min(checks.whole(version, "version"), 2**53)
    if (doc := store.get(records.version_key(path, number))) is None:
        raise NotFound(f"version {number} of {path} is not kept; its history shows those that are")
    return records.record_in(doc)


def _find(store: CruxStore, path: str, version: int | None, snapshot: str | None) -> Record | None:
    if snapshot is None:
        return records.newest(store, path) if version is None else version_of(store, path, version)
    if version is not None:
        raise InvalidInput("name a version or a snapshot, not both")
    return snapshots.file_at(store, snapshot, path)
