"""Listings equal the oracle's, whatever the indexes and whatever a transaction holds back."""

import itertools
import random

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import crux
from tests.store import oracle

TEXTS = ["", "a", "ab", "a\0", "a\1", "b", "é", "😀", "1", "2027", '"a":1']
TIMES = ["2027-01-01T10:00:00+02:00", "2027-01-01T08:00Z", "2027-01-01T09:00:00.5Z"]
NUMBERS = [-1, -0.0, 0, 1, 1.0, 1.5, 10, 1e15, 10**15, 2**53, 2**53 + 1, -(2**53) - 1, 10**400]
OTHERS = [None, False, True, [], [1], [1, "a"], [[1]], {}, {"x": 1}, {"x": "a"}, {"x": None}]
FIELDS = ["a", "b", "a.x", "a.0"]
KEYS = ["a", "a/1", "a/2", "ab", "b", "b/1", "c", "é"]
NAMESPACES = [(), (), (), ("a",), ("a", "b"), ("ab",)]

# Each example draws from a few values, so that ties and matches are common.
palette = st.shared(
    st.lists(st.sampled_from(TEXTS + TIMES + NUMBERS + OTHERS), min_size=2, max_size=5)
)
members = palette.flatmap(st.sampled_from)
edges = palette.flatmap(
    lambda few: st.sampled_from([v for v in few if type(v) in (int, float, str)] + [0, "a"])
)
operators = st.one_of(
    st.tuples(st.sampled_from(["$eq", "$ne", "$contains", "$not"]), members),
    st.tuples(st.sampled_from(["$in", "$in", "$nin"]), st.lists(members, max_size=4)),
    st.tuples(st.sampled_from(["$gt", "$gte", "$lt", "$lte"]), edges),
    st.tuples(st.just("$prefix"), st.sampled_from([*TEXTS, "2027-01-01T10"])),
    st.tuples(st.just("$exists"), st.booleans()),
)
conditions = members | st.lists(operators, min_size=1, max_size=2).map(dict)
clauses = st.dictionaries(st.sampled_from(FIELDS), conditions, min_size=1, max_size=2)
filters = st.one_of(
    st.none(),
    clauses,
    st.fixed_dictionaries({"$not": clauses}),
    st.dictionaries(st.sampled_from(["$and", "$or"]), st.lists(clauses, min_size=1, max_size=2)),
)
queries = st.fixed_dictionaries(
    {
        "prefix": st.sampled_from(["", "", "a", "a/"]),
        "filter": filters,
        "order_by": st.sampled_from([None, "a", "-a", "b", "-b", "a.x", "$key", "-$key"]),
        "deep": st.booleans(),
    }
)
indexes = st.lists(
    st.lists(st.sampled_from([*FIELDS, "$key"]), min_size=1, max_size=2, unique=True), max_size=3
)
names = map(str, itertools.count())


def write(space, model, rng, draw_value, places):
    """Set, delete or let expire each place, in the store and in the model."""
    batches = {}
    for namespace, key in places:
        value, fate = draw_value(), rng.choice(["delete", "expire", *["set"] * 6])
        model.pop((namespace, key), None)
        if fate == "set":
            model[namespace, key] = value
        batches.setdefault(namespace, []).append(
            crux.Delete(key)
            if fate == "delete"
            else crux.Set(key, value, ttl=1 if fate == "expire" else None)
        )
    for namespace, batch in batches.items():
        space.namespace(*namespace).write(batch)
    return [(ns, w.key) for ns, ws in batches.items() for w in ws if getattr(w, "ttl", None)]


def places_of(page):
    return [(doc.namespace, doc.key) for doc in page.docs]


def check(space, model, query, size):
    expected = oracle.listing(model, **query)
    selection = {name: item for name, item in query.items() if name != "order_by"}
    assert space.count(**selection) == len(expected), query
    cursors = [None]
    for at in range(0, max(len(expected), 1), size):
        page = space.list(**query, limit=size, cursor=cursors[-1])
        assert places_of(page) == expected[at : at + size], query
        assert [doc.value for doc in page.docs] == [model[place] for place in places_of(page)]
        assert (page.cursor is None) == (at + size >= len(expected)), query
        cursors.append(page.cursor)
    last = len(cursors) - 2
    for first in {0, last // 2} if last else ():
        page = space.list(**query, cursor=cursors[first], until=cursors[last])
        assert (places_of(page), page.cursor) == (expected[first * size : last * size], None), query


@pytest.fixture(params=["memory", "file", "postgres"])
def store(request, path, clock):
    target = ":memory:" if request.param == "memory" else path
    if request.param == "postgres":
        target = request.getfixturevalue("postgres_url")
    with crux.open(target, clock=clock, sweep_every=None) as store:
        yield store


@settings(
    max_examples=150,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],  # shrinking takes minutes, and a failure names its query
    suppress_health_check=list(HealthCheck),  # each example has a namespace of its own
)
@given(palette, st.integers(0, 999), indexes, st.lists(queries, min_size=4, max_size=4))
def test_any_query_equals_the_oracle(store, clock, few, seed, indexes, queries):
    space, model, rng = store.namespace(next(names)), {}, random.Random(seed)

    def scatter(space, count):
        places = {(rng.choice(NAMESPACES), rng.choice(KEYS)): 0 for _ in range(count)}
        return write(
            space,
            model,
            rng,
            lambda: {f: rng.choice(few) for f in "ab" if rng.random() < 0.9},
            places,
        )

    def check_all(space):
        for query in queries:
            check(space, model, query, rng.choice([1, 2, 3, 100]))

    def uncommitted(tx):
        for namespace, key in scatter(tx, 10):  # time stands still inside a transaction
            tx.namespace(*namespace).delete(key)
        check_all(tx)

    scatter(space, 40)
    clock.advance(1)
    check_all(space)
    for fields, deep in itertools.product(indexes, [False, True]):
        space.index(*fields, deep=deep)
    check_all(space)
    space.mutate(uncommitted)
    check_all(space)


@pytest.mark.parametrize("deep", [False, True])
@pytest.mark.parametrize(
    "indexes",
    [[], [("a",)], [("a", "b")], [("a",), ("b",), ("a", "$key")]],
    ids=["none", "single", "compound", "several"],
)
def test_long_runs_of_ties_page_as_the_oracle_does(store, clock, indexes, deep):
    """With more documents than a scan takes in one chunk, under each plan."""
    model, rng = {}, random.Random(1)

    def scatter(space, count):
        places = {(rng.choice(NAMESPACES), f"{rng.randrange(500):03}"): 0 for _ in range(count)}
        return write(
            space,
            model,
            rng,
            lambda: {"a": rng.choice([0, 0, 1, 2]), "b": rng.randrange(40)},
            places,
        )

    def check_all(space):
        for filter, order_by in itertools.product(
            [None, {"a": 0}, {"a": {"$in": [0, 2]}, "b": {"$gt": 9}}, {"a": {"$lt": 2}}],
            [None, "a", "-a", "b", "-b", "-$key"],
        ):
            prefix, size = rng.choice([("", 170), ("", 61), ("1", 9)])
            query = {"prefix": prefix, "filter": filter, "order_by": order_by, "deep": deep}
            check(space, model, query, size)

    def uncommitted(tx):
        for namespace, key in scatter(tx, 60):
            tx.namespace(*namespace).delete(key)
        check_all(tx)

    for fields in indexes:
        store.index(*fields, deep=deep)
    scatter(store, 900)
    clock.advance(1)
    check_all(store)
    store.mutate(uncommitted)
