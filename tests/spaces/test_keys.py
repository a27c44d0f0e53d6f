"""Space keys: the principal is the key's, and the server checks it."""

import pytest
from openapi_spec_validator import validate

import crux
from crux.blocks import Blackboard, Principal, Spaces
from crux.blocks.spaces.layout import home_of
from tests.conftest import KEY
from tests.spaces.conftest import said

WRITER = {"permissions": ["read", "write"], "spaces": ["s"]}


@pytest.fixture
def world(open_world):
    return open_world("websocket")


@pytest.mark.parametrize(
    "claim", [{"user": "lee"}, {"agent": "x"}, {"application": "x"}, {"tenant": "x"}]
)
def test_acting_as_anyone_else_is_a_403(world, claim):
    secret = world.key(user="kim", **WRITER)
    response = world.http(secret).post("/call/space.list", json={"space": "s", "principal": claim})
    assert response.status_code == 403
    with pytest.raises(crux.PermissionDenied):
        Spaces(world.client(secret), Principal(**{"tenant": "acme", **claim}))


def test_a_claim_adds_no_right(world):
    http = world.http(world.key(user="kim", permissions=["read"], spaces=["s"]))
    for claim, space in ({"permissions": ["write"]}, "s"), ({"spaces": ["*"]}, "other"):
        asked = {"space": space, "content": "x", "principal": claim}
        assert http.post("/call/space.add", json=asked).status_code == 403


def test_a_key_has_only_what_it_lists(world):
    world()["s"].add("one")
    with pytest.raises(crux.PermissionDenied):
        Spaces(world.client(world.key()))["s"].list()
    assert Spaces(world.client(world.key(permissions=["read"])))["s"].list() == []


def test_a_backends_key_names_a_user_for_each_call(world):
    store = world.client(world.key(user="*", agent="support", **WRITER))
    kim, lee = (Spaces(store, Principal("acme", user))["s"] for user in ("kim", "lee"))
    assert (kim.add("hers").user, kim.list()[0].agent) == ("kim", "support")
    assert lee.list() == Spaces(store)["s"].list() == []


def test_a_space_key_has_no_raw_access(world):
    world("lee")["s"].add("his")
    world("lee")["s"].store().set("k", {})
    store = world.client(world.key(user="kim", **WRITER))
    own = Spaces(store)["s"].store()
    lees = world("lee")["s"].store().path
    for path in (), ("tenant", "acme"), home_of(store, "acme").path, own.path[:-1], lees:
        with pytest.raises(crux.PermissionDenied):
            store.namespace(*path).list(deep=True, blocks=True)
        with pytest.raises(crux.PermissionDenied):
            store.namespace(*path).set("k", {})
        with pytest.raises(crux.PermissionDenied):
            store.search("his", namespaces=[own.path, path])
        with pytest.raises(crux.PermissionDenied):
            store.namespace(*path).blobs.put(b"x")
    with pytest.raises(crux.PermissionDenied):
        crux.Keys(store).list()


def test_a_space_key_reaches_blackboards_tasks_and_workspaces(world):
    one, two = (world(None, name, **WRITER)["s"] for name in ("one", "two"))
    one.blackboard().patch(topic="tides")
    one.tasks().add("Read")
    one.workspace().write("/workspace/big.bin", b"\0" * 500_000)
    assert two.blackboard().authors()["topic"].by == "one"
    assert two.tasks().claim().task.worker == "two"
    assert two.workspace().read_bytes("/workspace/big.bin") == b"\0" * 500_000
    with pytest.raises(crux.PermissionDenied, match="may not sign"):
        Blackboard(two.store(), agent="one").patch(topic="forged")


def test_two_tenants_subscribe_to_one_query(world):
    watches = []
    for tenant in "a", "b":
        world(tenant=tenant)["s"].add(tenant)
        store = world.client(world.key(tenant, **WRITER))
        watches.append(store.subscribe("space.list", space="s"))
    assert [live.next(10)["items"][0]["content"] for live in watches] == ["a", "b"]


def test_a_revoked_keys_stream_closes(world):
    with world(None, "bot")["s"].watch() as live:
        assert live.next(10) == []
        crux.Keys(world.store).revoke(crux.Keys(world.store).list()[0].id)
        with pytest.raises(crux.Unauthenticated):
            live.next(10)


def test_a_detached_agents_watches_go_dark(world):
    admin, bot = world()["s"], world(None, "bot")["s"]
    admin.add("one")
    with bot.watch() as notes, bot.blackboard().watch() as board:
        assert (said(notes.next(10)), board.next(10)) == (["one"], {})
        admin.detach("bot")
        assert notes.next(10) == []
        with pytest.raises(crux.PermissionDenied):
            board.next(10)


def test_an_admin_key_says_whom_it_acts_as(world):
    http = world.http(KEY)
    assert http.post("/call/space.list", json={"space": "s"}).status_code == 403
    asked = {"space": "s", "content": "x", "principal": {"tenant": "acme", "user": "kim"}}
    assert http.post("/call/space.add", json=asked).json()["user"] == "kim"
    assert said(Spaces(world.client(KEY), Principal("acme", "kim"))["s"].list()) == ["x"]
    plain = crux.Keys(world.store).create("plain", namespaces=[("a",)], functions=["*"])[1]
    assert world.http(plain).post("/call/space.add", json=asked).status_code == 403


def test_a_tenant_confines_an_apps_functions(open_world):
    app, world = crux.App(), open_world()

    @app.mutation
    def jot(ctx, text: str) -> list:
        ctx.store.set("last", {"text": text})
        return [ctx.store.path, ctx.spaces()["s"].add(text).user]

    secret = world.key(user="kim", functions=["jot"], **WRITER)
    running = crux.Server(world.store, app).start(port=0)
    with running, crux.open(running.url, key=secret) as store:
        assert store.call("jot", text="hi") == [["tenant", "acme"], "kim"]
    assert said(world("kim")["s"].list()) == ["hi"]


def test_the_operations_are_described(world):
    described = world.http(world.key()).get("/openapi.json").json()
    validate(described)
    assert {"/call/space.add", "/call/spaces.webhooks.add"} <= described["paths"].keys()


def test_bad_arguments_are_named(world):
    http = world.http(world.key(**WRITER))
    for asked, cause in ({"contnet": "x"}, "contnet"), ({"content": 7}, "content"):
        response = http.post("/call/space.add", json={"space": "s", **asked})
        assert (response.status_code, cause in response.text) == (400, True)
    with pytest.raises(crux.InvalidInput, match="take a tenant"):
        crux.Keys(world.store).create("k", user="kim")


@pytest.mark.parametrize("spaces", [["*"], []])
def test_a_backends_agents_use_blocks_as_they_are_attached(world, spaces):
    world()["s"].register(participants={"reader": "read", "writer": "write", "gone": "none"})
    store = world.client(world.key(agent="*", permissions=["read", "write"], spaces=spaces))
    reader, writer, gone = (
        Spaces(store, Principal("acme", agent=name)) for name in ("reader", "writer", "gone")
    )
    writer["s"].blackboard().patch(topic="tides")
    writer["@writer"].blackboard().patch(topic="own")
    with reader["s"].blackboard().watch() as live:
        assert live.next(10) == {"topic": "tides"}
    for refused in lambda: reader["s"].blackboard().patch(topic="x"), gone["s"].blackboard().get:
        with pytest.raises(crux.PermissionDenied):
            refused()


def test_an_operators_key_exports_a_detached_agents_files(world, tmp_path):
    world("kim", "bot")["s"].workspace("private").write("/workspace/a.bin", b"\0" * 500_000)
    world()["s"].detach("bot")
    assert world()["s"].export(tmp_path / "s.zip") == world()["s"].stats().documents
