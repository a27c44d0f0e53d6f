"""Cuts a text into passages that fit a model's window: between sentences where it can."""

import re
from collections.abc import Callable, Iterator

Size = Callable[[str], int]

_WORD = re.compile(r"\s*\S+\s*")
_CHARACTERS_PER_UNIT = 16  # no use measuring a piece that is longer than this allows


def passages(text: str, window: int, size: Size) -> Iterator[tuple[int, int]]:
    """Where each passage starts and ends. Only white space is left out."""
    start = end = used = 0
    for piece, cost in _pieces(text, window, size, 0):
        if used + cost > window:
            yield from _trimmed(text, start, end)
            start, used = end, 0
        end, used = end + len(piece), used + cost
    yield from _trimmed(text, start, end)


def _pieces(text: str, window: int, size: Size, level: int) -> Iterator[tuple[str, int]]:
    """The text whole if it fits, or else as sentences, as words, or in halves."""
    if len(text) <= window * _CHARACTERS_PER_UNIT and (
        (cost := size(text)) <= window or len(text) == 1
    ):
        yield text, cost
        return
    if level == 0:
        from apsw.unicode import sentence_iter

        parts = list(sentence_iter(text))
    elif level == 1 and text.strip():
        parts = _WORD.findall(text)
    else:
        parts = [text[: len(text) // 2], text[len(text) // 2 :]]
    for part in parts:
        yield from _pieces(part, window, size, level + 1)


def _trimmed(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    passage = text[start:end]
    if kept := passage.strip():
        start += len(passage) - len(passage.lstrip())
        yield start, start + len(kept)
