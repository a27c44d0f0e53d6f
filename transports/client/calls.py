"""A store's request as the function and arguments that go on the wire, and its result back."""

from functools import cache
from typing import Any

import msgspec
from msgspec import Raw

from crux.errors import ProtocolError
from crux.namespaces import Namespace
from crux.requests import Call, Request
from crux.transports.protocol.client_state import Topic
from crux.transports.protocol.messages import encode


def topic(namespace: Namespace, request: Request) -> Topic:
    if isinstance(request, Call):
        return request.function, encode(request.args)
    fields = encode(request)
    if not namespace.path:
        return request.name, fields
    return request.name, b'{"namespace":%b%b%b' % (
        encode(namespace.path),
        b"," if len(fields) > 2 else b"",
        fields[1:],
    )


def result(request: Request, encoded: bytes | Raw) -> Any:
    try:
        return _decoder(type(request)).decode(encoded)
    except ValueError as error:
        raise ProtocolError(f"the server's result is not what was asked for: {error}") from None


@cache
def _decoder(kind: type[Request]) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind.returns)
