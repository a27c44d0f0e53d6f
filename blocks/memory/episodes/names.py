"""The speakers that a query names."""

import re
from collections.abc import Collection
from functools import lru_cache

from crux import CruxStore, Set
from crux.blocks.ids import digest
from crux.search.terms import STOP_WORDS

_SPEAKERS = "speakers"
_WORD = re.compile(r"(\w+)(['’]s\b)?")
_ROLES = {"agent", "ai", "assistant", "bot", "customer", "human", "model", "system", "tool", "user"}
_TITLES = {"dr", "mr", "mrs", "ms", "prof", "the"}
_LOOKED_UP = 60  # words of a query


@lru_cache(maxsize=4096)
def first_name(speaker: str) -> str | None:
    """The word that a query would call a speaker by. A role, as in "user settings", is no name."""
    words = [word for word, _ in _WORD.findall(speaker.casefold()) if word not in _TITLES]
    return words[0] if words and words[0] not in _ROLES else None


def register(tx: CruxStore, speakers: Collection[str]) -> None:
    if found := set(filter(None, map(first_name, speakers))):
        tx.namespace(_SPEAKERS).write([Set(_digest(name), {}, if_absent=True) for name in found])


def named_in(query: str, store: CruxStore) -> tuple[str, str | None]:
    """The query in the first person, as the turn that answers it would be, and the first it names.

    A name would otherwise match every "Thanks, Kim!", and draw the query's vector to those.
    """
    words = [word for word, _ in _WORD.findall(query)[:_LOOKED_UP]]
    # "Will" is a name only with its capital, and not where any word would have one.
    wanted = [
        word.casefold()
        for at, word in enumerate(words)
        if word.casefold() not in STOP_WORDS or (at and word.istitle() and len(word) > 1)
    ]
    known = store.namespace(_SPEAKERS).get_many(map(_digest, wanted)) if wanted else []
    named = [word for word, doc in zip(wanted, known, strict=True) if doc]
    if not named or len(named) == len(
        wanted
    ):  # as in "who is Kim?", where the name is all there is
        return query, named[0] if named else None

    def in_first_person(match: re.Match[str]) -> str:
        return ("my" if match[2] else "I") if match[1].casefold() in named else match[0]

    return _WORD.sub(in_first_person, query), named[0]


def tells_of(name: str, content: str) -> bool:
    """ "Kim is away" tells of Kim, and "Thanks, Kim!" does not."""
    return name in (text := content.casefold()) and bool(_statement(name).search(text))


@lru_cache(maxsize=256)
def _statement(name: str) -> re.Pattern[str]:
    name = re.escape(name)
    return re.compile(rf"{name}(?<!\w{name})(?<!, {name})(?:['’]s| (?:will|\w+s)\b)")


@lru_cache(maxsize=4096)
def _digest(name: str) -> str:
    """So that no name is left in the clear once its turns have gone."""
    return digest(name)
