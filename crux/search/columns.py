"""One field of a namespace's documents, so that a filter is answered without reading them."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import reduce
from math import isqrt
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from crux.filters import Condition, Join
from crux.namespaces import past
from crux.ordering import MISSING, sort_bytes
from crux.search.arrays import Ints, Mask, with_room

_VALUE_BYTES = 200
_REMEMBERED = 8

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


class Column:
    """Each distinct value has a code. A condition is decided once for a code, not for each row."""

    def __init__(self) -> None:
        self._codes: Ints = np.zeros(0, np.int32)  # by row
        self._values = [b""]  # by code, as JSON; the first stands for a missing field
        self._code_of = {b"": 0}
        self._size = 0
        self._sorted: list[bytes] = []  # the sort bytes of the first so many values, in order
        self._order: Ints = np.zeros(0, np.intp)  # and their codes
        self._verdicts: WeakKeyDictionary[Condition, Mask] = WeakKeyDictionary()  # it may be large

    @property
    def nbytes(self) -> int:
        return self._codes.nbytes + _VALUE_BYTES * len(self._values) + 2 * self._size

    @property
    def wasteful(self) -> bool:
        return len(self._values) > 2 * len(self._codes) + 1000

    def put(self, rows: Ints, values: Sequence[Any]) -> None:
        codes = []
        for value in values:
            encoded = b"" if value is MISSING else _encode(value)
            if (code := self._code_of.setdefault(encoded, len(self._values))) == len(self._values):
                self._values.append(encoded)
                self._size += len(encoded)
            codes.append(code)
        self._codes = with_room(self._codes, int(rows.max()) + 1)
        self._codes[rows] = codes

    def passing(self, condition: Condition, rows: int) -> Mask:
        self._codes = with_room(self._codes, rows)
        verdicts = self._verdicts.pop(condition, None)
        if verdicts is None:
            verdicts = self._look_up(condition)
        if len(verdicts) < len(self._values):
            rest = [condition.test(self._value(c)) for c in range(len(verdicts), len(self._values))]
            verdicts = np.append(verdicts, rest)
        self._verdicts[condition] = verdicts
        if len(self._verdicts) > _REMEMBERED:
            self._verdicts.pop(next(iter(self._verdicts), condition), None)
        if len(passed := verdicts.nonzero()[0]) == 1:
            return self._codes[:rows] == int(passed[0])  # type: ignore[no-any-return]
        return verdicts.take(self._codes[:rows])

    def _look_up(self, condition: Condition) -> Mask:
        """The verdicts that sort bytes settle, for as many of the values as are sorted."""
        if condition.among is None and condition.within is None:
            return np.zeros(0, np.bool_)
        if (done := len(self._sorted)) + isqrt(done) < len(self._values):
            self._sorted += [sort_bytes(self._value(c)) for c in range(done, len(self._values))]
            order = np.append(self._order, np.arange(done, len(self._values)))
            self._order = order[sorted(range(len(order)), key=self._sorted.__getitem__)]
            self._sorted.sort()
        verdicts = np.zeros(len(self._sorted), np.bool_)
        among = [(each, past(each)) for each in condition.among or ()]
        for low, high in [condition.within] if condition.within else among:
            first, last = bisect_left(self._sorted, low), bisect_left(self._sorted, high)
            verdicts[self._order[first:last]] = True
        return verdicts

    def _value(self, code: int) -> Any:
        return _decode(self._values[code]) if code else MISSING


def passing(part: Condition | Join, column: Callable[[str], Column], rows: int) -> Mask:
    """Which rows a filter lets through."""
    if isinstance(part, Condition):
        return column(part.field).passing(part, rows)
    masks = (passing(inner, column, rows) for inner in part.parts)
    if part.kind == "all":
        return reduce(np.logical_and, masks)
    some = reduce(np.logical_or, masks, np.zeros(rows, np.bool_))
    return some if part.kind == "any" else ~some
