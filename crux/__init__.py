"""Crux: a reactive document store for AI agents. Start with `crux.open`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crux.documents import Blob, Change, Doc, Index, Page, Usage
from crux.embedding.embedder import Embedder
from crux.embedding.openai import OpenAIEmbedder
from crux.errors import (
    Closed,
    Conflict,
    Corrupt,
    CruxError,
    EmbedderFailed,
    FunctionFailed,
    Incompatible,
    InvalidInput,
    LimitExceeded,
    ModelFailed,
    NoEmbedder,
    NotFound,
    OutcomeUnknown,
    PermissionDenied,
    ProtocolError,
    StorageError,
    Unauthenticated,
    Unavailable,
    UsageError,
    WrongEmbedder,
)
from crux.live.feed import Feed
from crux.live.pages import LivePages
from crux.live.watch import Watch
from crux.namespaces import BlockId
from crux.opening import aopen, open
from crux.search.hits import Explanation, Hit
from crux.store import CruxStore
from crux.writes import Delete, Patch, Set, Touch

if TYPE_CHECKING:
    from crux.transports.app import App, Context
    from crux.transports.devtools.console import console
    from crux.transports.keys import Key, Keys
    from crux.transports.server.asgi import Server
else:
    # The server's names, loaded on first use: they bring pydantic and Starlette with them.
    _LAZY = {"App": "app", "Context": "app", "Key": "keys", "Keys": "keys", "Server": "server.asgi"}
    _LAZY["console"] = "devtools.console"

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'crux' has no attribute {name!r}")
        return getattr(import_module(f"crux.transports.{_LAZY[name]}"), name)


__all__ = [
    "App",
    "Blob",
    "BlockId",
    "Change",
    "Closed",
    "Conflict",
    "Context",
    "Corrupt",
    "CruxError",
    "CruxStore",
    "Delete",
    "Doc",
    "Embedder",
    "EmbedderFailed",
    "Explanation",
    "Feed",
    "FunctionFailed",
    "Hit",
    "Incompatible",
    "Index",
    "InvalidInput",
    "Key",
    "Keys",
    "LimitExceeded",
    "LivePages",
    "ModelFailed",
    "NoEmbedder",
    "NotFound",
    "OpenAIEmbedder",
    "OutcomeUnknown",
    "Page",
    "Patch",
    "PermissionDenied",
    "ProtocolError",
    "Server",
    "Set",
    "StorageError",
    "Touch",
    "Unauthenticated",
    "Unavailable",
    "Usage",
    "UsageError",
    "Watch",
    "WrongEmbedder",
    "aopen",
    "console",
    "open",
]
