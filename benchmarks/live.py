"""From a write to its subscribers."""

import json
import random
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import count
from time import perf_counter
from typing import Any

from msgspec.json import decode

from benchmarks import corpus, install, servers, workloads
from benchmarks.audience import Audience
from benchmarks.channels import (
    KEY,
    BroadcastChannel,
    Channel,
    CruxChannel,
    PostgresChannel,
    TriplitChannel,
)
from benchmarks.corpus import NAMESPACE, Value
from benchmarks.figures import CRUX, Beats, Line, Under, Unit, Within, duration, rate
from benchmarks.processes import PATIENCE, Dialogue, program
from benchmarks.run import Run, Table, Trial, expect
from benchmarks.stores import Crux
from benchmarks.timing import in_turn

Deliver = Callable[[Value], float]  # writes a value, and returns the seconds it took to arrive


def _deliveries(
    deliver: Deliver,
    writes: int,
    pause: float = 0,
    summary: Callable[[list[float]], float] = statistics.median,
) -> Trial:
    """Each write follows a random, untimed pause of up to `pause` seconds."""
    values = map(corpus.document, count(1))
    pauses = random.Random(2)

    def once() -> float:
        time.sleep(pauses.uniform(0, pause))
        return deliver(next(values))

    return lambda: summary([once() for _ in range(writes)])


def _write_then_wait(write: Callable[[Value], object], wait: Callable[[], object]) -> Deliver:
    def deliver(value: Value) -> float:
        started = perf_counter()
        write(value)
        received = wait()
        elapsed = perf_counter() - started
        expect(received, value)
        return elapsed

    return deliver


def _get(key: str, tx: Any) -> Any:
    return tx.get(key)


def _crux_clients(run: Run) -> Deliver:
    channel = CruxChannel(run)
    live = run.enter(channel.connect().watch(partial(_get, KEY)))
    live.next(timeout=PATIENCE)
    return _write_then_wait(channel.write, lambda: live.next(timeout=PATIENCE).value)


def _postgresql_clients(run: Run) -> Deliver:
    channel = PostgresChannel(run)
    listener = channel.connect()
    listener.execute("LISTEN docs")
    notifications = run.enter(closing(listener.notifies(timeout=10 * PATIENCE)))
    return _write_then_wait(channel.write, lambda: decode(next(notifications).payload))


def _triplit_clients(run: Run) -> Deliver:
    server = servers.triplit(run)
    script = install.triplit() / "clients.js"
    command = ["node", str(script), server.url("http"), server.secret, NAMESPACE, KEY]
    clients = run.enter(closing(Dialogue(command)))

    def deliver(value: Value) -> float:
        seconds, received = clients.ask(json.dumps(value))
        expect(received, value)
        return float(seconds)

    return deliver


def _bare_clients(channel: Callable[[Run], Channel], run: Run) -> Deliver:
    return Audience(run, channel(run)).grow(1).deliver


def latency(run: Run) -> list[Line]:
    """A durable write, until it is acknowledged and a subscriber on another connection has it.

    The median of 100 writes a round, through each system's own client, each after a random pause of
    up to 10 ms: Triplit sends on a 10 ms timer, and writes back to back would always just miss it.
    PostgreSQL does its INSERT and NOTIFY in one prepared statement. Triplit stores in SQLite with
    `synchronous=FULL`, does not log, and is written through its client's HTTP call, which skips a
    20 ms delay; it is also shown on its bare protocol. The websockets broadcast is on the bare
    protocol too, and stores nothing.
    """

    def side(clients: Callable[[Run], Deliver]) -> Trial:
        return _deliveries(clients(run), run.scaled(100), pause=0.010)

    seconds = run.compare(
        {
            CRUX: partial(side, _crux_clients),
            "Triplit": partial(side, _triplit_clients),
            "Triplit without its client": partial(side, partial(_bare_clients, TriplitChannel)),
            "PostgreSQL": partial(side, _postgresql_clients),
            "websockets": partial(side, partial(_bare_clients, BroadcastChannel)),
        }
    )
    return [duration("write to one remote subscriber, p50", seconds, Beats(8, "Triplit"))]


def fanout(run: Run) -> list[Line]:
    """Write one document, wait until all 1,000 subscribers have it, and repeat, 20 times a round.

    Every subscriber has its own TCP connection, and for every system is the same thing: a socket
    whose frames are cut, decoded as JSON and checked. The servers are set up as in `latency`, and
    Triplit's time includes up to 10 ms of waiting for its timer.
    """

    def side(channel: Callable[[Run], Channel]) -> Trial:
        audience = Audience(run, channel(run)).grow(run.subscribers)
        return _deliveries(audience.deliver, 20, summary=statistics.fmean)

    seconds = run.compare(
        {
            CRUX: partial(side, CruxChannel),
            "PostgreSQL": partial(side, PostgresChannel),
            "Triplit": partial(side, TriplitChannel),
            "websockets": partial(side, BroadcastChannel),
        }
    )
    work = f"deliveries to {run.subscribers:,} subscribers"
    return [rate(work, seconds, Beats(2, "PostgreSQL"), items=run.subscribers)]


def unrelated(run: Run) -> list[Line]:
    """1,000 durable writes a round to two stores, of which one has 10,000 subscriptions.

    Each subscription reads a different key of the namespace that is written, and none of those keys
    is written. On the server they are 100 to a connection; embedded, they are armed watches.
    """
    connections = run.scaled(100)
    keys = [corpus.key(number) for number in range(100 * connections)]
    audiences: list[Audience] = []

    def writes(store: Crux) -> Trial:
        return workloads.sets(store, in_turn(store.set), len(keys), run.scaled(1_000))

    def served(keys: list[str]) -> Trial:
        channel = CruxChannel(run)
        audiences.append(audience := Audience(run, channel))
        for start in range(0, len(keys), 100):
            audience.admit(channel.subscribe(keys[start : start + 100]))
        return writes(Crux(run, channel.server.url("ws"), key=channel.server.secret))

    def embedded(keys: list[str]) -> Trial:
        store = Crux(run, run.folder() / "store.db")
        for key in keys:
            run.enter(store.notes.watch(partial(_get, key))).next(timeout=PATIENCE)
        return writes(store)

    lines = [
        duration(
            f"a write beside {len(keys):,} unrelated subscriptions, {side.__name__}",
            run.compare({CRUX: partial(side, keys), "with none": partial(side, [])}),
            Within(1.2, "with none"),
        )
        for side in (served, embedded)
    ]
    for audience in audiences:
        audience.check()
    return lines


def cross_process(run: Run) -> list[Line]:
    """From before a durable write here until a watcher in another process has the value.

    The median of 9 writes a round, each after a random 50 to 250 ms of quiet, so that a watcher
    that polls is met at every phase. Then the watching process's CPU time over 2 s without writes.
    """
    if not run.wants(CRUX):
        return []
    path = run.folder() / "store.db"
    store = Crux(run, path)
    watcher = run.enter(closing(Dialogue(program("watcher", path, NAMESPACE, KEY))))
    watcher.ask("next")

    def deliver(value: Value) -> float:
        watcher.tell("next")
        time.sleep(0.05)
        started = time.monotonic()  # one clock for all of a machine's processes
        store.set((KEY, value))
        arrived, received = watcher.hear()
        expect(received, value)
        return float(arrived - started)

    def idle() -> float:
        return float(watcher.ask(f"idle {max(0.5, 2 * run.size)}"))

    seconds = run.compare({CRUX: lambda: _deliveries(deliver, max(3, run.scaled(9)), pause=0.2)})
    share = run.compare({CRUX: lambda: idle}, rounds=min(3, run.rounds))
    return [
        duration("another process's write reaches a watcher, p50", seconds, Under(0.010)),
        Line("that watcher, when idle", Unit.SHARE, share, [Under(0.01)]),
    ]


TABLE = Table("live", "Live updates", [latency, fanout, unrelated, cross_process])
