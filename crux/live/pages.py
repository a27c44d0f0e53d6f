"""A list that stays current while more of it is loaded."""

from collections.abc import Callable
from typing import Any, TypeVar

from crux.documents import Doc, Page
from crux.live.watch import Watch
from crux.session import Root, Transaction

T = TypeVar("T")


class LivePages(Watch[Page[T]]):
    """Gives every loaded page joined into one. Its cursor is None once there is no more to load.

    A page keeps the two ends that it had when it was loaded, and grows or shrinks between them, so
    no document falls between two pages or shows in both.
    """

    def __init__(self, root: Root, read: Callable[..., Page[T]], limit: int) -> None:
        super().__init__(root, self._read_all)
        self._read = read
        self._limit = limit
        self._ends: list[str] = []
        self._pages = 1

    def more(self) -> None:
        """Load another page. It arrives as the next result."""
        self._pages = len(self._ends) + 1
        self._wake()

    def _read_all(self, transaction: Transaction) -> Page[Any]:
        docs: list[Doc[T]] = []
        cursor: str | None = None
        for end in self._ends:
            while True:
                page = self._read(transaction, cursor=cursor, until=end)
                docs += page.docs
                cursor = page.cursor or end
                if page.cursor is None:
                    break
        if len(self._ends) < self._pages:
            page = self._read(transaction, cursor=cursor, limit=self._limit)
            docs, cursor = docs + page.docs, page.cursor
            if cursor is not None:
                self._ends.append(cursor)
        return Page(docs, cursor)
