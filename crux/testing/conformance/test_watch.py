"""Live queries and live pages."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pytest

from crux import Closed, CruxStore, InvalidInput, UsageError
from crux.testing.clock import ManualClock
from crux.testing.conformance.suite import (
    PATIENCE,
    Suite,
    elsewhere,
    fill,
    increment,
    keys,
    reaches,
    read,
    stays_quiet,
)


class TestWatch(Suite):
    def test_a_watch_gives_the_current_result_then_each_new_one(self, store: CruxStore) -> None:
        with store.watch(lambda tx: tx.get("a")) as live:
            assert live.next(PATIENCE) is None
            writes: list[Callable[[], object]] = [
                lambda: store.set("a", {}),
                lambda: store.patch("a", {"n": 1}),
                lambda: store.touch("a", 60),
                lambda: store.delete("a"),
                lambda: store.mutate(lambda tx: tx.set("a", {})),
                store.clear,
                lambda: store.set_many({"a": {}}),
                store.erase,
            ]
            for write in writes:
                write()
                assert live.next(PATIENCE) == store.get("a")

    def test_an_equal_result_is_not_given_but_true_is_not_one(self, store: CruxStore) -> None:
        store.set("a", {"n": 1})
        with store.watch(lambda tx: read(tx, "a")["n"]) as live:
            assert live.next(PATIENCE) == 1
            store.patch("a", {"other": 1})
            stays_quiet(live)
            store.patch("a", {"n": True})
            assert live.next(PATIENCE) is True

    def test_a_write_elsewhere_does_not_run_the_function(self, store: CruxStore) -> None:
        runs: list[object] = []
        with store.watch(lambda tx: runs.append((tx.get("a"), tx.list("todo/")))) as live:
            live.next(PATIENCE)
            before = len(runs)
            fill(store, ["ab", "todo"])
            fill(store.namespace("inner"), ["a", "todo/1"])
            stays_quiet(live)
            assert len(runs) == before

    def test_a_watch_follows_what_its_function_reads_now(self, store: CruxStore) -> None:
        store.set_many({"pointer": {"to": "a"}, "a": {"n": 1}, "b": {"n": 2}})
        with store.watch(lambda tx: read(tx, read(tx, "pointer")["to"])["n"]) as live:
            assert live.next(PATIENCE) == 1
            store.set("pointer", {"to": "b"})
            assert live.next(PATIENCE) == 2
            store.set("b", {"n": 3})
            assert live.next(PATIENCE) == 3

    @pytest.mark.parametrize("indexed", [False, True])
    def test_the_third_task_enters_when_one_of_the_top_two_closes(
        self, store: CruxStore, indexed: bool
    ) -> None:
        if indexed:
            store.index("open", "rank")
        store.set_many({key: {"open": True, "rank": n} for n, key in enumerate("abcd")})
        top: dict[str, Any] = {"filter": {"open": True}, "order_by": "-rank", "limit": 2}
        with store.watch(lambda tx: keys(tx.list(**top))) as live:
            assert live.next(PATIENCE) == ["d", "c"]
            store.patch("d", {"open": False})
            assert live.next(PATIENCE) == ["c", "b"]
            store.patch("a", {"rank": 9})
            assert live.next(PATIENCE) == ["a", "c"]

    def test_expiry_wakes_a_watch_without_any_write(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        looks: list[Callable[[CruxStore], int]] = [
            lambda tx: tx.get("a") is not None,
            lambda tx: len(tx.list().docs),
            lambda tx: tx.count(),
            lambda tx: len(tx.namespaces()),
        ]
        for look in looks:
            store.set("a", {}, ttl=10)
            with store.watch(look) as live:
                assert live.next(PATIENCE) == 1
                clock.advance(10)
                assert live.next(PATIENCE) == 0

    def test_a_watch_notices_a_shortened_ttl_that_leaves_its_result_equal(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        store.set("a", {})
        with store.watch(CruxStore.count) as live:
            assert live.next(PATIENCE) == 1
            store.touch("a", 10)
            stays_quiet(live)
            clock.advance(10)
            assert live.next(PATIENCE) == 0

    def test_a_write_made_while_the_function_runs_is_not_missed(self, store: CruxStore) -> None:
        written: list[object] = []

        def function(tx: CruxStore) -> Any:
            value = read(tx, "a")
            if not written:
                written.append(elsewhere(lambda: store.set("a", {})))
            return value

        with store.watch(function) as live:
            reaches(live, {})

    def test_a_watch_begun_while_a_writer_runs_sees_whole_commits_in_order(
        self, store: CruxStore
    ) -> None:
        def write() -> None:
            for _ in range(60):
                store.mutate(lambda tx: [increment(tx, "a"), increment(tx, "b")])

        with ThreadPoolExecutor() as pool:
            writer, last = pool.submit(write), -1
            with store.watch(lambda tx: [(read(tx, k) or {"n": 0})["n"] for k in "ab"]) as live:
                while last < 60:
                    a, b = live.next(PATIENCE)
                    assert a == b > last
                    last = a
            writer.result()

    def test_a_reader_that_stops_holds_no_writer_back_and_skips_ahead(
        self, store: CruxStore
    ) -> None:
        with store.watch(lambda tx: read(tx, "a")) as live:
            live.next(PATIENCE)
            for n in range(100):
                store.set("a", {"n": n})
            assert live.next(PATIENCE) == {"n": 99}

    def test_an_error_of_the_function_is_raised_once_and_the_watch_goes_on(
        self, store: CruxStore
    ) -> None:
        store.set("a", {})
        with store.watch(lambda tx: read(tx, "a")["n"]) as live:
            with pytest.raises(KeyError):
                live.next(PATIENCE)
            stays_quiet(live)
            store.set("a", {"n": 1})
            assert live.next(PATIENCE) == 1

    def test_a_watch_cannot_write(self, store: CruxStore, direct: CruxStore) -> None:
        for function in increment, lambda _: increment(direct):
            with store.watch(function) as live, pytest.raises(UsageError):
                live.next(PATIENCE)
        assert store.count() == 0

    def test_a_read_through_the_outer_store_is_live_too(
        self, store: CruxStore, direct: CruxStore
    ) -> None:
        with store.watch(lambda _: read(direct, "a")) as live:
            assert live.next(PATIENCE) is None
            store.set("a", {})
            assert live.next(PATIENCE) == {}

    def test_the_body_of_a_loop_over_a_watch_may_write_and_close(self, store: CruxStore) -> None:
        seen, live = [], store.watch(CruxStore.count)
        for count in live:
            seen.append(count)
            store.set(str(count), {}) if count < 3 else live.close()
        assert seen == [0, 1, 2, 3]
        with pytest.raises(Closed):
            live.next(PATIENCE)

    def test_closing_from_another_thread_ends_a_waiting_loop(self, store: CruxStore) -> None:
        live = store.watch(CruxStore.count)
        live.next(PATIENCE)
        threading.Timer(0.05, live.close).start()
        assert list(live) == []

    @pytest.mark.parametrize("order", [None, "-n"])
    def test_live_pages_equal_a_fresh_listing_as_the_first_one_grows(
        self, store: CruxStore, order: str | None
    ) -> None:
        store.set_many({key: {"n": -n} for n, key in enumerate("abcdefgh")})
        with store.watch_pages(limit=3, order_by=order) as pages:
            assert keys(pages.next(PATIENCE)) == list("abc")
            pages.more()
            assert keys(pages.next(PATIENCE)) == list("abcdef")
            store.set_many({f"a{n:02}": {"n": -0.5} for n in range(20)})
            assert pages.next(PATIENCE).docs == store.list(order_by=order, limit=26).docs
            store.delete_many(["c", "f"])  # where the two pages end
            page = pages.next(PATIENCE)
            assert page.docs == store.list(order_by=order, limit=24).docs
            assert page.cursor is not None
            pages.more()
            assert pages.next(PATIENCE) == store.list(order_by=order)

    def test_a_document_that_moves_between_live_pages_shows_once(self, store: CruxStore) -> None:
        store.set_many({key: {"n": n} for n, key in enumerate("abcde")})
        with store.watch_pages(limit=2, order_by="n") as pages:
            pages.next(PATIENCE)
            pages.more()
            assert keys(pages.next(PATIENCE)) == list("abcd")
            store.patch("a", {"n": 2.5})
            assert keys(pages.next(PATIENCE)) == list("bcad")

    def test_live_pages_that_start_empty_fill_up_to_their_limit(self, store: CruxStore) -> None:
        with store.watch_pages("todo/", limit=2, filter={"done": None}) as pages:
            assert keys(pages.next(PATIENCE)) == []
            fill(store, ["other", "todo/1", "todo/2", "todo/3"])
            assert keys(pages.next(PATIENCE)) == ["todo/1", "todo/2"]
            pages.more()
            assert pages.next(PATIENCE) == store.list("todo/")

    def test_a_last_page_that_fills_up_keeps_what_it_has_shown(self, store: CruxStore) -> None:
        fill(store, "bcde")
        with store.watch_pages(limit=2) as live:
            live.next(PATIENCE)
            live.more()
            assert keys(live.next(PATIENCE)) == ["b", "c", "d", "e"]
            fill(store, ["cc", "ccc", "f", "g"])
            assert keys(live.next(PATIENCE)) == ["b", "c", "cc", "ccc", "d", "e"]
            live.more()
            assert keys(live.next(PATIENCE))[-3:] == ["e", "f", "g"]

    def test_an_erase_wakes_only_the_watches_that_it_concerns(self, direct: CruxStore) -> None:
        runs: list[str] = []
        reads: dict[str, Callable[[CruxStore], object]] = {
            "inside": lambda tx: tx.namespace("user", "kim").block("b").get("a"),
            "deep above": lambda tx: tx.count(deep=True),
            "just above": lambda tx: tx.namespace("user").count(),
            "beside": lambda tx: tx.namespace("user", "kimberly").count(deep=True),
        }
        fill(direct.namespace("user", "kim").block("b"), "a")
        fill(direct.namespace("user", "kim"), "a")

        def read(name: str, tx: CruxStore) -> object:
            runs.append(name)
            return reads[name](tx)

        watches = [direct.watch(partial(read, name)) for name in reads]
        for live in watches:
            live.next(PATIENCE)
        runs.clear()
        direct.namespace("user", "kim").erase()
        assert [live.next(PATIENCE) for live in watches[:2]] == [None, 0]
        for live in watches[2:]:
            stays_quiet(live)
        assert runs == ["inside", "deep above"]

    @pytest.mark.parametrize("timeout", ["1", float("nan")])
    def test_a_bad_timeout_is_named(self, direct: CruxStore, timeout: Any) -> None:
        with direct.watch(CruxStore.count) as live, pytest.raises(InvalidInput, match="timeout"):
            live.next(timeout)
