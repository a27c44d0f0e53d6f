"""Inspects a block through its own methods. Nothing here knows how a block stores anything."""

from collections.abc import Callable
from datetime import datetime, timedelta
from heapq import nlargest
from inspect import signature
from typing import Any, NamedTuple

from msgspec import Struct

from crux import blocks
from crux.blocks import Block, Decay, Listing, checks
from crux.blocks.cache import entries
from crux.blocks.memory.decay import Fading
from crux.blocks.workspace.discovery import mounts_in_use
from crux.errors import InvalidInput, NotFound, shown
from crux.namespaces import BlockId, Path
from crux.store import CruxStore
from crux.transports.app import Context
from crux.transports.devtools.places import Place, path_of

Method = Callable[..., Any]  # it takes the block first

_POINTS = 48


class Offer(Struct, frozen=True):
    """What can be asked of a kind of block: each method, with its arguments."""

    reads: dict[str, list[str]]
    changes: dict[str, list[str]]


class Curve(Struct, frozen=True):
    """`points` are strengths at even steps from now, if the memory is not recalled again."""

    id: str
    content: str
    points: list[float]
    fades_at: datetime | None


class Forecast(Struct, frozen=True):
    decay: Decay
    curves: list[Curve]


def curves(
    block: Fading[Any], rate: float = Decay().rate, days: float = 180, limit: int = 40
) -> Forecast:
    """A block's Decay is in its program, not in the store. So this says what a rate would do."""
    decay, now = Decay(rate), block.store.now()
    step = timedelta(days=checks.number(days, "days", 0, 36_500)) / _POINTS
    memories = block.list(limit=limit)  # type: ignore[attr-defined]
    found = []
    for memory, doc in zip(memories, block.store.get_many(m.id for m in memories), strict=True):
        assert doc
        points = [round(decay.strength(doc, now + step * at), 4) for at in range(_POINTS + 1)]
        left = decay.seconds_left(doc, now)
        end = now + timedelta(seconds=left) if left < 1e10 else None
        found.append(Curve(memory.id, memory.content, points, end))
    return Forecast(decay, found)


def past(facts: blocks.Facts, limit: int = 500) -> list[blocks.Fact]:
    ended = [(fact.valid_until, fact) for fact in facts.history() if fact.valid_until]
    return [fact for _, fact in nlargest(checks.limit(limit), ended, key=lambda pair: pair[0])]


def users(cache: blocks.SemanticCache) -> list[str]:
    return [str(path[0]) for path in entries.of_user(cache.store, None).namespaces() if path]


class _Kind(NamedTuple):
    make: Callable[[CruxStore, str], Block[Any]]
    reads: dict[str, Method]
    changes: dict[str, Method]


def _kind(
    block: type[Block[Any]], reads: str, changes: str = "", *more: Method, make: Any = None
) -> tuple[str, _Kind]:
    def named(names: str) -> dict[str, Method]:
        return {name: getattr(block, name) for name in names.split()}

    offered = named(f"view {reads}") | {method.__name__: method for method in more}
    return block.kind, _Kind(make or (lambda s, id: block(s, id=id)), offered, named(changes))


def _workspace(store: CruxStore, id: str) -> blocks.Workspace:
    default = blocks.Workspace(store, id=id)
    mounts = mounts_in_use(default.store)
    return blocks.Workspace(store, id=id, mounts=mounts) if mounts else default


# A change is offered only if it cannot depend on the options that a program gives its block.
KINDS = dict(
    [
        _kind(blocks.Blackboard, "get authors"),
        _kind(blocks.WorkingState, "get"),
        _kind(
            blocks.Facts,
            "get list recall history proposals archived",
            "approve reject retire",
            curves,
            past,
        ),
        _kind(blocks.Episodes, "list recall recent conversations archived", "", curves),
        _kind(blocks.KnowledgeBase, "list recall"),
        _kind(blocks.Procedures, "list recall"),
        _kind(blocks.Reflections, "list recall"),
        _kind(blocks.Tasks, "get list counts", "cancel skip reopen"),
        _kind(blocks.Plan, "get history"),
        _kind(blocks.Flow, "get list steps", "cancel"),
        _kind(blocks.Stream, "read status metadata"),
        _kind(
            blocks.Workspace,
            "list stat read_lines read_bytes history diff snapshots usage",
            make=_workspace,
        ),
        _kind(
            blocks.SemanticCache,
            "stats entries",
            "",
            users,
            make=lambda store, id: blocks.SemanticCache(store, id=id, shared=True),
        ),
    ]
)


def inspect(
    ctx: Context, namespace: Place, read: str = "view", args: dict[str, Any] | None = None
) -> Any:
    """Call one of the reads of the block that the namespace ends in. The manifest lists them."""
    block = block_at(ctx.store, path_of(namespace))
    return _call(block, KINDS[block.kind].reads, read, args or {})


def change(ctx: Context, namespace: Place, method: str, args: dict[str, Any] | None = None) -> Any:
    """Call one of the few methods that change a block, such as approving a proposed fact."""
    block = block_at(ctx.store, path_of(namespace))
    return _call(block, KINDS[block.kind].changes, method, args or {})


def offers() -> dict[str, Offer]:
    def listed(methods: dict[str, Method]) -> dict[str, list[str]]:
        return {name: list(signature(each).parameters)[1:] for name, each in methods.items()}

    return {name: Offer(listed(kind.reads), listed(kind.changes)) for name, kind in KINDS.items()}


def block_at(root: CruxStore, path: Path) -> Block[Any]:
    if not (path and isinstance(last := path[-1], BlockId)):
        raise InvalidInput('a block\'s namespace ends like {"kind": "facts", "id": "default"}')
    if last.kind not in KINDS:
        raise NotFound(f"no built-in block is of the kind {shown(last.kind)}; list its documents")
    return KINDS[last.kind].make(root.namespace(*path[:-1]), last.id)


def _call(block: Block[Any], methods: dict[str, Method], name: str, args: dict[str, Any]) -> Any:
    if name not in methods:
        raise NotFound(f"{block.kind} offers {', '.join(methods) or 'nothing'}, not {shown(name)}")
    try:
        signature(methods[name]).bind(block, **args)
    except TypeError as error:
        raise InvalidInput(f"bad arguments to {name}: {error}") from None
    result = methods[name](block, **args)
    return {"items": result, "cursor": result.cursor} if isinstance(result, Listing) else result
