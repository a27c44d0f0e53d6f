"""Several processes on one store: who waits for whom, and what the log makes of it."""

import asyncio
import itertools
import random

import pytest

from crux import BlockId
from crux.engine.readset import ReadSet
from crux.engine.scopes import Scope, locks_for
from crux.namespaces import Namespace, after
from crux.testing.conformance.suite import PATIENCE, increment, reaches, read, together
from tests.server.conftest import eventually
from tests.store import test_model


def waiting(postgres):
    return postgres.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")


def test_a_late_commit_holds_up_nobody_else_and_is_not_skipped(connect, trap, clock, background):
    slow, quick = connect(clock=trap), connect(clock=clock)
    with quick.changes(deep=True) as feed, slow.watch(lambda tx: tx.count(deep=True)) as live:
        assert live.next(PATIENCE) == 0
        finish = trap.stall(lambda: background(slow.namespace("user", "kim").set, "late", {}))
        lee = quick.namespace("user", "lee")
        lee.set("plain", {})
        lee.mutate(increment)
        lee.clear()
        quick.namespace("user").set("above", {})
        early = [feed.next(PATIENCE) for _ in range(5)]
        assert [change.key for change in early] == ["plain", "n", "n", "plain", "above"]
        finish()
        assert feed.next(PATIENCE).key == "late"
        reaches(live, 2)
    assert [c.key for c in quick.changes(early[-1].position, deep=True, follow=False)] == ["late"]


def test_a_blocked_write_holds_up_only_its_own_namespace_and_keeps_its_order(
    connect, trap, clock, background
):
    slow, store = connect(clock=trap), connect(clock=clock)
    finish = trap.stall(lambda: background(slow.namespace("busy").set, "a", {"n": -1}))

    async def main():
        writes = [
            asyncio.ensure_future(store.namespace(name).aset("a", {"n": n}))
            for n in range(20)
            for name in ("busy", "free")
        ]
        await asyncio.wait_for(asyncio.gather(*writes[1::2]), PATIENCE)
        writes.append(asyncio.ensure_future(store.namespace("busy").aset("a", {"n": 20})))
        await store.namespace("free").aset("b", {})
        assert not any(write.done() for write in writes[::2])
        finish()
        return [doc.version for doc in await asyncio.gather(*writes[::2])]

    versions = asyncio.run(main())
    assert versions == sorted(versions)
    assert read(store.namespace("busy"), "a") == {"n": 20}


def test_a_long_write_holds_up_no_other_in_its_own_process(connect, trap, background):
    store = connect(clock=trap)
    many = {str(n): {} for n in range(2000)}
    finish = trap.stall(lambda: background(store.namespace("bulk").set_many, many))
    background(store.namespace("other").set, "a", {}).result(PATIENCE / 2)
    assert store.namespace("bulk").count() == 0
    finish()
    assert store.namespace("bulk").count() == 2000


def test_work_on_the_whole_store_waits_without_stopping_others(
    connect, postgres, trap, clock, background
):
    slow, store, other = connect(clock=trap), connect(clock=clock), connect(clock=clock)
    finish = trap.stall(lambda: background(slow.namespace("a").set, "a", {"n": 1}))
    indexing = background(store.index, "n", deep=True)
    eventually(lambda: waiting(postgres))
    for each in store, other:
        background(each.namespace("b").set, "b", {"n": 2}).result(PATIENCE / 2)
    assert not indexing.done()
    finish()
    indexing.result(PATIENCE)
    assert [doc.key for doc in store.scan(order_by="n", deep=True)] == ["a", "b"]


@pytest.mark.parametrize("deep", [False, True])
def test_a_transaction_waits_for_a_write_to_what_it_has_read(
    connect, postgres, trap, clock, background, deep
):
    slow, store = connect(clock=trap), connect(clock=clock)
    finish = trap.stall(lambda: background(slow.namespace("user", "kim").set, "a", {}))

    def tally(tx):
        counted = tx.namespace("user") if deep else tx.namespace("user", "kim")
        return tx.namespace("totals").set("n", {"n": counted.count(deep=deep)}).value

    total = background(store.mutate, tally)
    eventually(lambda: waiting(postgres))
    finish()
    assert total.result(PATIENCE) == {"n": 1}


def test_locks_exclude_exactly_those_whose_namespaces_meet():
    segments = ["a", "ab", "\1", BlockId("k", "\1x"), BlockId("k", "\1y")]
    spaces = [Namespace(p) for n in range(3) for p in itertools.product(segments, repeat=n)]

    def clash(one, other):
        one, other = locks_for(one), locks_for(other)
        return any(alone or other[name] for name, alone in one.items() if name in other)

    for written, other in itertools.product(spaces, repeat=2):
        write, address = Scope([written.address("key")]), other.address("x")
        same, under = written is other, written.path[: len(other.path)] == other.path
        assert clash(write, Scope([address])) == same
        assert clash(write, Scope(reads=ReadSet([address]))) == same
        assert clash(write, Scope(reads=ReadSet(spans=other.spans(prefix="p")))) == same
        assert clash(write, Scope(reads=ReadSet(spans=other.subtree()))) == under
        assert clash(write, Scope(subtrees=[other])) == under
        for end in spaces[::3]:  # a page of a deep listing, from one namespace into another
            if (reads := ReadSet(spans=[(after(address), end.address("y"))])).covers(*write.writes):
                assert clash(write, Scope(reads=reads))


class Anywhere:
    """Several handles on one store. Each call goes to any of them."""

    def __init__(self, stores):
        self._stores = stores

    def __getattr__(self, name):
        return getattr(random.choice(self._stores), name)


@pytest.mark.parametrize("seed", range(2))
def test_the_model_holds_across_processes(connect, seed):
    test_model.test_transactions_are_serializable_and_watchers_follow_that_order(
        lambda: Anywhere([connect() for _ in range(3)]), seed
    )


def test_transfers_between_namespaces_keep_their_sum(connect):
    stores, names = [connect() for _ in range(3)], "abcde"

    def total(tx):
        return sum(doc.value["n"] for doc in tx.scan(deep=True))

    def work(worker):
        rng, store = random.Random(worker), stores[worker % 3]
        for _ in range(40):
            store.mutate(transfer(*rng.sample(names, 2)))
            assert store.query(total) == 0

    def transfer(payer, payee):
        def move(tx):
            for name, amount in (payer, -1), (payee, 1):
                held = (read(tx.namespace(name), "n") or {"n": 0})["n"]
                tx.namespace(name).set("n", {"n": held + amount})

        return move

    start = stores[0].position()
    together(9, work)
    assert len(list(stores[0].changes(start, deep=True, follow=False))) == 9 * 40 * 2


def test_one_process_sweeps_and_another_takes_over(connect, clock, monkeypatch):
    from crux.engine.sweeper import Sweeper
    from crux.store import session_of

    sweeps, sweep = [], Sweeper.sweep
    monkeypatch.setattr(Sweeper, "sweep", lambda self: (sweeps.append(self), sweep(self))[1])
    stores = [connect(clock=clock, sweep_every=100) for _ in range(3)]
    sweepers = [session_of(store)._sweeper for store in stores]

    def who_sweeps(among, seconds=1):
        sweeps.clear()
        stores[0].set("a", {}, ttl=1)
        clock.advance(seconds)
        together(len(among), lambda n: among[n]._step())
        return sweeps.copy()

    [first] = who_sweeps(sweepers)
    others = [each for each in sweepers if each is not first]
    assert who_sweeps(sweepers) == [first]
    assert who_sweeps(others) == []  # it has died, and its lease has yet to run out
    [second] = who_sweeps(others, 300)
    second.close(last_sweep=False)
    assert who_sweeps([first]) == [first]
