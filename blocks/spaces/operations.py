"""An operation is written once. It runs here for a principal, or on a server for a space key."""

import inspect
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, ClassVar, Literal, Self, TypeVar, cast, get_origin, get_type_hints

import msgspec

from crux import CruxStore, InvalidInput, Watch
from crux.blocks.listings import Listing
from crux.blocks.memory.models import Model
from crux.blocks.spaces.layout import home_of
from crux.blocks.spaces.principal import Permission, Principal
from crux.values import decode_object, encode_object

R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# A "query" has one snapshot, and a "mutation" is one transaction. A "read" has neither, so that it
# can defer its bookkeeping. Queries and reads can be subscribed to. An "action" is anything else.
Kind = Literal["query", "read", "mutation", "action"]


@dataclass(frozen=True)
class Caller:
    """A space key's caller is `served` in its client, and `keyed` on the server."""

    root: CruxStore
    principal: Principal
    model: Model | None = None
    served: bool = False
    keyed: bool = False

    @cached_property
    def tenant(self) -> CruxStore:
        return home_of(self.root, self.principal.tenant)

    def within(self, tx: CruxStore) -> "Caller":
        # A `tx` of `space.store()` would lend its guard, which lets nothing else be reached.
        root = self.root if tx.path == self.root.path else self.root.guarded(lambda *_: None)
        return Caller(root.within(tx), self.principal, self.model, self.served, self.keyed)


class Part:
    """Something with operations. Over the wire, each is called by `prefix` and its own name."""

    prefix: ClassVar[str]

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    @property
    def principal(self) -> Principal:
        return self._caller.principal

    def within(self, tx: CruxStore) -> Self:
        """The same, as part of a transaction or a watch."""
        joined = copy(self)
        joined._caller = self._caller.within(tx)
        return joined

    def _live(self, read: Callable[[CruxStore], R]) -> Watch[R]:
        return self._caller.root.watch(read)

    def _address(self) -> dict[str, Any]:
        """What a server needs, besides the arguments, to make this object."""
        return {"principal": self.principal}


class Operation:
    def __init__(self, method: Callable[..., Any], kind: Kind, needs: Iterable[Permission]) -> None:
        self.method = method
        self.kind = kind
        self.needs = needs
        self.parameters = list(inspect.signature(method).parameters.values())[1:]
        self._positional = [p.name for p in self.parameters if p.kind is not p.KEYWORD_ONLY]

    @cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.method, localns={"list": list}, include_extras=True)

    @cached_property
    def fields(self) -> list[Any]:
        """The parameters, as msgspec's `defstruct` takes them."""
        return [
            (p.name, self.hints[p.name], *([] if p.default is p.empty else [p.default]))
            for p in self.parameters
        ]

    @cached_property
    def returns(self) -> Any:
        """The type of the result as it is sent, where a listing needs a place for its cursor."""
        if get_origin(hint := self.hints["return"]) is not Listing:
            return hint
        [item] = hint.__args__
        fields = [("items", list[item]), ("cursor", str | None)]  # type: ignore[valid-type]
        return msgspec.defstruct(f"{getattr(item, '__name__', 'Item')}Listing", fields)

    @cached_property
    def _arguments(self) -> Any:
        name = self.method.__name__
        return msgspec.defstruct(name, self.fields, kw_only=True, forbid_unknown_fields=True)

    def checked(self, args: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        """The arguments that were given, as their annotations have them."""
        if len(args) > len(self._positional) or (
            args and named.keys() & self._positional[: len(args)]
        ):
            inspect.signature(self.method).bind(None, *args, **named)  # it raises the TypeError
        given = dict(zip(self._positional, args, strict=False)) | named
        for name, value in given.items():
            # Checked here, since on the way to a server, sets and bytes would become other things.
            if isinstance(value, dict) or name in ("value", "messages"):
                encoded = encode_object({name: value}, "argument", times=name != "metadata")
                given[name] = decode_object(encoded)[name]
        try:
            parsed = msgspec.convert(given, self._arguments)
            msgspec.json.encode(parsed)  # a lone surrogate is a str, and no text
        except (msgspec.ValidationError, UnicodeError) as error:
            raise InvalidInput(f"bad arguments to {self.method.__name__}: {error}") from None
        return {name: getattr(parsed, name) for name in given}

    def run(self, part: Part, arguments: dict[str, Any]) -> Any:
        caller = part._caller
        if caller.served:
            return self._ask(part, arguments)
        for permission in self.needs:
            caller.principal.need(permission)
        if self.kind in ("read", "action"):
            return self.method(part, **arguments)
        transact = caller.root.mutate if self.kind == "mutation" else caller.root.query
        return transact(lambda tx: self.method(part.within(tx), **arguments))

    def sendable(self, result: Any) -> Any:
        return (
            self.returns(result, result.cursor)
            if self.returns is not self.hints["return"]
            else result
        )

    def _ask(self, part: Part, arguments: dict[str, Any]) -> Any:
        name = f"{part.prefix}.{self.method.__name__}"
        sent = msgspec.to_builtins(part._address() | arguments)
        result = msgspec.convert(part._caller.root.call(name, **sent), self.returns)
        return (
            result if self.returns is self.hints["return"] else Listing(result.items, result.cursor)
        )


def operation(kind: Kind, *needs: Permission) -> Callable[[F], F]:
    """Marks a method of a Part. Its annotations check its arguments, and describe it over HTTP.

    One that gives back what was stored before needs "read", whatever else it needs.
    """

    def decorate(method: F) -> F:
        described = Operation(method, kind, needs)

        @wraps(method)
        def call(self: Part, /, *args: Any, **named: Any) -> Any:
            return described.run(self, described.checked(args, named))

        call.operation = described  # type: ignore[attr-defined]
        return cast(F, call)

    return decorate


def operations_of(kind: type[Part]) -> dict[str, Operation]:
    members = inspect.getmembers(kind, lambda member: hasattr(member, "operation"))
    named = ((name, member.operation) for name, member in members)
    # A twin copies its method's attributes.
    return {f"{kind.prefix}.{name}": op for name, op in named if name == op.method.__name__}
