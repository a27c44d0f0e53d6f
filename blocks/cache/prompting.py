"""What a model is shown of a cache, and may do with it."""

from typing import TYPE_CHECKING, Any

import msgspec

from crux.blocks.cache.results import CacheHit
from crux.blocks.context import Item, Section
from crux.blocks.tools import Tool, tool

if TYPE_CHECKING:
    from crux.blocks.cache.semantic_cache import SemanticCache


def section(name: str, hit: CacheHit) -> Section:
    answer = hit.answer if isinstance(hit.answer, str) else msgspec.json.encode(hit.answer).decode()
    return Section(name, [Item(f"Asked before: {hit.prompt}\nAnswer: {answer}", hit)])


def tools(cache: "SemanticCache") -> list[Tool]:
    def cache_lookup(question: str) -> dict[str, Any]:
        """Look for an earlier answer to a question, before working one out."""
        hit = cache.get(question)
        return {"found": True, "answer": hit.answer} if hit else {"found": False}

    def cache_store(question: str, answer: str) -> dict[str, bool]:
        """Keep the answer to a question that stands on its own, for when it is asked again."""
        return {"stored": cache.put(question, answer)}

    def cache_forget(question: str) -> dict[str, int]:
        """Remove the cached answers to a question, because they are wrong or out of date."""
        return {"removed": cache.invalidate(question)}

    return [tool(cache_lookup), tool(cache_store, "write"), tool(cache_forget, "destroy")]
