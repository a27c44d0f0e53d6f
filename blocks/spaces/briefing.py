"""What spaces offer to a prompt's context: rules, notes, facts, the conversation and knowledge."""

from collections.abc import Sequence
from functools import partial

from msgspec import Struct

from crux.blocks.composable import Composable
from crux.blocks.context import INSTRUCTIONS, MAX_TOKENS, RECALLED, Focus, Item, Section
from crux.blocks.memory.episodes.block import Episodes
from crux.blocks.memory.facts.block import Facts
from crux.blocks.spaces import finding, relations, rules
from crux.blocks.spaces.ledger import OVERRIDES, STORE
from crux.blocks.spaces.operations import Caller, Part, operation
from crux.blocks.spaces.records import Name, Note, note_in
from crux.blocks.spaces.visit import Visit
from crux.twins import threaded

_PLAIN = {"overrides": None}  # an override is offered in its rule's place, if that is no floor
_NOTES = 10
_SPACES_IN_FULL = 5  # besides those with a match, whose facts and conversation are offered too


class Line(Struct, frozen=True):
    """An item's source. It has a `space` and a `note` if it is one."""

    text: str
    space: str | None = None
    note: str | None = None
    turn: str | None = None


class Offer(Struct, frozen=True):
    """A section, as it crosses the wire."""

    name: str
    lines: list[Line]
    priority: float = RECALLED
    transcript: bool = False


class Briefed(Part, Composable):
    """The choice among the offers is the caller's, since it has the budget and the tokenizer."""

    @operation("read", "read")
    def offers(self, query: str | None = None, conversation: Name | None = None) -> list[Offer]:
        """What a context is chosen from."""
        return self._offers(Focus(query, conversation))

    @operation("read", "read")
    def entered_context(self, notes: Sequence[tuple[Name, Name]]) -> None:
        """Count these notes, by space and id, as having entered the caller's context."""
        relations.count_contexts(self._caller, notes[:1000])

    @operation("read", "read")
    def context_text(
        self,
        query: str | None = None,
        conversation: Name | None = None,
        max_tokens: int = MAX_TOKENS,
    ) -> str:
        """The text of a context, for callers that have no client."""
        return self.context(query, conversation=conversation, max_tokens=max_tokens).text

    def sections(self, focus: Focus) -> list[Section]:
        def used(items: list[Item]) -> None:
            if notes := [(i.source.space, i.source.note) for i in items if i.source.note]:
                self.entered_context(notes)

        return [
            Section(
                offer.name,
                [Item(line.text, line, line.turn or line.note) for line in offer.lines],
                offer.priority,
                offer.transcript,
                used,
            )
            for offer in self.offers(focus.query, focus.conversation)
        ]

    def _offers(self, focus: Focus) -> list[Offer]:
        raise NotImplementedError

    aoffers = threaded(offers)
    aentered_context = threaded(entered_context)
    acontext_text = threaded(context_text)


def of_rules(caller: Caller, visits: Sequence[Visit]) -> list[Offer]:
    """A rule is left out only if each of the spaces overrides it."""
    lines, overriding = [], {visit.name: list[Line]() for visit in visits}
    for rule in rules.in_force(caller):
        notes = (
            []
            if rule.value["floor"]
            else list(filter(None, map(partial(_override, rule.key), visits)))
        )
        for note in notes:
            overriding[note.space].append(_line(note))
        if not notes or len(notes) < len(visits):
            lines.append(Line(rule.value["content"]))
    own = [
        Offer(f"rules of the space {name}", each, INSTRUCTIONS) for name, each in overriding.items()
    ]
    return [Offer("rules", lines, INSTRUCTIONS + 1), *own]


def of_spaces(caller: Caller, visits: Sequence[Visit], focus: Focus) -> list[Offer]:
    if focus.query:
        found = [
            match.note
            for match in finding.search(caller, visits, focus.query, _NOTES, filter=_PLAIN)
        ]
    else:
        found = [note for visit in visits[:_SPACES_IN_FULL] for note in _newest(visit)]
    offers = []
    for number, visit in enumerate(visits):
        if (
            notes := [note for note in found if note.space == visit.name]
        ) or number < _SPACES_IN_FULL:
            offers.append(Offer(f"space: {visit.name}", list(map(_line, notes))))
            offers += _of_blocks(visit, focus)
    return offers


def _of_blocks(visit: Visit, focus: Focus) -> list[Offer]:
    if not visit.record or visit.record["kind"] == "evolution":  # it offers only what was shipped
        return []
    sections = []
    for blocks in (visit.at(audience, STORE) for audience in visit.audiences):
        sections += Facts(blocks).sections(focus)
        if focus.conversation:
            sections += Episodes(blocks).sections(Focus(None, focus.conversation))
    return [
        Offer(
            f"space: {visit.name}: {each.name.removeprefix('episodes: ')}",
            [Line(item.text, turn=item.id) for item in each.items],
            transcript=each.transcript,
        )
        for each in sections
        if each.items
    ]


def _override(rule: str, visit: Visit) -> Note | None:
    """The narrowest audience's."""
    for audience in reversed(visit.audiences):
        if (entry := visit.at(audience, OVERRIDES).get(rule)) and (
            held := visit.find(entry.value["note"])
        ):
            return note_in(held.doc)
    return None


def _newest(visit: Visit) -> list[Note]:
    pages = (
        visit.at(a).list(filter=_PLAIN, order_by="-$key", limit=_NOTES) for a in visit.audiences
    )
    docs = [doc for page in pages for doc in page.docs if visit.strength(doc) is not None]
    return [note_in(doc) for doc in sorted(docs, key=lambda doc: doc.key, reverse=True)[:_NOTES]]


def _line(note: Note) -> Line:
    return Line(note.text, note.space, note.id, note.turn)
