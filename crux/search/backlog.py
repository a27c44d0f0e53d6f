"""Finds the texts that wait for an embedder."""

from crux.engine.draft import Draft
from crux.errors import InvalidInput, shown
from crux.namespaces import Namespace, Path, locate
from crux.search.cards import model_of, same_embedder, texts_in
from crux.search.requests import Backlog, Unembedded

_DOCUMENTS = 256
_CHARACTERS = 250_000


def read(namespace: Namespace, request: Unembedded, draft: Draft) -> Backlog:
    """The first stored texts that are due. Embedding them takes them off their shelves."""
    reader, start = draft.reader, _shelf_in(request.after)
    spans = request.spans(namespace)
    shelves = {s for low, high in spans for s in reader.shelves((max(low, start), high), draft.now)}
    due = [shelf for shelf in sorted(shelves) if _is_due(shelf, request.embedder)]
    total = None if start else sum(map(reader.count_cards, due))
    found: dict[Path, dict[str, tuple[str, ...]]] = {}
    documents = characters = 0
    for shelf in due:
        for cards in reader.shelf(shelf, draft.now, vectors=False, texts=True):
            for address, _, _, _, encoded in cards:
                if documents >= _DOCUMENTS or characters >= _CHARACTERS:
                    return Backlog(list(found.items()), shelf.hex(), total)
                if texts := texts_in(encoded)[0]:
                    home, key = locate(address)
                    found.setdefault(home.path[len(namespace.path) :], {})[key] = texts
                    documents, characters = documents + 1, characters + sum(map(len, texts))
    return Backlog(list(found.items()), None, total)


def _is_due(shelf: bytes, embedder: str | None) -> bool:
    if (model := model_of(shelf)) is None:
        return True
    return bool(embedder and model.embedder and not same_embedder(embedder, model.embedder))


def _shelf_in(after: str | None) -> bytes:
    try:
        return bytes.fromhex(after or "")
    except (ValueError, TypeError):
        raise InvalidInput(f"{shown(after)} is not from an earlier part's `after`") from None
