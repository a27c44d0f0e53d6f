"""What a job touches, and the locks that keep other writers away from that and nothing more.

A namespace has two locks: one for its documents and one for its subtree. Whoever takes either also
shares the subtree locks above it. The root's subtree is the whole store.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

from crux.backends import EVERYTHING, Locks
from crux.engine.indexes import DECLARATIONS
from crux.engine.readset import ReadSet
from crux.engine.receipts import RECEIPTS
from crux.namespaces import SYSTEM_PLANE, Namespace, start_of

_SEGMENT = re.compile(b"(?:\2|\3[^\0]*\0)[^\0]*\0")  # a name, or a block's kind and id
_MOST_LOCKS = 1000  # a database has room for a few thousand, among all of its users


class Scope(Struct, gc=False):
    writes: Collection[bytes] = ()  # addresses, each of which stands for its whole namespace
    reads: ReadSet | None = None
    subtrees: Sequence[Namespace] = ()


def locks_for(scope: Scope | None, receipt: bytes | None = None) -> Locks:
    if scope is None:
        return EVERYTHING
    if len(scope.writes) == 1 and not (scope.reads or scope.subtrees or receipt):  # the usual write
        return _locks(start_of(*scope.writes), True)
    wanted = [(start, True) for start in _places(scope.writes)]
    wanted += [(namespace.tree, True) for namespace in scope.subtrees]
    if scope.reads:
        wanted += [(start, False) for start in _places(scope.reads.addresses)]
        wanted += [(stem, False) for stem in scope.reads.stems()]
    if receipt:
        wanted.append((receipt, True))
    return joined([_locks(*each) for each in wanted])


def joined(many: Sequence[Locks]) -> Locks:
    distinct = {id(each): each for each in many}.values()  # one namespace's are one object
    if len(distinct) == 1:
        return many[0]
    locks = {b"": False}
    for each in distinct:
        for name, alone in each.items():
            locks[name] = alone or locks.get(name, False)
    return EVERYTHING if locks[b""] or len(locks) > _MOST_LOCKS else locks


def _places(addresses: Iterable[bytes]) -> set[bytes]:
    return {a if a.startswith(RECEIPTS.start) else start_of(a) for a in addresses}


@lru_cache(maxsize=4096)
def _locks(stem: bytes, writing: bool) -> Locks:
    """For all the addresses that start with `stem`."""
    above, closed = _steps(stem)
    if stem >= SYSTEM_PLANE:
        if not closed or (writing and stem == DECLARATIONS.start):  # every commit consults those
            return EVERYTHING
        return {b"": False, stem if stem.startswith(RECEIPTS.start) else start_of(stem): writing}
    locks = dict.fromkeys(above, False)
    if closed:
        return {**locks, above[-1] + b"\1": writing}
    return {**locks, above[-1]: True}


def _steps(stem: bytes) -> tuple[list[bytes], bool]:
    """The paths that a stem spells out in full, and whether it goes on into a key."""
    ends = [1]
    while segment := _SEGMENT.match(stem, ends[-1]):
        ends.append(segment.end())
    return [stem[1:end] for end in ends], stem[ends[-1] : ends[-1] + 1] == b"\1"
