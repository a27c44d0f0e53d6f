"""Random concurrent transactions and watchers, replayed on a plain dict.

Transactions do not share a counter, which would put them in a queue and hide their conflicts. Each
writes a receipt under a key of its own instead, and the change feed gives the order of those.
"""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from crux.testing.conformance.suite import PATIENCE, reaches, together

KEYS = [f"{group}/{n}" for group in "ab" for n in range(3)]
WORKERS, TRANSACTIONS = 6, 25


class OnStore:
    def __init__(self, tx):
        self.tx = tx.namespace("data")

    def get(self, key):
        return doc.value["n"] if (doc := self.tx.get(key)) else None

    def top(self, prefix):
        return [(d.key, d.value["n"]) for d in self.tx.list(prefix, order_by="-n", limit=2).docs]

    def count(self, least):
        return self.tx.count(filter={"n": {"$gte": least}})

    def set(self, key, n):
        self.tx.set(key, {"n": n})

    def delete(self, key):
        return self.tx.delete(key)


class OnDict(dict):
    def top(self, prefix):
        rows = [row for row in self.items() if row[0].startswith(prefix)]
        return sorted(rows, key=lambda row: (-row[1], row[0]))[:2]

    def count(self, least):
        return sum(n >= least for n in self.values())

    def set(self, key, n):
        self[key] = n

    def delete(self, key):
        return self.pop(key, None) is not None


def program(seed, data):
    """A few reads, then writes that depend on them. It gives all that it saw."""
    rng, seen = random.Random(seed), []
    for _ in range(rng.randint(1, 2)):
        read, arguments = rng.choice(
            [(data.get, KEYS), (data.get, KEYS), (data.top, "ab"), (data.count, range(100))]
        )
        seen.append(read(rng.choice(arguments)))
    for key in rng.sample(KEYS, rng.randint(1, 2)):
        n = random.Random(f"{seed} {seen}").randrange(100)
        seen.append(data.delete(key) if rng.random() < 0.2 else data.set(key, n))
    return seen


VIEWS = [
    lambda data: [data.get(key) for key in KEYS],
    lambda data: data.top("a"),
    lambda data: (data.get("b/0"), data.count(50)),
]


@pytest.mark.parametrize("seed", range(3))
def test_transactions_are_serializable_and_watchers_follow_that_order(open_store, seed):
    store = open_store()
    if seed % 2:
        store.index("n")
    receipts, start = store.namespace("receipts"), store.position()
    outcomes, snapshots = {}, []

    def transact(name, tx):
        tx.namespace("receipts").set(name, {})
        return program(name, OnStore(tx))

    def snapshot(tx):
        return tx.namespace("receipts").count(), VIEWS[0](OnStore(tx))

    def work(worker):
        for n in range(TRANSACTIONS):
            name = f"{seed}/{worker}/{n}"
            outcomes[name] = store.mutate(partial(transact, name))
            assert receipts.get(name) is not None
            snapshots.append(store.query(snapshot))

    def follow(view):
        results = []
        with store.watch(lambda tx: (view(OnStore(tx)), tx.get("end") is not None)) as live:
            while not results or not results[-1][1]:
                results.append(live.next(3 * PATIENCE))
        return [result for result, _ in results]

    with ThreadPoolExecutor(len(VIEWS)) as pool:
        followers = [pool.submit(follow, view) for view in VIEWS]
        try:
            together(WORKERS, work)
        finally:
            store.set("end", {})

    order = [change.key for change in receipts.changes(start, follow=False)]
    assert sorted(order) == sorted(outcomes)
    states = [OnDict()]
    for name in order:
        states.append(OnDict(states[-1]))
        assert outcomes[name] == program(name, states[-1]), name
    for commits, values in snapshots:
        assert values == VIEWS[0](states[commits])
    for view, follower in zip(VIEWS, followers, strict=True):
        history, at = [view(state) for state in states], 0
        for result in follower.result():
            assert result in history[at:], "a result is from no position, or from an earlier one"
            at = history.index(result, at)
        assert follower.result()[-1] == history[-1]


@pytest.mark.parametrize("seed", range(2))
def test_an_idle_watcher_ends_up_current_after_any_write_or_expiry(open_store, clock, seed):
    store, rng = open_store(clock=clock), random.Random(seed)
    data, model, deadlines = store.namespace("data"), OnDict(), {}
    watches = [store.watch(lambda tx, view=view: view(OnStore(tx))) for view in VIEWS]
    shown = [object()] * len(VIEWS)
    for _ in range(150):
        key, n, ttl = rng.choice(KEYS), rng.randrange(100), rng.choice([None, 1, 3])
        action = rng.choice(["set"] * 6 + ["touch", "delete", "tick"] * 2 + ["sweep", "clear"])
        match action:
            case "set":
                data.set(key, {"n": n}, ttl=ttl)
                model[key] = n
            case "touch":
                assert (data.touch(key, ttl) is not None) == (key in model)
            case "delete":
                assert data.delete(key) == model.delete(key)
            case "tick":
                clock.advance(1)
            case "sweep":
                store.sweep()
            case "clear":
                assert data.clear() == len(model)
                model.clear()
        if action in ("set", "touch"):
            deadlines[key] = clock.now + (ttl or 1e9)
        model = OnDict({key: n for key, n in model.items() if deadlines[key] > clock.now})
        for at, view in enumerate(VIEWS):
            if shown[at] != view(model):
                shown[at] = view(model)
                reaches(watches[at], shown[at])


def test_a_watch_never_lags_its_own_stores_write(open_store):
    store = open_store()
    with store.watch(lambda tx: tx.get("a")) as live:
        for n in range(100):
            store.set("a", {"n": -1})
            written = store.set("a", {"n": n})
            assert live.next(PATIENCE) == written


def test_the_watches_of_one_store_advance_together(open_store):
    """Once one has shown a commit, another shows nothing older."""
    store, done = open_store(), threading.Event()
    store.set_many({"a": {"n": 0}, "b": {"n": 0}})
    watches = [store.watch(lambda tx, key=key: tx.get(key).value["n"]) for key in "ab"]

    def write():
        n = 0
        while not done.is_set():
            n += 1
            store.set_many({"a": {"n": n}, "b": {"n": n}})

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            shown = [watches[turn % 2].next(PATIENCE) for turn in range(200)]
        finally:
            done.set()
        writer.result()
    assert shown == sorted(shown)
