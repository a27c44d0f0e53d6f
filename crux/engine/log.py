"""The change log: which addresses each commit wrote, never the values. Each has a position."""

import re
from collections.abc import Iterator
from hashlib import blake2b

import msgspec
from msgspec import Struct

from crux.backends import Reader
from crux.errors import Corrupt, InvalidInput, shown
from crux.namespaces import Namespace

# RESET stands for changes that the log cannot name, because they were erased or have been dropped.
# In place of an address it has the `lineage` of the namespace concerned. BLANK is an erased change.
SET, DELETE, EXPIRE, RESET, BLANK = _KINDS = b"sdxr-"

_DIGEST = 8


class Entry(Struct, gc=False):
    position: int  # of its last change
    kinds: bytes
    addresses: list[bytes]

    def changes(self) -> Iterator[tuple[int, int, bytes]]:
        """Each change's position, kind and address."""
        positions = range(self.position - len(self.kinds) + 1, self.position + 1)
        return zip(positions, self.kinds, self.addresses, strict=True)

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
    return b"".join(blake2b(n.tree, digest_size=_DIGEST).digest() for n in namespace.lineage())


def position_text(store: str, position: int) -> str:
    return f"{store}-{position:014x}"


def parse_position(store: str, text: str) -> int | None:
    """A position's number, or None if it is another store's."""
    if not (match := re.fullmatch(r"([0-9a-f]{8})-([0-9a-f]{14})", text)):
        raise InvalidInput(
            f"{shown(text)} is not a position; take one from store.position() or from a change"
        )
    return int(match[2], 16) if match[1] == store else None
