"""Texts become vectors: by the store's embedder, which is a server's, or by a handle's own."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from crux import CruxStore, Embedder, EmbedderFailed, InvalidInput, UsageError, WrongEmbedder
from crux.testing.clock import ManualClock
from crux.testing.conformance.suite import (
    HISTORY,
    PATIENCE,
    Suite,
    elsewhere,
    keys,
    present,
    reaches,
)
from crux.testing.embedder import WordEmbedder


class Model(WordEmbedder):
    """It knows that a kitten is a cat, which keywords do not, and it fails on demand."""

    def __init__(self, dimension: int = 64, seed: str = "") -> None:
        super().__init__(dimension, seed, {"kitten": "cat", "puppy": "dog"})
        self.poison = "poison"
        self.lifetime = 1_000_000  # calls

    def __call__(self, texts: list[str]) -> list[list[float]]:
        if self.poison in texts or len(self.calls) >= self.lifetime:
            raise OSError("the model is down")
        return super().__call__(texts)

    def take(self) -> list[str]:
        texts, self.calls = [text for call in self.calls for text in call], []
        return texts


def best(store: CruxStore, text: str) -> list[str]:
    return keys(store.search(text, threshold=0.45))


class TestEmbedding(Suite):
    @pytest.fixture
    def model(self) -> Model:
        return Model()

    @pytest.fixture(params=["store's", "handle's"])
    def direct(
        self,
        request: pytest.FixtureRequest,
        open_store: Callable[..., CruxStore],
        clock: ManualClock,
        model: Model,
    ) -> Iterator[CruxStore]:
        embedder = Embedder(model, name="first", window=100)
        own = request.param == "store's"
        with open_store(clock=clock, history=HISTORY, embed=embedder if own else None) as store:
            yield store if own else store.with_embedder(embedder)

    def test_a_text_is_found_by_its_meaning_and_by_its_words(self, store: CruxStore) -> None:
        store.set("cat", {}, text="cat")
        store.set_if_absent("dog", {}, text="dog")
        assert best(store, "kitten") == ["cat"]
        assert store.search("kitten", mode="vector")[0].score == 1
        assert store.search("kitten", mode="keyword") == []
        assert store.search("cat")[0].score > store.search("kitten")[0].score
        store.patch("cat", {}, text="bird")
        assert best(store, "kitten") == []

    def test_calls_are_batched_and_get_the_characters(self, store: CruxStore, model: Model) -> None:
        texts = [f"北京 {n % 100}" for n in range(200)]
        store.set_many({str(n): {} for n in range(200)}, texts=texts)
        assert model.calls == [texts[:64], texts[64:100]]

    def test_unchanged_text_is_not_embedded_again(self, store: CruxStore, model: Model) -> None:
        store.set("a", {}, text=["cat", "dog"])
        fresh = store.with_embedder(Embedder(model, name="first"))  # with nothing in memory
        model.take()
        fresh.set("a", {"n": 1}, text=["cat", "dog"])
        fresh.patch("a", {"n": 2})
        fresh.touch("a", 60)
        assert model.take() == []
        fresh.patch("a", {}, text=["cat", "bird"])
        assert model.take() == ["bird"]
        assert (best(store, "kitten"), best(store, "puppy")) == (["a"], [])

    def test_a_long_text_is_chunked_not_cut(self, store: CruxStore, model: Model) -> None:
        filler = [
            f"Sentence number {n} says nothing much at all, and takes its time." for n in range(40)
        ]
        store.set(
            "long", {}, text=" ".join([*filler, "Cat cat cat cat cat cat cat cat cat cat cat."])
        )
        store.set("short", {}, text="bird")
        assert max(len(text) for text in model.take()) <= 100
        long, _ = store.search("kitten", mode="vector", explain=True)
        assert (long.key, long.score) == ("long", 1)
        assert present(present(long.explanation).passage).startswith("Cat cat")
        assert keys(store.search("x" * 90 + " kitten" * 100, limit=1)) == ["long"]

    def test_an_embedder_that_raises_leaves_nothing_half_stored(self, store: CruxStore) -> None:
        store.set("a", {"n": 1}, text="cat")
        with pytest.raises(EmbedderFailed):
            store.set_many({"a": {"n": 2}, "b": {}}, texts=["dog", "poison"])
        with pytest.raises(EmbedderFailed):
            store.search("poison")
        assert [(doc.key, doc.value) for doc in store.scan()] == [("a", {"n": 1})]
        assert best(store, "kitten") == ["a"]

    @pytest.mark.parametrize("result", [[[0.0, 0.0]], [[1.0], [2.0]], [[float("nan")]], None, "no"])
    def test_an_embedders_bad_result_is_refused(self, direct: CruxStore, result: Any) -> None:
        with pytest.raises(InvalidInput, match="embedder 'broken'"):
            direct.with_embedder(Embedder(lambda _: result, name="broken")).set("a", {}, text="cat")
        assert direct.count() == 0

    def test_an_async_embedder_works_from_both_sides(self, store: CruxStore, model: Model) -> None:
        async def embed(texts: list[str]) -> list[list[float]]:
            await asyncio.sleep(0)
            return model(texts)

        own = store.with_embedder(embed)
        own.set("a", {}, text="cat")
        own.mutate(lambda tx: tx.set("b", {}, text="dog"))
        assert (best(own, "kitten"), best(own, "puppy")) == (["a"], ["b"])

    def test_a_transaction_that_runs_again_keeps_its_embeddings(
        self, direct: CruxStore, model: Model
    ) -> None:
        texts, runs = {str(n): f"word{n}" for n in range(1100)}, []

        def add(tx: CruxStore) -> list[str]:
            runs.append(tx.get("contended"))
            tx.set_many({key: {} for key in texts}, texts=texts)
            if len(runs) == 1:
                elsewhere(lambda: direct.set("contended", {}))
            return keys(tx.search("word7", limit=1))

        assert (direct.mutate(add), len(runs)) == (["7"], 2)
        assert sorted(model.take()) == sorted(texts.values())

    def test_a_live_search_embeds_its_query_once(self, store: CruxStore, model: Model) -> None:
        with store.watch(lambda tx: best(tx, "kitten")) as live:
            assert live.next(PATIENCE) == []
            store.set("a", {}, text="cat")
            reaches(live, ["a"])
            store.set("a", {}, text="dog")
            reaches(live, [])
        assert model.take().count("kitten") == 1

    def test_a_callers_vector_stands_in_for_the_embedders(
        self, store: CruxStore, model: Model
    ) -> None:
        store.set("a", {}, text="bird", vector=model.vector("cat"))
        store.patch("a", {}, text="fish")
        assert model.take() == []
        assert best(store, "kitten") == keys(store.search(vector=model.vector("cat"))) == ["a"]

    @pytest.mark.parametrize("dimension", [64, 32])
    def test_another_embedder_is_refused_by_name_until_it_has_reembedded(
        self, store: CruxStore, dimension: int
    ) -> None:
        store = store.namespace("notes")
        doc = store.set("a", {}, text="cat", ttl=60)
        store.block("facts").set("b", {}, text="dog")
        second = store.with_embedder(Embedder(Model(dimension, "2"), name="second"))
        with pytest.raises(WrongEmbedder, match=r"'first'.*'second'"):
            second.search("kitten")
        with pytest.raises(WrongEmbedder, match=r"'first'.*'second'"):
            second.set("c", {}, text="bird")
        assert keys(second.search("cat", mode="keyword")) == keys(second.list()) == ["a"]
        assert (second.reembed(), second.reembed()) == (2, 0)
        assert (best(second, "kitten"), best(second.block("facts"), "puppy")) == (["a"], ["b"])
        assert second.get("a") == doc
        with pytest.raises(WrongEmbedder):
            store.search("kitten")
        assert (store.reembed(), best(store, "kitten")) == (2, ["a"])

    def test_two_models_behind_one_function_name_are_told_apart(self, direct: CruxStore) -> None:
        direct.with_embedder(Model(seed="1")).set("a", {}, text="cat")
        assert best(direct.with_embedder(Model(seed="1")), "kitten") == ["a"]
        with pytest.raises(WrongEmbedder):
            direct.with_embedder(Model(seed="2")).search("kitten")

    def test_reembedding_resumes_and_tells_its_progress(self, store: CruxStore) -> None:
        store = store.namespace("notes")
        store.set_many({f"{n:03}": {} for n in range(600)}, texts=(f"w{n}" for n in range(600)))
        model = Model(32)
        model.lifetime = 6
        second = store.with_embedder(Embedder(model, name="second"))
        told: list[tuple[int, int]] = []
        with pytest.raises(EmbedderFailed):
            second.reembed(lambda *progress: told.append(progress))
        for either in store, second:
            with pytest.raises(WrongEmbedder):
                either.search("w1")
        model.lifetime = 100
        assert second.reembed(lambda *progress: told.append(progress)) == 344
        assert told == [(256, 600), (256, 344), (344, 344)]
        assert keys(second.search("w400", mode="vector", limit=1)) == ["400"]

    def test_reembedding_passes_over_what_it_cannot_embed_and_names_it(
        self, direct: CruxStore
    ) -> None:
        notes = direct.namespace("notes")
        notes.set_many({f"{n:03}": {} for n in range(300)}, texts=(f"w{n}" for n in range(300)))
        notes.namespace("own").set("vector", {}, vector=Model().vector("cat"))
        notes.namespace("own").set("text", {}, text="dog")
        model = Model(32)
        model.poison = "w7"
        second = notes.with_embedder(Embedder(model, name="second"))
        with pytest.raises(InvalidInput, match=r"299 .* over 2: '007'.*'text'.*64 dimensions"):
            second.reembed()
        assert best(notes.namespace("own"), "kitten") == ["vector"]
        notes.delete("007")
        assert keys(second.search("w299", mode="vector", limit=1)) == ["299"]

    def test_one_name_with_a_new_dimension_is_reembedded(self, direct: CruxStore) -> None:
        direct.namespace("notes").set("a", {}, text="cat")
        smaller = direct.namespace("notes").with_embedder(Embedder(Model(32), name="first"))
        assert (smaller.reembed(), best(smaller, "kitten")) == (1, ["a"])

    def test_reembedding_is_no_part_of_a_transaction(self, direct: CruxStore) -> None:
        with pytest.raises(UsageError):
            direct.mutate(lambda tx: tx.reembed())
