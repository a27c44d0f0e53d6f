"""The same operations on Crux and on LangGraph's own stores give the same answers."""

from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langgraph.store.base import PutOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

from crux.transports.frameworks.langgraph import CruxLangGraphStore

SEEDED = {"derandomize": True, "deadline": None, "suppress_health_check": list(HealthCheck)}

labels = st.sampled_from(["kim", "kim", "kimberly", "KIM", "k_m", "%", "[k]", "北京"])
namespaces = st.lists(labels, min_size=1, max_size=3).map(tuple)
prefixes = st.lists(labels, max_size=1).map(tuple) | namespaces
patterns = st.none() | st.lists(labels | st.just("*"), max_size=2).map(tuple)
keys = st.sampled_from(["a", "b", "a/b", "", "\0", "k" * 2000, "$langgraph:a", "é"])

# Each field keeps to one type, since SQLite orders "many" as 0 and Crux does not order it.
numbers, texts = st.sampled_from([-1, 0, 1, 1.0, 2.5, 20]), st.sampled_from(["", "a", "B", "é"])
tags = st.lists(texts, max_size=2)
fields = {
    "n": numbers | st.none(),
    "s": texts | st.none(),
    "flag": st.booleans(),
    "tags": tags,
    "home": st.fixed_dictionaries({}, optional={"floor": numbers}),
    "$langgraph": st.sampled_from([1, {"ttl": 1, "key": "x"}]),
    "_expiresAt": st.just(0),
}
values = st.fixed_dictionaries({}, optional=fields)


def conditions(operands, ordered=True):
    operators = dict.fromkeys(["$eq", "$ne"], operands | st.none())
    operators |= dict.fromkeys(["$gt", "$gte", "$lt", "$lte"] if ordered else [], operands)
    pairs = st.one_of([st.tuples(st.just(name), each) for name, each in operators.items()])
    return operands | st.none() | st.lists(pairs, max_size=2).map(dict)


CONDITIONS = {
    "n": conditions(numbers),
    "s": conditions(texts),
    "flag": conditions(st.booleans(), ordered=False),
    "tags": tags,
    "home.floor": conditions(numbers),
}
clauses = st.one_of([st.tuples(st.just(name), each) for name, each in CONDITIONS.items()])
filters = st.lists(clauses, max_size=2).map(dict)
puts = st.builds(
    PutOp, namespaces, keys, values | values | st.none(), ttl=st.sampled_from([None, 90])
)
places = count()


def content(item):
    return item and (item.namespace, item.key, item.value)


def by_place(items):
    return {(item.namespace, item.key): item.value for item in items}


@settings(max_examples=25, **SEEDED)
@given(
    batches=st.lists(st.lists(puts, min_size=1, max_size=6), min_size=2, max_size=4),
    searches=st.lists(st.tuples(prefixes, filters), min_size=6, max_size=6),
    listings=st.lists(st.tuples(patterns, patterns, st.none() | st.integers(1, 3)), max_size=4),
    page=st.tuples(st.integers(0, 3), st.integers(0, 4)),
)
def test_it_answers_as_the_sqlite_store(opened, clock, batches, searches, listings, page):
    ours = CruxLangGraphStore(opened.namespace(str(next(places))))
    window = dict(zip(("offset", "limit"), page, strict=True))
    with SqliteStore.from_conn_string(":memory:") as theirs:
        for second, batch in enumerate(batches):
            clock.advance(1)
            assert ours.batch(batch) == theirs.batch(batch)
            # Its clock cannot be set, so what it has just written is stamped here.
            stamp = f"2000-01-01 00:00:{second:02}"
            theirs.conn.execute(
                "UPDATE store SET updated_at = ? WHERE updated_at > '2001'", [stamp]
            )
        for put in (put for batch in batches for put in batch):
            assert content(ours.get(*put[:2])) == content(theirs.get(*put[:2]))
        for prefix, filter in [((), None), *searches]:
            found, wanted = (s.search(prefix, filter=filter, limit=99) for s in (ours, theirs))
            assert len(found) == len(wanted)
            assert by_place(found) == by_place(wanted)
            times = {(item.namespace, item.key): item.updated_at for item in wanted}
            assert [times[i.namespace, i.key] for i in found] == [i.updated_at for i in wanted]
            assert ours.search(prefix, filter=filter, **window) == found[page[0] : sum(page)]
        for prefix, suffix, depth in [(None, None, None), *listings]:
            asked = {"prefix": prefix, "suffix": suffix, "max_depth": depth, **window}
            assert ours.list_namespaces(**asked) == theirs.list_namespaces(**asked)


@pytest.fixture
def opened(open_store, clock):
    return open_store(clock=clock)


def embed(texts):
    return [[1 + text.count("a"), text.count("b"), len(text)] for text in texts]


words = st.text("abc", max_size=5)
notes = st.fixed_dictionaries({"title": words, "parts": st.lists(words, min_size=1, max_size=3)})
indexes = st.sampled_from([None, ["parts[*]"], ["title", "parts[0]"]])


@settings(max_examples=30, **SEEDED)
@given(st.dictionaries(namespaces, st.tuples(notes, indexes), max_size=6), words.filter(bool))
def test_it_scores_as_the_store_in_memory(local, notes, query):
    """The SQLite store's vectors need an extension, which not every Python can load."""
    index = {"dims": 3, "embed": embed, "fields": ["title"]}
    ours = CruxLangGraphStore(local.namespace(str(next(places))), index=index)
    scores = []
    for store in ours, InMemoryStore(index=index):
        for namespace, (note, fields) in notes.items():
            note = {**note, "parts": list(set(note["parts"]) - {note["title"]}) or ["x"]}
            store.put(namespace, "k", note, index=fields)
        scores.append({hit.namespace: hit.score for hit in store.search((), query=query)})
    assert scores[0] == pytest.approx(scores[1], abs=1e-5)
    assert list(scores[0].values()) == sorted(scores[0].values(), reverse=True)
