"""Cursors: a place in a listing's order, bound to the query that it came from."""

import binascii
from base64 import urlsafe_b64decode, urlsafe_b64encode
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from crux.errors import InvalidInput, shown
from crux.namespaces import Namespace
from crux.requests import List

_CHECK = 9
_encode = msgspec.json.Encoder(order="sorted").encode


class Mark(NamedTuple):
    """Where a document stands: the sort bytes of the ordering field, if any, and its address."""

    value: bytes
    address: bytes


class Cursors:
    def __init__(self, namespace: Namespace, request: List) -> None:
        query = (
            request.prefix,
            request.filter or None,
            request.order_by,
            request.deep,
            request.blocks,
        )
        self._query = namespace.tree + _encode(query)

    def encode(self, mark: Mark) -> str:
        body = len(mark.value).to_bytes(4) + mark.value + mark.address
        return urlsafe_b64encode(self._check(body) + body).decode().rstrip("=")

    def decode(self, cursor: str | None) -> Mark | None:
        if cursor is None:
            return None
        try:
            raw = urlsafe_b64decode(cursor + "==")
        except (binascii.Error, ValueError):
            raw = b""
        check, body = raw[:_CHECK], raw[_CHECK:]
        if check != self._check(body):
            raise InvalidInput(
                f"the cursor {shown(cursor)} is not from this query; pass it back unchanged, with "
                "the same namespace, prefix, filter and order"
            )
        end = 4 + int.from_bytes(body[:4])
        return Mark(body[4:end], body[end:])

    def _check(self, body: bytes) -> bytes:
        return blake2b(self._query + body, digest_size=_CHECK).digest()
