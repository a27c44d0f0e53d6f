"""Erasing a user or a space.

An erasure is noted in a journal before it starts, and each step can be repeated, so one that was
cut short is finished by `resume`. Its last step is an `erase`, which clears the store's files of
what the steps before it deleted.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from crux import BlockId, Conflict, CruxStore, Doc, InvalidInput, NotFound, PermissionDenied
from crux.blocks.cache import SemanticCache
from crux.blocks.ids import digest
from crux.blocks.memory.episodes.block import Episodes
from crux.blocks.memory.facts.block import Facts
from crux.blocks.memory.reflections import Reflections
from crux.blocks.spaces import audiences, ledger, rules
from crux.blocks.spaces.audiences import DEPTH
from crux.blocks.spaces.chains import CHAINS
from crux.blocks.spaces.directory import USERS
from crux.blocks.spaces.evolution import IMPROVEMENTS
from crux.blocks.spaces.feed import emit
from crux.blocks.spaces.layout import (
    ATTACHED,
    ENTERED,
    EVENTS,
    PERSONAL,
    POINTERS,
    SIZES,
    SPACE,
    SPACES,
    erasures_of,
)
from crux.blocks.spaces.operations import Caller
from crux.blocks.spaces.principal import Principal
from crux.blocks.spaces.visit import Held, Visit
from crux.errors import shown
from crux.namespaces import Path

_AT_ONCE = 500

_CALLED = {USERS: "profile", PERSONAL: "records and values", SPACES: "spaces owned"}
_BEYOND = [
    "namespaces outside Spaces, and other tenants",
    "the records, values and knowledge that are for all of the tenant",
    "the keys that name the user",
    "exports, backups, and what webhooks and models were sent",
]
_REMOVERS: dict[str, Any] = {block.kind: block for block in (Episodes, Facts, Reflections)}
_ATTRIBUTED = *_REMOVERS, SemanticCache.kind  # each may draw on those before it
# Any writer of a space can put anything in a shared block, and that must not stop an erasure.
_STRAY = InvalidInput, KeyError, TypeError, ValueError


class Erasure(Struct, frozen=True):
    """What went, or in a dry run would go, by kind; and what lies `beyond` an erasure's reach."""

    counts: dict[str, int]
    beyond: list[str]
    dry_run: bool

    @property
    def total(self) -> int:
        return sum(self.counts.values())


def erase_user(caller: Caller, user: str, *, dry_run: bool) -> Erasure:
    who = caller.principal
    who.need("write" if user == who.user else "admin")
    who.need_all_spaces()
    entry = _journal(caller, "user", user)
    if not dry_run:
        entry.set("erasure", {"tenant": who.tenant, "user": user})
    caller.root.flush()  # deferred bookkeeping names its user too
    report = _UserErasure(Caller(caller.root, Principal(who.tenant)), user, dry_run).run()
    if not dry_run:
        caller.root.sweep()  # no read finds what has expired, yet it is stored until then
        entry.erase()
    return report


def delete_space(
    caller: Caller, name: str, reason: str, *, cascade: bool, dry_run: bool
) -> Erasure:
    def begin(tx: CruxStore) -> Counter[str]:
        """In one transaction with the count, or a space that was empty could lose a new note."""
        visit = Visit(caller.within(tx), name)
        entry = _journal(visit.caller, "space", name)
        if visit.mode == "read":
            raise PermissionDenied(f"this caller may only read the space {shown(name)}")
        if visit.mode == "none" or not (visit.record or entry.get("erasure")):
            raise NotFound(f"there is no space {shown(name)}")
        counts = Counter[str]() if cascade and not dry_run else _count(visit.caller.tenant, place)
        if dry_run:
            return counts
        if counts:
            raise Conflict(
                f"the space {shown(name)} holds {counts.total():,} documents; pass cascade=True"
            )
        if visit.record:
            visit.save(replace(visit.info, state="deleting", reason=reason))
        entry.set("erasure", {"tenant": caller.principal.tenant, "space": name, "reason": reason})
        return counts

    place = SPACE, name
    counts = caller.root.mutate(begin)
    if not dry_run:
        counts = _count(caller.tenant, place)  # it takes no more writes
        _finish_space(caller, name, reason)
    return Erasure(dict(counts), _BEYOND[-1:], dry_run)


def resume(root: CruxStore, tenant: str | None = None) -> int:
    """Finish the erasures that were cut short, of one tenant or of all, and count them."""
    wanted = None if tenant is None else {"tenant": tenant}
    pending = [doc.value for doc in erasures_of(root).scan(deep=True, filter=wanted)]
    for entry in pending:
        caller = Caller(root, Principal(entry["tenant"]))
        if "user" in entry:
            erase_user(caller, entry["user"], dry_run=False)
        else:
            _finish_space(caller, entry["space"], entry["reason"])
    return len(pending)


def _journal(caller: Caller, kind: str, name: str) -> CruxStore:
    return erasures_of(caller.root).namespace(digest([caller.principal.tenant, kind, name]))


def _finish_space(caller: Caller, name: str, reason: str) -> None:
    if Visit(caller, name).deleting:
        _remove_space(caller, name, reason)  # else that was done, and this may be a new space
    _journal(caller, "space", name).erase()


def _remove_space(caller: Caller, name: str, reason: str) -> None:
    tenant = caller.tenant
    tenant.namespace(SPACE, name).erase()
    naming = [{"space": name}, {"source": name}, {"target": name}]
    for place in map(tenant.namespace, (EVENTS, POINTERS, CHAINS)):
        _delete(place, place.scan(deep=True, filter={"$or": naming}))
    rules.drop_sources(caller, "space", name, False)

    def forget(tx: CruxStore) -> None:
        inner = caller.within(tx)
        record = inner.tenant.namespace(SPACES).get(name)
        if record is None or record.value["state"] != "deleting":
            return  # another caller has finished it
        for agent in record.value["participants"]:
            inner.tenant.namespace(ATTACHED, agent).delete(name)
        emit(inner, "space.deleted", space=name, reason=reason)
        for place in SPACES, SIZES:
            inner.tenant.namespace(place).delete(name)

    caller.root.mutate(forget)


class _UserErasure:
    """What is derived goes before what it names as its source, or a second run would miss it."""

    def __init__(self, caller: Caller, user: str, dry_run: bool) -> None:
        self._caller, self._tenant = caller, caller.tenant
        self._user, self._dry_run = user, dry_run
        self._counts: Counter[str] = Counter()

    def run(self) -> Erasure:
        own = audiences.segment(self._user)
        paths = [(SPACE, *path) for path in self._tenant.namespace(SPACE).namespaces(blocks=True)]
        subtrees: set[Path] = {(USERS, self._user), (PERSONAL, self._user)}
        subtrees |= {path[:3] for path in paths if path[2] == own}
        entered = self._tenant.namespace(ENTERED, self._user)
        subtrees |= {(SPACE, doc.key, own) for doc in entered.scan()}
        shared = {_to_block(path) for path in paths if path[2] != own and _in_store(path)}
        beyond = self._from_blocks(shared)
        self._named(subtrees)
        self._counts["rules"] += rules.drop_sources(
            self._caller, "users", self._user, self._dry_run
        )
        for path in subtrees:
            self._counts += _count(self._tenant, path)
            if not self._dry_run:
                self._tenant.namespace(*path).erase()
        if not self._dry_run:
            entered.erase()
        del self._counts[POINTERS]
        return Erasure(dict(+self._counts), [*_BEYOND, *beyond], self._dry_run)

    def _named(self, subtrees: set[Path]) -> None:
        """What others see of the user's: notes, links, votes, events, delegations and the like."""
        naming = {"$or": [{"users": {"$contains": self._user}}, {"owner": self._user}]}
        docs = [
            doc
            for doc in self._tenant.scan(deep=True, filter=naming)
            if not (_in_store(doc.namespace) or doc.namespace[:3] in subtrees)
        ]
        self._counts += Counter(_kind(doc.namespace, doc) for doc in docs)
        for start in () if self._dry_run else range(0, len(docs), _AT_ONCE):
            self._caller.root.mutate(partial(self._remove, docs=docs[start : start + _AT_ONCE]))

    def _remove(self, tx: CruxStore, docs: list[Doc]) -> None:
        caller = self._caller.within(tx)
        for doc in docs:
            path, place = doc.namespace, caller.tenant.namespace(*doc.namespace)
            if (current := place.get(doc.key)) is None:
                continue
            kind, value = _kind(path, doc), current.value
            audience = audiences.audience_at(path[2:]) if path[0] == SPACE else None
            if path == (SPACES,):
                place.patch(doc.key, {"owner": None})
            elif audience and kind == "notes":
                visit, held = Visit(caller, str(path[1])), Held(current, audience)
                if not ledger.revert(visit, held, self._user):
                    ledger.purge(visit, held)
            elif kind == IMPROVEMENTS and value["user"] != self._user:  # they only validated it
                others = [user for user in value["users"] if user != self._user]
                place.patch(doc.key, {"evidence": None, "users": others, "edits": {}})
            else:
                place.delete(doc.key)
                if kind == ledger.USAGE and value["useful"] is not None:
                    _take_vote(caller.tenant.namespace(*path[:-1]), current)

    def _from_blocks(self, paths: set[Path]) -> list[str]:
        """Erase from shared blocks what they say is the user's, and name what may be left."""
        beyond, found = set(), dict[Path, list[BlockId]]()
        for path in paths:
            block = path[-1]
            what = f"the {block.kind} {block.id!r}" if isinstance(block, BlockId) else "documents"
            if isinstance(block, BlockId) and block.kind in _ATTRIBUTED:
                found.setdefault(path[:-1], []).append(block)
                what = f"what does not name the user in {what}"
            if path[2] == audiences.segment(None):
                beyond.add(f"{what}, shared in the space {path[1]!r}")
        for path, blocks in found.items():
            store, sources = self._tenant.namespace(*path), set[str]()
            steps = [
                self._step(store, b, sources)
                for b in sorted(blocks, key=lambda b: _ATTRIBUTED.index(b.kind))
            ]
            for step in () if self._dry_run else reversed(steps):
                step()
        return sorted(beyond)

    def _step(self, store: CruxStore, block: BlockId, sources: set[str]) -> Callable[[], object]:
        """Find what is the user's in a block, add it to `sources`, and give what deletes it."""
        if block.kind == SemanticCache.kind:
            cache = SemanticCache(store, id=block.id)
            self._counts[block.kind] += len(cache.entries(user=self._user))
            return partial(cache.erase_user, self._user)
        place, docs = store.block(block.kind, block.id), []
        for doc in (doc for doc in place.scan(deep=True) if "content" in doc.value):
            value = doc.value
            about = value["metadata"] if isinstance(value.get("metadata"), dict) else {}
            whose = value.get("speaker"), value.get("subject"), about.get("user")
            cited = value.get("sources")
            named = [value.get("source"), *(cited if isinstance(cited, list) else ())]
            if self._user in whose or not sources.isdisjoint(map(str, named)):
                docs.append(doc)
                sources.add(str(value.get("id", doc.key)))
        self._counts[block.kind] += len(docs)
        remover = _REMOVERS[block.kind]

        def delete() -> None:
            for doc in docs:
                with suppress(*_STRAY):
                    remover(store, id=block.id).delete(doc.value.get("id", doc.key))
            _delete(place, docs)  # proposals, and what the block does not know for its own

        return delete


def _take_vote(notes: CruxStore, usage: Doc) -> None:
    field = "useful" if usage.value["useful"] else "useless"
    if note := notes.get(usage.key.partition("/")[0]):
        notes.patch(note.key, {field: note.value[field] - 1})


def _in_store(path: Path) -> bool:
    return path[0] == SPACE and path[DEPTH + 2 : DEPTH + 3] == (ledger.STORE,)


def _to_block(path: Path) -> Path:
    """A path as far as its first block, or all of it."""
    return next((path[: at + 1] for at, part in enumerate(path) if isinstance(part, BlockId)), path)


def _delete(store: CruxStore, docs: Iterable[Doc]) -> None:
    by_place: dict[Path, list[str]] = {}
    for doc in docs:
        by_place.setdefault(doc.namespace, []).append(doc.key)
    for path, keys in by_place.items():
        for start in range(0, len(keys), _AT_ONCE):
            store.namespace(*path).delete_many(keys[start : start + _AT_ONCE])


def _count(tenant: CruxStore, path: Path) -> Counter[str]:
    """The documents in a subtree, by kind."""
    docs = tenant.namespace(*path).scan(deep=True, blocks=True)
    return Counter(_kind((*path, *doc.namespace), doc) for doc in docs)


def _kind(path: Path, doc: Doc) -> str:
    if path[0] != SPACE:
        return _CALLED.get(str(path[0]), str(path[0]))
    if not (below := path[DEPTH + 2 :]):
        return "messages" if doc.value.get("message") else "notes"
    blocks = [segment.kind for segment in below if isinstance(segment, BlockId)]
    return blocks[0] if blocks else str(below[0])
