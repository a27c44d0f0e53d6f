"""Tools, memory, conversations and files for Pydantic AI. They need the extra `pydantic-ai`."""

from crux.transports.frameworks.pydantic_ai.conversations import CruxConversationStore
from crux.transports.frameworks.pydantic_ai.memory import CruxMemory, CruxToolset
from crux.transports.frameworks.pydantic_ai.workspace import CruxWorkspace, CruxWorkspaceBackend

__all__ = [
    "CruxConversationStore",
    "CruxMemory",
    "CruxToolset",
    "CruxWorkspace",
    "CruxWorkspaceBackend",
]
