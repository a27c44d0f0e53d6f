"""Which turns answer a query. The words that match are often in the turn before the answer.

A turn's score is a weighted sum of what the search found around it, of whether it has the speaker
and the time that the query names, and of how much it tells. docs/benchmarks.md says where the
weights come from.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

from crux.blocks.memory.episodes import names
from crux.blocks.memory.episodes.dates import Period

Place = tuple[str, int]  # a thread, and a turn's number in it

# Shares of a match that go to the turn itself, and to those so many after it.
SHARES = {0: 1.0, -1: 0.2, -2: 0.15, 2: 0.35}
ANSWER = 0.9  # and to the next, if the match asks a question
MATCHED = 0.25  # for any turn that is a fair match itself
TOPIC = 1.7  # of the best match nearby, which fades by TOPIC_FADES for each turn between
TOPIC_FADES = 0.9
CONVERSATION = 0.35  # of the best match in it

SPEAKER = 1.1
TIME = 2.4

LENGTH = 0.4  # in full from 200 characters
SPECIFICS = 0.35  # it has a name, a number or a quotation
OPENING = 0.3  # people open with their news
QUESTION = -0.3
DATED = 0.1  # it says when something was,
DATED_WHEN_ASKED = 1.0  # which is what the query wants to know

REPEAT = 0.1  # taken off for each better turn from the same conversation
BEST = SHARES[0] + MATCHED + TOPIC + CONVERSATION + SPEAKER + LENGTH + SPECIFICS + OPENING

_ASKS_WHEN = re.compile(r"\W*(when|how long|(what|which) (day|date|month|year))\b", re.IGNORECASE)
_TIME_WORDS = """
    yesterday today tonight tomorrow ago last next recently since week weeks weekend month months
    year years monday tuesday wednesday thursday friday saturday sunday
"""
_DATED = frozenset(_TIME_WORDS.split())
_WORD = re.compile(r"[a-z]+")
_SPECIFIC = re.compile(r'[\d"“]|[a-z] [A-Z][a-z]')  # not after a comma, as in "Thanks, Kim"
_READ = 1000  # characters of a turn


def asks(content: str) -> bool:
    return "?" in content or "？" in content


def spread(
    matches: Mapping[Place, float], questions: Iterable[Place], others: Iterable[Place]
) -> dict[Place, float]:
    """What the matches, from 0 to 1, say of their own turns and of `others`."""
    threads: dict[str, dict[int, float]] = {}
    for thread, number in (*matches, *others):
        threads.setdefault(thread, {})[number] = 0.0
    for (thread, number), match in matches.items():
        scores = threads[thread]
        scores[number] += MATCHED * min(4 * match, 1)
        for step, share in SHARES.items():
            if number + step in scores:
                scores[number + step] += share * match
    for thread, number in questions:
        if number + 1 in threads[thread]:
            threads[thread][number + 1] += ANSWER * matches[thread, number]
    found = {}
    for thread, scores in threads.items():
        numbers = sorted(scores)
        near = _nearby(numbers, [matches.get((thread, number), 0.0) for number in numbers])
        best = CONVERSATION * max(near)
        for number, topic in zip(numbers, near, strict=True):
            found[thread, number] = scores[number] + TOPIC * topic + best
    return found


def _nearby(numbers: list[int], matches: list[float]) -> list[float]:
    """Each match reaches forwards, and then backwards, until it meets a better one."""
    near = matches
    fades = [TOPIC_FADES ** (numbers[at + 1] - numbers[at]) for at in range(len(numbers) - 1)]
    for at, fade in enumerate(fades):
        if near[at] * fade > near[at + 1]:
            near[at + 1] = near[at] * fade
    for at in reversed(range(len(fades))):
        if near[at + 1] * fades[at] > near[at]:
            near[at] = near[at + 1] * fades[at]
    return near


class Cues:
    """What a query asks for besides its words."""

    def __init__(self, query: str, speaker: str | None, periods: Sequence[Period]) -> None:
        self._speaker = speaker
        self._periods = periods
        self._dated = DATED_WHEN_ASKED if _ASKS_WHEN.match(query) else DATED
        # "Kim is away" tells of Kim, and "Thanks, Kim!" does not.
        self._tells_of = speaker and re.compile(
            rf"(?:^|[^,] ){re.escape(speaker)}(?:['’]s| (?:is|has|was|will|\w+s)\b)"
        )

    def fit(self, turn: dict[str, Any]) -> float:
        score = 0.0
        if self._tells_of:
            own = turn["speaker"] and names.first_name(turn["speaker"]) == self._speaker
            score += SPEAKER * bool(
                own or self._tells_of.search(turn["content"][:_READ].casefold())
            )
        if self._periods:
            day = date.fromisoformat(turn["at"][:10])
            score += TIME * max(period.nearness(day) for period in self._periods)
        return score

    def telling(self, turn: dict[str, Any], number: int) -> float:
        text: str = turn["content"][:_READ]
        return (
            LENGTH * min(len(text) / 200, 1)
            + SPECIFICS * bool(_SPECIFIC.search(text))
            + OPENING * (number == 1)
            + QUESTION * text.rstrip().endswith(("?", "？"))
            + self._dated * (not _DATED.isdisjoint(_WORD.findall(text.lower())))
        )
