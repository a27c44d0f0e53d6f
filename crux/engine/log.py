"""The change log: which addresses each commit wrote, never the values. Each has a position."""

import re
from collections.abc import Iterator
from hashlib import blake2b

import msgspec
from msgspec import Struct

from crux.backends import Reader
from crux.engine.indexes import DECLARATIONS
from crux.errors import Corrupt, InvalidInput, shown
from crux.namespaces import SYSTEM_PLANE, Namespace

# RESET stands for changes that the log cannot name, because they were erased or have been dropped.
# In place of an address it has the `lineage` of the namespace concerned. BLANK is an erased change.
SET, DELETE, EXPIRE, RESET, BLANK = _KINDS = b"sdxr-"

_LEVEL = 10  # bytes of a lineage for each namespace: its length, and its digest


class Entry(Struct, gc=False):
    position: int  # of its last change
    kinds: bytes
    addresses: list[bytes]

    def changes(self) -> Iterator[tuple[int, int, bytes]]:
        """Each change's position, kind and address."""
        positions = range(self.position - len(self.kinds) + 1, self.position + 1)
        return zip(positions, self.kinds, self.addresses, strict=True)

    def lineages(self) -> list[bytes]:
        """Those of its resets."""
        if RESET not in self.kinds:
            return []
        return [address for _, kind, address in self.changes() if kind == RESET]

    def encode(self) -> bytes:
        return _encode((self.kinds, self.addresses))


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[bytes, list[bytes]]).decode


def entries(reader: Reader, since: int) -> Iterator[Entry]:
    """Everything after a position, starting with a RESET if the log no longer reaches that far."""
    while since < reader.head.position:
        if not (rows := reader.log(since, 128)):
            raise Corrupt("the change log ends before the store's position")
        for position, encoded in rows:
            try:
                kinds, addresses = _decode(encoded)
                if len(kinds) != len(addresses) or kinds.strip(_KINDS):
                    raise ValueError("its kinds do not fit its addresses")
            except (ValueError, TypeError) as error:
                raise Corrupt(f"an entry of the change log is damaged: {error}") from None
            known = since - (position - len(kinds))
            if known < 0:
                yield Entry(position - len(kinds), bytes([RESET]), [lineage(Namespace())])
            elif known:
                kinds, addresses = kinds[known:], addresses[known:]
            yield Entry(position, kinds, addresses)
            since = position


def lineage(namespace: Namespace) -> bytes:
    """Digests of a namespace and those above it: they tell who is affected, but no name."""
    return b"".join([_level(each.tree[1:]) for each in namespace.lineage()])


def resets(lineage: bytes, stem: bytes) -> bool:
    """Whether a RESET may concern addresses that start with `stem`."""
    if stem >= SYSTEM_PLANE:
        return len(lineage) == _LEVEL or stem.startswith(DECLARATIONS.start)
    path, matched = stem[1:], 0
    for at in range(0, len(lineage), _LEVEL):
        length = int.from_bytes(lineage[at : at + 2])
        if length > len(path):  # it is above, unless it goes on with the key of a document
            return path[matched : matched + 1] != b"\x01"
        if _level(path[:length]) != lineage[at : at + _LEVEL]:
            return False
        matched = length
    return True


def _level(path: bytes) -> bytes:
    return len(path).to_bytes(2) + blake2b(path, digest_size=_LEVEL - 2).digest()


def position_text(store: str, position: int) -> str:
    return f"{store}-{position:014x}"


def parse_position(store: str, text: str) -> int | None:
    """A position's number, or None if it is another store's."""
    if not (match := re.fullmatch(r"([0-9a-f]{8})-([0-9a-f]{14})", text)):
        raise InvalidInput(
            f"{shown(text)} is not a position; take one from store.position() or from a change"
        )
    return int(match[2], 16) if match[1] == store else None
