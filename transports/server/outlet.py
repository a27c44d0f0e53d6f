"""A way to send a frame without waking a task, which halves the cost of a broadcast.

ASGI has only an awaited `send`, so Crux's own uvicorn offers this as an extension. Mounted in
another app there is none, and every frame goes through `send`.
"""

from functools import lru_cache

from starlette.types import Scope
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame, Opcode

_EXTENSION = "crux.outlet"
_SHARED_LENGTH = 64 * 1024  # a longer frame is not worth keeping in memory for the next subscriber


class Outlet(WebSocketsSansIOProtocol):
    heard = False  # set whenever bytes arrive, which ASGI does not tell until a frame is whole

    def data_received(self, data: bytes) -> None:
        self.heard = True
        super().data_received(data)

    async def run_asgi(self) -> None:
        self.scope["extensions"] = {**self.scope["extensions"], _EXTENSION: {"outlet": self}}
        await super().run_asgi()

    @property
    def ready(self) -> bool:
        return self.writable.is_set() and not (self.close_sent or self.transport.is_closing())

    def send_now(self, text: str) -> None:
        self.transport.write((_shared if len(text) <= _SHARED_LENGTH else _framed)(text))


def outlet_of(scope: Scope) -> Outlet | None:
    return (scope.get("extensions") or {}).get(_EXTENSION, {}).get("outlet")  # type: ignore[no-any-return]


def _framed(text: str) -> bytes:
    return Frame(Opcode.TEXT, text.encode()).serialize(mask=False)


_shared = lru_cache(maxsize=16)(_framed)
