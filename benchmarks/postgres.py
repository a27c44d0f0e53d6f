"""Crux on PostgreSQL, beside LangGraph's PostgresStore on the same server."""

import asyncio
import itertools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing
from functools import cache, partial
from typing import Any

import numpy as np
import psycopg
from langgraph.store.base import PutOp
from langgraph.store.postgres import AsyncPostgresStore, PostgresStore

import crux
from benchmarks import corpus, embeddings, servers, workloads
from benchmarks.corpus import BATCH, GROUPS, NAMESPACE
from benchmarks.embeddings import QUERIES, TOP, Data
from benchmarks.figures import CRUX, AtLeast, Beats, Line, Unit, Within, duration, rate
from benchmarks.processes import LOOPBACK, Dialogue, program
from benchmarks.run import Run, Table, Trial, Unavailable, expect, progress
from benchmarks.stores import PREFIX, AsyncLangGraph, Crux, Entry, LangGraph
from benchmarks.timing import Calls, awaited, for_seconds, in_turn

PEER, TENTH, GRAPH = "LangGraph", "100,000", "past the budget"
POOL: Any = {"max_size": 10}


class Database:
    """A server with its default settings, so each commit is synced."""

    def __init__(self, run: Run) -> None:
        server = servers.postgresql(run)
        self.url = f"postgresql://bench:{server.secret}@{LOOPBACK}:{server.port}/postgres"
        self._run = run

    def sql(self, statement: str) -> list[Any]:
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement.encode())
            return cursor.fetchall() if cursor.description else []

    def settle(self) -> None:
        """What autovacuum and the checkpointer would otherwise do during a timed round."""
        self.sql("VACUUM ANALYZE")
        self.sql("CHECKPOINT")

    def crux(self, count: int) -> Crux:
        store = Crux(self._run, f"{self.url}?schema=crux_{count}")
        for batch in corpus.batches(count):
            store.set_many(batch)
        self.settle()
        return store

    def with_pgvector(self) -> "Database":
        if not self.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
            raise Unavailable("put a PostgreSQL that has pgvector first on PATH.")
        self.sql("CREATE EXTENSION vector")
        self.sql("ALTER DATABASE postgres SET maintenance_work_mem = '2GB'")  # for building HNSW
        return self


class _Peer(LangGraph):
    def __init__(self, run: Run, database: Database) -> None:
        self.store = run.enter(PostgresStore.from_conn_string(database.url))
        self.store.setup()
        for batch in corpus.batches(run.documents):
            self.set_many(batch)
        database.settle()
        self._pooled = run.enter(PostgresStore.from_conn_string(database.url, pool_config=POOL))

    def pooled_set(self, entry: Entry) -> None:
        self._pooled.put(PREFIX, *entry)


class _AsyncPeer(AsyncLangGraph):
    def __init__(self, run: Run, database: Database) -> None:
        self.runner, opened = run.enter(asyncio.Runner()), AsyncExitStack()
        run.defer(lambda: self.runner.run(opened.aclose()))
        store = AsyncPostgresStore.from_conn_string(database.url, pool_config=POOL)
        self.store = self.runner.run(opened.enter_async_context(store))


def _in_threads(run: Run, call: Callable[[Any], object]) -> Calls:
    pool = run.enter(ThreadPoolExecutor(32))

    def calls(inputs: list[Any]) -> tuple[float, list[Any]]:
        started = time.perf_counter()
        list(pool.map(lambda first: list(map(call, inputs[first::32])), range(32)))
        return time.perf_counter() - started, inputs

    return calls


def _works(run: Run, store: Any, twin: Any, count: int) -> dict[str, Callable[[], Trial]]:
    """Reads come first, so that they meet the store as it was loaded."""
    by_key, starts = isinstance(store, Crux), itertools.count(10**7, 10**7)
    return {
        "get": lambda: workloads.gets(run, in_turn(store.get), count),
        "async get": lambda: workloads.gets(run, awaited(twin.runner, twin.aget), count),
        "page of 50, at any depth": lambda: workloads.pages(
            run,
            in_turn((store.with_cursors() if by_key else store).page),
            corpus.page_depths(count),
            by_key,
        ),
        "page of 50, 1% filter": lambda: workloads.filtered_pages(run, store.filtered, by_key),
        "write, one caller": lambda: workloads.sets(
            store, in_turn(store.set), next(starts), run.scaled(400)
        ),
        "writes, 32 asyncio tasks": lambda: workloads.sets(
            store, awaited(twin.runner, twin.aset, tasks=32), next(starts), 32 * run.scaled(100)
        ),
        "writes, 32 threads": lambda: workloads.sets(
            store,
            _in_threads(run, store.set if by_key else store.pooled_set),
            next(starts),
            32 * run.scaled(50),
        ),
        "batches of 1,000": lambda: workloads.batches(
            store, in_turn(store.set_many), next(starts), run.scaled(3)
        ),
    }


def _line(work: str, seconds: Any, *targets: Any) -> Line:
    if work.startswith("page"):
        return duration(work, seconds, *targets)
    return rate(work, seconds, *targets, items=BATCH if work.startswith("batches") else 1)


def postgres_documents(run: Run) -> list[Line]:
    """The work of the documents table, on one PostgreSQL server over loopback.

    LangGraph is its `PostgresStore` on one connection. Threads and its `AsyncPostgresStore` have
    a pool of ten. Neither side has an index on the filtered field.
    """
    database = Database(run)
    ours, theirs = database.crux(run.documents), _Peer(run, database)
    sides = {
        CRUX: _works(run, ours, ours, run.documents),
        PEER: _works(run, theirs, _AsyncPeer(run, database), run.documents),
    }
    return [
        _line(
            work,
            run.compare({side: works[work] for side, works in sides.items()}),
            Beats(1 if work.endswith(("get", "one caller")) else 2, PEER),
        )
        for work in sides[CRUX]
    ]


def postgres_growth(run: Run) -> list[Line]:
    """The same work among a million documents and among 100,000, as the time of one call."""
    database, sides = Database(run), {}
    for side, count in (CRUX, 10 * run.documents), (TENTH, run.documents):
        store = database.crux(count)
        sides[side] = _works(run, store, store, count)
    return [
        duration(
            f"among a million: {work}",
            run.compare({side: works[work] for side, works in sides.items()}),
            Within(2, TENTH),
        )
        for work in sides[CRUX]
    ]


def postgres_processes(run: Run) -> list[Line]:
    """Four processes, each writing to a namespace of its own: from one caller, or 32 tasks.

    They and the database share the machine's cores, so this is a floor for one database.
    """
    database = Database(run)

    def side(system: str, tasks: int) -> Trial:
        children = []
        for number in range(4):
            command = program("postgres_writer", system, database.url, f"{tasks}-{number}")
            children.append(run.enter(closing(Dialogue(command))))
            expect(children[-1].ask("ready"), True)  # one at a time: LangGraph's setup would race

        def play() -> float:
            with ThreadPoolExecutor(len(children)) as pool:
                started = time.perf_counter()
                written = sum(pool.map(lambda c: c.ask(f"{tasks} {2 * run.seconds}"), children))
                return (time.perf_counter() - started) / written

        return play

    return [
        rate(
            f"writes, 4 processes of {tasks}",
            run.compare({s: partial(side, s.lower(), tasks) for s in (CRUX, PEER)}),
            Beats(2, PEER),
        )
        for tasks in (1, 32)
    ]


def _crux_finder(run: Run, database: Database, data: Data, **options: Any) -> Callable[..., Any]:
    notes = run.enter(closing(crux.open(database.url, **options))).namespace(NAMESPACE)
    if not notes.list(limit=1).docs:
        for first in range(0, len(data.vectors), BATCH):
            batch = corpus.documents(first, BATCH)
            notes.set_many(batch, vectors=data.vectors[first : first + BATCH])

    def find(filter: dict[str, Any] | None, query: int) -> list[str]:
        return [hit.key for hit in notes.search(vector=data.queries[query], filter=filter)]

    started = time.monotonic()
    while options and not database.sql("SELECT 1 FROM crux.graphs WHERE measured > 0"):
        find(None, 0)  # a search asks for the graph
        time.sleep(5)
    if options:
        progress(f"  the graph took {time.monotonic() - started:.0f} s")
    find(None, 0)
    return find


def _peer_finder(run: Run, database: Database, data: Data) -> Callable[..., Any]:
    """Its embedder looks a vector up by number. The HNSW index is built after the load."""
    every = np.concatenate([data.vectors, data.queries])
    index: Any = {"dims": every.shape[1], "fields": ["number"]}
    index["embed"] = lambda texts: every[list(map(int, texts))].tolist()
    store = run.enter(PostgresStore.from_conn_string(database.url, index=index))
    store.setup()
    hnsw = "indexdef ~ 'hnsw' AND tablename = 'store_vectors'"
    [(name, definition)] = database.sql(f"SELECT indexname, indexdef FROM pg_indexes WHERE {hnsw}")
    database.sql(f"DROP INDEX {name}")
    for batch in corpus.batches(len(data.vectors)):
        store.batch([PutOp(PREFIX, key, value) for key, value in batch.items()])
    database.sql(definition)

    def find(filter: dict[str, Any] | None, query: int) -> list[str]:
        asked = str(len(data.vectors) + query)
        return [item.key for item in store.search(PREFIX, query=asked, filter=filter, limit=TOP)]

    return find


def postgres_search(run: Run) -> list[Line]:
    """The top ten of 100,000 real embeddings, with their documents. No query is embedded.

    "past the budget" is Crux with `search_memory` at 1 MiB, which takes it through pgvector.
    LangGraph has its default HNSW index. Recall is over the queries that were timed.
    """
    data, database = embeddings.real(run, run.documents), Database(run).with_pgvector()
    makers = {CRUX: _crux_finder, GRAPH: partial(_crux_finder, search_memory=2**20)}
    makers[PEER] = _peer_finder

    @cache
    def finder(side: str) -> Callable[..., Any]:
        find = makers[side](run, database, data)
        database.settle()
        return find

    def lines(work: str, groups: int) -> list[Line]:
        filter = {"group": {"$lt": groups} if groups > 1 else 0} if groups < GROUPS else None
        found: dict[str, dict[int, list[int]]] = {}

        def trial(side: str) -> Trial:
            def note(query: int, keys: list[str]) -> None:
                found.setdefault(side, {})[query] = list(map(corpus.number_of, keys))

            calls = in_turn(partial(finder(side), filter))
            return for_seconds(run.seconds, calls, itertools.cycle(range(QUERIES)), note)

        seconds = run.compare({side: partial(trial, side) for side in makers})
        recalls: Any = {side: data.recall(its, groups) for side, its in found.items()}
        return [
            duration(work, seconds, Beats(2, PEER)),
            Line(f"{work}: recall", Unit.RECALL, recalls, [AtLeast(0.99)]),
        ]

    works = {"search": GROUPS, "search, 50% filter": 50, "search, 1% filter": 1}
    return [line for work in works.items() for line in lines(*work)]


ROWS = [postgres_documents, postgres_processes, postgres_search, postgres_growth]
TABLE = Table("postgres", "On PostgreSQL", ROWS)
