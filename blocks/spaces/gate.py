"""The check on each request through `space.store()`, made in process and again on a server."""

from typing import Any

from crux import BlockId, CruxStore, Patch, PermissionDenied, Set
from crux.blocks.spaces import audiences
from crux.blocks.spaces.audiences import DEPTH, Audience
from crux.blocks.spaces.layout import SPACE, home_of
from crux.blocks.spaces.ledger import STORE
from crux.blocks.spaces.operations import Caller
from crux.blocks.spaces.principal import Principal
from crux.blocks.spaces.visit import Visit
from crux.errors import shown
from crux.namespaces import Path
from crux.values import decode_object, encode_object

_FOR_ADMINS = "store.erase", "store.sweep"  # both cost every tenant of the store
_OVERHEAD_BYTES = 200

# Where blocks say who did something: the start of the key, and the field.
_SIGNED = {"blackboard": ("", "by"), "tasks": ("task/", "worker"), "workspace": ("f:", "author")}


def located(root: CruxStore, tenant: str, path: Path) -> tuple[str, Audience] | None:
    """The space and the audience, if a path lies in what a `space.store()` gives."""
    start = (*home_of(root, tenant).path, SPACE)
    if path[: len(start)] != start or path[len(start) + DEPTH + 1 :][:1] != (STORE,):
        return None
    name, audience = path[len(start)], audiences.audience_at(path[len(start) + 1 :])
    return (name, audience) if isinstance(name, str) and audience else None


def check(root: CruxStore, principal: Principal, path: Path, request: Any) -> None:
    """`principal` may be a key's, with "*" for whoever it may act as."""
    principal.need("read")  # a patch, too, gives back what was there
    if request.mutates:
        principal.need("write")
    if request.name in _FOR_ADMINS and not (
        request.name == "store.erase" and "admin" in principal.permissions
    ):
        raise PermissionDenied(f"{request.name} is not for this caller")
    for reached in [path + inner for inner in request.reaches()] or [path]:
        place = located(root, principal.tenant, reached)
        acting = place and _acting(principal, place[1])
        if (
            not (place and acting)
            or (visit := Visit(Caller(root, acting), place[0])).mode == "none"
        ):
            raise PermissionDenied(f"this caller does not reach the namespace {shown(reached)}")
        if visit.deleting:
            visit.check_writable()
        if request.mutates:
            visit.check_writable()
            visit.audience(None, place[1].application is None)  # the pool may take `share`
            _charge(visit, request)


def check_signatures(root: CruxStore, principal: Principal, path: Path, request: Any) -> None:
    """A key signs what it writes with its own name, or with "name/anything"."""
    block, name = path[-1], principal.agent or principal.user
    if not isinstance(block, BlockId) or block.kind not in _SIGNED or name in (None, "*"):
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


def _acting(principal: Principal, audience: Audience) -> Principal | None:
    names = {}
    for field in "user", "agent", "application":
        own, needed = getattr(principal, field), getattr(audience, field)
        if needed is not None and not principal.may_be(field, needed):
            return None
        names[field] = needed or (None if own == "*" else own)
    return Principal(
        principal.tenant, **names, permissions=principal.permissions, spaces=principal.spaces
    )


def _charge(visit: Visit, request: Any) -> None:
    """The space's record and its size are brought up to date a moment after the write."""
    size = 0
    if visit.record and visit.record["limit"] is not None:
        for write in _writes(request):
            size += len(encode_object(write.value) if isinstance(write, Patch) else write.value)
            size += _OVERHEAD_BYTES + sum(blob.size for blob in write.blobs or ())
    used = visit.room_for(size) if size else None

    def settle(tx: CruxStore) -> None:
        Visit(visit.caller.within(tx), visit.name).for_writing().note_size(used, size)

    if size or not visit.record:
        visit.caller.root.defer(settle)


def _writes(request: Any) -> list[Any]:
    return [each for each in getattr(request, "writes", [request]) if isinstance(each, Set | Patch)]
