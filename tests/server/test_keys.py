import logging

import pytest
from websockets.exceptions import ConnectionClosed

import crux
from tests.server.conftest import ADMIN, PATIENCE

READS = {
    "get": lambda s: s.get("a"),
    "get_many": lambda s: s.get_many(["a"]),
    "list": lambda s: s.list(deep=True, blocks=True),
    "count": lambda s: s.count(),
    "namespaces": lambda s: s.namespaces(),
    "position": lambda s: s.position(),
    "changes": lambda s: list(s.changes("00000000-00000000000000", follow=False)),
    "indexes": lambda s: s.indexes(),
    "query": lambda s: s.query(lambda tx: tx.get("a")),
    "watch": lambda s: s.watch(lambda tx: tx.get("a")).next(PATIENCE),
}
WRITES = {
    "set": lambda s: s.set("a", {"by": "intruder"}),
    "patch": lambda s: s.patch("a", {"by": "intruder"}),
    "touch": lambda s: s.touch("a", 1),
    "delete": lambda s: s.delete("a"),
    "set_many": lambda s: s.set_many({"a": {}}),
    "clear": lambda s: s.clear(),
    "erase": lambda s: s.erase(),
    "index": lambda s: s.index("by"),
    "mutate": lambda s: s.mutate(lambda tx: tx.set("a", {})),
}
NEIGHBOURS = [(), ("user",), ("user", "kimberly"), ("user", "KIM"), ("user/kim",)]


@pytest.mark.parametrize("key", ["", "wrong", "crux_000000000000_" + "0" * 48, "ключ"])
def test_a_server_always_wants_a_key(site, key):
    with pytest.raises(crux.Unauthenticated):
        site.client(key)


def test_a_real_id_with_a_wrong_secret_is_refused(site):
    with pytest.raises(crux.Unauthenticated):
        site.client(site.key(admin=True)[:-1] + "x")


def test_a_short_admin_key_is_refused(site):
    with pytest.raises(crux.InvalidInput, match="16"):
        crux.Server(site.store, admin_key="secret")


def test_a_namespace_cannot_be_served_or_hand_out_keys(site):
    for make in crux.Server, crux.Keys:
        with pytest.raises(crux.UsageError, match="not a namespace"):
            make(site.store.namespace("user"))


def test_a_key_reaches_its_subtree_and_nothing_else(site):
    client = site.client(site.key(namespaces=[("user", "kim")]))
    for path in NEIGHBOURS:
        doc = site.store.namespace(*path).set("a", {"by": "owner"})
        for operation in (READS | WRITES).values():
            with pytest.raises(crux.PermissionDenied):
                operation(client.namespace(*path))
        assert site.store.namespace(*path).get("a") == doc
    for inside in client.namespace("user", "kim"), client.namespace("user", "kim").block("facts"):
        for operation in (READS | WRITES).values():
            inside.set("a", {})
            operation(inside)
    with pytest.raises(crux.PermissionDenied, match="admin"):
        client.namespace("user", "kim").sweep()


def test_a_read_only_key_reads_and_never_writes(site):
    doc = site.store.set("a", {"n": 1})
    client = site.client(site.key(namespaces=[()], read_only=True))
    for operation in READS.values():
        operation(client)
    for operation in WRITES.values():
        with pytest.raises(crux.PermissionDenied, match="read-only"):
            operation(client)
    client.defer(lambda tx: tx.set("a", {"n": 2}))
    client.flush()
    assert site.store.get("a") == doc


def test_a_key_with_no_scope_gets_nothing(site):
    client = site.client(site.key())
    for operation in (READS | WRITES).values():
        with pytest.raises(crux.PermissionDenied):
            operation(client)


def test_only_an_admin_manages_keys(site):
    remote = crux.Keys(site.client())
    made, secret = remote.create("ui", namespaces=[("a", crux.BlockId("b"))], read_only=True)
    assert remote.list() == site.keys.list() == [made]
    assert made.namespaces == (("a", crux.BlockId("b")),)
    other = crux.Keys(site.client(site.key(namespaces=[()], functions=["*", "keys.create"])))
    for attempt in other.list, lambda: other.create("x", admin=True), lambda: other.revoke(made.id):
        with pytest.raises(crux.PermissionDenied):
            attempt()
    remote.revoke(made.id)
    with pytest.raises(crux.Unauthenticated):
        site.client(secret)
    with pytest.raises(crux.NotFound):
        remote.revoke(made.id)


def test_a_namespace_given_as_a_string_is_not_split_into_letters(site):
    with pytest.raises(crux.InvalidInput, match="tuple"):
        site.keys.create("ui", namespaces=["user"])


def test_keys_are_outside_the_tree_and_stored_hashed(site):
    secret = site.key(admin=True)
    assert site.store.namespaces(blocks=True) == []
    site.store.erase()
    assert site.client(secret).count() == 0
    site.stop()
    site.store.close()
    assert secret.rpartition("_")[2].encode() not in site.path.read_bytes()


@pytest.mark.parametrize("by", ["this process", "another handle on the file"])
def test_revoking_closes_the_stream_before_another_update(site, by):
    key, secret = site.keys.create("ui", namespaces=[()])
    socket = site.socket(secret)
    assert socket.ask("subscribe", id=1, function="store.get", args={"key": "a"})["results"]
    with crux.open(site.path) as other:
        store = site.store if by == "this process" else other
        crux.Keys(store).revoke(key.id)
        store.set("a", {"after": "revocation"})
    assert socket.receive()["error"]["code"] == "unauthenticated"
    with pytest.raises(ConnectionClosed):
        socket.receive()
    assert site.http(secret).post("/call/store.count").status_code == 401


def test_a_revoked_clients_watch_and_calls_raise(site):
    key, secret = site.keys.create("ui", namespaces=[()])
    client = site.client(secret)
    live = client.watch(lambda tx: tx.count())
    assert live.next() == 0
    site.keys.revoke(key.id)
    with pytest.raises(crux.Unauthenticated):
        live.next(PATIENCE)
    with pytest.raises(crux.Unauthenticated):
        client.get("a")


def test_keys_stay_out_of_logs_at_any_level(site, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "uvicorn.error")
    _, secret = crux.Keys(site.client()).create("ui", admin=True)
    site.client(secret).set("a", {})
    site.stop()
    assert "connection is OPEN" in caplog.text  # debug logging was really on
    assert ADMIN not in caplog.text
    assert secret[-12:] not in caplog.text


@pytest.mark.parametrize("url", ["ws://user:hunter2@127.0.0.1:1", "ws://127.0.0.1:1?key=hunter2"])
def test_a_key_in_the_url_is_refused_and_not_echoed(url):
    with pytest.raises(crux.InvalidInput, match="key=") as caught:
        crux.open(url)
    assert "hunter2" not in str(caught.value)
