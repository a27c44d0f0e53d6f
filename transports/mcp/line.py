"""All that one key has open at /mcp.

Each key has a session manager of its own. So a session is unknown to every other key, one key
cannot use up another's sessions, and revoking a key ends all of its own.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from crux import CruxStore, limits
from crux.blocks import Principal
from crux.engine.local import LocalStore
from crux.errors import Closed, Unavailable
from crux.store import session_of
from crux.transports.keys import Key, Keyring
from crux.transports.mcp.service import Service
from crux.transports.mcp.settings import Settings

_SETTINGS = "crux.mcp"  # their place in a request's scope


class Line:
    """`ending` is called once it takes no more requests: it is revoked, closed or long unused."""

    def __init__(
        self,
        store: LocalStore,
        keyring: Keyring,
        key: Key,
        principal: Principal,
        ending: Callable[[], object],
    ) -> None:
        self._service = Service(
            CruxStore(store),
            principal,
            lambda ctx: ctx.request.scope[_SETTINGS],  # type: ignore[union-attr]
            partial(keyring.confirm, key),
        )
        self._sessions = StreamableHTTPSessionManager(
            self._service.server,
            json_response=True,
            session_idle_timeout=limits.MCP_IDLE_SECONDS,
            max_request_body_size=limits.MCP_MESSAGE_BYTES,
            max_sessions=limits.MCP_SESSIONS,
        )
        self._valid = CruxStore(store).watch(lambda tx: keyring.holds(key, session_of(tx)))
        self._ending = ending
        self._requests: dict[asyncio.Future[None], str] = {}  # under way, with their methods
        self._used = True
        self._started = asyncio.Event()
        self._open = True
        self.running = asyncio.create_task(self._run())

    async def handle(self, settings: Settings, scope: Scope, receive: Receive, send: Send) -> None:
        await self._started.wait()
        if not self._open:
            raise Unavailable("this key's sessions have just ended; try again")
        self._requests[done := asyncio.Future[None]()] = scope["method"]
        try:
            await self._sessions.handle_request({**scope, _SETTINGS: settings}, receive, send)
        finally:
            self._used = True
            del self._requests[done]
            done.set_result(None)

    def close(self) -> None:
        self._valid.close()

    async def _run(self) -> None:
        async with self._sessions.run(), self._valid:
            self._started.set()
            try:
                with suppress(Closed):
                    await self._while_wanted()
            finally:
                self._open = False
                self._ending()
                self._service.subscriptions.close()
            # Calls get their answers. A GET is a session's stream, which ends with its manager.
            if calls := [done for done, method in self._requests.items() if method != "GET"]:
                await asyncio.wait(calls, timeout=limits.STOP_SECONDS)

    async def _while_wanted(self) -> None:
        while self._used or self._requests:
            self._used = False
            with suppress(TimeoutError):
                while await self._valid.anext(limits.MCP_IDLE_SECONDS):
                    pass
                return
