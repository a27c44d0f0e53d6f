"""Searches without a query, and lists of namespaces: LangGraph's offsets over Crux's cursors."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Any

from langgraph.store.base import ListNamespacesOp, MatchCondition

from crux import CruxStore, Doc, InvalidInput, PermissionDenied, UsageError
from crux.blocks import checks
from crux.namespaces import Path

_FEW = 100  # so many are sorted sooner than an index would pay for itself
_STRIDE = 1000
_QUERIES = 16
_REMEMBERED = 4096

Bookmarks = dict[
    int, str
]  # cursors by offset, which hold for as long as their subtree is unchanged

_updated, _expires = attrgetter("updated_ms"), attrgetter("expires_ms")


class Newest:
    """Pages of a subtree, the last written first, and then by namespace and key.

    A subtree gets an index when it is first listed with more than a few items in it. So only the
    writes to those that need one pay for it.
    """

    def __init__(self) -> None:
        self._indexed: dict[Path, None] = {}
        self._bookmarks: dict[object, tuple[str, Bookmarks]] = {}  # with the store's position

    def page(self, store: CruxStore, filter: Any, offset: int, limit: int) -> list[Doc]:
        if filter or store.path not in self._indexed:
            first = store.list(filter=filter, limit=_FEW, deep=True)
            if first.cursor is None:
                return sorted(first.docs, key=_updated, reverse=True)[offset : offset + limit]
            self._index(store)
        if offset < _FEW or store.in_transaction:
            return _walk(store, filter, {}, offset, limit)
        # Whoever asks for a late page will ask for others, which need not be counted out again.
        query, position = (store.path, repr(filter)), store.position()
        seen_at, known = self._bookmarks.get(query, (None, {}))
        bookmarks = dict(known) if seen_at and _unchanged(store, seen_at) else {}
        used, docs = bool(bookmarks), _walk(store, filter, bookmarks, offset, limit)
        if _unchanged(store, position):
            _remember(self._bookmarks, query, (position, bookmarks), _QUERIES)
        elif used:
            return _walk(store, filter, {}, offset, limit)
        return docs

    def _index(self, store: CruxStore) -> None:
        if store.path not in self._indexed:
            # A reader or a transaction gets the same without it, more slowly.
            with suppress(PermissionDenied, UsageError):
                store.index("$updated_at", deep=True)
                _remember(self._indexed, store.path, None, _REMEMBERED)


def _walk(
    store: CruxStore, filter: Any, bookmarks: Bookmarks, offset: int, limit: int
) -> list[Doc]:
    """It starts from the nearest bookmark, and leaves more until it meets a TTL."""
    at = max((each for each in bookmarks if each <= offset), default=0)
    cursor, docs, lasting = bookmarks.get(at), list[Doc](), True
    if at % _STRIDE:
        del bookmarks[at]  # the end of the page before, which has served
    while at < offset + limit:
        size = min(offset + limit - at, _STRIDE - at % _STRIDE)
        page = store.list(
            filter=filter, order_by="-$updated_at", limit=size, cursor=cursor, deep=True
        )
        docs += page.docs[max(0, offset - at) :]
        at, cursor = at + size, page.cursor
        if cursor is None:
            break
        # An expiry moves every later item up, and the change feed shows it only later.
        if lasting := lasting and not any(map(_expires, page.docs)):
            _remember(bookmarks, at, cursor, _REMEMBERED)
    return docs


def _unchanged(store: CruxStore, since: str) -> bool:
    return next(iter(store.changes(since, deep=True, follow=False)), None) is None


def _remember(memo: dict[Any, Any], key: object, value: object, most: int) -> None:
    if len(memo) >= most:
        memo.clear()
    memo[key] = value


def bounds(offset: int, limit: int) -> tuple[int, int]:
    return checks.whole(offset, "offset", least=0), checks.whole(limit, "limit", least=0)


def namespaces(store: CruxStore, op: ListNamespacesOp) -> list[tuple[str, ...]]:
    offset, limit = bounds(op.offset, op.limit)
    conditions, start = op.match_conditions or (), tuple[str, ...]()
    for kind, path in conditions:
        if kind == "prefix":
            start = max(start, tuple(path[: (*path, "*").index("*")]), key=len)
        elif kind != "suffix":
            raise InvalidInput(f"a match type is 'prefix' or 'suffix', not {kind!r}")
    rest = [condition for condition in conditions if condition != ("prefix", start)]
    # One more, in case the first is the root, which has no name in LangGraph.
    most = None if rest or op.max_depth is not None else offset + limit + 1
    found: list[Any] = [start + inner for inner in store.namespace(*start).namespaces(limit=most)]
    for condition in rest:
        found = [path for path in found if _matches(path, condition)]
    # They come in order, so those that are cut to the same are neighbours.
    cut = [path for path, _ in groupby(path[: op.max_depth] for path in found) if path]
    return cut[offset : offset + limit]


def _matches(path: Sequence[str], condition: MatchCondition) -> bool:
    kind, pattern = condition
    if (spare := len(path) - len(pattern)) < 0:
        return False
    pairs = zip(pattern, path if kind == "prefix" else path[spare:], strict=False)
    return all(wanted in ("*", label) for wanted, label in pairs)
