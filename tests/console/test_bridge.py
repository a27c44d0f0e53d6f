import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crux
from crux.blocks import Block, Decay, Facts, Memory, Principal, Spaces, Tasks, Workspace
from crux.testing import WordEmbedder
from crux.transports.devtools import written
from crux.transports.devtools.blocks import KINDS
from tests.console import showcase

FACTS = {"kind": "facts", "id": "default"}


def test_the_manifest_lists_commands_that_exist_and_every_built_in_block(site):
    assert site.http(key=None).get("/devtools").status_code == 401
    http = site.http()
    manifest = http.get("/devtools").json()
    names = {command["name"] for command in manifest["commands"]}
    assert {"store.get", "store.list", "store.search", "devtools.inspect"} <= names
    for name in names:
        assert http.post(f"/call/{name}", json={"nonsense": 1}).status_code == 400
    exported = (getattr(crux.blocks, name) for name in crux.blocks.__all__)
    kinds = {each.kind for each in exported if Block in getattr(each, "__mro__", ())[1:]}
    assert set(manifest["blocks"]) == kinds


def test_a_view_of_each_block_is_what_the_block_says_and_changes_nothing(site):
    showcase.fill(site.store)
    client = site.client()
    site.store.flush()
    before, seen = site.store.position(), set()
    for path in client.call("devtools.places", limit=100):
        if isinstance(last := path[-1], dict) and last["kind"] in KINDS:
            assert client.call("devtools.inspect", namespace=path)
            client.call("devtools.context", namespace=path, query="refund")
            seen.add(last["kind"])
    site.store.flush()
    assert (seen, site.store.position()) == (set(KINDS), before)
    tasks = Tasks(site.store.namespace("team"))
    board = client.call("devtools.inspect", namespace=tasks.store.path)
    assert board == json.loads(msgspec.json.encode(tasks.view()))


def test_a_command_reaches_no_further_than_its_key(site):
    for user in "kim", "noor":
        Facts(site.store.namespace("user", user)).add(f"{user} has a secret")
        site.store.namespace("user", user).set("a", {"n": 1}, text="secret")
    Spaces(site.store, Principal("acme"))["shop"].add("a secret")
    kim = site.client(site.key(namespaces=[("user", "kim")]))
    others = [site.key(functions=["*"]), site.key(tenant="other", permissions=["read", "admin"])]
    others.append(site.keys.mint(queries=["*"]))
    reads = dict.fromkeys(["tree", "places", "overview", "rows", "count", "changes"], ((), {}))
    reads |= {"document": ((), {"key": "a"}), "search": ((), {"text": "secret"})}
    reads |= {"context": ((), {}), "inspect": ((FACTS,), {})}
    for name, (below, args) in reads.items():
        assert kim.call(f"devtools.{name}", namespace=["user", "kim", *below], **args)
    refused = [(name, {"namespace": ["user", "noor", *b], **a}) for name, (b, a) in reads.items()]
    refused += [(name, {}) for name in ("tenants", "keys", "metrics", "connections", "ticket")]
    refused += [("audiences", {"tenant": "acme", "space": "shop"})]
    refused += [("context", {"principal": {"tenant": "acme"}, "space": "shop"})]
    refused += [("save", {"namespace": ["user", "kim"], "key": "b", "json": "{}", "if_version": 0})]
    refused += [("change", {"namespace": ["user", "kim", FACTS], "method": "retire"})]
    for client in kim, *map(site.client, others):
        for name, args in refused:
            with pytest.raises(crux.PermissionDenied):
                client.call(f"devtools.{name}", **args)


@pytest.mark.parametrize(
    ("args", "error", "cause"),
    [
        ({"namespace": ["plain"]}, crux.InvalidInput, "ends like"),
        ({"namespace": [{"kind": "mine"}]}, crux.NotFound, "list its documents"),
        ({"namespace": [{"sort": "facts"}]}, crux.InvalidInput, "bad namespace"),
        ({"namespace": [FACTS], "read": "clear"}, crux.NotFound, "facts offers"),
        ({"namespace": [FACTS], "read": "recall"}, crux.InvalidInput, "query"),
        ({"namespace": [FACTS], "read": "list", "args": {"limit": 0}}, crux.InvalidInput, "limit"),
    ],
)
def test_a_bad_inspection_names_its_cause(site, args, error, cause):
    with pytest.raises(error, match=cause):
        site.client().call("devtools.inspect", **args)


def test_saving_changes_the_value_and_nothing_else(site):
    blob, client = site.store.blobs.put(b"bytes"), site.client()
    value = {"big": 2**53 + 1, "float": 1.0, "old": 1}
    doc = site.store.set("a", value, ttl=60, text="tides", vector=[1, 0], blobs=[blob])
    text = client.call("devtools.document", key="a")["doc"]["value"].replace("old", "new")
    client.call("devtools.save", key="a", json=text, if_version=doc.version)
    saved = site.store.get("a")
    assert repr(saved.value) == repr({"big": 2**53 + 1, "float": 1.0, "new": 1})
    assert (saved.expires_at, saved.blobs) == (doc.expires_at, (blob,))
    assert site.store.search("tides") and site.store.search(vector=[1, 0])

    for bad, version, cause in [
        ("{}", doc.version, "has changed"),
        ("{}", 0, "exists already"),
        ('{"a": 1, "a": 2}', saved.version, "twice"),
        ('{"a": NaN}', saved.version, "(?i)nan"),
        ('{"a": 1,}', saved.version, "line 1 column"),
        ("[]", saved.version, "JSON object"),
        ("[" * 100_000, saved.version, "nests deeper"),
    ]:
        with pytest.raises(crux.CruxError, match=cause):
            client.call("devtools.save", key="a", json=bad, if_version=version)
    assert site.store.get("a") == saved
    client.call("devtools.save", key="a", json="{}", if_version=saved.version, forever=True)
    assert site.store.get("a").expires_at is None


def test_rows_of_large_documents_are_small(site):
    site.store.set_many({f"{n}": {"text": "x" * 10**6, "list": [0] * 10**5} for n in range(3)})
    answer = site.http().post("/call/devtools.rows")
    assert len(answer.json()["docs"]) == 3 and len(answer.content) < 2000


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (" ", None),
        ("n>=2", {"n": {"$gte": 2}}),
        ('n = "2"', {"n": {"$eq": "2"}}),
        ("done == True", {"done": {"$eq": True}}),
        ("name = “Kim Lee”", {"name": {"$eq": "Kim Lee"}}),
        ("name = 'a and b'", {"name": {"$eq": "a and b"}}),
        ("a.b ~ x AND c != null", {"$and": [{"a.b": {"$contains": "x"}}, {"c": {"$ne": None}}]}),
        ('{"n": {"$in": [1]}}', {"n": {"$in": [1]}}),
    ],
)
def test_filters_as_people_type_them(text, meant):
    assert written.filter_in(text) == meant


@pytest.mark.parametrize(
    "text", ["open", "a =", "a = b c", "a = 1 or b = 2", "a = 1 and", "a => 1"]
)
def test_a_filter_that_is_unclear_is_refused(text):
    with pytest.raises(crux.InvalidInput, match="cannot read"):
        written.filter_in(text)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text() | st.integers() | st.booleans() | st.none(), min_size=2, max_size=4))
def test_any_value_can_be_written_in_a_condition(values):
    text = " and ".join(f"f = {json.dumps(value, ensure_ascii=False)}" for value in values)
    assert repr(written.filter_in(text)) == repr({"$and": [{"f": {"$eq": v}} for v in values]})


@pytest.mark.parametrize("mode", [None, "vector", "keyword"])
def test_the_parts_of_a_score_add_up_to_the_stores_own(mode):
    with (
        crux.open(":memory:", embed=WordEmbedder()) as store,
        crux.Server(store, admin_key=(key := "k" * 16)).start(port=0) as server,
        crux.open(server.url, key=key) as client,
    ):
        showcase.tickets(store)
        query = {"text": "refund for an invoice", "mode": mode, "keyword_weight": 0.3}
        found, hits = client.call("devtools.search", **query), store.search(**query, limit=20)
    assert [(each["key"], each["score"]) for each in found] == [(h.key, h.score) for h in hits]
    for each in found:
        parts = [each["meaning"] or 0, *each["terms"].values()]
        assert sum(parts) == pytest.approx(each["score"], abs=1e-5)
    assert bool(found[0]["terms"]) == (mode != "vector")


def test_a_preview_is_the_context_that_an_agent_gets(site):
    showcase.memory(kim := site.store.namespace("kim"))
    memory = Memory(crux.blocks.Episodes(kim), Facts(kim), crux.blocks.WorkingState(kim))
    made = memory.context("refund", max_tokens=150)
    shown = site.client().call(
        "devtools.context", namespace=["kim"], query="refund", max_tokens=150
    )
    assert (shown["text"], shown["tokens"]) == (made.text, made.tokens)
    assert sum(len(s["omitted"]) for s in shown["sections"]) == sum(map(len, made.omitted.values()))


def test_curves_start_at_the_strength_that_the_block_gives(site):
    (facts := Facts(site.store, decay=Decay(0.01))).add("Lives in Oslo", importance=0.5)
    site.clock.advance(86_400)
    asked = {"namespace": [FACTS], "read": "curves", "args": {"rate": 0.01}}
    [curve] = site.client().call("devtools.inspect", **asked)["curves"]
    assert curve["points"][0] == round(facts.list()[0].strength, 4) < 1


def test_a_workspace_is_shown_whatever_its_mounts(site):
    paths = ["/a/x", "/a b/x", "/m/deep/x", "/z/x"]
    files = Workspace(site.store, mounts=["/a", "/a b", "/m", "/unused", "/z"])
    files.write_many(dict.fromkeys(paths, "text"))
    shown = site.client().call("devtools.inspect", namespace=files.store.path)
    assert sorted(file["path"] for file in shown) == sorted(paths)


def test_the_timeline_skips_to_the_newest_and_says_so(site):
    client = site.client()
    site.store.namespace("quiet").set("a", {"n": 1})
    start = client.call("devtools.changes")["position"]
    site.store.set_many({f"{n:04}": {} for n in range(5000)})
    site.store.delete("0000")
    busy = client.call("devtools.changes", since=start, limit=3)
    told = [(entry["change"]["kind"], entry["change"]["key"]) for entry in busy["entries"]]
    assert (told, busy["gap"]) == ([("delete", "0000"), ("set", "4999"), ("set", "4998")], True)
    assert client.call("devtools.changes", since=busy["position"])["entries"] == []
    [entry] = client.call("devtools.changes", namespace=["quiet"])["entries"]
    assert entry["value"] == '{"n": 1}'
