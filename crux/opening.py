"""`crux.open`: from a path or a URL to a store."""

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from crux import limits
from crux.backends import Backend
from crux.backends.buckets import Bucket, FolderBucket, MemoryBucket, bucket_for
from crux.clock import Clock
from crux.embedding.choice import EmbedderSpec, embedder_for
from crux.engine.local import LocalStore
from crux.errors import InvalidInput, NotFound, Unavailable, shown
from crux.store import CruxStore
from crux.twins import threaded

if TYPE_CHECKING:
    from obstore.store import ObjectStore

_SWEEP_SECONDS = 10.0
_POSTGRES = "postgresql", "postgres"


def open(
    target: str | os.PathLike[str] = ":memory:",
    *,
    embed: EmbedderSpec | Literal[False] | None = None,
    blobs: "str | os.PathLike[str] | ObjectStore | None" = None,
    key: str | None = None,
    timeout: float = 30.0,
    create: bool = True,
    clock: Callable[[], float] | None = None,
    history: int = limits.HISTORY,
    sweep_every: float | None = _SWEEP_SECONDS,
    search_memory: int = limits.SEARCH_MEMORY,
) -> CruxStore:
    """Open a file, ":memory:", a database's "postgresql://...", or a server's "ws://host:port".

    `embed` makes vectors of texts: "local", "local:FOLDER", "openai:MODEL", or a function. By
    default it is the one that the store remembers, or a server's own; False is none.

    `timeout` is how many seconds a call waits for a lost connection to come back. `key` is a
    server's key, by default the CRUX_KEY variable.

    For the others: `create=False` refuses a missing store, `clock` replaces `time.time`,
    `history` is how many changes the feed keeps, and `sweep_every` is the seconds between removals
    of expired documents and old history (None: only on `sweep()`). `search_memory` is the
    bytes that search indexes may take. `blobs` is where to keep blobs, if not beside the file or in
    the database: a folder, a URL such as "s3://bucket/prefix", or an obstore store.
    """
    name = os.fspath(target) if isinstance(target, str | os.PathLike) else ""
    if not name or not isinstance(name, str) or re.search("[\0\ud800-\udfff]", name):
        raise InvalidInput(f"expected a path, a URL or ':memory:', not {shown(target)}")
    embedder = embed if embed is None or embed is False else embedder_for(embed)
    url = re.match(r"([A-Za-z][A-Za-z0-9+.-]+)://", name)
    if url and url[1].lower() not in _POSTGRES:
        defaults = None, None, limits.HISTORY, _SWEEP_SECONDS, limits.SEARCH_MEMORY
        if (blobs, clock, history, sweep_every, search_memory) != defaults or embed is False:
            raise InvalidInput(
                "blobs, clock, history, sweep_every, search_memory and embed=False are for a "
                "server to set"
            )
        remote = _opener(url[1].lower())(name, key=key, timeout=timeout)
        return remote.with_embedder(embedder) if embedder else remote
    if key is not None:
        raise InvalidInput("a key is for a server, and this store's name does not start with ws://")
    if not (isinstance(timeout, int | float) and timeout > 0):
        raise InvalidInput(f"timeout must be a number of seconds, not {shown(timeout)}")
    if type(history) is not int or history < 1:
        raise InvalidInput(f"history must be a number of changes from 1 up, not {shown(history)}")
    if sweep_every is not None and not (isinstance(sweep_every, int | float) and sweep_every > 0):
        raise InvalidInput(f"sweep_every must be seconds or None, not {shown(sweep_every)}")
    if clock is not None and not callable(clock):
        raise InvalidInput(f"clock must be a function that gives the time, not {shown(clock)}")
    if type(search_memory) is not int or search_memory < 1:
        raise InvalidInput(f"search_memory must be a number of bytes, not {shown(search_memory)}")
    bucket = None if blobs is None else bucket_for(blobs)
    backend, own_bucket = _database(name, create, timeout) if url else _embedded(name, create)
    return CruxStore(
        LocalStore(
            backend,
            bucket or own_bucket,
            Clock(clock),
            history=history,
            sweep_every=sweep_every,
            embedder=embedder,
            search_memory=search_memory,
        )
    )


aopen = threaded(open)


def described(target: str) -> str:
    """A store's path or URL as it may be shown: without a login or parameters."""
    return re.sub(r"(?s)^([\w+.-]+://)(?:[^/?]*@)?([^?]*).*", r"\1\2", target)


def _database(url: str, create: bool, timeout: float) -> tuple[Backend, Bucket]:
    try:
        from crux.backends.postgres import PostgresBackend
    except ImportError as error:
        raise Unavailable(
            f"PostgreSQL needs psycopg ({error}); install Crux with its `postgres` extra"
        ) from None
    backend = PostgresBackend(url, create=create, timeout=timeout)
    return backend, backend.bucket


def _embedded(name: str, create: bool) -> tuple[Backend, Bucket]:
    if name == ":memory:":
        from crux.backends.memory import MemoryBackend

        return MemoryBackend(), MemoryBucket()
    from crux.backends.sqlite import SqliteBackend

    # Absolute, since connections open later, perhaps after a chdir.
    path = os.path.abspath(os.path.expanduser(name))
    if not create and not os.path.exists(path):
        raise NotFound(f"there is no store at {path}")
    file = os.path.realpath(path)  # as for `-wal`
    return SqliteBackend(path), FolderBucket(f"{file}-blobs", as_private_as=file)


def _opener(scheme: str) -> Callable[..., CruxStore]:
    from importlib.metadata import entry_points

    known = entry_points(group="crux.stores")
    if scheme not in known.names:
        schemes = ", ".join(f"{name}://" for name in sorted([*known.names, "postgresql"]))
        raise InvalidInput(f"Crux cannot open {scheme}://; it opens a path, ':memory:', {schemes}")
    return known[scheme].load()  # type: ignore[no-any-return]
