"""The documents every system gets. Each follows from its number, so any answer can be checked."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

Value = dict[str, Any]
Page = list[tuple[str, Value]]

NAMESPACE = "a"
GROUPS = 100
PAGE = 50
BATCH = 1_000
SMALL = 400
LARGE = 100_000

_VOCABULARY = (
    "the customer asked about a refund for order and we agreed to ship replacement by Friday "
    "prefers email over phone lives in Oslo works on billing team needs two approvals before "
    "release meeting moved to next week because invoice was missing from last report"
)
_PROSE = " ".join(random.Random(0).choices(_VOCABULARY.split(), k=20_000))
_AUTHORS = ["kim", "amara", "jonas", "mei", "ravi", "sofia", "tariq"]
_TAGS = ["billing", "support", "travel", "urgent", "personal", "shipping", "legal"]


def key(number: int) -> str:
    return f"doc-{number:08d}"


def number_of(key: str) -> int:
    return int(key[4:])


def _prose(seed: int, length: int) -> str:
    start = seed * 7_919 % (len(_PROSE) - length)
    return _PROSE[start : start + length]


def document(number: int, size: int = SMALL) -> Value:
    """About `size` bytes as JSON. A large one is a note with a long thread of replies."""
    value: Value = {
        "number": number,
        "group": number % GROUPS,
        "title": _prose(number + 1, 32),
        "author": {"name": _AUTHORS[number % 7], "team": number % 13},
        "tags": [_TAGS[number % 7], _TAGS[number % 5]],
        "score": number * 37 % 1_000 / 10 + 0.25,
        "done": number % 3 == 0,
        "created": f"2025-{number % 12 + 1:02d}-{number % 28 + 1:02d}T09:30:00Z",
        "text": _prose(number, 200),
    }
    if size > SMALL:
        value["replies"] = [
            {"author": _AUTHORS[reply % 7], "likes": reply % 9, "text": _prose(number + reply, 362)}
            for reply in range(size // SMALL - 1)
        ]
    return value


def documents(start: int, count: int, size: int = SMALL) -> dict[str, Value]:
    return {key(number): document(number, size) for number in range(start, start + count)}


def batches(count: int) -> Iterator[dict[str, Value]]:
    return (documents(start, BATCH) for start in range(0, count, BATCH))


def new_documents(start: int, size: int = SMALL) -> Iterator[tuple[str, Value]]:
    return ((key(number), document(number, size)) for number in itertools.count(start))


def random_numbers(count: int) -> Iterator[int]:
    """Uniform below `count`, in the same order for every side."""
    generator = random.Random(1)
    while True:
        yield generator.randrange(count)


def random_keys(count: int) -> Iterator[str]:
    return map(key, random_numbers(count))


def page_depths(count: int) -> Iterator[int]:
    """Starts of pages, by golden-ratio steps: even a slow side's few are evenly spread."""
    for step in itertools.count():
        yield int(step * 0.618_033_988_75 % 1 * (count // PAGE)) * PAGE
