"""Keys and tokens as named functions."""

from typing import Any

import msgspec

from crux.blocks.spaces.principal import Permission
from crux.errors import InvalidInput
from crux.namespaces import Path
from crux.transports.app import App, Context
from crux.transports.keys import Keyring, Keys
from crux.transports.rights import MINT, Grant

Paths = tuple[list[str | dict[str, str]], ...]


def functions(keys: Keys, keyring: Keyring) -> App:
    def create(
        ctx: Context,
        name: str,
        namespaces: Paths = (),
        functions: tuple[str, ...] = (),
        read_only: bool = False,
        admin: bool = False,
        tenant: str | None = None,
        user: str | None = None,
        agent: str | None = None,
        application: str | None = None,
        permissions: tuple[Permission, ...] = (),
        spaces: tuple[str, ...] = (),
    ) -> Any:
        """Make a key. The result is the key and its secret."""
        scope: Any = {"namespaces": _paths(namespaces), "functions": functions}
        scope |= {"tenant": tenant, "user": user, "agent": agent, "application": application}
        scope |= {"permissions": permissions, "spaces": spaces}
        return keys.create(name, **scope, read_only=read_only, admin=admin)

    def mint(
        ctx: Context,
        name: str | None = None,
        read: Paths = (),
        write: Paths = (),
        queries: tuple[str, ...] = (),
        mutations: tuple[str, ...] = (),
        ttl: float = 900,
        tenant: str | None = None,
        user: str | None = None,
        agent: str | None = None,
        application: str | None = None,
        permissions: tuple[Permission, ...] = ("read",),
        spaces: tuple[str, ...] = (),
    ) -> str:
        """Make a short-lived token, no wider than the caller's key."""
        scope = _paths(read), _paths(write), queries, mutations
        principal: Any = tenant, user, agent, application, permissions, spaces
        return keyring.mint(ctx.principal, Grant(name, *scope, ttl, *principal))

    def revoke(ctx: Context, id: str) -> None:
        """End a key at once."""
        keys.revoke(id)

    def list_keys(ctx: Context) -> Any:
        """List the keys, without their secrets."""
        return keys.list()

    app = App()
    app.add(create, "action", "keys.create")
    app.add(mint, "action", MINT)
    app.add(revoke, "action", "keys.revoke")
    app.add(list_keys, "action", "keys.list")
    return app


def _paths(paths: Paths) -> tuple[Path, ...]:
    try:
        return msgspec.convert(paths, tuple[Path, ...])
    except msgspec.ValidationError as error:
        raise InvalidInput(f"bad namespaces: {error}") from None
