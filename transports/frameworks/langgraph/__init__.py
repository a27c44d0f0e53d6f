"""LangGraph's store and checkpointer, on any Crux store. They need the extra `langgraph`."""

from crux.transports.frameworks.langgraph.saver import CruxSaver
from crux.transports.frameworks.langgraph.store import AsyncCruxLangGraphStore, CruxLangGraphStore

__all__ = ["AsyncCruxLangGraphStore", "CruxLangGraphStore", "CruxSaver"]
