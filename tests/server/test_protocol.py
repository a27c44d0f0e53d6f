"""The websocket protocol as docs/protocol.md describes it, spoken by hand."""

import json
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed

import crux
from crux import limits
from crux.store import session_of
from crux.transports.protocol import diffs
from tests.server.conftest import ADMIN, PATIENCE, eventually


def call(function, **args):
    return json.dumps({"type": "call", "id": 7, "function": function, "args": args})


def with_value(text):
    return call("store.set", key="a", value="?").replace('"?"', text)


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@pytest.mark.parametrize(
    ("frame", "id", "code", "cause"),
    [
        ("not json", None, "protocol_error", "malformed"),
        (b"\xff\x00", None, "protocol_error", "malformed"),
        ("", None, "protocol_error", "malformed"),
        ("[]", None, "protocol_error", "object"),
        ('{"type":"dance","id":7}', 7, "protocol_error", "dance"),
        ('{"type":"call","id":7}', 7, "protocol_error", "function"),
        ('{"type":"call","id":7,"function":"store.get","arg":{}}', 7, "protocol_error", "arg"),
        (with_value('{"n":NaN}'), None, "protocol_error", "malformed"),
        (with_value('{"n":1e999}'), 7, "invalid_input", "out of range"),
        (with_value("[1]"), 7, "invalid_input", "JSON object"),
        (with_value(nested(65)), 7, "limit_exceeded", "64"),
        (with_value(nested(100_000)), None, "limit_exceeded", "64"),
        (with_value('{"a":"%s"}' % ("x" * limits.DOCUMENT_BYTES)), 7, "limit_exceeded", "bytes"),
        (call("store.get", key=1), 7, "invalid_input", "key"),
        (call("store.get", key="a", namespace="user"), 7, "invalid_input", "namespace"),
        (call("store.get", key="a", namespace=[["a"]]), 7, "invalid_input", "namespace"),
        (call("store.list", limt=1), 7, "invalid_input", "limt"),
        (call("store.list", cursor="abc"), 7, "invalid_input", "cursor"),
        (call("store.write", writes=[{"op": "zap", "key": "a"}]), 7, "invalid_input", "zap"),
        ('{"type":"rollback","id":7,"tx":9,"steps":0}', 7, "stale", "no such transaction"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_frame_gets_an_error_and_the_connection_goes_on(site, frame, id, code, cause):
    doc = site.store.set("a", {"n": 1})
    socket = site.socket()
    socket.connection.send(frame)
    answer = socket.receive()
    assert (answer["type"], answer["id"], answer["error"]["code"]) == ("error", id, code)
    assert cause in answer["error"]["message"]
    answer = socket.ask("call", id=8, function="store.get", args={"key": "a"})
    assert answer["value"]["version"] == doc.version


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (call("store.count"), "unauthenticated"),
        (json.dumps({"type": "hello", "protocol": 99, "key": ADMIN}), "protocol_error"),
        ("{", "protocol_error"),
    ],
)
def test_a_bad_hello_is_explained_and_closed(site, frame, code):
    socket = site.socket(key=None)
    socket.connection.send(frame)
    assert socket.receive()["error"]["code"] == code
    with pytest.raises(ConnectionClosed) as closed:
        socket.receive()
    assert closed.value.rcvd.code == 1008


def test_a_client_that_says_no_hello_is_dropped(site, monkeypatch):
    monkeypatch.setattr(limits, "HELLO_SECONDS", 0.05)
    assert "no hello" in site.socket(key=None).receive()["error"]["message"]


def test_a_frame_past_the_limit_closes_only_its_connection(site, monkeypatch):
    monkeypatch.setattr(limits, "FRAME_BYTES", 10_000)
    socket, client = site.socket(), site.client()
    socket.connection.send(" " * 10_001)
    with pytest.raises(ConnectionClosed) as closed:
        socket.receive()
    assert closed.value.rcvd.code == 1009
    with pytest.raises(crux.LimitExceeded, match="the request"):
        client.set("a", {"text": "x" * 10_000})
    site.store.set_many({key: {"text": "x" * 6_000} for key in "ab"})
    with pytest.raises(crux.LimitExceeded, match="smaller pages"):
        client.list()
    assert len(client.list(limit=1).docs) == 1


def test_a_document_travels_in_its_envelope(site):
    site.store.set("a", {"_expiresAt": 1}, ttl=60)
    now = int(site.clock() * 1000)
    assert site.socket().ask("call", id=1, function="store.get", args={"key": "a"})["value"] == {
        "_cruxDoc": 1,
        "_expiresAt": now + 60_000,
        "key": "a",
        "version": 1,
        "created": now,
        "updated": now,
        "value": {"_expiresAt": 1},
    }


def subscribe(socket, id, function, **args):
    update = socket.ask("subscribe", id=id, function=function, args=args)
    assert [result["id"] for result in update["results"]] == [id]
    return update["results"][0]


def test_queries_advance_in_one_frame_that_comes_before_the_writes_answer(site):
    socket = site.socket()
    subscribe(socket, 1, "store.count")
    subscribe(socket, 2, "store.get", key="a")
    update = socket.ask("call", id=3, function="store.set", args={"key": "a", "value": {}})
    assert {result["id"] for result in update["results"]} == {1, 2}
    assert update["position"] == site.store.position()
    assert socket.receive()["id"] == 3


def test_no_frame_for_an_equal_result_a_neighbour_or_after_unsubscribing(site):
    socket = site.socket()
    subscribe(socket, 1, "store.count", namespace=["kim"], filter={"done": True})
    subscribe(socket, 2, "store.count", namespace=["kim"])
    socket.send("unsubscribe", id=2)
    assert socket.ask("sync", id=3)["type"] == "result"
    site.store.namespace("kim").set("a", {"done": False})
    site.store.namespace("kimberly").set("a", {"done": True})
    site.store.namespace("kimberly").erase()
    assert socket.ask("sync", id=4)["type"] == "result"


def test_identical_subscriptions_share_one_evaluation(site):
    runs = []

    @site.app.query
    def total(ctx) -> int:
        runs.append(1)
        return ctx.store.count()

    sockets = [site.socket() for _ in range(5)]
    assert [subscribe(socket, 1, "total")["value"] for socket in sockets] == [0] * 5
    site.store.set("a", {})
    assert [socket.receive()["results"][0]["value"] for socket in sockets] == [1] * 5
    assert len(runs) == 2


def test_a_big_list_travels_as_edits(site):
    site.store.set_many({f"{n:03}": {"text": "x" * 100} for n in range(0, 200, 2)})
    socket = site.socket()
    subscribe(socket, 1, "store.list", limit=1000)
    with site.client().watch(lambda tx: tx.list(limit=1000)) as live:
        live.next()
        site.store.write([crux.Set("051", {"new": True}), crux.Delete("198")])
        [result] = socket.receive()["results"]
        before, added, after = result["edits"]
        assert (before, added["add"][0]["key"], after) == ([0, 26], "051", [26, 99])
        assert result["value"] == {"docs": [], "cursor": None}
        assert live.next(PATIENCE) == site.store.list(limit=1000)


ITEMS = st.lists(st.integers(0, 30).map(lambda n: [n, "é" * 200]), max_size=40)


@settings(derandomize=True, deadline=None, database=None)
@given(ITEMS, ITEMS, st.booleans())
def test_edits_rebuild_the_new_result(old, extra, as_page):
    def encode(items):
        result = {"docs": items, "cursor": len(items)} if as_page else items
        return json.dumps(result, separators=(",", ":"), ensure_ascii=False).encode()

    for new in extra, old[::-1], old[:3] + extra[:2] + old[5:]:
        if found := diffs.diff(encode(old), encode(new)):
            assert diffs.patched(encode(old), *found) == encode(new)


def test_a_subscriber_that_stops_reading_holds_up_nobody_and_then_skips_ahead(site):
    stalled = site.socket(max_queue=1, max_size=None)
    subscribe(stalled, 1, "store.get", key="a")
    with site.client().watch(lambda tx: tx.get("a")) as live:
        live.next()
        for n in range(100):
            site.store.set("a", {"n": n, "text": "x" * 500_000})
            assert live.next(PATIENCE).value["n"] == n
    frames = 1
    while stalled.receive()["results"][0]["value"]["value"]["n"] != 99:
        frames += 1
    assert frames < 60  # only what the sockets' buffers held


def test_a_client_that_stops_answering_pings_is_dropped(site, monkeypatch):
    monkeypatch.setattr(limits, "HEARTBEAT_SECONDS", 0.2)
    socket = site.socket()
    for _ in range(6):
        assert socket.receive() == {"type": "ping"}
        socket.send("pong")
    while (frame := socket.receive())["type"] == "ping":
        pass
    assert "pings" in frame["error"]["message"]


def test_subscriptions_and_transactions_are_bounded(site, monkeypatch):
    monkeypatch.setattr(limits, "SUBSCRIPTIONS", 1)
    monkeypatch.setattr(limits, "TRANSACTIONS", 1)
    socket = site.socket()
    assert subscribe(socket, 1, "store.count")["value"] == 0
    assert subscribe(socket, 2, "store.count")["error"]["code"] == "limit_exceeded"
    assert socket.ask("begin", id=3, tx=1)["type"] == "result"
    assert socket.ask("begin", id=4, tx=2)["error"]["code"] == "limit_exceeded"


def test_a_flood_of_calls_is_taken_a_few_at_a_time_and_all_answered(site, monkeypatch):
    monkeypatch.setattr(limits, "CALLS_IN_FLIGHT", 4)
    running, release = [], threading.Event()

    @site.app.action
    def wait(ctx):
        running.append(1)
        release.wait(PATIENCE)

    socket = site.socket()
    for id in range(20):
        socket.send("call", id=id, function="wait")
    eventually(lambda: len(running) == 4)
    assert site.client().count() == 0
    assert len(running) == 4
    release.set()
    assert {socket.receive()["id"] for _ in range(20)} == set(range(20))


@pytest.mark.parametrize(("changed", "seen"), [("a", [1, 2]), ("unrelated", [1])])
def test_a_remote_function_that_outlives_its_lease_stays_consistent(
    site, monkeypatch, changed, seen
):
    monkeypatch.setattr(limits, "LEASE_SECONDS", 0.05)
    site.store.set_many({"a": {"n": 1}, "b": {"n": 1}})
    runs = []

    def add(tx):
        runs.append(a := tx.get("a").value["n"])
        if len(runs) == 1:
            site.store.set_many({changed: {"n": 2}, "b": {"n": 2}})
            session_of(site.store).backend.scrub()  # it returns once no snapshot is held
        return tx.set("sum", {"n": a + tx.get("b").value["n"]}).value["n"]

    assert site.client().mutate(add) == seen[-1] + 2
    assert runs == seen
