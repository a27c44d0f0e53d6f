"""Snapshots. Taking one copies nothing: a file is set aside when it first changes afterwards."""

from collections.abc import Callable, Iterator
from itertools import islice

import msgspec
from msgspec import Struct

from crux import Conflict, CruxStore, Delete, Doc, LimitExceeded, NotFound, limits
from crux.blocks.workspace import records
from crux.blocks.workspace.records import Record, head_key, record_in, version_key
from crux.blocks.workspace.results import Snapshot
from crux.documents import moment_at
from crux.errors import shown

KEY = "snapshots"

_AT_ONCE = 200


class Register(Struct):
    epoch: int = 0
    taken: dict[str, tuple[int, int]] = {}  # by name: its id, and when
    dropped: list[int] = []  # ids that still have documents to delete

    def id_of(self, name: str) -> int:
        if not isinstance(name, str) or name not in self.taken:
            raise NotFound(f"there is no snapshot named {shown(name)}")
        return self.taken[name][0]


def register_in(doc: Doc | None) -> Register:
    return msgspec.convert(doc.value, Register) if doc else Register()


def mark_key(id: int, path: str = "") -> str:
    """Says that the path has changed. It is apart from what was kept, since that may expire."""
    return f"s:{id}:{path}"


def kept_key(id: int, path: str = "") -> str:
    return f"k:{id}:{path}"


def take(tx: CruxStore, name: str) -> Snapshot:
    register = register_in(tx.get(KEY))
    if name in register.taken:
        raise Conflict(f"there is a snapshot named {shown(name)} already")
    if len(register.taken) >= limits.WORKSPACE_SNAPSHOTS:
        raise LimitExceeded(f"a workspace has {limits.WORKSPACE_SNAPSHOTS} snapshots; drop one")
    register.epoch += 1
    register.taken[name] = register.epoch, records.epoch_ms(now := tx.now())
    tx.set(KEY, msgspec.to_builtins(register))
    return Snapshot(name, now)


def listed(store: CruxStore) -> list[Snapshot]:
    taken = register_in(store.get(KEY)).taken
    return [Snapshot(name, moment_at(at)) for name, (_, at) in taken.items()]


def drop(store: CruxStore, name: str) -> None:
    """In several commits. If it is cut short, the next drop finishes its work."""

    def retire(tx: CruxStore) -> None:
        register = register_in(tx.get(KEY))
        register.dropped.append(register.id_of(name))
        del register.taken[name]
        tx.set(KEY, msgspec.to_builtins(register))

    def delete_some(tx: CruxStore) -> bool:
        if not (register := register_in(tx.get(KEY))).dropped:
            return False
        id = register.dropped[0]
        page = tx.list(mark_key(id), limit=1000)
        paths = [doc.value["path"] for doc in page.docs]
        tx.write([Delete(key(id, path)) for path in paths for key in (mark_key, kept_key)])
        if page.cursor is None:
            del register.dropped[0]
            tx.set(KEY, msgspec.to_builtins(register))
        return bool(register.dropped)

    store.mutate(retire)
    while store.mutate(delete_some):
        pass


def file_at(tx: CruxStore, name: str, path: str) -> Record | None:
    id = register_in(tx.get(KEY)).id_of(name)
    changed, kept = tx.get_many([mark_key(id, path), kept_key(id, path)])
    if not changed:
        return records.newest(tx, path)
    return record_in(kept) if kept else None


def differences(
    tx: CruxStore, name: str, wanted: Callable[[str], object]
) -> Iterator[tuple[str, Record | None, Record | None]]:
    """Each path that differs, with what it held then and what it holds now."""
    id = register_in(tx.get(KEY)).id_of(name)
    changed = filter(wanted, (doc.value["path"] for doc in tx.scan(mark_key(id))))
    while paths := list(islice(changed, _AT_ONCE)):
        heads = records.fetch(tx, map(head_key, paths)).values()
        keys = {
            doc.value["path"]: version_key(doc.value["path"], doc.value["version"])
            for doc in heads
            if not records.is_folder(doc)
        }
        docs = records.fetch(tx, [*keys.values(), *(kept_key(id, path) for path in paths)])
        found = {key: record_in(doc) for key, doc in docs.items()}
        for path in paths:
            then, now = found.get(kept_key(id, path)), found.get(keys.get(path, ""))
            if _essence(then) != _essence(now):
                yield path, then, now


def _essence(record: Record | None) -> object:
    return record and (record.sha256 or record.content, record.media_type, record.metadata)
