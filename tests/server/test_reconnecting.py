import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import crux
from crux import limits
from tests.server.conftest import PATIENCE, eventually

RESULT = b'"type":"result"'


def increment(tx):
    n = doc.value["n"] + 1 if (doc := tx.get("n")) else 1
    return tx.set("n", {"n": n}).value["n"]


@pytest.fixture
def site(site):
    site.runs = []

    @site.app.mutation
    def bump(ctx):
        return increment(ctx.store)

    @site.app.action
    def send_mail(ctx):
        site.runs.append(1)

    return site


@pytest.mark.parametrize(
    ("write", "result", "changes"),
    [
        (lambda s: s.set("new", {"n": 5}, if_version=0).value, {"n": 5}, 1),
        (lambda s: s.set_if_absent("new", {"n": 5}).value, {"n": 5}, 1),
        (lambda s: s.patch("old", {"b": 2}, if_version=1).value, {"a": 1, "b": 2}, 1),
        (lambda s: s.delete("old"), True, 1),
        (lambda s: s.set_many({"x": {"n": 1}, "y": {}}), None, 2),
        (lambda s: [d.value for d in s.set_many_if_absent({"x": {"n": 1}})], [{"n": 1}], 1),
        (lambda s: s.clear(), 1, 1),
        (lambda s: s.call("bump"), 1, 1),
        (lambda s: asyncio.run(s.adelete("old")), True, 1),
    ],
)
@pytest.mark.parametrize("lost", ["cut_on_reply", "cut_on_request"])
def test_a_write_whose_request_or_answer_is_lost_applies_once(site, lost, write, result, changes):
    site.store.set("old", {"a": 1})
    proxy, since = site.proxy(), site.store.position()
    client = site.client(url=proxy.url)
    setattr(proxy, lost, RESULT)
    assert write(client) == result
    assert proxy.cuts == 1
    assert len(list(site.store.changes(since, follow=False))) == changes


@pytest.mark.parametrize(("lost", "runs"), [("cut_on_reply", 1), ("cut_on_request", 2)])
def test_a_transaction_whose_commit_or_answer_is_lost_applies_once(site, lost, runs):
    proxy = site.proxy()
    results = []

    def once(tx):
        results.append(increment(tx))
        if len(results) == 1:
            setattr(proxy, lost, RESULT)
        return len(results)

    assert site.client(url=proxy.url).mutate(once) == runs
    assert (proxy.cuts, site.store.get("n").value) == (1, {"n": 1})


def test_a_transaction_cut_in_the_middle_runs_again_whole(site):
    proxy = site.proxy()

    def write(tx):
        tx.set("a", {})
        if not proxy.cuts:
            proxy.cut()
        tx.set("b", {})

    site.client(url=proxy.url).mutate(write)
    assert [doc.key for doc in site.store.scan()] == ["a", "b"]


def test_every_increment_counts_once_while_the_socket_keeps_being_cut(site):
    proxy, done, rng = site.proxy(), threading.Event(), random.Random(1)
    client = site.client(url=proxy.url)

    def keep_cutting():
        while not done.wait(rng.uniform(0.02, 0.15)):
            proxy.cut()

    def bump(n):
        return client.call("bump") if n % 2 else client.mutate(increment)

    with ThreadPoolExecutor(4) as threads, client.watch(lambda tx: tx.get("n")) as live:
        live.next()
        threads.submit(keep_cutting)
        try:
            assert sorted(threads.map(bump, range(300))) == list(range(1, 301))
        finally:
            done.set()
        assert live.next(PATIENCE).value == {"n": 300}
    assert proxy.cuts > 1


@pytest.mark.parametrize("call", [lambda s: s.call("send_mail"), lambda s: s.erase()])
def test_an_action_is_never_sent_twice(site, call):
    proxy = site.proxy()
    client = site.client(url=proxy.url)
    proxy.cut_on_reply = RESULT
    with pytest.raises(crux.OutcomeUnknown):
        call(client)
    assert len(site.runs) <= 1


def test_past_the_window_a_write_is_not_sent_again(site, monkeypatch):
    monkeypatch.setattr(limits, "RESEND_SECONDS", 0.001)
    proxy = site.proxy()
    client = site.client(url=proxy.url)
    proxy.cut_on_reply = RESULT
    with pytest.raises(crux.OutcomeUnknown, match="too late"):
        client.call("bump")
    assert client.get("n").value == {"n": 1}


def test_an_erase_takes_the_result_but_a_resend_still_does_not_apply(site):
    proxy = site.proxy()
    client = site.client(url=proxy.url)
    proxy.cut_on_reply, proxy.refusing = RESULT, True
    with ThreadPoolExecutor(1) as threads:
        write = threads.submit(client.namespace("kim").set, "a", {"text": "zebracorn"})
        eventually(lambda: proxy.cuts)
        assert site.store.namespace("kim").erase() == 1
        proxy.refusing = False
        with pytest.raises(crux.OutcomeUnknown):
            write.result()
    assert client.namespace("kim").get("a") is None
    site.stop()
    site.store.close()
    assert b"zebracorn" not in site.path.read_bytes()


def test_calls_give_up_when_the_server_stays_away_and_work_when_it_is_back(site):
    proxy = site.proxy()
    client = site.client(url=proxy.url, timeout=0.5)
    proxy.cut_on_reply, proxy.refusing = RESULT, True
    with pytest.raises(crux.OutcomeUnknown):
        client.set("sent", {})
    with pytest.raises(crux.Unavailable, match="cannot reach"):
        client.set("never sent", {})
    proxy.refusing = False

    def keys():
        try:
            return [doc.key for doc in client.scan()] == ["sent"]
        except crux.Unavailable:
            return False

    eventually(keys)


def test_opening_says_when_no_server_is_there(site):
    url = site.running.url
    site.stop()
    with pytest.raises(crux.Unavailable, match="crux serve"):
        site.client(url=url)


def test_watches_and_feeds_outlive_a_restart(site):
    client = site.client()
    pair = lambda tx: [doc and doc.value["n"] for doc in (tx.get("a"), tx.get("b"))]  # noqa: E731
    with client.watch(pair) as live, client.changes() as feed:
        assert live.next() == [None, None]
        for n in range(3):
            site.stop()
            site.store.set_many({"a": {"n": n}, "b": {"n": n}})
            assert site.running
            assert live.next(PATIENCE) == [n, n]
            assert [feed.next(PATIENCE).key for _ in range(2)] == ["a", "b"]


def test_a_client_notices_a_silent_server_and_reconnects(site, monkeypatch):
    monkeypatch.setattr(limits, "HEARTBEAT_SECONDS", 0.1)
    monkeypatch.setattr(limits, "HELLO_SECONDS", 1)
    proxy = site.proxy()
    with site.client(url=proxy.url).watch(lambda tx: tx.count()) as live:
        assert live.next() == 0
        proxy.muted = True
        site.store.set("a", {})
        eventually(lambda: proxy.connections > 1)
        proxy.muted = False
        assert live.next(PATIENCE) == 1


def test_a_graceful_stop_answers_the_calls_under_way(site):
    started, release = threading.Event(), threading.Event()

    @site.app.action
    def slow(ctx):
        started.set()
        return release.wait(PATIENCE)

    client, http = site.client(), site.http()
    with ThreadPoolExecutor(2) as threads:
        call = threads.submit(client.call, "slow")
        assert started.wait(PATIENCE)
        threads.submit(site.stop)
        eventually(lambda: http.get("/health").status_code == 503)
        release.set()
        assert call.result() is True


def test_rewriting_through_a_server_leaves_the_file_small(site):
    client = site.client()
    for _ in range(100):
        client.set("a", {"text": "x" * 100_000})
    site.stop()
    site.store.close()
    assert site.path.stat().st_size < 1_000_000
