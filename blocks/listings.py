"""What a block's `list` gives."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from crux import CruxStore, Doc, limits
from crux.blocks import checks

T = TypeVar("T")

_PAGE = 1000
_ALL = 2**62


class Listing(list[T]):
    """A list. If a `limit` cut it short, pass its `cursor` to go on from there."""

    def __init__(self, items: Iterable[T] = (), cursor: str | None = None) -> None:
        super().__init__(items)
        self.cursor = cursor


def wanted(limit: int | None) -> int:
    return min(_ALL if limit is None else checks.whole(limit, "limit"), _ALL)


def listing(
    store: CruxStore,
    convert: Callable[[list[Doc]], list[T | None]],
    limit: int | None,
    cursor: str | None,
    **options: Any,
) -> Listing[T]:
    """Up to `limit` items, or all. `convert` gives None for a document that is not to be shown."""
    most = wanted(limit)
    found: Listing[T] = Listing([], cursor)
    size = min(most, limits.PAGE)
    while True:
        page = store.list(limit=size, cursor=found.cursor, **options)
        shown = [(at, item) for at, item in enumerate(convert(page.docs)) if item is not None]
        room = most - len(found)
        # A cursor must not stand at a hidden document, whose key it would give away.
        overshot = len(shown) == room and page.cursor and shown[-1][0] + 1 < len(page.docs)
        if len(shown) > room or overshot:
            size = shown[room - 1][0] + 1  # again, for the cursor that stands after the last one
            continue
        found += [item for _, item in shown]
        found.cursor, size = page.cursor, _PAGE
        if len(found) == most or page.cursor is None:
            return found
