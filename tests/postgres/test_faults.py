"""Lost connections, a database that is away, and one with no session to count on."""

import asyncio
import shutil
import subprocess
import threading

import pytest

import crux
from crux import limits
from crux.testing.conformance.suite import (
    PATIENCE,
    elsewhere,
    fill,
    increment,
    reaches,
    read,
    together,
)
from tests.conftest import KEY
from tests.server.conftest import eventually


@pytest.mark.parametrize("lost", ["request", "reply"])
@pytest.mark.parametrize(
    "write",
    [lambda s: s.set("n", {"n": 2}, if_version=s.get("n").version), lambda s: s.mutate(increment)],
)
def test_a_commit_whose_connection_is_cut_applies_once(
    connect, proxy, proxied, monkeypatch, lost, write
):
    from crux.backends.postgres.writer import PostgresWriter

    def cut_once(writer):
        monkeypatch.undo()
        setattr(proxy, f"cut_on_{lost}", b"COMMIT")
        writer._commit()

    store = connect(proxied)
    store.mutate(increment)
    start = store.position()
    with store.watch(lambda tx: read(tx, "n")) as live:
        live.next(PATIENCE)
        monkeypatch.setattr(PostgresWriter, "_commit", cut_once)
        assert write(store)
        assert live.next(PATIENCE) == {"n": 2}
    assert (proxy.cuts, read(store, "n")) == (1, {"n": 2})
    assert len(list(store.changes(start, follow=False))) == 1


def test_a_commit_that_cannot_be_looked_up_says_so(connect, proxy, proxied, trap):
    store = connect(proxied, clock=trap, timeout=0.2)
    store.set("a", {})
    trap.once = lambda: vars(proxy).update(cut_on_reply=b"COMMIT", refusing=True)
    with pytest.raises(crux.OutcomeUnknown):
        store.set("b", {})
    for call in store.count, lambda: store.get("a"), lambda: store.set("c", {}):
        with pytest.raises(crux.Unavailable, match="cannot reach PostgreSQL"):
            call()
    proxy.refusing = False
    assert store.count() == 2


def test_a_blob_whose_commit_is_not_answered_keeps_its_file(connect, proxy, proxied):
    def pieces():
        yield b"a" * limits.MIB
        proxy.cut_on_reply = b"COMMIT"

    store = connect(proxied)
    blob = store.blobs.put(pieces())
    store.sweep()
    assert (proxy.cuts, store.blobs.read(blob)) == (1, b"a" * limits.MIB)


def test_a_function_outlives_its_connection_and_still_sees_one_state(connect, proxy, proxied):
    store, other, runs = connect(proxied), connect(), []
    other.set_many({"a": {"n": 0}, "b": {"n": 0}})

    def both(tx):
        runs.append(first := read(tx, "a"))
        proxy.cut()
        if len(runs) == 1:
            other.set_many({"a": {"n": 1}, "b": {"n": 1}})
        return first, read(tx, "b")

    assert store.query(both) == ({"n": 1}, {"n": 1})
    assert len(runs) == 2  # the second cut changed nothing that it had read


def test_a_connection_that_goes_silent_is_replaced(connect, proxy, proxied, monkeypatch):
    store = connect(proxied)
    store.set("a", {})
    monkeypatch.setattr("crux.backends.postgres.wire._SILENT_SECONDS", 0.5)
    proxy.muted = True
    threading.Timer(0.25, setattr, [proxy, "muted", False]).start()
    assert store.get("a")


def test_more_transactions_than_connections_all_finish(connect, postgres, postgres_url):
    store = connect(f"{postgres_url}&snapshots=2&application_name=few")
    all_inside, counts = threading.Barrier(12), []

    def work(tx, n):
        increment(tx.namespace(str(n)))
        if not counts and all_inside.wait(PATIENCE) == 0:
            counts.extend(
                postgres.sql(
                    "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'few'"
                )[0]
            )
        return increment(tx.namespace(str(n)))

    assert together(12, lambda n: store.mutate(lambda tx: work(tx, n))) == [2] * 12
    assert counts[0] <= 4  # two for the snapshots, and those of the first to commit


def test_a_writer_that_hangs_loses_its_locks_and_tries_again(
    connect, trap, clock, background, monkeypatch
):
    from crux.backends.postgres import wire

    monkeypatch.setattr(wire, "_SETTLE", wire._SETTLE.replace("'20s'", "'300ms'"))
    slow, quick = connect(clock=trap), connect(clock=clock)
    quick.set("a", {})
    finish = trap.stall(lambda: background(slow.patch, "a", {"slow": 1}))
    background(quick.patch, "a", {"quick": 1}).result(PATIENCE / 2)
    assert finish().value == {"quick": 1, "slow": 1}


def test_a_notification_wakes_a_watcher_and_polling_covers_a_lost_one(
    connect, postgres, monkeypatch
):
    from crux.backends.postgres import listener, writer

    store, other = connect(), connect()
    with store.watch(crux.CruxStore.count) as live:
        live.next(PATIENCE)
        with monkeypatch.context() as patch:
            patch.setattr(listener, "_POLL_SECONDS", 3600)
            patch.setattr(listener, "_DEAF_POLL_SECONDS", 3600)
            for count, key in enumerate("abc", 1):
                other.set(key, {})
                assert live.next(PATIENCE) == count
        monkeypatch.setattr(writer, "_LOCK_LOG", writer._LOCK_LOG.replace("'crux_'", "'other_'"))
        other.set("d", {})
        assert live.next(PATIENCE) == 4


def test_behind_a_pooler_nothing_is_left_in_a_session(connect, monkeypatch):
    from crux.backends.postgres import listener, wire
    from crux.store import session_of

    for module in listener, wire:
        monkeypatch.setattr(module, "is_direct", lambda _: False)
    store, other = connect(), connect()
    with store.watch(lambda tx: read(tx, "n")) as live:
        together(4, lambda n: [(store, other)[n % 2].mutate(increment) for _ in range(5)])
        other.mutate(increment)
        reaches(live, {"n": 21})
    for each in session_of(other).backend._pool._idle:
        left = "SELECT count(*) FROM pg_prepared_statements", "SHOW lock_timeout"
        assert each.run([(sql, ()) for sql in left]) == [[(0,)], [("0",)]]


def test_what_was_acknowledged_outlives_a_crash_and_calls_wait_for_the_restart(
    connect, own_postgres, background
):
    store = connect(own_postgres.url())
    with store.watch(crux.CruxStore.count) as live:
        for n in range(20):
            store.set(str(n), {})
        assert live.next(PATIENCE) == 20
        own_postgres.crash()
        counting, writing = background(store.count, prefix="1"), background(store.set, "a", {})
        own_postgres.start()
        assert (counting.result(PATIENCE), writing.result(PATIENCE).key) == (11, "a")
        assert live.next(PATIENCE) == 21


def test_the_event_loop_runs_on_while_the_database_is_away(connect, proxy, proxied):
    store = connect(proxied)
    fill(store, "a")
    proxy.refusing = True
    proxy.cut()

    async def main():
        calls = asyncio.gather(store.aget("a"), store.aset("b", {}), store.acount("a"))
        await asyncio.sleep(0.1)
        assert not calls.done()
        proxy.refusing = False
        return await calls

    assert all(asyncio.run(main()))


def test_a_server_answers_while_its_database_is_away_and_its_subscribers_see_no_error(
    connect, stack, proxy, proxied, background
):
    import httpx

    store, other, app, runs = connect(proxied), connect(), crux.App(), []

    @app.query
    def count(ctx) -> int:
        runs.append(len(runs) == 1 and proxy.cut())
        try:
            return ctx.store.count()
        except Exception:
            return -1

    running = stack.enter_context(crux.Server(store, app, admin_key=KEY).start(port=0))
    secret = crux.Keys(store).create("all", namespaces=[()], functions=["*"])[1]
    client = stack.enter_context(crux.open(running.url, key=secret))

    def health():
        url = f"http://127.0.0.1:{running.port}/health"
        return httpx.get(url, trust_env=False, timeout=PATIENCE).status_code

    with client.subscribe("count") as live:
        assert live.next(PATIENCE) == 0
        other.set("a", {})
        assert (live.next(PATIENCE), proxy.cuts) == (1, 1)
        proxy.refusing = True
        proxy.cut()
        getting = background(client.get, "a")
        other.set("b", {})
        assert health() == 503
        proxy.refusing = False
        assert (live.next(PATIENCE), getting.result(PATIENCE).key) == (2, "a")
    eventually(lambda: health() == 200)
    for _ in range(300):  # each one's end must not overtake its begin
        client.query(lambda tx: None)
    assert elsewhere(lambda: client.mutate(increment)) == 1


def test_a_reload_cannot_make_commits_asynchronous(connect, own_postgres):
    own_postgres.reload("synchronous_commit", "on")
    store = connect(url := own_postgres.url())
    store.set("first", {})
    own_postgres.reload("synchronous_commit", "off")
    for n in range(20):
        store.set(str(n), {})
    own_postgres.crash()
    own_postgres.start()
    assert connect(url).count() == 21


@pytest.mark.parametrize("later_writes", [0, 5])
def test_a_failover_that_loses_commits_stops_those_who_saw_them(
    connect, own_postgres, later_writes
):
    data, standby = own_postgres.folder / "data", own_postgres.folder / "standby"
    url = own_postgres.url()
    store, behind = connect(url), connect(url)
    behind.set("kept", {}, text="word")
    own_postgres.crash()
    subprocess.run(["cp", "-a", data, standby], check=True)
    own_postgres.start()
    store.set_many({"lost": {}, "too": {}})
    store.set("found", {}, text="word")
    assert len(store.search("word")) == 2
    own_postgres.crash()
    shutil.rmtree(data)
    standby.rename(data)
    own_postgres.start()
    for n in range(later_writes):
        behind.set(str(n), {})
    for call in lambda: store.search("word"), lambda: store.get("kept"), lambda: store.set("a", {}):
        with pytest.raises(crux.StorageError, match="has lost commits"):
            call()
    for each in behind, connect(url):
        assert [hit.key for hit in each.search("word")] == ["kept"]


def test_a_store_that_goes_back_on_open_connections_fails_its_watches(connect, postgres, schema):
    store = connect()
    store.set("a", {})
    with store.watch(crux.CruxStore.count) as live:
        assert live.next(PATIENCE) == 1
        postgres.sql(f"DELETE FROM {schema}.records; DELETE FROM {schema}.log WHERE position > 0")
        with pytest.raises(crux.StorageError, match="has lost commits"):
            live.next(PATIENCE)


def test_a_process_whose_last_commit_has_left_the_log_reconnects(connect, proxy, proxied, clock):
    idle, busy = connect(proxied, clock=clock), connect(clock=clock, history=1)
    idle.set("a", {})
    for key in "bcd":
        busy.set(key, {})
    clock.advance(2 * limits.HISTORY_GRACE_SECONDS)
    busy.sweep()
    proxy.cut()
    assert idle.count() == 4


def test_no_kind_of_commit_is_taken_for_a_lost_one(connect, proxy, proxied, clock):
    store = connect(proxied, clock=clock)
    notes = store.namespace("notes")
    for work in [
        lambda: notes.set_many({str(n): {} for n in range(2500)}),
        lambda: notes.index("n"),
        lambda: notes.blobs.put(b"a"),
        lambda: notes.mutate(increment),
        notes.clear,
        lambda: notes.set("a", {}, ttl=1),
        store.sweep,
        notes.erase,
    ]:
        work()
        clock.advance(2)
        proxy.cut()
        assert store.get("absent") is None


def test_a_process_that_hangs_while_it_opens_holds_nobody_up_for_long(
    connect, background, monkeypatch
):
    from crux.backends.postgres import schema

    connect()
    entered, released, format_of = threading.Event(), threading.Event(), schema._format_of

    def hang(*arguments):
        monkeypatch.undo()
        entered.set()
        released.wait(PATIENCE)
        return format_of(*arguments)

    monkeypatch.setattr(limits, "LEASE_SECONDS", 0.3)
    monkeypatch.setattr(schema, "_format_of", hang)
    hung = background(connect)
    assert entered.wait(PATIENCE)
    assert background(connect).result(PATIENCE / 2).count() == 0
    released.set()
    assert isinstance(hung.exception(PATIENCE), crux.Unavailable)
