"""What an open store, an idle connection and a long day cost in memory."""

import statistics
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from benchmarks import corpus
from benchmarks.audience import Audience
from benchmarks.channels import (
    KEY,
    BroadcastChannel,
    Channel,
    CruxChannel,
    PostgresChannel,
    TriplitChannel,
)
from benchmarks.corpus import BATCH, NAMESPACE, PAGE
from benchmarks.figures import CRUX, Figures, Line, Under, Unit, Within
from benchmarks.processes import Dialogue, allocated, footprint, program, resident
from benchmarks.run import Run, Table, Trial, expect
from benchmarks.stores import Load, load_crux, load_langgraph, loaded


def open_store(run: Run) -> list[Line]:
    """Resident memory of a whole fresh process, Python included, that has a store open.

    First after one get. Then after 20,000 gets across the store, 200 writes and a page.
    """

    def lines(count: int, systems: dict[str, Load]) -> list[Line]:
        used: Figures = {}

        def measure(name: str) -> float:
            path = loaded(run, systems[name], count)
            with closing(Dialogue(program("opener", name.lower(), path, NAMESPACE))) as child:
                expect(child.ask("open")[1], corpus.document(0))
                opened = resident(child.process.pid)
                child.ask(f"use {count}")
                used[name] = resident(child.process.pid)
            return opened

        opened = run.compare({name: partial(partial, measure, name) for name in systems}, rounds=0)
        work = f"store of {count:,} documents"
        return [
            Line(f"{work}, open", Unit.BYTES, opened, [Under(60e6)]),
            Line(f"{work}, in use", Unit.BYTES, used, [Under(60e6)]),
        ]

    return [
        *lines(run.documents, {CRUX: load_crux, "LangGraph": load_langgraph}),
        *lines(10 * run.documents, {CRUX: load_crux}),
    ]


def idle_connection(run: Run) -> list[Line]:
    """A server's growth, with its child processes, for each of 1,000 further connections.

    Each holds one subscription and has had one update. The first 20, which pay for lazy set-up,
    are left out, as are the kernel's socket buffers.
    """

    def side(kind: Callable[[Run], Channel]) -> Trial:
        channel = kind(run)
        audience = Audience(run, channel)

        def after(joining: int, number: int) -> float:
            audience.grow(joining).deliver(corpus.document(number))
            return footprint(channel.server.pid)

        before = after(min(20, run.subscribers), 1)
        return lambda: (after(run.subscribers, 2) - before) / run.subscribers

    sides = {
        CRUX: partial(side, CruxChannel),
        "PostgreSQL": partial(side, PostgresChannel),
        "Triplit": partial(side, TriplitChannel),
        "websockets": partial(side, BroadcastChannel),
    }
    return [Line("an idle connection", Unit.BYTES, run.compare(sides, rounds=0), [Under(50e3)])]


def soak(run: Run) -> list[Line]:
    """A server's memory, less mapped files, over 30 s of rewriting the same 1,000 documents.

    Each cycle has a batch, writes that reach 20 subscribers, gets, a page, and a subscriber that
    comes and goes. Flat means that the last quarter's median is within 5% of the second's.
    """
    if not run.wants(CRUX):
        return []
    seconds = max(2, run.scaled(30))
    channel = CruxChannel(run)
    audience = Audience(run, channel).grow(20)
    quarters: list[list[float]] = [[], [], [], []]
    number = 0
    for samples in quarters:
        deadline = time.monotonic() + seconds / 4
        while not samples or time.monotonic() < deadline:
            with closing(channel.subscribe()):
                for _ in range(10):
                    number += 1
                    audience.deliver(value := corpus.document(number))
                    expect(getattr(channel.notes.get(KEY), "value", None), value)
            # The watched document is number 0, which these leave alone.
            keys = [corpus.key(1 + (10 * number + each) % BATCH) for each in range(100)]
            channel.notes.set_many(dict.fromkeys(keys, value))
            expect(len(channel.notes.list(limit=PAGE).docs), PAGE)
            samples.append(allocated(channel.server.pid))
    figures: Figures = {
        CRUX: statistics.median(quarters[3]),
        "second quarter": statistics.median(quarters[1]),
    }
    work = f"server in the last quarter of a {seconds} s soak ({11 * number:,} documents written)"
    return [Line(work, Unit.BYTES, figures, [Within(1.05, "second quarter")])]


TABLE = Table("memory", "Memory", [open_store, idle_connection, soak])
