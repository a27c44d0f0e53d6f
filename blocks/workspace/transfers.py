"""Changes that may cover a whole folder or snapshot. Each runs inside one transaction."""

from msgspec.structs import replace

from crux import Conflict, CruxStore, InvalidInput, NotFound
from crux.blocks.workspace import folders, records, snapshots
from crux.blocks.workspace.changes import Changes, Rules
from crux.blocks.workspace.mounts import Mounts, PathLike
from crux.blocks.workspace.results import File


def files_at(tx: CruxStore, path: str) -> list[str]:
    """The file itself, or all of those below a folder."""
    if (doc := tx.get(records.head_key(path))) and not records.is_folder(doc):
        return [path]
    return [doc.value["path"] for doc in folders.files_below(tx, path)]


def transfer(
    tx: CruxStore,
    mounts: Mounts,
    rules: Rules,
    given: tuple[PathLike, PathLike],
    move: bool,
    overwrite: bool,
) -> list[File]:
    """Copy or move. No blob is read or written: the new files hold the same ones."""
    source, target = ends = list(map(mounts.resolve, given))
    outer, inner = sorted(f"{end.rstrip('/')}/" for end in ends)
    if inner.startswith(outer):
        raise InvalidInput(f"{source} and {target} overlap; give the whole new path as the target")
    targets = {path: mounts.writable(target + path[len(source) :]) for path in files_at(tx, source)}
    if source in targets:  # one file, so neither end may be written as a folder
        for end in given:
            mounts.file(end)
    changes = Changes(tx, rules, [*targets, *targets.values()])
    if not (found := changes.contents(targets)):
        raise NotFound(f"there is no file or folder {source}")
    for path, record in found.items():
        new = targets[path]
        if not overwrite and changes.current(new):
            raise Conflict(f"{new} exists already")
        if not move or mounts.of(path) != mounts.of(new):
            record = replace(record, expires=changes.deadline(mounts.ttl_of(new)))
        changes.put(replace(record, path=new, final=False), "move" if move else "copy")
        if move:
            changes.remove(mounts.writable(path), "move")
    files = changes.apply()
    return [files[targets[path]] for path in found]


def delete(
    tx: CruxStore, rules: Rules, path: str, recursive: bool, purge: bool, if_version: int | None
) -> int:
    paths = {path, *(files_at(tx, path) if recursive else ())}
    if recursive and purge:  # and what was deleted there before
        paths |= {doc.value["path"] for doc in tx.scan(records.deleted_key(f"{path}/"))}
    changes = Changes(tx, rules, paths)
    if not recursive:
        changes.refuse_folder(path, "; delete it with recursive=True")
    changes.expect(path, if_version)
    count = sum(changes.current(each) is not None for each in paths)
    for each in sorted(paths):
        if purge and changes.latest(each):
            changes.purge(each)
        elif changes.current(each):
            changes.remove(each, "delete")
    changes.apply()
    return count


def restore(tx: CruxStore, mounts: Mounts, rules: Rules, name: str) -> int:
    def writable(path: str) -> bool:
        return (mount := mounts.of(path)) is not None and not mount.read_only

    wanted = {path: then for path, then, _ in snapshots.differences(tx, name, writable)}
    # Removals first, since a file may have to take the place of a folder, or the reverse.
    for removing in True, False:
        part = {path: then for path, then in wanted.items() if (then is None) == removing}
        changes = Changes(tx, rules, part)
        for path, then in part.items():
            if then and not changes.has_expired(then):
                changes.put(then, "restore")
            elif changes.current(path):
                changes.remove(path, "restore")
        changes.apply()
    return len(wanted)
