"""One attempt at a webhook, as version 1.0.0 of the Standard Webhooks specification has it."""

import hmac
import socket
import ssl
import threading
from base64 import b64decode, b64encode
from contextlib import closing, suppress
from datetime import datetime
from http.client import HTTPConnection, HTTPException
from typing import Any, NamedTuple

from crux import PermissionDenied
from crux.blocks.leases import described
from crux.blocks.spaces import addresses
from crux.blocks.spaces.webhooks import SECRET_PREFIX

TIMEOUT_SECONDS = 15


class Answer(NamedTuple):
    """`error` is None for a success. `wait` is the seconds that Retry-After asked for."""

    error: str | None
    gone: bool = False
    wait: int = 0


def post(hook: dict[str, Any], id: str, body: bytes, now: datetime) -> Answer:
    """No redirect is followed and no proxy is used: either would get round the address's check."""
    stamp, key = str(int(now.timestamp())), b64decode(hook["secret"].removeprefix(SECRET_PREFIX))
    signature = b64encode(hmac.digest(key, f"{id}.{stamp}.".encode() + body, "sha256")).decode()
    headers = {"webhook-id": id, "webhook-timestamp": stamp, "webhook-signature": f"v1,{signature}"}
    url = addresses.parsed(hook["url"])
    headers |= {"host": url.netloc, "content-type": "application/json", "user-agent": "Crux"}
    host, secure = url.hostname or "", url.scheme == "https"
    try:
        found = addresses.resolve(host, private=hook["private"])
        plain = _connect(found, url.port or (443 if secure else 80))
        with plain, plain.dup() as spare, closing(HTTPConnection(host)) as connection:
            # A socket's own timeout starts again with each byte that trickles in.
            (deadline := threading.Timer(TIMEOUT_SECONDS, _cut, [spare])).start()
            try:
                connection.sock = _secured(plain, host) if secure else plain
                target = (url.path or "/") + (f"?{url.query}" if url.query else "")
                connection.request("POST", target, body, headers)
                with connection.getresponse() as response:
                    status, wait = response.status, response.getheader("retry-after", "")
            finally:
                deadline.cancel()
    except (OSError, HTTPException, PermissionDenied) as error:
        return Answer(described(error))
    seconds = int(wait) if wait.isdecimal() and len(wait) < 10 else 0
    return Answer(None if 200 <= status < 300 else f"HTTP {status}", status == 410, seconds)


def _connect(found: list[str], port: int) -> socket.socket:
    *others, last = found[:3]
    for address in others:
        with suppress(OSError):
            return socket.create_connection((address, port), TIMEOUT_SECONDS)
    return socket.create_connection((last, port), TIMEOUT_SECONDS)


def _secured(plain: socket.socket, host: str) -> socket.socket:
    return ssl.create_default_context().wrap_socket(plain, server_hostname=host)


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
