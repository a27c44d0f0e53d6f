"""What the words of two facts say about them: the same, rivals for one place, or unrelated."""

import re
import unicodedata
from functools import cache

from crux.search import terms

# Only these have one value, by themselves or after one of the next words. Any other predicate adds
# up, since a stale fact beside a new one does less harm than a forgotten allergy.
_ONE = """
    address age birthday birthdate birthplace born boss budget city company country currency
    date_of_birth deadline due_date email email_address employed_by employer gender height home
    hometown job job_title lives lives_at lives_in locale location manager married_to name
    occupation owner phone phone_number priority profession pronouns reports_to residence
    resides_in salary spouse status theme tier time_zone timezone username version weight works_as
    works_at works_for zip_code
"""
_KINDS_OF_ONE = {"billing", "first", "full", "home", "last", "marital", "shipping", "user", "work"}
_ONE_IF_FIRST = {"current", "default", "favorite", "favourite", "main", "preferred", "primary"}

# Things that can be many. They outvote the above, as in "current_medication".
_MANY = """
    allergic allergy also avoid brother child children colleague condition dislike enjoy former
    friend goal hate hobby interest intolerance intolerant kid know like love medication need other
    own past pet play prefer previous sibling sister skill speak take use visit want
"""
_WORD = re.compile(r"[\w/\\]+")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")


def folded(text: str) -> str:
    """Without differences of spacing, a last full stop, or case, but in aB3x, Mb or a path."""

    def fold(match: re.Match[str]) -> str:
        word = match[0]
        plain = word.isalpha() and (word.isupper() or word[1:] == word[1:].lower())
        plain &= len(word) > 2 or match.start() == 0
        return word.casefold() if plain else word

    spaced = " ".join(unicodedata.normalize("NFC", text).replace("’", "'").split())
    return _WORD.sub(fold, spaced.rstrip(".。 ") or spaced)


def predicate_key(predicate: str) -> str:
    """ "Lives in", "livesIn" and "lives_in" are one predicate."""
    return re.sub(r"[\s_-]+", "_", _CAMEL.sub("_", predicate.strip())).casefold()


def has_one_value(predicate: str) -> bool:
    words = (key := predicate_key(predicate)).split("_")
    if _stems(" ".join(w for w in words if w != "preferred")) & _stems_of_many():
        return False
    if words[0] in _ONE_IF_FIRST:
        return not key.endswith("s") or key.endswith(("ss", "us"))
    return key in _ONE.split() or (
        words[0] in _KINDS_OF_ONE and "_".join(words[1:]) in _ONE.split()
    )


def share_a_matter(one: str, other: str, subject: str | None) -> bool:
    return bool(_matter(one, subject) & _matter(other, subject))


def covers(new: str, old: str, subject: str | None) -> bool:
    return _matter(old, subject) <= _stems(new)


def grounded(content: str, turn: str, subject: str | None) -> bool:
    """Whether a fact takes a word from the turn that it is said to come from."""
    return bool(_stems(content) & _stems(turn) - _stems(f"user {subject or ''}"))


def _matter(text: str, subject: str | None) -> set[str]:
    """Its words, other than those like "likes", and whom it is about."""
    return _stems(text) - _stems_of_many() - _stems(f"user {subject or ''}")


def _stems(text: str) -> set[str]:
    return set(terms.of_query(text, "english")) - terms.STOP_WORDS


@cache
def _stems_of_many() -> set[str]:
    return _stems(_MANY)
