"""Work on many documents at once: clearing, erasing, sweeping and building indexes.

Each function here is a job that is alone in its commit, or a series of such jobs.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from crux import limits
from crux.documents import Index
from crux.engine import blob_ledger, claims, indexes, log, receipts
from crux.engine.commit import Commit
from crux.engine.readset import ReadSet
from crux.engine.scopes import Scope
from crux.errors import LimitExceeded, NotFound
from crux.namespaces import SYSTEM_PLANE, Namespace, Span, after
from crux.requests import AddIndex, IndexCommand

_CHUNK = 2_000  # documents in one commit of a long task; other writers get in between


class Run(Protocol):
    def __call__(self, apply: Callable[[Commit], Any], scope: Scope | None = None) -> Any: ...


def clear(commit: Commit, namespace: Namespace) -> int:
    count = 0
    for span in namespace.subtree():
        while rows := commit.writer.addresses(span, _CHUNK):
            addresses = [address for address, _ in rows]
            kinds = bytes(_fate(deadline, commit.now) for _, deadline in rows)
            blob_ledger.release(commit.writer, commit.now, addresses)
            commit.writer.delete(addresses)
            commit.log(kinds, addresses)
            count += kinds.count(log.DELETE)
    return count


def erase(run: Run, namespace: Namespace) -> int:
    """Delete a subtree in chunks, then all that mentions it. To resume, run it again."""
    return _in_chunks(run, partial(_erase_chunk, namespace=namespace))


def _erase_chunk(commit: Commit, namespace: Namespace) -> tuple[int, bool]:
    writer = commit.writer
    rows = [row for span in namespace.subtree() for row in writer.addresses(span, _CHUNK)]
    addresses = [address for address, _ in rows]
    blob_ledger.release(writer, commit.now, addresses)
    if done := len(rows) < _CHUNK:
        blob_ledger.erase(writer, namespace)
        declarations = indexes.declarations_under(namespace)
        for span in declarations:
            addresses += [address for address, _ in writer.addresses(span, 2**31)]
        erased = ReadSet(spans=namespace.subtree())
        naming = [claim for claim in claims.load(writer) if claim.reads.overlaps(erased)]
        addresses += [claims.CLAIMS.address(str(claim.ticket)) for claim in naming]
        _blank_log(commit, [*namespace.subtree(), *declarations])
        receipts.blank_all(commit.draft)
    writer.delete(addresses)
    commit.log(bytes([log.RESET]), [log.lineage(namespace)], new_epoch=done)
    return sum(_fate(deadline, commit.now) == log.DELETE for _, deadline in rows), done


def _blank_log(commit: Commit, spans: list[Span]) -> None:
    stems = tuple(low for low, _ in spans)
    for entry in log.entries(commit.writer, 0):
        kinds = bytearray(entry.kinds)
        for at, address in enumerate(entry.addresses):
            if kinds[at] != log.RESET and address.startswith(stems):
                kinds[at], entry.addresses[at] = log.BLANK, b""
        if kinds != entry.kinds:
            entry.kinds = bytes(kinds)
            commit.writer.rewrite(entry.position, entry.encode())


def sweep(run: Run, history: int) -> int:
    """Remove expired documents and blobs, and the log beyond the last `history` changes."""

    def chunk(commit: Commit) -> tuple[int, bool]:
        # Chosen under the write lock, so that a newer write to the key is never swept.
        addresses = commit.writer.expired(commit.now, _CHUNK)
        documents = [address for address in addresses if address < SYSTEM_PLANE]
        blob_ledger.discard(commit.writer, addresses)
        blob_ledger.release(commit.writer, commit.now, documents)
        commit.writer.delete(addresses)
        commit.log(bytes([log.EXPIRE]) * len(documents), documents)
        commit.writer.forget(
            max(commit.writer.head.position - history + 1, 0),
            commit.now - limits.HISTORY_GRACE_SECONDS * 1000,
        )
        return len(documents), len(addresses) < _CHUNK

    return _in_chunks(run, chunk)


def change_index(run: Run, namespace: Namespace, request: IndexCommand) -> None:
    """Declare or drop an index. Writes keep to the declaration while old documents are refiled."""
    adding = isinstance(request, AddIndex)
    wanted = Index(tuple(request.fields), request.deep)
    building = Index(wanted.fields, wanted.deep, ready=False)

    def begin(commit: Commit) -> bool:
        declared = _declared(commit, namespace)
        others = [index for index in declared if index not in (wanted, building)]
        if adding and wanted in declared:
            return False
        if adding and len(others) >= limits.INDEXES:
            raise LimitExceeded(f"a namespace declares at most {limits.INDEXES} indexes")
        if not adding and others == declared:
            raise NotFound(f"this namespace declares no index on {', '.join(wanted.fields)}")
        _declare(commit, namespace, [*others, building] if adding else others)
        return True

    def finish(commit: Commit) -> None:
        declared = _declared(commit, namespace)
        _declare(commit, namespace, [wanted if index == building else index for index in declared])

    if run(begin):
        rest: Span | None = namespace.spans(deep=True)[0]
        while rest:
            rest = run(partial(_refile_chunk, span=rest), Scope(subtrees=[namespace]))
        if adding:
            run(finish)


def _declared(commit: Commit, namespace: Namespace) -> list[Index]:
    address = indexes.DECLARATIONS.address(indexes.declaration_key(namespace))
    commit.draft.load([address])
    return indexes.parse(commit.draft.get(address))


def _declare(commit: Commit, namespace: Namespace, declared: list[Index]) -> None:
    key = indexes.declaration_key(namespace)
    if declared:
        commit.draft.put(indexes.DECLARATIONS, key, {"indexes": declared})
    else:
        commit.draft.edits[indexes.DECLARATIONS.address(key)] = None


def _refile_chunk(commit: Commit, span: Span) -> Span | None:
    if not (rows := commit.writer.addresses(span, _CHUNK)):
        return None
    terms: dict[bytes, list[bytes]] = {}
    for at in range(0, len(rows), 32):  # a few at a time, since each may be large
        payloads = commit.writer.get([address for address, _ in rows[at : at + 32]])
        terms |= commit.terms([(address, None, payload) for address, payload in payloads.items()])
    commit.writer.set_terms(terms)
    return after(rows[-1][0]), span[1]


def _in_chunks(run: Run, chunk: Callable[[Commit], tuple[int, bool]]) -> int:
    total, done = 0, False
    while not done:
        count, done = run(chunk)
        total += count
    return total


def _fate(deadline: int | None, now: int) -> int:
    return log.DELETE if deadline is None or deadline > now else log.EXPIRE
