"""Search through a server: keys, HTTP and named functions."""

import pytest

import crux
from tests.server.conftest import PATIENCE


@pytest.fixture
def users(site):
    for name in "kim", "mei", "ravi":
        site.store.namespace("user", name).set(name, {}, text="cat", vector=[1, 0])


def test_a_key_searches_only_the_namespaces_that_it_reaches(site, users):
    @site.app.query
    def everyone(ctx):
        return ctx.store.search("cat", namespaces=[("user", "kim"), ("user", "ravi")])

    key = site.key(namespaces=[("user", "kim"), ("user", "mei")], functions=["*"], read_only=True)
    client = site.client(key).namespace("user")
    assert [hit.key for hit in client.search("cat", namespaces=[("kim",), ("mei",)])] == [
        "kim",
        "mei",
    ]
    for refused in [
        lambda: client.search("cat", deep=True),
        lambda: client.search("cat", namespaces=[("kim",), ("ravi",)]),
        lambda: client.search("cat", namespaces=[(), ("kim",)], deep=True),
        lambda: client.watch(lambda tx: tx.namespace("ravi").search("cat")).next(PATIENCE),
        lambda: client.call("everyone"),
        lambda: client.call("store.cards", namespace=["user", "ravi"], keys=["ravi"]),
        lambda: client.call("store.unembedded", namespaces=[["user", "ravi"]]),
        lambda: client.namespace("kim").reembed(),
    ]:
        with pytest.raises(crux.PermissionDenied):
            refused()


def test_search_over_http(site):
    http = site.http()
    document = {"key": "a", "value": {"n": 1}, "text": "cat", "vector": [3, 4]}
    assert http.post("/call/store.set", json=document).status_code == 200
    found = http.post("/call/store.search", json={"vector": [1, 0], "explain": True}).json()
    [hit] = found["docs"]
    assert (hit["value"], hit["score"], hit["explanation"]["cosine"]) == ({"n": 1}, 0.6, 0.6)
    refused = http.post("/call/store.search", json={"vector": [1, 0, 0]})
    assert (refused.status_code, refused.json()["error"]["code"]) == (400, "wrong_embedder")


@pytest.mark.parametrize(
    "packed",
    [
        {"dimension": 0, "data": ""},
        {"dimension": 1, "data": ""},
        {"dimension": 2, "data": "AACAPw=="},
        {"dimension": 1, "data": "AADAfw=="},  # NaN
        {"dimension": 1, "data": "not base64"},
        {"dimension": 10**30, "data": "AACAPw=="},
        {"dimension": 1, "data": "AACAPw==", "embedder": "a\0b"},
        {"dimension": 1, "data": "AACAPw==", "passages": [[0, 0, 1], [0, 0, 1]]},
        {"dimension": 1, "data": "AACAPw==", "passages": [[0, 0, 10**30]]},
    ],
)
def test_badly_packed_vectors_are_refused(site, packed):
    document = {"key": "a", "value": {}, "text": "cat", "vector": packed}
    assert site.http().post("/call/store.set", json=document).status_code == 400
    assert site.store.count() == 0


def test_a_packed_vector_cannot_inflate_its_score(site):
    packed = {"dimension": 1, "data": "AADIQg=="}  # 100
    site.http().post("/call/store.set", json={"key": "a", "value": {}, "vector": packed})
    assert site.store.search(vector=[1])[0].score == 1
