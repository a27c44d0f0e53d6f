"""Point reads for asyncio from a backend that may block. Those that wait share one round trip."""

from collections import deque
from collections.abc import Callable

from crux.backends import SharedBackend
from crux.documents import JsonDoc
from crux.errors import Closed, CruxError
from crux.pending import Pending, deliver
from crux.worker import Worker

_GROUP = 64


class Fetcher:
    """It answers in the order it was asked."""

    def __init__(self, backend: SharedBackend, live: Callable[[bytes], JsonDoc | None]) -> None:
        self._backend = backend
        self._live = live
        self._queue: deque[tuple[bytes, Pending]] = deque()
        self._worker = Worker("crux-fetch", self._drain)
        self._closed = False

    async def get(self, address: bytes) -> JsonDoc | None:
        fetched = (pending := Pending()).aexpect()
        self._queue.append((address, pending))
        self._worker.ring()
        if self._closed:
            raise Closed("the store is closed")
        await fetched
        return pending.result()  # type: ignore[no-any-return]

    def close(self) -> None:
        self._closed = True
        self._worker.stop()
        self._drain()

    def _drain(self) -> None:
        while group := [self._queue.popleft() for _ in range(min(len(self._queue), _GROUP))]:
            try:
                found = self._backend.get_many(list({address for address, _ in group}))
                for address, pending in group:
                    try:
                        pending.value = self._live(found[address]) if address in found else None
                    except CruxError as error:  # one damaged record fails only its own read
                        pending.error = error
            except Exception as error:
                for _, pending in group:
                    pending.error = error
            deliver([pending for _, pending in group])
