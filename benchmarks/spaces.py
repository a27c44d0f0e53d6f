"""Spaces: a search beside a plain one and among many spaces, and each operation's cost."""

import itertools
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import crux
from benchmarks import embeddings, timing
from benchmarks.figures import CRUX, Line, Within, duration
from benchmarks.laps import Lap, Stopwatch, by_interface, fill, growth
from benchmarks.run import Run, Table, Trial, expect
from crux.blocks import Principal, Spaces
from crux.blocks.spaces.principal import PERMISSIONS
from crux.embedding.local import LocalEmbedder

PLAIN, ALONE = "plain search", "alone"
KIM = Principal("acme", "kim", "planner")


def space_search(run: Run) -> list[Line]:
    """A user's agent searches a space on a file, for 200 questions that are new to the embedder.

    The space's 1,000 or 10,000 real texts are half the user's and half everyone's. The plain search
    is of one namespace with the same texts. Each of the 10,000 other spaces has one note.
    """
    lines = []
    for name, count, vectors in ("hybrid", 1_000, True), ("keywords", 1_000, False):
        lines += _searches(run, name, count, vectors, crowd=True)
    for name, count, vectors in ("hybrid", 10_000, True), ("keywords", 10_000, False):
        lines += _searches(run, name, run.scaled(count), vectors, crowd=False)
    return lines


def _searches(run: Run, name: str, count: int, vectors: bool, crowd: bool) -> list[Line]:
    data, model = embeddings.real(run, count), LocalEmbedder()
    known = dict(zip(data.texts, data.vectors, strict=True))

    def embed(texts: list[str]) -> list[Any]:
        return [known[text] if text in known else model([text])[0] for text in texts]

    def filled(others: int) -> crux.CruxStore:
        store = crux.open(run.folder() / "store.db", embed=embed if vectors else None)
        spaces = Spaces(run.enter(closing(store)), KIM)

        def add(tx: crux.CruxStore, n: int) -> None:
            spaces.within(tx)["s"].add(data.texts[n], visibility="user" if n % 2 else "space")

        fill(store, count, add)
        fill(store, others, lambda tx, n: spaces.within(tx)[f"s{n}"].add(data.texts[n % count]))
        return store

    def side(search: Callable[[str], Any]) -> Trial:
        unseen = embeddings.unseen(data.questions[:200])
        return timing.for_count(200, timing.in_turn(search), unseen, lambda _, found: None)

    alone = filled(0)
    plain, space = alone.namespace("plain"), Spaces(alone, KIM)["s"]
    plain.set_many({f"{n}": {"content": t} for n, t in enumerate(data.texts)}, texts=data.texts)
    for question in data.questions[:20]:
        expect([n.score for n in space.search(question)], [h.score for h in plain.search(question)])
    sides = {CRUX: partial(side, space.search), PLAIN: partial(side, plain.search)}
    lines = [duration(f"{name}, {count:,} notes", run.compare(sides), Within(1.5, PLAIN))]
    if crowd:
        among = Spaces(filled(others := run.scaled(10_000)), KIM)["s"]
        sides = {CRUX: partial(side, among.search), ALONE: partial(side, space.search)}
        work = f"{name}, among {others:,} spaces"
        lines.append(duration(work, run.compare(sides), Within(1.2, ALONE)))
    return lines


def _notes(store: crux.CruxStore, size: int) -> Lap:
    space, laps = Spaces(store, KIM)["s"], itertools.count()
    if store.principal:  # a space key has no transactions
        for n in range(size):
            space.add(f"A note on item{n}")
    else:
        fill(store, size, lambda tx, n: space.within(tx).add(f"A note on item{n}"))

    async def lap(timed: Stopwatch) -> None:
        note = await timed("add", space, "add", "Refunds need two approvals")
        expect(await timed("get", space, "get", note.id), note)
        await timed("update", space, "update", note.id, f"Refunds need {next(laps)} approvals")
        expect((await timed("search", space, "search", "refunds"))[0].id, note.id)
        expect(len(await timed("list", space, "list", limit=10)), 10)
        expect("Refunds" in (await timed("context", space, "context", "refunds")).text, True)
        await timed("remember", space, "remember", "And one more thing.")
        expect(await timed("forget", space, "forget", note.id), True)

    return lap


_NOTES = ["add", "get", "update", "search", "list", "context", "remember", "forget"]


def space_items(run: Run) -> list[Line]:
    """Among 100,000 notes of one user in one space, and among 10. No embedder."""
    return growth(run, _notes, "space", _NOTES, laps=10)


def space_interfaces(run: Run) -> list[Line]:
    """The same calls among 100 notes. Websocket is the sync client, with a space key."""
    rights = {"permissions": PERMISSIONS, "spaces": ["*"]}
    key = {"tenant": KIM.tenant, "user": KIM.user, "agent": KIM.agent, **rights}
    return by_interface(run, [("space", _notes, _NOTES)], key=key)


TABLE = Table("spaces", "Spaces", [space_search, space_items])
INTERFACES = Table("space-interfaces", "Spaces, by interface", [space_interfaces], grid=True)
