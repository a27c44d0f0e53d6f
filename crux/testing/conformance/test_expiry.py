"""TTLs: an expired document is gone at once, and clean-up never costs a newer write."""

from datetime import timedelta

import pytest

from crux import Conflict, CruxStore, NotFound
from crux.testing.clock import ManualClock
from crux.testing.conformance.suite import Suite, keys, present, read, together


class TestExpiry(Suite):
    def test_an_expired_document_is_in_no_read_before_any_sweep(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        inner = store.namespace("inner")
        inner.index("n")
        inner.set("a", {"n": 1}, ttl=10)

        def sightings() -> list[int]:
            return [
                inner.get("a") is not None,
                inner.get_many(["a"]) != [None],
                inner.query(lambda tx: tx.get("a")) is not None,
                len(inner.list().docs),
                len(inner.list(filter={"n": 1}).docs),
                len(inner.list(filter={"n": {"$gt": 0}}).docs),
                len(inner.list(order_by="-n").docs),
                len(list(store.scan(deep=True))),
                inner.count(),
                inner.count(filter={"n": 1}),
                len(store.namespaces()),
            ]

        clock.advance(9.999)
        assert sightings() == [1] * 11
        clock.advance(0.001)
        assert sightings() == [0] * 11

    def test_now_is_the_clock_that_stamps_documents(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        start = store.now()
        assert (start.timestamp(), start) == (clock.now, store.set("a", {}).updated_at)
        with store.watch(lambda tx: (tx.count(), tx.now() - start)) as live:
            assert live.next(timeout=30) == (1, timedelta(0))
            for count in 2, 3:
                clock.advance(60)
                store.set(str(count), {})
                assert live.next(timeout=30) == (count, timedelta(minutes=count - 1))

    def test_ttl_is_seconds_or_a_timedelta(self, store: CruxStore) -> None:
        store.set_many({"d": {}}, ttl=1.5)
        for doc in (
            store.set("a", {}, ttl=1.5),
            store.set("b", {}, ttl=timedelta(milliseconds=1500)),
            present(store.set_if_absent("c", {}, ttl=1.5)),
            present(store.get("d")),
            *map(present, store.set_many_if_absent({"e": {}}, ttl=1.5)),
        ):
            assert doc.expires_at == doc.updated_at + timedelta(seconds=1.5)

    def test_a_tiny_ttl_still_expires(self, store: CruxStore, clock: ManualClock) -> None:
        store.set("a", {}, ttl=1e-9)
        assert store.count() == 1
        clock.advance(0.001)
        assert store.count() == 0

    def test_set_replaces_the_ttl_and_patch_keeps_it(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        store.set_many({"set": {}, "patched": {}, "renewed": {}}, ttl=10)
        clock.advance(5)
        store.set("set", {})
        store.patch("patched", {"n": 1})
        store.patch("renewed", {}, ttl=10)
        clock.advance(5)
        assert store.sweep() == 1
        assert keys(store.list()) == ["renewed", "set"]

    def test_touch_changes_only_the_ttl_and_the_version(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        old = store.set("a", {"n": 1}, ttl=10)
        clock.advance(8)
        new = present(store.touch("a", 10))
        assert (new.value, new.updated_at) == (old.value, old.updated_at)
        assert new.version > old.version
        assert new.expires_at == old.updated_at + timedelta(seconds=18)
        assert present(store.touch("a", None)).expires_at is None
        clock.advance(1000)
        assert store.sweep() == 0
        assert read(store, "a") == {"n": 1}

    def test_writes_take_an_expired_key_for_absent(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        old, *_ = [store.set(key, {"old": True}, ttl=1) for key in "abc"]
        clock.advance(1)
        assert store.touch("a", 10) is None
        with pytest.raises(NotFound):
            store.patch("a", {})
        with pytest.raises(Conflict):
            store.set("a", {}, if_version=old.version)
        assert store.delete("c") is False
        new = present(store.set_if_absent("a", {}))
        assert new.version > old.version
        assert new.created_at > old.created_at
        store.set("b", {}, if_version=0)
        store.sweep()
        assert keys(store.list()) == ["a", "b"]

    def test_clear_and_erase_count_only_live_documents(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        for remove in store.clear, store.erase, lambda: store.mutate(CruxStore.clear):
            store.set("lives", {})
            store.set("expires", {}, ttl=1)
            clock.advance(1)
            assert remove() == 1

    def test_a_sweep_removes_and_counts_all_that_have_expired(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        store.namespace("inner").set_many({str(n): {} for n in range(2100)}, ttl=1)
        store.set("later", {}, ttl=2)
        clock.advance(1)
        assert [store.sweep(), store.sweep()] == [2100, 0]
        assert keys(store.list(deep=True)) == ["later"]

    def test_a_write_that_races_a_sweep_stands(self, store: CruxStore, clock: ManualClock) -> None:
        names = [str(n) for n in range(8)]
        for _ in range(5):
            store.set_many({name: {"old": True} for name in names}, ttl=1)
            clock.advance(1)
            together(
                16, lambda n: store.set_if_absent(names[n // 2], {}) if n % 2 else store.sweep()
            )
            assert [read(store, name) for name in names] == [{}] * 8

    def test_fields_named_like_the_envelope_are_only_data(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        value = {"_expiresAt": 1, "_cruxDoc": 1, "version": 9, "key": "b", "value": {}}
        store.set("lives", value)
        store.set("expires", {"_expiresAt": None}, ttl=1)
        store.patch("expires", {"_expiresAt": 2**50})
        clock.advance(1)
        assert store.sweep() == 1
        [doc] = store.list(filter={"_expiresAt": {"$exists": True}}).docs
        assert (doc.key, doc.value, doc.expires_at) == ("lives", value, None)
        assert store.count(filter={"key": "lives"}) == 0

    def test_turning_the_clock_back_revives_nothing(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        store.set("a", {}, ttl=10)
        clock.advance(10)
        before = store.set("b", {})
        clock.advance(-3600)
        assert store.get("a") is None
        assert keys(store.list()) == ["b"]
        assert store.set("b", {}).updated_at >= before.updated_at
