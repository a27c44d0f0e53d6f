"""A search without a query: LangGraph's offsets, counted out over Crux's cursors."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from crux import CruxStore, Doc, Page, PermissionDenied, UsageError, limits
from crux.documents import ChangePage
from crux.namespaces import Path
from crux.requests import Changes
from crux.transports.frameworks.langgraph.memos import remember

_FEW = 100  # so many are sorted sooner than an index would pay for itself
_STRIDE = 500
_TRAILS = 16
_INDEXED = 4096

_updated = attrgetter("updated_ms")


class _Trail(NamedTuple):
    """How far a listing has been counted, so that a later page need not start from the top."""

    position: str
    passed: "array[int]"  # a hash of each item's namespace and key, in order
    marks: dict[int, tuple[int, str]]  # an offset and its cursor, for each stride
    deadline: float  # the first expiry among those passed, which moves every later item up


class Newest:
    """Pages of a subtree, the last written first, and then by namespace and key.

    A subtree gets an index when it is first listed with more than a few items in it. So only the
    writes to those that need one pay for it.
    """

    def __init__(self) -> None:
        self._indexed: dict[Path, None] = {}
        self._trails: dict[object, _Trail] = {}

    def page(self, store: CruxStore, filter: Any, offset: int, limit: int) -> list[Doc]:
        if filter or store.path not in self._indexed:
            first = store.list(filter=filter, limit=_FEW, deep=True)
            if first.cursor is None:
                return sorted(first.docs, key=_updated, reverse=True)[offset : offset + limit]
            self._index(store)
        if offset + limit <= _FEW:
            return _lister(store, filter)(limit=offset + limit).docs[offset:]
        # Without the index each read sorts the whole subtree, so there should be few.
        stride = _STRIDE if store.path in self._indexed else limits.PAGE
        known = self._trails.get(query := (store.path, repr(filter)))

        def read(tx: CruxStore) -> tuple[list[Doc], _Trail]:
            trail = known and _caught_up(known, tx, filter)
            trail = trail or _Trail(tx.position(), array("q"), {}, math.inf)
            return _walked(trail, _lister(tx, filter), offset, offset + limit, stride)

        docs, trail = store.query(read)
        if not store.in_transaction:  # whose own writes are not in the change feed
            remember(self._trails, query, trail, _TRAILS)
        return docs

    def _index(self, store: CruxStore) -> None:
        if store.path not in self._indexed:
            # A reader or a transaction gets the same without it, more slowly.
            with suppress(PermissionDenied, UsageError):
                store.index("$updated_at", deep=True)
                remember(self._indexed, store.path, None, _INDEXED)


def _walked(
    trail: _Trail, lister: Callable[..., Page], start: int, end: int, stride: int
) -> tuple[list[Doc], _Trail]:
    position, passed, marks, deadline = trail
    passed, marks, docs = passed[:], dict(marks), list[Doc]()  # other threads have the same trail
    at, cursor = max((mark for mark in marks.values() if mark[0] <= start), default=(0, None))
    while at < end:
        page = lister(limit=min(end - at, stride), cursor=cursor)
        docs += page.docs[max(0, start - at) :]
        if (cursor := page.cursor) is None:
            break
        passed[at : at + len(page.docs)] = _hashes(page.docs)
        at, deadline = at + len(page.docs), _earliest(deadline, page.docs)
        marks[at // _STRIDE] = at, cursor
    return docs, _Trail(position, passed, marks, deadline)


def _caught_up(trail: _Trail, tx: CruxStore, filter: Any) -> _Trail | None:
    """A write takes an item from its place, and puts it on top. None if anything else happened."""
    if trail.deadline < math.inf and trail.deadline <= round(1000 * tx.now().timestamp()):
        return None
    feed: ChangePage = tx._run(Changes(trail.position, deep=True))
    if feed.more or any(change.kind == "reset" for change in feed.changes):
        return None
    changed = {hash((change.namespace, change.key)): change.kind for change in feed.changes}
    if not changed:
        return trail._replace(position=feed.position)
    written = {each for each, kind in changed.items() if kind == "set"}
    top = _lister(tx, filter)(limit=len(written)).docs if written else []
    if set(passed := _hashes(top)) != written:
        return None
    passed.extend([each for each in trail.passed if each not in changed])
    taken, marks = [at for at, each in enumerate(trail.passed) if each in changed], {}
    for at, cursor in trail.marks.values():
        if left := at - bisect_left(taken, at):  # or the top itself might be past the cursor
            marks[(len(top) + left) // _STRIDE] = len(top) + left, cursor
    return _Trail(feed.position, passed, marks, _earliest(trail.deadline, top))


def _lister(store: CruxStore, filter: Any) -> Callable[..., Page]:
    return partial(store.list, filter=filter, order_by="-$updated_at", deep=True)


def _hashes(docs: list[Doc]) -> "array[int]":
    return array("q", [hash((doc.namespace, doc.key)) for doc in docs])


def _earliest(deadline: float, docs: list[Doc]) -> float:
    return min([deadline, *(doc.expires_ms for doc in docs if doc.expires_ms)])
