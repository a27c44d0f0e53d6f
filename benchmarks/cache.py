"""The semantic cache: how often it is right, and its speed beside GPTCache's and at two sizes."""

import asyncio
import json
import shutil
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from itertools import count as counting
from itertools import cycle
from pathlib import Path
from time import perf_counter
from typing import Any

import crux
from benchmarks import embeddings, servers
from benchmarks.figures import CRUX, AtLeast, Beats, Line, Unit, Within, duration
from benchmarks.run import Run, Table, Trial, Unavailable, expect, progress
from benchmarks.timing import Calls, awaited, for_count, in_turn
from crux.blocks import SemanticCache
from crux.blocks.cache.guard import Reading
from crux.embedding.local import LocalEmbedder

_FEW = 10
_BATCH = 200
_CACHED, _ASKED = "How do I ", "How can I "


def accuracy(run: Run) -> list[Line]:
    """For each pair, `a` is put and `b` is asked for, with default settings and the local model.

    Precision is the share of hits whose pair is labelled the same; the hit rate is the share of
    such pairs that hit. The guard was tuned on the odd lines of Quora's pairs, and not the even.
    """
    if not run.wants(CRUX):
        return []

    @cache
    def outcomes(guard: bool) -> list[tuple[bool, bool]]:
        if run.pairs is None:
            raise Unavailable("it needs labelled pairs; pass --pairs FILE, or PAIRS=FILE to make.")
        pairs = [json.loads(line) for line in run.pairs.read_text("utf-8").splitlines()]
        store = run.enter(crux.open(":memory:", embed="local"))
        block = SemanticCache(store, shared=True, guard=guard)
        found = []
        for number, pair in enumerate(pairs[: run.scaled(len(pairs))]):
            block.put(pair["a"], number, version=number)
            found.append((block.get(pair["b"], version=number) is not None, pair["same"]))
        return found

    def side(guard: bool, part: slice, among: int) -> Trial:
        counted = [outcome for outcome in outcomes(guard)[part] if outcome[among]]
        return lambda: sum(map(all, counted)) / max(len(counted), 1)

    parts = {"odd lines": slice(0, None, 2), "even lines": slice(1, None, 2), "all": slice(None)}
    return [
        Line(
            f"{measure}, {name}",
            Unit.RECALL,
            run.compare(
                {
                    CRUX: partial(side, True, part, among),
                    "guard=False": partial(side, False, part, among),
                },
                rounds=0,
            ),
            [AtLeast(target)],
        )
        for measure, among, target in [("precision", 0, 0.94), ("hit rate", 1, 0.2)]
        for name, part in parts.items()
    ]


@cache
def _texts(run: Run, count: int) -> dict[str, Any]:
    """Questions with their vectors. The few are all such as can be reworded."""
    data = embeddings.real(run, run.documents)
    pairs = zip(data.texts, data.vectors, strict=True)
    return dict([p for p in pairs if count > _FEW or _can_be_reworded(p[0])][:count])


def _can_be_reworded(text: str) -> bool:
    """Not one about its own wording, which only the very same words may answer."""
    return text.startswith(_CACHED) and Reading(text).matches(Reading(_reworded(text)))


def _reworded(text: str) -> str:
    return text.replace(_CACHED, _ASKED, 1)


def _prompts(run: Run, count: int) -> dict[str, Iterator[str]]:
    """None repeats while an embedder could remember it, if there are enough."""
    texts = _texts(run, count)
    rewordings = [_reworded(text) for text in texts if _can_be_reworded(text)]
    new = embeddings.real(run, run.documents).questions
    return {
        "same prompt": cycle(texts),
        "rewording": cycle([text for text in rewordings if text not in texts]),
        "new prompt": (f"{text} ({n})" for n, text in enumerate(cycle(new))),
    }


def _ready_made(run: Run) -> crux.Embedder:
    """The model's vectors from a table, under its name. A rewording gets its original's."""
    known = _texts(run, run.documents)
    other = next(iter(known.values()))

    def look_up(texts: list[str]) -> list[Any]:
        return [known.get(t, known.get(t.replace(_ASKED, _CACHED, 1), other)) for t in texts]

    return crux.Embedder(look_up, name=LocalEmbedder().name, window=10_000)


@cache
def _built(run: Run, count: int, guard: bool) -> Path:
    progress(f"  loading {count:,} into Crux")
    path, texts = run.scratch / f"cache-{count}-{guard}.db", list(_texts(run, count))
    with crux.open(path) as store:
        block = SemanticCache(store, shared=True, ttl=86_400, guard=guard, embed=_ready_made(run))

        def load(batch: list[str], tx: crux.CruxStore) -> None:
            joined = block.within(tx)
            for text in batch:
                joined.put(text, f"The answer to: {text}")

        for at in range(0, count, _BATCH):
            store.mutate(partial(load, texts[at : at + _BATCH]))
    return path


def _copy(run: Run, count: int, guard: bool = True) -> Path:
    return Path(shutil.copy(_built(run, count, guard), run.folder()))


def _gptcache(run: Run) -> Callable[[str], Any]:
    # It would install what it lacks by itself.
    if not all(map(find_spec, ["gptcache", "faiss", "sqlalchemy"])):
        raise Unavailable("install benchmarks/requirements.txt.")
    from gptcache import Cache
    from gptcache.adapter.api import get
    from gptcache.manager import manager_factory
    from gptcache.processor.pre import get_prompt
    from gptcache.similarity_evaluation import SearchDistanceEvaluation

    progress(f"  loading {run.documents:,} into GPTCache")
    texts, model, peer = _texts(run, run.documents), LocalEmbedder(), Cache()
    manager = manager_factory(
        "sqlite,faiss",
        data_dir=str(run.folder()),
        eviction_params={"max_size": 2 * len(texts)},
        vector_params={"dimension": 384},
    )
    answers = [f"The answer to: {text}" for text in texts]
    manager.import_data(list(texts), answers, list(texts.values()), [None] * len(texts))
    peer.init(
        pre_embedding_func=get_prompt,
        embedding_func=lambda text, **_: model([text])[0],
        data_manager=manager,
        similarity_evaluation=SearchDistanceEvaluation(),
    )
    manager.close = lambda: None  # or it would write its index at exit, to a folder that has gone
    return partial(get, cache_obj=peer)


def _counted(calls: Calls, store: crux.CruxStore) -> Calls:
    """With the time that it takes to write the hit counts, which is otherwise spent later."""

    def counted(inputs: list[Any]) -> tuple[float, list[Any]]:
        elapsed, answers = calls(inputs)
        started = perf_counter()
        store.flush()
        return elapsed + perf_counter() - started, answers

    return counted


def _check(kind: str) -> Callable[[Any, Any], None]:
    return lambda _, found: expect(found is not None or kind == "new prompt", True)


def cache_lookup(run: Run) -> list[Line]:
    """A lookup among real questions, with the local model's time, and that of counting the hit.

    GPTCache has SQLite, its FAISS index and its default threshold. A rewording has "How can I" for
    "How do I". With `guard=False`, Crux too searches every vector.
    """

    @cache
    def system(name: str) -> Calls:
        if name == "GPTCache":
            return in_turn(_gptcache(run))
        store = run.enter(crux.open(_copy(run, run.documents, name == CRUX)))
        block = SemanticCache(store, shared=True, guard=name == CRUX, threshold=0.8, embed="local")
        return _counted(in_turn(block.get), store)

    def side(name: str, kind: str) -> Trial:
        prompts = _prompts(run, run.documents)[kind]
        return for_count(30 if name == "GPTCache" else 100, system(name), prompts, _check(kind))

    return [
        duration(
            f"{kind}, among {run.documents:,}",
            run.compare({n: partial(side, n, kind) for n in (CRUX, "guard=False", "GPTCache")}),
            Beats(2, "GPTCache"),
        )
        for kind in ("same prompt", "rewording", "new prompt")
    ]


def cache_growth(run: Run) -> list[Line]:
    """Each operation on a full cache, so that every write evicts. Vectors come from a table.

    Ten prompts take turns at both sizes. An invalidation is timed with a put that gives it
    something to remove.
    """
    runner = run.enter(asyncio.Runner())

    @cache
    def opened(way: str, count: int) -> SemanticCache:
        path = _copy(run, count)
        if way == "websocket":
            server = servers.crux(run, path)
            store = run.enter(crux.open(server.url("ws"), key=server.secret))
        else:
            store = run.enter(crux.open(path))
        return SemanticCache(store, shared=True, max_entries=count, embed=_ready_made(run))

    def side(work: str, way: str, count: int) -> Trial:
        block, fresh = opened(way, count), (f"What is {work} {n}?" for n in counting())
        method, kind, arguments = _OPERATIONS[work]

        def timed(method: str, arguments: Callable[[str], tuple[Any, ...]]) -> Calls:
            call = getattr(block, f"a{method}" if way == "async" else method)
            drive = partial(awaited, runner) if way == "async" else in_turn
            return drive(lambda prompt: call(*arguments(prompt)))

        calls = timed(method, arguments)

        def pairs(inputs: list[Any]) -> tuple[float, list[Any]]:
            put = timed("put", lambda prompt: (prompt, "a"))
            both = [(put([prompt])[0], *calls([prompt])) for prompt in inputs]
            return sum(a + b for a, b, _ in both), [answers[0] or None for *_, answers in both]

        prompts = _prompts(run, _FEW)[kind] if kind else fresh
        chosen = _counted(pairs if method == "invalidate" else calls, block.store)
        return for_count(run.scaled(100), chosen, prompts, _check(kind))

    few = f"{_FEW} entries"
    return [
        duration(
            f"{work}, {way}, {run.documents:,} entries",
            run.compare(
                {CRUX: partial(side, work, way, run.documents), few: partial(side, work, way, _FEW)}
            ),
            Within(1.5, few),
        )
        for way in ("sync", "async", "websocket")
        for work in _OPERATIONS
    ]


# The method, the prompts that it is given, and its arguments. Reads come before any eviction.
_OPERATIONS: dict[str, tuple[str, str, Callable[[str], tuple[Any, ...]]]] = {
    "get, same prompt": ("get", "same prompt", lambda prompt: (prompt,)),
    "get, rewording": ("get", "rewording", lambda prompt: (prompt,)),
    "get, miss": ("get", "new prompt", lambda prompt: (prompt,)),
    "stats": ("stats", "", lambda _: ()),
    "put": ("put", "", lambda prompt: (prompt, "a")),
    "get_or_compute, miss": ("get_or_compute", "", lambda prompt: (prompt, lambda: "a")),
    "put and invalidate": ("invalidate", "", lambda prompt: (prompt,)),
}

TABLE = Table("cache", "Semantic cache", [accuracy, cache_lookup, cache_growth])
