"""A cache of a model's answers, found by the prompt or by a rewording of it."""

from crux.blocks.cache.results import CacheEntry, CacheHit, CacheStats
from crux.blocks.cache.semantic_cache import SemanticCache

__all__ = ["CacheEntry", "CacheHit", "CacheStats", "SemanticCache"]
