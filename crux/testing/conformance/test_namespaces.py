"""Namespaces and blocks: an operation touches only the one named."""

import pytest

from crux import BlockId, CruxStore
from crux.namespaces import Path
from crux.testing.conformance.suite import PATIENCE, Suite, fill, keys, read, stays_quiet

LOOKALIKES: list[Path] = [
    *[(name,) for name in ("kim", "kimberly", "k_m", "KIM", "%", "kim\1", "kim\2a", "kim/a", "..")],
    ("org:1", "x"),
    ("org", "1:x"),
    ("facts", "default"),
    (BlockId("facts"),),
    (BlockId("facts", "other"),),
    (BlockId("fact", "sdefault"),),
]


class TestNamespaces(Suite):
    @pytest.mark.parametrize("removal", ["clear", "erase"])
    def test_lookalike_namespaces_are_apart(self, store: CruxStore, removal: str) -> None:
        spaces = [store.namespace(*path) for path in LOOKALIKES]
        for n, space in enumerate(spaces):
            space.set("a", {"n": n})
        for n, space in enumerate(spaces):
            assert read(space, "a") == {"n": n}
            assert [doc.value for doc in space.scan(deep=True, blocks=True)] == [{"n": n}]
            assert getattr(space, removal)() == 1
            assert store.count(deep=True, blocks=True) == len(spaces) - n - 1

    def test_a_watch_and_a_feed_hear_nothing_of_lookalikes(self, store: CruxStore) -> None:
        kim = store.namespace("kim")
        live = kim.watch(lambda tx: keys(tx.list(deep=True, blocks=True)))
        with live, kim.changes(deep=True, blocks=True) as feed:
            assert live.next(PATIENCE) == []
            for path in LOOKALIKES[1:]:
                store.namespace(*path).set("foreign", {})
            store.namespace("kimberly").erase()
            stays_quiet(live)
            kim.set("own", {})
            assert live.next(PATIENCE) == ["own"]
            assert feed.next(PATIENCE).key == "own"

    def test_a_path_is_the_same_however_it_was_reached(self, store: CruxStore) -> None:
        inner = store.namespace("a").namespace().namespace("b").block("facts", "x")
        assert inner.path == ("a", "b", BlockId("facts", "x"))
        inner.set("k", {})
        assert read(store.namespace(*inner.path), "k") == {}

    def test_a_read_covers_the_subtree_only_if_deep(self, store: CruxStore) -> None:
        user = store.namespace("user")
        fill(store, ["above"])
        fill(user, ["own"])
        fill(user.namespace("kim"), ["other", "x"])
        fill(user.namespace("kim", "notes"), ["own"])
        assert (keys(user.list()), user.count(), user.get("x")) == (["own"], 1, None)
        assert [(doc.namespace, doc.key) for doc in user.scan("o", deep=True, page_size=1)] == [
            ((), "own"),
            (("kim",), "other"),
            (("kim", "notes"), "own"),
        ]
        assert (user.count(deep=True), user.count("o", deep=True)) == (4, 3)

    def test_deep_reads_skip_blocks_unless_asked(self, store: CruxStore) -> None:
        fill(store.namespace("kim"), ["plain"])
        facts = store.namespace("kim").block("facts")
        fill(facts.namespace("old"), ["fact"])
        fill(facts.block("cache", "c"), ["cached"])
        assert keys(store.list(deep=True)) == ["plain"]
        assert keys(facts.list(deep=True)) == ["fact"]
        assert store.namespaces() == [("kim",)]
        paths = [doc.namespace for doc in store.scan(deep=True, blocks=True, page_size=1)]
        assert store.namespaces(blocks=True) == paths
        assert set(paths) == {
            ("kim",),
            ("kim", BlockId("facts"), "old"),
            ("kim", BlockId("facts"), BlockId("cache", "c")),
        }

    def test_namespaces_lists_those_that_hold_a_document(self, store: CruxStore) -> None:
        top = store.namespace("top")
        assert top.namespaces() == []
        for path in (), ("a", "b"), ("c",), ("emptied",):
            fill(top.namespace(*path), "xy")
        top.namespace("emptied").delete_many(["x", "y"])
        assert top.namespaces() == [(), ("a", "b"), ("c",)]

    def test_namespaces_stops_at_a_limit(self, store: CruxStore) -> None:
        def first_two(tx: CruxStore) -> object:
            tx.namespace("z").set("k", {})
            return tx.namespaces(limit=2)

        for name in "cab":
            store.namespace(name).set("k", {})
        assert store.namespaces(limit=2) == store.mutate(first_two) == [("a",), ("b",)]

    @pytest.mark.parametrize("removal", ["clear", "erase"])
    def test_removal_takes_the_whole_subtree_with_its_blocks(
        self, store: CruxStore, removal: str
    ) -> None:
        kim = store.namespace("kim")
        store.index("n", deep=True)
        fill(store, ["kim"])
        fill(kim, map(str, range(2100)))
        fill(kim.namespace("notes"), "a")
        fill(kim.block("facts").block("cache"), "a")
        assert [getattr(kim, removal)(), getattr(kim, removal)()] == [2102, 0]
        assert store.namespaces(blocks=True) == [()]
        assert keys(store.list(deep=True, order_by="n")) == ["kim"]

    def test_no_read_shows_the_stores_own_records(self, store: CruxStore) -> None:
        start = store.position()
        store.index("n")
        store.mutate(lambda tx: tx.set("a", {}))
        assert keys(store.list(deep=True, blocks=True)) == ["a"]
        assert store.namespaces(blocks=True) == [()]
        assert [c.key for c in store.changes(start, deep=True, blocks=True, follow=False)] == ["a"]
        assert store.clear() == 1

    def test_usage_measures_the_live_subtree(self, direct: CruxStore, store: CruxStore) -> None:
        kim = direct.namespace("kim")
        blob = kim.blobs.put(b"x" * 5000)
        kim.set("a", {}, blobs=[blob], vector=[1, 0])
        kim.set("b", {}, blobs=[blob], text="not embedded")
        kim.block("notes").set("c", {"text": "y" * 1000})
        direct.namespace("kimberly").set("d", {"text": "z" * 9000})
        used = store.namespace("kim").usage()
        assert (used.documents, used.embedded, used.bytes // 1000) == (3, 1, 6)
