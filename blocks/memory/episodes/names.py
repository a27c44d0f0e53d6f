"""The speakers that a query names."""

import re
from collections.abc import Collection
from functools import lru_cache
from itertools import islice

from crux import CruxStore, Set
from crux.blocks.ids import digest
from crux.search.terms import STOP_WORDS

_SPEAKERS = "speakers"
_WORD = re.compile(r"(\w+)(['’]s\b)?")
_NOUN = re.compile(r"\b(?:an?|the|my|our|your|his|her|their|this|that) +$", re.I)  # "the bill"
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
    words = list(islice(_WORD.finditer(query), _LOOKED_UP))
    telling = [word for word in words if word[1].casefold() not in STOP_WORDS or _is_name(word)]
    wanted = [
        word
        for word in telling
        if _is_name(word) or not _NOUN.search(query, max(word.start() - 8, 0), word.start())
    ]
    digests = [_digest(word[1].casefold()) for word in wanted]
    known = store.namespace(_SPEAKERS).get_many(digests) if digests else []
    if not (named := [word for word, doc in zip(wanted, known, strict=True) if doc]):
        return query, None
    if len(named) < len(telling):  # not in "who is Kim?", where the name is all there is
        for word in reversed(named):
            query = query[: word.start()] + ("my" if word[2] else "I") + query[word.end() :]
    return query, named[0][1].casefold()


def _is_name(word: re.Match[str]) -> bool:
    """By its capital, where not any word would have one: as "Will" is, and "the Bill"."""
    return word.start() > 0 and len(word[1]) > 1 and word[1].istitle()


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
