"""Cursors: a place in a listing's order, bound to the query that it came from."""

from hashlib import blake2b

from msgspec import Struct

from crux.errors import InvalidInput, shown

_CHECK = 8


class Mark(Struct, frozen=True, gc=False):
    """Where a document stands: the sort bytes of the ordering field, if any, and its address."""

    value: bytes
    address: bytes


def encode(query: bytes, mark: Mark) -> str:
    body = len(mark.value).to_bytes(4) + mark.value + mark.address
    check = blake2b(query + body, digest_size=_CHECK).digest()
    return (check + body).hex()


def decode(query: bytes, cursor: str) -> Mark:
    try:
        raw = bytes.fromhex(cursor)
    except ValueError:
        raw = b""
    body = raw[_CHECK:]
    if raw[:_CHECK] != blake2b(query + body, digest_size=_CHECK).digest():
        raise InvalidInput(
            f"the cursor {shown(cursor)} is not from this query; pass it back unchanged, with "
            "the same namespace, prefix, filter and order"
        )
    end = 4 + int.from_bytes(body[:4])
    return Mark(body[4:end], body[end:])
