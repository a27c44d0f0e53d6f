"""A client's place in a space: whom it acts as, and the blocks and tools that it has."""

from functools import cached_property
from typing import Any

from crux import CruxStore
from crux.blocks import Principal, Space, Spaces, Tool
from crux.transports.mcp.settings import Settings


class Seat:
    def __init__(
        self, store: CruxStore, key: Principal, settings: Settings, client: str | None
    ) -> None:
        self.settings = settings
        self.space = Spaces(store, settings.principal(key, client))[settings.space_of(key)]

    @property
    def may_read(self) -> bool:
        return "read" in self.space.principal.permissions

    def block(self, name: str, space: Space) -> Any:
        """`space` is this seat's, or the same within a watch."""
        return getattr(space, name)("space" if self.settings.shared else None)

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """Those that destroy are among them: a host asks its user, going by their annotations."""
        tools = self.space.all_tools()
        writes = "write" in self.space.principal.permissions
        for name in self.settings.block_names if self.may_read else ():
            tools += self.block(name, self.space).tools(write=writes, destroy=True)
        return {tool.name: tool for tool in tools}
