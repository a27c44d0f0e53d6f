"""One storage transaction, which any number of callers' writes share."""

from collections.abc import Sequence
from typing import Any

from crux import documents
from crux.backends import Writer
from crux.engine import blob_ledger, catalog, claims, log
from crux.engine.draft import Draft, Edits, Outcomes, Plan
from crux.engine.readset import ReadSet
from crux.engine.receipts import RECEIPTS
from crux.errors import Stale
from crux.namespaces import SYSTEM_PLANE, locate
from crux.writes import Write

_SET = bytes([log.SET])
_CHANGES_PER_ENTRY = 1000  # a reader of the log decodes a whole entry to start inside it


class Held(Exception):
    """The write must wait for a transaction that has claimed its address."""


class Commit:
    __slots__ = ("catalog", "draft", "logged", "now", "writer")

    def __init__(self, writer: Writer, now: int, rules: catalog.Catalog) -> None:
        self.writer = writer
        self.now = now
        self.draft = Draft(writer, now)
        self.catalog = rules
        self.logged: list[log.Entry] = []

    def write(self, addresses: Sequence[bytes], writes: Sequence[Write]) -> Outcomes:
        """Apply plain writes to loaded addresses, all or none."""
        outcomes, plan = self.draft.plan(addresses, writes)
        if self.catalog.claims(self.writer) and self._claimed(plan.edits, None):
            raise Held
        if plan.linked:
            blob_ledger.check(self.writer, self.now, plan.edits, plan.linked)
        self.draft.take(plan)
        return outcomes

    def adopt(self, draft: Draft, reads: ReadSet, since: int, ticket: int | None) -> None:
        """Take over a transaction's edits, if what it read at position `since` still stands."""
        if (
            any(map(reads.covers, self.draft.edits))
            or reads.outdated(self.writer, since, self.now)
            or self._claimed(draft.edits, ticket)
        ):
            raise Stale
        if draft.linked:
            blob_ledger.check(self.writer, self.now, draft.edits, draft.linked)
        self.draft.take(Plan(draft.edits, draft.new_cards, linked=draft.linked))
        self.draft.version = max(self.draft.version, draft.version)

    def flush(self) -> None:
        """Write the edits through, with their cards, index entries, blobs and place in the log."""
        if not (edits := self.draft.edits):
            return
        writer, addresses, records = self.writer, list(edits), list(filter(None, edits.values()))
        terms = self.terms(records) if self.catalog.has_indexes(writer) else None
        writer.put(records)
        if cards := self.draft.new_cards:
            writer.delete_cards([address for address, card in cards.items() if not card])
            writer.put_cards(self.draft.cards([address for address, card in cards.items() if card]))
        if terms:
            writer.set_terms({address: its for address, its in terms.items() if its})
        if linked := self.draft.linked:
            blob_ledger.relink(writer, self.now, {a: edits[a] for a in linked if a in edits})
        new_epoch = False
        if max(addresses) >= SYSTEM_PLANE:
            new_epoch = any(address.startswith(catalog.STARTS) for address in addresses)
            addresses = [address for address in addresses if not address.startswith(RECEIPTS.start)]
        if len(records) == len(edits):
            kinds = _SET * len(addresses)
        else:
            writer.delete([address for address, record in edits.items() if not record])
            kinds = bytes([log.SET if edits[address] else log.DELETE for address in addresses])
        self.log(kinds, addresses, new_epoch=new_epoch)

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
            end = at + _CHANGES_PER_ENTRY
            entry = log.Entry(0, kinds[at:end], addresses[at:end])
            entry.position = self.writer.append(
                entry.encode(), len(entry.kinds), self.draft.version, self.now, new_epoch=new_epoch
            )
            self.logged.append(entry)

    def _claimed(self, edits: Edits, ticket: int | None) -> bool:
        ahead = claims.ahead(self.catalog.claims(self.writer), ticket, self.now)
        return any(any(map(claim.reads.covers, edits)) for claim in ahead)
