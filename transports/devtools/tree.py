"""The namespaces as a tree, in which a block is a leaf."""

from collections import Counter, defaultdict
from typing import Annotated

from annotated_types import Ge, Le, MaxLen
from msgspec import Struct

from crux.namespaces import BlockId, Path, Segment
from crux.store import CruxStore
from crux.transports.app import Context
from crux.transports.devtools.places import Place, at, path_of

Many = Annotated[int, Ge(1), Le(10_000)]

_BLOCKS_SHOWN = 12


class Node(Struct, frozen=True):
    """`documents` are a namespace's own, and None for a block."""

    segment: Segment
    documents: int | None
    children: int


class Branch(Struct, frozen=True):
    """The first children of `path`, and how many `more` it has."""

    path: Path
    nodes: list[Node]
    more: int


class Overview(Struct, frozen=True):
    """`documents` include those in blocks. `examples` are blocks, of as many kinds as fit."""

    documents: int
    namespaces: int
    blocks: int
    examples: list[Path]


def tree(
    ctx: Context,
    namespace: Place = (),
    open: Annotated[list[tuple[Place, Many]], MaxLen(1000)] | None = None,
) -> list[Branch]:
    """The children of each `open` path from the namespace, up to the number that is beside it."""
    store = at(ctx, namespace)
    children: dict[Path, dict[Segment, None]] = defaultdict(dict)
    for path in outline(store):
        children[path[:-1]][path[-1]] = None

    def node(path: Path) -> Node:
        block = isinstance(path[-1], BlockId)
        return Node(
            path[-1], None if block else store.namespace(*path).count(), len(children[path])
        )

    def branch(path: Path, most: int) -> Branch:
        segments = sorted(children[path], key=_order)
        nodes = [node((*path, segment)) for segment in segments[:most]]
        return Branch(path, nodes, len(segments) - len(nodes))

    return [branch(path_of(place), most) for place, most in open or [((), 100)]]


def places(ctx: Context, namespace: Place = (), match: str = "", limit: Many = 20) -> list[Path]:
    """The namespaces and blocks whose paths hold each word of `match`, the shortest first."""
    words = match.casefold().replace("/", " ").split()
    named = ((p, " ".join(map(_name, p)).casefold()) for p in outline(at(ctx, namespace)))
    return sorted((p for p, name in named if all(w in name for w in words)), key=len)[:limit]


def overview(ctx: Context, namespace: Place = ()) -> Overview:
    """Count the documents, namespaces and blocks of a subtree."""
    store = at(ctx, namespace)
    paths, seen = outline(store), Counter[str]()
    ranks: dict[Path, int] = {}  # of each block among those of its kind
    for path in paths:
        if isinstance(block := path[-1], BlockId):
            seen[block.kind] += 1
            ranks[path] = seen[block.kind]
    examples = sorted(ranks, key=ranks.__getitem__)[:_BLOCKS_SHOWN]
    documents = store.count(deep=True, blocks=True)
    return Overview(documents, len(paths) - len(ranks), len(ranks), examples)


def outline(store: CruxStore) -> list[Path]:
    """Every path that leads to a document, as far as its first block."""
    found: dict[Path, None] = {}
    for path in store.namespaces(blocks=True):
        for depth, segment in enumerate(path, 1):
            found[path[:depth]] = None
            if isinstance(segment, BlockId):
                break
    return list(found)


def _name(segment: Segment) -> str:
    return segment if isinstance(segment, str) else f"{segment.kind} {segment.id}"


def _order(segment: Segment) -> tuple[bool, str]:
    """Blocks first, so that thousands of namespaces do not hide them."""
    return isinstance(segment, str), _name(segment)
