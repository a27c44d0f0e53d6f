"""Search of a namespace that passes the memory budget, held to a store that has room for it."""

import numpy as np
import pytest

import crux
from crux import limits
from crux.search import cache, shortlist
from tests.postgres.servers import missing
from tests.server.conftest import eventually

COUNT, DIMENSION = 2500, 160
WORDS = [f"word{n}" for n in range(60)]


@pytest.fixture(scope="module")
def database(postgres):
    if not postgres.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        missing("pgvector")
    postgres.sql("CREATE DATABASE vectors OWNER crux", user="admin")
    setup = 'CREATE SCHEMA "Ext" AUTHORIZATION crux; CREATE EXTENSION vector SCHEMA "Ext"'
    postgres.sql(setup, user="admin", database="vectors")
    return "vectors"


class Pair:
    """The store under test, and one in memory that is given the same writes."""

    def __init__(self, connect, postgres, schema, database, clock, monkeypatch, memory=1):
        monkeypatch.setattr(limits, "EXACT_VECTORS", 1000)
        self.url = postgres.url(schema, database=database)
        self.store = connect(self.url, clock=clock, search_memory=memory).namespace("big")
        self.exact = connect(":memory:", clock=clock).namespace("big")
        self.sql = lambda sql: postgres.sql(sql.replace("@", f"{schema}."), database=database)
        self.rng, self.scans = np.random.default_rng(0), 0
        self._basis = self.rng.standard_normal((6, DIMENSION))  # few directions, as real ones have
        scan = cache.stored_cards

        def counted(namespace, reader, parts):
            self.scans += bool(parts.dimensions)
            return scan(namespace, reader, parts)

        for module in cache, shortlist:
            monkeypatch.setattr(module, "stored_cards", counted)

    def vector(self):
        return self.rng.standard_normal(6) @ self._basis

    def writes(self, numbers):
        return [
            crux.Set(
                f"{n:05}",
                {"group": n % 100, "n": n},
                ttl=5 if n % 7 == 0 else None,
                text=" ".join(self.rng.choice(WORDS, 4)),
                vector=[self.vector() for _ in range(1 + (n % 5 == 0))],
            )
            for n in numbers
        ]

    def write(self, writes):
        for store in self.store, self.exact:
            store.write(writes)

    def build(self):
        self.write(self.writes(range(COUNT)))
        self.check(self.store, self.exact)
        eventually(lambda: self.sql("SELECT 1 FROM @graphs WHERE measured > 0"))
        self.scans = 0

    def check(self, store, exact, **query):
        query = {"vector": self.vector(), **query}
        found, expected = ([(h.key, h.score) for h in s.search(**query)] for s in (store, exact))
        assert found == expected, query
        return found


@pytest.fixture
def make(connect, postgres, schema, clock, monkeypatch):
    return lambda database, *a: Pair(connect, postgres, schema, database, clock, monkeypatch, *a)


QUERIES = [
    {},
    {"limit": 40, "offset": 5},
    {"threshold": 0.97},
    {"filter": {"group": {"$lt": 50}}},
    {"filter": {"group": 3}},
    {"filter": {"n": {"$in": [1, 2, 2400]}}},
    {"filter": {"group": "none"}},
    {"prefix": "002"},
    {"text": "word1 word2"},
    {"text": "word3", "filter": {"group": {"$gte": 80}}, "keyword_weight": 0.2},
]


@pytest.mark.parametrize("memory", [1, 900_000])
def test_a_graph_gives_the_answers_of_a_scan_without_one(make, database, clock, memory):
    pair = make(database, memory)
    pair.build()

    def check_all(store=pair.store, exact=pair.exact):
        for query in QUERIES:
            pair.check(store, exact, **query)

    check_all()
    pair.write([*pair.writes(range(2400, 2550)), *(crux.Delete(f"{n:05}") for n in range(9, 900))])
    clock.advance(5)
    pair.store.index("group")
    check_all()
    drafted = [*pair.writes(range(1000, 1100)), crux.Delete("00001")]
    pair.store.mutate(
        lambda tx: pair.exact.mutate(
            lambda other: [tx.write(drafted), other.write(drafted), check_all(tx, other)]
        )
    )
    assert pair.scans == 0


def test_a_graph_catches_up_by_itself_and_goes_with_its_documents(make, database):
    pair = make(database)
    pair.build()
    pair.write(pair.writes(range(2300, 2700)))
    pair.check(pair.store, pair.exact)
    eventually(lambda: pair.sql("SELECT count(DISTINCT serial) FROM @points") == [(2700,)])
    pair.check(pair.store, pair.exact)
    used = "relid = '@points'::regclass AND indexrelname ~ '^graph_' AND idx_scan > 0"
    eventually(
        lambda: (
            pair.check(pair.store, pair.exact)  # a backend reports its counts as it works
            and pair.sql(f"SELECT 1 FROM pg_stat_user_indexes WHERE {used}")
        )
    )
    pair.store.erase()
    assert pair.sql("SELECT count(*) FROM @points") == [(0,)]
    assert pair.store.search(vector=pair.vector()) == []


def test_another_embedders_query_is_refused_through_a_graph_too(make, database):
    pair = make(database)
    pair.build()
    with pytest.raises(crux.WrongEmbedder):
        pair.store.search(vector=[1, 2, 3])


def test_a_graph_that_misses_neighbours_is_not_used(make, database, monkeypatch, caplog):
    monkeypatch.setattr("crux.search.graphs._EFFORTS", [1])  # as a far larger namespace would do
    pair = make(database)
    pair.vector = lambda: pair.rng.standard_normal(128)
    pair.build()
    assert "misses too many neighbours" in caplog.text
    for _ in range(5):
        pair.check(pair.store, pair.exact)
    assert pair.scans == 5


def test_without_pgvector_the_answers_are_the_same(make, caplog):
    pair = make("crux")
    pair.write(pair.writes(range(COUNT)))
    for query in QUERIES:
        pair.check(pair.store, pair.exact, **query)
    eventually(lambda: "takes pgvector" in caplog.text)


def test_a_build_that_was_cut_short_is_finished_by_another_process(
    make, database, connect, clock, postgres
):
    pair = make(database)
    pair.write(pair.writes(range(COUNT)))
    with postgres.connect(database=database) as old:  # an index is not finished before this ends
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        pair.check(pair.store, pair.exact)
        eventually(lambda: pair.sql("SELECT 1 FROM pg_index WHERE NOT indisvalid"))
        pair.store.close()
    pair.store = connect(pair.url, clock=clock, search_memory=1).namespace("big")
    eventually(
        lambda: (
            pair.check(pair.store, pair.exact)
            and pair.sql("SELECT 1 FROM @graphs WHERE effort > 0")
        )
    )
    assert pair.sql("SELECT 1 FROM pg_index WHERE NOT indisvalid") == []
