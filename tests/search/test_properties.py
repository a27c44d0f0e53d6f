"""Search against brute force, over random writes, expiries, snapshots and memory budgets."""

import math
import random
from collections import Counter

import numpy as np
import pytest

import crux
from crux import limits
from crux.store import session_of
from crux.testing.conformance.suite import elsewhere
from tests.store import oracle

WORDS = ["cat", "dog", "bird", "fish", "mous", "hors", "owl", "fox"]  # each is its own stem
PATHS = [(), ("a",), ("a", "b"), ("c",)]
VALUES = [
    0,
    1,
    1.0,
    2.5,
    True,
    None,
    "x",
    "xy",
    ["x", 1],
    "2030-01-01T10:00+02:00",
    "2030-01-01T08:00Z",
]


class Model:
    """Documents by (path, key), each with its value, words, vectors and deadline."""

    def __init__(self, clock, docs=()):
        self.clock = clock
        self.docs = dict(docs)

    def live(self):
        return {at: doc for at, doc in self.docs.items() if doc["due"] > self.clock.now}

    def write(self, store, rng, several):
        path, key = at = rng.choice(PATHS), f"k{rng.randrange(25)}"
        handle, old = store.namespace(*path), self.live().get(at)
        ttl = rng.choice([None, None, 1, 3])
        due = self.clock.now + (ttl or math.inf)
        value = {field: rng.choice(VALUES) for field in "fg" if rng.random() < 0.8}
        words = rng.choices(WORDS, k=rng.randint(1, 6)) if rng.random() < 0.8 else None
        vectors = [vector(rng) for _ in range(rng.randint(1, several))]
        vectors = None if several > 1 and rng.random() < 0.2 else vectors
        card = {"text": words and " ".join(words), "vector": vectors}
        match rng.choice(["set"] * 5 + ["patch", "patch", "touch", "delete", "delete"]):
            case "set":
                handle.set(key, value, ttl=ttl, **card)
                self.docs[at] = {"value": value, "words": words, "vectors": vectors, "due": due}
            case "patch" if old:
                handle.patch(key, value, **card)
                named = {"words": words or old["words"], "vectors": vectors or old["vectors"]}
                self.docs[at] = old | named | {"value": old["value"] | value}
            case "touch" if old:
                handle.touch(key, ttl)
                self.docs[at] = old | {"due": due}
            case "delete":
                handle.delete(key)
                self.docs.pop(at, None)

    def scores(self, text, vector, filter, prefix, namespaces, deep, keyword_weight):
        searched = {
            (path, key): doc
            for (path, key), doc in self.live().items()
            if any((path[: len(root)] if deep else path) == root for root in namespaces)
        }
        texts = [doc["words"] for doc in searched.values() if doc["words"]]
        holders = Counter(word for words in texts for word in set(words))
        rarity = {
            word: math.log(1 + (len(texts) - holders[word] + 0.5) / (holders[word] + 0.5))
            for word in (text or "").split()
        }
        scores = {}
        for at, doc in searched.items():
            if not (at[1].startswith(prefix) and oracle.matches(doc["value"], filter or {})):
                continue
            bm25, words = 0, doc["words"] or []
            for word in rarity.keys() & words:
                length = len(words) * len(texts) / sum(map(len, texts))
                count = words.count(word)
                bm25 += rarity[word] * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * length))
            cosines = [cosine(vector, each) for each in doc["vectors"] or ()] if vector else []
            if text and vector and (bm25 or cosines):
                strength = math.tanh(bm25 / sum(rarity.values()))
                scores[at] = keyword_weight * strength + (1 - keyword_weight) * max(cosines or [0])
            elif bm25 or cosines:
                scores[at] = bm25 or max(cosines)
        return scores

    def check(self, store, rng):
        kind = rng.randrange(3)
        query = {
            "text": " ".join(rng.sample(WORDS, rng.randint(1, 3))) if kind else None,
            "vector": vector(rng) if kind != 1 else None,
            "filter": some_filter(rng) if rng.random() < 0.6 else None,
            "prefix": rng.choice(["", "", "k1"]),
            "namespaces": rng.sample(PATHS, rng.randint(1, 2)),
            "deep": rng.random() < 0.4,
            "keyword_weight": rng.choice([0.2, 0.5, 0.9]),
        }
        limit, offset = rng.choice([1, 3, 50]), rng.choice([0, 0, 2])
        scores = self.scores(**query)
        hits = store.search(**query, limit=limit, offset=offset)
        expected = sorted(scores.values(), reverse=True)[offset : offset + limit]
        assert [hit.score for hit in hits] == pytest.approx(expected, abs=2e-6), query
        assert len({(hit.namespace, hit.key) for hit in hits}) == len(hits)
        for hit in hits:
            assert hit.score == pytest.approx(scores[hit.namespace, hit.key], abs=2e-6)
            assert hit.value == self.docs[hit.namespace, hit.key]["value"]


def vector(rng):
    return [rng.choice([-1, 1, 2]) for _ in range(4)]  # few enough for many ties


def cosine(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


def some_filter(rng, depth=2):
    if depth and rng.random() < 0.4:
        parts = [some_filter(rng, depth - 1) for _ in range(2)]
        return rng.choice([{"$and": parts}, {"$or": parts}, {"$not": parts[0]}])
    operator, operand = rng.choice(
        [
            *((op, rng.choice(VALUES)) for op in ("$eq", "$ne", "$contains")),
            *((op, rng.sample(VALUES, 3)) for op in ("$in", "$nin")),
            *((op, rng.choice([1, "x", VALUES[-1]])) for op in ("$gt", "$lte")),
            ("$prefix", rng.choice(["", "x", "2030-01-01T1"])),
            ("$exists", rng.random() < 0.5),
        ]
    )
    return {rng.choice("fg"): {operator: operand}}


@pytest.mark.parametrize("memory", [limits.SEARCH_MEMORY, 20_000, 1])
@pytest.mark.parametrize("several", [1, 3])
def test_any_search_equals_brute_force(open_store, clock, memory, several):
    store = open_store(clock=clock, search_memory=memory)
    rng, model = random.Random(memory + several), Model(clock)

    def in_a_transaction(tx):
        for _ in range(4):
            model.write(tx, rng, several)
            model.check(tx, rng)

    for step in range(400):
        for _ in range(rng.choice([0, 1, 1, 8])):
            model.write(store, rng, several)
        model.check(store, rng)
        if step % 10 == 0:
            store.mutate(in_a_transaction)
        if step % 25 == 0:
            clock.advance(1)
        if step % 70 == 0:
            store.sweep()


@pytest.mark.parametrize("seed", range(3))
def test_an_old_snapshot_equals_brute_force_while_the_index_moves_on(open_store, path, clock, seed):
    store, rng, model = open_store(clock=clock), random.Random(seed), Model(clock)

    def move_on():
        for _ in range(5):
            model.write(store, rng, 2)
            model.check(store, rng)
        if rng.random() < 0.15:
            # On a file, an erase would wait for the snapshot.
            (store.namespace("c").erase if in_memory else store.namespace("c").clear)()
            model.docs = {at: doc for at, doc in model.docs.items() if at[0] != ("c",)}

    def look_back(tx):
        then = Model(clock, model.docs)
        for _ in range(4):
            then.check(tx, rng)
            elsewhere(move_on)

    in_memory = not path.exists()
    for _ in range(15):
        store.query(look_back)


def data(kind, rng, count, dimension):
    noise = rng.standard_normal((count, dimension), np.float32)
    centres = rng.standard_normal((40, dimension), np.float32)[rng.integers(40, size=count)]
    match kind:
        case "uniform":
            return noise
        case "clustered":
            return centres + 0.5 * noise
        case "near-duplicate":
            return centres + 0.02 * noise
        case "one-sided":
            return 30 + centres + noise
    return np.abs(centres) * (np.abs(centres + 0.3 * noise) > 1.8) + 1e-3  # sparse


@pytest.mark.parametrize("kind", ["uniform", "clustered", "near-duplicate", "one-sided", "sparse"])
@pytest.mark.parametrize("dimension", [128, 1536])
def test_a_large_namespace_keeps_its_recall_and_exact_scores(monkeypatch, kind, dimension):
    monkeypatch.setattr(limits, "EXACT_VECTORS", 1000)
    vectors = data(kind, np.random.default_rng(0), 4060, dimension).astype(float)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    queries, vectors = vectors[:60], vectors[60:]

    def write(start, end):
        values = {str(n): {"odd": n % 2} for n in range(start, end)}
        store.set_many(values, vectors=vectors[start:end])

    with crux.open() as store:
        write(0, 3500)
        for query in queries[:2]:  # the first only scans
            store.search(vector=query)
        write(3400, 4000)  # into the sketch that those searches made
        store.delete_many(map(str, range(100)))
        assert store.search(vector=queries[0])
        [entry] = session_of(store).searcher.cache._entries.values()
        assert entry.index.matrices[dimension]._sketch
        found = 0
        for number, query in enumerate(queries):
            cosines = np.where(np.arange(4000) < 100, -2, vectors @ query)
            if odd := number % 2:
                cosines[::2] = -2
            hits = store.search(vector=query, filter={"odd": 1} if odd else None)
            exact = [cosines[int(hit.key)] for hit in hits]
            assert [hit.score for hit in hits] == pytest.approx(exact, abs=2e-6)
            found += sum(each >= np.sort(cosines)[-10] - 2e-6 for each in exact)
        assert found >= 0.99 * 10 * len(queries)
