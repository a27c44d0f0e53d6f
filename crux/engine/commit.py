"""One storage transaction, which any number of callers' writes share."""

from collections.abc import Sequence
from typing import Any

from crux import documents
from crux.backends import Writer
from crux.engine import catalog, claims, log
from crux.engine.draft import Draft, Edits
from crux.engine.readset import ReadSet
from crux.engine.receipts import RECEIPTS
from crux.errors import Stale
from crux.namespaces import SYSTEM_PLANE, locate
from crux.writes import Write

_CHANGES_PER_ENTRY = 1000  # a reader of the log decodes a whole entry to start inside it


class Held(Exception):
    """The write must wait for a transaction that has claimed its address."""


class Commit:
    def __init__(self, writer: Writer, now: int, rules: catalog.Catalog) -> None:
        self.writer = writer
        self.now = now
        self.draft = Draft(writer, now)
        self.catalog = rules
        self.logged: list[log.Entry] = []

    def write(self, addresses: Sequence[bytes], writes: Sequence[Write]) -> list[Any]:
        """Apply plain writes, all or none."""
        self.draft.load(addresses)
        results, edits = self.draft.plan(addresses, writes)
        if self._claimed(edits, None):
            raise Held
        self.draft.edits |= edits
        return results

    def adopt(self, draft: Draft, reads: ReadSet, since: int, ticket: int | None) -> None:
        """Take over a transaction's edits, if what it read at position `since` still stands."""
        if (
            any(map(reads.covers, self.draft.edits))
            or reads.outdated(self.writer, since, self.now)
            or self._claimed(draft.edits, ticket)
        ):
            raise Stale
        self.draft.edits |= draft.edits
        self.draft.version = max(self.draft.version, draft.version)

    def flush(self) -> None:
        """Write the edits through, with their index entries and their place in the log."""
        if not (edits := self.draft.edits):
            return
        records = [record for record in edits.values() if record]
        terms = self.terms(records) if self.catalog.has_indexes(self.writer) else {}
        self.writer.put(records)
        if terms := {address: its for address, its in terms.items() if its}:
            self.writer.set_terms(terms)
        if len(records) < len(edits):
            self.writer.delete([address for address, record in edits.items() if not record])
        addresses = list(edits)
        own = addresses if max(addresses) >= SYSTEM_PLANE else ()  # as a rule there are none
        if own:
            addresses = [address for address in own if not address.startswith(RECEIPTS.start)]
        if len(records) == len(edits):
            kinds = bytes([log.SET]) * len(addresses)
        else:
            kinds = bytes([log.SET if edits[address] else log.DELETE for address in addresses])
        self.draft.settle()
        self.log(kinds, addresses, new_epoch=any(a.startswith(catalog.STARTS) for a in own))

    def terms(self, records: Sequence[tuple[bytes, Any, bytes]]) -> dict[bytes, list[bytes]]:
        """What each record is to be indexed under."""
        terms: dict[bytes, list[bytes]] = {}
        for address, _, payload in records:
            terms[address] = []
            if coverages := self.catalog.indexes(self.writer, locate(address)[0]):
                doc = documents.decode(payload)
                terms[address] = [coverage.term(doc) for coverage in coverages]
        return terms

    def log(self, kinds: bytes, addresses: list[bytes], *, new_epoch: bool = False) -> None:
        for at in range(0, len(kinds), _CHANGES_PER_ENTRY):
            part = slice(at, at + _CHANGES_PER_ENTRY)
            entry = log.Entry(0, kinds[part], addresses[part])
            entry.position = self.writer.append(
                entry.encode(), len(entry.kinds), self.draft.version, self.now, new_epoch=new_epoch
            )
            self.logged.append(entry)
        if new_epoch:  # one of its own: what it now reads may yet be rolled back
            self.catalog = catalog.Catalog()

    def _claimed(self, edits: Edits, ticket: int | None) -> bool:
        if not (all_claims := self.catalog.claims(self.writer)):
            return False
        ahead = claims.ahead(all_claims, ticket, self.now)
        return any(any(map(claim.reads.covers, edits)) for claim in ahead)
