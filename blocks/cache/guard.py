"""Tells a rewording from a near miss, by the words alone.

It does not look for differences that matter, since no list of those is complete. It demands the
same terms in the same order, and forgives only what `english.py` and `phrasing.py` name.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import Stemmer

from crux.blocks.cache import english
from crux.blocks.cache.phrasing import rephrased
from crux.blocks.cache.tokens import LITERAL, tokens

_stem = Stemmer.Stemmer("english", 0).stemWord  # without its cache, threads can share it

_BRITISH = re.compile(r"(?<=\w{4})is(?=(?:e[ds]?|ing|ation)$)")
_VERB_ENDING = re.compile("(?:e|ing)$")
_GRAMMAR = english.TELLS | english.ASKING | english.AUXILIARIES | english.LINKS | english.ARTICLES


class Term(NamedTuple):
    text: str
    name: str | None = None  # as it is written, if that is with a capital
    links: tuple[str, ...] = ()  # the prepositions just before it
    extras: frozenset[str] = frozenset()  # the optional words just before it


class Reading:
    """A prompt as the guard sees it. Its last term says whether it asks or tells."""

    def __init__(self, prompt: str) -> None:
        found = tokens(prompt)
        end = found.pop() if found[-1:] in (["?"], ["."]) else "."
        words, names = _lowered(found, code=bool(english.ABOUT_CODE.search(prompt)))
        words = [part for word in words for part in _expanded(word)]
        self._words = words
        self._names = names if prompt.lstrip()[:1].isupper() and not _is_titled(found) else None
        if english.TELLS.isdisjoint(words) or _is_about_wording(prompt, words):
            self.terms = [*map(Term, found), Term(end)]
        elif _is_question(plain := rephrased(words)):
            self.terms = list(_question(plain, names))
        else:  # "Could you list them?" has become an order
            self.terms = [*_order(plain, names), Term("." if _is_request(words) else end)]

    @property
    def gist(self) -> list[str]:
        """What all rewordings of the prompt have in common, so that they can be filed together."""
        return [term.text for term in self.terms]

    def matches(self, other: "Reading") -> bool:
        """Whether the two differ only in ways that leave the answer as it is."""
        careful = None not in (self._names, other._names)
        if careful and self._words == other._words and self._names != other._names:
            return False  # a capital is all that differs, so it may be the point
        return len(self.terms) == len(other.terms) > 1 and all(map(_agree, self.terms, other.terms))


def _agree(a: Term, b: Term) -> bool:
    if a.text != b.text or (a.name and b.name and a.name != b.name):
        return False
    if a.links != b.links and (
        frozenset(a.links + b.links) not in english.LIKE_LINKS
        or max(len(a.links), len(b.links)) > 1
        or a.text[0] == LITERAL  # "at 5" is not "in 5"
    ):
        return False
    return a.extras <= b.extras or b.extras <= a.extras


def _question(words: list[str], names: dict[str, str]) -> Iterator[Term]:
    links: tuple[str, ...] = ()
    extras: frozenset[str] = frozenset()
    general = words[:2] == ["how", "to"]  # it is done the same way to a car, the car and my car
    doing = False
    for before, word, after in _with_neighbours(words):
        article = _is_article(before, word, after)
        if general and (article or word in ("my", "our")):
            continue
        text = _plain(word, before)
        # The first word says what is asked. A "do" that does not only help to ask is a verb.
        needed = not before or (text == "do" and (doing or before in english.BEFORE_VERBS))
        doing |= text == "do"
        if word in english.LINKS:
            links += (word,)
        elif article or (text in english.OPTIONAL and not needed):
            extras |= {text}
        else:
            yield Term(text, names.get(word), links, extras)
            links, extras = (), frozenset()
    # At the end these join nothing, and so they count: "What is it made of?", "Who said that?"
    yield Term(" ".join([*links, *sorted(extras & {"do", "that"}), "?"]))


def _order(words: list[str], names: dict[str, str]) -> Iterator[Term]:
    """An order or a statement may only leave out articles, and use synonyms."""
    extras: frozenset[str] = frozenset()
    for before, word, after in _with_neighbours(words):
        if _is_article(before, word, after):
            extras = frozenset([_synonym(word)])
        else:
            yield Term(_synonym(word), names.get(word), (), extras)
            extras = frozenset()


def _with_neighbours(words: list[str]) -> Iterator[tuple[str, str, str]]:
    return zip(["", *words], words, [*words[1:], "."], strict=False)


def _lowered(found: list[str], *, code: bool) -> tuple[list[str], dict[str, str]]:
    """The words in lower case, or as literals where case counts; and the spellings of names."""
    titled = _is_titled(found)
    words: list[str] = []
    names: dict[str, str] = {}
    for before, token, _ in _with_neighbours(found):
        low, name = token.lower(), token.removesuffix("'s")
        opening = before in ("", ".", "?") and token[1:] == low[1:]
        # The capital of "I", of a first word or of a title's "The" tells nothing.
        customary = token.partition("'")[0] == "I" or (titled and low in _GRAMMAR)
        if token[0] == LITERAL:
            words.append(token)
        elif token == low or customary or (opening and (len(name) > 1 or name == "A")):
            words.append(low)
        elif code or _case_counts(name):
            words += [LITERAL + name] if name == token else [LITERAL + name, "'s"]
        else:
            words.append(low)
            names[name.lower()] = name
    return words, names


def _is_titled(found: list[str]) -> bool:
    return not any(token[0].islower() for token in found)


def _case_counts(name: str) -> bool:
    """As it does in getUser, mW, the US, The Who and Turkey."""
    low = name.lower()
    plain = name.istitle() or name.isupper()
    return len(name) < 3 or not plain or low in _GRAMMAR or low in english.NAMES_TOO


def _expanded(word: str) -> list[str]:
    if full := english.CONTRACTIONS.get(word):
        return full.split()
    for ending, meaning in english.ENDINGS.items():
        if word.endswith(ending) and word != ending and word[0] != LITERAL:
            return [word.removesuffix(ending), meaning]
    return [word]


def _is_about_wording(prompt: str, words: list[str]) -> bool:
    """One that has both "color" and "colour" evidently tells them apart."""
    distinct = set(words) - _GRAMMAR - english.OPTIONAL
    merged = {_plain(word, "") for word in distinct}
    return len(merged) < len(distinct) or bool(english.ABOUT_WORDING.search(prompt))


def _is_request(words: list[str]) -> bool:
    return words[0] in ("can", "could", "would", "will") and words[1:2] == ["you"]


def _is_question(words: list[str]) -> bool:
    asks = words[0] in english.ASKING or words[0] in english.AUXILIARIES
    return asks and not _is_request(words) and words[:2] != ["do", "not"]


def _is_article(before: str, word: str, after: str) -> bool:
    if word not in english.ARTICLES or after in ",.?":
        return False
    if word == "a" and (before in english.LABELLED or after in _GRAMMAR or after == "or"):
        return False
    return after[0] != LITERAL or after[1].isalnum()  # not the a of "a + b"


def _plain(word: str, before: str) -> str:
    """A word of a question, where neither its number nor the form of a verb after "to" counts."""
    if word[0] == LITERAL:
        return word
    text = _synonym(english.IRREGULAR_PLURALS.get(word) or _singular(word))
    if before == "to" and (ending := _VERB_ENDING.search(text)):
        stem = str(_stem(text))
        if len(stem) >= ending.start() - 1:  # more than the ending would make "organize" "organ"
            return re.sub("i$", "y", stem) if ending[0] == "ing" else stem
    return text


def _synonym(word: str) -> str:
    if word[0] == LITERAL:
        return word
    if word in english.NUMBERS:
        return LITERAL + english.NUMBERS[word]
    return english.SYNONYMS.get(word) or _BRITISH.sub("iz", word)


def _singular(word: str) -> str:
    if len(word) < 4 or word in english.NOT_PLURALS or word.endswith(("ss", "us", "is")):
        return word
    if not re.search("[aeiouy]", word):  # an abbreviation, such as https
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "shes", "ches", "xes")) else word.removesuffix("s")
