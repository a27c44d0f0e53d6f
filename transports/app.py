"""Users' own named functions, which a server runs for its clients."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_type_hints

import pydantic

from crux import signatures
from crux.blocks.block import Block
from crux.blocks.memory.models import Model
from crux.blocks.spaces.principal import Principal
from crux.blocks.spaces.spaces import Spaces
from crux.errors import PermissionDenied, UsageError, shown
from crux.store import CruxStore
from crux.transports.keys import Key

F = TypeVar("F", bound=Callable[..., Any])
Kind = Literal["query", "mutation", "action"]
Declared = dict[tuple[str, str], tuple[type[Block[Any]], dict[str, Any]]]  # by kind and id


@dataclass(frozen=True, slots=True)
class Context:
    """A named function's first argument.

    `store` is a transaction in a query or mutation, and the store itself in an action. If the
    caller's key lists namespaces, it reaches only those; else if the key has a tenant, it is the
    namespace ("tenant", name).
    """

    store: CruxStore
    principal: Key
    _root: CruxStore
    _model: Model | None

    def spaces(self, acting_as: Principal | None = None) -> Spaces:
        """The caller's spaces, with its key's rights. An admin key must say whom to act as."""
        if own := self.principal.acts_as:
            return Spaces.for_key(self._root, own.acting(acting_as), self._model)
        if not (self.principal.admin and acting_as):
            raise PermissionDenied(
                "spaces take a key with a tenant, a token that lists spaces, "
                "or an admin key and a principal"
            )
        return Spaces(self._root, acting_as, model=self._model)


class App:
    """A set of named functions. Each takes a Context, then arguments that its annotations check."""

    def __init__(self) -> None:
        self.functions: dict[str, NamedFunction] = {}
        self.blocks: Declared = {}

    def query(self, function: F) -> F:
        """Reads from one snapshot. Clients call it, or subscribe to it."""
        return self.add(function, "query")

    def mutation(self, function: F) -> F:
        """One transaction. It may run again, so it must have no other effects."""
        return self.add(function, "mutation")

    def action(self, function: F) -> F:
        """Anything else, such as calling a model. It may be async, and is never run twice."""
        return self.add(function, "action")

    def block(self, block: type[Block[Any]], /, *, id: str = "default", **options: Any) -> None:
        """Say how blocks of this kind and id are made, in any namespace: with a `schema`, say.

        The server makes them the same way for its clients, and only then lets a token write.
        """
        if not (isinstance(block, type) and issubclass(block, Block)):
            raise UsageError(f"app.block takes a class, such as Blackboard, not {shown(block)}")
        if (block.kind, id) in self.blocks:
            raise UsageError(f"this app already declares the {block.kind} {shown(id)}")
        self.blocks[block.kind, id] = block, options

    def add(self, function: F, kind: Kind, name: str | None = None) -> F:
        name = name or function.__name__
        if name in self.functions:
            raise UsageError(f"this app already has a function named {name}")
        self.functions[name] = NamedFunction(name, kind, function)
        return function


class NamedFunction:
    defers = False  # whether a query that is called once runs outside a snapshot, to keep books

    def __init__(self, name: str, kind: Kind, function: Callable[..., Any]) -> None:
        self.name = name
        self.kind = kind
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function)
        if self.is_async and kind != "action":
            raise UsageError(
                f"the {kind} {name} may run again, so it cannot be async; use an action"
            )
        parameters = signatures.parameters_of(function)
        if not parameters or not signatures.all_named(parameters[1:]):
            raise UsageError(f"{name} must take ctx first, and then only named arguments")
        self._model: type[pydantic.BaseModel] | None = None

    @property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.function, include_extras=True)

    @property
    def model(self) -> type[pydantic.BaseModel]:
        """Built when the server starts, by when every type that the annotations name exists."""
        if self._model is None:
            self._model = signatures.model_of(self.name, self.function, skip=1)
        return self._model

    def arguments(self, encoded: bytes) -> dict[str, Any]:
        return signatures.arguments_in(encoded, self.model, self.name)
