"""A search whose scores are taken apart."""

from typing import Annotated, Any

from annotated_types import Ge, Le
from msgspec import Struct

from crux.namespaces import Path
from crux.search.hits import Explanation
from crux.search.requests import KEYWORD_WEIGHT, Mode
from crux.transports.app import Context
from crux.transports.devtools.documents import card_of, selection
from crux.transports.devtools.places import Place, at

_CHARACTERS = 600


class Scored(Struct, frozen=True):
    """`meaning` and the `terms` add up to the `score`. `text` is what the document was found by."""

    namespace: Path
    key: str
    text: str
    score: float
    meaning: float | None
    terms: dict[str, float]
    cosine: float | None
    bm25: float | None


def search(
    ctx: Context,
    text: str,
    namespace: Place = (),
    mode: Mode | None = None,
    where: str = "",
    deep: bool = False,
    keyword_weight: float = KEYWORD_WEIGHT,
    limit: Annotated[int, Ge(1), Le(100)] = 20,
) -> list[Scored]:
    """Search by text, and split each score among the meaning and the keywords."""
    store = at(ctx, namespace)
    options: dict[str, Any] = {"mode": mode, "keyword_weight": keyword_weight, "limit": limit}
    found = []
    for hit in store.search(text, explain=True, **options, **selection(where, deep)):
        why = hit.explanation
        assert why
        passage = why.passage or " ".join(card_of(store.namespace(*hit.namespace), hit.key).texts)
        parts = hit.score, *_parts(hit.score, why, keyword_weight), why.cosine, why.bm25
        found.append(Scored(hit.namespace, hit.key, passage[:_CHARACTERS], *parts))
    return found


def _parts(score: float, why: Explanation, weight: float) -> tuple[float | None, dict[str, float]]:
    meaning = why.cosine
    if meaning is not None and why.bm25 is not None:
        meaning *= 1 - weight
    share = (score - (meaning or 0)) / why.bm25 if why.bm25 else 0
    return meaning, {term: part * share for term, part in why.terms.items()}
