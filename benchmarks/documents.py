"""Reads and durable writes of documents, beside other stores."""

from contextlib import closing
from pathlib import Path

from benchmarks import corpus, workloads
from benchmarks.corpus import BATCH, NAMESPACE
from benchmarks.figures import CRUX, Beats, Line, duration, rate
from benchmarks.processes import Dialogue, program
from benchmarks.run import Run, Table, Trial, expect
from benchmarks.stores import (
    Apsw,
    AsyncLangGraph,
    Crux,
    Diskcache,
    LangGraph,
    Redis,
    load_crux,
    load_langgraph,
    loaded,
)
from benchmarks.timing import awaited, in_turn

Writable = Crux | LangGraph | Redis | Apsw


def _settled(store: Writable, trial: Trial) -> Trial:
    def play() -> float:
        seconds = trial()
        if isinstance(store, Redis):
            store.settle()
        return seconds

    return play


def write(run: Run) -> list[Line]:
    """One caller writes 1,000 new keys a round, in ascending order, each synced before it returns.

    Redis has `appendfsync always` and does a plain SET, with no sorted set to keep up. Bare apsw is
    one upsert into a table with a unique key, with WAL and `synchronous=FULL`.
    """

    def trial(store: Writable) -> Trial:
        writes = workloads.sets(store, in_turn(store.set), run.documents, run.scaled(1_000))
        return _settled(store, writes)

    seconds = run.compare(
        {
            CRUX: lambda: trial(Crux.with_corpus(run)),
            "LangGraph": lambda: trial(LangGraph(run)),
            "LangGraph with WAL": lambda: trial(LangGraph(run, wal=True)),
            "Redis": lambda: trial(Redis(run)),
            "apsw": lambda: trial(Apsw(run)),
        }
    )
    return [rate("durable write, one caller", seconds, Beats(4, "LangGraph"), Beats(0.8, "apsw"))]


def concurrent_writes(run: Run) -> list[Line]:
    """32 asyncio tasks on the standard event loop each await one durable write at a time.

    6,400 new keys a round, in ascending order. LangGraph is its `AsyncSqliteStore`.
    """

    def trial(store: Crux | AsyncLangGraph) -> Trial:
        calls = awaited(store.runner, store.aset, tasks=32)
        return workloads.sets(store, calls, run.documents, 32 * run.scaled(200))

    seconds = run.compare(
        {
            CRUX: lambda: trial(Crux.with_corpus(run)),
            "LangGraph": lambda: trial(AsyncLangGraph(run)),
            "LangGraph with WAL": lambda: trial(AsyncLangGraph(run, wal=True)),
        }
    )
    return [rate("durable writes, 32 asyncio tasks", seconds, Beats(3, "LangGraph"))]


def batch(run: Run) -> list[Line]:
    """Ten durable batches of 1,000 new keys a round, in ascending order; documents per second.

    Crux's `set_many`, LangGraph's `batch`, one MSET, or one `executemany` in a transaction.
    """

    def trial(store: Writable) -> Trial:
        writes = workloads.batches(store, in_turn(store.set_many), run.documents, run.scaled(10))
        return _settled(store, writes)

    seconds = run.compare(
        {
            CRUX: lambda: trial(Crux.with_corpus(run)),
            "LangGraph": lambda: trial(LangGraph(run)),
            "LangGraph with WAL": lambda: trial(LangGraph(run, wal=True)),
            "Redis": lambda: trial(Redis(run)),
            "apsw": lambda: trial(Apsw(run)),
        }
    )
    return [rate("batches of 1,000", seconds, Beats(2, "LangGraph"), items=BATCH)]


def get(run: Run) -> list[Line]:
    """Keys drawn uniformly from the whole store, with the file in the system's page cache."""

    def trial(store: workloads.Readable) -> Trial:
        return workloads.gets(run, in_turn(store.get), run.documents)

    seconds = run.compare(
        {
            CRUX: lambda: trial(Crux.with_corpus(run)),
            "diskcache": lambda: trial(Diskcache(run)),
            "LangGraph": lambda: trial(LangGraph(run)),
            "LangGraph with WAL": lambda: trial(LangGraph(run, wal=True)),
            "apsw": lambda: trial(Apsw(run)),
        }
    )
    return [rate("get", seconds, Beats(2, "diskcache"))]


def async_get(run: Run) -> list[Line]:
    """As `get`, awaited one at a time by one task."""

    def trial(store: Crux | AsyncLangGraph) -> Trial:
        return workloads.gets(run, awaited(store.runner, store.aget), run.documents)

    seconds = run.compare(
        {
            CRUX: lambda: trial(Crux.with_corpus(run)),
            "LangGraph": lambda: trial(AsyncLangGraph(run)),
        }
    )
    return [rate("async get", seconds, Beats(10, "LangGraph"))]


def page(run: Run) -> list[Line]:
    """Mean time of a page of 50, over depths spread evenly through the store.

    Crux resumes from a cursor, and Redis does a ZRANGE on a sorted set of keys and then an MGET.
    LangGraph has only an offset, and only its own order, newest first.
    """

    def trial(store: Crux | Redis | LangGraph) -> Trial:
        depths = corpus.page_depths(run.documents)
        return workloads.pages(run, in_turn(store.page), depths, not isinstance(store, LangGraph))

    seconds = run.compare(
        {
            CRUX: lambda: trial(Crux.with_corpus(run).with_cursors()),
            "Redis": lambda: trial(Redis(run, ordered=True)),
            "LangGraph": lambda: trial(LangGraph(run)),
        }
    )
    return [duration("page of 50, at any depth", seconds, Beats(2, "Redis"))]


def filtered_page(run: Run) -> list[Line]:
    """The first 50 documents of a random one of 100 groups, with no index on the field.

    Redis fetches 1,000 documents at a time in key order, and filters them in the client.
    """
    seconds = run.compare(
        {
            CRUX: lambda: workloads.filtered_pages(run, Crux.with_corpus(run).filtered),
            "Redis": lambda: workloads.filtered_pages(run, Redis(run, ordered=True).filtered),
            "LangGraph": lambda: workloads.filtered_pages(run, LangGraph(run).filtered, False),
        }
    )
    return [duration("page of 50, 1% filter", seconds, Beats(2, "Redis"))]


def indexed_page(run: Run) -> list[Line]:
    """As `filtered_page`, after `index("group")`; Redis has a sorted set for each group."""
    seconds = run.compare(
        {
            CRUX: lambda: workloads.filtered_pages(
                run, Crux.with_corpus(run).with_index().filtered
            ),
            "Redis": lambda: workloads.filtered_pages(run, Redis(run, ordered=True).indexed),
        }
    )
    return [duration("page of 50, 1% filter, indexed", seconds, Beats(2, "Redis"))]


def startup(run: Run) -> list[Line]:
    """In a fresh interpreter, from before the import until a full store has answered one get.

    The get counts whatever a store puts off until first use. Python's own start is left out.
    """

    def trial(system: str, path: Path) -> Trial:
        def play() -> float:
            with closing(Dialogue(program("opener", system, path, NAMESPACE))) as child:
                seconds, value = child.ask("open")
            expect(value, corpus.document(0))
            return float(seconds)

        return play

    seconds = run.compare(
        {
            CRUX: lambda: trial("crux", loaded(run, load_crux)),
            "LangGraph": lambda: trial("langgraph", loaded(run, load_langgraph)),
        }
    )
    return [duration("import and open", seconds, Beats(4, "LangGraph"))]


TABLE = Table(
    "documents",
    "Documents",
    [write, concurrent_writes, batch, get, async_get, page, filtered_page, indexed_page, startup],
)
