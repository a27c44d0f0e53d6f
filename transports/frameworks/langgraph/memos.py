"""Dicts of what is cheaper to keep than to find again, within a bound."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def remember(memo: dict[K, V], key: K, value: V, most: int) -> V:
    """A full memo starts over, which is safe among threads without a lock."""
    if len(memo) >= most and key not in memo:
        memo.clear()
    memo[key] = value
    return value
