"""What a page needs of blocks, as named functions. So no client has to know how a block works."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec import Struct

from crux import limits
from crux.blocks import checks
from crux.blocks.blackboard import Authorship, Blackboard
from crux.blocks.memory.episodes.block import Episodes
from crux.blocks.memory.episodes.records import Episode
from crux.blocks.memory.state import WorkingState
from crux.blocks.spaces.principal import ANY
from crux.blocks.streams import chunks
from crux.blocks.streams.stream import Stream
from crux.blocks.tasks.records import State, Task, TaskCounts
from crux.blocks.tasks.tasks import Tasks
from crux.errors import InvalidInput, NotFound, PermissionDenied, shown
from crux.namespaces import Path
from crux.transports.app import Context, Declared, Kind
from crux.transports.rights import Key, Token

F = TypeVar("F", bound=Callable[..., Any])
Fields = dict[str, Any]

_FUNCTIONS: dict[str, tuple[Kind, Callable[..., Any]]] = {}
# Parameters that the server fills in: with the first of these that the caller acts as, or its name.
_SIGNERS = {"caller": ("agent", "user"), "speaker": ("user", "agent")}


class BlockFunction:
    """It takes the `namespace` that a block is in, the `block`'s id, and its own arguments."""

    is_async = defers = False

    def __init__(self, name: str, declared: Declared) -> None:
        self.name = name
        self.kind, self.method = _FUNCTIONS[name]
        self._declared = declared
        self._hints = get_type_hints(self.method)
        self._block = self._hints["block"]
        self.returns = self._hints["return"]

    @cached_property
    def parameters(self) -> Any:
        fields: list[Any] = [("namespace", Path, ()), ("block", str, "default")]
        for name, each in inspect.signature(self.method).parameters.items():
            if name != "block" and name not in _SIGNERS:
                default = msgspec.NODEFAULT if each.default is each.empty else each.default
                fields.append((name, self._hints[name], default))
        return msgspec.defstruct(self.name, fields, kw_only=True, forbid_unknown_fields=True)

    def arguments(self, encoded: bytes) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(msgspec.json.decode(encoded, type=self.parameters))
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"bad arguments to {self.name}: {error}") from None

    def function(self, ctx: Context, /, namespace: Path, block: str, **arguments: Any) -> Any:
        kind, options = self._declared.get((self._block.kind, block), (self._block, None))
        if options is None and self.kind != "query" and isinstance(ctx.principal, Token):
            # Its schema and TTL are in the program that owns it, and a write would pass them by.
            raise PermissionDenied(
                "a token writes only to a block that the server's app declares, as with "
                f"app.block({kind.__name__}, id={shown(block)})"
            )
        for name in _SIGNERS.keys() & self._hints.keys():
            arguments[name] = _signature(ctx.principal, _SIGNERS[name])
        place = ctx.store.namespace(*namespace)
        return self.method(kind(place, id=block, **options or {}), **arguments)


def functions(declared: Declared) -> dict[str, BlockFunction]:
    return {name: BlockFunction(name, declared) for name in _FUNCTIONS}


def _offered(name: str, kind: Kind = "mutation") -> Callable[[F], F]:
    def offer(function: F) -> F:
        _FUNCTIONS[name] = kind, function
        return function

    return offer


def _signature(key: Key, roles: tuple[str, str]) -> str:
    bound = next(filter(None, (getattr(key.gated_as, role, None) for role in roles)), ANY)
    return key.name if bound == ANY else bound


def _value_of(block: Blackboard[Any] | WorkingState[Any]) -> Any:
    try:
        return block.get()
    except NotFound:  # its required fields are yet to be written
        return None


# Lists go under `docs`, where a subscription sends them as edits.


class Board(Struct):
    value: Any
    authors: dict[str, Authorship]


class TaskList(Struct):
    docs: list[Task]
    counts: TaskCounts
    more: bool


class Turns(Struct):
    docs: list[Episode]
    more: bool


class Tail(Struct):
    """`text` goes on from the offset that was asked for or, if `restarted`, from the start."""

    text: str
    restarted: bool
    offset: int
    take: str
    state: chunks.State
    error: str | None


@_offered("blackboard.get", "query")
def _board(block: Blackboard) -> Board:
    """Read a blackboard, and who last wrote each field."""
    return Board(_value_of(block), block.authors())


@_offered("blackboard.patch")
def _patch_board(block: Blackboard, caller: str, fields: Fields) -> None:
    """Replace these fields."""
    block.by(caller).patch(fields)


@_offered("blackboard.append")
def _append(block: Blackboard, caller: str, field: str, items: list[Any]) -> int:
    """Add to the end of a list, and give its new length."""
    return block.by(caller).append(field, *items)


@_offered("blackboard.increment")
def _increment(block: Blackboard, caller: str, field: str, by: int | float = 1) -> Any:
    """Add to a number, and give the sum."""
    return block.by(caller).increment(field, by)


@_offered("blackboard.compare_and_set")
def _swap(block: Blackboard, caller: str, field: str, expected: Any, value: Any) -> bool:
    """Write a field only if it holds what is expected, and say whether it did."""
    return block.by(caller).compare_and_set(field, expected, value)


@_offered("state.get", "query")
def _state(block: WorkingState) -> Any:
    """Read a working state."""
    return _value_of(block)


@_offered("state.set")
def _set_state(block: WorkingState, value: Fields) -> Any:
    """Replace the whole state."""
    return block.set(value)


@_offered("state.patch")
def _patch_state(block: WorkingState, fields: Fields) -> Any:
    """Replace these fields, and keep the rest."""
    return block.patch(fields)


@_offered("tasks.list", "query")
def _tasks(
    block: Tasks, state: State | None = None, assignee: str | None = None, limit: int = 100
) -> TaskList:
    """Read the counts and the first tasks: `limit` of each state, or of the one that is named."""
    counts, limit = block.counts(), min(limit, limits.PAGE)
    states: list[Any] = [
        s for s, n in msgspec.structs.asdict(counts).items() if n and s != "blocked"
    ]
    pages = [block.list(s, assignee=assignee, limit=limit) for s in ([state] if state else states)]
    tasks = sorted((task for page in pages for task in page), key=lambda task: task.number)
    return TaskList(tasks, counts, any(page.cursor for page in pages))


@_offered("tasks.add")
def _add(block: Tasks, task: Fields) -> Task:
    """Add a task, which holds the arguments of `Tasks.add`."""
    return block.add_many([task])[0]


@_offered("tasks.update")
def _update(
    block: Tasks,
    id: str,
    title: str | None = None,
    description: str | None = None,
    data: Fields | None = None,
    depends_on: list[str] | None = None,
    priority: int | None = None,
) -> Task:
    """Replace the fields that are given."""
    texts: Any = {"title": title, "description": description}
    return block.update(id, **texts, data=data, depends_on=depends_on, priority=priority)


@_offered("tasks.assign")
def _assign(block: Tasks, id: str, assignee: str | None) -> Task:
    """Reserve a task for one worker, or with null for any."""
    return block.assign(id, assignee)


@_offered("tasks.skip")
def _skip(block: Tasks, id: str, reason: str | None = None) -> Task:
    """Do without a task. Those that depend on it go ahead."""
    return block.skip(id, reason)


@_offered("tasks.cancel")
def _cancel(block: Tasks, id: str, reason: str | None = None) -> Task:
    """Call a task off. Those that depend on it stay blocked."""
    return block.cancel(id, reason)


@_offered("tasks.reopen")
def _reopen(block: Tasks, caller: str, id: str, comment: str) -> Task:
    """Make a finished task pending, and say why."""
    return block.reopen(id, comment, reviewer=caller)


@_offered("tasks.delete")
def _delete(block: Tasks, id: str) -> bool:
    """Delete a task that none depends on, and say whether there was one."""
    return block.delete(id)


@_offered("episodes.recent", "query")
def _recent(block: Episodes, conversation: str, limit: int = 50) -> Turns:
    """Read the last turns of a conversation, oldest first."""
    limit = min(checks.whole(limit, "limit"), limits.PAGE)
    turns = block.recent(conversation, limit=limit + 1)
    return Turns(turns[-limit:], len(turns) > limit)


@_offered("episodes.say")
def _say(block: Episodes, speaker: str, conversation: str, content: str) -> Episode:
    """Add a turn as the caller, whose role is "user": a page cannot speak for the assistant."""
    return block.record(content, speaker=speaker, role="user", conversation=conversation)


@_offered("stream.read", "query")
def _tail(block: Stream, offset: int = 0, take: str = "") -> Tail:
    """Read a stream after the `offset` and `take` of an earlier result."""
    status = block.status()
    restarted = take != status.take  # it has been cleared or begun since
    output = block.read(0 if restarted else offset)
    return Tail(output.text, restarted, output.offset, status.take, output.state, output.error)
