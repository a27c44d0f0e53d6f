"""Finds the texts that wait for an embedder."""

from crux.engine.draft import Draft
from crux.errors import InvalidInput, shown
from crux.namespaces import Namespace, Path, locate
from crux.search.cards import Model, model_of, texts_in
from crux.search.requests import Backlog, Unembedded

_DOCUMENTS = 256
_CHARACTERS = 250_000


def read(namespace: Namespace, request: Unembedded, draft: Draft) -> Backlog:
    """The next stored texts that are due. A place among them is a shelf, and a key on it."""
    reader, (start, key) = draft.reader, _place(request.after)
    spans = request.spans(namespace)
    shelves = {s for low, high in spans for s in reader.shelves((max(low, start), high), draft.now)}
    due = [shelf for shelf in sorted(shelves) if _is_due(shelf, request)]
    total = None if start else sum(map(reader.count_cards, due))
    found: dict[Path, dict[str, tuple[str, ...]]] = {}
    documents = characters = 0
    for shelf in due:
        home = locate(shelf)[0]
        past = home.start + key if shelf == start else b""
        for cards in reader.shelf(shelf, draft.now, vectors=False, texts=True, start=past):
            for address, _, _, _, encoded in cards:
                name, texts = address[len(home.start) :], texts_in(encoded)[0]
                if texts:
                    found.setdefault(home.path[len(namespace.path) :], {})[name.decode()] = texts
                    documents, characters = documents + 1, characters + sum(map(len, texts))
                if documents >= _DOCUMENTS or characters >= _CHARACTERS:
                    return Backlog(list(found.items()), f"{shelf.hex()}.{name.hex()}", total)
    return Backlog(list(found.items()), None, total)


def _is_due(shelf: bytes, request: Unembedded) -> bool:
    if (model := model_of(shelf)) is None:
        return True
    if not (request.embedder and model.embedder):
        return False
    return not model.fits(Model(request.dimension or model.dimension, request.embedder))


def _place(after: str | None) -> tuple[bytes, bytes]:
    try:
        shelf, key = map(bytes.fromhex, (after or ".").split("."))
    except ValueError:
        raise InvalidInput(f"{shown(after)} is not from an earlier part's `after`") from None
    return shelf, key
