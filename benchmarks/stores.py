"""Each system behind the same few methods, already holding the corpus.

Every read returns decoded values. Where a peer leaves encoding to its user it gets msgspec, which
is what Crux uses.
"""

import asyncio
import os
import shutil
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import Any, cast

import apsw
import diskcache
import redis
from langgraph.store.base import PutOp
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore
from msgspec.json import decode, encode

import crux
from benchmarks import corpus, servers
from benchmarks.corpus import NAMESPACE, PAGE, Page, Value
from benchmarks.processes import LOOPBACK
from benchmarks.run import Run

Entry = tuple[str, Value]
Load = Callable[[Path, int], None]

PREFIX = (NAMESPACE,)
WAL = ["PRAGMA journal_mode=WAL", "PRAGMA synchronous=FULL"]


def loaded(run: Run, load: Load, count: int | None = None) -> Path:
    """The current row's own copy of a closed store, which is loaded once in a run."""
    count = count or run.documents
    original = run.scratch / f"{load.__name__}-{count}"
    if not original.exists():
        unfinished = run.folder() / "loading"
        unfinished.mkdir()
        load(unfinished / "store.db", count)
        unfinished.rename(original)
    copy = shutil.copytree(original, run.folder() / "copy")
    # Or the first timed commits would wait behind the copy's dirty pages.
    for path in copy.rglob("*"):
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
    return copy / "store.db"


def load_crux(path: Path, count: int) -> None:
    with closing(crux.open(str(path))) as store:
        for batch in corpus.batches(count):
            store.namespace(NAMESPACE).set_many(batch)


class Crux:
    def __init__(self, run: Run, location: str | Path, **options: Any) -> None:
        store = run.enter(closing(crux.open(str(location), **options)))
        self.notes = store.namespace(NAMESPACE)
        self.runner = run.enter(asyncio.Runner())
        self._cursors: list[str | None] = [None]

    @classmethod
    def with_corpus(cls, run: Run, count: int | None = None) -> "Crux":
        return cls(run, loaded(run, load_crux, count))

    def set(self, entry: Entry) -> None:
        self.notes.set(*entry)

    async def aset(self, entry: Entry) -> None:
        await self.notes.aset(*entry)

    def set_many(self, batch: dict[str, Value]) -> None:
        self.notes.set_many(batch)

    def get(self, key: str) -> object:
        doc = self.notes.get(key)
        return doc and doc.value

    async def aget(self, key: str) -> object:
        doc = await self.notes.aget(key)
        return doc and doc.value

    def with_cursors(self) -> "Crux":
        """Walk every page, since a reader at any depth holds the previous page's cursor."""
        while cursor := self.notes.list(limit=PAGE, cursor=self._cursors[-1]).cursor:
            self._cursors.append(cursor)
        return self

    def with_index(self) -> "Crux":
        self.notes.index("group")
        return self

    def page(self, depth: int) -> Page:
        page = self.notes.list(limit=PAGE, cursor=self._cursors[depth // PAGE])
        return [(doc.key, doc.value) for doc in page.docs]

    def filtered(self, group: int) -> Page:
        page = self.notes.list(filter={"group": group}, limit=PAGE)
        return [(doc.key, doc.value) for doc in page.docs]


def load_langgraph(path: Path, count: int) -> None:
    with SqliteStore.from_conn_string(str(path)) as store:
        store.setup()
        for batch in corpus.batches(count):
            store.batch([PutOp(PREFIX, key, value) for key, value in batch.items()])


class LangGraph:
    def __init__(self, run: Run, wal: bool = False) -> None:
        self.store = run.enter(SqliteStore.from_conn_string(str(loaded(run, load_langgraph))))
        for pragma in WAL if wal else []:
            self.store.conn.execute(pragma).fetchall()
        self.store.setup()

    def set(self, entry: Entry) -> None:
        self.store.put(PREFIX, *entry)

    def set_many(self, batch: dict[str, Value]) -> None:
        self.store.batch([PutOp(PREFIX, key, value) for key, value in batch.items()])

    def get(self, key: str) -> object:
        item = self.store.get(PREFIX, key)
        return item and item.value

    def page(self, depth: int) -> Page:
        items = self.store.search(PREFIX, limit=PAGE, offset=depth)
        return [(item.key, item.value) for item in items]

    def filtered(self, group: int) -> Page:
        items = self.store.search(PREFIX, filter={"group": group}, limit=PAGE)
        return [(item.key, item.value) for item in items]


class AsyncLangGraph:
    def __init__(self, run: Run, wal: bool = False) -> None:
        path = str(loaded(run, load_langgraph))
        self.runner = run.enter(asyncio.Runner())
        opened = AsyncExitStack()
        run.defer(lambda: self.runner.run(opened.aclose()))

        async def connect() -> AsyncSqliteStore:
            store = await opened.enter_async_context(AsyncSqliteStore.from_conn_string(path))
            for pragma in WAL if wal else []:
                await store.conn.execute_fetchall(pragma)
            await store.setup()
            return store

        self.store = self.runner.run(connect())

    async def aset(self, entry: Entry) -> None:
        await self.store.aput(PREFIX, *entry)

    async def aget(self, key: str) -> object:
        item = await self.store.aget(PREFIX, key)
        return item and item.value

    def get(self, key: str) -> object:
        return self.runner.run(self.aget(key))


def load_diskcache(path: Path, count: int) -> None:
    with diskcache.Cache(path) as cache:
        for batch in corpus.batches(count):
            with cache.transact():
                for key, value in batch.items():
                    cache.set(key, value)


class Diskcache:
    def __init__(self, run: Run) -> None:
        self.cache = run.enter(diskcache.Cache(loaded(run, load_diskcache)))

    def get(self, key: str) -> object:
        return self.cache.get(key)


def _connect_apsw(path: Path) -> apsw.Connection:
    connection = apsw.Connection(str(path))
    for pragma in WAL:
        connection.execute(pragma).fetchall()
    return connection


def load_apsw(path: Path, count: int) -> None:
    with closing(_connect_apsw(path)) as connection, connection:
        connection.execute("CREATE TABLE docs (key TEXT NOT NULL UNIQUE, value BLOB NOT NULL)")
        for batch in corpus.batches(count):
            connection.executemany(
                Apsw.UPSERT, zip(batch, map(encode, batch.values()), strict=True)
            )


class Apsw:
    UPSERT = "INSERT INTO docs VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"

    def __init__(self, run: Run) -> None:
        self.connection = run.enter(closing(_connect_apsw(loaded(run, load_apsw))))

    def set(self, entry: Entry) -> None:
        self.connection.execute(self.UPSERT, (entry[0], encode(entry[1])))

    def set_many(self, batch: dict[str, Value]) -> None:
        with self.connection:
            rows = zip(batch, map(encode, batch.values()), strict=True)
            self.connection.executemany(self.UPSERT, rows)

    def get(self, key: str) -> object:
        return decode(self.connection.execute("SELECT value FROM docs WHERE key = ?", (key,)).get)


class Redis:
    """A string for each document. Sorted sets of keys give order, and the index on `group`."""

    def __init__(self, run: Run, ordered: bool = False) -> None:
        server = servers.redis(run)
        # Typed as Any because redis-py's annotations cover its asyncio client as well.
        self.client = cast(Any, run.enter(redis.Redis(LOOPBACK, server.port, 0, server.secret)))
        keys = [corpus.key(number) for number in range(run.documents)]
        for batch in corpus.batches(run.documents):
            self.set_many(batch)
        if ordered:
            self.client.zadd("keys", dict.fromkeys(keys, 0))
            for group in range(corpus.GROUPS):
                self.client.zadd(f"group:{group}", dict.fromkeys(keys[group :: corpus.GROUPS], 0))
        self.settle()

    def settle(self) -> None:
        """Wait out a rewrite of the log, which would otherwise slow the next side's round."""
        while self.client.info("persistence")["aof_rewrite_in_progress"]:
            time.sleep(0.05)

    def set(self, entry: Entry) -> None:
        self.client.set(entry[0], encode(entry[1]))

    def set_many(self, batch: dict[str, Value]) -> None:
        self.client.mset({key: encode(value) for key, value in batch.items()})

    def get(self, key: str) -> object:
        return decode(self.client.get(key))

    def _fetch(self, keys: list[bytes]) -> Page:
        values = self.client.mget(keys)
        return [(key.decode(), decode(value)) for key, value in zip(keys, values, strict=True)]

    def page(self, depth: int) -> Page:
        return self._fetch(self.client.zrange("keys", depth, depth + PAGE - 1))

    def filtered(self, group: int) -> Page:
        found: Page = []
        start = 0
        while len(found) < PAGE and (keys := self.client.zrange("keys", start, start + 999)):
            for key, encoded in zip(keys, self.client.mget(keys), strict=True):
                if (value := decode(encoded))["group"] == group:
                    found.append((key.decode(), value))
            start += len(keys)
        return found[:PAGE]

    def indexed(self, group: int) -> Page:
        return self._fetch(self.client.zrange(f"group:{group}", 0, PAGE - 1))
