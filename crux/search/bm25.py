"""BM25 over the namespaces that a search covers, and nothing outside them."""

import math
from collections import Counter

import numpy as np

from crux.search import terms
from crux.search.arrays import Floats, Ints, Mask
from crux.search.postings import Postings

K1 = 1.2
B = 0.75

Matches = dict[str, tuple[Ints, Ints, Floats]]


class Bm25:
    """`count` every index first, and then ask for scores."""

    def __init__(self, text: str, language: str) -> None:
        self.language = language
        self.terms = terms.of_query(text, language)
        self._texts = 0
        self._length = 0
        self._holders: Counter[str] = Counter()

    def count(self, postings: Postings, live: Mask | None) -> Matches:
        texts, length = postings.size(live)
        self._texts += texts
        self._length += length
        matches = self.matches(postings, live)
        for term, (rows, _, _) in matches.items():
            self._holders[term] += len(rows)
        return matches

    def matches(self, postings: Postings, live: Mask | None) -> Matches:
        return {term: found for term in self.terms if (found := postings.matches(term, live))}

    @property
    def whole(self) -> float:
        """The score of a text of average length that holds each of the query's terms once."""
        return sum(map(self._rarity, self.terms)) or 1.0

    def scores(self, matches: Matches, rows: int) -> Floats:
        total = np.zeros(rows)
        for term, (holders, counts, lengths) in matches.items():
            total[holders] += self._score(term, counts, lengths)
        return total

    def shares(self, texts: tuple[str, ...]) -> dict[str, float]:
        """Each term's part in one document's score."""
        held = Counter(found := terms.of_text(" ".join(texts), self.language))
        return {t: float(self._score(t, held[t], len(found))) for t in self.terms if t in held}

    def _score(self, term: str, counts: Ints | int, lengths: Floats | int) -> Floats:
        damping = K1 * (1 - B) + lengths * (K1 * B * self._texts / (self._length or 1))
        return counts * (self._rarity(term) * (K1 + 1)) / (counts + damping)  # type: ignore[return-value]

    def _rarity(self, term: str) -> float:
        return math.log(1 + (self._texts - self._holders[term] + 0.5) / (self._holders[term] + 0.5))
