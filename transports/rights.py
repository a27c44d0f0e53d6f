"""What a server's caller may do: by a key, or by a short-lived token that is narrower than one."""

from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crux import limits, requests
from crux.blocks.spaces import gate
from crux.blocks.spaces.principal import ANY, Permission, Principal
from crux.errors import InvalidInput, LimitExceeded, PermissionDenied, shown
from crux.namespaces import BlockId, Namespace, Path, encode_name
from crux.requests import Request
from crux.search.requests import Reembed
from crux.store import CruxStore
from crux.writes import seconds

MINT = "keys.mint"

# Clearing is among them since it takes the blocks of a subtree too.
_FOR_KEYS = requests.Clear, requests.Erase, requests.Sweep, requests.IndexCommand, Reembed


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

    @property
    def gated_as(self) -> Principal | None:
        """Whom a space's gate takes it for."""
        return self.acts_as

    def check(self, path: Path, request: Request) -> None:
        """The one permission check on documents, whichever way a request came."""
        if self.admin:
            return
        if request.mutates and self.read_only:
            raise PermissionDenied(f"the key {shown(self.name)} is read-only")
        if isinstance(request, requests.Sweep):
            raise PermissionDenied("a sweep covers the whole store, so it takes an admin key")
        _check_reach(f"the key {shown(self.name)}", self.namespaces, path, request)

    def may_call(self, function: str) -> bool:
        if self.admin or function.startswith("keys."):
            return self.admin or function == MINT
        return _lists(self.functions, function)

    def may_change_by(self, function: str) -> bool:
        """Whether a function that it may call is allowed to be a mutation or an action."""
        return function == MINT or not self.read_only

    def confine(self, root: CruxStore) -> CruxStore:
        """The store that an app's function is given for this caller."""
        if self.namespaces:
            return root.guarded(self.check)
        return root.namespace("tenant", self.acts_as.tenant) if self.acts_as else root


class Token(Key, frozen=True):
    """Tokens with the same rights from the same minter have the same `id`, and are one caller."""

    writable: tuple[Path, ...] = ()
    mutations: tuple[str, ...] = ()
    bound_to: Principal | None = None  # `acts_as` opens whole spaces, so it is None unless asked
    minter: Key | None = None  # None if it was minted in process
    digest: str = ""  # of its secret

    @property
    def may_write(self) -> bool:
        return bool(self.writable or (self.acts_as and "write" in self.acts_as.permissions))

    @property
    def gated_as(self) -> Principal | None:
        return self.bound_to

    def check(self, path: Path, request: Request) -> None:
        self.check_scope(path, request)
        if self.minter:
            self.minter.check(path, request)

    def check_scope(self, path: Path, request: Request) -> None:
        if request.mutates and not self.writable:
            raise PermissionDenied("this token is read-only; mint one with write=")
        scope = self.writable if request.mutates else self.namespaces
        _check_reach(
            "this token's right to write" if request.mutates else "this token", scope, path, request
        )

    def check_direct(self, root: CruxStore, path: Path, request: Request) -> None:
        """Refuse what a token may not ask of the store itself, even within its scope."""
        if isinstance(request, _FOR_KEYS):
            raise PermissionDenied(f"{request.name} takes a key, not a token")
        blocks = sum(isinstance(segment, BlockId) for segment in path)
        if blocks and isinstance(tenant := path[:2][-1], str) and gate.located(root, tenant, path):
            blocks -= 1  # a space's store lies in the spaces' own block
        if request.mutates and blocks:
            raise PermissionDenied("a token writes to a block only through the block's functions")

    def may_call(self, function: str) -> bool:
        return not function.startswith("keys.") and _lists(self.functions, function)

    def may_change_by(self, function: str) -> bool:
        return _lists(self.mutations, function)

    def confine(self, root: CruxStore) -> CruxStore:
        # A mutation that was granted by name may write wherever the token may read.
        own = Key(self.id, self.name, self.namespaces, acts_as=self.bound_to)
        if self.minter is None or self.minter.admin:
            return own.confine(root)
        store = self.minter.confine(root)
        return store.guarded(own.check) if self.namespaces else store


class Grant(Struct, frozen=True, forbid_unknown_fields=True):
    """What a token is asked for with: the arguments of `Keys.mint`."""

    name: str | None = None
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    queries: tuple[str, ...] = ()
    mutations: tuple[str, ...] = ()
    ttl: float = 900
    tenant: str | None = None
    user: str | None = None
    agent: str | None = None
    application: str | None = None
    permissions: tuple[Permission, ...] = ("read",)
    spaces: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.name is not None:
            encode_name(self.name, "token name")
        if seconds(self.ttl) > limits.TOKEN_SECONDS:
            raise LimitExceeded(f"a token lasts at most {limits.TOKEN_SECONDS:,} seconds")
        scope = *self.read, *self.write, *self.queries, *self.mutations, *self.spaces
        if not scope:
            raise InvalidInput("a token needs a scope: read, write, queries, mutations or spaces")
        if len(scope) > limits.TOKEN_SCOPE:
            raise LimitExceeded(f"a token lists at most {limits.TOKEN_SCOPE} things")
        for path in self.read + self.write:
            Namespace(path)
        for function in self.queries + self.mutations:
            encode_name(function, "function name")

    def token(self, minter: Key | None, root: CruxStore) -> Token:
        """The token, unless it would be wider than its minter."""
        limited = minter if minter and not minter.admin else None
        acts_as, name = self._principal(limited), self.name or "token"
        if limited:
            self._check_within(limited, acts_as, root)
            # An app may go by the caller's name, so a key cannot hand out another's.
            name = f"{limited.name}/{self.name}" if self.name else limited.name
        changes = self.write or self.mutations or set(self.permissions) - {"read"}
        token = Token(
            *("", name, self.read + self.write, self.queries + self.mutations),
            read_only=not changes,
            acts_as=acts_as if self.spaces else None,
            writable=self.write,
            mutations=self.mutations,
            bound_to=acts_as,
            minter=minter,
        )
        return replace(token, id=sha256(msgspec.json.encode(token)).hexdigest()[:32])

    def _principal(self, minter: Key | None) -> Principal | None:
        own = minter.acts_as if minter else None
        names = self.user, self.agent, self.application
        if (tenant := own.tenant if own and self.tenant is None else self.tenant) is None:
            if any(names) or self.spaces or self.permissions != ("read",):
                raise InvalidInput(
                    "a user, agent, application, permissions and spaces take a tenant"
                )
            return None
        # Without spaces it reaches only the places that it lists, so this opens no others.
        writes: tuple[Permission, ...] = ("write",) if self.write and not self.spaces else ()
        claim = Principal(tenant, *names, self.permissions + writes, self.spaces or (ANY,))
        if minter is None:
            return claim.checked()
        if own is None:
            raise PermissionDenied(f"the key {shown(minter.name)} has no tenant to hand on")
        if self.spaces or self.permissions != ("read",):
            for permission in self.permissions:
                own.need(permission)
        if (acting := own.acting(claim)).is_operator and not own.is_operator:
            raise PermissionDenied("name the user, agent or application that the token is for")
        return acting

    def _check_within(self, minter: Key, acts_as: Principal | None, root: CruxStore) -> None:
        for places, request in (self.read, requests.Position()), (self.write, requests.Clear()):
            for path in places:
                if acts_as and gate.located(root, acts_as.tenant, path):
                    acts_as.need("write" if request.mutates else "read")
                    gate.check(root, acts_as, path, requests.Position())  # and again at each use
                else:
                    minter.check(path, request)
        for function in self.queries + self.mutations:
            if not minter.may_call(function):
                raise PermissionDenied(
                    f"the key {shown(minter.name)} may not call {shown(function)}"
                )
        if self.mutations and minter.read_only:
            raise PermissionDenied(f"the key {shown(minter.name)} is read-only")


def _lists(functions: tuple[str, ...], function: str) -> bool:
    return function in functions or ("*" in functions and not function.startswith("devtools."))


def _check_reach(who: str, scopes: tuple[Path, ...], path: Path, request: Request) -> None:
    for reached in [path + inner for inner in request.reaches()] or [path]:
        if not any(reached[: len(scope)] == scope for scope in scopes):
            raise PermissionDenied(
                f"{who} does not reach the namespace {shown(reached)}; "
                f"it reaches {shown(scopes) if scopes else 'none'}"
            )
