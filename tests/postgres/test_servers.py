"""Several `crux serve` processes on one database."""

import itertools
import os
import random
import signal
import threading
from collections import Counter
from contextlib import closing
from functools import partial

import pytest

import crux
from crux.blocks import Principal, Spaces
from crux.testing.conformance.suite import PATIENCE, increment, reaches, read
from tests.conftest import KEY
from tests.postgres.conftest import Proxy, port_of
from tests.server.conftest import eventually

APP = """
import os
import crux

app = crux.App()

@app.action
def pid(ctx) -> int:
    return os.getpid()
"""


@pytest.fixture
def serve(shell):
    """Starts a server for each URL, and gives their processes and addresses."""
    shell.env["CRUX_ADMIN_KEY"] = KEY

    def serve(urls, *options):
        with open(shell.folder / "log", "a") as log:
            started = [
                shell.start("serve", url, "--port", "0", *options, stderr=log) for url in urls
            ]
        said = [process.stdout.readline().decode() for process in started]
        assert all(said), (shell.folder / "log").read_text()
        return started, [line.split()[-1] for line in said]

    return serve


@pytest.fixture
def client(stack):
    return lambda *urls, key=KEY: stack.enter_context(
        crux.open(",".join(urls), key=key, timeout=60)
    )


def test_three_servers_under_load_lose_and_repeat_nothing(
    own_postgres, serve, client, stack, background
):
    inner = [stack.enter_context(closing(Proxy(own_postgres.port))) for _ in range(3)]
    servers, urls = serve([own_postgres.url("load", port=port_of(proxy)) for proxy in inner])
    outer = [stack.enter_context(closing(Proxy(int(url.rpartition(":")[2])))) for url in urls]
    for proxy in outer:
        proxy.refusing = True
    clients = []
    for proxy in outer * 2:  # two on each server, and each knows of all three
        proxy.refusing = False
        clients.append(client(*(each.url for each in outer)))
        proxy.refusing = True
    for proxy in outer:
        proxy.refusing = False
    start, stop, acknowledged = clients[0].position(), threading.Event(), []
    stack.callback(stop.set)

    def work(worker):
        store = clients[worker]
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            key, own = f"{worker}-{n}", store.namespace("writes", str(worker))
            if n % 3:  # a repeat would be a Conflict
                own.set(key, {}, if_version=0)
            else:
                store.mutate(partial(count_one, key))
            acknowledged.append((key, n % 3 == 0))

    def count_one(key, tx):
        increment(tx)
        tx.namespace("writes").set(key, {}, if_version=0)

    def state(tx):
        return (
            (read(tx, "n") or {"n": 0})["n"],
            tx.namespace("writes").count(),
            tx.get("end") is not None,
        )

    def watch(store):
        with store.watch(state) as live:
            seen = [live.next(60)]
            while not seen[-1][2]:
                seen.append(live.next(60))
        return seen

    def follow(store):
        with store.changes(start, deep=True) as feed:
            changes = itertools.takewhile(
                lambda c: c.key != "end", iter(lambda: feed.next(60), None)
            )
            return [change.key for change in changes]

    watchers = [background(watch, store) for store in clients[:3]]
    feeds = [background(follow, store) for store in clients[3:]]
    workers = [background(work, worker) for worker in range(6)]

    def go_on(writes=40):
        goal = len(acknowledged) + writes
        eventually(lambda: len(acknowledged) >= goal or [w.result() for w in workers if w.done()])

    def cut(proxies, **how):
        for proxy in proxies:
            go_on(15)
            vars(proxy).update(how) if how else proxy.cut()

    cut(inner + outer)
    cut(inner, cut_on_reply=b"COMMIT")
    cut(outer, cut_on_reply=b'"result"')
    go_on()
    servers[0].kill()
    go_on()
    own_postgres.crash()
    own_postgres.start()
    rng = random.Random(0)
    cut(rng.choices(inner[1:] + outer[1:], k=6))
    go_on()
    stop.set()
    for worker in workers:
        worker.result(60)
    store = client(urls[1])
    store.set("end", {})

    written, counted = sorted(key for key, _ in acknowledged), sum(n for _, n in acknowledged)
    assert sorted(doc.key for doc in store.namespace("writes").scan(deep=True)) == written
    for watcher in watchers:
        seen = watcher.result(60)
        assert seen == sorted(seen) and all(n == count for n, count, _ in seen)
        assert seen[-1] == (counted, counted, True)
    first, *others = [feed.result(60) for feed in feeds]
    assert Counter(first) == Counter(written) + Counter(n=counted)
    assert others == [first, first]


def test_keys_blobs_and_webhooks_are_shared_by_all_servers(
    serve, client, connect, postgres_url, receiver
):
    servers, urls = serve([postgres_url] * 2)
    admin = client(urls[0])
    key, secret = crux.Keys(admin).create("kim", namespaces=[("kim",)])
    kim, there = (client(url, key=secret).namespace("kim") for url in urls)
    with there.watch(lambda tx: tx.get("a")) as live:
        live.next(PATIENCE)
        kim.set("a", {}, blobs=[kim.blobs.put(b"bytes")])
        assert there.blobs.read(live.next(PATIENCE).blobs[0]) == b"bytes"
        crux.Keys(admin).revoke(key.id)
        with pytest.raises(crux.Unauthenticated):
            there.get("a")
        with pytest.raises(crux.Unauthenticated):
            live.next(PATIENCE)

    spaces = Spaces(connect(), Principal(tenant="acme"))
    spaces.webhooks.add(receiver.url, types=["note.added"], private=True)
    for round, server in enumerate(servers, 1):
        for n in range(10):
            spaces["shop"].add(f"Note {round}.{n}", visibility="space")
        eventually(lambda: spaces.webhooks.list()[0].waiting == 0)
        assert len(receiver.ids()) == len(set(receiver.ids())) == 10 * round
        server.kill()


def test_workers_share_a_port_and_a_dead_one_is_replaced(
    serve, client, shell, postgres, postgres_url
):
    (shell.folder / "pids.py").write_text(APP)
    [parent], [url] = serve([postgres_url], "--workers", "2", "--app", "pids")
    by_pid = {}

    def meet(count):
        with crux.open(url, key=KEY) as probe:
            by_pid[probe.call("pid")] = None
        return len(by_pid) == count

    def alone(pid, call):
        """Stop one worker for a moment, so that the other takes a connection."""
        os.kill(pid, signal.SIGSTOP)
        try:
            return call()
        finally:
            os.kill(pid, signal.SIGCONT)

    one = client(url)
    other = alone(first := one.call("pid"), lambda: client(url))
    by_pid |= dict.fromkeys([first, second := other.call("pid")])
    assert len({first, second, parent.pid}) == 3
    with one.watch(crux.CruxStore.count) as live:
        other.set("a", {})
        reaches(live, 1)
        os.kill(first, signal.SIGKILL)
        other.set("b", {})
        reaches(live, 2)
    assert alone(second, lambda: meet(3))
    parent.send_signal(signal.SIGTERM)
    assert parent.wait() == 0
    for pid in by_pid:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


def test_the_password_stays_out_of_the_output_and_of_the_keys_file_name(
    shell, postgres, postgres_url
):
    server = shell.start("serve", postgres_url, "--port", "0")
    said = (server.stdout.readline() + server.stdout.readline()).decode()
    assert (
        postgres.password not in said and f"postgresql://127.0.0.1:{postgres.port}/crux at" in said
    )
    secret = (shell.folder / "crux.admin-key").read_text().strip()
    shell.json("set", said.split()[-1], "a", "{}", "--key", secret)
    assert shell.json("get", postgres_url, "a")["key"] == "a"
    assert "in memory" in shell.refusal("serve", ":memory:", "--port", "0", "--workers", "2")
