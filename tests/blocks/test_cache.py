import json
from dataclasses import dataclass
from datetime import timedelta

import msgspec
import pytest

import crux
from crux.blocks import SemanticCache
from crux.testing import WordEmbedder
from tests.conftest import KEY

ASKED, REWORDED = "How do I reset my password?", "How can I reset my password?"


def blind(texts):
    return [[1.0, 0.0]] * len(texts)


def shared_cache(store, **options):
    return SemanticCache(store, **{"shared": True, "embed": blind, **options})


def test_the_same_prompt_and_a_rewording_hit(store, drive):
    cache = drive(shared_cache(store, ttl=timedelta(minutes=1)))
    assert cache.get(ASKED) is None
    assert cache.put(ASKED, {"steps": ["open settings"]}, tags=["faq"])
    same, similar = cache.get(ASKED), cache.get(REWORDED)
    assert (same.answer, same.exact, same.score) == ({"steps": ["open settings"]}, True, 1)
    assert (similar.answer, similar.exact, similar.prompt) == (same.answer, False, ASKED)
    assert same.expires_at == same.created_at + timedelta(minutes=1)
    stats = cache.stats()
    assert (stats.size, stats.exact_hits, stats.similar_hits, stats.misses) == (1, 1, 1, 1)
    assert stats.hit_rate == pytest.approx(2 / 3)
    [entry] = cache.entries()
    assert (entry.prompt, entry.tags, entry.hits) == (ASKED, ["faq"], 2)
    for result in same, stats, entry:
        assert msgspec.json.decode(msgspec.json.encode(result), type=type(result)) == result
    assert cache.invalidate(REWORDED) == 1
    assert cache.get(ASKED) is None


def test_only_a_possible_rewording_is_embedded(local):
    embedder = WordEmbedder()
    SemanticCache(local, shared=True, embed=embedder).put(ASKED, "a")
    cache = SemanticCache(local, shared=True, embed=embedder, threshold=0)
    embedder.calls.clear()
    assert cache.get(ASKED).exact
    assert cache.get("How do I close my account?") is None
    assert embedder.calls == []
    assert 0 < cache.get(REWORDED).score < 1
    assert [REWORDED] in embedder.calls


def test_no_user_can_tell_from_the_embedder_what_another_asked(local):
    embedder = WordEmbedder()
    cache = SemanticCache(local, embed=embedder)
    for user in "kim", "kim", "mei":
        cache.put(ASKED, "a", user=user)
    assert embedder.calls.count([ASKED]) == 2


def test_the_embedder_must_agree(local):
    def unrelated(texts):
        return [[1, 0] if text == ASKED else [0, 1] for text in texts]

    shared_cache(local, embed=unrelated).put(ASKED, "a")
    assert shared_cache(local, embed=unrelated).get(REWORDED) is None
    assert shared_cache(local, embed=unrelated, threshold=0).get(REWORDED).score == 0


@pytest.mark.parametrize("guard", [True, False])
def test_with_no_embedder_the_same_prompt_still_hits(store, guard):
    cache = SemanticCache(store, shared=True, guard=guard)
    cache.put(ASKED, None)
    assert cache.get(ASKED).answer is None
    assert cache.get(REWORDED) is None
    assert cache.invalidate(ASKED) == 1


def test_a_servers_embedder_serves_its_clients(open_store):
    cache = SemanticCache(open_store(embed=blind), shared=True)
    cache.put(ASKED, "a")
    assert cache.get(REWORDED).answer == "a"


def test_its_vectors_are_apart_from_the_stores(open_store):
    store = open_store(embed=blind)
    store.set("note", {}, text=ASKED)
    cache = SemanticCache(store, shared=True, guard=False)
    assert cache.get(REWORDED) is None
    cache.put(ASKED, "a")
    assert [hit.key for hit in store.search(ASKED, deep=True)] == ["note"]
    assert SemanticCache(store, shared=True, id="other").get(ASKED) is None


SCOPES = [
    {},
    *({"user": user} for user in ("kim", "kimberly", "k_m", "KIM", "%")),
    *({"model": model} for model in ("a", "b", "a:b")),
    *({"system": system} for system in ("", "a", "x" * 9000 + "a", "x" * 9000 + "b")),
    {"model": "a", "system": "b"},
    *({"params": {"t": t}} for t in (0, 1, True, "1", None)),
    *({"version": version} for version in (0, 1, "1")),
]


@pytest.mark.parametrize("guard", [True, False])
def test_scopes_are_apart(store, guard):
    cache = shared_cache(store, guard=guard)
    for number, scope in enumerate(SCOPES):
        assert cache.get(REWORDED, **scope) is None
        cache.put(ASKED, number, **scope)
    for prompt in ASKED, REWORDED:
        assert [cache.get(prompt, **scope).answer for scope in SCOPES] == [*range(len(SCOPES))]


def test_a_call_adds_to_the_caches_own_scope(local):
    kims = SemanticCache(local, user="kim", model="m", params={"a": 1})
    kims.put(ASKED, "x", params={"b": 2})
    anyones = SemanticCache(local)
    anyones.put(ASKED, "y", user="mei")
    assert anyones.get(ASKED, user="kim", model="m", params={"b": 2, "a": 1}).answer == "x"
    with pytest.raises(crux.InvalidInput, match="made for 'kim'"):
        kims.get(ASKED, user="mei")
    with pytest.raises(crux.InvalidInput, match="made for 'kim'"):
        kims.erase_user("mei")
    assert kims.clear() == 1
    assert anyones.get(ASKED, user="mei").answer == "y"


def test_a_user_is_required(local):
    cache = SemanticCache(local)
    calls = [cache.get, cache.invalidate, cache.context, lambda prompt: cache.put(prompt, 1)]
    calls += [lambda prompt: cache.get_or_compute(prompt, list), lambda _: cache.tools()]
    for call in [*calls, lambda _: cache.entries()]:
        with pytest.raises(crux.InvalidInput, match="pass user="):
            call(ASKED)


def test_a_popular_entry_expires_on_time(store, clock):
    cache = shared_cache(store, ttl=60)
    cache.put(ASKED, "a")
    cache.put("other", "b", ttl=61)
    for _ in range(3):
        clock.advance(19.999)
        assert cache.get(ASKED) and cache.get(REWORDED)
        store.flush()
    assert cache.get(ASKED)
    clock.advance(0.003)
    store.flush()  # a count that arrives late
    assert cache.get(ASKED) is cache.get(REWORDED) is None
    stats = cache.stats()
    assert (stats.size, stats.expired, stats.hits) == (1, 1, 7)


@pytest.mark.parametrize("guard", [True, False])
def test_an_empty_prompt_never_matches(local, guard):
    cache = shared_cache(local, guard=guard)
    cache.put("?", "a")
    for empty in "", " \n":
        with pytest.raises(crux.InvalidInput, match="prompt"):
            cache.put(empty, "b")
        assert cache.get_or_compute(empty, lambda: "c") == "c"
        assert cache.get(empty) is None


@pytest.mark.parametrize(
    ("mode", "reads", "writes"),
    [("read-write", 1, 1), ("read-only", 1, 0), ("write-only", 0, 1), ("off", 0, 0)],
)
def test_modes(local, mode, reads, writes):
    plain, cache = shared_cache(local), shared_cache(local, mode=mode)
    plain.put(ASKED, "old")
    assert bool(cache.get(ASKED)) == reads
    assert cache.get_or_compute(ASKED, lambda: "new") == ("old" if reads else "new")
    assert plain.get(ASKED).answer == ("new" if mode == "write-only" else "old")
    assert cache.put("put", 1) == writes == bool(plain.get("put"))
    assert cache.get_or_compute("computed", lambda: 2) == 2
    assert bool(plain.get("computed")) == writes
    assert cache.invalidate(ASKED) == 1


def test_a_verifier_has_the_last_word_on_a_rewording(local):
    seen = []

    async def verify(prompt, hit):
        seen.append((prompt, hit.prompt))
        return hit.answer == "sound"

    cache = shared_cache(local, verify=verify)
    cache.put(ASKED, "unsound")
    assert cache.get(ASKED) and not seen
    assert cache.get(REWORDED) is None
    assert seen == [(REWORDED, ASKED)]
    cache.put("How to reset my password", "sound")
    assert cache.get(REWORDED).answer == "sound"
    with pytest.raises(crux.InvalidInput, match="True or False"):
        shared_cache(local, verify=lambda *_: "no").get(REWORDED)
    assert shared_cache(local, verify=lambda *_: cache.invalidate(ASKED) >= 0).get(REWORDED) is None


def test_a_failing_embedder_stores_nothing(store):
    def broken(texts):
        raise OSError("down")

    with pytest.raises(crux.EmbedderFailed):
        shared_cache(store, embed=broken).put(ASKED, "a")
    assert store.count(deep=True, blocks=True) == 0


def test_it_is_part_of_a_transaction(store):
    cache = shared_cache(store)

    def put_and_fail(tx):
        cache.within(tx).put(ASKED, "a")
        assert shared_cache(tx).get(REWORDED).answer == "a"
        assert cache.within(tx).stats().size == 1
        cache.within(tx).get_or_compute("other", list)

    with pytest.raises(crux.UsageError, match="get_or_compute cannot be in a transaction"):
        store.mutate(put_and_fail)
    assert cache.stats().size == cache.stats().hits == 0


def test_live_views_follow_puts_and_expiry(store, clock):
    cache = shared_cache(store, ttl=0.05)
    with cache.watch() as stats, cache.watch(lambda c: bool(c.get(REWORDED))) as known:
        assert (stats.next(5).size, known.next(5)) == (0, False)
        cache.put(ASKED, "a")
        assert (stats.next(5).size, known.next(5)) == (1, True)
        clock.advance(1)
        assert (stats.next(5).size, known.next(5)) == (0, False)
    assert cache.stats().hits == cache.stats().misses == 0


def test_a_read_only_key_can_look_up(local):
    shared_cache(local).put(ASKED, "a")
    _, secret = crux.Keys(local).create("reader", namespaces=[()], read_only=True)
    running = crux.Server(local, admin_key=KEY).start(port=0)
    try:
        with crux.open(running.url, key=secret) as remote:
            cache = shared_cache(remote, mode="read-only")
            assert cache.get(REWORDED).answer == cache.get_or_compute(ASKED, list) == "a"
            assert cache.stats().size == 1
    finally:
        running.stop()


def test_context_and_tools(local):
    cache = SemanticCache(local, user="kim", embed=blind)
    assert [tool.name for tool in cache.tools()] == ["cache_lookup", "cache_store"]
    look, keep, forget = cache.tools(destroy=True)
    assert "user" not in json.dumps([look.schema, keep.schema, forget.schema])
    assert look.call({"question": ASKED}) == {"found": False}
    assert keep.call({"question": ASKED, "answer": "在设置里"}) == {"stored": True}
    assert look.call({"question": REWORDED}) == {"found": True, "answer": "在设置里"}
    assert "在设置里" in cache.context(REWORDED).text
    assert cache.context().text == SemanticCache(local, user="mei").context(ASKED).text == ""
    assert forget.call({"question": ASKED}) == {"removed": 1}


@pytest.mark.parametrize(
    "options",
    [
        *({"ttl": 0}, {"max_entries": 0}, {"threshold": 2}, {"mode": "on"}, {"shared": "no"}),
        *({"user": ""}, {"version": 1.5}, {"params": {"t": float("nan")}}, {"verify": True}),
        *({"lease": 0}, {"system": 1}),
    ],
    ids=str,
)
def test_a_bad_option_is_named(local, options):
    with pytest.raises(crux.InvalidInput, match=next(iter(options))):
        SemanticCache(local, **options)


def test_bad_input_changes_nothing(local):
    @dataclass
    class Reply:
        text: str

    cache = shared_cache(local)
    cache.put(ASKED, Reply("a"))
    for bad in {"ttl": 0}, {"tags": "x"}, {"user": ""}, {"answer": b"x"}, {"prompt": "\ud800"}:
        with pytest.raises(crux.InvalidInput):
            cache.put(**{"prompt": ASKED, "answer": "b", **bad})
    with pytest.raises(crux.InvalidInput, match="of a chat"):
        cache.get([{"role": "user", "content": ASKED}])
    with pytest.raises(crux.InvalidInput, match="limit"):
        cache.entries(limit=0)
    assert cache.get(ASKED).answer == {"text": "a"}
    assert cache.put("a\0b", 1) and cache.get("a\0b")
