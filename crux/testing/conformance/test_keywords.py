"""Keyword search, and its fusion with vectors."""

import math

import pytest

from crux import CruxStore
from crux.testing.clock import ManualClock
from crux.testing.conformance.suite import Suite, keys, present


def write(store: CruxStore, **texts: str) -> None:
    store.set_many({key: {} for key in texts}, texts=texts)


class TestKeywords(Suite):
    def test_the_score_is_bm25(self, store: CruxStore) -> None:
        write(store, a="cat cat dog", b="cat bird fish mouse horse", c="dog")
        rarity = math.log(1 + 1.5 / 2.5)
        a, b = (
            rarity * n * 2.2 / (n + 1.2 * (0.25 + 0.75 * size / 3)) for n, size in [(2, 3), (1, 5)]
        )
        scores = [(hit.key, hit.score) for hit in store.search("cat")]
        assert scores == [("a", round(a, 6)), ("b", round(b, 6))]

    @pytest.mark.parametrize(
        ("text", "query", "other"),
        [
            ("She was running late", "RUNS", "a rung of the ladder"),
            ("Kim's résumés", "resume kim", "assume"),
            ("Straße", "strasse", "strasbourg"),
            ("ＦＵＬＬ width", "full", "fuller"),
            ("call get_user_id()", "user", "username"),
            ("mail kim@example.com", "example", "ample"),
            ("pi is 3.14", "3.14", "14 or 3"),
            ("我住在北京市", "北京", "我住在南京市"),
            ("我有一只猫", "猫", "我有一只狗"),
            ("我有一只猫", "小猫在哪里", "今天天气好"),
            ("東京タワーへ行きました", "タワー", "大阪城"),
            ("使用Python编程", "python", "使用Java编程"),
            ("서울에 살아요", "서울", "부산에 살아요"),
            ("ฉันชอบกินข้าว", "ข้าว", "วันนี้ฝนตก"),
            ("Я читаю интересные книги", "книга", "Я читаю журнал"),
            ("Οι γάτες κοιμούνται", "γατα", "Ο σκύλος"),
            ("ذهبت إلى المدرسة", "مَدرسة", "ذهبت إلى البيت"),
            ("मुझे किताबें पसंद हैं", "किताब", "मुझे चाय पसंद है"),
            ("great job 🎉", "🎉", "great job 🙂"),
            ("to be or not to be", "to be", "hamlet"),
            ("the cat", "where is the cat", "where is the dog"),
        ],
    )
    def test_words_are_found_in_any_script_and_form(
        self, direct: CruxStore, text: str, query: str, other: str
    ) -> None:
        write(direct, wanted=text, other=other)
        assert keys(direct.search(query)) == ["wanted"]

    def test_a_language_brings_its_stemmer(self, store: CruxStore) -> None:
        write(store, a="Die alten Häuser")
        assert store.search("Haus") == []
        assert keys(store.search("Haus", language="german")) == ["a"]

    @pytest.mark.parametrize(
        "query",
        ['"cat', "cat NOT dog", "-cat", "cat*", "NEAR(cat", "text:cat", "'); cat --", "\0cat"],
    )
    def test_a_query_is_plain_text(self, direct: CruxStore, query: str) -> None:
        write(direct, a="cat dog", b="catalogue")
        assert keys(direct.search(query)) == ["a"]

    def test_a_query_without_words_finds_nothing(self, direct: CruxStore) -> None:
        write(direct, a="cat *")
        assert [direct.search(query) for query in ("", " ", "*", "%")] == [[]] * 4

    def test_only_live_documents_of_the_namespace_shape_a_score(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        ours = store.namespace("ours")
        write(ours, a="cat dog", b="dog")
        alone = ours.search("cat dog")
        write(store.namespace("theirs"), **{f"k{n}": "cat" for n in range(50)})
        assert ours.search("cat dog") == alone
        ours.set("brief", {}, text="cat cat cat", ttl=1)
        write(ours, deleted="cat", replaced="dog")
        assert ours.search("cat dog")[:2] != alone
        clock.advance(1)
        ours.delete("deleted")
        ours.set("replaced", {})
        assert ours.search("cat dog") == alone

    def test_a_transaction_scores_as_its_commit_will(self, store: CruxStore) -> None:
        write(store, a="cat dog", b="dog", c="bird")

        def change(tx: CruxStore) -> list[tuple[str, float]]:
            write(tx, b="cat cat", d="dog dog cat")
            tx.delete("c")
            return [(hit.key, hit.score) for hit in tx.search("cat dog")]

        assert store.mutate(change) == [(hit.key, hit.score) for hit in store.search("cat dog")]

    def test_a_hybrid_hit_explains_its_score(self, store: CruxStore) -> None:
        store.set("both", {}, text=["black cats", "dog"], vector=[1, 1])
        store.set("vector", {}, text="bird", vector=[1, 0])
        store.set("words", {}, text="cat")
        store.set("neither", {}, text="fish")
        hits = store.search("cat dog", vector=[1, 0], explain=True)
        assert keys(hits) == ["both", "vector", "words"]
        both, vector, words = (present(hit.explanation) for hit in hits)
        assert (both.cosine, list(both.terms)) == (0.707107, ["cat", "dog"])
        assert both.bm25 == pytest.approx(sum(both.terms.values()), abs=1e-5)
        assert both.bm25 == store.search("cat dog")[0].score
        assert (vector.bm25, hits[1].score, words.cosine) == (0, 0.5, None)
        assert keys(store.search("cat dog", vector=[1, 0], keyword_weight=0.1))[0] == "vector"
        assert keys(store.search("cat dog", vector=[1, 0], mode="vector")) == ["vector", "both"]
        assert keys(store.search("cat dog", vector=[1, 0], mode="keyword")) == ["both", "words"]
