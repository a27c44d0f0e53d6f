"""How many files and bytes there are, kept as counts so that no write has to list the files.

The counts are in shards, so that writers of different files seldom meet. A file that expires
cannot take itself off them, so it leaves a note under its deadline, which is settled later.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice, takewhile
from zlib import crc32

import msgspec
from msgspec import Struct

from crux import CruxStore, Delete, Doc, LimitExceeded, Set
from crux.blocks.workspace.records import Record, head_key

SHARDS = [f"u:{number:x}" for number in range(16)]

_SETTLED_AT_ONCE = 50


class Shard(Struct):
    files: int = 0
    bytes: int = 0
    due: int | None = None  # no note's deadline is before it


def shard_of(path: str) -> str:
    return SHARDS[crc32(path.encode()) % len(SHARDS)]


class Tally:
    """Some of the shards, and the writes that bring them up to date."""

    def __init__(
        self, tx: CruxStore, keys: list[str], docs: Mapping[str, Doc], now: Callable[[], int]
    ) -> None:
        self._tx = tx
        self._now = now
        self._shards = {
            key: msgspec.convert(docs[key].value, Shard) if key in docs else Shard() for key in keys
        }
        self._changed: set[str] = set()
        self._settled: set[str] = set()
        self._notes: list[Set | Delete] = []
        self._more_files = self._more_bytes = 0

    @property
    def overdue(self) -> list[str]:
        return [key for key, s in self._shards.items() if s.due and s.due <= self._now()]

    def settle(self) -> list[str]:
        """Take some expired files off the counts, and give their paths."""
        paths = []
        for key in self.overdue:
            shard, notes = self._shards[key], self._notes_of(key)
            self._changed.add(key)
            shard.due = None
            for number, note in enumerate(islice(notes, _SETTLED_AT_ONCE + 1)):
                if number == _SETTLED_AT_ONCE or note.value["at"] > self._now():
                    shard.due = note.value["at"]
                    break
                shard.files -= 1
                shard.bytes -= note.value["size"]
                self._notes.append(Delete(note.key))
                self._settled.add(note.key)
                paths.append(note.value["path"])
        return paths

    def count(self, record: Record, sign: int) -> None:
        """Add a file, or with -1 take it off."""
        shard = self._shards[key := shard_of(record.path)]
        self._changed.add(key)
        shard.files += sign
        shard.bytes += sign * record.size
        self._more_files += sign
        self._more_bytes += sign * record.size
        if (at := record.expires) is None:
            return
        note = f"x{key[1:]}:{at:016}{record.path}"
        if sign < 0:
            self._notes.append(Delete(note))
        else:
            self._notes.append(Set(note, {"path": record.path, "size": record.size, "at": at}))
            shard.due = min(shard.due or at, at)

    def totals(self) -> Iterator[tuple[int, int]]:
        """Files and bytes, less one more expired file each time. The last is the true figure."""
        files = sum(shard.files for shard in self._shards.values())
        size = sum(shard.bytes for shard in self._shards.values())
        yield files, size
        for key in self.overdue:
            for note in takewhile(lambda n: n.value["at"] <= self._now(), self._notes_of(key)):
                if note.key not in self._settled:
                    files, size = files - 1, size - note.value["size"]
                    yield files, size

    def read_next_to_expire(self) -> None:
        """So that a watch of the totals wakes when they fall by themselves."""
        keys = []
        for key, shard in self._shards.items():
            notes = self._notes_of(key) if shard.due else iter(())
            if note := next((n for n in notes if n.value["at"] > self._now()), None):
                keys.append(head_key(note.value["path"]))
        self._tx.get_many(keys)

    def check(self, max_files: int | None, max_bytes: int | None) -> None:
        """Only growth is refused, so that a workspace over its quota can still be tidied."""
        for files, size in self.totals():
            if max_files is not None and self._more_files > 0 and files > max_files:
                excess = f"{files:,} files, and its quota is {max_files:,}"
            elif max_bytes is not None and self._more_bytes > 0 and size > max_bytes:
                excess = f"{size:,} bytes, and its quota is {max_bytes:,}"
            else:
                return
        raise LimitExceeded(f"the workspace would hold {excess}; delete some files first")

    def writes(self) -> list[Set | Delete]:
        counts = [Set(key, msgspec.to_builtins(self._shards[key])) for key in self._changed]
        return self._notes + counts

    def _notes_of(self, key: str) -> Iterator[Doc]:
        return self._tx.scan(f"x{key[1:]}:", page_size=_SETTLED_AT_ONCE + 1)
