"""Closing a store."""

import threading
from collections.abc import Callable

import pytest

from crux import Closed, CruxStore
from crux.testing.conformance.suite import PATIENCE, Suite, increment


class TestLifetime(Suite):
    def test_closing_any_handle_closes_the_store_for_every_call(self, store: CruxStore) -> None:
        with store.namespace("inner") as inner:
            inner.set("a", {})
        calls: list[Callable[[], object]] = [
            lambda: store.get("a"),
            lambda: store.set("a", {}),
            lambda: store.mutate(increment),
            lambda: store.query(CruxStore.count),
            lambda: store.defer(increment),
            lambda: store.index("n"),
            lambda: store.watch(CruxStore.count).next(PATIENCE),
            store.list,
            store.changes,
            store.clear,
            store.erase,
            store.sweep,
        ]
        for call in calls:
            with pytest.raises(Closed):
                call()
        store.close()

    def test_closing_runs_deferred_work(self, store: CruxStore) -> None:
        counts: list[int] = []
        store.defer(lambda tx: counts.append(increment(tx)))
        store.close()
        assert counts == [1]

    @pytest.mark.parametrize("kind", ["watch", "feed"])
    def test_closing_ends_a_waiting_loop(
        self, store: CruxStore, direct: CruxStore, kind: str
    ) -> None:
        live = store.watch(CruxStore.count) if kind == "watch" else store.changes()
        store.set("a", {})
        live.next(PATIENCE)
        closing = threading.Timer(0.05, direct.close)
        closing.start()
        assert list(live) == []
        closing.join()
