"""BM25 over the namespaces that a search covers, and nothing outside them."""

import math
from collections import Counter
from operator import add
from typing import Any

import numpy as np

from crux.search import terms
from crux.search.arrays import Floats
from crux.search.postings import Matches

K1 = 1.2
B = 0.75


class Bm25:
    """`count` every index first, and then ask for scores."""

    def __init__(self, text: str, language: str) -> None:
        self.language = language
        self.terms = terms.of_query(text, language)
        self._texts = 0
        self._length = 0
        self._holders = [0] * len(self.terms)

    def count(self, size: tuple[int, int], matches: Matches | None) -> None:
        self._texts += size[0]
        self._length += size[1]
        if matches:
            self._holders = list(map(add, self._holders, matches.holders))

    def scores(self, matches: Matches | None, rows: int) -> Floats:
        if matches is None:
            return np.zeros(rows)
        rarities = np.array(self._rarities).repeat(matches.holders)
        return np.bincount(
            matches.rows, rarities * self._weight(matches.counts, matches.lengths), rows
        )  # type: ignore[return-value]

    def strength(self, scores: Floats) -> Floats:
        """From 0 to 1, by how much of the query a score stands for, and not by the other hits."""
        # The sum is the score of a text of average length that holds each term once.
        return np.tanh(scores / (sum(self._rarities) or 1))  # type: ignore[no-any-return]

    def shares(self, texts: tuple[str, ...]) -> dict[str, float]:
        """Each term's part in one document's score."""
        held = Counter(found := terms.of_text(" ".join(texts), self.language))
        return {
            term: rarity * self._weight(held[term], len(found))
            for term, rarity in zip(self.terms, self._rarities, strict=True)
            if term in held
        }

    @property
    def _rarities(self) -> list[float]:
        return [math.log((self._texts + 1) / (holders + 0.5)) for holders in self._holders]

    def _weight(self, counts: Any, lengths: Any) -> Any:
        damping = lengths * (K1 * B * self._texts / (self._length or 1)) + K1 * (1 - B)
        return counts * (K1 + 1) / (counts + damping)
