"""A server's keys and tokens: how they are made, checked and revoked."""

import builtins
import hashlib
import hmac
import secrets
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from crux import limits
from crux.blocks.block import Block
from crux.blocks.spaces.principal import Permission, Principal
from crux.engine.local import LocalStore
from crux.errors import InvalidInput, LimitExceeded, NotFound, Unauthenticated, shown
from crux.namespaces import Namespace, Path, Segment, encode_name
from crux.requests import Get, check_flags
from crux.session import Session
from crux.store import CruxStore, session_of
from crux.transports.rights import MINT, Grant, Token
from crux.transports.rights import Key as Key
from crux.twins import in_thread, threaded
from crux.writes import Ttl, seconds

KEYS = Namespace.system("keys")
TOKENS = Namespace.system("tokens")
MINTED = Namespace.system("minted")  # by key: the bytes of its tokens in the current minute

Place = Sequence[Segment] | CruxStore[Any] | Block[Any]

_TOKEN_PREFIX = "cruxt_"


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
        namespaces: Iterable[Place] = (),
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

    def mint(
        self,
        name: str | None = None,
        *,
        read: Iterable[Place] = (),
        write: Iterable[Place] = (),
        queries: Iterable[str] = (),
        mutations: Iterable[str] = (),
        ttl: Ttl = 900,
        tenant: str | None = None,
        user: str | None = None,
        agent: str | None = None,
        application: str | None = None,
        permissions: Iterable[Permission] = ("read",),
        spaces: Iterable[str] = (),
    ) -> str:
        """Make a token for a browser, which lasts `ttl` seconds and may do only what is listed.

        `read` and `write` take blocks and namespaces, and `mutations` takes actions too. Through a
        server any key may mint one: no wider than itself, and ending with it.
        """
        scope = _paths(read), _paths(write), _names(queries), _names(mutations)
        principal: Any = tenant, user, agent, application
        rights: Any = _names(permissions, "permissions"), _names(spaces, "spaces")
        grant = Grant(name, *scope, seconds(ttl), *principal, *rights)
        if self._records is None:
            return str(self._server.call(MINT, **msgspec.to_builtins(grant)))
        return _issue(session_of(self._server), grant, None)

    def list(self) -> builtins.list[Key]:
        if self._records is None:
            return msgspec.convert(self._server.call("keys.list"), list[Key])
        docs = self._records.scan(order_by="$created_at")
        return [msgspec.convert(doc.value["key"], Key) for doc in docs]

    def revoke(self, id: str) -> None:
        """End a key and its tokens at once. Connections that use them are closed."""
        if self._records is None:
            self._server.call("keys.revoke", id=id)
        elif not self._records.delete(id):
            raise NotFound("no key has that id; the list of keys shows the ids")

    acreate = threaded(create)
    amint = threaded(mint)
    alist = threaded(list)
    arevoke = threaded(revoke)


class Keyring:
    """Turns a secret into its key, for a server."""

    ADMIN = Key("admin", "admin", admin=True)

    def __init__(self, store: LocalStore, admin_key: str | None) -> None:
        if admin_key is not None and (not isinstance(admin_key, str) or len(admin_key) < 16):
            raise InvalidInput("the admin key is too easy to guess; use 16 characters or more")
        self._store = store
        self._records = CruxStore(store, KEYS)
        self._admin_hash = _hash(admin_key) if admin_key else ""

    def identify(self, secret: str) -> Key:
        if not secret:
            raise Unauthenticated("this server wants a key; `crux keys create` makes one")
        digest = _hash(secret)
        if hmac.compare_digest(digest, self._admin_hash):
            return self.ADMIN
        if secret.startswith(_TOKEN_PREFIX):
            return self._token(secret)
        id = secret.removeprefix("crux_")[:12]
        doc = self._records.get(id) if id.isalnum() else None
        if doc is None or not hmac.compare_digest(digest, doc.value["hash"]):
            raise Unauthenticated("the key is unknown or has been revoked")
        return msgspec.convert(doc.value["key"], Key)

    def mint(self, minter: Key, grant: Grant) -> str:
        return _issue(self._store, grant, minter, self._admin_hash if minter is self.ADMIN else "")

    def records_of(self, key: Key) -> list[tuple[Namespace, str]]:
        """The documents that must exist for it to hold."""
        if isinstance(key, Token):
            return [(TOKENS, key.digest), *(self.records_of(key.minter) if key.minter else ())]
        return [] if key.id == self.ADMIN.id else [(KEYS, key.id)]

    def holds(self, key: Key, session: Session) -> bool:
        return all(session.get(*record) for record in self.records_of(key))

    def confirm(self, key: Key) -> None:
        if not self.holds(key, self._store):
            raise lapsed(key)

    async def aidentify(self, secret: str) -> Key:
        if self._store.shared:
            return await in_thread(self.identify, secret)
        return self.identify(secret)

    async def aconfirm(self, key: Key) -> None:
        """Those who ask about one key go on in the order they came."""
        if not self._store.shared:
            return self.confirm(key)
        for namespace, id in self.records_of(key):
            if await self._store.aanswer(namespace, Get(id)) is None:
                raise lapsed(key)
        return None

    async def seconds_left(self, key: Key) -> float | None:
        """None only for a key. A token's own record is the first of those behind it."""
        if type(key) is Key:
            return None
        namespace, id = self.records_of(key)[0]
        if (doc := await self._store.aanswer(namespace, Get(id))) is None:
            raise lapsed(key)
        return (doc.expires_at - await self._records.anow()).total_seconds()  # type: ignore[no-any-return]

    def _token(self, secret: str) -> Token:
        doc = self._store.get(TOKENS, _hash(secret))
        if doc is None or doc.value["seal"] not in ("", _seal(self._admin_hash, secret)):
            raise Unauthenticated("the token is unknown or has expired")
        token = msgspec.convert(doc.value["token"] | {"digest": doc.key}, Token)
        self.confirm(token)
        return token


def lapsed(key: Key) -> Unauthenticated:
    if isinstance(key, Token):
        return Unauthenticated("the token has expired, or the key that minted it has been revoked")
    return Unauthenticated("the key has been revoked")


def _issue(store: Session, grant: Grant, minter: Key | None, admin_hash: str = "") -> str:
    token, secret = grant.token(minter, CruxStore(store)), _TOKEN_PREFIX + secrets.token_hex(24)
    record = {"token": token, "seal": admin_hash and _seal(admin_hash, secret)}
    if minter and not minter.admin:
        size = len(msgspec.json.encode(record))
        CruxStore(store, MINTED).mutate(lambda tx: _charge(tx, minter, size))
    CruxStore(store, TOKENS).set(_hash(secret), record, ttl=grant.ttl)
    return secret


def _charge(minted: CruxStore, minter: Key, size: int) -> None:
    """A key that may write nothing must not be able to fill the store with tokens."""
    doc = minted.get(minter.id)
    if (total := size + (doc.value["bytes"] if doc else 0)) > limits.MINTED_BYTES:
        raise LimitExceeded(
            f"the key {shown(minter.name)} may mint {limits.MINTED_BYTES:,} bytes of tokens in a "
            "minute; use each token until it is about to expire"
        )
    if doc:
        minted.patch(minter.id, {"bytes": total})  # which keeps the minute's end
    else:
        minted.set(minter.id, {"bytes": total}, ttl=60)


def _seal(admin_hash: str, secret: str) -> str:
    """Ties a token to an admin key that is in no record, and tells nothing of that key."""
    return _hash(admin_hash + secret)


def _hash(secret: str) -> str:
    # A fast hash is enough: a secret is 192 random bits, not a password.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _paths(places: Iterable[Any]) -> tuple[Path, ...]:
    listed = isinstance(places, Iterable) and not isinstance(places, str)
    paths = []
    for place in places if listed else (places,):
        store = place.store if isinstance(place, Block) else place
        path = store.path if isinstance(store, CruxStore) else store
        if not isinstance(path, list | tuple):
            raise InvalidInput(f'a namespace is a tuple such as ("user", "kim"), not {shown(path)}')
        paths.append(Namespace(tuple(path)).path)
    return tuple(paths)


def _names(names: Iterable[str], what: str = "functions") -> tuple[str, ...]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InvalidInput(f"{what} come as a list of names, not {shown(names)}")
    return tuple(encode_name(name, f"name among {what}").decode() for name in names)
