"""Search beside other vector stores, and beside FTS5."""

import json
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from itertools import count as counting
from itertools import cycle
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks import embeddings
from benchmarks.embeddings import QUERIES, TOP, Data
from benchmarks.figures import CRUX, AtLeast, Beats, Figures, Line, Unit, Within, duration
from benchmarks.processes import Dialogue, program
from benchmarks.run import Run, Table, Trial, expect, progress
from benchmarks.searchers import SYSTEMS, Crux, Found
from benchmarks.timing import for_count, for_seconds, in_turn

_RECALL = 0.99
_RECALL_QUERIES = 200


def sizes(run: Run) -> list[int]:
    return sorted({max(1_000, run.documents // share) for share in (100, 10, 1)})


@cache
def built(run: Run, name: str, count: int) -> tuple[Path, float]:
    """A closed store's folder, and the seconds that its ingest took."""
    data = embeddings.real(run, count)
    progress(f"  loading {count:,} into {name}")
    (folder := run.scratch / f"search-{name}-{count}").mkdir()
    with closing(SYSTEMS[name](folder)) as system:
        started = perf_counter()
        system.load(data)
        elapsed = perf_counter() - started
        getattr(system, "prepare", lambda: None)()
    return folder, elapsed


def opened(run: Run, name: str, count: int) -> Any:
    return run.enter(closing(SYSTEMS[name](built(run, name, count)[0])))


def searches(run: Run, data: Data, search: Callable[[int], Found], full: bool = True) -> Trial:
    """`search` takes the number of a query. None is asked twice before all have been."""

    def check(_: int, found: Found) -> None:
        expect(len(found) if full else TOP, TOP)
        expect([text for _, text in found], [data.texts[number] for number, _ in found])

    return for_seconds(run.seconds, in_turn(search), cycle(range(QUERIES)), check)


def recall_of(data: Data, search: Callable[[int], Found], groups: int | None = None) -> float:
    found = {query: [number for number, _ in search(query)] for query in range(_RECALL_QUERIES)}
    return data.recall(found, groups)


def recall_line(work: str, recalls: Figures) -> Line:
    return Line(f"{work}, recall", Unit.RECALL, recalls, [AtLeast(_RECALL)])


def _against_the_best(
    run: Run, work: str, count: int, groups: int | None, times: int
) -> list[Line]:
    recalls: Figures = {}

    def side(name: str) -> Trial:
        data, system = embeddings.real(run, count), opened(run, name, count)

        def search(query: int) -> Found:
            return system.search(data.queries[query], groups)  # type: ignore[no-any-return]

        recalls[name] = recall_of(data, search, groups)
        return searches(run, data, search)

    seconds = run.compare({name: partial(side, name) for name in SYSTEMS})
    peers = {name: s for name, s in seconds.items() if name != CRUX and isinstance(s, float)}
    best = min(peers, key=peers.__getitem__, default="Chroma")
    return [duration(work, seconds, Beats(times, best)), recall_line(work, recalls)]


def vector_search(run: Run) -> list[Line]:
    """The top ten with their texts, by real queries over real embeddings of 384 dimensions.

    Recall is over 200 queries, against brute force. The target is set by the fastest peer, even if
    its recall is short of 0.99. Chroma has its default HNSW, and LanceDB has IVF_HNSW_SQ with ef
    100 and a refine factor of 2; sqlite-vec is exact.
    """
    return [
        line for n in sizes(run) for line in _against_the_best(run, f"{n:,} vectors", n, None, 2)
    ]


def filtered_search(run: Run) -> list[Line]:
    """As `vector_search`, among the documents whose group is under 1, or under 50, of 100."""
    work = f"{run.documents:,} vectors, filter passing"
    return [
        line
        for groups in (1, 50)
        for line in _against_the_best(run, f"{work} {groups}%", run.documents, groups, 5)
    ]


def ingest(run: Run) -> list[Line]:
    """Vectors with their texts and groups, in batches of 1,000; one round.

    LanceDB's time leaves out building its index, and it does not sync.
    """

    def side(name: str) -> Trial:
        seconds = built(run, name, run.documents)[1]
        return lambda: seconds

    seconds = run.compare({name: partial(side, name) for name in SYSTEMS}, rounds=0)
    return [duration(f"ingest {run.documents:,}", seconds, Beats(10, "Chroma"))]


def child(run: Run, name: str, folder: Path, **options: Any) -> closing[Dialogue]:
    query = json.dumps(embeddings.real(run, 1).queries[0].tolist())
    return closing(Dialogue(program("searcher", name, folder, query, json.dumps(options))))


def reopen(run: Run) -> list[Line]:
    """In a fresh process, after its imports: from before the open to the first hits."""

    def side(name: str) -> Trial:
        folder = built(run, name, run.documents)[0]

        def play() -> float:
            with child(run, name, folder) as process:
                seconds, found = process.ask("first")
            expect(len(found), TOP)
            return float(seconds)

        return play

    seconds = run.compare({name: partial(side, name) for name in SYSTEMS})
    return [duration(f"reopen to first result, {run.documents:,}", seconds, Beats(2, "Chroma"))]


def write_then_search(run: Run) -> list[Line]:
    """300 durable writes of a new vector a round, each followed by a search that must find it.

    Apart, the same number of writes go first, and then the searches.
    """

    def side(count: int, together: bool) -> Trial:
        data = embeddings.real(run, count)
        system = run.enter(closing(Crux(run.folder())))
        system.load(data)
        fresh = embeddings.reshaped(embeddings.real(run, 10 * QUERIES), "no structure").vectors
        numbers = counting(count)

        def vector(number: int) -> Any:  # a real query, moved a little so that no two are equal
            return data.queries[number % QUERIES] + 0.1 * fresh[number % len(fresh)]

        def write(work: tuple[int, Any]) -> None:
            system.notes.set(str(work[0]), {"group": 0, "text": ""}, vector=work[1])

        def search(work: tuple[int, Any]) -> int:
            return system.search(work[1])[0][0]

        def calls(inputs: list[Any]) -> tuple[float, list[Any]]:
            if together:
                return in_turn(lambda work: write(work) or search(work))(inputs)  # type: ignore[func-returns-value]
            writing = in_turn(write)(inputs)[0]
            search(inputs[0])  # untimed, so that catching up counts only when together
            searching, found = in_turn(search)(inputs)
            return writing + searching, found

        inputs = ((number, vector(number)) for number in numbers)
        return for_count(run.scaled(300), calls, inputs, lambda work, found: expect(found, work[0]))

    return [
        duration(
            f"a write, then a search of {n:,}",
            run.compare({CRUX: partial(side, n, True), "apart": partial(side, n, False)}),
            Within(1.5, "apart"),
        )
        for n in (sizes(run)[0], sizes(run)[-1])
    ]


def text_search(run: Run) -> list[Line]:
    """The top ten for a real question: by BM25, and by BM25 with the question's vector.

    FTS5 has the porter stemmer and an optimised index, and gets the question's words joined by OR,
    without the common ones that Crux drops. For hybrid search it is joined with sqlite-vec. The
    first keyword search is one round, just after an open: Crux builds its index then.
    """

    def side(name: str, count: int, hybrid: bool) -> Trial:
        data, system = embeddings.real(run, count), opened(run, name, count)

        def search(query: int) -> Found:
            vector = data.queries[query] if hybrid else None
            return system.search(vector, text=data.questions[query])  # type: ignore[no-any-return]

        return searches(run, data, search, full=hybrid)

    def first(name: str) -> Trial:
        system = opened(run, name, run.documents)
        question = embeddings.real(run, 1).questions[0]
        return lambda: in_turn(lambda text: system.search(None, text=text))([question])[0]

    lines = [
        duration(
            f"{kind} search of {count:,}",
            run.compare(
                {
                    CRUX: partial(side, CRUX, count, kind == "hybrid"),
                    peer: partial(side, "sqlite-vec", count, kind == "hybrid"),
                }
            ),
            Beats(2, peer),
        )
        for kind, peer in (("keyword", "FTS5"), ("hybrid", "FTS5 and sqlite-vec"))
        for count in sizes(run)
    ]
    firsts = run.compare({CRUX: partial(first, CRUX), "FTS5": partial(first, "sqlite-vec")}, 0)
    return [*lines, duration(f"first keyword search of {run.documents:,}", firsts)]


TABLE = Table(
    "search",
    "Search",
    [vector_search, filtered_search, ingest, reopen, write_then_search, text_search],
)
