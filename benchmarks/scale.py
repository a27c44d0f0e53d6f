"""The same work on a store ten times the size."""

from collections.abc import Callable
from functools import partial

from benchmarks import corpus, workloads
from benchmarks.figures import CRUX, Line, duration
from benchmarks.run import Run, Table, Trial
from benchmarks.stores import Crux
from benchmarks.timing import in_turn


def growth(run: Run) -> list[Line]:
    """The rows `get`, `write`, `page` and `indexed_page`, with the two sizes interleaved.

    The index is made last, so that the writes do not maintain it.
    """
    if not run.wants(CRUX):
        return []
    counts = (run.documents, 10 * run.documents)
    stores = {count: Crux.with_corpus(run, count).with_cursors() for count in counts}

    def line(work: str, trial: Callable[[Crux, int], Trial]) -> Line:
        sides = {f"{n:,} documents": partial(trial, store, n) for n, store in stores.items()}
        return duration(work, run.compare(sides))

    return [
        line("get", lambda store, count: workloads.gets(run, in_turn(store.get), count)),
        line(
            "set",
            lambda store, count: workloads.sets(
                store, in_turn(store.set), count, run.scaled(1_000)
            ),
        ),
        line(
            "page of 50",
            lambda store, count: workloads.pages(
                run, in_turn(store.page), corpus.page_depths(count)
            ),
        ),
        line(
            "page of 50, 1% filter, indexed",
            lambda store, _: workloads.filtered_pages(run, store.with_index().filtered),
        ),
    ]


TABLE = Table("scale", "Scale", [growth], grid=True)
