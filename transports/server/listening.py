"""Runs the server's app on uvicorn."""

import socket
import threading
from collections.abc import Awaitable, Callable
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from crux import limits
from crux.errors import Unavailable
from crux.transports.server.outlet import Outlet


class Port:
    """A bound port, which several processes may serve. Connections queue from now on."""

    def __init__(self, host: str, number: int) -> None:
        self.socket = _bind(host, number)
        self.number: int = self.socket.getsockname()[1]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"ws://{f'[{host}]' if ':' in host else host}:{self.number}"


class Listening:
    """An app on a port, which is served once it runs."""

    def __init__(self, app: ASGIApp, drain: Callable[[], Awaitable[None]], port: Port) -> None:
        self._socket, self.port, self.url = port.socket, port.number, port.url
        self._thread: threading.Thread | None = None
        self._uvicorn = _Uvicorn(
            uvicorn.Config(
                app,
                interface="asgi3",
                lifespan="on",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                ws=Outlet,
                ws_max_size=limits.FRAME_BYTES,
                ws_per_message_deflate=False,  # it would cost each connection 100 KB and a copy
                ws_ping_interval=None,  # the protocol has its own, which a browser can see
                timeout_graceful_shutdown=limits.STOP_SECONDS,
            )
        )
        self._uvicorn.drain = drain

    def run(self) -> None:
        self._uvicorn.run([self._socket])

    def start(self) -> Self:
        self._thread = threading.Thread(target=self.run, name="crux-server", daemon=True)
        self._thread.start()
        return self

    def stop(self) -> None:
        """Stop gracefully, and wait until it has."""
        self._uvicorn.should_exit = True
        if self._thread:
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class _Uvicorn(uvicorn.Server):
    drain: Callable[[], Awaitable[None]]

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self.drain()  # uvicorn would close the websockets with their calls unanswered
        await super().shutdown(sockets)


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        raise Unavailable(f"cannot listen on {host} port {port}: {error}") from None
    # Accepted sockets inherit both. The timeout ends one whose peer has stopped reading for good.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 90_000)
    return listener
