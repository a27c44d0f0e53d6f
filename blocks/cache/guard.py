"""Tells a rewording from a near miss, by the words alone.

It does not look for differences that matter, since no list of those is complete. It demands the
same terms in the same order, and forgives only what `english.py`, `phrasing.py` and
`alignment.py` name.
"""

import re
from collections.abc import Iterator

from crux.blocks.cache import english
from crux.blocks.cache.alignment import ANY_FORM, Term, aligned
from crux.blocks.cache.phrasing import rephrased
from crux.blocks.cache.tokens import LITERAL, tokens

_BRITISH = re.compile(r"(?<=\w{4})is(?=(?:e[ds]?|ing|ation)$)")
_ENDING = re.compile(r"(?:(?<=\w{5})at(?:e|ing|ion)|(?:(?<=([bgmnpt]))\1)?ing|e)$")
_GRAMMAR = english.TELLS | english.ASKING | english.AUXILIARIES | english.LINKS | english.ARTICLES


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
        elif _is_question(plain := rephrased(words), end):
            self.terms = list(_question(plain, names))
        else:  # "Could you list them?" has become an order
            self.terms = [*_order(plain), Term("." if _is_request(words) else end)]
        if english.ABOUT_KEYWORDS.search(prompt):
            self.terms = list(map(_without_synonyms, self.terms))

    @property
    def gist(self) -> list[str]:
        """What all rewordings of the prompt have in common, so that they can be filed together."""
        return [term.text for term in self.terms]

    def matches(self, other: "Reading") -> bool:
        """Whether the two differ only in ways that leave the answer as it is."""
        careful = None not in (self._names, other._names)
        if careful and self._words == other._words and self._names != other._names:
            return False  # a capital is all that differs, so it may be the point
        if _differ_by_an_s(self._words, other._words):
            return False  # and so may that be: "john adams" and "john adam"
        return len(self.terms) > 1 and aligned(self.terms, other.terms)


def _differ_by_an_s(a: list[str], b: list[str]) -> bool:
    apart = [sorted(pair) for pair in zip(a, b, strict=False) if pair[0] != pair[1]]
    return len(a) == len(b) and len(apart) == 1 and apart[0][0] + "s" == apart[0][1]


def _question(words: list[str], names: set[str]) -> Iterator[Term]:
    links: list[str] = []
    extras: set[str] = set()
    helping: list[str] = []  # "is" and "do", wherever they stand
    general = words[:2] == ["how", "to"]  # it is done the same way to a car and to the car
    # With little else to go by, an "s" counts: "who is williams"
    short = sum(word not in _GRAMMAR for word in words) < 3
    for before, word, after in _with_neighbours(words):
        text = _synonym(word if short and words[0] == "who" else _singular(word))
        if general and word == "my":
            extras.add(word)
        elif _is_article(before, word, after):
            extras.add("the" if general else text)
        elif word in english.LINKS:
            links.append(word)
        elif before and _helps(text, before, helping):  # a first word says what is asked
            helping.append(text)
        elif text in english.OPTIONAL and not (before[:1] == after[0] == LITERAL):  # "5, 10"
            extras.add(text)
        else:
            stem, form = _stemmed(text)
            if before in english.BEFORE_ACTIONS and len(form) > 1 and word not in names:
                form = ANY_FORM  # "for studying" is "to study"
            yield Term(stem, form, word in names, " ".join(links), frozenset(extras), word)
            links, extras = [], set()
    # At the end these join nothing, and so they count: "What is it made of?", "Who said that?"
    last = [*links, *extras & {"that"}]
    # "Who is called Kim?" is not "Who called Kim?", but "Why do men lie?" is "Why men lie?"
    last += sorted(word for word in helping if word != "do" or words[0] not in ("why", "how"))
    yield Term("?", " ".join(last))


def _helps(text: str, before: str, helping: list[str]) -> bool:
    """A "do" that does not only help to ask is a verb."""
    return text == "is" or (
        text == "do" and not (text in helping or before in english.BEFORE_VERBS)
    )


def _order(words: list[str]) -> Iterator[Term]:
    """An order or a statement may only leave out articles, and use synonyms."""
    extras: frozenset[str] = frozenset()
    for before, word, after in _with_neighbours(words):
        if _is_article(before, word, after):
            extras = frozenset([_synonym(word)])
        else:
            yield Term(_synonym(word), extras=extras, word=word)
            extras = frozenset()


def _with_neighbours(words: list[str]) -> Iterator[tuple[str, str, str]]:
    return zip(["", *words], words, [*words[1:], "."], strict=False)


def _lowered(found: list[str], *, code: bool) -> tuple[list[str], set[str]]:
    """The words in lower case, or as literals where case counts; and the names among them."""
    titled = _is_titled(found)
    words: list[str] = []
    names: set[str] = set()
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
            names.add(name.lower())
    return words, names


def _is_titled(found: list[str]) -> bool:
    return not any(token[0].islower() for token in found)


def _case_counts(name: str) -> bool:
    """As it does in mW, the US, The Who and Turkey."""
    low = name.lower()
    plain = name.istitle() or name.isupper() or len(name) > 3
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
    merged = {_synonym(word) for word in distinct}
    return len(merged) < len(distinct) or bool(english.ABOUT_WORDING.search(prompt))


def _is_request(words: list[str]) -> bool:
    return words[0] in ("can", "could", "would", "will") and words[1:2] == ["you"]


def _is_question(words: list[str], end: str) -> bool:
    asks = words[0] in english.ASKING or words[0] in english.AUXILIARIES
    asks |= end == "?" and not english.ASKING.isdisjoint(words)
    return asks and not _is_request(words) and words[:2] != ["do", "not"]


def _is_article(before: str, word: str, after: str) -> bool:
    if word not in english.ARTICLES or after in ",.?":
        return False
    if after in english.MEASURES or after in english.STUFFS:
        return False
    if word == "a" and (before in english.LABELLED or after in _GRAMMAR or after == "or"):
        return False
    return after[0] != LITERAL or after[1].isalnum()  # not the a of "a + b"


def _stemmed(text: str) -> tuple[str, str]:
    """A stem that "prepare", "preparing" and "preparation" share, and the ending."""
    found = text[0] != LITERAL and _ENDING.search(text)
    if not found or not re.search("[aeiouy]", stem := text[: found.start()]):
        return text, ""
    return stem, found[0]


def _synonym(word: str) -> str:
    if word[0] == LITERAL:
        return word
    if word in english.NUMBERS:
        return LITERAL + english.NUMBERS[word]
    return english.SYNONYMS.get(word) or _BRITISH.sub("iz", word)


def _without_synonyms(term: Term) -> Term:
    has_one = term.word in english.SYNONYMS and term.word not in _GRAMMAR
    return term._replace(name=True) if has_one else term


def _singular(word: str) -> str:
    if word[0] == LITERAL or word in english.IRREGULAR_PLURALS:
        return english.IRREGULAR_PLURALS.get(word, word)
    if len(word) < 4 or word.endswith(("ss", "us", "is")):
        return word
    if word in english.NOT_PLURALS or word in english.MEASURES:
        return word
    if not re.search("[aeiouy]", word):  # an abbreviation, such as https
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "shes", "ches", "xes")) else word.removesuffix("s")
