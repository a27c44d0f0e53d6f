"""Rivals for one document: nothing is lost, and everyone gets through."""

import threading
import time
from contextlib import suppress

import pytest

from crux import Conflict, CruxStore
from crux.testing.conformance.suite import PATIENCE, Suite, fill, increment, read, together


class TestContention(Suite):
    def test_sixteen_workers_lose_no_increment(self, store: CruxStore) -> None:
        counts = together(16, lambda _: [store.mutate(increment) for _ in range(25)])
        assert read(store, "n") == {"n": 400}
        assert sorted(n for each in counts for n in each) == list(range(1, 401))

    def test_patches_to_different_fields_all_stand(self, store: CruxStore) -> None:
        store.set("a", {})
        together(16, lambda n: store.patch("a", {str(n): n}))
        assert read(store, "a") == {str(n): n for n in range(16)}

    def test_a_conditional_write_has_one_winner(self, store: CruxStore) -> None:
        [won] = filter(None, together(16, lambda n: store.set_if_absent("task", {"by": n})))

        def take_over(n: int) -> object:
            with suppress(Conflict):
                return store.set("task", {"by": n}, if_version=won.version)
            return None

        assert list(filter(None, together(16, take_over))) == [store.get("task")]

    def test_rivals_cannot_each_rely_on_what_the_other_removes(self, store: CruxStore) -> None:
        fill(store, map(str, range(8)))

        def leave_unless_last(n: int) -> bool:
            return store.mutate(lambda tx: tx.count() > 1 and tx.delete(str(n)))

        assert sum(together(8, leave_unless_last)) == 7
        assert store.count() == 1

    @pytest.mark.parametrize("span", [False, True])
    def test_a_slow_function_commits_while_plain_writers_hammer_what_it_reads(
        self, store: CruxStore, span: bool
    ) -> None:
        store.set("n", {"n": 0})
        done, runs = threading.Event(), list[int]()

        def slow(tx: CruxStore) -> None:
            runs.append(tx.count() if span else 0)
            assert len(runs) < 100, "the function is starved"
            tx.patch("n", {"n": read(tx, "n")["n"] + 1})
            time.sleep(0.03)

        def work(worker: int) -> None:
            try:
                if worker == 3:
                    store.mutate(slow)
                while worker < 3 and not done.is_set():
                    store.set(str(worker), {}) if span else store.patch("n", {"by": worker})
            finally:
                done.set()

        together(4, work)
        assert read(store, "n")["n"] == 1

    def test_a_function_that_gives_up_after_many_losses_holds_nobody_back(
        self, store: CruxStore
    ) -> None:
        rivals: list[threading.Thread] = []

        def loser(tx: CruxStore) -> None:
            increment(tx)
            rivals.append(threading.Thread(target=store.set, args=("n", {"n": 0}), daemon=True))
            rivals[-1].start()
            rivals[-1].join(0.3)
            if rivals[-1].is_alive() or len(rivals) == 20:  # the store has given it its turn
                raise LookupError

        with pytest.raises(LookupError):
            store.mutate(loser)
        rivals[-1].join(PATIENCE)
        assert not rivals[-1].is_alive()
        assert store.mutate(increment) == 1
