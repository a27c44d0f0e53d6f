"""The change feed: every change in order, from a position on."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from crux import limits
from crux.documents import Change, ChangePage
from crux.errors import Closed, Unavailable, UsageError
from crux.live.stream import OFFLINE_SECONDS, Deadline, Stream
from crux.live.watch import Watch
from crux.session import Root
from crux.twins import in_thread

# Keeps a quiet namespace's position within the log while others write.
_REREAD_SECONDS = limits.HISTORY_GRACE_SECONDS / 4


class Feed(Stream[Change]):
    """Changes to a namespace. `position` is where a later feed would resume this one."""

    def __init__(
        self, root: Root, read: Callable[[str], ChangePage], since: str, news: Watch[str] | None
    ) -> None:
        self.position = self._fetched = since
        self._root = root
        self._read = read
        self._pause = _REREAD_SECONDS
        self._news = news
        self._changes: deque[Change] = deque()
        self._fetching = threading.Lock()
        self._closed = False

    def next(self, timeout: float | None = None) -> Change:
        deadline = Deadline(timeout)
        while not self._changes and not self._fetch():
            news, left = self._following(), deadline.left(self._pause)
            with suppress(TimeoutError, Unavailable):
                news.next(left)
        return self._take()

    async def anext(self, timeout: float | None = None) -> Change:
        deadline = Deadline(timeout)
        while not self._changes and not await in_thread(self._fetch):
            news, left = self._following(), deadline.left(self._pause)
            with suppress(TimeoutError, Unavailable):
                await news.anext(left)
        return self._take()

    def close(self) -> None:
        self._closed = True
        if self._news:
            self._news.close()

    def _following(self) -> Watch[str]:
        if self._news is None or self._closed:
            raise Closed("the feed has ended")
        return self._news

    def _fetch(self) -> bool:
        # A follower outlasts an outage; a feed that ends by itself must not end early for one.
        self._pause = _REREAD_SECONDS if (online := self._root.online) else OFFLINE_SECONDS
        if self._news is None and self._root.closed:
            raise UsageError("the store was closed before its feed had been read to the end")
        with self._fetching, suppress(*[Unavailable] if self._news else []):
            more = not self._closed and (online or self._news is None)
            while more and not self._changes:
                page = self._read(self._fetched)
                self._changes += page.changes
                self._fetched, more = page.position, page.more
            if not self._changes:
                self.position = self._fetched
        return bool(self._changes)

    def _take(self) -> Change:
        if self._closed:
            raise Closed("the feed has ended")
        change = self._changes.popleft()
        self.position = change.position
        return change
