"""Ranked searches and lists of namespaces, by LangGraph's offsets and limits."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from langgraph.store.base import ListNamespacesOp

from crux import CruxStore, Doc, InvalidInput, limits
from crux.blocks import checks

Labels = tuple[str, ...]


def best(
    store: CruxStore, query: dict[str, Any], filter: Any, offset: int, limit: int
) -> Sequence[Doc]:
    """A huge limit is how a program asks for all. It is refused only if there may be more."""
    search = partial(store.search, **query, filter=filter, deep=True)
    if offset + limit > limits.PAGE and len(hits := search(limit=limits.PAGE)) < limits.PAGE:
        return hits[offset:]
    return search(limit=limit, offset=offset)


def bounds(offset: int, limit: int) -> tuple[int, int]:
    return checks.whole(offset, "offset", least=0), checks.whole(limit, "limit", least=0)


def namespaces(store: CruxStore, op: ListNamespacesOp) -> list[Labels]:
    offset, limit = bounds(op.offset, op.limit)
    start: Labels = ()
    wanted: list[tuple[int, str]] = []  # labels by their index, which for a suffix is negative
    least = 1  # the root has no name in LangGraph
    for kind, path in op.match_conditions or ():
        if kind not in ("prefix", "suffix"):
            raise InvalidInput(f"a match type is 'prefix' or 'suffix', not {kind!r}")
        least = max(least, len(path))
        if kind == "prefix" and not start:
            start = tuple(path[: path.index("*")] if "*" in path else path)
            wanted += list(enumerate(path))[len(start) :]
        else:
            wanted += enumerate(path, 0 if kind == "prefix" else -len(path))
    most = None
    if not wanted and op.max_depth is None:
        # One more, for the root. Later pages round up, so that the store's last answer serves them.
        most = 1 << (offset + limit).bit_length() if offset else limit + 1
    found: list[Any] = store.namespace(*start).namespaces(limit=most)
    found = [start + inner for inner in found if len(start) + len(inner) >= least]
    for at, label in wanted:
        if label != "*":
            found = [path for path in found if path[at] == label]
    if op.max_depth is not None:
        depth = checks.whole(op.max_depth, "max_depth")
        found = list(dict.fromkeys([path[:depth] for path in found]))
    return found[offset : offset + limit]
