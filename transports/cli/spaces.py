"""`crux spaces`. Without --user, --agent or --application it acts as the tenant's operator."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import msgspec
import typer

from crux.errors import InvalidInput, NotFound, shown
from crux.transports.cli import output
from crux.transports.cli.arguments import parse_json
from crux.transports.cli.tenant import Shown, for_tenant, rows

if TYPE_CHECKING:
    from crux.blocks import Spaces
    from crux.blocks.spaces.erasure import Erasure
else:
    Spaces: TypeAlias = Any  # the other commands start sooner without the blocks

Name = Annotated[str, typer.Argument(metavar="SPACE", help="The space's name.")]
Id = Annotated[str, typer.Argument(help="An id, from `list`.")]
Reason = Annotated[str, typer.Option(help="Why. It goes into the change feed.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count what would go, and keep it.")]
Floor = Annotated[bool, typer.Option("--floor", help="No space may override it.")]

app = typer.Typer(help="Administer a tenant's memory spaces.", no_args_is_help=True)
rules = typer.Typer(help="Propose, approve and repeal a tenant's rules.", no_args_is_help=True)
webhooks = typer.Typer(help="Send a tenant's events to an address.", no_args_is_help=True)
app.add_typer(rules, name="rules")
app.add_typer(webhooks, name="webhooks")

_INFO = "name", "kind", "label", "owner", "state", "participants"
_RULE = "id", "state", "floor", "content"


@app.command("list")
@for_tenant
def list_(spaces: Spaces) -> Shown:
    """List the spaces."""
    return rows(spaces.list(), _INFO)


@app.command()
@for_tenant
def create(
    spaces: Spaces,
    name: Name,
    kind: Annotated[str | None, typer.Option(help="wiki, index, session or evolution.")] = None,
    label: Annotated[str | None, typer.Option(help="personal, team or project.")] = None,
    owner: str | None = None,
    metadata: Annotated[str | None, typer.Option(help="A JSON object.")] = None,
    limit: Annotated[int | None, typer.Option(help="The most bytes that it may hold.")] = None,
    ttl: Annotated[float | None, typer.Option(help="The seconds that a note lasts.")] = None,
    retention: Annotated[str | None, typer.Option(help="delete or supersede.")] = None,
) -> Shown:
    """Register a space, or change the settings that are given."""
    given: dict[str, Any] = {"kind": kind, "label": label, "owner": owner, "retention": retention}
    given |= {"limit": limit, "ttl": ttl, "metadata": parse_json(metadata, "the metadata")}
    return Shown(spaces[name].register(**{k: v for k, v in given.items() if v is not None}))


@app.command()
@for_tenant
def show(spaces: Spaces, name: Name) -> Shown:
    """Show a space's settings, its size, and how many notes each agent wrote."""
    space = spaces[_existing(spaces, name)]
    return Shown({"space": space.info(), "stats": space.stats(), "by": space.contributions()})


@app.command()
@for_tenant
def attach(
    spaces: Spaces,
    name: Name,
    participant: Annotated[str, typer.Argument(metavar="AGENT")],
    read_only: Annotated[bool, typer.Option("--read-only", help="No writes.")] = False,
) -> Shown:
    """Attach an agent to a space."""
    info = spaces[_existing(spaces, name)].attach(participant, "read" if read_only else "write")
    return rows([info], _INFO, info)


@app.command()
@for_tenant
def detach(
    spaces: Spaces, name: Name, participant: Annotated[str, typer.Argument(metavar="AGENT")]
) -> Shown:
    """Shut an agent out of a space."""
    return rows([info := spaces[_existing(spaces, name)].detach(participant)], _INFO, info)


@app.command()
@for_tenant
def archive(spaces: Spaces, name: Name, reason: Reason) -> Shown:
    """Make a space read-only."""
    return rows([info := spaces[name].archive(reason)], _INFO, info)


@app.command()
@for_tenant
def reactivate(spaces: Spaces, name: Name) -> Shown:
    """Undo `archive`."""
    return rows([info := spaces[name].reactivate()], _INFO, info)


@app.command()
@for_tenant
def search(spaces: Spaces, query: str, limit: int = 10) -> Shown:
    """Search the spaces, the knowledge and the rules."""
    return rows(spaces.search(query, limit=limit), ("score", "source", "label", "text"))


@app.command()
@for_tenant
def export(spaces: Spaces, name: Name, file: Path) -> Shown:
    """Write a space's documents and blobs to a new ZIP file."""
    count = spaces[name].export(file)
    return Shown({"documents": count}, output.harmless(f"Wrote {count:,} documents to {file}."))


@app.command()
@for_tenant
def delete(
    spaces: Spaces,
    name: Name,
    reason: Reason,
    cascade: Annotated[bool, typer.Option("--cascade", help="With all that it holds.")] = False,
    dry_run: DryRun = False,
) -> Shown:
    """Erase a space."""
    return _report(spaces[name].delete(reason, cascade=cascade, dry_run=dry_run))


@app.command()
@for_tenant
def erase_user(
    spaces: Spaces, who: Annotated[str, typer.Argument(metavar="USER")], dry_run: DryRun = False
) -> Shown:
    """Erase a user from every space of the tenant."""
    return _report(spaces.erase_user(who, dry_run=dry_run))


@app.command()
@for_tenant
def call(
    spaces: Spaces,
    operation: Annotated[str, typer.Argument(help="Such as space.add or spaces.users.list.")],
    arguments: Annotated[str, typer.Argument(help="A JSON object, or - to read one.")] = "{}",
) -> Shown:
    """Call any operation, by its name over HTTP."""
    from crux.transports.server.spaces import functions

    if (function := functions().get(operation)) is None:
        raise InvalidInput(f"there is no {shown(operation)}; there are {', '.join(functions())}")
    given = function.arguments(msgspec.json.encode(parse_json(arguments, "the arguments")))
    if given.pop("principal"):
        raise InvalidInput("name the principal by --user, --agent and --application")
    return Shown(function.run(spaces, given))


@rules.command("list")
@for_tenant
def list_rules(
    spaces: Spaces,
    state: Annotated[str, typer.Option(help="Or proposed, or rejected.")] = "approved",
) -> Shown:
    """List the rules."""
    return rows(spaces.rules.list(state), _RULE)  # type: ignore[arg-type]


@rules.command()
@for_tenant
def consolidate(spaces: Spaces, min_spaces: int = 2) -> Shown:
    """Propose the decisions that recur in several spaces."""
    return rows(spaces.rules.consolidate(min_spaces), _RULE)


@rules.command()
@for_tenant
def approve(spaces: Spaces, id: Id, floor: Floor = False) -> Shown:
    """Put a proposed rule in force."""
    return rows([rule := spaces.rules.approve(id, floor=floor)], _RULE, rule)


@rules.command("add")
@for_tenant
def add_rule(spaces: Spaces, content: str, floor: Floor = False) -> Shown:
    """Put a rule of your own in force."""
    return rows([rule := spaces.rules.add(content, floor=floor)], _RULE, rule)


@rules.command()
@for_tenant
def reject(spaces: Spaces, id: Id) -> Shown:
    """Turn a proposal down, or repeal a rule."""
    return rows([rule := spaces.rules.reject(id)], _RULE, rule)


@webhooks.command("add")
@for_tenant
def add_webhook(
    spaces: Spaces,
    url: str,
    types: Annotated[list[str] | None, typer.Option("--type", help="Only this. Repeat it.")] = None,
    all_audiences: Annotated[
        bool, typer.Option("--all-audiences", help="Users' and agents' own events too.")
    ] = False,
    private: Annotated[bool, typer.Option("--private", help="Allow a private address.")] = False,
) -> Shown:
    """Add a webhook. Its signing secret is printed once."""
    wanted: Any = types or ()
    hook = spaces.webhooks.add(url, types=wanted, all_audiences=all_audiences, private=private)
    return Shown(
        hook, f"Made the webhook {hook.id}. Its secret is not shown again.\n\n{hook.secret}"
    )


@webhooks.command("list")
@for_tenant
def list_webhooks(spaces: Spaces) -> Shown:
    """List the webhooks, and how each is doing."""
    return rows(spaces.webhooks.list(), ("id", "url", "types", "active", "waiting", "error"))


@webhooks.command()
@for_tenant
def remove(spaces: Spaces, id: Id) -> Shown:
    """End a webhook."""
    if not spaces.webhooks.remove(id):
        raise NotFound(f"there is no webhook {shown(id)}")
    return Shown({"removed": id}, f"Removed {id}.")


def _existing(spaces: Spaces, name: str) -> str:
    """A misspelt name must not make a space."""
    if spaces[name].info() is None:
        raise NotFound(f"there is no space {shown(name)}")
    return name


def _report(erasure: "Erasure") -> Shown:
    from rich.console import Group

    counts = ([kind, f"{count:,}"] for kind, count in erasure.counts.items())
    heading = "would go" if erasure.dry_run else "erased"
    beyond = output.harmless(f"Beyond its reach: {'; '.join(erasure.beyond)}.")
    return Shown(erasure, Group(output.table(["kind", heading], counts), beyond))
