"""Where a webhook may go. A tenant must not be able to aim a server at its own network."""

import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address
from urllib.parse import SplitResult, urlsplit

from crux import InvalidInput, PermissionDenied
from crux.errors import shown

_URL_CHARACTERS = 2048
_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")  # RFC 6052


def parsed(url: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        plain = url.isascii() and url.isprintable() and " " not in url and "@" not in parts.netloc
        web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if plain and web and len(url) <= _URL_CHARACTERS and (parts.hostname or "").encode("idna"):
            return parts
    raise InvalidInput(
        f"a webhook takes an http or https address, in ASCII with no password, not {shown(url)}"
    )


def check_as_written(url: str) -> None:
    """Refuse what is plainly private. A name is looked up, and checked, each time it is used."""
    host = (parsed(url).hostname or "").rstrip(".")
    if f".{host}".endswith(".localhost"):
        raise _refusal(host)
    with suppress(socket.gaierror):
        resolve(host, private=False, flags=socket.AI_NUMERICHOST)


def resolve(host: str, *, private: bool, flags: int = 0) -> list[str]:
    """The addresses to connect to. Looking the name up again could give others."""
    records = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=flags)
    found = [str(record[4][0]) for record in records]
    if not (private or all(map(is_public, found))):
        raise _refusal(host)
    return found


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if carried := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(carried))
        return address in _UNICAST and address.is_global
    return address.is_global and not address.is_multicast


def _refusal(host: str) -> PermissionDenied:
    return PermissionDenied(
        f"{shown(host)} is a private address; whoever runs the store can allow it by private=True"
    )
