"""What a server does for Spaces: it offers the operations as functions, and does the upkeep."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any

import msgspec

from crux.blocks.spaces import erasure
from crux.blocks.spaces.directory import Knowledge, Participants, Users
from crux.blocks.spaces.entries import Records, Values
from crux.blocks.spaces.operations import Operation, Part, operations_of
from crux.blocks.spaces.principal import Principal
from crux.blocks.spaces.rules import Rules
from crux.blocks.spaces.sender import WebhookSender
from crux.blocks.spaces.space import Space
from crux.blocks.spaces.spaces import Spaces
from crux.blocks.spaces.webhooks import Webhooks
from crux.errors import CruxError, InvalidInput
from crux.store import CruxStore
from crux.transports.app import Context, Kind

_PARTS: list[type[Part]] = [Space, Spaces, Rules, Webhooks]
_PARTS += [Knowledge, Users, Participants, Records, Values]


class SpaceFunction:
    """It takes the operation's arguments, the `space` if it has one, and whom to act as."""

    is_async = False

    def __init__(self, name: str, part: type[Part], operation: Operation) -> None:
        self.name = name
        self.kind: Kind = "query" if operation.kind == "read" else operation.kind
        self.defers = operation.kind == "read"
        self.operation = operation
        self._part = part

    @cached_property
    def parameters(self) -> Any:
        address: list[Any] = [("principal", dict[str, Any] | None, None)]
        address += [("space", str)] if self._part is Space else []
        fields = [*address, *self.operation.fields]
        return msgspec.defstruct(self.name, fields, kw_only=True, forbid_unknown_fields=True)

    def arguments(self, encoded: bytes) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(msgspec.json.decode(encoded, type=self.parameters))
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"bad arguments to {self.name}: {error}") from None

    def function(self, ctx: Context, /, principal: dict[str, Any] | None, **arguments: Any) -> Any:
        return self.run(ctx.spaces(_claimed(principal, ctx)), arguments)

    def run(self, spaces: Spaces, arguments: dict[str, Any]) -> Any:
        if self._part in (Spaces, Space):
            part: Part = spaces[arguments.pop("space")] if self._part is Space else spaces
        else:
            part = getattr(spaces, self._part.prefix.removeprefix("spaces."))
        return self.operation.sendable(self.operation.run(part, arguments))


def functions() -> dict[str, SpaceFunction]:
    found = ((part, *named) for part in _PARTS for named in operations_of(part).items())
    return {name: SpaceFunction(name, part, operation) for part, name, operation in found}


@asynccontextmanager
async def upkeep(store: CruxStore) -> AsyncIterator[None]:
    """A running server sends webhooks, and finishes the erasures that a crash cut short."""
    resuming = asyncio.create_task(asyncio.to_thread(_resume, store))
    sender = WebhookSender(store).__enter__()
    try:
        yield
    finally:
        await asyncio.gather(resuming, asyncio.to_thread(sender.__exit__))


def _resume(store: CruxStore) -> None:
    try:
        erasure.resume(store)
    except CruxError as error:
        logging.getLogger("crux.server").error("an erasure is still unfinished: %s", error)


def _claimed(principal: dict[str, Any] | None, ctx: Context) -> Principal | None:
    if principal is None:
        return None
    own = {"tenant": key.tenant} if (key := ctx.principal.acts_as) else {}
    try:
        return msgspec.convert(own | principal, Principal)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"bad principal: {error}") from None
