"""Search by vector, and what every kind of search shares."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pytest

from crux import CruxStore, Hit, InvalidInput, LimitExceeded, WrongEmbedder, limits
from crux.testing.clock import ManualClock
from crux.testing.conformance.suite import PATIENCE, Suite, elsewhere, keys, reaches, stays_quiet

EAST = [1.0, 0.0]


def at(degrees: float) -> list[float]:
    return [math.cos(math.radians(degrees)), math.sin(math.radians(degrees))]


def place(store: CruxStore, **angles: float) -> None:
    store.set_many({key: {} for key in angles}, vectors=map(at, angles.values()))


def nearest(store: CruxStore, **options: Any) -> list[str]:
    return keys(store.search(vector=EAST, **options))


@dataclass
class Note:
    stars: int


class TestSearch(Suite):
    def test_a_score_is_the_cosine_whatever_the_lengths(self, store: CruxStore) -> None:
        doc = store.set("same", {"n": 1}, vector=[1e-20, 0])
        store.set("diagonal", {}, vector=(3e30, 3e30))
        store.set("opposite", {}, vector=[-2, 0])
        store.set("unsearchable", {})
        hits = store.search(vector=[5, 0])
        assert [(hit.key, hit.score) for hit in hits] == [
            ("same", 1),
            ("diagonal", 0.707107),
            ("opposite", -1),
        ]
        assert isinstance(hits[0], Hit)
        assert (hits[0].value, hits[0].version) == (doc.value, doc.version)

    def test_an_empty_namespace_has_no_hits(self, store: CruxStore) -> None:
        assert nearest(store) == nearest(store, deep=True) == keys(store.search("word")) == []

    def test_pages_follow_one_order_with_ties_by_key(self, store: CruxStore) -> None:
        place(store, **{f"k{n:02}": 10 * (n % 3) for n in reversed(range(30))})
        whole = nearest(store, limit=30)
        assert whole == [f"k{n:02}" for step in range(3) for n in range(step, 30, 3)]
        assert [k for n in range(0, 40, 4) for k in nearest(store, limit=4, offset=n)] == whole

    def test_a_threshold_of_zero_is_a_threshold(self, store: CruxStore) -> None:
        place(store, near=10, side=90, far=120)
        assert nearest(store, threshold=0) == ["near", "side"]
        assert nearest(store, threshold=0.5) == ["near"]

    def test_near_vectors_that_do_not_qualify_crowd_nothing_out(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        ours, crowd = store.namespace("ours"), [f"n{n}" for n in range(500)]
        place(store.namespace("theirs"), **dict.fromkeys(crowd, 0))
        ours.set_many({f"old/{k}": {"ok": True} for k in crowd}, vectors=[EAST] * 500, ttl=1)
        ours.set_many({k: {"ok": False} for k in crowd}, vectors=[EAST] * 500)
        ours.set_many({k: {"ok": True} for k in "abc"}, vectors=map(at, (150, 160, 170)))
        assert len(nearest(ours, filter={"ok": True}, limit=3)) == 3
        clock.advance(1)
        assert nearest(ours, filter={"ok": True}, limit=3) == ["a", "b", "c"]

    def test_filters_and_prefixes_are_those_of_list(self, store: CruxStore) -> None:
        values: list[Any] = [3, 20, 100, "many", True, None]
        store.set_many({f"k/{n}": {"n": v} for n, v in enumerate(values)}, vectors=[EAST] * 6)
        store.set("1other", {}, vector=EAST)
        filters: list[dict[str, Any]] = [
            {"n": {"$gt": 15}},
            {"n": {"$in": []}},
            {"n": None},
            {"n": {"$ne": 1}},
            {"$or": [{"n": {"$contains": "an"}}, {"n": {"$exists": False}}]},
        ]
        for filter in filters:
            assert nearest(store, filter=filter) == keys(store.list(filter=filter))
        assert nearest(store, prefix="k/", filter={"n": None}) == ["k/5"]
        assert nearest(store, prefix="1") == ["1other"]

    def test_every_change_shows_in_the_next_search(self, store: CruxStore) -> None:
        place(store, a=0, b=10, c=20, d=30)
        assert nearest(store, filter={"hidden": None}) == ["a", "b", "c", "d"]
        store.delete("a")
        store.set("b", {})
        store.set("c", {}, vector=at(90))
        store.patch("d", {"hidden": True})
        place(store, e=40)
        assert nearest(store) == ["d", "e", "c"]
        assert nearest(store, filter={"hidden": None}) == ["e", "c"]
        store.clear()
        assert nearest(store) == []

    def test_a_patch_keeps_what_it_does_not_name(self, store: CruxStore) -> None:
        store.set("a", {}, text="apple", vector=EAST)
        store.patch("a", {"n": 1})
        store.patch("a", {}, text="pear")
        assert (nearest(store), keys(store.search("pear apple"))) == (["a"], ["a"])
        store.patch("a", {}, vector=at(60))
        assert store.search(vector=EAST)[0].score == 0.5
        assert (keys(store.search("pear")), keys(store.search("apple"))) == (["a"], [])
        store.patch("a", {}, text="")
        assert (nearest(store), store.search("pear")) == (["a"], [])

    def test_a_new_ttl_counts_for_search_too(self, store: CruxStore, clock: ManualClock) -> None:
        store.set_many({key: {} for key in "abcd"}, vectors=[EAST] * 4, ttl=10)
        assert len(nearest(store)) == 4
        store.touch("a", None)
        store.patch("b", {}, ttl=100)
        store.touch("c", 1)
        clock.advance(1)
        assert nearest(store) == ["a", "b", "d"]
        clock.advance(9)
        assert nearest(store) == ["a", "b"]
        store.set_if_absent("d", {})  # over the expired one, whose vector must not come back
        assert nearest(store) == ["a", "b"]

    def test_a_document_with_several_vectors_is_one_hit(self, store: CruxStore) -> None:
        store.set("many", {}, vector=[at(90), *[at(1)] * 20, at(0)])
        place(store, one=60)
        many, one = store.search(vector=EAST, limit=2, explain=True)
        assert (many.key, many.score, one.key) == ("many", 1, "one")
        assert many.explanation and (many.explanation.cosine, many.explanation.vector) == (1, 21)

    def test_a_search_covers_a_namespace_a_subtree_or_a_set(self, store: CruxStore) -> None:
        for angle, name in enumerate(["kim", "kimberly", "KIM", "%"]):
            place(store.namespace(name), **{name: angle})
        place(store.namespace("kim", "notes"), note=10)
        place(store.namespace("kim").block("facts"), fact=20)
        kim = store.namespace("kim")
        assert nearest(kim) == ["kim"]
        assert [hit.namespace for hit in kim.search(vector=EAST, deep=True)] == [(), ("notes",)]
        assert nearest(kim, deep=True, blocks=True) == ["kim", "note", "fact"]
        assert nearest(store, namespaces=[("%",), ("kim",), ("%",)]) == ["kim", "%"]
        assert nearest(store, namespaces=[("kim",), ("kim", "notes")], deep=True) == ["kim", "note"]
        assert nearest(store, namespaces=[]) == []

    def test_a_typed_view_gives_typed_hits(self, store: CruxStore) -> None:
        notes = store.typed(Note)
        notes.set("a", Note(1), text="apple", vector=EAST)
        notes.patch("a", {"stars": "2"}, text="pear")
        assert [(hit.value, hit.score) for hit in notes.search(vector=EAST)] == [(Note(2), 1)]
        assert keys(notes.search("pear")) == ["a"]

    def test_a_transaction_searches_its_own_writes(self, store: CruxStore) -> None:
        place(store, a=10, b=20, c=30)
        assert nearest(store) == ["a", "b", "c"]

        def fails(tx: CruxStore) -> None:
            place(tx, undone=0, c=1)
            raise ValueError

        def change(tx: CruxStore) -> tuple[list[str], list[str]]:
            place(tx, new=0)
            place(tx.namespace("below"), low=5)
            tx.delete("a")
            tx.patch("b", {"marked": True})
            with suppress(ValueError):
                tx.mutate(fails)
            return nearest(tx, deep=True), nearest(tx, filter={"marked": True})

        assert store.mutate(change) == (["new", "low", "b", "c"], ["b"])
        assert nearest(store, deep=True) == ["new", "low", "b", "c"]

    def test_a_snapshot_keeps_its_hits_while_others_move_on(self, direct: CruxStore) -> None:
        place(direct, a=10, b=20)

        def rival() -> list[str]:
            direct.delete("a")
            place(direct, b=90, c=0)
            return nearest(direct)

        def look(tx: CruxStore) -> Any:
            return tx.search(vector=EAST), elsewhere(rival), tx.search(vector=EAST)

        before, theirs, after = direct.query(look)
        assert (keys(before), theirs, after) == (["a", "b"], ["c", "b"], before)

    def test_a_transaction_runs_again_if_a_nearer_one_arrives(self, direct: CruxStore) -> None:
        seen = []

        def add_unless_there(tx: CruxStore) -> None:
            seen.append(found := nearest(tx, threshold=0.9))
            if len(seen) == 1:
                elsewhere(lambda: place(direct, first=0))
            if not found:
                place(tx, second=0)

        direct.mutate(add_unless_there)
        assert (seen, nearest(direct)) == ([[], ["first"]], ["first"])

    def test_a_live_search_follows_writes_and_expiry(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        ours = store.namespace("ours")
        place(ours, a=20, b=30)
        with ours.watch(lambda tx: nearest(tx, limit=2)) as live:
            assert live.next(PATIENCE) == ["a", "b"]
            place(store.namespace("theirs"), x=0)
            place(ours, far=100)
            stays_quiet(live)
            ours.set("brief", {}, vector=EAST, ttl=5)
            reaches(live, ["brief", "a"])
            clock.advance(5)
            reaches(live, ["a", "b"])
            ours.erase()
            reaches(live, [])

    @pytest.mark.parametrize(
        "vector",
        [
            [0, 0],
            [math.nan, 1],
            [math.inf, 1],
            [],
            [[]],
            "ab",
            ["1", "0"],
            [None, 1],
            [[1], [1, 0]],
            {"x": 1},
            1,
        ],
    )
    def test_a_bad_vector_is_refused(self, direct: CruxStore, vector: Any) -> None:
        with pytest.raises(InvalidInput, match="vector"):
            direct.set_many({"good": {}, "bad": {}}, vectors=[EAST, vector])
        with pytest.raises(InvalidInput, match="vector"):
            direct.search(vector=vector)
        assert direct.count() == 0

    def test_a_namespace_keeps_to_one_dimension_while_it_has_vectors(
        self, store: CruxStore
    ) -> None:
        with pytest.raises(WrongEmbedder):
            store.set_many({"a": {}, "b": {}}, vectors=[EAST, [1, 0, 0]])
        place(store, a=0)
        with pytest.raises(WrongEmbedder, match=r"2 dimensions.*3 dimensions"):
            store.set("b", {}, vector=[1, 0, 0])
        with pytest.raises(WrongEmbedder, match=r"2 dimensions.*3 dimensions"):
            store.search(vector=[1, 0, 0])
        store.namespace("other").set("b", {}, vector=[1, 0, 0])
        store.delete("a")
        store.set("b", {}, vector=[1, 0, 0])
        assert keys(store.search(vector=[1, 1, 0])) == ["b"]

    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            ({}, "needs a text"),
            ({"text": EAST}, "vector="),
            ({"text": "a", "limit": 0}, "limit"),
            ({"text": "a", "offset": -1}, "offset"),
            ({"text": "a", "threshold": math.nan}, "threshold"),
            ({"text": "a", "mode": "fuzzy"}, "mode"),
            ({"text": "a", "mode": "vector"}, "embedder"),
            ({"text": "a", "keyword_weight": 2}, "keyword_weight"),
            ({"text": "a", "language": "klingon"}, "stemmer"),
            ({"text": "a", "namespaces": ["kim"]}, "paths"),
            ({"text": "a", "filter": {"n": {"$gtt": 1}}}, "unknown"),
            ({"text": "\ud800"}, "surrogate"),
            ({"vector": [EAST, EAST]}, "one vector"),
            ({"vector": EAST, "mode": "keyword"}, "needs a text"),
        ],
    )
    def test_a_bad_argument_is_named(
        self, direct: CruxStore, options: dict[str, Any], cause: str
    ) -> None:
        with pytest.raises(InvalidInput, match=cause):
            direct.search(**options)

    def test_limits(self, direct: CruxStore) -> None:
        direct.set("a", {}, vector=[1] * limits.DIMENSIONS)
        refusals: list[Callable[[], object]] = [
            lambda: direct.set("b", {}, vector=[1] * (limits.DIMENSIONS + 1)),
            lambda: direct.set("b", {}, text="x" * limits.DOCUMENT_BYTES),
            lambda: direct.search("x" * (limits.QUERY_CHARACTERS + 1)),
            lambda: direct.search("x", offset=limits.PAGE),
        ]
        for refused in refusals:
            with pytest.raises(LimitExceeded):
                refused()

    def test_texts_and_vectors_of_a_batch_must_fit_its_values(self, direct: CruxStore) -> None:
        with pytest.raises(InvalidInput, match="2 values but 1 texts"):
            direct.set_many({"a": {}, "b": {}}, texts=["one"])
        with pytest.raises(InvalidInput, match="'c'"):
            direct.set_many({"a": {}}, vectors={"c": EAST})
        direct.set_many_if_absent({"a": {}, "b": {}}, vectors={"b": EAST})
        assert nearest(direct) == ["b"]
