"""A principal in a space: what it may see and do there."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from crux import Conflict, CruxStore, Doc, InvalidInput, LimitExceeded, NotFound, PermissionDenied
from crux.blocks import checks
from crux.blocks.memory.decay import Decay
from crux.blocks.spaces import audiences
from crux.blocks.spaces.audiences import EVERYONE, Audience, Visibility
from crux.blocks.spaces.feed import emit
from crux.blocks.spaces.layout import ATTACHED, ENTERED, SIZES, SPACE, SPACES
from crux.blocks.spaces.operations import Caller
from crux.blocks.spaces.principal import ANY, HOME
from crux.blocks.spaces.records import SpaceInfo
from crux.errors import shown

_ENVELOPE_BYTES = 200  # at most, of each document

RAISED = "raised"


class Held(NamedTuple):
    """A note's document, and where it is."""

    doc: Doc
    audience: Audience


def checked_name(name: object) -> str:
    if checks.label(name, "a space's name") in (ANY, HOME):
        raise InvalidInput(f"a space cannot be called {shown(name)}")
    return str(name)


class Visit:
    """A space that the principal may not see looks just like one that does not exist."""

    def __init__(self, caller: Caller, name: str, stored: Doc | bool | None = False) -> None:
        self.caller, self.principal, self.name = caller, caller.principal, name
        doc = caller.tenant.namespace(SPACES).get(name) if isinstance(stored, bool) else stored
        self._stored: dict[str, Any] | None = doc.value if doc else None
        self.mode = self.principal.access(name, self._stored)
        self.deleting = doc is not None and doc.value["state"] == "deleting"
        self.record = None if self.mode == "none" or self.deleting else self._stored
        who = self.principal
        # The first would hold if the space existed, and the second are those that can have notes.
        self.sees = (
            () if self.mode == "none" else audiences.seen_by(who.user, who.agent, who.application)
        )
        self.audiences = self.sees if self.record else ()

    @property
    def is_active(self) -> bool:
        return bool(self.record and self.record["state"] == "active")

    @property
    def limit(self) -> int | None:
        return self.record["limit"] if self.record else None

    @cached_property
    def store(self) -> CruxStore:
        return self.caller.tenant.namespace(SPACE, self.name)

    @cached_property
    def now(self) -> datetime:
        return self.caller.root.now()

    @cached_property
    def info(self) -> SpaceInfo:
        if self.record is None:
            raise NotFound(f"there is no space {shown(self.name)}")
        return msgspec.convert(self.record, SpaceInfo)

    @cached_property
    def decay(self) -> Decay | None:
        return self.info.decay if self.record and self.record["decay"] else None

    def at(self, audience: Audience, *below: str) -> CruxStore:
        return self.store.namespace(*audience.path, *below)

    def reached(self) -> Iterator[Audience]:
        """The audiences that administration covers: all for an operator, else those it sees."""
        if self.record and self.principal.is_operator:
            found = (audiences.audience_at(path) for path in self.store.namespaces(blocks=True))
            return iter(dict.fromkeys(filter(None, found)))
        return iter(self.audiences)

    def find(self, id: str, *, faded: bool = False) -> Held | None:
        for audience in self.audiences:
            if doc := self.at(audience).get(id):
                return Held(doc, audience) if faded or self.strength(doc) is not None else None
        return None

    def need(self, id: str) -> Held:
        if held := self.find(id):
            return held
        raise NotFound(f"there is no note {shown(id)} in the space {shown(self.name)}")

    def strength(self, doc: Doc) -> float | None:
        """None once it has faded."""
        if (decay := self.decay) is None:
            return 1.0
        return strength if (strength := decay.strength(doc, self.now)) >= decay.floor else None

    def owns(self, note: dict[str, Any]) -> bool:
        """A note is its user's, or without one its agent's."""
        who = self.principal
        return bool(note["user"] == who.user and (who.user or note["agent"] == who.agent))

    def check_change(self, note: dict[str, Any]) -> None:
        """Another's note takes `curate`. A user may change what any agent wrote for them."""
        who = self.principal
        person = who.user is not None and who.agent is None
        own = self.owns(note) and (person or note["agent"] == who.agent)
        own |= note["visibility"] == "private"  # such as a message that it was sent
        if not (own or (person and self.info.kind == "wiki")):
            who.need("curate")

    def check_writable(self, *, archived_too: bool = False) -> None:
        if self.mode != "write":
            raise PermissionDenied(
                f"this caller may not write in a space called {shown(self.name)}"
            )
        if self.deleting or not archived_too:
            self.check_active()

    def check_store(self, writing: bool, pool: bool) -> None:
        """Whether it may use what `space.store()` gives."""
        self.principal.need("read")  # a patch, too, gives back what was there
        if self.mode == "none":
            raise PermissionDenied(f"this caller does not reach a space called {shown(self.name)}")
        if writing:
            self.principal.need("write")
            self.check_writable()
            self.audience(None, pool)
        elif self.deleting:
            self.check_active()

    def check_active(self) -> None:
        if self.deleting:
            raise Conflict(
                f"the space {shown(self.name)} is being deleted; delete it again to finish"
            )
        if self._stored and self._stored["state"] == "archived":
            raise PermissionDenied(f"the space {shown(self.name)} is archived, and read-only")

    def for_writing(self) -> "Visit":
        """The same visit, to a space that exists: the first write makes it."""
        self.check_writable()
        if self.record:
            return self
        agent = self.principal.agent
        self.save(
            SpaceInfo(
                name=self.name, participants={agent: "write"} if agent else {}, created_at=self.now
            )
        )
        self.emit("space.created", user=None, agent=None, users=[])  # its first user is no news
        return Visit(self.caller, self.name)

    def audience(self, visibility: Visibility | None, pool: bool) -> Audience:
        """Where a write goes. Leaving one's application is sharing."""
        if pool and self.principal.application:
            self.principal.need("share")
        return audiences.audience_for(self.principal, visibility, pool)

    def enter(self, audience: Audience) -> None:
        """Note that a user has stored something here. Their erasure must come to this space even
        if it has all gone since, for the log and the blobs' grace period outlast a document.
        """
        if audience.user:
            entered = self.caller.tenant.namespace(ENTERED, audience.user)
            if entered.get(self.name) is None:
                entered.set(self.name, {})

    def save(self, info: SpaceInfo) -> None:
        tenant, before = self.caller.tenant, self._stored["participants"] if self._stored else {}
        tenant.namespace(SPACES).set(self.name, msgspec.to_builtins(info) | {RAISED: self.raised})
        for agent, mode in info.participants.items():
            if mode != before.get(agent):
                attached = tenant.namespace(ATTACHED, agent)
                attached.delete(self.name) if mode == "none" else attached.set(self.name, {})

    @property
    def raised(self) -> bool:
        """Whether importance or feedback has ever lifted a note here above its match."""
        return bool(self._stored and self._stored.get(RAISED))

    def note_raised(self) -> None:
        if not self.raised:
            self.caller.tenant.namespace(SPACES).patch(self.name, {RAISED: True})

    def emit(self, type: str, audience: Audience = EVERYONE, **details: Any) -> None:
        emit(self.caller, type, audience, space=self.name, **details)

    def charge(self, size: int, documents: int = 1) -> None:
        """Count bytes that are about to be written against the space's limit, if it has one.

        Deletions and expiries are not counted as they happen, but by a recount near the limit.
        """
        if (limit := self.limit) is None:
            return
        sizes, size = self.caller.tenant.namespace(SIZES), size + documents * _ENVELOPE_BYTES
        known = sizes.get(self.name)
        if (used := known.value["bytes"] if known else limit) + size > limit:
            used = self.store.usage().bytes
        if used + size > limit:
            raise LimitExceeded(f"the space {shown(self.name)} is at its limit of {limit:,} bytes")
        sizes.set(self.name, {"bytes": used + size})
