"""The check on each request through `space.store()`, made in process and again on a server."""

from collections.abc import Callable
from functools import partial
from typing import Any

from crux import BlockId, CruxStore, Patch, PermissionDenied, Set
from crux.blobs.requests import PutBlob
from crux.blocks.spaces import audiences
from crux.blocks.spaces.audiences import DEPTH, Audience
from crux.blocks.spaces.layout import SPACE, SPACES, home_of
from crux.blocks.spaces.ledger import STORE
from crux.blocks.spaces.operations import Caller
from crux.blocks.spaces.principal import ANY, HOME, Principal
from crux.blocks.spaces.visit import Visit
from crux.errors import shown
from crux.namespaces import Path
from crux.values import decode_object, encode_object
from crux.writes import Batch, Write

# Where blocks say who did something: the start of the key, and the field.
_SIGNED = {"blackboard": ("", "by"), "tasks": ("task/", "worker"), "workspace": ("f:", "author")}


def located(root: CruxStore, tenant: str, path: Path) -> tuple[str, Audience] | None:
    """The space and the audience, if a path lies in what a `space.store()` gives."""
    start = (*home_of(root, tenant).path, SPACE)
    if path[: len(start)] != start or path[len(start) + DEPTH + 1 :][:1] != (STORE,):
        return None
    name, audience = path[len(start)], audiences.audience_at(path[len(start) + 1 :])
    return (name, audience) if isinstance(name, str) and audience else None


def joins(request: Any) -> bool:
    """Whether it shares a transaction with its check, so that no archive, deletion or other write
    comes between the two.
    """
    return isinstance(request, Write | Batch)


def guarded(store: CruxStore, root: CruxStore, principal: Principal) -> CruxStore:
    def guard(path: Path, request: Any) -> Callable[[Any], None] | None:
        if joins(request):
            return lambda tx: check(root.within(CruxStore(tx)), principal, path, request)
        check(root, principal, path, request)
        return None

    return store.guarded(guard)


def check(root: CruxStore, principal: Principal, path: Path, request: Any) -> None:
    """`principal` may be a key's, with "*" for whoever it may act as."""
    if request.name == "store.sweep":
        raise PermissionDenied("a sweep covers the whole store, so it is not for a space")
    if request.name == "store.erase":
        principal.need("admin")  # it costs every tenant of the store
    for reached in [path + inner for inner in request.reaches()] or [path]:
        place = located(root, principal.tenant, reached)
        if not (place and (acting := _acting(root, principal, *place))):
            raise PermissionDenied(f"this caller does not reach the namespace {shown(reached)}")
        visit, audience = Visit(Caller(root, acting), place[0]), place[1]
        visit.check_store(request.mutates, audience.application is None)
        if writes := _writes(request):
            visit.for_writing().enter(audience)
            if visit.limit is not None:
                visit.charge(sum(map(_size, writes)), len(writes))
        elif isinstance(request, PutBlob):  # its document may never come
            root.defer(partial(_enter, visit, audience))


def check_signatures(root: CruxStore, principal: Principal, path: Path, request: Any) -> None:
    """A key signs what it writes with its own name, or with "name/anything"."""
    block, name = path[-1], principal.agent or principal.user
    if not isinstance(block, BlockId) or block.kind not in _SIGNED or name in (None, ANY):
        return
    prefix, field = _SIGNED[block.kind]
    for write in _writes(request):
        value = write.value if isinstance(write, Patch) else decode_object(write.value)
        signer = value.get(field) if write.key.startswith(prefix) else None
        if signer is None or f"{signer}/".startswith(f"{name}/"):
            continue
        # Tasks and files keep their signer while others change them.
        old = None if block.kind == "blackboard" else root.namespace(*path).get(write.key)
        if not (old and old.value.get(field) == signer):
            raise PermissionDenied(
                f"this key is {shown(name)}, and may not sign as {shown(signer)}"
            )


def _acting(root: CruxStore, key: Principal, space: str, audience: Audience) -> Principal | None:
    """Of those whom a key may act as, the one with the most right to an audience in a space."""
    if key.is_operator:
        return key
    names = {}
    for field in "user", "agent", "application":
        own, needed = getattr(key, field), getattr(audience, field)
        if needed is not None and not key.may_be(field, needed):
            return None
        names[field] = needed or (None if own == ANY else own)
    if key.agent == ANY and names["agent"] is None:
        if space.startswith(HOME):
            names["agent"] = space[1:]
        elif not key.spaces and (doc := home_of(root, key.tenant).namespace(SPACES).get(space)):
            modes = doc.value["participants"]
            best = (each for mode in ("write", "read") for each in modes if modes[each] == mode)
            names["agent"] = next(best, None)
    return Principal(key.tenant, **names, permissions=key.permissions, spaces=key.spaces)


def _enter(visit: Visit, audience: Audience, tx: CruxStore) -> None:
    Visit(visit.caller.within(tx), visit.name).enter(audience)


def _size(write: Set | Patch) -> int:
    value = encode_object(write.value) if isinstance(write, Patch) else write.value
    return len(write.key.encode()) + len(value) + sum(blob.size for blob in write.blobs or ())


def _writes(request: Any) -> list[Set | Patch]:
    return [each for each in getattr(request, "writes", [request]) if isinstance(each, Set | Patch)]
