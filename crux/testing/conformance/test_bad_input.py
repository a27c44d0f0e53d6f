"""Bad input gets a typed error that names the cause, and changes nothing."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import pytest

from crux import CruxStore, InvalidInput, LimitExceeded, limits
from crux.testing.conformance.suite import PATIENCE, Suite, read


def nested(depth: int, leaf: object = 1) -> Any:
    for _ in range(depth):
        leaf = {"in": leaf}
    return leaf


def writes_of(store: CruxStore, value: Any) -> list[Callable[[], object]]:
    return [
        lambda: store.set("a", value),
        lambda: store.set_if_absent("new", value),
        lambda: store.patch("a", value),
        lambda: store.set_many({"new": {}, "a": value}),
        lambda: store.mutate(lambda tx: [tx.delete("a"), tx.set("new", value)]),
    ]


class TestBadInput(Suite):
    @pytest.fixture
    def unharmed(self, store: CruxStore) -> Iterator[Any]:
        """A store with the document "a", which must be all that it holds afterwards."""
        before = store.set("a", {"n": 1})
        yield store
        assert store.list(deep=True, blocks=True).docs == [before]

    def test_a_value_that_is_not_json_is_refused(self, unharmed: CruxStore) -> None:
        cases: list[tuple[Any, str]] = [
            ({"x": [0, {"y": float("nan")}]}, r"\['x'\]\[1\]\['y'\] is nan"),
            ({"x": float("-inf")}, "inf"),
            ({"x": {1: "one"}}, "keys must be strings"),
            ({None: 1}, "keys must be strings"),
            ({"x": b"bytes"}, "bytes"),
            ({"x": {1, 2}}, "set"),
            ({"x": Decimal(1)}, "Decimal"),
            ({"x": datetime.now(UTC)}, "datetime"),
            ({"x": object()}, "object"),
            ({"x": "\ud800"}, "surrogate"),
            ({"\ud800": 1}, "surrogate"),
            ({"x": 10**5000}, "too large"),
            *[(value, "JSON object") for value in ([1], "text", 1, None)],
        ]
        for value, cause in cases:
            for write in writes_of(unharmed, value):
                with pytest.raises(InvalidInput, match=cause):
                    write()

    def test_a_value_past_a_limit_is_refused(self, unharmed: CruxStore) -> None:
        cycle: dict[str, Any] = {}
        cycle["self"] = cycle
        for value, cause in [
            (nested(limits.NESTING + 1), "deeper"),
            (nested(limits.NESTING, ()), "deeper"),
            (nested(5000), "deeper"),
            (cycle, "holds itself"),
            ({"x": "é" * (limits.DOCUMENT_BYTES // 2)}, "bytes"),
        ]:
            for write in writes_of(unharmed, value):
                with pytest.raises(LimitExceeded, match=cause):
                    write()

    def test_a_value_at_the_limits_is_taken_but_cannot_be_patched_past_them(
        self, store: CruxStore
    ) -> None:
        large = {"x": "x" * (limits.DOCUMENT_BYTES - len('{"x":""}'))}
        for value in nested(limits.NESTING), large:
            store.set("a", value)
            assert read(store, "a") == value
        with pytest.raises(LimitExceeded, match="patched"):
            store.patch("a", {"y": 1})
        assert list(read(store, "a")) == ["x"]

    def test_a_bad_key_or_segment_is_refused(self, unharmed: Any) -> None:
        uses: list[Callable[[Any], object]] = [
            unharmed.get,
            unharmed.delete,
            unharmed.namespace,
            unharmed.block,
            lambda name: unharmed.block("kind", name),
            lambda name: unharmed.get_many(["a", name]),
            lambda name: unharmed.delete_many(["a", name]),
            lambda name: unharmed.set(name, {}),
            lambda name: unharmed.patch(name, {}),
            lambda name: unharmed.touch(name, 1),
        ]
        for name, cause in [
            ("", "empty"),
            ("a\0b", "NUL"),
            ("\udc80", "surrogate"),
            ("é" * 513, "limit"),
            *[(name, "must be a string") for name in (1, None, b"a", ["a"], ("a",))],
        ]:
            for use in uses:
                with pytest.raises(InvalidInput, match=cause):
                    use(name)

    def test_a_namespace_nests_as_deep_as_the_limit_and_no_deeper(self, store: CruxStore) -> None:
        deepest = store.namespace(*["a"] * limits.NAMESPACE_SEGMENTS)
        deepest.set("k", {})
        assert store.namespaces() == [deepest.path]
        with pytest.raises(LimitExceeded, match="segments"):
            deepest.namespace("a")

    def test_a_ttl_of_zero_is_not_read_as_none(self, unharmed: Any) -> None:
        for ttl in 0, 0.0, -1, timedelta(0), float("nan"), float("inf"), True, "60":
            with pytest.raises(InvalidInput, match="ttl"):
                unharmed.set("a", {}, ttl=ttl)
            with pytest.raises(InvalidInput, match="ttl"):
                unharmed.patch("a", {}, ttl=ttl)
            with pytest.raises(InvalidInput, match="ttl"):
                unharmed.touch("a", ttl)
            with pytest.raises(InvalidInput, match="ttl"):
                unharmed.set_many({"a": {}}, ttl=ttl)

    def test_a_limit_of_zero_is_not_read_as_the_default(self, unharmed: Any) -> None:
        for limit in 0, -1, 1.5, True, "5", limits.PAGE + 1:
            with pytest.raises(InvalidInput, match="limit"):
                unharmed.list(limit=limit)
            with pytest.raises(InvalidInput, match="limit"):
                unharmed.watch_pages(limit=limit).next(PATIENCE)

    def test_other_bad_arguments_are_named(self, unharmed: Any) -> None:
        store = unharmed
        cases: list[tuple[Callable[[], object], str]] = [
            (lambda: store.set("a", {}, if_version=-1), "if_version"),
            (lambda: store.set("a", {}, if_version=True), "if_version"),
            (lambda: store.delete("a", if_version="1"), "if_version"),
            (lambda: store.patch("a", {}, unset="n"), "list"),
            (lambda: store.patch("a", {"n": 2}, unset=["n"]), "both"),
            (lambda: store.get_many("a"), "list"),
            (lambda: store.get_many(["a"] * (limits.BATCH + 1)), "limit"),
            (lambda: store.set_many([("a", {})]), "mapping"),
            (lambda: store.write([{"op": "delete", "key": "a"}]), "batch"),
            (lambda: store.list(None), "prefix"),
            (lambda: store.list(order_by=""), "empty"),
            (lambda: store.list(order_by="$size"), "size"),
            (lambda: store.list(order_by=["n"]), "must be a string"),
            (lambda: store.list(cursor=1), "cursor"),
            (lambda: store.list(deep="no"), "deep"),
            (lambda: store.count(blocks=True), "deep=True"),
            (lambda: list(store.scan(limit=1)), "page_size"),
            (lambda: store.index(), "fields"),
            (lambda: store.index("-n"), "-n"),
            (lambda: store.index(["n"]), "string"),
            (lambda: store.mutate(None), "function"),
            (lambda: store.watch("n"), "function"),
            (lambda: store.defer(1), "function"),
            (lambda: store.typed(object()), "schema"),
            (lambda: store.changes(0), "position"),
            (lambda: store.changes("yesterday").next(PATIENCE), "not a position"),
        ]
        for attempt, cause in cases:
            with pytest.raises(InvalidInput, match=cause):
                attempt()
