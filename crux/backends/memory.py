"""A store that lives in this process's memory and touches no file."""

import heapq
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from sortedcontainers import SortedDict

from crux import forks
from crux.backends import Backend, CardRow, Head, Record, Row
from crux.errors import Closed
from crux.namespaces import Span, after

# One sorted map holds every table, each under its own first byte.
_RECORD = b"r"  # + address: the record
_DEADLINE = b"d"  # + deadline + address: the address
_ENTRY = b"e"  # + term + address: the two
_TERMS = b"t"  # + address: its terms
_CARD = b"c"  # + address: its card
_SHELF = b"s"  # + shelf + NUL + address: the card
_LOG = b"l"  # + position: the head and the entry

Undo = dict[bytes, Any]  # what changed keys held before; None where they held nothing


class MemoryBackend(Backend):
    """Writes go straight into the map, and leave what they replace with every open view."""

    def __init__(self) -> None:
        self.id = os.urandom(4).hex()
        self.items: SortedDict[bytes, Any] = SortedDict()
        self.lock = threading.RLock()
        self.views: set[_View] = set()
        self.committed = _View(self, Head(), {})
        self._closed = False
        forks.attend(self)

    def get(self, address: bytes) -> bytes | None:
        with self.lock:
            self._check_open()
            record = self.committed.item(_RECORD + address)
        return record[2] if record else None

    def head(self) -> Head:
        return self.committed.head

    def snapshot(self) -> "_View":
        with self.lock:
            self._check_open()
            return _View(self, self.committed.head, dict(self.committed.undo))

    @contextmanager
    def write(self) -> Iterator["_View"]:
        self._check_open()
        writer = _View(self, self.committed.head, {}, frozen=False)
        try:
            yield writer
        except BaseException:
            self._roll_back()
            raise
        with self.lock:
            self.committed.head, self.committed.undo = writer.head, {}

    def scrub(self) -> None:
        pass

    def close(self) -> None:
        self._closed = True

    def before_fork(self) -> None:
        self.lock.acquire()

    def after_fork(self, *, child: bool) -> None:
        if child:  # another thread may have been halfway through a write
            self.lock = threading.RLock()
            self._roll_back()
        else:
            self.lock.release()

    def change(self, key: bytes, item: Any) -> None:
        with self.lock:
            old = self.items.get(key)
            for view in self.views:
                view.undo.setdefault(key, old)
            if item is not None:
                self.items[key] = item
            elif old is not None:
                del self.items[key]

    def _roll_back(self) -> None:
        with self.lock:
            for key, item in self.committed.undo.items():
                self.change(key, item)
            self.committed.undo = {}

    def _check_open(self) -> None:
        if self._closed:
            raise Closed("the store is closed")


class _View:
    def __init__(
        self, store: MemoryBackend, head: Head, undo: Undo, *, frozen: bool = True
    ) -> None:
        self._store = store
        self.head = head
        self.undo = undo
        if frozen:
            store.views.add(self)

    def close(self) -> None:
        with self._store.lock:
            self._store.views.discard(self)

    def item(self, key: bytes) -> Any:
        return self.undo[key] if key in self.undo else self._store.items.get(key)

    def _range(self, table: bytes, span: Span, *, reverse: bool = False) -> Iterator[Any]:
        """The items in a span. The caller holds the lock while it iterates."""
        low, high = table + span[0], table + span[1]
        items = self._store.items
        keys = items.irange(low, high, (True, False), reverse)
        if not self.undo:
            return map(items.__getitem__, keys)
        gone = [key for key in self.undo if low <= key < high and key not in items]
        merged = heapq.merge(keys, sorted(gone, reverse=reverse), reverse=reverse)
        return filter(None, map(self.item, merged))

    def get(self, addresses: Sequence[bytes]) -> dict[bytes, bytes]:
        with self._store.lock:
            return {a: record[2] for a in addresses if (record := self.item(_RECORD + a))}

    def scan(
        self, span: Span, now: int, limit: int, *, reverse: bool = False, needle: bytes = b""
    ) -> list[Row]:
        with self._store.lock:
            records = self._range(_RECORD, span, reverse=reverse)
            rows = ((a, p) for a, due, p in records if (due is None or due > now) and needle in p)
            return list(islice(rows, limit))

    def addresses(self, span: Span, limit: int) -> list[tuple[bytes, int | None]]:
        with self._store.lock:
            return [record[:2] for record in islice(self._range(_RECORD, span), limit)]

    def count(self, span: Span, now: int) -> tuple[int, int | None]:
        with self._store.lock:
            live = [due for _, due, _ in self._range(_RECORD, span) if due is None or due > now]
        return len(live), min(filter(None, live), default=None)

    def expired(self, now: int, limit: int) -> list[bytes]:
        with self._store.lock:
            return list(islice(self._range(_DEADLINE, (b"", (now + 1).to_bytes(8))), limit))

    def lookup(self, terms: bytes | Span, span: Span, now: int, limit: int) -> list[Row]:
        with self._store.lock:
            if isinstance(terms, bytes):
                entries = self._range(_ENTRY, (terms + span[0], terms + span[1]))
            else:
                found = (e for e in self._range(_ENTRY, terms) if span[0] <= e[1] < span[1])
                entries = iter(sorted(found, key=lambda entry: entry[1]))
            return [row[1:] for row in islice(self._with_payloads(entries, now), limit)]

    def joined(self, term: bytes | None, span: Span, now: int, limit: int) -> bytes:
        rows = self.lookup(term, span, now, limit) if term else self.scan(span, now, limit)
        return b",".join([payload for _, payload in rows])

    def walk(
        self, terms: Span, now: int, limit: int, *, reverse: bool = False
    ) -> list[tuple[bytes, bytes, bytes]]:
        with self._store.lock:
            entries = self._range(_ENTRY, terms, reverse=reverse)
            return list(islice(self._with_payloads(entries, now), limit))

    def _with_payloads(
        self, entries: Iterator[Any], now: int
    ) -> Iterator[tuple[bytes, bytes, bytes]]:
        for term, address in entries:
            _, due, payload = self.item(_RECORD + address)
            if due is None or due > now:
                yield term, address, payload

    def count_terms(self, terms: Span, limit: int) -> int:
        with self._store.lock:
            return len(list(islice(self._range(_ENTRY, terms), limit)))

    def cards(self, addresses: Sequence[bytes]) -> list[CardRow]:
        with self._store.lock:
            return [card for address in addresses if (card := self.item(_CARD + address))]

    def shelves(self, span: Span, now: int) -> list[bytes]:
        found: list[bytes] = []
        with self._store.lock:
            while card := next(self._live_cards(span, now), None):
                found.append(card[2])
                span = card[2] + b"\1", span[1]
        return found

    def shelf(
        self, shelf: bytes, now: int, *, vectors: bool, texts: bool, start: bytes = b""
    ) -> Iterator[list[CardRow]]:
        low = after(after(shelf) + start)
        while True:
            with self._store.lock:
                cards = list(islice(self._live_cards((low, shelf + b"\1"), now), 512))
            if not cards:
                return
            yield cards
            low = after(after(shelf) + cards[-1][0])

    def count_cards(self, shelf: bytes) -> int:
        with self._store.lock:
            return sum(1 for _ in self._range(_SHELF, (shelf, shelf + b"\1")))

    def _live_cards(self, span: Span, now: int) -> Iterator[CardRow]:
        return (card for card in self._range(_SHELF, span) if card[1] is None or card[1] > now)

    def log(self, since: int, limit: int) -> list[tuple[int, bytes]]:
        with self._store.lock:
            entries = self._range(_LOG, ((since + 1).to_bytes(8), b"\xff"))
            return [(head.position, entry) for head, entry in islice(entries, limit)]

    def put(self, records: Sequence[Record]) -> None:
        for record in records:
            self._replace(record[0], record)

    def delete(self, addresses: Sequence[bytes]) -> None:
        self.set_terms({address: [] for address in addresses})
        self.delete_cards(addresses)
        for address in addresses:
            self._replace(address, None)

    def put_cards(self, cards: Sequence[CardRow]) -> None:
        self.delete_cards([card[0] for card in cards])
        for card in cards:
            self._store.change(_CARD + card[0], card)
            self._store.change(_SHELF + after(card[2]) + card[0], card)

    def delete_cards(self, addresses: Sequence[bytes]) -> None:
        for card in self.cards(addresses):
            self._store.change(_CARD + card[0], None)
            self._store.change(_SHELF + after(card[2]) + card[0], None)

    def _replace(self, address: bytes, record: Record | None) -> None:
        for state, item in (self.item(_RECORD + address), None), (record, address):
            if state and state[1] is not None:
                self._store.change(_DEADLINE + state[1].to_bytes(8) + address, item)
        self._store.change(_RECORD + address, record)

    def set_terms(self, terms: dict[bytes, list[bytes]]) -> None:
        for address, new in terms.items():
            for term in self.item(_TERMS + address) or ():
                self._store.change(_ENTRY + term + address, None)
            for term in new:
                self._store.change(_ENTRY + term + address, (term, address))
            self._store.change(_TERMS + address, new or None)

    def append(self, entry: bytes, count: int, version: int, time: int, *, new_epoch: bool) -> int:
        self.head = self.head.advanced(count, version, time, new_epoch=new_epoch)
        self._store.change(_LOG + self.head.position.to_bytes(8), (self.head, entry))
        return self.head.position

    def rewrite(self, position: int, entry: bytes) -> None:
        key = _LOG + position.to_bytes(8)
        self._store.change(key, (self.item(key)[0], entry))

    def forget(self, position: int, time: int) -> None:
        with self._store.lock:
            heads = [head for head, _ in self._range(_LOG, (b"", position.to_bytes(8)))]
        for head in heads:
            if head.time < time:
                self._store.change(_LOG + head.position.to_bytes(8), None)
