"""The store's clock, and what happens by itself as it runs."""

import time

import crux
from crux.clock import Clock
from crux.testing import ManualClock
from crux.testing.conformance.suite import PATIENCE, fill, keys


def test_the_clock_keeps_ticking_while_the_system_clock_is_behind():
    clock, ahead = Clock(), int(time.time() + 3600) * 1000
    assert clock.now(ahead) == ahead
    time.sleep(0.005)
    assert clock.now() > ahead


def test_reopening_with_an_earlier_clock_revives_nothing(path, clock):
    with crux.open(path, clock=clock, sweep_every=None) as store:
        store.set("a", {}, ttl=10)
        clock.advance(10)
        before = store.set("b", {})
    clock.advance(-3600)
    with crux.open(path, clock=clock, sweep_every=None) as store:
        assert store.get("a") is None
        assert store.set("b", {}).updated_at == before.updated_at


def test_every_read_goes_by_the_time_of_a_writer_whose_clock_is_ahead(path, clock):
    with (
        crux.open(path, clock=clock, sweep_every=None) as behind,
        crux.open(path, clock=ManualClock(clock.now + 10), sweep_every=None) as ahead,
    ):
        behind.set("a", {}, ttl=10)
        ahead.set("b", {})
        assert ahead.get("a") is None
        assert behind.get("a") is None
        assert keys(behind.list()) == ["b"]


def test_a_document_expires_under_a_watcher_in_real_time(open_store):
    store = open_store()
    store.set("a", {})
    with store.watch(lambda tx: tx.count()) as live:
        assert live.next(PATIENCE) == 1
        store.touch("a", 0.05)
        assert live.next(PATIENCE) == 0


def test_sweeps_run_by_themselves(open_store, clock):
    store = open_store(clock=clock, history=2, sweep_every=0.01)
    start = store.position()
    fill(store, "xyz")
    store.set("a", {}, ttl=1)
    with store.changes() as feed:
        clock.advance(61)
        assert feed.next(PATIENCE).kind == "expire"
    assert next(store.changes(start)).kind == "reset"


def test_reading_an_expired_document_brings_its_removal_forward(open_store, clock):
    store = open_store(clock=clock, sweep_every=3600)
    store.set("a", {}, ttl=1)
    with store.changes() as feed:
        clock.advance(1)
        assert store.get("a") is None
        assert feed.next(PATIENCE).kind == "expire"


def test_a_short_program_that_writes_sweeps_before_it_ends(path, clock):
    for n in range(3):
        with crux.open(path, clock=clock, sweep_every=3600) as store:
            store.set(str(n), {}, ttl=1)
        clock.advance(1)
    with crux.open(path, clock=clock, sweep_every=None) as store:
        assert store.sweep() == 1
