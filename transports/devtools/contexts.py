"""The context that an agent would get, with what each item costs."""

from typing import Any

import msgspec
from msgspec import Struct

from crux.blocks import Item, Memory, Principal, Spaces
from crux.blocks.composable import Composable
from crux.blocks.context import MAX_TOKENS, estimate
from crux.errors import InvalidInput
from crux.namespaces import BlockId
from crux.transports.app import Context
from crux.transports.devtools.blocks import KINDS, block_at
from crux.transports.devtools.places import Place, path_of
from crux.transports.devtools.tree import outline

_CHARACTERS = 2000
_OUTPUTS = "stream", "flow", "cache"  # an agent seldom reads these, and there may be thousands


class Share(Struct, frozen=True):
    """A section's items, each with its tokens: those that fit, and those that did not."""

    name: str
    included: list[tuple[str, int]]
    omitted: list[tuple[str, int]]


class Preview(Struct, frozen=True):
    text: str
    tokens: int
    sections: list[Share]


def context(
    ctx: Context,
    namespace: Place = (),
    query: str | None = None,
    conversation: str | None = None,
    max_tokens: int = MAX_TOKENS,
    principal: dict[str, Any] | None = None,
    space: str | None = None,
) -> Preview:
    """Of a block, of a namespace's blocks together, or of a principal's spaces or one `space`.

    It only reads: no memory is reinforced, and none counts as used.
    """
    parts: list[Composable]
    if principal is not None or space is not None:
        try:
            spaces = Spaces(ctx.store, msgspec.convert(principal, Principal))
        except msgspec.ValidationError as error:
            raise InvalidInput(f"bad principal: {error}") from None
        parts = [spaces if space is None else spaces[space]]
    elif (path := path_of(namespace)) and isinstance(path[-1], BlockId):
        parts = [block_at(ctx.store, path)]
    else:
        own = (inner[0] for inner in outline(ctx.store.namespace(*path)) if len(inner) == 1)
        kinds = KINDS.keys() - _OUTPUTS
        ids = [each for each in own if isinstance(each, BlockId) and each.kind in kinds]
        parts = [block_at(ctx.store, (*path, each)) for each in ids]
    if not parts:
        return Preview("", 0, [])
    made = Memory(*parts).context(query, conversation=conversation, max_tokens=max_tokens)
    shares = [
        Share(name, _costs(made.included.get(name, [])), _costs(made.omitted.get(name, [])))
        for name in made.included | made.omitted
    ]
    return Preview(made.text, made.tokens, shares)


def _costs(items: list[Item]) -> list[tuple[str, int]]:
    return [(item.text[:_CHARACTERS], estimate(item.text)) for item in items]
