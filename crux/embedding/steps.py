"""What an embedder adds around a request. A store's engine and a handle's own embedder share it.

`send` runs a request without embedding anything.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import takewhile
from typing import Any, Protocol, TypeAlias

from msgspec.structs import replace

from crux.embedding.embedder import Embedder, Known
from crux.errors import UsageError, WrongEmbedder
from crux.namespaces import Block, Namespace, namespace_at
from crux.requests import Request
from crux.search.cards import Card, same_embedder
from crux.search.hits import Found
from crux.search.requests import Cards, Progress, Reembed, Search, Unembedded
from crux.session import Root, Session
from crux.writes import Batch, Embed, Patch, Write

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
        wanted = Unembedded(deep=True, blocks=True, embedder=embedder.name, after=request.after)
        return _embed_part(root, namespace, wanted, embedder)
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
        made = embedder.documents([writes[at].text for at in part], _scope(namespace), known)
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
        for (number, start, end), row in zip(stored.passages, stored.rows(), strict=False):
            known["".join(card.texts[number : number + 1])[start:end]] = row.tobytes()


def _keeps(write: Write, card: Card | None) -> bool:
    """A patch of the text keeps vectors that the caller supplied."""
    return isinstance(write, Patch) and bool(card and card.vectors and not card.vectors.embedder)


def _search(
    session: Session, namespace: Namespace, request: Search, choose: Chooser, send: Send
) -> Found:
    text = request.text if request.vector is None and request.mode != "keyword" else None
    if text and (embedder := choose(required=True)):
        request = copy(request)
        request.vector = embedder.query(text, _scope(namespace), session.embedded(embedder))
    found: Found = send(request)
    if found.unembedded and (filler := _filler(request, choose)):
        wanted = Unembedded(request.namespaces, request.deep, request.blocks)
        fill = partial(_fill, session.home, namespace, wanted, filler)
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


def _fill(root: Root, namespace: Namespace, wanted: Unembedded, embedder: Embedder) -> None:
    # A caller's own vector may have found a namespace that this embedder has no place in.
    with embedder.filling, suppress(WrongEmbedder):
        while after := _embed_part(root, namespace, wanted, embedder).after:
            wanted = replace(wanted, after=after)


def reembed(send: Send, progress: Callable[[int, int], object] | None) -> int:
    """Ask for one part after another, so that no request is long and each can be reported."""
    part: Progress = send(Reembed())
    done, total = part.embedded, part.total or 0
    while True:
        if progress:
            progress(done, max(done, total) if part.after else done)
        if part.after is None:
            return done
        part = send(Reembed(part.after))
        done += part.embedded


def _embed_part(
    root: Root, namespace: Namespace, wanted: Unembedded, embedder: Embedder
) -> Progress:
    backlog = root.run(namespace, wanted)
    documents = [texts for _, by_key in backlog.texts for texts in by_key.values()]
    made = iter(embedder.documents(documents, _scope(namespace), {}))
    force = wanted.embedder is not None
    for path, by_key in backlog.texts:
        writes: list[Any] = [Embed(key, texts, next(made), force) for key, texts in by_key.items()]
        root.run(namespace_at(namespace.path + path), Batch(writes, results=False))
    return Progress(len(documents), backlog.after, backlog.total)


def _scope(namespace: Namespace) -> Hashable:
    """A namespace shares its recent texts with its blocks."""
    return tuple(takewhile(lambda segment: not isinstance(segment, Block), namespace.path))
