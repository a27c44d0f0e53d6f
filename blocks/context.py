"""A prompt's context: whole items, chosen by priority within a budget, and fenced."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, zip_longest
from typing import Any, TypeAlias

from msgspec import Struct

from crux import InvalidInput
from crux.blocks import checks
from crux.errors import shown

Counter: TypeAlias = Callable[[str], int]
Place: TypeAlias = tuple[int, int]  # the numbers of a section, and of an item in it

MAX_TOKENS = 2000

# Priorities of the built-in blocks. A higher one is served first, and equal ones take turns.
INSTRUCTIONS = 90
STATE = 70
RECALLED = 50

# The start of a section's own tags, or of a chat template's, such as <|im_start|>.
_TAG = re.compile(r"<(?=\W{0,9}memory|\|\w+\|>)", re.IGNORECASE)


class Focus(Struct, frozen=True):
    """What a context is wanted for."""

    query: str | None = None
    conversation: str | None = None

    def __post_init__(self) -> None:
        for name, given in ("query", self.query), ("conversation", self.conversation):
            if given is not None and not isinstance(given, str):
                raise InvalidInput(f"{name} must be a string, not {shown(given)}")


class Item(Struct, frozen=True):
    """One thing to tell a model. `source` is what it was made from, such as a fact.

    Of items with one `id`, a context holds one.
    """

    text: str
    source: Any = None
    id: str | None = None


class Section(Struct, frozen=True):
    """Items under a name, the most wanted first.

    A `transcript` has its newest first: it is cut at the first that does not fit, so it has no
    gaps, and is shown oldest first. `used` is told which items entered a context.
    """

    name: str
    items: Sequence[Item]
    priority: float = RECALLED
    transcript: bool = False
    used: Callable[[list[Item]], object] | None = None


class Context(Struct, frozen=True):
    """`text` is for the prompt. By section, `included` is what it holds, and `omitted` the rest."""

    text: str
    tokens: int
    included: dict[str, list[Item]]
    omitted: dict[str, list[Item]]

    def __str__(self) -> str:
        return self.text


def estimate(text: str) -> int:
    """Tokens, on the high side: common tokenizers give English about one for four bytes."""
    return -(-len(text.encode(errors="replace")) // 3)


def render(sections: Iterable[Section], max_tokens: int, count: Counter = estimate) -> Context:
    checks.whole(max_tokens, "max_tokens", least=0)
    ranked = sorted((s for s in sections if s.items), key=lambda section: -section.priority)
    chosen = _choose(ranked, max_tokens, count)
    # A text's tokens need not be the sum of its lines', so the last word is the whole text's.
    while (tokens := count(text := _text(ranked, chosen)) if chosen else 0) > max_tokens:
        chosen.popitem()
    told = {ranked[number].items[at].id for number, at in chosen} - {None}
    included: dict[str, list[Item]] = {}
    omitted: dict[str, list[Item]] = {}
    for number, section in enumerate(ranked):
        used = []
        for at, item in enumerate(section.items):
            if (number, at) in chosen:
                included.setdefault(section.name, []).append(item)
            if (number, at) in chosen or item.id in told:
                used.append(item)
            else:
                omitted.setdefault(section.name, []).append(item)
        if section.used and used:
            section.used(used)
    return Context(text if chosen else "", tokens, included, omitted)


def fenced(name: str, texts: Iterable[str]) -> str:
    """Texts between tags that none of them can close, or imitate."""
    return "".join([_opening(name), *map(_entry, texts), _CLOSING]).rstrip()


_CLOSING = "</memory>\n"


def _opening(name: str) -> str:
    plain = re.sub(r'[\s"<>]+', " ", name)
    return f'<memory name="{plain}">\n'


def _entry(text: str) -> str:
    """Only an item's own dash and a section's tags ever start a line."""
    return "- " + "\n  ".join(_TAG.sub("&lt;", text).splitlines()) + "\n"


def _choose(ranked: list[Section], budget: int, count: Counter) -> dict[Place, str]:
    """The entries that fit, the most wanted first."""
    chosen: dict[Place, str] = {}
    places: dict[str | None, Place] = {}  # by id
    opened: set[int] = set()
    ended: set[int] = set()
    for number, at in _in_turn(ranked):
        section, item = ranked[number], ranked[number].items[at]
        # A transcript takes over an item that was chosen elsewhere, since it may have no gaps.
        twin = places.get(item.id) if item.id else None
        if number in ended or (twin and not section.transcript):
            continue
        cost = count(entry := _entry(item.text)) - (count(chosen[twin]) if twin else 0)
        if number not in opened:
            cost += count(_opening(section.name) + _CLOSING)
        if cost <= budget:
            if twin:
                del chosen[twin]
            chosen[number, at], places[item.id], budget = entry, (number, at), budget - cost
            opened.add(number)
        elif section.transcript:
            ended.add(number)
    return chosen


def _in_turn(ranked: list[Section]) -> Iterator[Place]:
    for _, equals in groupby(enumerate(ranked), lambda pair: pair[1].priority):
        queues = [[(number, at) for at in range(len(s.items))] for number, s in equals]
        yield from (place for turn in zip_longest(*queues) for place in turn if place)


def _text(ranked: list[Section], chosen: dict[Place, str]) -> str:
    parts = []
    for number, places in groupby(sorted(chosen), lambda place: place[0]):
        entries = [chosen[place] for place in places]
        section = ranked[number]
        parts += [_opening(section.name), *entries[:: -1 if section.transcript else 1], _CLOSING]
    return "".join(parts).rstrip()
