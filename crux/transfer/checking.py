"""Holds one snapshot of a store to every rule that its writers keep. It changes nothing."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from crux import documents
from crux.backends import CardRow, Reader, Record
from crux.backends.sqlite import SqliteBackend
from crux.blobs.requests import CHUNK
from crux.documents import JsonDoc
from crux.engine import blob_ledger, indexes, log
from crux.engine.blob_ledger import BLOBS, HOLDS, Stored
from crux.engine.catalog import Catalog
from crux.engine.local import LocalStore
from crux.errors import Corrupt, InvalidInput, StorageError, UsageError
from crux.namespaces import SYSTEM_PLANE, Namespace, Span, after, locate, starting_with
from crux.search import vectors
from crux.search.cards import card_in
from crux.store import CruxStore
from crux.transfer.items import ACCESS_KEYS, SETTINGS, Progress, engine_of, named
from crux.transfer.reading import declaration_in, in_parts, keep_alive

_MOST_PROBLEMS = 100
_DOCUMENTS: Span = b"", SYSTEM_PLANE


class Checked(Struct):
    """What was looked at, and the first hundred `problems`. A sound store has none."""

    documents: int
    blobs: int
    problems: list[str]


class _Enough(Exception):
    pass


def check(store: CruxStore[Any], progress: Progress | None) -> Checked:
    engine, namespace = engine_of(store)
    if namespace.path:
        raise UsageError("check takes the store that crux.open returned, not a namespace of it")
    with closing(engine.backend.reserved_snapshot()) as snapshot:
        return _Inspection(engine, snapshot, progress or (lambda *_: None)).run()


class _Inspection:
    def __init__(self, engine: LocalStore, reader: Reader, progress: Progress) -> None:
        self._engine = engine
        self._reader = reader
        self._progress = progress
        self._found = Checked(0, 0, [])
        self._catalog = Catalog()
        self._home: Namespace | None = None
        self._coverages: list[indexes.Coverage] = []
        self._filed: Counter[indexes.Coverage] = Counter()  # how many entries each should have
        self._deep: dict[bytes, indexes.Coverage] = {}
        self._holders: Counter[bytes] = Counter()  # by the address of a blob's record
        self._cards = self._holds = 0

    def run(self) -> Checked:
        parts: dict[str, Callable[[], None]] = {
            "the file": self._file,
            "the change log": self._log,
            "the store's own records": self._own_records,
            "the documents": self._documents,
            "the blobs": self._blobs,
        }
        with suppress(_Enough):
            for name, part in parts.items():
                with self._about(name):
                    part()
        return self._found

    def _report(self, subject: str, problem: object) -> None:
        self._found.problems.append(f"{subject}: {problem}")
        if len(self._found.problems) == _MOST_PROBLEMS:
            raise _Enough

    @contextmanager
    def _about(self, subject: str) -> Iterator[None]:
        try:
            yield
        # Damage can put anything in a column, so any of these may be the first to notice.
        except (StorageError, InvalidInput, TypeError, ValueError, AttributeError) as error:
            self._report(subject, error)

    def _entries(self, span: Span) -> Iterator[list[Record]]:
        """Expired or not, whatever their deadlines say."""
        last = b""
        for rows in in_parts(self._reader, [span], -(2**62)):
            if rows[-1][0] <= last:  # or a damaged file could lead round and round
                raise Corrupt("their addresses are out of order")
            last = rows[-1][0]
            deadlines = dict(self._reader.addresses((rows[0][0], after(last)), len(rows)))
            yield [(address, deadlines.get(address), payload) for address, payload in rows]

    def _each(self, span: Span) -> Iterator[Record]:
        return (entry for entries in self._entries(span) for entry in entries)

    def _file(self) -> None:
        if isinstance(backend := self._engine.backend, SqliteBackend):
            self._progress("Checking the file", 0, None)
            for fault in backend.faults()[:10]:
                self._report("the file", " ".join(fault.split())[:300])
            self._progress("Checking the file", 1, 1)

    def _log(self) -> None:
        # A gap is no damage: old entries are dropped, and a reader is told so by a reset.
        for entry in log.entries(self._reader, 0):
            for _, kind, address in entry.changes():
                if kind not in (log.RESET, log.BLANK):
                    locate(address)

    def _own_records(self) -> None:
        for what, table in ("a server's key", ACCESS_KEYS), ("a setting", SETTINGS):
            for entry in self._each(table.spans()[0]):
                with self._about(what):
                    self._envelope(table, *entry)
        for _, _, payload in self._each(indexes.DECLARATIONS.spans()[0]):
            with self._about("an index"):
                declaration_in(payload)

    def _documents(self) -> None:
        reader, found = self._reader, self._found
        total = reader.count(_DOCUMENTS, 0)[0]
        for entries in self._entries(_DOCUMENTS):
            addresses = [address for address, _, _ in entries]
            cards = {card[0]: card for card in reader.cards(addresses)}
            holds = reader.get([HOLDS + address.hex().encode() for address in addresses])
            self._cards += len(cards)
            self._holds += len(holds)
            for stray in cards.keys() - set(addresses):
                self._report("a stored text or vector", f"its address is damaged: {stray!r:.80}")
            for entry in entries:
                try:
                    self._document(entry, cards.get(entry[0]), holds)
                except (Corrupt, InvalidInput, TypeError, ValueError) as error:
                    self._report(_name_of(entry[0]), error)
            found.documents += len(entries)
            self._progress("Checking documents", found.documents, total)
        self._count_entries(list(self._filed))
        if sum(map(reader.count_cards, reader.shelves(_DOCUMENTS, 0))) > self._cards:
            self._report("texts and vectors", "some belong to no document")
        if extra := sum(1 for _ in self._each(starting_with(HOLDS))) - self._holds:
            self._report("the blobs", f"{extra:,} documents that are gone still hold some")

    def _document(self, entry: Record, card: CardRow | None, holds: dict[bytes, bytes]) -> None:
        address, deadline, _ = entry
        if self._home is None or not address.startswith(self._home.start):
            self._enter(locate(address)[0])
        assert self._home
        self._filed.update(self._coverages)
        held = set[str]()
        if holds and (hold := holds.get(HOLDS + address.hex().encode())):
            held = msgspec.msgpack.decode(hold, type=set[str])
            self._holders.update(blob_ledger.address_in(BLOBS, self._home.start, i) for i in held)
        doc = self._envelope(self._home, *entry)
        if card:
            _check_card(card, self._home, deadline)
        for coverage in self._coverages:
            if not self._reader.lookup(coverage.term(doc), (address, after(address)), 0, 1):
                raise Corrupt(f"the index on {', '.join(coverage.index.fields)} does not have it")
        if doc.blobs or held:
            self._check_held(self._home, doc, held)

    def _envelope(
        self, home: Namespace, address: bytes, deadline: int | None, payload: bytes
    ) -> JsonDoc:
        doc = documents.decode(payload)
        if address != home.address(doc.key):
            raise Corrupt("its record has another key")
        if doc.expires_ms != deadline:
            raise Corrupt("it is filed under another expiry time than its own")
        if not 0 < doc.version <= self._reader.head.version:
            raise Corrupt(f"its version, {doc.version}, has not been given out yet")
        return doc

    def _check_held(self, home: Namespace, doc: JsonDoc, held: set[str]) -> None:
        if held != {blob.id for blob in doc.blobs}:
            raise Corrupt("the blobs that it has are not those that are kept for it")
        wanted = {blob_ledger.address_in(BLOBS, home.start, b.id): b for b in doc.blobs}
        records = self._reader.get(list(wanted))
        for address, blob in wanted.items():
            stored = blob_ledger.stored_in(records.get(address), 0)
            if stored is None or stored.size != blob.size:
                raise Corrupt(f"its blob {blob.id[:12]} is unknown")

    def _enter(self, home: Namespace) -> None:
        self._count_entries([each for each in self._coverages if not each.index.deep])
        self._home, self._coverages = home, []
        if self._catalog.has_indexes(self._reader):
            for each in self._catalog.indexes(self._reader, home):
                if each.index.ready:
                    shared = self._deep.setdefault(each.stem, each) if each.index.deep else each
                    self._coverages.append(shared)

    def _count_entries(self, coverages: list[indexes.Coverage]) -> None:
        for coverage in coverages:
            wanted = self._filed.pop(coverage, 0)
            if self._reader.count_terms(starting_with(coverage.stem), wanted + 1) > wanted:
                name = named(coverage.home.path, ", ".join(coverage.index.fields))
                self._report(f"the index on {name}", "it has more entries than documents")

    def _blobs(self) -> None:
        total = self._reader.count(starting_with(BLOBS), 0)[0]
        for address, deadline, payload in self._each(starting_with(BLOBS)):
            tree, _, id = address[len(BLOBS) :].decode().partition("/")
            home = locate(b"\0" + bytes.fromhex(tree) + b"\1")[0]
            with self._about(f"the blob {named(home.path, id[:12])}"):
                stored = msgspec.msgpack.decode(payload, type=Stored)
                if stored.holders != (holders := self._holders[address]):
                    raise Corrupt(f"{holders} documents hold it, but it counts {stored.holders}")
                if deadline != stored.deadline or (deadline is None) != bool(holders):
                    raise Corrupt("the time for collecting it does not fit who holds it")
                if holders:
                    self._check_file(address, id, stored)
            self._found.blobs += 1
            self._progress("Checking blobs", self._found.blobs, total)

    def _check_file(self, address: bytes, id: str, stored: Stored) -> None:
        digest = sha256()
        try:
            for number in range(-(-stored.size // CHUNK)):
                keep_alive(self._reader)
                digest.update(self._engine.blobs.chunk(stored, number))
        except Corrupt:
            latest = blob_ledger.stored_in(self._engine.backend.get(address), 0)
            if latest and latest.file == stored.file:
                raise
            return  # it has been erased since the snapshot
        if digest.hexdigest() != id:
            raise Corrupt("its bytes are not those that its id names")


def _check_card(row: CardRow, home: Namespace, deadline: int | None) -> None:
    if row[1] != deadline or not row[2].startswith(home.start):
        raise Corrupt("its text and vectors are filed under another namespace or expiry time")
    if (stored := card_in(row).vectors) and vectors.checked(asdict(stored)) != stored:
        raise Corrupt("a vector of its does not have length 1")


def _name_of(address: bytes) -> str:
    try:
        home, key = locate(address)
    except Corrupt:
        return f"the record at {address!r:.80}"
    return f"the document {named(home.path, key)}"
