"""`crux keys`."""

from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

import crux
from crux.errors import InvalidInput
from crux.transports.cli import output
from crux.transports.cli.arguments import (
    NAMESPACE_HELP,
    AsJson,
    ServerKey,
    Store,
    open_store,
    parse_namespace,
)

if TYPE_CHECKING:
    from crux.transports.keys import Key

_SPACES: Any = {"rich_help_panel": "For spaces"}
Bound = Annotated[
    str | None, typer.Option(help="Whom it acts as; '*' lets each call say.", **_SPACES)
]

app = typer.Typer(help="Create, list and revoke a server's keys.", no_args_is_help=True)


@app.command()
def create(
    store: Store,
    name: Annotated[str, typer.Argument(help="Who or what the key is for.")],
    namespaces: Annotated[
        list[str] | None,
        typer.Option(
            "--namespace", "-n", help=f"{NAMESPACE_HELP} Repeat it; / is the whole store."
        ),
    ] = None,
    functions: Annotated[
        list[str] | None,
        typer.Option("--function", "-f", help="A function it may call. Repeat it; '*' is all."),
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="No writes.")] = False,
    admin: Annotated[bool, typer.Option("--admin", help="Everything, keys too.")] = False,
    tenant: Annotated[str | None, typer.Option(help="Make it a space key.", **_SPACES)] = None,
    user: Bound = None,
    agent: Bound = None,
    application: Bound = None,
    permissions: Annotated[
        list[str] | None,
        typer.Option(
            "--permission", "-p", help="read, write, feedback, curate, share or admin.", **_SPACES
        ),
    ] = None,
    spaces: Annotated[
        list[str] | None,
        typer.Option("--space", help="Repeat it; '*' is all. Default: the agent's.", **_SPACES),
    ] = None,
    key: ServerKey = None,
    json: AsJson = False,
) -> None:
    """Make a key. Its secret is printed once, and only a hash is stored."""
    if not (namespaces or functions or admin or permissions):
        raise InvalidInput(
            "say what the key is for: --namespace, --function, --admin or --permission"
        )
    if "" in (namespaces or ()):  # as from an unset variable
        raise InvalidInput("--namespace is empty; write / for the whole store")
    paths = [parse_namespace(text) for text in namespaces or ()]
    with open_store(store, key, create=True) as opened:
        scope: Any = {"namespaces": paths, "functions": functions or (), "read_only": read_only}
        scope |= {"tenant": tenant, "user": user, "agent": agent, "application": application}
        scope |= {"permissions": permissions or (), "spaces": spaces or ()}
        made, secret = crux.Keys(opened).create(name, admin=admin, **scope)
    told = f"Made the key {made.id}. Copy its secret now; it is not shown again.\n\n{secret}"
    output.show({**msgspec.to_builtins(made), "secret": secret}, json, lambda: told)


@app.command("list")
def list_(store: Store, key: ServerKey = None, json: AsJson = False) -> None:
    """List the keys, without their secrets."""
    with open_store(store, key) as opened:
        keys = crux.Keys(opened).list()
    rows = (
        [
            each.id,
            each.name,
            _may(each),
            ", ".join(output.path_text(path) or "/" for path in each.namespaces),
            ", ".join(each.functions),
            _acts_as(each),
        ]
        for each in keys
    )
    headers = ["id", "name", "may", "namespaces", "functions", "acts as"]
    output.show(keys, json, lambda: output.table(headers, rows))


@app.command()
def revoke(
    store: Store,
    id: Annotated[str, typer.Argument(help="The key's id, from `crux keys list`.")],
    key: ServerKey = None,
    json: AsJson = False,
) -> None:
    """End a key. Connections that use it are closed."""
    with open_store(store, key) as opened:
        crux.Keys(opened).revoke(id)
    output.show({"revoked": id}, json, lambda: f"Revoked {id}.")


def _may(key: "Key") -> str:
    if key.acts_as:
        return ", ".join(key.acts_as.permissions)
    return "admin" if key.admin else "read" if key.read_only else "read, write"


def _acts_as(key: "Key") -> str:
    if (who := key.acts_as) is None:
        return ""
    names = [f"{f} {name}" for f in ("user", "agent", "application") if (name := getattr(who, f))]
    return ", ".join([who.tenant, *names, f"in {', '.join(who.spaces) or 'attached spaces'}"])
