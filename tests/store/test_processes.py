"""Several processes on one file, some of which die or fork."""

import os

import pytest

import crux
from crux.testing.conformance.suite import PATIENCE, keys, reaches, read

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def test_three_processes_create_one_file_at_once(race, path):
    script = """
        import crux.backends.sqlite
        ready()
        for file in range(8):
            with crux.open(f"{path}{file}") as store:
                say(store.position().partition("-")[0])
                for n in range(30):
                    store.set(f"{args[0]}/{n}", {})
    """
    first, *others = race(3, script)
    assert others == [first, first]
    for file in range(8):
        with crux.open(f"{path}{file}", create=False) as store:
            assert store.count() == 90


def test_increments_across_processes_are_all_counted(race, path):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        store = crux.open(path)
        ready()
        with ThreadPoolExecutor(4) as pool:
            say(*pool.map(store.mutate, [increment] * 100))
    """
    assert sorted(int(n) for said in race(4, script) for n in said) == list(range(1, 401))


def test_another_process_wakes_a_watcher_and_so_does_the_expiry_it_set(spawn, path, clock):
    with crux.open(path, clock=clock, sweep_every=None) as store:
        store.set("old", {})
        live, feed = store.watch(lambda tx: keys(tx.list())), store.changes()
        assert live.next(PATIENCE) == ["old"]
        script = """
            store = crux.open(path, clock=lambda: float(args[0]))
            store.write([crux.Set("new", {}, ttl=60), crux.Delete("old")])
        """
        spawn(script, clock.now)
        assert live.next(PATIENCE) == ["new"]
        assert [feed.next(PATIENCE).kind for _ in range(2)] == ["set", "delete"]
        clock.advance(60)
        assert live.next(PATIENCE) == []


def test_a_watcher_that_writes_too_misses_no_write_of_another_process(spawn, path):
    script = """
        store = crux.open(path)
        for _ in sys.stdin:
            say(store.mutate(increment))
    """
    with crux.open(path) as store, store.watch(lambda tx: read(tx, "n")) as live:
        child = spawn(script)
        for n in range(1, 30):
            child.go()
            assert child.hear() == str(n)
            store.set("own", {})  # is announced before the poll finds the child's
            reaches(live, {"n": n})


def test_writes_keep_to_an_index_that_another_process_declared(spawn, path):
    with crux.open(path) as store:
        store.set("a", {"n": 2})
        spawn("crux.open(path).index('n')").finish()
        store.set("b", {"n": 1})
        assert keys(store.list(order_by="n")) == ["b", "a"]


def test_a_killed_writer_loses_nothing_acknowledged_and_leaves_nothing_in_part(spawn, path):
    script = """
        store = crux.open(path)
        store.index("n")
        n = store.count("a/")
        while True:
            n += 1
            store.set_many({f"{side}/{n}": {"n": n, "pad": "x" * 20_000} for side in "ab"})
            say(n)
    """
    with crux.open(path) as store:
        start = store.position()
    for lines in 1, 7, 40, 110:
        child = spawn(script)
        said = [child.hear() for _ in range(lines)]
        child.kill()
        acknowledged = int([*said, *child.stdout.read().split()][-1])
        with crux.open(path) as store:
            stored = store.count("a/")
            assert acknowledged <= stored <= acknowledged + 1
            pairs = [f"{side}/{n}" for n in range(1, stored + 1) for side in "ab"]
            assert keys(store.scan(order_by="n")) == pairs
            assert [change.key for change in store.changes(start, follow=False)] == pairs


def test_a_killed_process_whose_turn_it_was_does_not_block_writers_for_good(spawn, path):
    script = """
        import threading
        store = crux.open(path)

        def loser(tx):
            increment(tx)
            rival = threading.Thread(target=store.set, args=("n", {"n": 0}))
            rival.start()
            rival.join(0.3)
            if rival.is_alive():  # writes now wait for this function
                ready()

        store.mutate(loser)
    """
    child = spawn(script)
    assert child.hear() == "ready"
    child.kill()
    with crux.open(path) as store:
        store.set("n", {"n": 5})
        assert store.mutate(lambda tx: tx.patch("n", {"m": 1})).value == {"n": 5, "m": 1}


def test_exit_runs_the_deferred_work_of_a_store_left_open(spawn, path):
    spawn("store = crux.open(path); store.defer(increment)").finish()
    with crux.open(path) as store:
        assert read(store, "n") == {"n": 1}


@needs_fork
def test_a_store_forked_while_it_is_busy_works_on_both_sides(spawn, path):
    script = """
        import signal, threading
        store, done = crux.open(path), threading.Event()

        def churn():
            with store.watch(lambda tx: tx.get("busy")) as live:
                while not done.is_set():
                    store.set("busy", {})
                    live.next(20)

        thread = threading.Thread(target=churn)
        thread.start()
        for _ in range(8):
            store.defer(increment)  # the parent's to run, and not the child's as well
            if (pid := os.fork()) == 0:
                try:
                    signal.alarm(30)
                    with store.watch(lambda tx: tx.get("child")) as live:
                        live.next(20)
                        store.mutate(increment)
                        assert store.set("child", {}) == live.next(20)
                    store.close()
                    os._exit(0)
                except BaseException:
                    sys.excepthook(*sys.exc_info())
                    os._exit(1)
            say(os.waitpid(pid, 0)[1])
        done.set()
        thread.join()
    """
    assert spawn(script).finish() == ["0"] * 8
    with crux.open(path) as store:
        assert read(store, "n") == {"n": 16}


@needs_fork
def test_a_watch_inherited_over_a_fork_stays_live(spawn):
    script = """
        store = crux.open(path)
        live = store.watch(crux.CruxStore.count)
        live.next(20)
        if os.fork() == 0:
            try:
                store.set("a", {})
                say(live.next(5))
            finally:
                os._exit(0)
        os.wait()
    """
    assert spawn(script).finish() == ["1"]


@needs_fork
def test_a_child_forked_inside_a_transaction_is_told_why_it_cannot_use_the_file(spawn, path):
    script = """
        def function(tx):
            increment(tx)
            if os.fork() == 0:
                try:
                    crux.open(path)
                except crux.UsageError as error:
                    say(error)
                finally:
                    os._exit(0)
            os.wait()

        crux.open(path).mutate(function)
    """
    assert "forked" in spawn(script).finish()
    with crux.open(path) as store:
        assert read(store, "n") == {"n": 1}
