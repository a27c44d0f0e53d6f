"""Documents for a table and an editor."""

from itertools import islice
from typing import Annotated, Any

from annotated_types import Ge, Le
from msgspec import Struct
from msgspec.structs import replace

from crux.documents import Doc, Page
from crux.errors import Conflict, shown
from crux.search.cards import Card
from crux.search.requests import Cards
from crux.store import CruxStore
from crux.transports.app import Context
from crux.transports.devtools import written
from crux.transports.devtools.places import Place, at

_FIELDS, _CHARACTERS = 24, 160


class Opened(Struct, frozen=True):
    """The value of `doc` is JSON text. `texts` and `vectors` are what it is searched by."""

    doc: Doc[str]
    texts: tuple[str, ...]
    vectors: int


def rows(
    ctx: Context,
    namespace: Place = (),
    prefix: str = "",
    where: str = "",
    order_by: str | None = None,
    cursor: str | None = None,
    deep: bool = False,
    limit: Annotated[int, Ge(1), Le(1000)] = 100,
) -> Page[dict[str, str]]:
    """A page in which each field is the start of its JSON, so that large documents cost little."""
    paging: dict[str, Any] = {"order_by": order_by, "cursor": cursor, "limit": limit}
    page = at(ctx, namespace).list(prefix, **selection(where, deep), **paging)
    return Page([replace(doc, value=cells(doc.value)) for doc in page.docs], page.cursor)


def count(
    ctx: Context, namespace: Place = (), prefix: str = "", where: str = "", deep: bool = False
) -> int:
    """Count what `devtools.rows` pages through."""
    return at(ctx, namespace).count(prefix, **selection(where, deep))


def document(ctx: Context, key: str, namespace: Place = ()) -> Opened | None:
    """A whole document, for editing."""
    store = at(ctx, namespace)
    if (doc := store.get(key)) is None:
        return None
    card = card_of(store, key)
    vectors = len(card.vectors.rows()) if card.vectors else 0
    return Opened(replace(doc, value=written.pretty(doc.value)), card.texts, vectors)


def save(
    ctx: Context,
    key: str,
    json: str,
    if_version: int,
    namespace: Place = (),
    ttl: float | None = None,
    forever: bool = False,
    text: str | None = None,
) -> int:
    """Replace a value and give its version. Its TTL, text, vectors and blobs stay unless named."""
    store, value = at(ctx, namespace), written.object_in(json, "the value")
    old = store.get(key)
    if (old.version if old else 0) != if_version:
        state = "exists already" if not if_version else "has changed" if old else "is gone"
        raise Conflict(f"the document {shown(key)} {state}")
    if old is None:
        return store.set(key, value, ttl=ttl, text=text).version
    store.patch(key, value, unset=old.value.keys() - value.keys(), ttl=ttl, text=text)
    saved = store.touch(key, None) if forever else store.get(key)
    assert saved
    return saved.version


def selection(where: str, deep: bool) -> dict[str, Any]:
    return {"filter": written.filter_in(where), "deep": deep, "blocks": deep}


def cells(value: dict[str, Any]) -> dict[str, str]:
    fields = islice(value.items(), _FIELDS)
    return {name[:_CHARACTERS]: written.brief(item, _CHARACTERS) for name, item in fields}


def card_of(store: CruxStore, key: str) -> Card:
    cards: list[Card | None] = store._run(Cards([key]))
    return cards[0] or Card()
