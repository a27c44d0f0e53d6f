"""No caller's trouble leaves it, or anybody else, waiting."""

import asyncio
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import crux
from crux import limits
from crux.store import session_of
from crux.testing.conformance.suite import increment
from crux.transports.protocol import subscriptions
from tests.server.conftest import PATIENCE, eventually


def test_the_queued_transactions_of_a_lost_connection_end_together(site, monkeypatch):
    monkeypatch.setattr("crux.engine.transaction.min", lambda *_: 3600, raising=False)  # patience
    socket, turns = site.socket(), session_of(site.store).turns
    for tx in 1, 2:
        socket.ask("begin", id=1, tx=tx, writable=True)
        socket.ask("call", id=2, tx=tx, function="store.get", args={"key": "n"})
    socket.ask("begin", id=3, tx=2, writable=True)  # the later one is first in line
    socket.send("begin", id=4, tx=1, writable=True)
    eventually(lambda: len(turns._line) == 2)
    socket.connection.close()
    eventually(lambda: not turns._line)
    assert site.client().mutate(increment) == 1


@pytest.mark.parametrize("name", ["stops", "exits", "exits_later", "is_cancelled", "query_exits"])
def test_whatever_a_function_raises_its_caller_is_answered(site, name):
    @site.app.action
    def stops(ctx):
        next(iter(()))

    @site.app.action
    def exits(ctx):
        sys.exit(2)

    @site.app.action
    async def exits_later(ctx):
        sys.exit(2)

    @site.app.action
    async def is_cancelled(ctx):
        (task := asyncio.create_task(asyncio.sleep(60))).cancel()
        await task

    @site.app.query
    def query_exits(ctx):
        sys.exit(2)

    client = site.client()
    with pytest.raises(crux.FunctionFailed):
        client.subscribe(name).next(PATIENCE) if name == "query_exits" else client.call(name)
    assert client.count() == 0


def test_a_request_that_the_server_will_not_read_fails_alone(site, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(limits, "FRAME_BYTES", 10_000)  # as another app's uvicorn has its own limit
        client = site.client()
    with pytest.raises((crux.LimitExceeded, crux.OutcomeUnknown)):
        client.set("big", {"text": "x" * 20_000})
    assert client.count() == 0


def test_a_frame_that_takes_many_heartbeats_gets_through_both_ways(site, monkeypatch):
    monkeypatch.setattr(limits, "HEARTBEAT_SECONDS", 0.25)
    proxy = site.proxy()
    client, value = site.client(url=proxy.url), {"text": "x" * 2_000_000}
    proxy.pause = 0.05
    assert client.set("big", value).value == value
    assert proxy.connections == 1


def test_a_slow_query_holds_up_no_write_that_changes_nothing_its_client_watches(site):
    entered, leave = threading.Event(), threading.Event()

    @site.app.query
    def slow(ctx):
        entered.set()
        leave.wait(PATIENCE)

    client = site.client()
    with client.watch(lambda tx: tx.get("watched")) as live:
        live.next(PATIENCE)
        site.socket().send("subscribe", id=1, function="slow")
        assert entered.wait(PATIENCE)
        with ThreadPoolExecutor() as pool:
            try:
                assert pool.submit(client.set, "other", {}).result(PATIENCE / 2)
            finally:
                leave.set()


def test_a_subscriber_that_joins_during_a_round_starts_no_earlier_than_its_own_write(site):
    entered, leave = threading.Event(), threading.Event()

    @site.app.query
    def count(ctx):
        entered.set()
        leave.wait(PATIENCE)
        return ctx.store.count()

    site.socket().send("subscribe", id=1, function="count")
    assert entered.wait(PATIENCE)
    late = site.socket()
    late.ask("call", id=1, function="store.set", args={"key": "a", "value": {}})
    late.send("subscribe", id=2, function="count")
    late.ask("call", id=3, function="store.get", args={"key": "a"})
    leave.set()
    assert late.receive()["results"] == [{"id": 2, "value": 1}]


def test_the_steps_of_a_transaction_run_in_the_order_they_were_sent(site):
    socket = site.socket()
    socket.ask("begin", id=0, tx=1, writable=True)
    for id in range(40):
        socket.send("call", id=id, tx=1, function="store.count")
    socket.send("call", id=40, tx=1, function="store.set", args={"key": "a", "value": {}})
    answers = {answer["id"]: answer["value"] for answer in (socket.receive() for _ in range(41))}
    assert [answers[id] for id in range(40)] == [0] * 40


def test_timeouts_and_closing_hold_during_an_outage(site):
    client = site.client(timeout=3600)
    feed, live = client.changes(), client.watch(crux.CruxStore.count)
    site.stop()
    eventually(lambda: not session_of(client).online)
    for stream in feed, live:
        with pytest.raises(TimeoutError):
            stream.next(0.01)
    site.store.set("a", {})
    assert site.running
    assert (feed.next(PATIENCE).key, live.next(PATIENCE)) == ("a", 1)


def test_a_write_whose_result_is_too_large_to_send_is_undone(site, monkeypatch):
    site.store.set_many({key: {"text": "x" * 6000} for key in "ab"})
    client = site.client()
    monkeypatch.setattr(limits, "FRAME_BYTES", 10_000)

    def work(tx):
        with pytest.raises(crux.LimitExceeded):
            tx.patch_many({key: {"patched": True} for key in "ab"})
        tx.set("c", {})

    client.mutate(work)
    assert (site.store.count(), site.store.count(filter={"patched": True})) == (3, 0)


def test_an_update_too_large_for_one_frame_still_arrives_as_a_whole(site, monkeypatch):
    monkeypatch.setattr(subscriptions, "_FRAME_CHARACTERS", 100)
    socket = site.socket()
    for id, key in enumerate("abc"):
        socket.ask("subscribe", id=id, function="store.get", args={"key": key})

    def versions(tx):
        return {doc and doc.value["n"] for doc in map(tx.get, "abc")}

    with site.client().watch(versions) as live:
        assert live.next(PATIENCE) == {None}
        for n in range(20):
            site.store.set_many({key: {"n": n} for key in "abc"})
            assert live.next(PATIENCE) == {n}
    assert [socket.receive().get("more") for _ in "abc"] == [True, True, None]


def test_a_watch_that_is_dropped_unclosed_unsubscribes(site):
    client = site.client()
    client.watch(crux.CruxStore.count).next(PATIENCE)
    client.watch_pages().next(PATIENCE)
    eventually(lambda: not site.server._shared.broadcaster._queries)


def test_an_idempotency_key_goes_by_the_arguments_and_not_their_spelling(site):
    http, headers = site.http(), {"idempotency-key": "1"}
    bodies = '{"key":"a","value":{}}', json.dumps({"value": {}, "key": "a"}, indent=2)
    first, second = (http.post("/call/store.set", content=b, headers=headers) for b in bodies)
    assert first.json() == second.json()
