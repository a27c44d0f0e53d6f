"""Blocks: components built on the public store, to compose into an agent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crux.blocks.block import Block as Block
    from crux.blocks.context import Context as Context
    from crux.blocks.context import Focus as Focus
    from crux.blocks.context import Item as Item
    from crux.blocks.context import Section as Section
    from crux.blocks.tools import Tool as Tool
    from crux.blocks.tools import tool as tool

# Loaded on first use, so that a program pays only for the blocks that it has.
_MODULES = {
    "block": "Block",
    "context": "Context Focus Item Section",
    "tools": "Tool tool",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = sorted(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'crux.blocks' has no attribute {name!r}")
        return getattr(import_module(f"crux.blocks.{_HOMES[name]}"), name)
