"""Eviction, expiry, invalidation and erasure."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crux
from crux.blocks import SemanticCache
from crux.testing import ManualClock
from tests.blocks.test_cache import ASKED, REWORDED, blind, shared_cache


def test_the_cap_evicts_the_least_recently_used_and_only_when_it_must(store, clock):
    cache = shared_cache(store, max_entries=3)

    def held():
        return "".join(sorted(entry.prompt for entry in cache.entries()))

    for prompt in "abc":
        cache.put(prompt, 1)
    cache.get("a")
    store.flush()
    cache.put("d", 1, ttl=5)
    assert held() == "acd"
    clock.advance(5)
    store.sweep()
    cache.put("e", 1)
    cache.put("e", 2)
    assert held() == "ace"
    stats = cache.stats()
    assert (stats.size, stats.evicted, stats.expired) == (3, 1, 1)
    shared_cache(store, max_entries=1).put("f", 1)
    assert held() == "f"


def test_invalidating_by_condition(store, drive):
    cache = drive(shared_cache(store))
    cache.put("a", 1, tags=["x", "y"])
    cache.put("b", 1, user="kim", tags=["x"])
    cache.put("c", 1, user="kim", model="old", version=0)
    cache.put("d", 1, user="mei", model="old")
    cache.put("e", 1, user="mei", tags=["xy"])
    with pytest.raises(crux.InvalidInput, match="needs a condition"):
        cache.invalidate_all()
    assert cache.invalidate_all(tag="x") == 2
    assert cache.invalidate_all(model="old", version=0) == 1
    assert cache.invalidate_all(user="kim", model="old") == 0
    assert cache.invalidate_all(user="mei") == 2
    assert cache.stats().size == 0
    cache.put("f", 1)
    assert cache.clear() == 1
    assert store.count(deep=True, blocks=True) == 0


def test_more_than_a_page(local, clock):
    cache = SemanticCache(local, shared=True)
    for n in range(1200):
        cache.put(f"q {n}", n, ttl=1 if n % 2 else 100, tags=["t"])
    first = cache.entries(limit=700)
    rest = cache.entries(limit=700, cursor=first.cursor)
    assert (len(first), len(rest), rest.cursor) == (700, 500, None)
    assert first + rest == cache.entries()
    clock.advance(1)
    assert cache.stats().size == cache.invalidate_all(tag="t") == 600
    assert cache.stats().expired == 600


def test_an_erased_user_is_in_no_file(path, clock):
    with crux.open(path, clock=clock, sweep_every=None) as store:
        cache = shared_cache(store)
        for prompt, ttl in ("Where is Zanzibar?", 100), ("Who is Quetzal?", 1):
            cache.put(prompt, "Xylophone", user="Wilhelmina", ttl=ttl, tags=["Jabberwock"])
        cache.put(ASKED, "Kept", user="mei")
        cache.get("Where's Zanzibar?", user="Wilhelmina")
        clock.advance(1)
        assert cache.erase_user("Wilhelmina") == 1
        assert cache.stats().size == 1
        assert cache.get(REWORDED, user="mei").answer == "Kept"
    held = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert b"Kept" in held
    for word in b"Zanzibar", b"Quetzal", b"Xylophone", b"Wilhelmina", b"Jabberwock":
        assert word not in held


_keys = st.tuples(st.sampled_from("abcde"), st.sampled_from(["kim", "mei"]))
_actions = st.sampled_from(["put", "put", "put", "get", "invalidate", "wait", "erase"])


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(_actions, _keys, st.integers(1, 4)), min_size=10, max_size=40))
def test_it_does_what_a_plain_lru_cache_with_expiry_does(steps):
    clock, now, hits, evicted = ManualClock(), 0, 0, 0
    model = {}  # the least recently used first
    with crux.open(":memory:", clock=clock) as store:
        cache = SemanticCache(store, max_entries=3, embed=blind)
        for number, (action, key, seconds) in enumerate(steps):
            prompt, user = f"What is the {key[0] * 4}?", key[1]
            if action == "put":
                cache.put(prompt, number, user=user, ttl=seconds)
                model.pop(key, None)
                model[key] = number, now + seconds
                if len(model) > 3:
                    del model[next(iter(model))]
                    evicted += 1
            elif action == "get":
                hit = cache.get(prompt.lower() if seconds % 2 else prompt, user=user)
                assert (hit and hit.answer) == model.get(key, [None])[0]
                if hit:
                    model[key], hits = model.pop(key), hits + 1
            elif action == "invalidate":
                assert cache.invalidate(prompt, user=user) == bool(model.pop(key, None))
            elif action == "erase":
                cache.erase_user(user)
                model = {key: kept for key, kept in model.items() if key[1] != user}
            else:
                clock.advance(1)
                now += 1
                model = {key: kept for key, kept in model.items() if kept[1] > now}
            stats = cache.stats()
            assert (stats.size, stats.hits, stats.evicted) == (len(model), hits, evicted)
        store.flush()
        assert store.count(deep=True, blocks=True) <= 4 * len(model) + 2  # nothing is left behind
