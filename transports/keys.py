"""A server's keys: what each may do, and how they are made, checked and revoked."""

import builtins
import hashlib
import hmac
import secrets
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from crux.blocks.spaces.principal import Permission, Principal
from crux.engine.local import LocalStore
from crux.errors import InvalidInput, NotFound, PermissionDenied, Unauthenticated, shown
from crux.namespaces import Namespace, Path, Segment, encode_name
from crux.requests import Request, Sweep, check_flags
from crux.store import CruxStore, session_of
from crux.twins import threaded

KEYS = Namespace.system("keys")


class Key(Struct, frozen=True):
    """Who is calling, and what they may do. It holds no secret."""

    id: str
    name: str
    namespaces: tuple[Path, ...] = ()  # each with its subtree
    functions: tuple[str, ...] = ()  # "*" is all of an app's
    read_only: bool = False
    admin: bool = False
    acts_as: Principal | None = None  # a space key's

    @property
    def may_write(self) -> bool:
        if self.acts_as and "write" in self.acts_as.permissions:
            return True
        return self.admin or (bool(self.namespaces) and not self.read_only)

    def check(self, path: Path, request: Request) -> None:
        """The one permission check on documents, whichever way a request came."""
        if self.admin:
            return
        if request.mutates and self.read_only:
            raise PermissionDenied(f"the key {shown(self.name)} is read-only")
        if isinstance(request, Sweep):
            raise PermissionDenied("a sweep covers the whole store, so it takes an admin key")
        for reached in [path + inner for inner in request.reaches()] or [path]:
            if not any(reached[: len(scope)] == scope for scope in self.namespaces):
                raise PermissionDenied(
                    f"the key {shown(self.name)} does not reach the namespace {shown(reached)}; "
                    f"it reaches {shown(self.namespaces) if self.namespaces else 'none'}"
                )

    def may_call(self, function: str) -> bool:
        if self.admin or function.startswith("keys."):
            return self.admin
        return function in self.functions or "*" in self.functions


class Keys:
    """The keys of a store: of a file or memory directly, or of a server through an admin key."""

    def __init__(self, store: CruxStore) -> None:
        session = session_of(store)
        self._server = store
        self._records = CruxStore(session, KEYS) if isinstance(session, LocalStore) else None

    def create(
        self,
        name: str,
        *,
        namespaces: Iterable[Sequence[Segment]] = (),
        functions: Iterable[str] = (),
        read_only: bool = False,
        admin: bool = False,
        tenant: str | None = None,
        user: str | None = None,
        agent: str | None = None,
        application: str | None = None,
        permissions: Iterable[Permission] = (),
        spaces: Iterable[str] = (),
    ) -> tuple[Key, str]:
        """Make a key, and give its secret. Only a hash is kept, so the secret is not seen again.

        With a `tenant` it is a space key, which has only the `permissions` and `spaces` it lists.
        """
        bound: Any = user, agent, application, permissions, spaces
        if tenant is None and any(bound):
            raise InvalidInput("a user, agent, application, permissions and spaces take a tenant")
        acts_as = None if tenant is None else Principal(tenant, *bound)
        if acts_as and read_only and set(acts_as.permissions) - {"read"}:
            raise InvalidInput("a read-only key has no permission but read")
        scope = _paths(namespaces), _names(functions)
        key = Key(secrets.token_hex(6), name, *scope, read_only, admin, acts_as)
        encode_name(name, "key name")
        check_flags(read_only=read_only, admin=admin)
        if admin and (key.namespaces or key.functions or read_only or acts_as):
            raise InvalidInput(
                "an admin key may do everything; it takes no scope and is not read-only"
            )
        if self._records is None:
            fields = msgspec.to_builtins(key)
            fields |= fields.pop("acts_as") or {}
            del fields["id"]
            return msgspec.convert(self._server.call("keys.create", **fields), tuple[Key, str])
        secret = f"crux_{key.id}_{secrets.token_hex(24)}"
        self._records.set(key.id, {"key": key, "hash": _hash(secret)}, if_version=0)
        return key, secret

    def list(self) -> builtins.list[Key]:
        if self._records is None:
            return msgspec.convert(self._server.call("keys.list"), list[Key])
        docs = self._records.scan(order_by="$created_at")
        return [msgspec.convert(doc.value["key"], Key) for doc in docs]

    def revoke(self, id: str) -> None:
        """End a key at once. Connections that use it are closed."""
        if self._records is None:
            self._server.call("keys.revoke", id=id)
        elif not self._records.delete(id):
            raise NotFound("no key has that id; the list of keys shows the ids")

    acreate = threaded(create)
    alist = threaded(list)
    arevoke = threaded(revoke)


class Keyring:
    """Turns a secret into its key, for a server."""

    ADMIN = Key("admin", "admin", admin=True)

    def __init__(self, store: LocalStore, admin_key: str | None) -> None:
        if admin_key is not None and (not isinstance(admin_key, str) or len(admin_key) < 16):
            raise InvalidInput("the admin key is too easy to guess; use 16 characters or more")
        self._records = CruxStore(store, KEYS)
        self._admin_hash = _hash(admin_key) if admin_key else ""

    def identify(self, secret: str) -> Key:
        if not secret:
            raise Unauthenticated("this server wants a key; `crux keys create` makes one")
        digest = _hash(secret)
        if hmac.compare_digest(digest, self._admin_hash):
            return self.ADMIN
        id = secret.removeprefix("crux_")[:12]
        doc = self._records.get(id) if id.isalnum() else None
        if doc is None or not hmac.compare_digest(digest, doc.value["hash"]):
            raise Unauthenticated("the key is unknown or has been revoked")
        return msgspec.convert(doc.value["key"], Key)

    def confirm(self, key: Key) -> None:
        if key is not self.ADMIN and self._records.get(key.id) is None:
            raise Unauthenticated("the key has been revoked")


def _hash(secret: str) -> str:
    # A fast hash is enough: a secret is 192 random bits, not a password.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _paths(namespaces: Iterable[Any]) -> tuple[Path, ...]:
    paths = tuple(namespaces) if isinstance(namespaces, Iterable) else (namespaces,)
    for path in paths:
        if not isinstance(path, list | tuple):
            raise InvalidInput(f'a namespace is a tuple such as ("user", "kim"), not {shown(path)}')
    return tuple(Namespace(tuple(path)).path for path in paths)


def _names(functions: Iterable[str]) -> tuple[str, ...]:
    if isinstance(functions, str) or not isinstance(functions, Iterable):
        raise InvalidInput(f"functions takes a list of names, not {shown(functions)}")
    return tuple(encode_name(name, "function name").decode() for name in functions)
