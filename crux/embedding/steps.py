"""What an embedder adds around a request. A store's engine and a handle's own embedder share it.

`send` runs a request without embedding anything.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, Protocol, TypeAlias

from crux.embedding import catching_up
from crux.embedding.embedder import Embedder, Known, scope_of
from crux.errors import UsageError, WrongEmbedder
from crux.namespaces import Namespace
from crux.requests import Request
from crux.search.cards import Card, same_embedder
from crux.search.hits import Found
from crux.search.requests import Cards, Reembed, Search, Unembedded
from crux.session import Session
from crux.writes import Batch, Patch, Write

Send: TypeAlias = Callable[[Request], Any]

_CARDS_AT_ONCE = 256


class Chooser(Protocol):
    def __call__(self, *, required: bool) -> Embedder | None: ...


def run(
    session: Session, namespace: Namespace, request: Request, choose: Chooser, send: Send
) -> Any:
    if isinstance(request, Search):
        return _search(session, namespace, request, choose, send)
    if isinstance(request, Reembed):
        root = session.root("reembed")
        if (embedder := choose(required=True)) is None:
            raise UsageError("reembed needs the new embedder: open the store with embed=")
        return catching_up.reembed_part(root, namespace, embedder, request.after)
    return send(with_vectors(session, namespace, request, choose, send))


def with_vectors(
    session: Session, namespace: Namespace, request: Request, choose: Chooser, send: Send
) -> Request:
    """A write, with vectors for the texts that it brings."""
    if (embedder := choose(required=False)) is None:
        return request
    writes: list[Any] = list(request.writes) if isinstance(request, Batch) else [request]
    due = [at for at, write in enumerate(writes) if write.embeds]
    for start in range(0, len(due), _CARDS_AT_ONCE):
        part, known = due[start : start + _CARDS_AT_ONCE], session.embedded(embedder)
        cards = send(Cards([writes[at].key for at in part]))
        for card in filter(None, cards):
            _learn(card, embedder, known)
        part = [at for at, card in zip(part, cards, strict=True) if not _keeps(writes[at], card)]
        made = embedder.documents([writes[at].text for at in part], scope_of(namespace), known)
        for at, vectors in zip(part, made, strict=True):
            writes[at] = writes[at].with_vector(vectors)
    return Batch(writes, request.results) if isinstance(request, Batch) else writes[0]


def _learn(card: Card, embedder: Embedder, known: Known) -> None:
    """Note the stored vectors, so that only the passages that have changed are embedded."""
    if (
        (stored := card.vectors)
        and stored.embedder
        and same_embedder(stored.embedder, embedder.name)
    ):
        for number, row in enumerate(stored.rows()):
            if passage := card.passage(number):
                known[passage] = row.tobytes()


def _keeps(write: Write, card: Card | None) -> bool:
    """A patch of the text keeps vectors that the caller supplied."""
    return isinstance(write, Patch) and bool(card and card.vectors and not card.vectors.embedder)


def _search(
    session: Session, namespace: Namespace, request: Search, choose: Chooser, send: Send
) -> Found:
    text = request.text if request.vector is None and request.mode != "keyword" else None
    if text and (embedder := choose(required=True)):
        request = copy(request)
        request.vector = embedder.query(text, scope_of(namespace), session.embedded(embedder))
    found: Found = send(request)
    if found.unembedded and (filler := _filler(request, choose)):
        wanted = Unembedded(request.namespaces, request.deep, request.blocks)
        fill = partial(catching_up.fill, session.home, namespace, wanted, filler)
        if session.tend((namespace.tree, repr(wanted)), fill):
            return send(request)  # type: ignore[no-any-return]
    return found


def _filler(search: Search, choose: Chooser) -> Embedder | None:
    """The embedder for the searched texts that lack vectors, unless another made the query's."""
    with suppress(WrongEmbedder):
        embedder, asked_with = choose(required=False), search.vector.embedder
        if embedder and (not asked_with or same_embedder(asked_with, embedder.name)):
            return embedder
    return None
