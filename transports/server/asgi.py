"""The server: an ASGI app that runs by itself, in the background, or inside another app."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from time import perf_counter
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router, WebSocketRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from crux.blocks.memory.models import Model
from crux.engine.local import LocalStore
from crux.errors import CruxError, InvalidInput, NotFound, Unavailable
from crux.store import CruxStore, session_of
from crux.transports.app import App
from crux.transports.devtools import bridge, routes
from crux.transports.devtools.sessions import Sessions
from crux.transports.keys import Keyring
from crux.transports.mcp import endpoint as mcp
from crux.transports.protocol.messages import encode
from crux.transports.server import http, openapi, prometheus, spaces
from crux.transports.server.blobs import BlobRoutes
from crux.transports.server.broadcaster import Broadcaster
from crux.transports.server.connection import Connection, Shared
from crux.transports.server.functions import Functions
from crux.transports.server.listening import Listening, Port
from crux.transports.server.metrics import Metrics
from crux.transports.server.origins import Origins
from crux.transports.server.outlet import outlet_of


class Server:
    """Serves a store, and an app's functions, to those who have a key.

    `admin_key` defaults to the CRUX_ADMIN_KEY variable; other keys come from `crux.Keys(store)`.
    `hosts` are the names it may be reached by, besides loopback, and `origins` are the web pages
    that may call it, besides its own. `model` is the one that spaces use for space keys. Without
    `upkeep` it sends no webhooks, and resumes no erasures.
    """

    def __init__(
        self,
        store: CruxStore[Any],
        app: App | None = None,
        *,
        admin_key: str | None = None,
        hosts: Iterable[str] = (),
        origins: Iterable[str] = (),
        model: Model | None = None,
        upkeep: bool = True,
    ) -> None:
        if not isinstance(local := session_of(store), LocalStore):
            raise InvalidInput("a server needs a store of its own, not another server's")
        self._store = local
        admin_key = admin_key or os.environ.get("CRUX_ADMIN_KEY") or None
        self._keyring = Keyring(local, admin_key)
        self.sessions = Sessions(local, admin_key)
        self._functions = Functions(local, app, model, self._keyring)
        self._origins = Origins(hosts, origins)
        self._upkeep = upkeep
        self._metrics = Metrics(local)
        # The console has rounds of its own, so that its reads neither delay clients nor count.
        self._of_console = Metrics(local)
        self._functions.devtools = bridge.commands(self._functions, self._metrics, self.sessions)
        self._stopping = False
        self._mcp = mcp.Endpoint(local, self._keyring)
        blobs = BlobRoutes(self._functions, self._keyring)
        self._routes: ASGIApp = Router(
            [
                Route("/call/{function}", self._call, methods=["POST"]),
                Route("/blobs", blobs.put, methods=["POST"]),
                Route("/blobs/{id}", blobs.get),
                WebSocketRoute("/ws", _Endpoint(partial(self._socket, console=False))),
                WebSocketRoute("/console/ws", _Endpoint(partial(self._socket, console=True))),
                *routes.routes(self._functions, self.sessions),
                Route("/devtools", self._manifest),
                Route("/metrics", self._prometheus),
                Route("/mcp", self._mcp),
                Route("/health", self._health),
                Route("/openapi.json", self._openapi),
            ],
            redirect_slashes=False,
            default=_nowhere,
            lifespan=self._lifespan,
        )
        if allowed := self._origins.allowed:
            headers = ["authorization", "content-type", "idempotency-key", "range", *mcp.HEADERS]
            self._routes = CORSMiddleware(
                self._routes,
                allowed,
                ["GET", "HEAD", "POST", "DELETE"],
                headers,
                expose_headers=["content-range", "etag", "mcp-session-id"],
            )
        logging.getLogger("uvicorn.error").addFilter(_holds_no_key)

    def run(self, host: str = "127.0.0.1", port: int = 8765) -> None:
        """Serve on this thread until it is interrupted, then stop gracefully."""
        self.listen(host, port).run()

    def start(self, host: str = "127.0.0.1", port: int = 8765) -> Listening:
        """Serve on a background thread, until `stop()`. Port 0 takes a free one: see `url`."""
        return self.listen(host, port).start()

    def listen(self, host: str, port: int) -> Listening:
        return Listening(self, self.drain, Port(host, port))

    def mount(self, parent: Starlette, path: str = "/crux") -> None:
        """Serve under a path of a FastAPI or Starlette app, starting and stopping with it."""
        inner = parent.router.lifespan_context

        @asynccontextmanager
        async def both(app: Any) -> AsyncIterator[Any]:  # a mounted app's own lifespan never runs
            async with inner(app) as state, self._lifespan(app):
                yield state

        parent.router.lifespan_context = both
        parent.mount(path, self)

    async def drain(self) -> None:
        """Answer the calls under way, and send the clients off to reconnect."""
        self._stopping = True
        await asyncio.gather(*(c.drain() for shared in self._running for c in shared.connections))
        await self._mcp.drain()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A load balancer checks health by address, and learns nothing by it.
        if scope["type"] != "lifespan" and not self._is_health_check(scope):
            try:
                self._origins.check(Headers(scope=scope))
                if self._stopping:
                    raise Unavailable("the server is stopping")
            except CruxError as error:
                return await http.refusal(error)(scope, receive, send)
        return await self._routes(scope, receive, send)

    @property
    def _shared(self) -> Shared | None:
        return self._metrics.shared

    @property
    def _running(self) -> list[Shared]:
        return [shared for shared in (self._shared, self._of_console.shared) if shared]

    @staticmethod
    def _is_health_check(scope: Scope) -> bool:
        return scope.get("method") in ("GET", "HEAD") and scope["path"].endswith("/health")

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        self._stopping = False
        try:
            async with spaces.upkeep(CruxStore(self._store)) if self._upkeep else nullcontext():
                yield
        finally:
            await self.drain()
            for shared in self._running:
                shared.broadcaster.metrics.shared = None
                await shared.broadcaster.close()
            self._functions.rest()

    async def _socket(self, scope: Scope, receive: Receive, send: Send, console: bool) -> None:
        metrics = self._of_console if console else self._metrics
        if metrics.shared is None:
            broadcaster = Broadcaster(self._functions, metrics, gentle=console)
            keyring = self.sessions if console else self._keyring
            metrics.shared = Shared(self._functions, keyring, broadcaster)
        connection = Connection(metrics.shared, receive, send, outlet_of(scope))
        with metrics.listed(connection, scope.get("client")):
            await connection.serve()

    async def _call(self, request: Request) -> Response:
        started, name = perf_counter(), request.path_params["function"]
        response = await http.call(request, self._functions, self._keyring)
        if response.status_code == 200:
            self._metrics.called(name, started)
        else:
            self._metrics.failed(name, started, msgspec.json.decode(response.body)["error"]["code"])
        return response

    async def _manifest(self, request: Request) -> Response:
        request.path_params["function"] = "devtools.manifest"
        return await self._call(request)

    async def _prometheus(self, request: Request) -> Response:
        try:
            key = await http.aidentify(request, self._keyring)
            figures = self._metrics.read(key)
        except CruxError as error:
            return http.refusal(error)
        headers = {"cache-control": "no-store"}
        return Response(prometheus.exposition(figures), 200, headers, prometheus.MEDIA_TYPE)

    async def _health(self, _: Request) -> Response:
        try:
            async with asyncio.timeout(2):  # a store waits far longer for a database that is away
                await self._functions.in_thread(self._store.backend.head, "health")
        except (CruxError, TimeoutError):
            return http.refusal(Unavailable("the store cannot be read"))
        if self._stopping:
            return http.refusal(Unavailable("the server is stopping"))
        return http.json(b'{"status":"ok"}')

    async def _openapi(self, request: Request) -> Response:
        """Describes the store's functions and, given a key, the named ones that it may call."""
        named, of_spaces = [], []
        if "authorization" in request.headers:
            try:
                key = await http.aidentify(request, self._keyring)
            except CruxError as error:
                return http.refusal(error)
            named = [f for name, f in self._functions.named.items() if key.may_call(name)]
            of_spaces = list(self._functions.of_spaces.values()) * bool(key.admin or key.acts_as)
        return http.json(
            encode(openapi.describe(named, of_spaces, request.scope.get("root_path", "")))
        )


class _Endpoint:
    """Starlette hands an object the bare ASGI channel, where it would wrap a function's."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)


async def _nowhere(scope: Scope, receive: Receive, send: Send) -> None:
    error = NotFound(
        "nothing is here; a Crux server has /console, /ws, /call/<name>, /blobs, /mcp, /devtools, "
        "/metrics, /health and /openapi.json"
    )
    await http.refusal(error)(scope, receive, send)


def _holds_no_key(record: logging.LogRecord) -> bool:
    """At debug level uvicorn logs frames, and a hello or a new key would be among them."""
    return record.levelno > logging.DEBUG or not record.getMessage().startswith(
        ("< TEXT", "> TEXT", "< BINARY", "< CONT")
    )
