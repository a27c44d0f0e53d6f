"""What an operator needs to know of spaces before it can act as one of their readers."""

from msgspec import Struct

from crux.blocks import Principal
from crux.blocks.spaces.audiences import Visibility
from crux.blocks.spaces.layout import home_of
from crux.blocks.spaces.operations import Caller
from crux.blocks.spaces.visit import Visit
from crux.namespaces import BlockId, Path
from crux.transports.app import Context
from crux.transports.devtools.tree import outline


class Readers(Struct, frozen=True):
    """An audience of a space, with how many notes it has, and the blocks inside its boundary."""

    visibility: Visibility
    user: str | None
    agent: str | None
    application: str | None
    notes: int
    blocks: list[Path]


def tenants(ctx: Context) -> list[str]:
    """The tenants that have spaces."""
    above = ctx.store.namespace(*home_of(ctx.store, "any").path[:-2])
    names = (path[0] for path in outline(above) if len(path) == 2 and path[1] == BlockId("spaces"))
    return [name for name in names if isinstance(name, str)]


def audiences(ctx: Context, tenant: str, space: str) -> list[Readers]:
    """Who a space holds something for."""
    visit = Visit(Caller(ctx.store, Principal(tenant)), space)
    found = []
    for audience in visit.reached():
        place = visit.at(audience)
        blocks = [place.path + path for path in outline(place) if isinstance(path[-1], BlockId)]
        found.append(Readers(*audience, place.count(), blocks))
    return found
