"""What a client is set up with: the options of `crux mcp`, or the query of its URL."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import msgspec
from msgspec import Meta, Struct

from crux.blocks import checks
from crux.blocks.spaces.principal import ANY, PERMISSIONS, Principal
from crux.blocks.spaces.visit import checked_name
from crux.errors import InvalidInput, shown

BLOCKS = "blackboard", "tasks", "workspace"
PERSONAL = "personal"

_NAMELESS = "assistant"
_NAME_CHARACTERS = 60  # within a label's bytes, in any script


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """`blocks` is names with commas between. They are the user's own, unless `shared`."""

    space: str | None = None
    user: str | None = None
    agent: str | None = None
    application: str | None = None
    blocks: str = ""
    shared: bool = False
    read_only: bool = False
    max_tokens: Annotated[int, Meta(ge=1_000, le=1_000_000)] = 8_000

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        try:
            settings = msgspec.convert(given, cls, strict=False)
        except msgspec.ValidationError as error:
            known = ", ".join(cls.__struct_fields__)
            raise InvalidInput(f"bad setting: {error!s:.200}; the settings are {known}") from None
        for field in "space", "user", "agent", "application":
            if (name := getattr(settings, field)) is not None:
                checks.label(name, field)
        for name in settings.block_names:
            checks.one_of(name, "a block", BLOCKS)
        return settings

    @property
    def block_names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, self.blocks.split(",")))))

    def check(self, key: Principal) -> None:
        self.principal(key, None)
        self.space_of(key)

    def principal(self, key: Principal, client: str | None) -> Principal:
        """The key's. A client's name for itself counts only if the key may be any agent."""
        for field in "user", "application":
            # Acting as nobody would put what is written where all of them see it.
            if getattr(key, field) == ANY and getattr(self, field) is None:
                raise InvalidInput(f"this key may act as any {field}, so set {field} to say which")
        agent = self.agent
        if agent is None and key.may_be("agent", ANY):
            legible = "".join(c if c.isprintable() and c != ANY else " " for c in client or "")
            agent = " ".join(legible.split())[:_NAME_CHARACTERS] or _NAMELESS
        permissions = ("read",) if self.read_only else PERMISSIONS
        return key.acting(Principal(key.tenant, self.user, agent, self.application, permissions))

    def space_of(self, key: Principal) -> str:
        if self.space is not None:
            return checked_name(self.space)
        if ANY in key.spaces:
            return PERSONAL
        if len(key.spaces) == 1:
            return key.spaces[0]
        listed = shown(list(key.spaces)) if key.spaces else "the spaces that its agent is in"
        raise InvalidInput(f"this key reaches {listed}, so set space to say which")
