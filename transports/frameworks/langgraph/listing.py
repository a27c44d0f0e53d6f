"""Searches without a query, and lists of namespaces: LangGraph's offsets over Crux's cursors."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Any

from langgraph.store.base import ListNamespacesOp, MatchCondition

from crux import CruxStore, Doc, InvalidInput, PermissionDenied, UsageError, limits
from crux.blocks import checks
from crux.namespaces import Path

_FEW = 100  # so many are sorted sooner than an index would pay for itself
_REMEMBERED = 1024

_updated = attrgetter("updated_ms")


class Newest:
    """Pages of a subtree, the last written first, and then by namespace and key.

    A subtree gets an index when it is first listed with more than a few items in it. So only the
    writes to those that need one pay for it.
    """

    def __init__(self) -> None:
        self._indexed: dict[Path, None] = {}
        self._bookmarks: dict[object, tuple[str, str]] = {}  # the store's position, and a cursor

    def page(self, store: CruxStore, filter: Any, offset: int, limit: int) -> list[Doc]:
        if filter or store.path not in self._indexed:
            first = store.list(filter=filter, limit=_FEW, deep=True)
            if first.cursor is None:
                return sorted(first.docs, key=_updated, reverse=True)[offset : offset + limit]
            self._index(store)
        # Whoever asks for a later page is likely to ask for the next, which need not count again.
        position = store.position() if offset >= _FEW and not store.in_transaction else None
        query = store.path, repr(filter)
        seen_at, cursor = self._bookmarks.get((query, offset), (None, None))
        if position and seen_at == position:
            docs, cursor, lasting = _walk(store, filter, cursor, 0, limit)
            if store.position() != position:
                return self.page(store, filter, offset, limit)
        else:
            docs, cursor, lasting = _walk(store, filter, None, offset, limit)
        if position and cursor and lasting:
            _remember(self._bookmarks, (query, offset + limit), (position, cursor))
        return docs

    def _index(self, store: CruxStore) -> None:
        if store.path not in self._indexed:
            _remember(self._indexed, store.path, None)
            with suppress(PermissionDenied, UsageError):  # a reader gets the same, more slowly
                store.index("$updated_at", deep=True)


def _walk(
    store: CruxStore, filter: Any, cursor: str | None, skip: int, limit: int
) -> tuple[list[Doc], str | None, bool]:
    """The documents, the cursor after them, and whether all that were passed are without a TTL."""
    docs, lasting, left = list[Doc](), True, skip + limit
    while left:
        size = min(left, limits.PAGE)
        page = store.list(
            filter=filter, order_by="-$updated_at", limit=size, cursor=cursor, deep=True
        )
        docs += page.docs[skip:]
        lasting = lasting and not any(doc.expires_ms for doc in page.docs)
        skip, left = max(0, skip - size), left - size
        if (cursor := page.cursor) is None:
            break
    return docs, cursor, lasting


def _remember(memo: dict[Any, Any], key: object, value: object) -> None:
    if len(memo) >= _REMEMBERED:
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
    found: list[Any] = [start + inner for inner in store.namespace(*start).namespaces()]
    for condition in conditions:
        if condition != ("prefix", start):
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
