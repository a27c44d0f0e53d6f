"""Lines up the terms of two prompts, and judges each difference in their small words."""

import re
from typing import NamedTuple

from crux.blocks.cache import english
from crux.blocks.cache.tokens import LITERAL

ANY_FORM = "*"

_SUPERLATIVE = re.compile(r"best|most|\w{3,}[^rv]est")  # not "interest" or "harvest"


class Term(NamedTuple):
    """A word that both prompts must have, with the small words just before it."""

    text: str
    form: str = ""  # its ending, where that counts
    name: bool = False  # a name or a keyword, for which no other word will do
    link: str = ""  # its preposition
    extras: frozenset[str] = frozenset()  # words that may be left out, but not replaced
    word: str = ""  # as it was, before its number and its synonyms were set aside


def aligned(a: list[Term], b: list[Term]) -> bool:
    return len(a) == len(b) and all(
        x.text == y.text
        and (x.form == y.form or ANY_FORM in (x.form, y.form))
        and (x.word == y.word or not (x.name or y.name))
        and (x.extras <= y.extras or y.extras <= x.extras)
        and (x.link == y.link or _linked_alike(x, y, a[:at]))
        for at, (x, y) in enumerate(zip(a, b, strict=True))
    )


def _linked_alike(x: Term, y: Term, earlier: list[Term]) -> bool:
    if x.text[0] == LITERAL or x.word in english.MEASURES:  # "at 5" is not "in 5"
        return False
    links = {x.link, y.link}
    # The tallest tower of Paris is the tallest in it, but the price of gold is no price in gold.
    if links == {"of", "in"} and (x.name or y.name):
        return any(_SUPERLATIVE.fullmatch(term.text) for term in earlier[-3:])
    return links in english.LIKE_LINKS
