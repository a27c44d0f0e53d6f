"""A tenant's change feed, as one reader may see it. The store's own feed gives the order."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from crux import Doc, OutcomeUnknown, Watch
from crux.blocks.spaces import audiences
from crux.blocks.spaces.feed import feed_of, shows
from crux.blocks.spaces.layout import EVENTS
from crux.blocks.spaces.operations import Part, operation
from crux.blocks.spaces.records import Limit
from crux.namespaces import Path
from crux.twins import threaded

# An idle reader asks this often all the same, so that its position stays within the store's log.
_POLL_SECONDS = 20
_NEWEST = 20  # a commit may come a little after one with a later id
_LOOKED_AT = 1000

EventType: TypeAlias = Literal[
    "note.added", "note.updated", "note.shared", "note.linked", "note.forgotten",
    "space.created", "space.changed", "space.archived", "space.reactivated", "space.deleted",
    "improvement.proposed", "improvement.validated", "improvement.rejected",
    "delegation.made", "delegation.completed", "delegation.cancelled", "delegation.revoked",
    "rule.proposed", "rule.approved", "rule.repealed",
    "conversation.ended",
]  # fmt: skip
DETAILS = "space", "note", "rule", "delegation", "reason", "user", "agent"


class Event(Struct, frozen=True, kw_only=True):
    """What `agent` did for `user`. A "reset" says that events were missed: read again."""

    id: str
    type: EventType | Literal["reset"]
    position: str
    at: datetime
    space: str | None = None
    note: str | None = None
    rule: str | None = None
    delegation: str | None = None
    reason: str | None = None
    user: str | None = None
    agent: str | None = None


class EventPage(Struct, frozen=True):
    """The next page starts at `position`."""

    events: list[Event]
    position: str


class Events(Part):
    @operation("action", "read")
    def events(self, since: str | None = None, *, limit: Limit = 1000) -> EventPage:
        """What has happened after a position. Without one, nothing, and the position of now."""
        feeds, own = self._caller.tenant.namespace(EVENTS), set(self._feeds())
        with feeds.changes(since, deep=True, follow=False) as feed:
            found = []
            for change in feed:
                if change.kind == "reset":
                    place = change.position
                    found.append(Event(id=place, type="reset", position=place, at=feeds.now()))
                elif change.kind == "set" and change.namespace in own:
                    doc = feeds.namespace(*change.namespace).get(change.key or "")
                    if doc and self._sees(doc):
                        known = {"id": doc.key, "position": change.position, "at": doc.created_at}
                        found.append(msgspec.convert(doc.value | known, Event))
                if len(found) == limit:
                    return EventPage(found, change.position)
            return EventPage(found, feed.position)

    @operation("query", "read")
    def latest_events(self) -> list[str]:
        """The ids of the caller's newest events. Subscribe to this to learn when to read on."""
        feeds = self._caller.tenant.namespace(EVENTS)
        newest = (
            feeds.namespace(*path).scan(order_by="-$key", page_size=_NEWEST)
            for path in self._feeds()
        )
        seen = (filter(self._sees, islice(docs, _LOOKED_AT)) for docs in newest)
        return [doc.key for docs in seen for doc in islice(docs, _NEWEST)]

    def changes(self, since: str | None = None) -> Iterator[Event]:
        """Every event after a position, or from now, as it comes."""

        def follow(position: str) -> Iterator[Event]:
            with self._news() as news:
                while True:
                    with suppress(TimeoutError):
                        news.next(_POLL_SECONDS)
                    with suppress(OutcomeUnknown):  # the connection was lost, and is asked again
                        while (page := self.events(position)).events:
                            position = page.position
                            yield from page.events
                        position = page.position

        return follow(since or self.events().position)

    async def achanges(self, since: str | None = None) -> AsyncIterator[Event]:
        position = since or (await self.aevents()).position
        async with self._news() as news:
            while True:
                with suppress(TimeoutError):
                    await news.anext(_POLL_SECONDS)
                with suppress(OutcomeUnknown):
                    while (page := await self.aevents(position)).events:
                        position = page.position
                        for event in page.events:
                            yield event
                    position = page.position

    def _news(self) -> Watch[list[str]]:
        return self._live(lambda tx: self.within(tx).latest_events())

    def _feeds(self) -> list[Path]:
        who = self.principal
        return [
            (feed_of(each),) for each in audiences.seen_by(who.user, who.agent, who.application)
        ]

    def _sees(self, doc: Doc) -> bool:
        return shows(self._caller.tenant, self.principal, doc.value)

    aevents = threaded(events)
    alatest_events = threaded(latest_events)
