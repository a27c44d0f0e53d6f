"""The change feed: ordered, resumable, and explicit about what it has missed."""

from typing import Any

import pytest

import crux
from crux import BlockId, Closed, CruxStore
from crux.testing.clock import ManualClock
from crux.testing.conformance.suite import HISTORY, PATIENCE, Suite, fill, stays_quiet


def since(store: CruxStore, position: str, **options: Any) -> list[tuple[str, str | None]]:
    return [(c.kind, c.key) for c in store.changes(position, follow=False, **options)]


class TestChanges(Suite):
    def test_every_kind_of_change_comes_in_order(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        start = store.position()
        store.set("b", {})
        store.set("a", {}, ttl=1)
        store.patch("b", {"n": 1})
        store.delete("b")
        clock.advance(1)
        store.sweep()
        store.mutate(lambda tx: tx.set("c", {}))
        store.clear()
        kinds = ["set", "set", "set", "delete", "expire", "set", "delete"]
        assert since(store, start) == list(zip(kinds, "babbacc", strict=True))

    def test_a_write_that_changes_nothing_is_not_in_the_feed(self, store: CruxStore) -> None:
        fill(store, "a")
        start = store.position()
        store.set_if_absent("a", {})
        store.delete("absent")
        store.touch("absent", 1)
        with pytest.raises(crux.Conflict):
            store.write([crux.Set("b", {}), crux.Delete("a", if_version=0)])
        assert since(store, start) == []

    def test_a_feed_starts_now_and_follows_until_it_is_closed(self, store: CruxStore) -> None:
        fill(store, ["earlier"])
        with store.changes() as feed:
            stays_quiet(feed)
            for key in "ab":
                store.set(key, {})
                change = feed.next(PATIENCE)
                assert (change.key, change.position) == (key, feed.position)
        store.set("later", {})
        assert list(feed) == []
        with pytest.raises(Closed):
            feed.next(PATIENCE)

    def test_a_feed_resumes_after_any_change_even_inside_a_batch(self, direct: CruxStore) -> None:
        start, names = direct.position(), [f"{n:04}" for n in range(2100)]
        fill(direct, names)
        changes = list(direct.changes(start, follow=False))
        assert [change.key for change in changes] == names
        for at in 0, 998, 999, 1000, 2099:
            assert list(direct.changes(changes[at].position, follow=False)) == changes[at + 1 :]

    def test_a_snapshot_and_its_position_join_the_feed_without_a_gap(
        self, store: CruxStore
    ) -> None:
        fill(store, "a")
        count, position = store.query(lambda tx: (tx.count(), tx.position()))
        fill(store, "b")
        assert (count, since(store, position)) == (1, [("set", "b")])

    def test_a_feed_covers_the_subtree_and_blocks_only_if_asked(self, store: CruxStore) -> None:
        kim, start = store.namespace("kim"), store.position()
        for space in store, kim, kim.namespace("notes"), kim.block("facts"):
            space.set("a", {})
        paths = [(), ("notes",), (BlockId("facts"),)]
        for count, (deep, blocks) in enumerate([(False, False), (True, False), (True, True)], 1):
            feed = kim.changes(start, deep=deep, blocks=blocks, follow=False)
            assert [change.namespace for change in feed] == paths[:count]

    def test_a_position_that_is_too_old_gets_a_reset(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        start = store.position()
        fill(store, [f"old{n}" for n in range(HISTORY)])
        kept = store.position()
        fill(store, [f"new{n}" for n in range(HISTORY)])
        store.sweep()
        assert len(since(store, start)) == 2 * HISTORY  # the last minute stays, however long
        clock.advance(61)
        store.sweep()
        recent = [("set", f"new{n}") for n in range(HISTORY)]
        assert since(store, kept) == recent
        assert since(store, start) == [("reset", None), *recent]

    def test_a_position_of_another_store_gets_a_reset(self, store: CruxStore) -> None:
        fill(store, "a")
        with crux.open(":memory:") as other, store.changes(other.position()) as feed:
            assert feed.next(PATIENCE).kind == "reset"
            fill(store, "b")
            assert feed.next(PATIENCE).key == "b"

    def test_erasure_leaves_a_reset_in_place_of_the_keys(self, store: CruxStore) -> None:
        kim, lee, start = store.namespace("kim"), store.namespace("lee"), store.position()
        store.mutate(lambda tx: [tx.namespace(name).set(name, {}) for name in ("kim", "lee")])
        kim.erase()
        fill(kim, ["new"])
        reset = ("reset", None)
        assert since(kim, start) == [reset, ("set", "new")]
        assert since(kim.block("facts"), start) == [reset]
        assert since(store, start, deep=True) == [("set", "lee"), reset, ("set", "new")]
        assert since(lee, start) == [("set", "lee")]
        assert since(store, start) == []

    def test_a_waiting_feed_hears_of_an_erasure(self, store: CruxStore) -> None:
        fill(store.namespace("kim"), "a")
        with store.namespace("kim").changes() as feed:
            stays_quiet(feed)
            store.erase()
            assert feed.next(PATIENCE).kind == "reset"
