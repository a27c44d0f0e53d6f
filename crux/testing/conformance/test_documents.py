"""Reading and writing by key, singly and in batches."""

import json
from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import Any

import pytest

from crux import Conflict, CruxStore, Delete, InvalidInput, NotFound, Patch, Set, Touch, UsageError
from crux.testing.clock import ManualClock
from crux.testing.conformance.suite import PATIENCE, Suite, fill, keys, present, read


class TestDocuments(Suite):
    def test_get_gives_the_document_that_set_returned(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        assert store.get("a") is None
        doc = store.set("a", {"text": "hi"})
        assert store.get("a") == doc
        assert (doc.key, doc.value, doc.namespace) == ("a", {"text": "hi"}, ())
        assert doc.created_at == doc.updated_at == datetime.fromtimestamp(clock.now, UTC)
        assert doc.expires_at is None

    def test_every_json_value_comes_back_exactly(self, store: CruxStore) -> None:
        value = {
            "numbers": [0, 1, 1.0, -0.0, 0.1, 1e308, 5e-324, 2**53 + 1, 2**64, -(10**40)],
            "flags": [True, False, None],
            "text": ["", "我住在北京市", "😀", "a\0b", '"\\\n\u2028', "2027-01-01T10:00:00+02:00"],
            "": {"a.b": {}, "$gt": [[]]},
        }
        written = store.set("a", value).value
        for found in written, read(store, "a"), store.list().docs[0].value:
            assert json.dumps(found) == json.dumps(value)

    def test_tuples_become_lists_and_enums_their_values(self, store: CruxStore) -> None:
        class Colour(Enum):
            RED = "red"

        doc = store.set("a", {"pair": (1, 2), "colour": Colour.RED})
        assert doc.value == read(store, "a") == {"pair": [1, 2], "colour": "red"}

    def test_the_store_shares_no_object_with_its_caller(self, store: CruxStore) -> None:
        value = {"items": [1]}
        doc = store.set("a", value)
        for held in value, doc.value, read(store, "a"), store.list().docs[0].value:
            held["items"].append(2)
        assert read(store, "a") == {"items": [1]}

    def test_keys_are_opaque(self, store: CruxStore) -> None:
        names = ["a", "A", "a ", "a/b", "../a", "%", "é", "e\u0301", "\1", "😀", "k" * 1024]
        store.set_many({name: {"is": name} for name in names})
        assert [read(store, name)["is"] for name in names] == names
        assert keys(store.list()) == sorted(names)

    def test_overwriting_keeps_created_at(self, store: CruxStore, clock: ManualClock) -> None:
        first = store.set("a", {"old": 1})
        clock.advance(5)
        for doc in store.set("a", {"new": 1}), store.patch("a", {}):
            assert doc.value == {"new": 1}
            assert doc.created_at == first.created_at
            assert doc.updated_at == first.updated_at + timedelta(seconds=5)

    def test_a_version_only_grows_even_across_removal(self, store: CruxStore) -> None:
        versions = [store.set("a", {}).version, store.patch("a", {}).version]
        versions.append(present(store.touch("a", None)).version)
        for remove in lambda: store.delete("a"), store.clear, store.erase:
            remove()
            versions.append(store.set("a", {}).version)
            remove()
            versions.append(store.mutate(lambda tx: tx.set("a", {})).version)
        assert versions == sorted(set(versions))
        assert 0 < versions[0] < versions[-1] < 2**53

    def test_a_write_at_another_version_conflicts(self, store: CruxStore) -> None:
        old = store.set("a", {"n": 1}, if_version=0).version
        doc = store.set("a", {"n": 2}, if_version=old)
        for version in 0, old, doc.version + 1:
            with pytest.raises(Conflict, match=f"version {doc.version}"):
                store.set("a", {}, if_version=version)
            with pytest.raises(Conflict):
                store.patch("a", {"n": 3}, if_version=version)
            with pytest.raises(Conflict):
                store.touch("a", 5, if_version=version)
            with pytest.raises(Conflict):
                store.delete("a", if_version=version)
        assert store.get("a") == doc
        doc = store.patch("a", {"n": 3}, if_version=doc.version)
        doc = present(store.touch("a", 5, if_version=doc.version))
        assert store.delete("a", if_version=doc.version)
        with pytest.raises(Conflict, match="does not exist"):
            store.set("a", {}, if_version=doc.version)

    def test_set_if_absent_leaves_a_taken_key_alone(self, store: CruxStore) -> None:
        first = present(store.set_if_absent("a", {"n": 1}))
        assert store.set_if_absent("a", {"n": 2}, ttl=5) is None
        taken, new = store.set_many_if_absent({"a": {"n": 3}, "b": {"n": 4}})
        assert (taken, present(new).value) == (None, {"n": 4})
        assert store.get("a") == first

    def test_patch_replaces_only_the_top_level_fields_it_names(self, store: CruxStore) -> None:
        store.set("a", {"keep": 1, "inner": {"x": 1}, "drop": 1, "null": 1})
        doc = store.patch("a", {"inner": {"y": 2}, "null": None}, unset=["drop", "never"])
        assert doc.value == read(store, "a") == {"keep": 1, "inner": {"y": 2}, "null": None}

    def test_patch_and_touch_create_nothing(self, store: CruxStore) -> None:
        with pytest.raises(NotFound, match="absent"):
            store.patch("absent", {"n": 1})
        assert store.touch("absent", 5) is None
        assert store.count() == 0

    def test_delete_says_whether_there_was_a_document(self, store: CruxStore) -> None:
        store.set("a", {})
        assert store.delete("a") is True
        assert store.delete("a") is False
        assert store.get("a") is None

    def test_get_many_answers_each_key_in_order(self, store: CruxStore) -> None:
        a, b = store.set("a", {"n": 1}), store.set("b", {"n": 2})
        assert store.get_many(iter(["b", "x", "a", "b"])) == [b, None, a, b]
        assert store.get_many([]) == []

    def test_a_batch_applies_in_order(self, store: CruxStore) -> None:
        results = store.write(
            [Set("a", {"n": 1}), Patch("a", {"m": 2}), Touch("a", 5), Delete("b"), Set("b", {})]
        )
        assert [doc.value for doc in results[:2]] == [{"n": 1}, {"n": 1, "m": 2}]
        assert results[3] is False
        assert store.get_many(["a", "b"]) == [results[2], results[4]]
        assert store.write([]) == []

    def test_a_batch_that_fails_writes_nothing(self, store: CruxStore) -> None:
        before = [store.set(key, {"n": 1}) for key in "ab"]
        with pytest.raises(Conflict):
            store.write([Delete("a"), Set("c", {}), Set("b", {}, if_version=0)])
        with pytest.raises(NotFound):
            store.patch_many({"a": {"n": 2}, "absent": {"n": 2}})
        with pytest.raises(InvalidInput, match="second"):
            store.set_many({"a": {}, "second": {"n": float("nan")}})
        assert store.list().docs == before
        after = store.patch_many({"a": {"m": 1}, "b": {"m": 2}})
        assert [doc.value for doc in after] == [{"n": 1, "m": 1}, {"n": 1, "m": 2}]

    def test_delete_many_counts_the_documents_that_went(self, store: CruxStore) -> None:
        store.set_many({f"{n:04}": {"n": n} for n in range(1200)})
        store.namespace("inner").set("a", {"n": 500})
        assert store.delete_many(["0000", "0000", "absent"]) == 1
        assert store.delete_many(filter={"n": {"$gt": 2}}) == 1197
        assert keys(store.list(deep=True)) == ["0001", "0002", "a"]

    def test_a_bulk_delete_that_names_nothing_deletes_nothing(self, store: CruxStore) -> None:
        fill(store, "ab")
        assert store.delete_many([]) == 0
        assert store.delete_many(filter={"n": {"$in": []}}) == 0
        assert store.delete_many(filter={"$or": []}) == 0
        refused: list[dict[str, Any]] = [
            {},
            {"filter": {}},
            {"filter": {"$and": []}},
            {"filter": {"$or": [{}]}},
            {"keys": "ab"},
            {"keys": ["a"], "filter": {"n": None}},
        ]
        for arguments in refused:
            with pytest.raises(InvalidInput):
                store.delete_many(**arguments)
        assert store.count() == 2

    def test_a_function_that_nobody_defined_is_an_error(self, store: CruxStore) -> None:
        with pytest.raises((NotFound, UsageError), match="function"):
            store.call("undefined", n=1)
        with pytest.raises((NotFound, UsageError), match="function"):
            store.subscribe("undefined", n=1).next(PATIENCE)
