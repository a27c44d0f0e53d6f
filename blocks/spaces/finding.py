"""Reads that span audiences: one search over their namespaces, and their listings merged."""

import heapq
import math
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from crux import CruxStore, Doc, Hit, InvalidInput, limits
from crux.blocks import checks
from crux.blocks.listings import Listing, wanted
from crux.blocks.memory.decay import weight
from crux.blocks.spaces import audiences, ledger
from crux.blocks.spaces.audiences import Audience
from crux.blocks.spaces.layout import SPACE
from crux.blocks.spaces.operations import Caller
from crux.blocks.spaces.records import Note, Ranking, note_in
from crux.blocks.spaces.visit import Held, Visit
from crux.errors import shown
from crux.namespaces import Path

_RAISED = {"$or": [{"importance": {"$gt": 0}}, {"useful": {"$gt": 0}}]}
_MOST_RAISED = 1.25 * 1.5
_DEEPEST = 100  # matches that are weighed, at least, before the rest are passed over


class Match(NamedTuple):
    """`visit` is None for a hit outside the spaces."""

    score: float
    hit: Hit
    visit: Visit | None
    strength: float

    @property
    def note(self) -> Note:
        return note_in(self.hit, self.strength, self.score)

    def ranking(self, rank: int) -> Ranking:
        importance, feedback = _factors(self.hit.value)
        why = self.hit.explanation
        parts = self.hit.score, importance, weight(self.strength), feedback
        return Ranking(
            rank, self.score, *parts, why.cosine if why else None, why.terms if why else {}
        )


def search(
    caller: Caller,
    visits: Sequence[Visit],
    query: str,
    limit: int,
    also: Sequence[Path] = (),
    **options: Any,
) -> list[Match]:
    """The best notes that these visits see, and the best documents of the namespaces `also`."""
    by_name = {visit.name: visit for visit in visits}
    places = [place for visit in visits for place in _places(visit.name, visit.audiences)]
    if not (places := [*places, *also]):
        return []
    best = _best(caller, by_name, query, limit, 1, namespaces=places, **options)
    if not any(visit.raised for visit in visits):
        return best
    # A note that is lifted may overtake these from far down, so those have a search of their own.
    options["filter"] = checks.both(_RAISED, options.get("filter"))
    raised = _best(caller, by_name, query, limit, _MOST_RAISED, namespaces=places, **options)
    distinct = {(match.hit.namespace, match.hit.key): match for match in best + raised}
    return sorted(distinct.values(), key=lambda match: -match.score)[:limit]


def _best(
    caller: Caller, by_name: dict[str, Visit], query: str, limit: int, lift: float, **options: Any
) -> list[Match]:
    """Look further down until nothing there could get in, if `lift` is the most it could gain."""
    size = limit if lift == 1 else min(3 * limit, limits.PAGE)
    while True:
        hits = caller.tenant.search(query, limit=size, **options)
        matches, reordered = [], False
        for hit in hits:
            visit = by_name[hit.namespace[1]] if hit.namespace[0] == SPACE else None  # type: ignore[index]
            strength, score, value = visit.strength(hit) if visit else 1.0, hit.score, hit.value
            if strength is None:
                _later(caller, [Match(0, hit, visit, 0)], prune=True)
                continue
            if strength != 1 or score < 0 or value.get("importance") or "useful" in value:
                score = round(max(score, 0) * math.prod(_factors(value)) * weight(strength), 6)
                reordered |= hit.score > 0 and score != hit.score
            matches.append(Match(score, hit, visit, strength))
        best = (sorted(matches, key=lambda m: -m.score) if reordered else matches)[:limit]
        if len(hits) < size or size == limits.PAGE:
            return best
        if len(best) == limit and (best[-1].score >= hits[-1].score * lift or size >= _DEEPEST):
            return best
        size = min(4 * size, limits.PAGE)


def reinforce(caller: Caller, matches: Sequence[Match]) -> None:
    """Only good matches count: a search by meaning fills its page with whatever there is."""
    if wearing := [visit for visit in {m.visit for m in matches} if visit and _wears(visit)]:
        good = [m for m in matches if m.score >= matches[0].score / 2 and m.visit in wearing]
        _later(caller, good, prune=False)


def page(
    visit: Visit,
    among: Sequence[Audience],
    filter: Mapping[str, Any] | None,
    limit: int | None,
    cursor: str | None,
    newest_first: bool = False,
) -> Listing[Note]:
    """Notes by id. A cursor holds the last id, and for each audience its store's cursor."""
    after, starts = _parsed(cursor, newest_first)
    most, order = wanted(limit), "-$key" if newest_first else None

    def notes(number: int, audience: Audience) -> Iterator[tuple[str, int, str | None, Doc, float]]:
        start = starts.get(number)
        while True:
            found = visit.at(audience).list(
                filter=filter, order_by=order, limit=min(most + 1, 1000), cursor=start
            )
            for doc in found.docs:
                unseen = doc.key < after if newest_first and after else doc.key > after
                if unseen and (strength := visit.strength(doc)) is not None:
                    yield doc.key, number, start, doc, strength
            if (start := found.cursor) is None:
                return

    streams = map(notes, range(len(among)), among)
    merged = list(islice(heapq.merge(*streams, reverse=newest_first), most + 1))
    shown_now = [note_in(doc, strength) for *_, doc, strength in merged[:most]]
    if len(merged) <= most:
        return Listing(shown_now)
    starts |= {number: start for _, number, start, *_ in merged[:most]}
    state = msgspec.json.encode((shown_now[-1].id, starts, newest_first))
    return Listing(shown_now, urlsafe_b64encode(state).decode())


@lru_cache(maxsize=4096)
def _places(space: str, among: tuple[Audience, ...]) -> list[Path]:
    return [(SPACE, space, *audience.path) for audience in among]


def _factors(value: dict[str, Any]) -> tuple[float, float]:
    """Importance adds up to a quarter, and feedback adds or takes up to a half."""
    votes = value.get("useful", 0) - value.get("useless", 0)
    return 1 + value.get("importance", 0) / 4, 1 + math.tanh(votes / 2) / 2 if votes else 1.0


def _wears(visit: Visit) -> bool:
    return bool(visit.record and (visit.record["decay"] or visit.record["kind"] == "evolution"))


def _later(caller: Caller, matches: Sequence[Match], *, prune: bool) -> None:
    places = [
        (m.visit.name, audiences.audience_at(m.hit.namespace[2:]), m.hit.key)
        for m in matches
        if m.visit
    ]

    def apply(tx: CruxStore) -> None:
        for name, audience, id in places:
            visit = Visit(caller.within(tx), name)
            if audience and visit.is_active and (doc := visit.at(audience).get(id)):
                held = Held(doc, audience)
                ledger.prune(visit, held) if prune else ledger.reinforce(visit, [held])

    caller.root.defer(apply)


def _parsed(cursor: str | None, newest_first: bool) -> tuple[str, dict[int, str | None]]:
    if cursor is None:
        return "", {}
    try:
        after, starts, direction = msgspec.json.decode(
            urlsafe_b64decode(cursor), type=tuple[str, dict[int, str | None], bool]
        )
    except ValueError:
        raise InvalidInput(f"the cursor {shown(cursor)} is not from a list of notes") from None
    if direction != newest_first:
        raise InvalidInput("the cursor is from a list in the other order")
    return after, starts
