"""A list that stays current while more of it is loaded."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from crux import limits
from crux.documents import Doc, Page
from crux.live.watch import Watch
from crux.namespaces import Path
from crux.session import Root, Transaction

T = TypeVar("T")


class LivePages(Watch[Page[T]]):
    """Gives every loaded page joined into one. Its cursor is None once there is no more to load.

    A page keeps the two ends that it had when it was loaded, and grows or shrinks between them, so
    no document falls between two pages or shows in both.
    """

    def __init__(self, root: Root, read: Callable[..., Page[T]], limit: int) -> None:
        self._pages = _Pages(read, limit)
        super().__init__(root, self._pages.read_all)

    def more(self) -> None:
        """Load another page. It arrives as the next result."""
        self._pages.wanted = len(self._pages.ends) + 1
        self._wake()


class _Pages:
    def __init__(self, read: Callable[..., Page[Any]], limit: int) -> None:
        self.ends: list[str] = []
        self.wanted = 1
        self._read = read
        self._limit = limit
        self._shown: set[tuple[Path, str]] = set()  # in a last page, which has no end yet

    def read_all(self, transaction: Transaction) -> Page[Any]:
        docs: list[Doc] = []
        cursor: str | None = None
        for end in self.ends:
            while True:
                page = self._read(transaction, cursor=cursor, until=end)
                docs += page.docs
                cursor = page.cursor or end
                if page.cursor is None:
                    break
        if len(self.ends) < self.wanted:
            page = self._last_page(partial(self._read, transaction, cursor=cursor))
            docs, cursor = docs + page.docs, page.cursor
            self._shown = set() if cursor else {(doc.namespace, doc.key) for doc in page.docs}
            if cursor is not None:
                self.ends.append(cursor)
        return Page(docs, cursor)

    def _last_page(self, read: Callable[..., Page[Any]]) -> Page[Any]:
        """A page's worth, or more if that is what it takes to keep those already shown."""
        size = self._limit
        while True:
            page = read(limit=size)
            kept = [n for n, d in enumerate(page.docs, 1) if (d.namespace, d.key) in self._shown]
            if page.cursor is None or len(kept) == len(self._shown) or size == limits.PAGE:
                needed = max([self._limit, *kept])
                return page if needed >= len(page.docs) else read(limit=needed)
            size = min(4 * size, limits.PAGE)
