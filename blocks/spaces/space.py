"""One space, as a principal sees it."""

import builtins
from collections.abc import Callable
from typing import Any, Self, TypeVar, overload

import msgspec

from crux import CruxStore, Watch
from crux.blocks import checks
from crux.blocks.blackboard import Blackboard
from crux.blocks.context import Focus
from crux.blocks.memory.capture import Capture
from crux.blocks.spaces import audiences, briefing, gate, space_tools
from crux.blocks.spaces.administration import Administration
from crux.blocks.spaces.audiences import NARROWEST_FIRST, Visibility
from crux.blocks.spaces.briefing import Briefed, Offer
from crux.blocks.spaces.chains import Chains
from crux.blocks.spaces.evolution import Evolution
from crux.blocks.spaces.layout import SPACE
from crux.blocks.spaces.ledger import STORE
from crux.blocks.spaces.notes import Notes
from crux.blocks.spaces.operations import operation
from crux.blocks.spaces.principal import Principal
from crux.blocks.spaces.records import Note
from crux.blocks.spaces.relations import Relations
from crux.blocks.spaces.sessions import DEFAULT, Sessions
from crux.blocks.tasks.tasks import Tasks
from crux.blocks.tools import Tool
from crux.blocks.workspace import Workspace
from crux.twins import threaded

R = TypeVar("R")


class Space(Notes, Relations, Sessions, Evolution, Chains, Administration, Briefed):
    """Get one from `Spaces`. That does no I/O: the first write makes the space."""

    kind = "space"

    def __repr__(self) -> str:
        return f"<Space {self.id!r} of {self.principal.tenant!r}>"

    @property
    def name(self) -> str:
        return self.id

    def store(self, visibility: Visibility | None = None, *, pool: bool = False) -> CruxStore:
        """A namespace inside a boundary, for any block. It is erased with its user or its space."""
        if visibility is not None:
            checks.one_of(visibility, "visibility", NARROWEST_FIRST)
        audience, caller = audiences.audience_for(self.principal, visibility, pool), self._caller
        store = caller.tenant.namespace(SPACE, self.id, *audience.path, STORE)
        if not caller.served:
            return gate.guarded(store, caller.root, self.principal)
        key, who = msgspec.convert(caller.root.principal, Principal), self.principal
        if (key.agent, key.permissions, key.spaces) == (who.agent, who.permissions, who.spaces):
            return store
        # A store's requests name no principal, so the server holds them only to the key's rights.
        return store.guarded(lambda _, asked: self.check_store(writing=asked.mutates, pool=pool))

    @operation("query")
    def check_store(self, *, writing: bool = False, pool: bool = False) -> None:
        """Raise unless the caller may read the space's blocks, or with `writing` change them."""
        self._visit().check_store(writing, pool)

    acheck_store = threaded(check_store)

    def blackboard(self, visibility: Visibility | None = None, **options: Any) -> Blackboard[Any]:
        """A blackboard in `store(visibility)`, which the caller signs."""
        return Blackboard(self.store(visibility), agent=self._signature, **options)

    def tasks(self, visibility: Visibility | None = None, **options: Any) -> Tasks:
        return Tasks(self.store(visibility), worker=self._signature or "agent", **options)

    def workspace(self, visibility: Visibility | None = None, **options: Any) -> Workspace:
        return Workspace(self.store(visibility), author=self._signature, **options)

    @overload
    def watch(self) -> Watch[builtins.list[Note]]: ...

    @overload
    def watch(self, function: Callable[[Self], R]) -> Watch[R]: ...

    def watch(self, function: Callable[[Self], Any] | None = None) -> Watch[Any]:
        """Keep `list()` current, or else `function(space)`, which may make any of its reads."""
        read = function or type(self).list
        return self._live(lambda tx: read(self.within(tx)))

    def take(self, capture: Capture) -> None:
        by_conversation: dict[str, list[Any]] = {}
        for turn in capture.turns:
            by_conversation.setdefault(turn.conversation or DEFAULT, []).append(
                msgspec.to_builtins(turn)
            )
        for conversation, messages in by_conversation.items():
            kept = self.remember(messages, conversation=conversation)
            capture.facts += kept.facts
            capture.errors += kept.errors

    def all_tools(self) -> builtins.list[Tool]:
        return space_tools.tools(self)

    @property
    def _signature(self) -> str | None:
        return self.principal.agent or self.principal.user

    def _offers(self, focus: Focus) -> builtins.list[Offer]:
        visits = [self._visit()]
        return briefing.of_rules(self._caller, visits) + briefing.of_spaces(
            self._caller, visits, focus
        )
