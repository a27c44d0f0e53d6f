"""One recall: the reads that gather candidates, and the choice among them."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import timedelta

from crux import CruxStore, Doc, Hit, limits
from crux.blocks import checks
from crux.blocks.memory.decay import weight
from crux.blocks.memory.episodes import dates, names, ranking, traits
from crux.blocks.memory.episodes.dates import Period
from crux.blocks.memory.episodes.ledger import TIMELINE, key_of, place_of
from crux.blocks.memory.episodes.ranking import Place
from crux.blocks.memory.episodes.records import Episode, episode_in
from crux.filters import Filter as Predicate
from crux.store import Filter
from crux.values import decode_object, encode_object

_HITS = 40
_TOPIC_CHARACTERS = 250  # of each recent turn
_FETCHED = 2  # neighbours, for each turn that is wanted


class Recall:
    """`search` and `strengths` are the block's, and leave out what has faded."""

    def __init__(
        self,
        store: CruxStore,
        search: Callable[..., list[tuple[Hit, float]]],
        strengths: Callable[[Sequence[Doc | None]], list[float | None]],
        limit: int,
        filter: Filter | None,
    ) -> None:
        self._store = store
        self._search = search
        self._strengths = strengths
        self._limit = checks.limit(limit)
        self._filter = filter
        self._hits = min(max(_HITS, 2 * limit), limits.PAGE)
        self._turns: dict[Place, tuple[Doc, float]] = {}  # with their strengths

    def best(self, query: str, recent: Sequence[Episode]) -> list[Episode]:
        """`recent` turns tell what the query is about, and are left out of the result."""
        text, speaker = names.named_in(query, self._store)
        left_out = {place_of(turn.id) for turn in recent}
        found = self._find(text, self._hits, self._filter, left_out)
        scale = _scale(list(found.values()))
        periods = self._periods(query)
        if periods:
            found = self._from_then(text, periods, left_out) | found
        matches = {place: scale(score) for place, score in found.items()}
        if recent:
            matches = self._on_topic(text, matches, recent, left_out)
        scores = self._with_neighbours(matches, left_out)
        return self._choose(scores, ranking.Cues(query, speaker, periods))

    def _find(
        self, text: str, limit: int, filter: Filter | None, left_out: set[Place]
    ) -> dict[Place, float]:
        found = {}
        for hit, strength in self._search(text, limit, filter=filter):
            if (place := place_of(hit.key)) not in left_out:
                self._turns[place], found[place] = (hit, strength), hit.score
        return found

    def _periods(self, query: str) -> list[Period]:
        if not dates.may_name_a_time(query):
            return []
        today = self._store.now().date()
        years = Counter(int(doc.value["at"][:4]) for doc, _ in self._turns.values())
        likely = [year for year, _ in years.most_common(5)] or [today.year - 1, today.year]
        return dates.periods(query, today, likely)

    def _from_then(
        self, text: str, periods: list[Period], left_out: set[Place]
    ) -> dict[Place, float]:
        """The best matches of that time. If there are few, whatever else was said then."""
        spans = [
            {"at": {"$gte": _midnight(p.reach.first), "$lt": _midnight(p.reach.last)}}
            for p in periods
        ]
        then = {"$and": [{"$or": spans}, self._filter]} if self._filter else {"$or": spans}
        found = self._find(text, 2 * self._limit, then, left_out)
        if len(found) < self._limit:
            ids = [entry.value["id"] for period in periods for entry in self._said_in(period)]
            found |= dict.fromkeys(
                self._fetch([p for p in map(place_of, ids) if p not in left_out]), 0
            )
        return found

    def _said_in(self, period: Period) -> list[Doc]:
        days = [
            str(period.first + timedelta(n)) for n in range((period.last - period.first).days + 1)
        ]
        prefixes = days if len(days) <= 8 else sorted({day[:7] for day in days})[-2:]
        timeline, share = self._store.namespace(TIMELINE), max(self._hits // len(prefixes), 1)
        return [doc for prefix in prefixes for doc in timeline.list(prefix, limit=share).docs]

    def _on_topic(
        self,
        text: str,
        matches: dict[Place, float],
        recent: Sequence[Episode],
        left_out: set[Place],
    ) -> dict[Place, float]:
        """A match counts for more if it matches the talk so far too. That alone is little."""
        talk = " ".join([text[:1000], *(turn.content[:_TOPIC_CHARACTERS] for turn in recent)])
        found = self._find(talk, self._hits, self._filter, left_out)
        scale = _scale(list(found.values()))
        both = {place: match / 2 for place, match in matches.items()}
        for place, score in found.items():
            both[place] = both.get(place, 0) + scale(score) * (matches.get(place, 0) + 0.3)
        best = max(both.values(), default=0) or 1
        return {place: score / best for place, score in both.items()}

    def _with_neighbours(
        self, matches: dict[Place, float], left_out: set[Place]
    ) -> dict[Place, float]:
        """The scores that matches give to their turns, and to the likeliest around them."""
        turns = self._turns
        best = sorted(matches, key=matches.__getitem__, reverse=True)[: self._limit + 5]
        questions = {place for place in matches if turns[place][0].value["traits"] & traits.ASKS}
        scores = ranking.spread(matches, questions, best)
        around = [place for place in scores if place not in turns and place not in left_out]
        self._fetch(sorted(around, key=scores.__getitem__, reverse=True)[: _FETCHED * self._limit])
        return {place: score for place, score in scores.items() if place in turns}

    def _fetch(self, places: list[Place]) -> list[Place]:
        """Read the turns that are not yet known, and say which of them may be recalled."""
        if not (places := [place for place in places if place not in self._turns]):
            return []
        docs = self._store.get_many([key_of(t, n) if n else t for t, n in places])
        if self._filter:
            allows = Predicate(decode_object(encode_object(self._filter, times=True))).matches
            docs = [doc if doc and allows(doc.value) else None for doc in docs]
        for place, doc, strength in zip(places, docs, self._strengths(docs), strict=True):
            if doc and strength is not None:
                self._turns[place] = doc, strength
        return [place for place in places if place in self._turns]

    def _choose(self, scores: dict[Place, float], cues: ranking.Cues) -> list[Episode]:
        turns, ranked = self._turns, []
        for place, score in scores.items():
            doc, strength = turns[place]
            score += cues.score(doc.value, place[1])
            if strength < 1 or "importance" in doc.value:
                score *= weight(strength) * (1 + doc.value.get("importance", 0) / 4)
            ranked.append((score, place))
        taken: dict[str, int] = {}
        varied = []
        for score, place in sorted(ranked, reverse=True)[: 3 * self._limit]:
            taken[place[0]] = (before := taken.get(place[0], 0)) + 1
            varied.append((score - ranking.REPEAT * min(before, 10), place))
        return [
            episode_in(*turns[place], round(max(score, 0) / ranking.BEST, 6))
            for score, place in sorted(varied, reverse=True)[: self._limit]
        ]


def _scale(scores: list[float]) -> Callable[[float], float]:
    """From the scores of a search to matches from 0 to 1."""
    best = max(scores, default=0)
    # Only BM25 passes 1, and its zero is no match. A cosine's zero depends on the embedder.
    floor = 0 if best > 1 else max(0.85 * min(scores, default=0), 0)
    return lambda score: min(max(score - floor, 0) / (best - floor), 1) if best > 0 else 0


def _midnight(day: object) -> str:
    return f"{day}T00:00:00+00:00"
