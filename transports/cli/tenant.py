"""What the commands of `crux spaces` share: the store, the tenant, and whom to act as."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import update_wrapper
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from crux.errors import InvalidInput
from crux.transports.cli import output
from crux.transports.cli.arguments import AsJson, Embed, ServerKey, Store, open_store

if TYPE_CHECKING:
    from rich.console import RenderableType

Tenant = Annotated[
    str | None, typer.Option(envvar="CRUX_TENANT", help="A space key has one of its own.")
]
ActAs = Annotated[str | None, typer.Option(help="Act as this one.", rich_help_panel="Principal")]


class Shown(NamedTuple):
    """A command's result: as it is for a pipe, and its `view` for a terminal."""

    result: object
    view: "RenderableType | None" = None


def rows(items: Iterable[Any], fields: Sequence[str], result: object = None) -> Shown:
    listed = list(items)
    cells = ([_cell(getattr(item, field)) for field in fields] for item in listed)
    table = output.table(fields, cells, "" if listed else "none")
    return Shown(listed if result is None else result, table)


def for_tenant(command: Callable[..., Shown]) -> Callable[..., None]:
    """Makes a command of a function whose first argument is a `Spaces`."""

    def run(
        store: Store,
        *,
        tenant: Tenant = None,
        user: ActAs = None,
        agent: ActAs = None,
        application: ActAs = None,
        embed: Embed = None,
        key: ServerKey = None,
        json: AsJson = False,
        **own: Any,
    ) -> None:
        from crux.blocks import Principal, Spaces

        with open_store(store, key, create=command.__name__ == "create", embed=embed) as opened:
            if (name := tenant or (opened.principal or {}).get("tenant")) is None:
                raise InvalidInput("name the tenant, by --tenant or CRUX_TENANT")
            result, view = command(Spaces(opened, Principal(name, user, agent, application)), **own)
        output.show(result, json, lambda: view or output.value_view(result))

    first, *options, _ = inspect.signature(run).parameters.values()
    _, *own = inspect.signature(command).parameters.values()
    update_wrapper(run, command)
    run.__signature__ = inspect.Signature([first, *own, *options])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (first, *own, *options)}
    return run


def _cell(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name}: {item}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)
