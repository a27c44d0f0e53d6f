"""What a search returns."""

from typing import Any, Generic

from msgspec import Struct

from crux.documents import Doc, T


class Explanation(Struct, frozen=True):
    """Why a hit scored as it did.

    `cosine` is that of its nearest vector, which is number `vector` and was made from `passage`.
    `terms` gives each matching term's part of `bm25`.
    """

    cosine: float | None
    vector: int | None
    passage: str | None
    bm25: float | None
    terms: dict[str, float]


class Hit(Doc[T], Generic[T], frozen=True, kw_only=True):
    """A document that a search found. A higher score is better."""

    score: float
    explanation: Explanation | None = None

    def __rich_repr__(self) -> list[tuple[str, Any]]:
        explanation = [("explanation", self.explanation)] if self.explanation else []
        return [("score", self.score), *Doc.__rich_repr__(self), *explanation]


class Found(Struct, frozen=True):
    """The hits. `unembedded` says that some of the searched documents have text but no vector."""

    docs: list[Hit[dict[str, Any]]]
    unembedded: bool = False
