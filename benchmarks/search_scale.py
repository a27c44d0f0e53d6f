"""Search on harder vectors, among many tenants, and through every interface."""

import asyncio
import json
import sys
from contextlib import closing
from functools import partial
from itertools import cycle
from typing import Any

from benchmarks import embeddings, servers
from benchmarks.corpus import NAMESPACE
from benchmarks.embeddings import QUERIES, TOP
from benchmarks.figures import CRUX, Figures, Line, Under, Unit, Within, duration
from benchmarks.interfaces import poster
from benchmarks.processes import output
from benchmarks.run import Run, Table, Trial, expect
from benchmarks.search import built, child, opened, recall_line, recall_of, searches, sizes
from benchmarks.searchers import Crux, Found
from benchmarks.timing import Calls, awaited, for_seconds, in_turn

_TENANT = 100  # documents
_BUDGET = 200_000_000


def hard_vectors(run: Run) -> list[Line]:
    """As `vector_search`, on vectors made from the real ones.

    They are lifted to 1,536 dimensions and moved to one side; scattered about 100 centres; copied
    100 times each with a little noise; or replaced by noise, where nothing can be ruled out unread.
    """
    lines = []
    for kind in "1,536 dimensions", "100 clusters", "near duplicates", "no structure":
        recalls: Figures = {}

        def side(kind: str, recalls: Figures) -> Trial:
            data = embeddings.reshaped(embeddings.real(run, run.documents), kind)
            system = run.enter(closing(Crux(run.folder())))
            system.load(data)

            def search(query: int) -> Found:
                return system.search(data.queries[query])

            recalls[CRUX] = recall_of(data, search)
            return searches(run, data, search)

        work = f"{run.documents:,} vectors, {kind}"
        seconds = run.compare({CRUX: partial(side, kind, recalls)})
        lines += [duration(work, seconds), recall_line(work, recalls)]
    return lines


def index_memory(run: Run) -> list[Line]:
    """A fresh process's growth from before the open until after 100 searches, caches included."""

    def side() -> Trial:
        with child(run, CRUX, built(run, CRUX, run.documents)[0]) as process:
            growth = float(process.ask("growth"))
        return lambda: growth

    sides = {CRUX: side, "raw vectors": lambda: lambda: 4.0 * 384 * run.documents}
    work = f"memory to search {run.documents:,} vectors"
    return [Line(work, Unit.BYTES, run.compare(sides, 0), [Within(1.3, "raw vectors")])]


def tenants(run: Run) -> list[Line]:
    """10,000 namespaces of 100 vectors each, which is 1.5 GB, and one such namespace alone.

    Then a fresh process with a `search_memory` of 200 MB searches every one. The limit for its
    growth adds 40 MB for SQLite's caches and the allocator.
    """
    folder, count = run.folder(), run.scaled(10_000)

    def side(folder: Any, count: int) -> Trial:
        data = embeddings.real(run, run.documents)
        system = run.enter(closing(Crux(folder)))
        for tenant in range(count):
            at = tenant * _TENANT % run.documents
            values = {str(n): {"text": data.texts[n]} for n in range(at, at + _TENANT)}
            system.store.namespace(str(tenant)).set_many(
                values, vectors=data.vectors[at : at + _TENANT]
            )
        system.notes = system.store.namespace(str(count // 2))
        return searches(run, data, lambda query: system.search(data.queries[query]))

    def growth() -> Trial:
        with child(run, CRUX, folder, search_memory=_BUDGET) as process:
            grown = float(process.ask(f"tenants {count}"))
        return lambda: grown

    seconds = run.compare(
        {CRUX: partial(side, folder, count), "alone": partial(side, run.folder(), 1)}
    )
    work = f"a namespace of {_TENANT} among {count * _TENANT:,} documents"
    return [
        duration(work, seconds, Within(1.2, "alone")),
        Line(
            f"memory to search {count:,} namespaces",
            Unit.BYTES,
            run.compare({CRUX: growth}, 0),
            [Under(_BUDGET + 40e6)],
        ),
    ]


def _calls(run: Run, interface: str, count: int) -> Calls:
    """Each takes the arguments of `search`, and gives the number of hits."""
    folder = built(run, CRUX, count)[0]
    if interface == "CLI":
        command = [sys.executable, "-m", "crux", "search", folder / "store.db", "-n", NAMESPACE]

        def from_shell(query: dict[str, Any]) -> int:
            vector = ["--vector", json.dumps(query["vector"].tolist())] if "vector" in query else []
            text = ["--", query["text"]] if "text" in query else []
            return len(json.loads(output([*command, *vector, *text])))

        return in_turn(from_shell)
    if interface in ("sync", "async"):
        notes = opened(run, CRUX, count).notes
    else:
        server = servers.crux(run, folder / "store.db")
        notes = run.enter(closing(Crux(folder, server.url("ws"), key=server.secret))).notes
    if interface == "HTTP":
        post, kept_alive = poster(run, server)
        return kept_alive(
            lambda q: len(post("search", **q | {"vector": q["vector"].tolist()})["docs"])
        )

    async def asearch(query: dict[str, Any]) -> int:
        return len(await notes.asearch(**query))

    if interface == "async":
        return awaited(run.enter(asyncio.Runner()), asearch)
    return in_turn(lambda query: len(notes.search(**query)))


def search_interfaces(run: Run) -> list[Line]:
    """Mean time of a search, by a vector and hybrid. The CLI is a whole process for each."""

    def side(interface: str, count: int, hybrid: bool) -> Trial:
        data = embeddings.real(run, count)
        queries = [
            {"vector": data.queries[n]} | ({"text": data.questions[n]} if hybrid else {})
            for n in range(QUERIES)
        ]
        calls = _calls(run, interface, count)
        return for_seconds(run.seconds, calls, cycle(queries), lambda _, hits: expect(hits, TOP))

    names = "sync", "async", "websocket", "HTTP", "CLI"
    return [
        duration(
            f"{'hybrid' if hybrid else 'vector'} search of {count:,}",
            run.compare({name: partial(side, name, count, hybrid) for name in names}, 3),
        )
        for count in (sizes(run)[0], sizes(run)[-1])
        for hybrid in (False, True)
    ]


TABLE = Table("search_scale", "Search at its limits", [hard_vectors, index_memory, tenants])
INTERFACES = Table("search_ways", "Search by interface", [search_interfaces], grid=True)
