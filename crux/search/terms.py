"""From text to the terms that keyword search matches.

Words are cut by Unicode's rules (UAX #29), folded, and stemmed by Snowball. In scripts that put no
space between words, the terms are each character and each pair of neighbours.
"""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import chain, groupby, pairwise
from typing import Any

import Stemmer
from apsw import unicode

from crux.errors import InvalidInput, shown

Terms = tuple[str, ...]

# Scripts go by the first word of their characters' Unicode names. Korean has spaces, but joins its
# particles to the words.
_UNSPACED = {"CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HANGUL"}
_UNSPACED |= {"THAI", "LAO", "KHMER", "MYANMAR"}
_OPTIONAL_MARKS = {"LATIN", "GREEK", "ARABIC", "HEBREW"}
_LANGUAGES = {
    "ARABIC": ("arabic", "persian"),
    "ARMENIAN": ("armenian",),
    "CYRILLIC": ("russian", "serbian"),
    "DEVANAGARI": ("hindi", "nepali"),
    "GREEK": ("greek",),
    "TAMIL": ("tamil",),
}
_JOINERS = re.compile(r"[_'’:·]|(?<!\d)\.|\.(?!\d)")  # UAX #29 keeps user_id and a.com whole
_CACHED_LENGTH = 40

_COMMON = """
    a about am an and are as at be been being but by can could d did do does doing for from had has
    have having he her hers him his how i if in into is it its ll m me my of on or our ours re s she
    should so t than that the their theirs them then there these they this those to us ve was we
    were what when where which who whom whose why will with would you your yours
"""
STOP_WORDS = frozenset(_COMMON.split())


def check_language(language: object) -> None:
    if language not in Stemmer.algorithms():
        known = ", ".join(Stemmer.algorithms())
        raise InvalidInput(f"there is no stemmer for {shown(language)}; there are {known}")


def of_text(text: str, language: str) -> list[str]:
    return list(chain.from_iterable(_by_chunk(_terms, text, language)))


def of_query(text: str, language: str) -> list[str]:
    """Each term once, sorted. Common English words count only if there are no others."""
    rare = set(chain.from_iterable(_by_chunk(_rare_terms, text, language)))
    return sorted(rare or set(of_text(text, language)))


def _by_chunk(terms: Callable[[str, str], Terms], text: str, language: str) -> list[Terms]:
    known = _remembered(terms, language)
    return [known(c) if len(c) <= _CACHED_LENGTH else terms(c, language) for c in text.split()]


@cache
def _remembered(terms: Callable[[str, str], Terms], language: str) -> Callable[[str], Terms]:
    return lru_cache(maxsize=30_000)(lambda chunk: terms(chunk, language))


def _rare_terms(chunk: str, language: str) -> Terms:
    terms: list[str] = []
    for word in _words(chunk):
        if isinstance(word, list):
            terms += map("".join, pairwise(word))
            # An ideograph can be a word by itself, but a query of two means the pair.
            terms += [c for c in word if len(word) == 1 or (len(word) > 2 and _script(c) == "CJK")]
        elif word not in STOP_WORDS:
            terms.append(_stem(word, language))
    return tuple(terms)


def _terms(chunk: str, language: str) -> Terms:
    terms: list[str] = []
    for word in _words(chunk):
        if isinstance(word, str):
            terms.append(_stem(word, language))
        else:
            terms += word
            terms += map("".join, pairwise(word))
    return tuple(terms)


def _words(chunk: str) -> list[str | list[str]]:
    """The words in text that has no spaces. A run of an unspaced script is a list of characters."""
    # In slices, since normalising a run of combining marks takes time by its square.
    slices = (chunk[at : at + 500] for at in range(0, len(chunk), 500))
    chunk = "".join([unicodedata.normalize("NFKC", each) for each in slices]).casefold()
    if chunk.isascii():
        return [chunk] if chunk.isalnum() else list(_spaced_words(chunk))
    words: list[str | list[str]] = []
    for unspaced, characters in groupby(unicode.grapheme_iter(chunk), _is_unspaced):
        run = list(characters)
        words += [run] if unspaced else _spaced_words("".join(run))
    return words


def _spaced_words(text: str) -> list[str]:
    words = unicode.word_iter(text, emoji=True)
    return [part for word in words for part in _JOINERS.split(word) if part]


def _stem(word: str, language: str) -> str:
    script = _script(word)
    if script in _LANGUAGES and language not in _LANGUAGES[script]:
        language = _LANGUAGES[script][0]
    if word.isascii() or script not in _OPTIONAL_MARKS:
        return str(_stemmer(language).stemWord(word))
    if language == "english":  # its rules know no accents; other languages' rules need them
        word = unicode.strip(word)
    return unicode.strip(_stemmer(language).stemWord(word))


@cache
def _stemmer(language: str) -> Any:
    return Stemmer.Stemmer(language, 0)  # without its cache, a call is one step under the GIL


def _script(text: str) -> str:
    return unicodedata.name(text[0], "").partition(" ")[0]


@lru_cache(maxsize=16_384)
def _is_unspaced(character: str) -> bool:
    return character[0].isalpha() and _script(character) in _UNSPACED
