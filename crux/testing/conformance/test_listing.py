"""Pages, order, cursors and declared indexes."""

from itertools import islice
from typing import Any

import pytest

from crux import CruxStore, Index, InvalidInput, NotFound
from crux.testing.clock import ManualClock
from crux.testing.conformance.suite import Suite, fill, keys


class TestListing(Suite):
    def test_a_page_holds_a_hundred_and_scan_walks_them_all(self, store: CruxStore) -> None:
        names = [f"{n:04}" for n in range(1100)]
        fill(store, reversed(names))
        assert keys(store.list()) == names[:100]
        assert keys(store.scan()) == names
        assert keys(store.scan("01", order_by="-$key", page_size=30)) == names[199:99:-1]

    def test_the_cursor_is_none_on_a_full_last_page(self, store: CruxStore) -> None:
        assert store.list().cursor is None
        fill(store, "abcd")
        last = store.list(limit=2, cursor=store.list(limit=2).cursor)
        assert (keys(last), last.cursor) == (["c", "d"], None)

    def test_a_prefix_is_literal(self, store: CruxStore) -> None:
        fill(store, ["a", "a%", "a_b", "ab", "Ab", "a\U0010ffff", "b"])
        assert keys(store.list("a")) == ["a", "a%", "a_b", "ab", "a\U0010ffff"]
        assert (keys(store.list("a%")), store.count("a_")) == (["a%"], 1)

    def test_a_filtered_page_is_full_unless_it_is_the_last(self, store: CruxStore) -> None:
        store.set_many({f"{n:04}": {"rare": n % 300} for n in range(1500)})
        rare = {"rare": {"$lt": 1}}
        first = store.list(filter=rare, limit=3)
        last = store.list(filter=rare, limit=3, cursor=first.cursor)
        assert keys(first) == ["0000", "0300", "0600"]
        assert (keys(last), last.cursor) == (["0900", "1200"], None)

    @pytest.mark.parametrize("indexed", [False, True])
    def test_order_is_by_type_then_value_then_ascending_key(
        self, store: CruxStore, indexed: bool
    ) -> None:
        if indexed:
            store.index("f")
        ranked: list[Any] = [None, False, True, -1.5, 2, 10, "10", "2", [0], {"a": 0}]
        ties = [[f"{tie}{9 - rank}" for tie in "abc"] for rank in range(len(ranked))]
        store.set_many({k: {"f": f} for f, tied in zip(ranked, ties, strict=True) for k in tied})
        for order, groups in ("f", ties), ("-f", ties[::-1]):
            for size in 2, 100:
                found = islice(store.scan(order_by=order, page_size=size), 100)
                assert keys(found) == [key for group in groups for key in group]

    def test_order_by_the_documents_times(self, store: CruxStore, clock: ManualClock) -> None:
        for key in "bcab":
            clock.advance(1)
            store.set(key, {})
        assert keys(store.list(order_by="$created_at")) == list("bca")
        assert keys(store.list(order_by="-$updated_at")) == list("bac")

    def test_a_cursor_holds_its_place_while_documents_come_and_go(self, store: CruxStore) -> None:
        store.set_many({key: {"n": n} for n, key in enumerate("edcba")})
        cursor = store.list(order_by="n", limit=2).cursor
        store.delete("d")
        store.set_many({"before": {"n": 0.5}, "after": {"n": 1.5}})
        store.index("n")
        assert keys(store.list(order_by="n", cursor=cursor)) == ["after", "c", "b", "a"]

    def test_until_reads_a_fixed_range_however_it_grows(self, store: CruxStore) -> None:
        fill(store, "abcde")
        start, end = store.list(limit=1).cursor, store.list(limit=3).cursor
        added = [f"b{n:03}" for n in range(150)]
        fill(store, [*added, "c0"])
        page = store.list(cursor=start, until=end)
        assert (keys(page), page.cursor) == (["b", *added, "c"], None)
        assert keys(store.list(cursor=end, until=start)) == []

    def test_a_cursor_serves_only_its_own_query(self, store: CruxStore) -> None:
        fill(store, "abc")
        cursor = store.list(limit=1).cursor
        assert cursor is not None
        others: list[dict[str, Any]] = [
            {"prefix": "a"},
            {"filter": {"n": None}},
            {"order_by": "n"},
            {"deep": True},
        ]
        bounds: list[dict[str, Any]] = [{"cursor": cursor}, {"until": cursor}]
        for bound in bounds:
            for other in others:
                with pytest.raises(InvalidInput, match="not from this query"):
                    store.list(**other, **bound)
        with pytest.raises(InvalidInput, match="not from this query"):
            store.namespace("other").list(cursor=cursor)
        for damaged in "", "é", "nonsense", cursor[:-3], cursor[::-1]:
            with pytest.raises(InvalidInput, match="cursor"):
                store.list(cursor=damaged)

    def test_indexes_are_declared_once_listed_and_dropped(self, store: CruxStore) -> None:
        store.index("a")
        store.index("a")
        store.index("a", "b.c", deep=True)
        assert store.indexes() == [Index(("a",)), Index(("a", "b.c"), deep=True)]
        assert store.namespace("inner").indexes() == []
        with pytest.raises(NotFound, match="no index"):
            store.drop_index("a", deep=True)
        store.drop_index("a")
        assert store.indexes() == [Index(("a", "b.c"), deep=True)]

    def test_an_index_follows_every_kind_of_write(self, store: CruxStore) -> None:
        inner = store.namespace("inner")
        inner.set_many({key: {"n": n} for n, key in enumerate("abcde")})
        store.namespace("other").set("foreign", {"n": 1})
        store.index("n")
        inner.set("a", {"n": 9})
        inner.patch("b", {}, unset=["n"])
        inner.delete("c")
        inner.touch("d", 60)
        inner.mutate(lambda tx: tx.set("f", {"n": 1}))
        assert keys(inner.list(order_by="n")) == list("bfdea")
        assert keys(inner.list(filter={"n": {"$lt": 3}})) == ["f"]

    def test_an_index_declared_again_holds_nothing_stale(self, store: CruxStore) -> None:
        store.index("n")
        store.set_many({f"{n:04}": {"n": n} for n in range(2100)})
        store.drop_index("n")
        store.patch("2099", {"n": -1})
        store.index("n")
        assert keys(store.list(order_by="n", limit=2)) == ["2099", "0000"]
        assert keys(store.list(order_by="-n", limit=1)) == ["2098"]

    def test_dropping_an_index_spares_the_same_one_below(self, store: CruxStore) -> None:
        inner = store.namespace("inner")
        store.index("n")
        inner.index("n")
        inner.set("a", {"n": 1})
        store.drop_index("n")
        assert keys(inner.list(filter={"n": 1})) == ["a"]
