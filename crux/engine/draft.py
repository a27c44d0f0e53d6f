"""Writes held back over a snapshot. A transaction and a group commit each have one."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from msgspec import Raw, Struct

from crux import documents
from crux.backends import CardRow, Reader, Record
from crux.documents import Doc, JsonDoc, RawDoc, encode
from crux.errors import Corrupt, shown
from crux.namespaces import Namespace, locate, start_of, starting_with
from crux.search.cards import Card, Model, card_in, mismatch, model_of
from crux.writes import Batch, Delete, Embed, Patch, Set, Write

Edits: TypeAlias = dict[bytes, Record | None]  # by address; None deletes
Outcomes: TypeAlias = list[Raw | bool | None]  # a stored document, or whether a delete found one

_DAMAGED: RawDoc = Doc(1, None, "", 0, 0, 0, Raw())


class Plan(Struct):
    """Edits, and the new cards of some of those documents. The others keep what they have."""

    edits: Edits
    cards: dict[bytes, Card | None] = {}
    forced: set[bytes] = set()  # cards that need not fit other embedders' vectors
    linked: list[bytes] = []  # documents that have blobs, or may have had


class Draft:
    __slots__ = (
        "_stored",
        "edits",
        "linked",
        "new_cards",
        "now",
        "overlays",
        "reader",
        "shelves",
        "version",
    )

    def __init__(self, reader: Reader, now: int) -> None:
        self.reader = reader
        self.now = now
        self.version = reader.head.version
        self.edits: Edits = {}
        self.new_cards: dict[bytes, Card | None] = {}
        self.linked: list[bytes] = []  # as in a Plan; an edit that is undone may stay in it
        self.shelves: dict[bytes, set[Model]] = {}  # by namespace, for those that `take` has met
        self.overlays: dict[Any, Any] = {}  # what searches have indexed of it
        self._stored: dict[bytes, bytes] = {}

    def load(self, addresses: Sequence[bytes]) -> None:
        """Fetch in one go what `get` and `plan` will be asked for, until the next load."""
        self._stored = self.reader.get(addresses)

    def payloads(self, addresses: Sequence[bytes]) -> dict[bytes, bytes]:
        """As `Reader.get`, for addresses that the draft has not deleted."""
        found = self.reader.get(addresses)
        if self.edits:
            found |= {a: record[2] for a in addresses if (record := self.edits.get(a))}
        return found

    def cards(self, addresses: Sequence[bytes]) -> list[CardRow]:
        """As `Reader.cards`."""
        edits, new = self.edits, self.new_cards
        kept = [a for a in addresses if a not in new and edits.get(a, True)]
        return self.reader.cards(kept) + [
            card.row(address, record[1])
            for address in addresses
            if (card := new.get(address)) and (record := edits[address])
        ]

    def get(self, address: bytes) -> JsonDoc | None:
        """The live document at a loaded address."""
        record = self.edits.get(address, (address, None, self._stored.get(address)))
        if record is None or record[2] is None:
            return None
        doc = documents.decode(record[2])
        return doc if self.is_live(doc) else None

    def is_live(self, doc: Doc) -> bool:
        return doc.expires_ms is None or doc.expires_ms > self.now

    def plan(self, addresses: Sequence[bytes], writes: Sequence[Write]) -> tuple[Outcomes, Plan]:
        """Work out the outcomes and edits of writes to loaded addresses. It changes nothing yet."""
        outcomes: Outcomes = []
        plan = Plan({})
        edits, earlier, stored, now = plan.edits, self.edits, self._stored, self.now
        for address, write in zip(addresses, writes):  # noqa: B905 - one was made from the other
            old, taken = None, True
            if address in edits or address in earlier:
                if record := (edits if address in edits else earlier)[address]:
                    old = self._live(record[2], write)
            elif taken := address in stored:
                old = self._live(stored[address], write)
            self.version += 1
            new = write.apply(old, self.version, now)
            # A record that has expired or is damaged still holds its blobs.
            if (new and new.blobs) or (taken and (not old or old.blobs or old is _DAMAGED)):
                plan.linked.append(address)
            if new is old:
                outcomes.append(False if type(write) is Delete else None)
            elif new is None:
                edits[address] = None
                outcomes.append(True)
            else:
                if type(write) is not Set:
                    self._revise_card(
                        plan, address, write, old is None or old.expires_ms != new.expires_ms
                    )
                elif taken or write.text or write.vector:
                    plan.cards[address] = write.card(None)
                payload = encode(new)
                edits[address] = address, new.expires_ms, payload
                outcomes.append(Raw(payload))
        return outcomes, plan

    def take(self, plan: Plan) -> None:
        """Add a plan's edits, unless it would mix two models' vectors in one namespace."""
        if plan.cards:
            self.shelves |= self._shelves_with(plan)
            self.new_cards |= plan.cards
        self.edits |= plan.edits
        self.linked += plan.linked

    def _revise_card(self, plan: Plan, address: bytes, write: Write, retimed: bool) -> None:
        named = isinstance(write, Patch | Embed) and (write.text, write.vector) != (None, None)
        if not (named or retimed):  # a card carries its document's deadline
            return
        if address in plan.cards:
            old = plan.cards[address]
        else:
            old = next(map(card_in, self.cards([address])), None)
        if (new := write.card(old)) or old:
            plan.cards[address] = new
        if isinstance(write, Embed) and write.force:
            plan.forced.add(address)

    def _shelves_with(self, plan: Plan) -> dict[bytes, set[Model]]:
        found: dict[bytes, set[Model]] = {}
        for address, card in plan.cards.items():
            if card is None or card.vectors is None:
                continue
            if (held := found.get(start := start_of(address))) is None:
                held = found[start] = set(self.shelves.get(start) or self._models_at(start))
            if (model := Model(card.vectors.dimension, card.vectors.embedder)) not in held:
                if address in plan.forced:
                    rivals = [each for each in held if not each.embedder]
                else:
                    rivals = [each for each in held if each.embedder] or list(held)
                if rivals and not any(map(model.fits, rivals)):
                    raise mismatch(locate(address)[0].path, rivals[0], model)
                held.add(model)
        return found

    def _models_at(self, start: bytes) -> Iterable[Model]:
        return filter(None, map(model_of, self.reader.shelves(starting_with(start), self.now)))

    def _live(self, payload: bytes, write: Write) -> RawDoc | None:
        try:
            doc = documents.decode_raw(payload)
        except Corrupt:
            return _stand_in(write)
        return doc if self.is_live(doc) else None

    def put(self, namespace: Namespace, key: str, value: Any, deadline: int | None = None) -> None:
        """Write one of the store's own records."""
        self.version += 1
        doc: JsonDoc = Doc(1, deadline, key, self.version, self.now, self.now, value)
        address = namespace.address(key)
        self.edits[address] = address, deadline, encode(doc)


def _stand_in(write: Write) -> RawDoc | None:
    """Lets a damaged record be replaced or deleted, by a write that does not depend on it."""
    if isinstance(write, Delete) and write.if_version is None:
        return _DAMAGED
    if isinstance(write, Set) and write.if_version is None and not write.if_absent:
        return None
    raise Corrupt(f"the record at {shown(write.key)} is not a Crux document; set or delete it")


def result_of(request: Write | Batch, outcomes: Outcomes) -> Any:
    """A write request's result, with its documents still encoded."""
    if isinstance(request, Batch):
        return outcomes if request.results else None
    return outcomes[0]


def decoded(result: Any) -> Any:
    if type(result) is Raw:
        return documents.decode(result)
    return list(map(decoded, result)) if type(result) is list else result
