"""Sends a blob over HTTP, where it holds up none of the websocket's calls and updates."""

import http.client
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing
from hashlib import sha256
from urllib.parse import quote, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

import msgspec

from crux import limits
from crux.documents import Blob
from crux.errors import ProtocolError, Unavailable
from crux.namespaces import Namespace
from crux.transports.protocol.messages import Fault, encode

_FAILURES = OSError, http.client.HTTPException


def upload(url: str, key: str, timeout: float, into: Namespace, pieces: Iterator[bytes]) -> Blob:
    parts, digest = urlsplit(url), sha256()
    target = f"{parts.path.rstrip('/').removesuffix('/ws')}/blobs?namespace="

    def lost(error: Exception) -> Unavailable:
        return Unavailable(f"the upload to {url} failed: {str(error) or type(error).__name__}")

    with closing(_connection(url, timeout)) as connection:
        try:
            connection.putrequest("POST", target + quote(encode(into.path), safe=""))
            connection.putheader("authorization", f"Bearer {key}".encode())
            connection.putheader("transfer-encoding", "chunked")
            connection.endheaders()
            # The server answers once it has synced the whole file.
            connection.sock.settimeout(max(timeout, limits.UPLOAD_IDLE_SECONDS))
        except _FAILURES as error:
            raise lost(error) from None
        for piece in pieces:  # outside any `try`: what the source raises is not the network's
            digest.update(piece)
            if not _sent(connection, piece):
                break
        else:
            _sent(connection, b"")
        try:  # also after a failed send, since the server may have said why it hung up
            response = connection.getresponse()
            body = response.read(limits.MIB)
        except _FAILURES as error:
            raise lost(error) from None
    try:
        if response.status != 200:
            raise msgspec.json.decode(body, type=dict[str, Fault])["error"].error()
        blob = msgspec.json.decode(body, type=Blob)
    except (ValueError, KeyError):
        raise ProtocolError(
            f"an upload to {url} got HTTP {response.status}, and not from Crux; "
            "a proxy must pass /blobs on, with bodies of this size"
        ) from None
    if blob.id != digest.hexdigest():
        raise Unavailable(f"the upload to {url} was changed on its way")
    return blob


def _sent(connection: http.client.HTTPConnection, piece: bytes) -> bool:
    try:
        connection.send(b"%x\r\n%b\r\n" % (len(piece), piece))
    except _FAILURES:
        return False
    return True


def _connection(url: str, timeout: float) -> http.client.HTTPConnection:
    """Through the proxy that the environment names, as the websocket goes."""
    parts = urlsplit(url)
    secure, host = parts.scheme == "wss", parts.hostname or ""
    kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
    port, proxies = parts.port or kind.default_port, getproxies()
    named = proxies.get(parts.scheme) or proxies.get("https") or proxies.get("http")
    if not named or host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host):
        return kind(host, port, timeout=timeout)
    proxy, headers = urlsplit(named), {}
    if proxy.username:
        login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
        headers["Proxy-Authorization"] = f"Basic {b64encode(login).decode()}"
    connection = kind(proxy.hostname or "", proxy.port or 80, timeout=timeout)
    connection.set_tunnel(host, port, headers)
    return connection
