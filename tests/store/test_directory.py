"""The list of namespaces, which is kept between reads once it is long."""

from hypothesis import given, settings
from hypothesis import strategies as st

import crux
from crux.testing import ManualClock

USERS = [f"{number:02}" for number in range(40)]

paths = st.tuples(st.sampled_from(USERS[::5]), st.sampled_from([(), ("a",)])).map(
    lambda pair: (pair[0], *pair[1])
)
kinds = st.sampled_from(["set", "set", "lease", "delete", "delete", "wait", "clear", "erase"])
steps = st.tuples(kinds, paths, st.sampled_from("kx"), st.sampled_from([None, 3, 20, 21, 30]))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(steps, min_size=5, max_size=25))
def test_it_follows_every_change(steps):
    clock = ManualClock()
    with crux.open(":memory:", clock=clock, sweep_every=None) as store:
        for user in USERS:
            store.namespace(user).set("k", {})
        for kind, path, key, limit in steps:
            place = store.namespace(*path)
            if kind in ("set", "lease"):
                place.set(key, {}, ttl=2 if kind == "lease" else None)
            elif kind == "delete":
                place.delete(key)
            elif kind == "wait":
                clock.advance(1)
            else:
                getattr(place, kind)()
            wanted = sorted({doc.namespace for doc in store.scan(deep=True)})
            assert store.namespaces(limit=limit) == wanted[:limit]


def test_it_keeps_snapshots_drafts_and_other_processes_apart(path):
    with crux.open(path) as store, crux.open(path) as other:
        for user in USERS:
            store.namespace(user).set("k", {})
        before = store.namespaces()

        def old(tx):
            other.namespace("00").delete("k")
            assert other.namespaces() == before[1:]
            return tx.namespaces()

        def undone(tx):
            tx.namespace("01").delete("k")
            tx.namespace("new").set("k", {})
            assert tx.namespaces() == [*before[2:], ("new",)]
            tx.namespace("01").set("k", {})
            tx.namespace("new").delete("k")

        assert store.query(old) == before
        store.mutate(undone)
        assert store.namespaces() == before[1:]
        with store.watch(lambda tx: tx.namespaces()) as live:
            assert live.next(timeout=5) == before[1:]
            other.namespace("01").set("k", {}, ttl=0.2)
            assert live.next(timeout=5) == before[2:]
