"""Indexes in memory: other processes, other threads, the budget, erasure and damage."""

import gc
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import apsw
import numpy as np
import pytest

import crux
from crux import limits
from crux.search.sketch import Sketch
from crux.store import session_of
from crux.testing.conformance.suite import keys


def test_a_search_sees_what_another_process_added_and_deleted(spawn, path):
    with crux.open(path) as store:
        store.set_many({"a": {}, "b": {}}, texts=["cat", "cat"], vectors=[[1, 0], [1, 1]])
        with store.watch(lambda tx: keys(tx.search("cat", vector=[1, 0]))) as live:
            assert live.next(30) == ["a", "b"]
            script = """
                changes = [crux.Delete("a"), crux.Set("c", {}, text="cat", vector=[0, 1])]
                crux.open(path).write(changes)
            """
            spawn(script).finish()
            assert keys(store.search(vector=[1, 0])) == keys(store.search("cat")) == ["b", "c"]
            assert live.next(30) == ["b", "c"]


def test_an_index_that_the_log_has_left_behind_is_loaded_again(path, clock):
    with crux.open(path, clock=clock) as reader, crux.open(path, clock=clock, history=1) as writer:
        writer.set("a", {}, text="cat")
        assert keys(reader.search("cat")) == ["a"]
        writer.write([crux.Delete("a"), crux.Set("b", {}, text="cat")])
        clock.advance(100)
        writer.set("other", {})
        writer.sweep()
        assert keys(reader.search("cat")) == ["b"]


def test_searches_on_many_threads_each_see_one_whole_commit(open_store):
    store, done = open_store(), threading.Event()

    def write(turn):  # each commit moves all five to new keys
        old = [crux.Delete(f"{turn - 1}/{n}") for n in range(5)]
        new = [crux.Set(f"{turn}/{n}", {"turn": turn}, text="cat", vector=[1, n]) for n in range(5)]
        store.write(old + new)

    def search(_):
        last = 0
        while not done.is_set():
            hits = store.search("cat", vector=[1, 0], filter={"turn": {"$gte": 0}})
            [turn] = {hit.value["turn"] for hit in hits}
            assert keys(hits) == [f"{turn}/{n}" for n in range(5)] and turn >= last
            last = turn

    write(0)
    with ThreadPoolExecutor(4) as pool:
        searchers = pool.map(search, range(4))
        try:
            for turn in range(1, 150):
                write(turn)
        finally:
            done.set()
        list(searchers)


def test_ten_thousand_namespaces_stay_within_the_budget(path):
    budget, vectors = 5_000_000, np.random.default_rng(0).standard_normal((10_000, 64))
    with crux.open(path, search_memory=budget) as store:

        def fill(tx):
            for n, vector in enumerate(vectors):
                tx.namespace(str(n)).set("a", {"n": n}, text=f"word{n}", vector=vector)

        store.mutate(fill)
        cache = session_of(store).searcher.cache
        for n in range(10_000):
            [hit] = store.namespace(str(n)).search(vector=vectors[n])
            assert (hit.value, hit.score) == ({"n": n}, 1)
            assert 0 < cache.nbytes <= budget
        assert store.search(vector=vectors[77], deep=True)[0].namespace == ("77",)
        assert budget / 2 < cache.nbytes <= budget


def test_rewriting_the_same_documents_keeps_the_index_bounded():
    rng, sizes = np.random.default_rng(0), []
    with crux.open() as store:
        for turn in range(200):
            values = {str(n): {"turn": [turn, n]} for n in range(50)}
            texts = [f"turn{turn} word{n} " * 5 for n in range(50)]
            store.set_many(values, texts=texts, vectors=rng.standard_normal((50, 2, 16)))
            query = {"vector": np.ones(16), "filter": {"turn.0": turn, "turn": {"$ne": None}}}
            assert len(store.search(f"turn{turn}", **query, limit=100)) == 50
            sizes.append(session_of(store).searcher.cache.nbytes)
    assert max(sizes[100:]) < 1.1 * max(sizes[:100])


def test_erase_leaves_neither_text_nor_vector_in_the_files(path):
    vector = np.random.default_rng(0).standard_normal(64)
    stored = (vector / np.linalg.norm(vector)).astype("<f4").tobytes()[:32]

    def traces():  # read by another process: closing the file here would drop the store's locks
        held = subprocess.check_output(["cat", *path.parent.iterdir()])
        return [mark for mark in (b"xyzzy", stored) if mark in held]

    with crux.open(path) as store:
        kim = store.namespace("kim")
        kim.set("a", {}, text="xyzzy " * 2000, vector=vector)
        kim.touch("a", 100)
        assert len(traces()) == 2 and kim.search("xyzzy")
        kim.erase()
        assert traces() == [] and kim.search("xyzzy") == []


@pytest.mark.parametrize(
    "damage",
    ["vectors = x'0102'", "texts = x'c1'", "shelf = x'0001' || 'x:y'", "address = x'00017a'"],
)
def test_a_damaged_card_is_named_as_corrupt_and_can_be_replaced(path, damage):
    with crux.open(path) as store:
        store.set("a", {}, text="cat", vector=[1, 0])
    connection = apsw.Connection(str(path))
    column, _, value = damage.partition(" = ")
    connection.execute(f"UPDATE cards SET {column} = CAST({value} AS BLOB)")
    connection.close()
    with crux.open(path) as store:
        with pytest.raises(crux.Corrupt):
            store.search("cat", vector=[1, 0])
        store.delete("a")
        store.set("a", {}, text="cat", vector=[1, 0])
        assert keys(store.search("cat", vector=[1, 0])) == ["a"]


def test_an_index_keeps_no_large_filter_alive():
    with crux.open() as store:
        store.set("a", {"n": 1}, vector=[1])
        assert store.search(vector=[1], filter={"n": {"$in": list(range(2000))}})
        [entry] = session_of(store).searcher.cache._entries.values()
        gc.collect()
        assert not entry.index.columns["n"]._verdicts


def test_a_namespace_that_has_shrunk_below_the_limit_is_searched_exactly_again(monkeypatch):
    monkeypatch.setattr(limits, "EXACT_VECTORS", 100)
    vectors = np.random.default_rng(0).standard_normal((200, 128))
    with crux.open() as store:
        store.set_many({str(n): {} for n in range(200)}, vectors=vectors)
        for _ in range(2):
            store.search(vector=vectors[0])
        store.delete_many(map(str, range(100, 200)))
        monkeypatch.delattr(Sketch, "distances")
        assert store.search(vector=vectors[0])[0].key == "0"
