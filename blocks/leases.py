"""Leases: a hold on something that ends by itself unless it is renewed. And waiting for one.

    lease/<name>              {"ticket", "seconds"}, with a TTL: it is held while this exists
    due/<epoch ms>/<name>     {}, with none: it outlives the lease, and sorts by the lease's end

So the leases that have run out are the first few under `due/`, however many others are held, and
a watch that looked for them wakes as the next one ends.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from msgspec.json import encode

from crux import (
    Closed,
    Conflict,
    CruxError,
    CruxStore,
    Delete,
    Doc,
    InvalidInput,
    NotFound,
    Set,
    limits,
)
from crux.blocks import checks
from crux.errors import shown
from crux.twins import in_thread

if TYPE_CHECKING:
    import asyncio

R = TypeVar("R")

Seconds: TypeAlias = float | timedelta
Probe: TypeAlias = Callable[[CruxStore], object]

RENEWALS = 3  # in the length of a lease, so that one may fail or be late

log = logging.getLogger("crux")


def seconds(value: object, name: str, least: float = 0.001) -> float:
    given = value.total_seconds() if isinstance(value, timedelta) else value
    return checks.number(given, name, least, limits.TTL_SECONDS)


def folder(name: str) -> str:
    """A name as a prefix that no other name's starts with, whatever slashes it holds."""
    return f"{len(name.encode())}:{name}/"


def key(name: str) -> str:
    return f"lease/{name}"


def due_key(name: str, end: datetime) -> str:
    return f"due/{round(end.timestamp() * 1000):015}/{name}"


def new_ticket(name: str) -> str:
    return f"{name}:{os.urandom(8).hex()}"


def name_on(ticket: object) -> str:
    name = ticket.rpartition(":")[0] if isinstance(ticket, str) else ""
    if not name.strip():
        raise InvalidInput(f"expected the ticket that came with the lease, not {shown(ticket)}")
    return name


def grant(tx: CruxStore, name: str, ticket: str | None, length: float) -> datetime:
    """Start or renew a lease, and say when it ends."""
    end = tx.set(key(name), {"ticket": ticket, "seconds": length}, ttl=length).expires_at
    assert end
    return end


def holds(lease: Doc | None, ticket: str) -> bool:
    return lease is not None and lease.value["ticket"] == ticket


def lapsed(tx: CruxStore) -> Iterator[str]:
    """The names that are due and have no lease, the longest so first."""
    cursor, size = None, 1
    while (page := tx.list("due/", limit=size, cursor=cursor)).docs:
        names = [doc.key.split("/", 2)[2] for doc in page.docs]
        for name, lease in zip(names, tx.get_many(map(key, names)), strict=True):
            if lease:
                return
            yield name
        if (cursor := page.cursor) is None:
            return
        size = min(size * 8, 1000)


def rewrites(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Set | Delete]:
    """The writes that turn some documents, by key, into others."""
    # What is equal is compared as JSON too, since equality takes True for 1.
    changed = [k for k in new if old.get(k) != new[k] or encode(old[k]) != encode(new[k])]
    gone = [key for key in old if key not in new]
    return [*map(Delete, gone), *(Set(key, new[key]) for key in changed)]


def described(error: BaseException) -> str:
    """What ended a hold, as text that can always be stored."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return text[:2000].encode(errors="replace").decode()


class Keeper:
    """Renews a lease from a thread, which a busy event loop or a slow call does not hold up."""

    def __init__(self, renew: Callable[[], object], length: float) -> None:
        self.lost = False
        self._stopped = threading.Event()
        self._thread = threading.Thread(
            target=self._keep, args=(renew, length / RENEWALS), name="crux-lease", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _keep(self, renew: Callable[[], object], every: float) -> None:
        while not self._stopped.wait(every):
            try:
                renew()
            except (Conflict, NotFound, Closed):
                self.lost = True
                return
            except CruxError as error:
                log.warning("a lease could not be renewed, and will be tried again: %s", error)


def wait_for(
    store: CruxStore, attempt: Callable[[], R | None], probe: Probe, timeout: Seconds | None
) -> R | None:
    """Attempt until there is a result or the time is up: now, then as `probe` gives news.

    `probe(tx)` must be true, and new, whenever an attempt is worth making.
    """
    left = _countdown(timeout)
    if (result := attempt()) is not None or left() == 0:
        return result
    with store.watch(probe) as live, suppress(TimeoutError):
        while result is None and left() != 0:
            live.until(bool, left())
            result = attempt()
    return result


async def await_for(
    store: CruxStore,
    attempt: Callable[[], R | None],
    probe: Probe,
    timeout: Seconds | None,
    undo: Callable[[R], object] | None = None,
) -> R | None:
    """As `wait_for`, with no thread held between attempts."""
    left = _countdown(timeout)
    if (result := await uncut(attempt, undo)) is not None or left() == 0:
        return result
    with store.watch(probe) as live, suppress(TimeoutError):
        while result is None and left() != 0:
            await live.auntil(bool, left())
            result = await uncut(attempt, undo)
    return result


async def uncut(work: Callable[[], R], undo: Callable[[Any], object] | None = None) -> R:
    """Work on a thread. A cancelled caller waits it out, and gives what it got to `undo`."""
    import asyncio

    working = _steadfast()(in_thread(work))
    try:
        result: R = await working
    except asyncio.CancelledError:
        try:
            if (result := working.result()) is not None and undo:
                await uncut(partial(undo, result))
        except CruxError as error:
            log.warning("a cancelled call failed as well: %s", error)
        raise
    return result


@cache
def _steadfast() -> "type[asyncio.Task[Any]]":
    """A task that refuses to be cancelled. Whoever awaits it is cancelled once it has ended.

    A shield will not do: a loop that is ending cancels every task, the shielded ones too.
    """
    import asyncio

    class Steadfast(asyncio.Task[Any]):
        def cancel(self, msg: object = None) -> bool:
            return False

    return Steadfast


def _countdown(timeout: Seconds | None) -> Callable[[], float | None]:
    if timeout is None:
        return lambda: None
    end = time.monotonic() + seconds(timeout, "timeout", least=0)
    return lambda: max(0.0, end - time.monotonic())
