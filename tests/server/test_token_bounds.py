"""Ways in which a token might do more than it lists, or for longer."""

import asyncio
import json
from functools import partial

import pytest

from crux import LimitExceeded, Unauthenticated, limits
from crux.blocks import Blackboard, Episodes, Facts, Principal, Spaces
from tests.server.conftest import eventually
from tests.server.test_tokens import BILLING, KIM, minter, refused


def test_it_cannot_clear_the_blocks_below_a_namespace(site):
    facts = Facts(site.store.namespace(*KIM))
    facts.add("Is on the Basic plan")
    refused(site.client(site.keys.mint(write=[KIM])).namespace(*KIM).clear)
    assert len(facts.list()) == 1


def test_it_uploads_no_blob_into_a_block(site):
    board = Blackboard(site.store.namespace(*KIM))
    client = site.client(site.keys.mint(write=[KIM]))
    refused(lambda: client.namespace(*board.store.path).blobs.put(b"bytes"))
    assert client.namespace(*KIM).blobs.put(b"bytes").size == 5


def test_all_of_an_app_s_functions_are_not_the_metrics(site):
    refused(lambda: minter(site, functions=["*"]).mint(queries=["devtools.metrics"]))
    token = minter(site, functions=["devtools.metrics"]).mint(queries=["devtools.metrics"])
    assert site.http(token).get("/metrics").status_code == 200


@pytest.mark.parametrize("end", ["expiry", "revocation"])
def test_a_call_whose_body_comes_after_its_end_does_nothing(site, monkeypatch, end):
    key, secret = site.keys.create("backend", namespaces=[KIM])
    token = site.http(secret).post("/call/keys.mint", json={"write": [KIM], "ttl": 60}).json()
    keyring, admitted = site.server._keyring, []
    confirm = keyring.confirm
    monkeypatch.setattr(keyring, "confirm", lambda key: admitted.append(confirm(key)))

    def body():
        yield b" "
        eventually(lambda: admitted)
        site.clock.advance(61) if end == "expiry" else site.keys.revoke(key.id)
        yield json.dumps({"namespace": KIM, "key": "late", "value": {}}).encode()

    assert site.http(token).post("/call/store.set", content=body()).status_code == 401
    assert site.store.namespace(*KIM).get("late") is None


def test_a_key_cannot_fill_the_store_with_tokens(site, monkeypatch):
    monkeypatch.setattr(limits, "MINTED_BYTES", 4_000)
    greedy, other = (minter(site, namespaces=[KIM], read_only=True) for _ in range(2))
    first = greedy.mint(read=[KIM])
    with pytest.raises(LimitExceeded, match="in a minute"):
        for _ in range(40):
            site.clock.advance(1)
            greedy.mint(read=[KIM])
    with pytest.raises(LimitExceeded):
        other.mint(read=[(*KIM, f"{n:0100}") for n in range(50)])
    for token in first, other.mint(read=[KIM]):
        assert site.client(token).namespace(*KIM).count() == 0
    site.clock.advance(60)
    greedy.mint(read=[KIM])


def test_a_user_s_words_are_not_put_in_the_agent_s_mouth(site):
    site.app.block(Episodes)
    chat = Episodes(Spaces(site.store, Principal("acme", "kim", "helper"))["billing"].store("user"))
    token = minter(site, **BILLING, agent="helper").mint(user="kim", write=[chat])
    turn = {"namespace": chat.store.path[:-1], "conversation": "c", "content": "Hello"}
    assert site.client(token).call("episodes.say", **turn)["speaker"] == "kim"


def test_the_bridge_shows_it_only_what_it_lists(site):
    site.store.namespace("user", "lee").set("a", {}, text="secret")
    Spaces(site.store, Principal("acme", "lee"))["billing"].add("secret", visibility="user")
    tokens = (
        site.keys.mint(read=[KIM]),
        minter(site, **BILLING).mint(user="kim", spaces=["billing"]),
    )
    for client in map(site.client, tokens):
        for command, arguments in {
            "tree": {"namespace": ["user"]},
            "rows": {"deep": True},
            "changes": {},
            "search": {"text": "secret", "deep": True},
            "context": {"principal": {"tenant": "acme", "user": "lee"}, "query": "secret"},
            "audiences": {"tenant": "acme", "space": "billing"},
            "save": {"namespace": KIM, "key": "a", "json": "{}", "if_version": 0},
            **{name: {} for name in ("tenants", "keys", "connections", "metrics", "ticket")},
        }.items():
            refused(partial(client.call, f"devtools.{command}", **arguments))


def test_one_that_ends_during_the_greeting_is_not_taken_for_a_key(site):
    keyring = site.server._keyring
    token = keyring.identify(site.keys.mint(read=[KIM], ttl=60))
    site.clock.advance(61)
    with pytest.raises(Unauthenticated):
        asyncio.run(keyring.seconds_left(token))
