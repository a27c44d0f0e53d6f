"""/mcp: checks each request's key and settings, and passes it to that key's line."""

import asyncio
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from crux.engine.local import LocalStore
from crux.errors import CruxError, InvalidInput, PermissionDenied, Unavailable
from crux.transports.keys import Keyring
from crux.transports.mcp import NO_SPACE_KEY, need_sdk
from crux.transports.mcp.settings import Settings
from crux.transports.protocol.messages import encode
from crux.transports.rights import Token
from crux.transports.server import http
from crux.twins import in_thread

if TYPE_CHECKING:
    from crux.transports.mcp.line import Line

# What a browser must be told that it may send.
HEADERS = ["mcp-session-id", "mcp-protocol-version", "mcp-method", "mcp-name", "last-event-id"]

_INVALID_REQUEST = -32600  # JSON-RPC's code


class Endpoint:
    def __init__(self, store: LocalStore, keyring: Keyring) -> None:
        self._store = store
        self._keyring = keyring
        self._lines: dict[object, Line] = {}  # one for each key or token
        self._running: set[asyncio.Task[None]] = set()  # of those, and of lines that are ending
        self._drains = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            need_sdk()
            line, settings = await self._admit(Request(scope))
            await line.handle(settings, scope, receive, send)
        except CruxError as error:
            await _refusal(error)(scope, receive, send)

    async def drain(self) -> None:
        """Answer the calls under way, and end every session and stream."""
        self._drains += 1
        for line in self._lines.values():
            line.close()
        if self._running:
            await asyncio.wait(self._running)

    async def _admit(self, request: Request) -> "tuple[Line, Settings]":
        key = await http.aidentify(request, self._keyring)
        if (principal := key.acts_as) is None:
            raise PermissionDenied(NO_SPACE_KEY)
        if len(query := request.query_params) != len(query.multi_items()):
            raise InvalidInput("a setting is given twice; for several blocks, write blocks=a,b")
        settings = Settings.of(dict(query))
        settings.check(principal)
        if isinstance(key, Token) and key.may_write and settings.blocks and not settings.read_only:
            # These tools know no schema or TTL that the server's app declares.
            raise PermissionDenied("writing to blocks here takes a key; with a token set read_only")
        id = tuple(self._keyring.records_of(key))  # equal tokens share `key.id`, but not their end
        if id not in self._lines:
            drains = self._drains
            # The first import of the SDK would hold up every other client for half a second.
            module = await in_thread(import_module, "crux.transports.mcp.line")
            if drains != self._drains:
                raise Unavailable("the server is stopping")
            if id not in self._lines:
                ending = partial(self._lines.pop, id)
                line = module.Line(self._store, self._keyring, key, principal, ending)
                self._lines[id] = line
                self._running.add(line.running)
                line.running.add_done_callback(self._running.discard)
        return self._lines[id], settings


def _refusal(error: CruxError) -> Response:
    """With the usual status, but in JSON-RPC's form, whose message a client shows its user."""
    response = http.refusal(error)
    told = {"code": _INVALID_REQUEST, "message": str(error), "data": {"code": error.code}}
    del response.headers["content-length"]
    body = encode({"jsonrpc": "2.0", "id": None, "error": told})
    return Response(body, response.status_code, response.headers)
