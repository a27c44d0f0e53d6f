"""The kinds of array that indexes use, and a few things that they all do with them."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]

A = TypeVar("A", bound=NDArray[Any])

NONE: Ints = np.empty(0, np.intp)
# Scores are rounded to six places, so two that differ by less than this may turn out to tie.
SLACK = 4e-6


def with_room(array: A, length: int) -> A:
    """The array or, if it is shorter than `length`, a copy that has some to spare."""
    if length <= len(array):
        return array
    # Zeros that are never written to take no memory.
    grown = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown  # type: ignore[return-value]


def union(one: Ints, other: Ints) -> Ints:
    """As `np.union1d`, which is several times slower on short arrays."""
    both = np.concatenate((one, other, [-1]))
    both.sort()
    return both[1:][both[1:] != both[:-1]]  # type: ignore[no-any-return]


def kth_best(scores: Floats, count: int) -> float:
    """The score that `count` others reach, or minus infinity if there are too few."""
    if len(scores) < count:
        return -np.inf
    scores = scores.copy()
    scores.partition(len(scores) - count)
    return float(scores[len(scores) - count])
