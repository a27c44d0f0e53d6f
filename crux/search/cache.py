"""Keeps an index for each namespace in use, current with the change log and within a budget.

An index holds committed cards at one position, never behind a search's own. The documents that
differ in the search's snapshot or draft are hidden in it, and indexed on the spot.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from itertools import islice

from crux import limits
from crux.backends import Backend, CardRow, Reader
from crux.engine import log
from crux.engine.draft import Draft
from crux.namespaces import Namespace, start_of
from crux.search.cards import model_of
from crux.search.index import Index, Parts

_CHUNK = 512
_SPARE_CHANGES = 1000

# Given an index, the addresses to hide in it, and whether it holds the whole namespace.
Visit = Callable[[Index, Collection[bytes], bool], None]


class _Entry:
    def __init__(self, namespace: Namespace, position: int) -> None:
        self.lock = threading.Lock()
        self.index = Index(namespace)
        self.position = position
        self.changed: dict[bytes, int] = {}  # since `position`, each with its last change's
        self.too_large: set[Parts] = set()
        self.asked_before = False
        self.nbytes = 0


class Cache:
    def __init__(self, backend: Backend, budget: int) -> None:
        self._backend = backend
        self._budget = budget
        self._lock = threading.Lock()
        self._entries: OrderedDict[bytes, _Entry] = OrderedDict()  # the least recently used first
        self._position = 0  # every entry knows of its changes up to here
        self.nbytes = 0

    def visit(
        self,
        namespace: Namespace,
        draft: Draft,
        drafted: set[bytes],
        parts: Parts,
        visit: Visit,
        shortcut: Callable[[], bool] | None = None,
    ) -> None:
        """Show `visit` some indexes that together hold the namespace as the draft sees it.

        Past the budget, `shortcut` may deal with the stored cards instead, and then returns True.
        """
        reader = draft.reader
        differing = self._visit_kept(namespace, reader, reader, drafted, parts, visit)
        if differing is None:
            differing = drafted
            if not (shortcut and self._is_too_large(namespace, parts) and shortcut()):
                for cards in stored_cards(namespace, reader, parts):
                    visit(piece(namespace, cards, parts, reader), drafted, False)
        if differing:
            visit(_overlay(namespace, draft, differing, parts), (), False)

    def clear(self) -> None:
        with self._lock:
            self._drop(list(self._entries))

    def _is_too_large(self, namespace: Namespace, parts: Parts) -> bool:
        entry = self._entries.get(namespace.start)
        return entry is None or parts in entry.too_large

    def _visit_kept(
        self,
        namespace: Namespace,
        own: Reader,
        reader: Reader,
        drafted: set[bytes],
        parts: Parts,
        visit: Visit,
    ) -> set[bytes] | None:
        """Visit the kept index and give what was hidden in it, or None if it cannot serve."""
        entry = self._entry(namespace, reader)
        with entry.lock:
            if entry.position <= reader.head.position:
                hidden = drafted
                if reader is not own:
                    if (since := _changed(namespace, reader, own.head.position)) is None:
                        return None
                    hidden = drafted | since
                if not self._update(entry, reader, parts):
                    return None
                visit(entry.index, hidden, not hidden)
                if parts.dimensions or parts.fields:  # these build what they need as they are used
                    self._weigh(entry)
                return hidden
        with closing(self._backend.reserved_snapshot()) as newer:
            return self._visit_kept(namespace, own, newer, drafted, parts, visit)

    def _entry(self, namespace: Namespace, reader: Reader) -> _Entry:
        with self._lock:
            if reader.head.position > self._position:
                self._follow(reader)
            if (entry := self._entries.get(namespace.start)) is None:
                entry = self._entries[namespace.start] = _Entry(namespace, self._position)
            self._entries.move_to_end(namespace.start)
            return entry

    def _follow(self, reader: Reader) -> None:
        """Read the log once for all entries, so that none pays for another's changes."""
        entries = self._entries
        if reader.head.position - self._position > _SPARE_CHANGES + self.nbytes // 32:
            self._drop(list(entries))  # loading them again is less work
        for entry in log.entries(reader, self._position) if entries else ():
            for position, kind, address in entry.changes():
                if kind == log.RESET:
                    self._drop([each for each in entries if log.resets(address, each)])
                elif address and (kept := entries.get(start := start_of(address))):
                    kept.changed[address] = position
                    if len(kept.changed) > _SPARE_CHANGES + len(kept.index.addresses):
                        self._drop([start])
        self._position = reader.head.position

    def _update(self, entry: _Entry, reader: Reader, parts: Parts) -> bool:
        """Bring an entry to the reader's position, with these parts. False if they do not fit."""
        index, changed = entry.index, None
        entry.position = reader.head.position
        if entry.changed:
            with self._lock:
                changed = entry.changed
                entry.changed = {a: at for a, at in changed.items() if at > entry.position}
        elif index.has(parts):
            return True
        sound = False  # an error, or running out of room, leaves the index half changed
        try:
            if changed and index.filled:
                _replace(index, changed, reader.cards, reader.get)
            if index.has(parts) or parts in entry.too_large or self._put_off(entry, reader, parts):
                sound = True
            else:
                empty = not index.filled
                if not (sound := _fill(index, reader, parts, self._budget)) and empty:
                    entry.too_large.add(parts)
        finally:
            if not sound:
                entry.index = Index(index.namespace)
            self._weigh(entry)
        return entry.index.has(parts)

    def _put_off(self, entry: _Entry, reader: Reader, parts: Parts) -> bool:
        """Whether to scan instead of loading: the vectors alone cannot fit, or this is the first
        search of many of them, and may be the only one."""
        first, entry.asked_before = not entry.asked_before, True
        count = size = 0
        for shelf in (
            reader.shelves(entry.index.namespace.spans()[0], 0) if parts.dimensions else ()
        ):
            if (model := model_of(shelf)) and model.dimension in parts.dimensions:
                count += (cards := reader.count_cards(shelf))
                size += cards * 4 * model.dimension
        if size > self._budget:
            entry.too_large.add(parts)
            return True
        return first and not (parts.languages or parts.fields) and count > limits.EXACT_VECTORS

    def _weigh(self, entry: _Entry) -> None:
        if (nbytes := entry.index.nbytes) != entry.nbytes:
            with self._lock:
                if self._entries.get(start := entry.index.namespace.start) is entry:
                    self.nbytes += nbytes - entry.nbytes
                    entry.nbytes = nbytes
                    if nbytes > self._budget:
                        self._drop([start])
                while self.nbytes > self._budget:
                    self._drop([next(iter(self._entries))])

    def _drop(self, starts: list[bytes]) -> None:
        for start in starts:
            self.nbytes -= self._entries.pop(start).nbytes


def _overlay(namespace: Namespace, draft: Draft, addresses: set[bytes], parts: Parts) -> Index:
    """These documents as the draft sees them. It is kept for the transaction's next search."""
    index: Index | None
    index, indexed = draft.overlays.pop((namespace.start, parts), (None, {}))
    if index is None or not index.has(parts) or not indexed.keys() <= addresses:
        (index := Index(namespace)).open_parts(parts)
        indexed = {}
    edits = draft.edits
    changed = [a for a in addresses if indexed.get(a, False) is not edits.get(a, True)]
    _replace(index, changed, draft.cards, draft.payloads)
    if not index.has(parts):  # it has dropped one that was mostly waste
        return _overlay(namespace, draft, addresses, parts)
    indexed.update({address: edits.get(address, True) for address in changed})
    if edits:
        draft.overlays[namespace.start, parts] = index, indexed
    return index


def _changed(namespace: Namespace, reader: Reader, since: int) -> set[bytes] | None:
    """What has changed in a namespace after a position, or None if the log cannot tell."""
    found: set[bytes] = set()
    for entry in log.entries(reader, since):
        if any(log.resets(lineage, namespace.start) for lineage in entry.lineages()):
            return None
        found.update(
            [address for address in entry.addresses if address.startswith(namespace.start)]
        )
    return found


def _replace(
    index: Index,
    addresses: Collection[bytes],
    cards: Callable[[list[bytes]], list[CardRow]],
    payloads: Callable[..., dict[bytes, bytes]],
) -> None:
    index.filled = True
    rest = iter(addresses)
    while chunk := list(islice(rest, _CHUNK)):
        index.replace(chunk, cards(chunk), payloads)


def _fill(index: Index, reader: Reader, wanted: Parts, budget: int) -> bool:
    """Load the parts that an index lacks. False if it passes the budget."""
    parts = index.open_parts(wanted)
    for shelf in reader.shelves(index.namespace.spans()[0], 0):
        if (model := model_of(shelf)) and model.dimension in parts.dimensions:
            count = reader.count_cards(shelf)
            index.matrices[model.dimension].reserve(count + count // 16)
        for cards in _walk(reader, shelf, parts):
            index.add(cards, parts, reader.get, seen=index.filled)
            if index.nbytes > budget:
                return False
    index.filled = True
    return True


def stored_cards(namespace: Namespace, reader: Reader, parts: Parts) -> Iterator[list[CardRow]]:
    for shelf in reader.shelves(namespace.spans()[0], 0):
        yield from _walk(reader, shelf, parts)


def piece(namespace: Namespace, cards: list[CardRow], parts: Parts, reader: Reader) -> Index:
    """A small index of some stored cards, all from one shelf."""
    (index := Index(namespace)).open_parts(parts)
    index.add(cards, parts, reader.get)
    return index


def _walk(reader: Reader, shelf: bytes, parts: Parts) -> Iterator[list[CardRow]]:
    return reader.shelf(shelf, 0, vectors=bool(parts.dimensions), texts=bool(parts.languages))
