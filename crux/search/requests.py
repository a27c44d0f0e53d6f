"""A search, and the requests that embedding makes of a store."""

import math
from typing import Any, Literal

from msgspec import Struct

from crux import limits
from crux.errors import InvalidInput, LimitExceeded, shown
from crux.namespaces import Namespace, Path, Span, encode_name, namespace_at, namespace_given
from crux.requests import (
    Command,
    GetMany,
    Request,
    Selection,
    check_depth,
    check_flags,
    check_limit,
)
from crux.search import vectors
from crux.search.cards import Card, checked_texts
from crux.search.hits import Found

Mode = Literal["vector", "keyword", "hybrid"]

KEYWORD_WEIGHT = 0.5


class Places(Request):
    """Where to look. `namespaces` are paths from the one that is asked."""

    namespaces: list[Path] | None = None
    deep: bool = False
    blocks: bool = False

    def __post_init__(self) -> None:
        if self.namespaces is not None:
            self.namespaces = _checked_paths(self.namespaces)
        check_depth(self.deep, self.blocks)

    def reaches(self) -> list[Path]:
        return [()] if self.namespaces is None else self.namespaces

    def roots(self, namespace: Namespace) -> list[Namespace]:
        return [namespace_at(namespace.path + p) if p else namespace for p in self.reaches()]

    def spans(self, namespace: Namespace) -> list[Span]:
        return self.spans_of(self.roots(namespace))

    def spans_of(self, roots: list[Namespace]) -> list[Span]:
        return [span for root in roots for span in root.spans(deep=self.deep, blocks=self.blocks)]


class Search(Places):
    """Find the documents that best match a text, a vector, or both."""

    name = "store.search"
    returns = Found
    embeds = True

    prefix: str = ""
    filter: dict[str, Any] | None = None
    text: str | None = None
    vector: Any = None
    mode: Mode | None = None
    limit: int = 10
    offset: int = 0
    threshold: float | None = None
    keyword_weight: float = KEYWORD_WEIGHT
    language: str = "english"
    explain: bool = False

    def __post_init__(self) -> None:
        Places.__post_init__(self)
        self.filter = Selection(self.prefix, self.filter).filter
        self._check_query()
        check_limit(self.limit)
        if type(self.offset) is not int or self.offset < 0:
            raise InvalidInput(f"offset must be a whole number from 0 up, not {shown(self.offset)}")
        if self.offset + self.limit > limits.PAGE:
            raise LimitExceeded(f"a search reaches no further than its best {limits.PAGE:,} hits")
        if self.threshold is not None:
            self.threshold = _number(self.threshold, "threshold")
        if self.keyword_weight is not KEYWORD_WEIGHT:
            self.keyword_weight = _number(self.keyword_weight, "keyword_weight")
            if not 0 < self.keyword_weight < 1:
                raise InvalidInput("keyword_weight lies between 0 and 1; for either end, use mode")
        if self.explain is not False:
            check_flags(explain=self.explain)
        if self.language != "english":
            from crux.search.terms import check_language

            check_language(self.language)

    def _check_query(self) -> None:
        if self.text is not None:
            if not isinstance(self.text, str):
                raise InvalidInput(
                    f"text must be a string, not {shown(self.text)}; a vector goes in vector="
                )
            if len(self.text) > limits.QUERY_CHARACTERS:
                raise LimitExceeded(
                    f"a query is longer than {limits.QUERY_CHARACTERS:,} characters"
                )
            self.text = "".join(checked_texts(self.text))
        elif self.vector is None or self.mode in ("keyword", "hybrid"):
            raise InvalidInput(f"a search needs a text{'' if self.mode else ', a vector, or both'}")
        if self.vector is not None:
            self.vector = vectors.checked(self.vector)
            if len(self.vector.data) != 4 * self.vector.dimension:
                raise InvalidInput("a search takes one vector, not several")
        if self.mode not in (None, "vector", "keyword", "hybrid"):
            raise InvalidInput(f"mode is 'vector', 'keyword' or 'hybrid', not {shown(self.mode)}")


class Cards(GetMany):
    """Read the texts and vectors that documents are searched by: for each key, those or null."""

    name = "store.cards"
    returns = list[Card | None]


class Backlog(Struct, frozen=True):
    """Texts to embed, by namespace and key. The next ones come `after` these."""

    texts: list[tuple[Path, dict[str, tuple[str, ...]]]]
    after: str | None
    total: int | None  # in the first part only


class Unembedded(Places):
    """Read texts that have no vectors. With `embedder`, also those that another one embedded."""

    name = "store.unembedded"
    returns = Backlog

    embedder: str | None = None
    dimension: int | None = None
    after: str | None = None

    def __post_init__(self) -> None:
        Places.__post_init__(self)
        if self.embedder is not None:
            encode_name(self.embedder, "embedder's name")


class Progress(Struct, frozen=True):
    embedded: int
    after: str | None
    total: int | None
    failed: list[str]  # for each document that was passed over, which it is and why


class Reembed(Command):
    """Embed part of the subtree anew. Call it again with `after` until that is null."""

    name = "store.reembed"
    returns = Progress
    embeds = True

    after: str | None = None


def _number(number: Any, name: str) -> float:
    try:
        if not isinstance(number, bool) and math.isfinite(number):
            return float(number)
    except (TypeError, OverflowError):
        pass
    raise InvalidInput(f"{name} must be a number, not {shown(number)}")


def _checked_paths(paths: Any) -> list[Path]:
    if not isinstance(paths, list | tuple | set | frozenset) or not all(
        isinstance(path, list | tuple) for path in paths
    ):
        raise InvalidInput(
            f'namespaces takes a list of paths such as [("user", "kim")], not {shown(paths)}'
        )
    if len(paths) > limits.PAGE:
        raise LimitExceeded(f"a search names at most {limits.PAGE:,} namespaces; use deep=True")
    return [namespace_given(tuple(path)).path for path in paths]
