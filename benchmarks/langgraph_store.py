"""One LangGraph program on its SQLite store and on Crux, beside Crux's own call for the same."""

import asyncio
import itertools
import statistics
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import apsw
import numpy as np
from langgraph.store.base import BaseStore, PutOp
from langgraph.store.sqlite import SqliteStore

import crux
from benchmarks import corpus, stores, workloads
from benchmarks.corpus import BATCH, PAGE
from benchmarks.figures import CRUX, Beats, Line, duration, rate
from benchmarks.run import Run, Side, Table, Trial, expect
from benchmarks.timing import awaited, for_count, for_seconds, in_turn
from crux.transports.frameworks.langgraph import CruxLangGraphStore

PEER, WAL, NATIVE = "LangGraph", "LangGraph with WAL", "native"
TWICE = Beats(2, PEER)
PER_USER = 20


class Adapted(stores.LangGraph, stores.AsyncLangGraph):
    """The calls that LangGraph's stores get, on Crux."""

    def __init__(self, run: Run, listed: bool = False) -> None:
        opened = crux.open(stores.loaded(run, stores.load_crux))
        self.store = CruxLangGraphStore(run.enter(closing(opened)))
        self.runner = run.enter(asyncio.Runner())
        if listed:
            self.page(0)


def _sides(
    run: Run, trial: Callable[[Any], Trial], peer: Any = stores.LangGraph
) -> dict[str, Side]:
    return {
        CRUX: lambda: trial(Adapted(run)),
        NATIVE: lambda: trial(stores.Crux.with_corpus(run)),
        PEER: lambda: trial(peer(run)),
        WAL: lambda: trial(peer(run, wal=True)),
    }


def langgraph_writes(run: Run) -> list[Line]:
    """New keys among 100,000 items: 200 puts, 1,600 from 32 tasks, or 3 batches a round.

    A namespace that has been listed has an index to keep up.
    """

    def single(store: Any) -> Trial:
        return workloads.sets(store, in_turn(store.set), run.documents, 200)

    def together(store: Any) -> Trial:
        return workloads.sets(store, awaited(store.runner, store.aset, 32), run.documents, 1_600)

    def batched(store: Any) -> Trial:
        return workloads.batches(store, in_turn(store.set_many), run.documents, 3)

    def compare(trial: Callable[[Any], Trial], peer: Any = stores.LangGraph) -> Any:
        listed = {"once listed": lambda: trial(Adapted(run, listed=True))}
        return run.compare(_sides(run, trial, peer) | listed)

    return [
        rate("put", compare(single), TWICE),
        rate("aput, 32 tasks", compare(together, stores.AsyncLangGraph), TWICE),
        rate("batches of 1,000", compare(batched), TWICE, items=BATCH),
    ]


def langgraph_gets(run: Run) -> list[Line]:
    """Random keys among 100,000 items."""

    def plain(store: Any) -> Trial:
        return workloads.gets(run, in_turn(store.get), run.documents)

    def awaiting(store: Any) -> Trial:
        return workloads.gets(run, awaited(store.runner, store.aget), run.documents)

    return [
        rate("get", run.compare(_sides(run, plain)), TWICE),
        rate("aget", run.compare(_sides(run, awaiting, stores.AsyncLangGraph)), TWICE),
    ]


def langgraph_pages(run: Run) -> list[Line]:
    """`search` without a query, for 50 of a namespace's 100,000 items, the newest first."""
    both = {CRUX: lambda: Adapted(run), PEER: lambda: stores.LangGraph(run)}
    opened = {side: make() for side, make in both.items() if run.wants(side)}

    def line(work: str, trial: Callable[[Any], Trial]) -> Line:
        sides = {side: partial(trial, store) for side, store in opened.items()}
        return duration(work, run.compare(sides), TWICE)

    def pages(depths: Callable[[], Iterator[int]]) -> Callable[[Any], Trial]:
        return lambda store: workloads.pages(run, in_turn(store.page), depths(), by_key=False)

    def after_writes(store: Any) -> Trial:
        def depths() -> Iterator[int]:  # inputs are made with the clock stopped
            for depth in corpus.page_depths(run.documents):
                store.set((corpus.key(depth), corpus.document(depth)))
                yield depth

        return workloads.pages(run, in_turn(store.page), depths(), by_key=False)

    return [
        line("first page", pages(lambda: itertools.repeat(0))),
        line("page after page", pages(lambda: itertools.cycle(range(0, run.documents, PAGE)))),
        line("page at a random offset", pages(lambda: corpus.page_depths(run.documents))),
        line("the same, each after a write to it", after_writes),
        line("page, 1% filter", lambda s: workloads.filtered_pages(run, s.filtered, by_key=False)),
    ]


class _Extensible(apsw.Connection):
    """Passes for a connection of `sqlite3`, which in many Pythons cannot load sqlite-vec."""

    executescript = apsw.Connection.execute

    def create_function(self, name: str, count: int, function: Any, **options: Any) -> None:
        self.create_scalar_function(name, function, count, **options)


def _opened(run: Run, side: str, index: Any = None) -> BaseStore:
    path = str(run.folder() / "store.db")
    if side == PEER and index:
        return SqliteStore(run.enter(closing(_Extensible(path))), index=index)
    kind = CruxLangGraphStore if side == CRUX else SqliteStore
    return run.enter(kind.from_conn_string(path, index=index))


def langgraph_users(run: Run) -> list[Line]:
    """Among 5,000 users' namespaces of 20 items each."""
    users = run.documents // PER_USER

    def user(number: int) -> tuple[str, ...]:
        return "users", f"{number:05}", "memories"

    def filled(side: str) -> BaseStore:
        store = _opened(run, side)
        for batch in corpus.batches(run.documents):
            store.batch([PutOp(user(v["number"] // PER_USER), k, v) for k, v in batch.items()])
        return store

    opened = {side: filled(side) for side in (CRUX, PEER) if run.wants(side)}

    def line(
        work: str, call: Callable[[Any, int], list[Any]], length: int, put: Any = None
    ) -> Line:
        """With `put`, each call follows an untimed write to the namespace that it gives."""

        def side(store: BaseStore) -> Trial:
            def check(_: int, got: list[Any]) -> None:
                expect(len(got), length)

            calls, numbers = in_turn(partial(call, store)), corpus.random_numbers(users)
            if put is None:
                return for_seconds(run.seconds, calls, numbers, check)
            once = for_count(1, calls, (store.put(put(n), "new", {}) or n for n in numbers), check)
            return lambda: statistics.mean(once() for _ in range(10))

        return duration(work, run.compare({s: partial(side, opened[s]) for s in opened}), TWICE)

    def first(store: BaseStore, _: int) -> list[Any]:
        return store.list_namespaces()

    def by_suffix(store: BaseStore, number: int) -> list[Any]:
        return store.list_namespaces(suffix=user(number)[1:])

    new = (("users", f"new{number}") for number in itertools.count())
    return [
        line("a user's newest 10", lambda s, n: s.search(user(n)), 10),
        line("a user's namespaces", lambda s, n: s.list_namespaces(prefix=user(n)[:2]), 1),
        line("the first 100 namespaces", first, 100),
        line("the same, each after a write", first, 100, user),
        line("namespaces by suffix", by_suffix, 1),
        line("the same, each after a new namespace", by_suffix, 1, lambda _: next(new)),
    ]


def langgraph_search(run: Run) -> list[Line]:
    """The best 10 by a query, with 384 dimensions. The embedder only looks its vectors up.

    LangGraph's store runs on apsw here, to load its extension.
    """
    vectors = np.random.default_rng(0).standard_normal((10_000, 384)).astype("f4").tolist()

    def embed(texts: list[str]) -> list[list[float]]:
        return [vectors[int(text)] for text in texts]

    def side(name: str, count: int) -> Trial:
        store = _opened(run, name, {"dims": 384, "embed": embed, "text_fields": ["number"]})
        for start in range(0, count, 100):
            store.batch(
                [PutOp(stores.PREFIX, *each) for each in corpus.documents(start, 100).items()]
            )

        def check(number: int, hits: list[Any]) -> None:
            expect((len(hits), hits[0].key), (10, corpus.key(number)))

        calls = in_turn(lambda number: store.search(stores.PREFIX, query=str(number)))
        return for_seconds(run.seconds, calls, corpus.random_numbers(count), check)

    def line(count: int) -> Line:
        figures = run.compare({name: partial(side, name, count) for name in (CRUX, PEER)})
        return duration(f"search among {count:,}", figures, TWICE)

    return [line(count) for count in (100, 1_000, 10_000)]


ROWS = [langgraph_writes, langgraph_gets, langgraph_pages, langgraph_users, langgraph_search]
TABLE = Table("langgraph", "LangGraph's store", ROWS)
