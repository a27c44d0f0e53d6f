"""`mutate`, `query` and `defer`."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import pytest

import crux
from crux import Closed, Conflict, CruxStore, Delete, PermissionDenied, Set, UsageError
from crux.testing.clock import ManualClock
from crux.testing.conformance.suite import (
    HISTORY,
    PATIENCE,
    Suite,
    elsewhere,
    fill,
    increment,
    keys,
    reaches,
    read,
)

Step = Callable[[CruxStore], Any]


class Oops(Exception):
    pass


def fail_after(step: Step) -> Step:
    def function(tx: CruxStore) -> None:
        step(tx)
        raise Oops

    return function


def disturbed(store: CruxStore, look: Step, rival: Callable[[], object]) -> list[Any]:
    """What `look` sees in each run of a transaction that `rival` cuts into once."""
    seen: list[Any] = []

    def function(tx: CruxStore) -> None:
        seen.append(look(tx))
        if len(seen) == 1:
            elsewhere(rival)
        tx.block("result").set("seen", {"runs": len(seen)})

    store.mutate(function)
    assert read(store.block("result"), "seen") == {"runs": len(seen)}
    return seen


class TestTransactions(Suite):
    def test_mutate_commits_the_documents_that_its_function_saw(self, store: CruxStore) -> None:
        docs = store.mutate(lambda tx: [tx.set("a", {}), tx.namespace("b").set("b", {}, ttl=5)])
        assert docs == [store.get("a"), store.namespace("b").get("b")]

    def test_a_function_that_raises_writes_nothing(self, store: CruxStore) -> None:
        fill(store, "a")
        with pytest.raises(Oops):
            store.mutate(fail_after(lambda tx: [tx.clear(), tx.set("b", {})]))
        assert keys(store.list()) == ["a"]

    def test_a_function_reads_its_own_writes_and_nobody_else_does(self, store: CruxStore) -> None:
        store.index("n")
        store.set_many({"a": {"n": 1}, "b": {"n": 2}, "c": {"n": 3}})
        fill(store.namespace("old"), "a")

        def function(tx: CruxStore) -> None:
            tx.delete("a")
            tx.patch("c", {"n": 0})
            tx.set("d", {"n": 1})
            assert tx.namespace("old").clear() == 1
            fill(tx.namespace("new"), "a")
            assert (tx.get("a"), read(tx, "c")) == (None, {"n": 0})
            assert keys(tx.scan(order_by="n", page_size=2)) == list("cdb")
            assert (tx.count(), tx.count(filter={"n": {"$lt": 2}})) == (3, 2)
            assert tx.namespaces() == [(), ("new",)]
            assert elsewhere(lambda: keys(store.list())) == list("abc")

        store.mutate(function)
        assert keys(store.list(order_by="n")) == list("cdb")

    def test_a_query_sees_one_snapshot_and_one_time(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        store.set_many({"a": {}, "b": {}}, ttl=5)

        def function(tx: CruxStore) -> list[str]:
            position = tx.position()
            clock.advance(5)
            elsewhere(lambda: [store.set("c", {}), store.sweep()])
            elsewhere(lambda: store.index("n"))
            assert (tx.position(), tx.get("c"), read(tx, "a")) == (position, None, {})
            return keys(tx.list(order_by="n"))

        assert store.query(function) == ["a", "b"]

    def test_a_function_runs_again_when_what_it_read_has_changed(self, store: CruxStore) -> None:
        cases: list[tuple[Step, Step, list[Any]]] = [
            (lambda tx: read(tx, "a"), lambda s: s.set("a", {"n": 1}), [{}, {"n": 1}]),
            (lambda tx: read(tx, "b"), lambda s: s.set("b", {}), [None, {}]),
            (lambda tx: read(tx, "a"), lambda s: s.clear(), [{}, None]),
            (lambda tx: tx.get_many(["b"]) == [None], lambda s: s.set("b", {}), [True, False]),
            (lambda tx: keys(tx.list()), lambda s: s.set("b", {}), [["a"], ["a", "b"]]),
            (lambda tx: tx.list(limit=1).cursor is None, lambda s: s.set("b", {}), [True, False]),
            (lambda tx: tx.count(filter={"n": 1}), lambda s: s.patch("a", {"n": 1}), [0, 1]),
            (lambda tx: len(tx.namespaces()), lambda s: fill(s.namespace("b"), "b"), [1, 2]),
            (lambda tx: tx.set_if_absent("b", {}) is None, lambda s: fill(s, "b"), [False, True]),
            (lambda tx: tx.patch("a", {}).value, lambda s: s.set("a", {"n": 1}), [{}, {"n": 1}]),
            (lambda tx: tx.clear(), lambda s: s.set("b", {}), [1, 2]),
        ]
        for n, (look, rival, expected) in enumerate(cases):
            space = store.namespace(str(n))
            fill(space, "a")
            assert (n, disturbed(space, look, partial(rival, space))) == (n, expected)

    def test_a_function_cannot_commit_a_copy_of_what_was_erased_meanwhile(
        self, store: CruxStore
    ) -> None:
        kim = store.namespace("kim")
        fill(kim, "a")
        erasing = threading.Thread(target=kim.erase)  # it may wait for the function's snapshot

        def rival() -> None:
            erasing.start()
            with kim.watch(CruxStore.count) as live:
                reaches(live, 0)

        assert disturbed(store, lambda tx: read(tx.namespace("kim"), "a"), rival) == [{}, None]
        erasing.join()

    def test_a_function_runs_again_when_what_it_read_has_expired(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        looks: list[Step] = [
            lambda tx: tx.get("a") is not None,
            lambda tx: len(tx.list().docs),
            lambda tx: tx.count(),
            lambda tx: tx.count(filter={"n": None}),
            lambda tx: len(tx.namespaces()),
        ]
        for look in looks:
            store.set("a", {}, ttl=5)
            assert disturbed(store, look, lambda: clock.advance(5)) == [1, 0]

    def test_a_conflict_is_noticed_after_the_log_has_dropped_it(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        def rival() -> None:
            store.set("a", {})
            for batch in "xy":
                fill(store, [f"{batch}{n}" for n in range(2 * HISTORY)])
            clock.advance(61)
            store.sweep()

        assert disturbed(store, lambda tx: read(tx, "a"), rival) == [None, {}]

    def test_a_write_elsewhere_does_not_run_a_function_again(self, store: CruxStore) -> None:
        def rival() -> None:
            fill(store, ["ab", "todo"])
            fill(store.namespace("inner"), ["a", "todo/1"])

        assert disturbed(store, lambda tx: (tx.get("a"), tx.count("todo/")), rival) == [(None, 0)]

    def test_a_nested_function_that_raises_undoes_only_its_own_writes(
        self, store: CruxStore
    ) -> None:
        fill(store, ["stored"])

        def inner(tx: CruxStore) -> None:
            tx.mutate(increment)
            tx.set("inner", {})
            tx.defer(lambda later: later.set("deferred", {}))
            tx.clear()

        def outer(tx: CruxStore) -> int:
            increment(tx)
            with pytest.raises(Oops):
                tx.mutate(fail_after(inner))
            assert keys(tx.list()) == ["n", "stored"]
            return tx.mutate(increment)

        assert store.mutate(outer) == 2
        store.flush()
        assert (keys(store.list()), read(store, "n")) == (["n", "stored"], {"n": 2})

    def test_a_nested_function_commits_only_with_the_outer_one(self, store: CruxStore) -> None:
        with pytest.raises(Oops):
            store.mutate(fail_after(lambda tx: tx.mutate(increment)))
        assert store.count() == 0

    def test_a_function_may_carry_on_after_a_refused_batch(self, store: CruxStore) -> None:
        def function(tx: CruxStore) -> None:
            tx.set("a", {})
            with pytest.raises(Conflict):
                tx.write([Set("b", {}), Delete("a", if_version=0)])
            with suppress(Oops):
                tx.mutate(fail_after(lambda inner: inner.set("c", {})))
            tx.set("d", {})

        store.mutate(function)
        assert keys(store.list()) == ["a", "d"]

    def test_a_handle_joins_a_transaction(self, direct: CruxStore) -> None:
        kim, lee = direct.namespace("kim"), direct.namespace("lee")
        with pytest.raises(ZeroDivisionError):
            direct.mutate(lambda tx: (kim.within(tx).set("lost", {}), 1 / 0))
        lee.mutate(lambda tx: kim.within(tx).set("kept", {}))
        assert [doc.key for doc in kim.scan()] == ["kept"]
        with crux.open(":memory:") as other, pytest.raises(UsageError, match="another store"):
            other.mutate(kim.within)

    def test_a_guard_sees_each_request_in_and_out_of_transactions(self, direct: CruxStore) -> None:
        def read_only(path: object, request: Any) -> None:
            if request.mutates:
                raise PermissionDenied("read-only")

        view = direct.guarded(read_only).guarded(lambda *_: None).namespace("kim")
        assert view.get("a") is None
        for write in partial(view.set, "a", {}), partial(view.mutate, CruxStore.clear):
            with pytest.raises(PermissionDenied):
                write()

    def test_a_query_cannot_write(self, store: CruxStore) -> None:
        writes: list[Step] = [increment, CruxStore.clear, lambda tx: tx.mutate(increment)]
        for write in writes:
            with pytest.raises(UsageError, match="read-only"):
                store.query(write)
        with pytest.raises(UsageError, match="read-only"):
            store.mutate(lambda tx: tx.query(increment))
        assert store.count() == 0

    def test_what_cannot_be_part_of_a_transaction_is_refused(self, store: CruxStore) -> None:
        steps: dict[str, Step] = {
            "erase": CruxStore.erase,
            "sweep": CruxStore.sweep,
            "flush": CruxStore.flush,
            "close": CruxStore.close,
            "changes": CruxStore.changes,
            "watch_pages": CruxStore.watch_pages,
            "watch": lambda tx: tx.watch(CruxStore.count),
            "index": lambda tx: tx.index("n"),
        }
        for name, step in steps.items():
            with pytest.raises(UsageError, match=name):
                store.mutate(step)

    def test_a_coroutine_or_generator_is_refused(self, store: CruxStore) -> None:
        async def coroutine(tx: CruxStore) -> None:
            increment(tx)

        functions: list[Step] = [coroutine, lambda tx: increment(tx) and tx.scan()]
        for function in functions:
            with pytest.raises(UsageError, match="coroutine"):
                store.mutate(function)
        assert store.count() == 0

    def test_tx_is_closed_once_its_function_has_returned(self, store: CruxStore) -> None:
        leaked = store.mutate(lambda tx: tx)
        with pytest.raises(Closed):
            leaked.get("a")
        with pytest.raises(Closed):
            leaked.set("a", {})

    def test_a_write_through_the_outer_store_is_refused(
        self, store: CruxStore, direct: CruxStore
    ) -> None:
        steps: list[Step] = [
            lambda _: direct.namespace("inner").set("a", {}),
            lambda _: direct.mutate(increment),
            lambda _: asyncio.run(direct.aset("a", {})),
            lambda _: asyncio.run(direct.amutate(increment)),
        ]
        for step in steps:
            for run in store.mutate, store.query:
                with pytest.raises(UsageError, match="through tx"):
                    run(step)
        assert store.count(deep=True) == 0

    def test_a_read_through_the_outer_store_gives_committed_data_and_counts_as_read(
        self, store: CruxStore, direct: CruxStore
    ) -> None:
        assert store.mutate(lambda tx: increment(tx) and direct.get("n")) is None
        seen = disturbed(store, lambda _: read(direct, "a"), lambda: store.set("a", {}))
        assert seen == [None, {}]
        seen = disturbed(store, lambda _: direct.query(CruxStore.count), lambda: fill(store, "b"))
        assert seen == [2, 3]

    def test_deferred_work_runs_by_itself(self, store: CruxStore) -> None:
        with store.watch(lambda tx: read(tx, "n")) as live:
            store.defer(increment)
            reaches(live, {"n": 1})

    def test_flush_runs_all_deferred_work_but_what_fails(self, store: CruxStore) -> None:
        inner = store.namespace("inner")
        for n in range(300):
            inner.defer(fail_after(increment) if n == 5 else increment)
        store.flush()
        assert read(inner, "n") == {"n": 299}

    def test_work_deferred_by_a_function_runs_once_and_only_after_a_commit(
        self, store: CruxStore
    ) -> None:
        def look(tx: CruxStore) -> Any:
            tx.defer(increment)
            return read(tx, "a")

        assert disturbed(store, look, lambda: store.set("a", {})) == [None, {}]
        with pytest.raises(Oops):
            store.mutate(fail_after(look))
        store.flush()
        assert read(store, "n") == {"n": 1}

    def test_work_deferred_where_nothing_may_be_written_is_dropped(
        self, store: CruxStore, direct: CruxStore
    ) -> None:
        def function(tx: CruxStore) -> None:
            tx.defer(increment)
            direct.defer(increment)

        store.query(function)
        with store.watch(function) as live:
            live.next(PATIENCE)
        store.flush()
        assert store.count() == 0
