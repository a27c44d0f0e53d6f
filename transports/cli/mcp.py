"""`crux mcp`."""

import gc
import os
import signal
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

import crux
from crux.errors import InvalidInput, PermissionDenied, StorageError
from crux.opening import described
from crux.transports.cli.arguments import Embed, ServerKey, open_store
from crux.transports.cli.output import harmless
from crux.transports.mcp import NO_SPACE_KEY, need_sdk

if TYPE_CHECKING:
    from crux.blocks import Principal

_TENANT, _USER = "local", "me"  # not the login's name, so that a store can move between machines


def mcp(
    store: Annotated[
        str | None,
        typer.Argument(help="A file, or a server's ws:// address. Default: in your data folder."),
    ] = None,
    space: Annotated[str | None, typer.Option(help="Default: personal, or the key's.")] = None,
    tenant: Annotated[str | None, typer.Option(help="Default: local, or the key's.")] = None,
    user: Annotated[str | None, typer.Option(help="Default: me, or the key's.")] = None,
    agent: Annotated[str | None, typer.Option(help="Default: the client's own name.")] = None,
    application: Annotated[str | None, typer.Option(help="Default: none, or the key's.")] = None,
    blocks: Annotated[
        list[str] | None, typer.Option(help="Add the tools of blackboard,tasks,workspace.")
    ] = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Use the whole space's blocks, not the user's.")
    ] = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="No tools that write.")] = False,
    max_tokens: Annotated[int | None, typer.Option(help="Of one result. Default: 8000.")] = None,
    embed: Embed = None,
    key: ServerKey = None,
) -> None:
    """Give an assistant a memory, as an MCP server on standard input and output."""
    need_sdk()
    gc.disable()  # the SDK's import makes many objects, and no garbage
    import asyncio

    from crux.transports.mcp.service import Service
    from crux.transports.mcp.settings import Settings

    gc.freeze()
    gc.enable()
    given = {"space": space, "user": user, "agent": agent, "application": application}
    given |= {"blocks": ",".join(blocks or ())}
    chosen = given | {"shared": shared, "read_only": read_only, "max_tokens": max_tokens}
    settings = Settings.of({name: value for name, value in chosen.items() if value is not None})
    target = _default_store() if store is None else store
    with redirect_stdout(sys.stderr):  # an embedder's module may print
        opened = open_store(target, key, create=True, embed=embed)
    with opened:
        principal = _principal(opened, target, tenant, user, application)
        settings.check(principal)
        named = f"the space {settings.space_of(principal)!r} of {_shown(target)}"
        print(harmless(f"Serving {named} over MCP"), file=sys.stderr, flush=True)
        # The SDK's reader of standard input cannot be cancelled, and every write is already synced.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        asyncio.run(Service(opened, principal, lambda _: settings).serve_stdio())


def _default_store() -> str:
    import platformdirs

    folder = platformdirs.user_data_path("crux", appauthor=False)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"cannot make the data folder ({error}); name a file instead") from None
    return str(folder / "memory.db")


def _principal(
    store: crux.CruxStore,
    target: str,
    tenant: str | None,
    user: str | None,
    application: str | None,
) -> "Principal":
    """A server's key says who the client is. On a file, it is as if there were a key for one."""
    from crux.blocks import Principal

    if store.principal:
        own = msgspec.convert(store.principal, Principal)
        if tenant not in (None, own.tenant):
            raise InvalidInput("the key is another tenant's; leave out --tenant")
        return own
    if target.lower().startswith(("ws://", "wss://")):
        raise PermissionDenied(NO_SPACE_KEY)
    permissions = "read", "write", "feedback", "curate", "share"
    tenant, user = _TENANT if tenant is None else tenant, _USER if user is None else user
    return Principal(tenant, user, "*", application, permissions)  # type: ignore[arg-type]


def _shown(target: str) -> str:
    """A file's whole path, since hosts start a server in any folder."""
    if "://" in target or target == ":memory:":
        return described(target)
    return os.path.abspath(os.path.expanduser(target))
