import subprocess
from contextlib import ExitStack

import pytest
from pydantic import BaseModel

import crux
from crux import InvalidInput, LimitExceeded, PermissionDenied, Unauthenticated
from crux.blocks import Blackboard, Facts, Principal, Spaces, Tasks
from tests.server.conftest import ADMIN, Site, eventually

KIM = ("user", "kim")
BILLING = {"tenant": "acme", "user": "*", "permissions": ["read", "write"], "spaces": ["billing"]}


class Plan(BaseModel):
    step: int = 0


def minter(site, name="backend", **scope):
    return crux.Keys(site.client(site.key(name, **scope)))


def refused(work):
    with pytest.raises(PermissionDenied) as caught:
        work()
    return str(caught.value)


def test_a_token_reads_what_it_lists_and_nothing_else(site):
    site.store.namespace(*KIM).set("a", {"n": 1})
    client = site.client(site.keys.mint(read=[site.store.namespace(*KIM)]))
    assert client.namespace(*KIM).get("a").value == {"n": 1}
    assert "read-only" in refused(lambda: client.namespace(*KIM).set("a", {}))
    refused(lambda: client.namespace(*KIM).mutate(lambda tx: tx.delete("a")))
    refused(lambda: client.namespace(*KIM).blobs.put(b"bytes"))
    refused(lambda: client.namespace("user", "kimberly").list())
    refused(lambda: client.search(text="a", namespaces=[KIM, ("user",)]))
    refused(lambda: client.list(deep=True))
    refused(lambda: crux.Keys(client).mint(read=[KIM]))
    refused(lambda: crux.Keys(client).list())


def test_it_writes_only_where_it_is_told_and_does_no_upkeep(site):
    client = site.client(site.keys.mint(read=[("user",)], write=[KIM]))
    client.namespace(*KIM).set("a", {})
    assert client.namespace("user").count(deep=True) == 1
    refused(lambda: client.namespace("user", "lee").set("a", {}))
    refused(client.namespace("user").clear)
    refused(client.namespace(*KIM).erase)
    refused(lambda: client.namespace(*KIM).index("n"))


def test_it_can_be_as_narrow_as_one_block_whose_rules_it_cannot_pass_by(site):
    site.app.block(Blackboard, id="plan", schema=Plan)
    kim = site.store.namespace(*KIM)
    board, undeclared = Blackboard(kim, id="plan", schema=Plan), Tasks(kim)
    client = site.client(site.keys.mint("Kim", write=[board, undeclared]))
    place = {"namespace": KIM, "block": "plan"}
    assert client.call("blackboard.get", **place)["value"] == {"step": 0}
    client.call("blackboard.patch", **place, fields={"step": 2})
    assert (board.get().step, board.authors()["step"].by) == (2, "Kim")
    with pytest.raises(InvalidInput, match="step"):
        client.call("blackboard.patch", **place, fields={"step": "two"})
    refused(lambda: Blackboard(client.namespace(*KIM), id="plan").patch(step="two"))
    refused(lambda: client.call("blackboard.get", namespace=KIM))
    refused(lambda: client.namespace(*KIM).list())
    add = {"namespace": KIM, "task": {"title": "Pay"}}
    assert "app.block(Tasks" in refused(lambda: client.call("tasks.add", **add))
    assert site.client().call("tasks.add", **add)["title"] == "Pay"

    reader = site.client(site.keys.mint(read=[board]))
    refused(lambda: reader.call("blackboard.increment", **place, field="step"))
    assert board.get().step == 2


def test_functions_are_granted_by_name_and_stay_within_the_scope(site):
    @site.app.query
    def count(ctx, user: str):
        return ctx.store.namespace("user", user).count()

    @site.app.mutation
    def note(ctx, user: str):
        ctx.store.namespace("user", user).set("note", {"by": ctx.principal.name})

    looker = site.client(site.keys.mint(queries=["count", "note"]))
    assert looker.call("count", user="lee") == 0
    assert "read-only" in refused(lambda: looker.call("note", user="kim"))

    writer = site.client(site.keys.mint("Kim", read=[KIM], mutations=["note"]))
    writer.call("note", user="kim")
    assert site.store.namespace(*KIM).get("note").value == {"by": "Kim"}
    refused(lambda: writer.call("note", user="lee"))
    refused(lambda: writer.call("count", user="kim"))
    refused(lambda: writer.namespace(*KIM).set("note", {}))

    # With no namespaces of its own, it is still held to its minter's, and to its name.
    backend = minter(site, namespaces=[KIM], functions=["note"])
    handed = site.client(backend.mint("admin", mutations=["note"]))
    handed.call("note", user="kim")
    assert site.store.namespace(*KIM).get("note").value == {"by": "backend/admin"}
    refused(lambda: handed.call("note", user="lee"))
    refused(lambda: handed.namespace(*KIM).list())


@pytest.mark.parametrize(
    "key, wish",
    [
        ({"namespaces": [KIM]}, {"read": [("user",)]}),
        ({"namespaces": [KIM]}, {"read": [()]}),
        ({"namespaces": [KIM]}, {"write": [("user", "kimberly")]}),
        ({"namespaces": [KIM], "read_only": True}, {"write": [KIM]}),
        ({"functions": ["a"]}, {"queries": ["b"]}),
        ({"functions": ["a"]}, {"queries": ["*"]}),
        ({"functions": ["a"]}, {"read": [KIM]}),
        ({"functions": ["a"], "read_only": True}, {"mutations": ["a"]}),
        ({"functions": ["*"]}, {"mutations": ["keys.create"]}),
        ({"namespaces": [()]}, {"tenant": "acme", "spaces": ["*"]}),
        (BILLING, {"tenant": "other", "spaces": ["billing"]}),
        (BILLING, {"spaces": ["legal"]}),
        (BILLING, {"spaces": ["billing"], "permissions": ["read", "curate"]}),
        (BILLING, {"spaces": ["billing"], "agent": "planner"}),
        (BILLING, {"read": [KIM]}),
        ({**BILLING, "user": "kim"}, {"spaces": ["billing"], "user": "lee"}),
        ({**BILLING, "permissions": ["admin"]}, {"spaces": ["*"], "permissions": ["admin"]}),
    ],
)
def test_it_is_never_wider_than_its_minter(site, key, wish):
    refused(lambda: minter(site, **key).mint(**wish))


@pytest.mark.parametrize(
    "wish, kind, cause",
    [
        ({}, InvalidInput, "needs a scope"),
        ({"read": KIM}, InvalidInput, "is a tuple such as"),
        ({"read": "user"}, InvalidInput, "is a tuple such as"),
        ({"queries": "count"}, InvalidInput, "list of names"),
        ({"read": [KIM], "ttl": 0}, InvalidInput, "ttl"),
        ({"read": [KIM], "ttl": 86_400}, LimitExceeded, "at most 3,600"),
        ({"read": [(str(n),) for n in range(101)]}, LimitExceeded, "at most 100"),
        ({"read": [KIM], "user": "kim"}, InvalidInput, "take a tenant"),
        ({"spaces": ["a"], "tenant": "acme", "user": "*"}, InvalidInput, "is for a key"),
    ],
)
def test_a_bad_wish_is_named(site, wish, kind, cause):
    with pytest.raises(kind, match=cause):
        site.keys.mint(**wish)


def test_a_space_key_mints_for_one_user_or_one_block(site):
    site.app.block(Blackboard)
    kim, lee = (Spaces(site.store, Principal("acme", user))["billing"] for user in ("kim", "lee"))
    kim.add("Kim's card ends in 42", visibility="user")
    lee.add("Lee's card ends in 77", visibility="user")
    backend = minter(site, **BILLING)

    space = Spaces(site.client(backend.mint(user="kim", spaces=["billing"])))["billing"]
    assert [note.content for note in space.search("card")] == ["Kim's card ends in 42"]
    refused(lambda: space.add("More"))

    board = kim.blackboard("user")
    client = site.client(token := backend.mint(user="kim", write=[board]))
    assert site.http(token).post("/mcp", json={}).status_code == 403
    client.call("blackboard.patch", namespace=board.store.path[:-1], fields={"topic": "refund"})
    assert board.authors()["topic"].by == "kim"
    refused(lambda: Spaces(client, Principal("acme", "kim"))["billing"].search("card"))
    refused(lambda: client.namespace(*Facts(kim.store("user")).store.path).list())
    refused(lambda: backend.mint(user="kim", read=[lee.blackboard("user")]))

    own = site.client(backend.mint(user="kim", write=[kim.store("user")]))
    own.namespace(*kim.store("user").path).set("draft", {})
    refused(lambda: own.namespace(*board.store.path).set("topic", {}))


def test_it_ends_when_its_time_is_up_and_its_secret_is_never_stored(site):
    token = site.keys.mint(read=[KIM], ttl=60)
    socket = site.socket(key=None)
    assert socket.ask("hello", protocol=1, key=token)["expires_in"] == 60
    site.clock.advance(59)
    assert site.http(token).post("/call/store.count", json={"namespace": KIM}).json() == 0
    site.clock.advance(2)
    assert site.http(token).post("/call/store.count", json={"namespace": KIM}).status_code == 401
    farewell = socket.receive()
    assert (farewell["id"], farewell["error"]["code"]) == (None, "unauthenticated")
    stored = subprocess.check_output(["cat", f"{site.path}-wal"])  # an open() here would drop locks
    assert b'"seal"' in stored and token.encode() not in stored


def test_a_renewal_keeps_the_subscriptions_and_the_rights(site):
    socket = site.socket(site.keys.mint(read=[KIM], ttl=60))
    socket.ask("subscribe", id=1, function="store.count", args={"namespace": KIM})
    for other in site.keys.mint(read=[()]), ADMIN:
        assert socket.ask("renew", id=2, key=other)["error"]["code"] == "permission_denied"
    assert socket.ask("renew", id=2, key=site.keys.mint(read=[KIM], ttl=600))["value"] == 600
    site.clock.advance(100)
    site.store.namespace(*KIM).set("a", {})
    assert socket.receive()["results"] == [{"id": 1, "value": 1}]
    site.clock.advance(600)
    site.store.namespace(*KIM).set("b", {})
    assert socket.receive()["error"]["code"] == "unauthenticated"


def test_it_works_on_every_server_of_the_store_and_dies_with_its_minter(site):
    key, secret = site.keys.create("backend", namespaces=[KIM], read_only=True)
    token = crux.Keys(site.client(secret)).mint(read=[KIM])
    with ExitStack() as stack:
        other = Site(stack, site.path)
        socket = other.socket(token)
        socket.ask("subscribe", id=1, function="store.count", args={"namespace": KIM})
        site.keys.revoke(key.id)
        site.store.namespace(*KIM).set("secret", {})
        assert socket.receive()["error"]["code"] == "unauthenticated"
        eventually(lambda: not other.server._shared.broadcaster._queries)
        with pytest.raises(Unauthenticated):
            other.client(token)


def test_it_dies_when_the_admin_key_that_minted_it_is_changed(site):
    token = crux.Keys(site.client()).mint(read=[KIM])
    assert site.client(token).namespace(*KIM).count() == 0
    changed = crux.Server(site.store, admin_key="another-long-admin-key").start(port=0)
    with changed, pytest.raises(Unauthenticated):
        site.client(token, url=changed.url)


def test_two_users_tokens_share_no_result_and_no_receipt(site):
    @site.app.mutation
    def greet(ctx):
        ctx.store.set("seen", {})
        return ctx.principal.name

    for name in "kim", "lee":
        http = site.http(site.keys.mint(name, mutations=["greet"]))
        assert http.post("/call/greet", headers={"idempotency-key": "1"}).json() == name


def test_a_bad_declaration_of_a_block_stops_the_start(site):
    site.app.block(Blackboard, schema=dict)
    with pytest.raises(crux.UsageError, match="already declares"):
        site.app.block(Blackboard)
    with pytest.raises(InvalidInput, match="pydantic model"):
        site.client()
