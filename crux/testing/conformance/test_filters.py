"""What a filter matches, with an index and without."""

from datetime import UTC, datetime
from typing import Any

import pytest

from crux import CruxStore, InvalidInput
from crux.testing.conformance.suite import Suite, keys

Cases = list[tuple[Any, str]]  # a condition on the field `f`, and the keys that match it


def check(store: CruxStore, values: dict[str, Any], cases: Cases) -> None:
    store.set_many({key: {} if value is ... else {"f": value} for key, value in values.items()})
    for _ in range(2):
        for condition, expected in cases:
            found = keys(store.list(filter={"f": condition}))
            assert (condition, found) == (condition, sorted(expected.split()))
            assert store.count(filter={"f": condition}) == len(found)
        store.index("f")


class TestFilters(Suite):
    def test_comparisons_are_typed(self, store: CruxStore) -> None:
        values = {"1": 1, "3": 3.0, "20": 20, "100": 100, "many": "many", "true": True}
        cases: Cases = [
            ({"$gt": 15}, "20 100"),
            ({"$lt": 5}, "1 3"),
            ({"$gte": 2, "$lte": 20}, "3 20"),
            ({"$gt": 3, "$lt": 20}, ""),
            ({"$gt": 50, "$lt": 2}, ""),
            ({"$gt": ""}, "many"),
            ({"$gt": 0, "$lt": "z"}, ""),
            (1.0, "1"),
            (3, "3"),
            ("3", ""),
            (True, "true"),
            ({"$in": [True, 20.0]}, "true 20"),
        ]
        check(store, {**values, "null": None, "missing": ...}, cases)

    def test_large_integers_compare_exactly(self, store: CruxStore) -> None:
        values = {"even": 2**53, "odd": 2**53 + 1, "float": 2.0**53, "huge": 10**400}
        cases: Cases = [(2**53, "even float"), (2**53 + 1, "odd"), ({"$gt": 2.0**53}, "odd huge")]
        check(store, values, cases)

    def test_none_matches_null_or_missing(self, store: CruxStore) -> None:
        cases: Cases = [
            (None, "null missing"),
            ({"$in": [None, 0]}, "null missing zero"),
            ({"$ne": None}, "zero false"),
            ({"$ne": 0}, "null missing false"),
            ({"$nin": [0, False]}, "null missing"),
            ({"$exists": True}, "null zero false"),
            ({"$exists": False}, "missing"),
            ({"$not": {"$gte": 0}}, "null missing false"),
        ]
        check(store, {"null": None, "missing": ..., "zero": 0, "false": False}, cases)

    def test_an_empty_choice_matches_nothing(self, store: CruxStore) -> None:
        cases: Cases = [({"$in": []}, ""), ({"$nin": []}, "a b"), ({"$eq": 1, "$in": [2]}, "")]
        check(store, {"a": 1, "b": ...}, cases)
        assert keys(store.list(filter={"f": {"$in": []}}, order_by="f")) == []

    def test_contains_and_prefix_take_text_literally(self, store: CruxStore) -> None:
        values = {"text": "50%_off", "city": "我住在北京市", "list": ["off", 1, [2]], "one": 1}
        cases: Cases = [
            ({"$contains": "off"}, "text list"),
            ({"$contains": "北京"}, "city"),
            ({"$contains": 1.0}, "list"),
            ({"$contains": True}, ""),
            ({"$contains": [2]}, "list"),
            ({"$prefix": "50%"}, "text"),
            ({"$prefix": "%"}, ""),
            ({"$prefix": "我"}, "city"),
            ({"$prefix": ""}, "text city"),
            ("我住在北京市", "city"),
        ]
        check(store, values, cases)

    def test_lists_and_objects_are_equal_as_wholes(self, store: CruxStore) -> None:
        values = {"list": [1, 2], "object": {"a": 1, "b": 2}, "empty": {}, "odd": {"$gt": 1}}
        cases: Cases = [
            ([1.0, 2], "list"),
            ([2, 1], ""),
            (1, ""),
            ({"b": 2, "a": 1}, "object"),
            ({"a": 1}, ""),
            ({}, "empty"),
            ({"$eq": {"$gt": 1}}, "odd"),
        ]
        check(store, values, cases)

    def test_times_compare_as_instants(self, store: CruxStore) -> None:
        values = {
            "early": "2027-01-01T12:00:00+09:00",
            "oslo": "2027-01-01T10:00:00+02:00",
            "utc": "2027-01-01T08:00Z",
            "late": "2027-01-01T08:00:00.5Z",
        }
        eight = datetime(2027, 1, 1, 8, tzinfo=UTC)
        cases: Cases = [
            (eight, "oslo utc"),
            ("2027-01-01T08:00:00Z", "oslo utc"),
            ({"$gt": eight}, "late"),
            ({"$lt": "2027-01-01T03:00:00-05:00"}, "early"),
            ({"$prefix": "2027-01-01T10"}, "oslo"),
        ]
        check(store, values, cases)
        assert keys(store.list(order_by="f")) == list(values)

    def test_paths_and_logic_combine(self, store: CruxStore) -> None:
        store.set_many(
            {
                "a": {"user": {"name": "kim", "tags": ["x"]}, "n": 1},
                "b": {"user": {"name": "lee"}, "n": 2},
                "c": {"user": "kim", "name": "kim", "n": 3},
            }
        )
        cases: list[tuple[dict[str, Any], str]] = [
            ({}, "abc"),
            ({"user.name": "kim"}, "a"),
            ({"user.tags.0": "x"}, "a"),
            ({"user.name": None}, "c"),
            ({"user.name": "kim", "n": 2}, ""),
            ({"$or": [{"n": 3}, {"user.name": "lee"}]}, "bc"),
            ({"$and": [{"n": {"$gt": 1}}, {"$not": {"name": "kim"}}]}, "b"),
        ]
        for filter, expected in cases:
            assert (filter, keys(store.list(filter=filter))) == (filter, list(expected))

    def test_a_malformed_filter_raises_even_on_an_empty_store(self, store: CruxStore) -> None:
        cases: list[tuple[Any, str]] = [
            ({"n": {"$gtee": 1}}, "gtee"),
            ({"$nor": [{"n": 1}]}, "nor"),
            ({"n": {"$gt": 1, "lt": 2}}, "'lt'"),
            ({"n": {"$gt": None}}, "a number"),
            ({"n": {"$gt": True}}, "a number"),
            ({"n": {"$in": "abc"}}, "a list"),
            ({"n": {"$exists": 1}}, "true or false"),
            ({"n": {"$prefix": 1}}, "a string"),
            ({"n": float("nan")}, "nan"),
            ({"n": datetime(2027, 1, 1)}, "time zone"),
            ({"a..b": 1}, "empty step"),
            ({"$or": {"n": 1}}, "a list"),
            ({"$not": {}}, "empty filter"),
            ({"$or": [{"n": n} for n in range(2000)]}, "conditions"),
            ([], "object"),
        ]
        for filter, cause in cases:
            for ask in store.list, store.count:
                with pytest.raises(InvalidInput, match=cause):
                    ask(filter=filter)
