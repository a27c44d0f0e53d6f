"""Refuses requests that a foreign web page makes through its visitor's browser."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from crux.errors import InvalidInput, PermissionDenied, shown

LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Origins:
    def __init__(self, hosts: Iterable[str], origins: Iterable[str]) -> None:
        if isinstance(hosts, str) or isinstance(origins, str):
            raise InvalidInput("hosts and origins each take a list")
        self._hosts = {*LOOPBACK, *(_host_name(host) for host in hosts)}
        self.allowed = [origin.lower().rstrip("/") for origin in origins]
        for origin in self.allowed:
            if origin != "*" and "://" not in origin:
                raise InvalidInput(f"an origin looks like https://example.com, not {shown(origin)}")

    def check(self, headers: Headers) -> None:
        # A page can point its own name at this machine, and only the Host header shows that.
        host = headers.get("host", "").lower()
        if "*" not in self._hosts and _host_name(host) not in self._hosts:
            raise PermissionDenied(
                f"this server does not answer to the host {shown(host)}; allow it with "
                "--allow-host, or hosts= in code"
            )
        origin = headers.get("origin", f"http://{host}").lower()
        if origin.partition("://")[2] != host and not {"*", origin} & set(self.allowed):
            raise PermissionDenied(
                f"this server does not answer pages from {shown(origin)}; allow them with "
                "--allow-origin, or origins= in code"
            )


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or host
    except ValueError:
        return host
