"""Entries and globbing. A folder exists for as long as there is a file below it."""

import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from crux import CruxStore, Doc, InvalidInput, LimitExceeded, limits
from crux.blocks.workspace import records
from crux.blocks.workspace.mounts import ROOT, Mounts, parent_of
from crux.blocks.workspace.records import ONLY_FILES, all_below, entries_of, head_key, is_folder
from crux.blocks.workspace.results import Entries
from crux.errors import shown

_BRACES = re.compile(r"\{([^{},]*(?:,[^{},]*)+)\}")


def entry(folder: str, *, expiring: bool) -> dict[str, Any]:
    """`expiring` says that files below it may go by themselves, and leave it empty."""
    return {"path": folder, "folder": True, "expiring": expiring}


def holds_files(store: CruxStore, folder: Doc) -> bool:
    if not folder.value["expiring"]:
        return True
    return bool(store.list(all_below(folder.value["path"]), filter=ONLY_FILES, limit=1).docs)


def prune(tx: CruxStore, folders: Iterable[str], kept: set[str]) -> None:
    """Remove those of these folders that are empty, and so on upwards."""
    waiting = set(folders)
    for depth in range(max((folder.count("/") for folder in waiting), default=0), 1, -1):
        for folder in [each for each in waiting - kept if each.count("/") == depth]:
            if not tx.list(entries_of(folder), limit=1).docs:
                if (doc := tx.get(head_key(folder))) and is_folder(doc):
                    tx.delete(doc.key)
                waiting.add(parent_of(folder))


def files_below(store: CruxStore, folder: str) -> Iterator[Doc]:
    return store.scan(all_below(folder), filter=ONLY_FILES)


def listing(
    store: CruxStore, mounts: Mounts, folder: str, deep: bool, limit: int, cursor: str | None
) -> Entries:
    places = mounts.under(folder)
    # A cursor is the place that it has reached, and the store's cursor within that.
    place, _, inner = cursor.partition("\\") if isinstance(cursor, str) else (places[0], "", "")
    if place not in places or not isinstance(cursor, str | None):
        raise InvalidInput(f"{shown(cursor)} is not a cursor of this listing")
    if folder == ROOT and not deep:
        return Entries([], places, None)
    places, after, found = places[places.index(place) :], inner or None, list[Doc]()
    while places and len(found) < limit:
        page = store.list(
            all_below(places[0]) if deep else entries_of(places[0]),
            filter=ONLY_FILES if deep else None,
            limit=limit - len(found),
            cursor=after,
        )
        found += [doc for doc in page.docs if not is_folder(doc) or holds_files(store, doc)]
        if (after := page.cursor) is None:
            del places[0]
    if not found and (doc := store.get(head_key(folder))) and not is_folder(doc):
        raise InvalidInput(f"{folder} is a file, not a folder")
    return Entries(
        [records.file_in(doc) for doc in found if not is_folder(doc)],
        [doc.value["path"] for doc in found if is_folder(doc)],
        f"{places[0]}\\{after or ''}" if places else None,
    )


def glob(store: CruxStore, mounts: Mounts, pattern: str) -> Iterator[Doc]:
    """It reads only the range of keys that the pattern's fixed start leaves."""
    matches, fixed = matcher(pattern), re.split(r"[*?\[{]", pattern)[0]
    folder, rest = mounts.resolve(parent_of(fixed) or ROOT), pattern[len(parent_of(fixed)) + 1 :]
    if folder == ROOT or "/" in rest or "**" in rest:
        prefixes = list(map(all_below, mounts.under(folder)))
    else:
        prefixes = [head_key(fixed)]
    docs = (doc for prefix in prefixes for doc in store.scan(prefix, filter=ONLY_FILES))
    return (doc for doc in docs if matches(doc.value["path"]))


def matcher(pattern: str) -> Callable[[str], bool]:
    """`*`, `?` and `[ab]` stay within a segment, `**` is any number of them, `{a,b}` is either."""
    waiting, options = [pattern], []
    while waiting:
        if braces := _BRACES.search(option := waiting.pop()):
            before, after = option[: braces.start()], option[braces.end() :]
            waiting += [before + choice + after for choice in braces[1].split(",")]
        else:
            options.append(option.split("/"))
        if len(waiting) + len(options) > limits.GLOB_PATTERNS:
            raise LimitExceeded(f"a glob's braces make more than {limits.GLOB_PATTERNS} patterns")
    return lambda path: any(_matches(option, path.split("/")) for option in options)


def _matches(pattern: list[str], names: list[str]) -> bool:
    reached = {0}  # how many of the names the pattern so far can have taken
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
        if not reached:
            return False
    return len(names) in reached
