"""The transactions that one client has open on the server, while its functions run."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from crux import limits
from crux.engine.receipts import Once
from crux.engine.transaction import LocalTransaction
from crux.errors import LimitExceeded, Stale
from crux.transports.server.functions import Bound, Functions


class Lease:
    def __init__(self, transaction: LocalTransaction) -> None:
        self.transaction = transaction
        self.lock = asyncio.Lock()  # steps run in the order they came
        self.expiry: asyncio.TimerHandle | None = None
        self.overdue = False


class Leases:
    """A snapshot keeps old pages alive, so a client gets one only for a short while.

    That ends no transaction: its next step takes a new snapshot, if what it read is unchanged.
    """

    def __init__(self, functions: Functions, pinned: set[Lease]) -> None:
        self._functions = functions
        self._pinned = pinned  # shared by all connections
        self._open: dict[int, Lease] = {}

    async def begin(self, id: int, *, writable: bool) -> None:
        if id not in self._open:
            if len(self._open) >= limits.TRANSACTIONS:
                raise LimitExceeded(f"a connection has {limits.TRANSACTIONS} transactions open")
            self._open[id] = Lease(LocalTransaction(self._functions.store, writable=writable))
            return
        async with self._step(id) as transaction:
            await self._functions.in_thread(transaction.restart, "turn")

    async def call(self, id: int, bound: Bound, admitted: Callable[[], Awaitable[None]]) -> bytes:
        async with self._step(id) as transaction:
            await admitted()  # only now, or a later step could overtake this one
            if bound.quick:
                return bound.within(transaction)
            store = self._functions.store
            return await self._functions.in_thread(lambda: store.call(bound.within, transaction))  # type: ignore[no-any-return]

    async def roll_back(self, id: int, steps: int) -> None:
        async with self._step(id) as transaction:
            transaction.roll_back(max(steps, 0))

    async def commit(self, id: int, once: Once) -> None:
        if id in self._open:
            async with self._step(id) as transaction:
                transaction.once, transaction.result = once, True
                await self._functions.in_thread(transaction.commit)
        else:
            # It was begun on a connection that is gone. Unless its commit got through, this
            # receipt makes sure that it never will, so the client can safely run it again.
            transaction = LocalTransaction(self._functions.store, writable=True, once=once)
            transaction.result = False
            await self._functions.in_thread(transaction.commit)
        if not transaction.result:
            raise Stale("the transaction's connection was lost")
        await self.end(id)

    async def end(self, id: int) -> None:
        if lease := self._open.pop(id, None):
            async with lease.lock:
                lease.transaction.close()
                self._settle(lease)

    async def close(self) -> None:
        # All at once, since one may be waiting for its turn behind another.
        await asyncio.gather(*map(self.end, list(self._open)))

    @asynccontextmanager
    async def _step(self, id: int) -> AsyncIterator[LocalTransaction]:
        if (lease := self._open.get(id)) is None:
            raise Stale("this connection has no such transaction")
        async with lease.lock:
            try:
                yield lease.transaction
            finally:
                self._settle(lease)

    def _settle(self, lease: Lease) -> None:
        """Start or stop a lease's timer, to match its transaction."""
        crowded = lease not in self._pinned and len(self._pinned) >= limits.SNAPSHOTS
        if lease.overdue or crowded:
            lease.transaction.release()
        if not lease.transaction.pinned:
            self._pinned.discard(lease)
            if lease.expiry:
                lease.expiry.cancel()
            lease.expiry, lease.overdue = None, False
        elif lease.expiry is None:
            self._pinned.add(lease)
            loop = asyncio.get_running_loop()
            lease.expiry = loop.call_later(limits.LEASE_SECONDS, self._expire, lease)

    def _expire(self, lease: Lease) -> None:
        lease.overdue = True
        if not lease.lock.locked():
            self._settle(lease)
