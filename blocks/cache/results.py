"""What a cache's methods return."""

from datetime import datetime
from typing import Any

from msgspec import Struct


class CacheHit(Struct, frozen=True):
    """`prompt` is the one that was cached, and `score` its cosine with the one that was asked."""

    answer: Any
    prompt: str
    exact: bool
    score: float
    created_at: datetime
    expires_at: datetime | None


class CacheEntry(Struct, frozen=True):
    prompt: str
    answer: Any
    model: str | None
    version: str | int | None
    tags: list[str]
    hits: int
    created_at: datetime
    expires_at: datetime | None


class CacheStats(Struct, frozen=True):
    """Of all users together. `size` is the entries that are there now; the rest are totals."""

    size: int
    hits: int
    exact_hits: int
    similar_hits: int
    misses: int
    hit_rate: float
    evicted: int
    expired: int
