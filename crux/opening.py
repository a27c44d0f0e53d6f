"""`crux.open`: from a path or a URL to a store."""

import os
import re
from collections.abc import Callable

from crux import limits
from crux.backends import Backend
from crux.clock import Clock
from crux.engine.local import LocalStore
from crux.errors import InvalidInput, NotFound, shown
from crux.store import CruxStore
from crux.twins import threaded

_SWEEP_SECONDS = 10.0


def open(
    target: str | os.PathLike[str] = ":memory:",
    *,
    key: str | None = None,
    timeout: float = 30.0,
    create: bool = True,
    clock: Callable[[], float] | None = None,
    history: int = limits.HISTORY,
    sweep_every: float | None = _SWEEP_SECONDS,
) -> CruxStore:
    """Open a file, ":memory:", or a server's "ws://host:port".

    For a server: `key` is its key, by default the CRUX_KEY variable, and `timeout` is how many
    seconds a call waits for a lost connection to come back.

    For the others: `create=False` refuses a file that does not exist, `clock` replaces `time.time`,
    `history` is how many changes the feed keeps, and `sweep_every` is the seconds between removals
    of expired documents and old history (None: only on `sweep()`).
    """
    if not isinstance(target, str | os.PathLike) or not (name := os.fspath(target)) or "\0" in name:
        raise InvalidInput(f"expected a path, a URL or ':memory:', not {shown(target)}")
    if url := re.match(r"([A-Za-z][A-Za-z0-9+.-]+)://", name):
        if (clock, history, sweep_every) != (None, limits.HISTORY, _SWEEP_SECONDS):
            raise InvalidInput("clock, history and sweep_every are for the server to set")
        return _opener(url[1].lower())(name, key=key, timeout=timeout)
    if key is not None:
        raise InvalidInput(f"a key is for a server, but {shown(name)} does not start with ws://")
    if type(history) is not int or history < 1:
        raise InvalidInput(f"history must be a number of changes from 1 up, not {shown(history)}")
    if sweep_every is not None and not (isinstance(sweep_every, int | float) and sweep_every > 0):
        raise InvalidInput(f"sweep_every must be seconds or None, not {shown(sweep_every)}")
    backend = _backend(name, create)
    return CruxStore(LocalStore(backend, Clock(clock), history=history, sweep_every=sweep_every))


aopen = threaded(open)


def _backend(name: str, create: bool) -> Backend:
    if name == ":memory:":
        from crux.backends.memory import MemoryBackend

        return MemoryBackend()
    from crux.backends.sqlite import SqliteBackend

    # Absolute, since connections open later, perhaps after a chdir.
    path = os.path.abspath(os.path.expanduser(name))
    if not create and not os.path.exists(path):
        raise NotFound(f"there is no store at {path}")
    return SqliteBackend(path)


def _opener(scheme: str) -> Callable[..., CruxStore]:
    from importlib.metadata import entry_points

    known = entry_points(group="crux.stores")
    if scheme not in known.names:
        schemes = ", ".join(f"{name}://" for name in sorted(known.names))
        raise InvalidInput(f"Crux cannot open {scheme}://; it opens a path, ':memory:', {schemes}")
    return known[scheme].load()  # type: ignore[no-any-return]
