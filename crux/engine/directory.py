"""Finds the namespaces that hold a document. A long answer is kept, and follows the change log."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from crux.engine import log
from crux.engine.draft import Draft
from crux.engine.readset import ReadSet
from crux.namespaces import Namespace, Path, Span, after, locate, past, start_of, starting_with
from crux.requests import Namespaces

_FEW = 16  # so many are found again as soon as the log is read
_KEPT = 50_000  # namespaces, in all the surveys together


class _Survey(Struct, frozen=True):
    """Every namespace that starts before `end`, as of a position and a time."""

    paths: dict[bytes, Path]  # in order, by their start
    end: bytes | None  # None: it has them all
    position: int
    now: int
    deadline: int | None  # when one of them may be left empty


class Directory:
    def __init__(self) -> None:
        self._surveys: dict[tuple[bytes, bool], _Survey] = {}

    def find(
        self, namespace: Namespace, request: Namespaces, draft: Draft, seen: ReadSet
    ) -> list[Path]:
        spans, depth = namespace.spans(deep=True, blocks=request.blocks), len(namespace.path)
        key, limit = (namespace.tree, request.blocks), request.limit
        old = None if draft.edits else self._surveys.get(key)
        survey = old and _advanced(old, draft, spans, depth)
        if not survey or (survey.end and (not limit or len(survey.paths) < limit)):
            survey = _surveyed(draft, spans, depth, limit)
        if survey is not old and not draft.edits and _FEW <= len(survey.paths) <= _KEPT:
            others = {at: each for at, each in self._surveys.items() if at != key}
            room = len(survey.paths) + sum(len(each.paths) for each in others.values()) <= _KEPT
            self._surveys = (others if room else {}) | {key: survey}  # other threads are reading
        seen.spans.update(spans)
        seen.expire_at(survey.deadline)
        return list(islice(survey.paths.values(), limit))


def _surveyed(draft: Draft, spans: list[Span], depth: int, limit: int | None) -> _Survey:
    paths, seen = {}, ReadSet()
    for start in islice(_starts(draft, spans, seen), limit):
        paths[start] = locate(start)[0].path[depth:]
    end = past(start) if len(paths) == limit else None
    if draft.edits:
        drafted = {start_of(a) for a, record in draft.edits.items() if record and _in(spans, a)}
        paths = dict(sorted((paths | {s: locate(s)[0].path[depth:] for s in drafted}).items()))
    return _Survey(paths, end, draft.reader.head.position, draft.now, seen.deadline)


def _advanced(old: _Survey, draft: Draft, spans: list[Span], depth: int) -> _Survey | None:
    """It looks again at those that were written to. None if it is better to start over."""
    position, seen = draft.reader.head.position, ReadSet()
    expired = old.deadline is not None and old.deadline <= draft.now
    if expired or draft.now < old.now or not 0 <= position - old.position <= len(old.paths):
        return None
    if position == old.position:
        return old
    entries = list(log.entries(draft.reader, old.position))
    if any(entry.lineages() for entry in entries):
        return None
    written = {start_of(a) for entry in entries for a in entry.addresses if _in(spans, a)}
    written = {start for start in written if old.end is None or start < old.end}
    held = set(_starts(draft, list(map(starting_with, written)), seen))
    seen.expire_at(old.deadline)
    paths, gone = old.paths, written - held
    added = {start: locate(start)[0].path[depth:] for start in held if start not in paths}
    if added or gone:
        paths = {
            start: path for start, path in sorted((paths | added).items()) if start not in gone
        }
    return _Survey(paths, old.end, position, draft.now, seen.deadline)


def _starts(draft: Draft, spans: list[Span], seen: ReadSet) -> Iterator[bytes]:
    """One live document proves a namespace, and the rest of it is skipped."""
    for low, high in spans:
        size = 1
        while rows := draft.reader.addresses((low, high), size):
            for address, deadline in rows:
                if address not in draft.edits and (deadline is None or deadline > draft.now):
                    seen.expire_at(deadline)
                    yield (start := start_of(address))
                    low, size = past(start), 1
                    break
            else:
                low, size = after(rows[-1][0]), 256


def _in(spans: list[Span], address: bytes) -> bool:
    return any(low <= address < high for low, high in spans)
