"""An embedder that needs no model."""

import re
from hashlib import shake_128


class WordEmbedder:
    """Texts are near by the words that they share. `calls` holds the texts of each call.

    Two with different seeds stand for two models. `synonyms` maps words to others.
    """

    def __init__(
        self, dimension: int = 64, seed: str = "", synonyms: dict[str, str] | None = None
    ) -> None:
        self.calls: list[list[str]] = []
        self._dimension = dimension
        self._seed = seed
        self._synonyms = synonyms or {}

    def __call__(self, texts: list[str]) -> list[list[float]]:
        self.calls.append(texts)
        return [self.vector(text) for text in texts]

    def vector(self, text: str) -> list[float]:
        words = [self._synonyms.get(word, word) for word in re.findall(r"\w+", text.lower())]
        digests = [shake_128(f"{self._seed}/{w}".encode()).digest(self._dimension) for w in words]
        return [
            sum(column) - 127.4 * len(column)
            for column in zip(*digests or [b"\0" * self._dimension], strict=True)
        ]
