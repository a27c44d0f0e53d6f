"""Which turns answer a query. The words that match are often in the turn before the answer.

A turn's score is a weighted sum of what the search found around it, of whether it has the speaker
and the time that the query names, and of how much it tells. docs/benchmarks.md says where the
weights come from.
"""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import date
from functools import cache
from itertools import pairwise
from typing import Any

from crux.blocks.memory.episodes import names, traits
from crux.blocks.memory.episodes.dates import Period

Place = tuple[str, int]  # a thread, and a turn's number in it

# A turn has its own match in full, and these shares of the matches around it.
SHARES = {-2: 0.15, -1: 0.2, 1: 0.9, 2: 0.35}  # by turns after the match; the next only if it asks
MATCHED = 0.2  # for any turn that is a fair match itself
TOPIC = 1.7  # of the best match nearby, which fades by TOPIC_FADES for each turn between
TOPIC_FADES = 0.9
CONVERSATION = 0.35  # of the best match in it

SPEAKER = 1.1
TIME = 2.4

LENGTH = 0.4  # in full from 200 characters
SPECIFICS = 0.35
OPENING = 0.3  # more for the length of a first turn, since people open with their news
QUESTION = -0.3
DATED = 0.1
DATED_WHEN_ASKED = 1.0  # if the query asks when

REPEAT = 0.05  # taken off for each better turn from the same conversation
BEST = 1 + MATCHED + TOPIC + CONVERSATION + SPEAKER + LENGTH + SPECIFICS + OPENING

_ASKS_WHEN = re.compile(r"\W*(when|how long|(what|which) (day|date|month|year))\b", re.IGNORECASE)
_READ = 1000  # characters of a turn in which a name is looked for
_MACHINES = "assistant", "system", "tool"
_STEPS = tuple(SHARES.items())


def spread(
    matches: Mapping[Place, float], questions: Container[Place], sources: Iterable[Place]
) -> dict[Place, float]:
    """What the matches, from 0 to 1, say of their own turns and of those around `sources`."""
    scores = {place: match + MATCHED * min(4 * match, 1) for place, match in matches.items()}
    for thread, number in sources:
        if number:
            for step, _ in _STEPS:
                if number + step > 0:
                    scores.setdefault((thread, number + step), 0.0)
    for place, match in matches.items():
        thread, number = place
        for step, share in _STEPS:
            if (other := (thread, number + step)) in scores:
                scores[other] += match * (share if step != 1 or place in questions else 0)
    # In order, each match reaches forwards and then backwards, until it meets a better one.
    places = sorted(scores)
    near = [matches.get(place, 0.0) for place in places]
    fades = [TOPIC_FADES ** (n - m) if a == b else 0 for (a, m), (b, n) in pairwise(places)]
    best: dict[str, float] = {}
    for at, fade in enumerate(fades):
        if (reach := near[at] * fade) > near[at + 1]:
            near[at + 1] = reach
    for at in range(len(fades) - 1, -1, -1):
        if (reach := near[at + 1] * fades[at]) > near[at]:
            near[at] = reach
    for (thread, _), match in matches.items():
        if match >= best.get(thread, 0):
            best[thread] = match
    return {
        place: scores[place] + TOPIC * topic + CONVERSATION * best[place[0]]
        for place, topic in zip(places, near, strict=True)
    }


class Cues:
    """What a query asks for besides its words."""

    def __init__(self, query: str, speaker: str | None, periods: Sequence[Period]) -> None:
        self._speaker = speaker
        self._periods = periods
        self._by_traits = _by_traits(DATED_WHEN_ASKED if _ASKS_WHEN.match(query) else DATED)

    def score(self, turn: dict[str, Any], number: int) -> float:
        content = turn["content"]
        size = min(len(content) / 200, 1)
        score: float = self._by_traits[turn["traits"]] + size * (LENGTH + OPENING * (number == 1))
        if turn["role"] in _MACHINES:  # theirs are long and full of names, whatever they tell
            score = min(score, 0)
        if (name := self._speaker) and (
            (turn["speaker"] and names.first_name(turn["speaker"]) == name)
            or names.tells_of(name, content[:_READ])
        ):
            score += SPEAKER
        if self._periods:
            day = date.fromisoformat(turn["at"][:10])
            score += TIME * max([period.nearness(day) for period in self._periods])
        return score


@cache
def _by_traits(dated: float) -> list[float]:
    weights = {traits.ENDS_ASKING: QUESTION, traits.SPECIFIC: SPECIFICS, traits.DATED: dated}
    return [sum(weight for bit, weight in weights.items() if bits & bit) for bits in range(16)]
