"""Every change goes through here, which keeps history, folders, snapshots and usage in step."""

import math
from collections.abc import Collection, Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from crux import Conflict, CruxStore, Delete, Doc, InvalidInput, NotFound, Set, Touch
from crux.blocks.workspace import folders, records, snapshots, usage
from crux.blocks.workspace.mounts import folders_above, parent_of
from crux.blocks.workspace.records import Record, deleted_key, head_key, record_in, version_key
from crux.blocks.workspace.results import Action, File
from crux.writes import Ttl, seconds

_WRITES_AT_ONCE = 200  # so that a request fits a frame

Writes = list[Set | Touch | Delete]


class Rules(Struct, frozen=True):
    history: int | None  # None leaves it, and `keep_deleted`, as each file has it
    keep_deleted: float | None
    max_files: int | None
    max_bytes: int | None
    author: str | None


class Changes:
    """Name the paths, stage one change for each of any of them, and then `apply`."""

    def __init__(self, tx: CruxStore, rules: Rules, paths: Collection[str]) -> None:
        self.tx = tx
        self._rules = rules
        self._staged: dict[str, Record | None] = {}  # None leaves no trace
        self._contents: dict[str, Record] = {}
        self._now: int | None = None
        limited = rules.max_files is not None or rules.max_bytes is not None
        shards = usage.SHARDS if limited or not paths else list({*map(usage.shard_of, paths)})
        entries = [head_key(each) for path in paths for each in (path, *folders_above(path))]
        keys = [snapshots.KEY, *shards, *entries, *map(deleted_key, paths)]
        self._docs = records.fetch(tx, keys, at_once=2000)
        self._tally = usage.Tally(tx, shards, self._docs, self.now)
        self._snapshots = snapshots.register_in(self._docs.get(snapshots.KEY))

    def now(self) -> int:
        """Asked for only when it matters, since from a server it takes a round trip."""
        if self._now is None:
            self._now = records.epoch_ms(self.tx.now())
        return self._now

    def deadline(self, ttl: Ttl | None) -> int | None:
        return None if ttl is None else self.now() + math.ceil(round(seconds(ttl) * 1000, 3) or 1)

    def has_expired(self, record: Record) -> bool:
        return record.expires is not None and record.expires <= self.now()

    def latest(self, path: str) -> Record | None:
        """The last version, without its content. It may be a deletion."""
        doc = self._docs.get(head_key(path))
        if doc is None or records.is_folder(doc):
            doc = self._docs.get(deleted_key(path))
        return record_in(doc) if doc else None

    def current(self, path: str) -> Record | None:
        # A document can outlast its record's deadline by as long as its transaction took.
        record = self.latest(path)
        return record if record and not record.deleted and not self.has_expired(record) else None

    def contents(self, paths: Iterable[str]) -> dict[str, Record]:
        """The files among these, with their content."""
        heads = list(filter(None, map(self.current, paths)))
        missing = [version_key(h.path, h.version) for h in heads if h.path not in self._contents]
        for doc in records.fetch(self.tx, missing).values():
            self._contents[doc.value["path"]] = record_in(doc)
        return {head.path: self._contents[head.path] for head in heads}

    def existing(self, path: str) -> Record:
        if (record := self.contents([path]).get(path)) is None:
            self.refuse_folder(path)
            raise NotFound(f"there is no file {path}")
        return record

    def expect(self, path: str, version: int | None) -> None:
        found = record.version if (record := self.current(path)) else 0
        if version is not None and found != version:
            state = f"is at version {found}" if found else "does not exist"
            raise Conflict(
                f"{path} {state}, not at version {version}" if version else f"{path} exists already"
            )

    def put(self, record: Record, action: Action, parent: int | None = None) -> None:
        """`parent` is where an undo will lead, if not to the version that this replaces."""
        old, last = self.current(record.path), self.latest(record.path)
        if old and old.final and action not in ("finalize", "reopen"):
            raise Conflict(f"{record.path} is final; reopen it to change it")
        if old and parent is None and _is_same(old, record):
            return
        number = last.version if last else 0
        history = self._rules.history or (last or record).history
        # An undo drops no version, or it would use up the history that it walks back through.
        wanted = 1 if action == "undo" else number + 2 - history
        self._staged[record.path] = replace(
            record,
            version=number + 1,
            action=action,
            author=self._rules.author,
            parent=number if parent is None else parent,
            oldest=max(last.oldest if last else 1, wanted),
            history=history,
            keep_deleted=self._rules.keep_deleted or (last or record).keep_deleted,
            epoch=self._snapshots.epoch,
        )

    def touch(self, path: str, ttl: Ttl | None) -> None:
        """It makes no version, or renewals would push the content out of the history."""
        old, expires = self.existing(path), self.deadline(ttl)
        if expires != old.expires:
            self._staged[path] = replace(old, expires=expires, epoch=self._snapshots.epoch)

    def remove(self, path: str, action: Action, parent: int | None = None) -> None:
        old = self.current(path)
        self.put(Record(path, deleted=True, expires=old.expires if old else None), action, parent)

    def bring_back(
        self, path: str, past: Record | None, action: Action, parent: int | None = None
    ) -> None:
        """Return to an earlier version's content, as a draft under the file's present TTL."""
        if (last := self.latest(path)) is None or self.has_expired(last):
            raise NotFound(f"there is no file {path}")
        if past and not past.deleted:
            self.put(replace(past, final=False, expires=last.expires), action, parent)
        elif not last.deleted:
            self.remove(path, action, parent)

    def purge(self, path: str) -> None:
        self.remove(path, "delete")
        self._staged[path] = None

    def apply(self) -> dict[str, File]:
        """Write what is staged. Gives the named paths' files as they now are."""
        tally, rules = self._tally, self._rules
        gone = tally.settle()
        above, batches = self._folders()
        self.contents(path for path in self._staged if self._unsaved(path))
        for path, new in self._staged.items():
            if old := self.current(path):
                tally.count(old, -1)
            if new and not new.deleted:
                tally.count(new, 1)
            else:
                gone.append(path)
            batches.append(self._set_aside(path) + self._versions(path, new))
        tally.check(rules.max_files, rules.max_bytes)
        batches += ([write] for write in tally.writes())
        self._write(batches)
        folders.prune(self.tx, map(parent_of, gone), kept=above)
        heads = (doc for key, doc in self._docs.items() if key.startswith("f:"))
        return {d.value["path"]: records.file_in(d) for d in heads if not records.is_folder(d)}

    def _folders(self) -> tuple[set[str], list[Writes]]:
        """The folders that the staged files are in, and the writes that make them."""
        files = {path: new for path, new in self._staged.items() if new and not new.deleted}
        expiring: dict[str, bool] = {}
        for path, new in files.items():
            self.refuse_folder(path)
            for folder in folders_above(path):
                expiring[folder] = expiring.get(folder, False) or new.expires is not None
        writes: list[Writes] = []
        for folder, flag in expiring.items():
            doc = self._docs.get(key := head_key(folder))
            if folder in files or (doc and not records.is_folder(doc)):
                raise Conflict(f"{folder} is a file, so nothing can be inside it")
            if doc is None or (flag and not doc.value["expiring"]):
                writes.append([Set(key, folders.entry(folder, expiring=flag))])
        return set(expiring), writes

    def refuse_folder(self, path: str, advice: str = "") -> None:
        doc = self._docs.get(head_key(path))
        if doc and records.is_folder(doc) and folders.holds_files(self.tx, doc):
            raise InvalidInput(f"{path} is a folder, not a file{advice}")

    def _unsaved(self, path: str) -> list[int]:
        """The snapshots that were taken since the path last changed."""
        epoch = last.epoch if (last := self.latest(path)) else 0
        return [id for id, _ in self._snapshots.taken.values() if id > epoch]

    def _set_aside(self, path: str) -> Writes:
        writes: Writes = []
        for id in self._unsaved(path):
            writes.append(Set(snapshots.mark_key(id, path), {"path": path}, if_absent=True))
            if old := self._contents.get(path):
                key, ttl = snapshots.kept_key(id, path), self._ttl(old.expires)
                writes.append(Set(key, old.whole(), ttl, blobs=old.content.blobs))
        return writes

    def _versions(self, path: str, new: Record | None) -> Writes:
        last = self.latest(path)
        held = range(last.oldest, last.version + 1) if last else range(0)
        if last and self.has_expired(last):
            keep_from = held.stop
        else:
            keep_from = new.oldest if new else held.stop
        writes: Writes = [Delete(version_key(path, n)) for n in held if n < keep_from]
        if last and (new is None or new.deleted != last.deleted):
            writes.append(Delete(deleted_key(path) if last.deleted else head_key(path)))
        if new is None:
            return writes
        deadline = new.expires
        if new.deleted:
            deadline = min(filter(None, [deadline, self.deadline(new.keep_deleted)]))
        ttl = self._ttl(deadline)
        # All of a file's documents go at one moment, so that no older version ever shows through.
        if ttl or (last and (last.expires or last.deleted)):
            writes += [
                Touch(version_key(path, n), ttl) for n in held if keep_from <= n < new.version
            ]
        return [
            *writes,
            Set(version_key(path, new.version), new.whole(), ttl, blobs=new.content.blobs),
            Set(deleted_key(path) if new.deleted else head_key(path), new.head(), ttl),
        ]

    def _ttl(self, deadline: int | None) -> float | None:
        return None if deadline is None else (deadline - self.now()) / 1000

    def _write(self, batches: list[Writes]) -> None:
        waiting: list[Any] = []
        for number, batch in enumerate(batches, 1):
            waiting += batch
            if len(waiting) >= _WRITES_AT_ONCE or number == len(batches):
                for write, result in zip(waiting, self.tx.write(waiting), strict=True):
                    if isinstance(write, Delete):
                        self._docs.pop(write.key, None)
                    elif isinstance(result, Doc) and write.key.startswith("f:"):
                        self._docs[write.key] = result
                waiting = []


def _is_same(old: Record, new: Record) -> bool:
    fields = "sha256", "media_type", "metadata", "final", "expires"
    return bool(old.sha256) and all(getattr(old, name) == getattr(new, name) for name in fields)
