"""Episodes.recall: how much of the evidence it finds, and what it costs over a plain search."""

import itertools
import json
import re
import statistics
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import crux
from benchmarks import embeddings, timing
from benchmarks.figures import CRUX, AtLeast, Line, Unit, Within, duration
from benchmarks.run import Run, Table, Trial, Unavailable, expect
from crux.blocks import Episodes, Facts, Memory
from crux.embedding.local import LocalEmbedder

PLAIN, APART = "plain search", "its recalls"


@dataclass(frozen=True)
class Talk:
    turns: list[dict[str, Any]]  # as `record_many` takes them
    questions: list[tuple[str, set[str]]]  # each with the ids of its evidence


def _talks(run: Run) -> list[Talk]:
    if run.conversations is None:
        raise Unavailable("pass --conversations FILE, in LoCoMo's form, or CONVERSATIONS= to make.")
    talks = []
    for sample in json.loads(run.conversations.read_bytes()):
        sessions, turns = sample["conversation"], []
        for name in (name for name in sessions if re.fullmatch(r"session_\d+", name)):
            at = datetime.strptime(sessions[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
            about = {"conversation": f"{sample['sample_id']}/{name}", "at": at}
            turns += [
                {"content": t["text"], "speaker": t["speaker"], "metadata": {"id": t["dia_id"]}}
                | about
                for t in sessions[name]
            ]
        known = {turn["metadata"]["id"] for turn in turns}
        asked = [
            (
                each["question"],
                known.intersection(re.findall(r"D\d+:\d+", " ".join(each["evidence"]))),
            )
            for each in sample["qa"]
            if each["category"] <= 4
        ]
        talks.append(Talk(turns, [pair for pair in asked if pair[1]]))
    return talks


def evidence(run: Run) -> list[Line]:
    """The mean share of a question's evidence turns in the top ten, for LoCoMo's categories 1 to 4.

    Each talk is one block, with default settings. A turn is recorded with its speaker, session and
    time, and without its image's caption. The plain search is `store.search` over the same turns.
    """

    def found(embed: str | None) -> dict[str, float | str]:
        shares: dict[str, list[float]] = {CRUX: [], PLAIN: []}
        for talk in _talks(run):
            with crux.open(":memory:", embed=embed) as store:
                (episodes := Episodes(store)).record_many(talk.turns)
                for question, wanted in talk.questions:
                    ours = {turn.metadata["id"] for turn in episodes.recall(question)}
                    plain = {hit.value["metadata"]["id"] for hit in episodes.store.search(question)}
                    for side, ids in (CRUX, ours), (PLAIN, plain):
                        shares[side].append(len(ids & wanted) / len(wanted))
        return {side: statistics.mean(each) for side, each in shares.items()}

    return [
        Line("evidence found, no model", Unit.RECALL, found(None), [AtLeast(0.79)]),
        Line("evidence found, local model", Unit.RECALL, found("local"), [AtLeast(0.83)]),
    ]


def recall_1k(run: Run) -> list[Line]:
    """The first 1,000 turns and their talks' questions, on a file, with the local model.

    Each query is new to the embedder, but in the line that says otherwise. The context is of the
    episodes and of 100 facts, beside a recall from each.
    """
    talks = _talks(run)
    turns = [turn for talk in talks for turn in talk.turns][:1000]
    return _costs(run, turns, "local", [q for talk in talks[:3] for q, _ in talk.questions])


def recall_100k(run: Run) -> list[Line]:
    """The same among 100,000 real texts, in conversations of 20 that are 4 hours apart."""
    data, model = embeddings.real(run, run.scaled(100_000)), LocalEmbedder()
    known, talk = dict(zip(data.texts, data.vectors, strict=True)), _talks(run)[0]
    speakers, start = (
        sorted({turn["speaker"] for turn in talk.turns}),
        datetime(2022, 1, 1, tzinfo=UTC),
    )

    def embed(texts: list[str]) -> list[Any]:  # a turn takes its text's stored vector
        return [
            known[t] if (t := text.partition(": ")[2]) in known else model([text])[0]
            for text in texts
        ]

    turns = [
        {"content": text, "speaker": speakers[n % 2], "conversation": f"c{n // 20}"}
        | {"at": start + timedelta(hours=n // 20 * 4)}
        for n, text in enumerate(data.texts)
    ]
    return _costs(run, turns, crux.Embedder(embed, window=5000), [q for q, _ in talk.questions])


def _costs(run: Run, turns: list[dict[str, Any]], embed: Any, questions: list[str]) -> list[Line]:
    store = run.enter(closing(crux.open(run.folder() / "store.db", embed=embed)))
    episodes, facts = Episodes(store), Facts(store)
    episodes.record_many(turns)
    for turn in turns[:100]:
        facts.add(turn["content"])
    memory = Memory(facts, episodes)

    def side(call: Callable[[str], Any], fresh: bool = True) -> Trial:
        asked = embeddings.unseen(questions) if fresh else itertools.cycle(questions)
        calls = timing.in_turn(call)
        return timing.for_count(
            len(questions), calls, asked, lambda _, got: expect(bool(got), True)
        )

    def line(work: str, ours: Any, name: str, other: Any, *targets: Within, **how: bool) -> Line:
        sides = {CRUX: partial(side, ours, **how), name: partial(side, other, **how)}
        return duration(f"{work}, {len(turns):,} turns", run.compare(sides), *targets)

    search = episodes.store.search
    return [
        line("recall", episodes.recall, PLAIN, search, Within(2, PLAIN)),
        line("recall of a query embedded before", episodes.recall, PLAIN, search, fresh=False),
        line(
            "Memory.context",
            lambda query: memory.context(query).included["episodes"],
            APART,
            lambda query: facts.recall(query) and episodes.recall(query),
            Within(2, APART),
        ),
    ]


TABLE = Table("recall", "Recall", [evidence, recall_1k, recall_100k])
