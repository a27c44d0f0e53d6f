"""The newest part of the change feed, for a timeline."""

from collections import deque
from typing import Annotated

from annotated_types import Ge, Le
from msgspec import Struct

from crux import limits, requests
from crux.documents import Change, ChangePage
from crux.engine import log
from crux.store import CruxStore
from crux.transports.app import Context
from crux.transports.devtools import written
from crux.transports.devtools.places import Place, at

_WINDOWS = 1_000, 30_000  # positions to look back over: first few, and more if those are quiet
_CHARACTERS = 240


class Entry(Struct, frozen=True):
    """The log holds no values or times. So only a document's last write has `at` and `value`."""

    change: Change
    at: int | None = None
    value: str | None = None


class Timeline(Struct, frozen=True):
    """The newest first. `gap` says that there may be more between `since` and the last of them."""

    entries: list[Entry]
    position: str
    gap: bool


def changes(
    ctx: Context,
    namespace: Place = (),
    since: str | None = None,
    limit: Annotated[int, Ge(1), Le(1000)] = 100,
) -> Timeline:
    """The last changes of a subtree. However fast it is written, a reader is never left behind."""
    store = at(ctx, namespace)
    id, _, _ = (position := store.position()).rpartition("-")
    head = log.parse_position(id, position) or 0
    known = (log.parse_position(id, since) or 0) if since else 0
    known = known if known <= head else 0  # the store was restored
    for window in _WINDOWS:
        start = max(known, head - window)
        last = _last(store, log.position_text(id, start), limit + 1)
        if len(last) > limit or start == known:
            break
    entries, seen = [], set()
    for change in list(reversed(last))[:limit]:
        newest = (place := (change.namespace, change.key)) not in seen and change.kind == "set"
        seen.add(place)
        if doc := newest and store.namespace(*change.namespace).get(change.key or ""):
            entries.append(Entry(change, doc.updated_ms, written.brief(doc.value, _CHARACTERS)))
        else:
            entries.append(Entry(change))
    return Timeline(entries, position, gap=len(last) > limit or start > known)


def _last(store: CruxStore, since: str, most: int) -> deque[Change]:
    last = deque[Change](maxlen=most)
    while True:
        page: ChangePage = store._run(requests.Changes(since, limits.PAGE, deep=True, blocks=True))
        last += page.changes
        if not page.more:
            return last
        since = page.position
