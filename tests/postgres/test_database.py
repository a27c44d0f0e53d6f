"""Opening a store in PostgreSQL, and what it leaves there."""

import os
import random

import pytest

import crux
from crux import limits
from crux.testing.conformance.suite import keys, read, together
from tests.postgres.servers import free_ports

MARKER = "xyzzyplugh"


def test_servers_that_start_at_once_make_one_store(connect):
    stores = together(8, lambda _: connect())
    together(8, lambda n: stores[n].set(str(n), {}))
    assert {store.position() for store in stores} == {stores[0].position()}
    assert stores[0].count() == 8


def test_servers_that_start_at_once_migrate_once(connect, postgres, schema, monkeypatch):
    from crux.backends.postgres.schema import MIGRATIONS

    connect().set("a", {"n": 1})
    with monkeypatch.context() as patch:
        steps = [*MIGRATIONS, "CREATE TABLE @added (n int); INSERT INTO @added VALUES (1)"]
        patch.setattr("crux.backends.postgres.schema.MIGRATIONS", steps)
        assert together(6, lambda _: read(connect(), "a")) == [{"n": 1}] * 6
    assert postgres.sql(f"SELECT n FROM {schema}.added") == [(1,)]
    with pytest.raises(crux.Incompatible, match=r"format 2.*upgrade Crux"):
        connect()


def test_a_store_keeps_to_its_schema_and_refuses_anothers(connect, postgres, schema):
    with pytest.raises(crux.NotFound, match=schema):
        connect(create=False)
    postgres.sql(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.log (line text)")
    with pytest.raises(crux.Incompatible, match="another program's"):
        connect()
    one, other = connect(postgres.url()), connect(postgres.url("user"))  # a word of SQL's
    one.set("a", {})
    assert other.count() == 0
    assert (
        postgres.sql("SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace")
        == []
    )


def test_a_role_needs_nothing_but_a_schema(connect, postgres, schema):
    postgres.sql(f"CREATE ROLE {schema} LOGIN PASSWORD '{postgres.password}'", user="admin")
    url, grant = postgres.url(schema, user=schema), f"CREATE SCHEMA {schema} AUTHORIZATION {schema}"
    with pytest.raises(crux.StorageError, match=grant):
        connect(url)
    postgres.sql(grant, user="admin")
    assert connect(url).set("a", {})


def test_a_mistake_in_the_url_is_named_and_the_password_is_not(postgres, postgres_url):
    secret = postgres.password
    for url, options, kind, cause in [
        (postgres_url.replace(secret, f"{secret}x"), {}, crux.Unavailable, "authentication failed"),
        (postgres.url(database="absent"), {}, crux.Unavailable, '"absent" does not exist'),
        (postgres.url(port=free_ports(1)[0]), {}, crux.Unavailable, "refused"),
        (postgres.url("Bad-Name"), {}, crux.InvalidInput, "lower-case"),
        (f"{postgres_url}&snapshots=0", {}, crux.InvalidInput, "snapshots"),
        (f"{postgres_url}&shema=a", {}, crux.InvalidInput, 'no parameter "shema"'),
        (postgres_url.replace(secret, f"{secret}%zz"), {}, crux.InvalidInput, "percent-encoded"),
        (postgres_url, {"key": "k"}, crux.InvalidInput, "a key is for a server"),
    ]:
        with pytest.raises(kind, match=cause) as caught:
            crux.open(url, **options)
        assert secret not in str(caught.value)


@pytest.mark.parametrize("password", ["a@b", "a/b", "a?b", "a?b=c", "1?b=c/d"])
def test_a_password_that_would_be_taken_for_a_host_is_refused(password):
    from crux.backends.postgres.pool import Address  # it connects to nothing

    with pytest.raises(crux.InvalidInput, match="percent-encoded"):
        Address(f"postgresql://kim:{password}@127.0.0.1:1/app")


def test_a_password_among_the_parameters_is_not_taken_for_a_host():
    from crux.backends.postgres.pool import Address

    options = Address("postgresql://127.0.0.1:1?user=kim&password=a@b")._options
    assert (options["host"], options["user"], options["password"]) == ("127.0.0.1", "kim", "a@b")


@pytest.mark.parametrize("depth", [0, 1, 3])
def test_names_and_values_too_long_for_an_index_entry_keep_their_order(connect, depth):
    rng = random.Random(depth)

    def noise(length):  # PostgreSQL would compress anything regular until it fitted
        return rng.randbytes(length // 2).hex()

    store, stem, text = connect(), noise(limits.KEY_BYTES - 8), noise(5000)
    above = store.namespace(*(noise(1000) for _ in range(depth)))
    space, neighbour = above.namespace(stem + "a"), above.namespace(stem + "b")
    space.index("text")
    docs = {
        stem[: rng.choice([1, 170, 176, 1000])] + f"{n:03}": text[: rng.choice([9, 1183, 5000])]
        + noise(2)
        for n in rng.sample(range(120), 120)
    }
    for each in space, neighbour, space:
        each.write(
            [crux.Set(key, {"text": t}, text="word", vector=[1, 2]) for key, t in docs.items()]
        )
    by_text = sorted(sorted(docs), key=docs.get)
    for order, expected in [
        (None, sorted(docs)),
        ("-$key", sorted(docs, reverse=True)),
        ("text", by_text),
        ("-text", sorted(sorted(docs), key=docs.get, reverse=True)),
    ]:
        found, cursor = [], None
        while cursor or not found:
            page = space.list(order_by=order, limit=7, cursor=cursor)
            found, cursor = found + keys(page), page.cursor
        assert found == expected, order
    assert keys(space.list(filter={"text": docs[by_text[-1]]})) == by_text[-1:]
    assert len(above.search("word", vector=[1, 2], deep=True, limit=500)) == 240
    assert (space.clear(), neighbour.count(), above.namespaces()) == (120, 120, [(stem + "b",)])


def test_after_an_erasure_no_query_finds_the_content(connect, postgres, schema, clock):
    def traces():
        postgres.sql(f"ANALYZE {', '.join(f'{schema}.{table}' for table in tables)}")
        texts = [f"SELECT '{table}', t::text FROM {schema}.{table} t" for table in tables]
        texts.append(f"SELECT 'statistics', s::text FROM pg_stats s WHERE schemaname = '{schema}'")
        forms = MARKER, MARKER.encode().hex(), MARKER.encode().hex().encode().hex()
        rows = postgres.sql(" UNION ALL ".join(texts))
        return {table for table, row in rows if any(form in row for form in forms)}

    store = connect(clock=clock)
    tables = [
        t
        for (t,) in postgres.sql("SELECT tablename FROM pg_tables WHERE schemaname = %s", [schema])
    ]
    doomed = store.namespace(MARKER)
    doomed.index(MARKER)
    blobs = [doomed.blobs.put(MARKER.encode())]
    with crux.Server(store, admin_key=MARKER * 2).start(port=0) as running:
        client = connect(running.url, key=MARKER * 2, sweep_every=10.0).namespace(MARKER)
        for n in range(20):
            client.set(f"{MARKER}{n}", {MARKER: MARKER}, text=MARKER, vector=[1, n], blobs=blobs)
        client.close()
    store.set("kept", {})
    assert traces() == {"records", "entries", "cards", "log", "files"}
    assert doomed.erase() == 20
    assert traces() == set()
    assert keys(store.list()) == ["kept"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_connections_alone(connect):
    store = connect()
    store.set("a", {"n": 1})

    def fork(tx):
        before = tx.count()
        if not (child := os.fork()):
            together(1, lambda _: (store.set("b", read(store, "a")), store.close()))
            os._exit(0)
        return before, os.waitpid(child, 0)[1], tx.count()

    assert store.query(fork) == (1, 0, 1)
    assert read(store, "b") == {"n": 1}


def test_closing_ends_every_connection(connect, postgres, postgres_url):
    from tests.server.conftest import eventually

    def connections():
        return postgres.sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'closing'")

    store = connect(f"{postgres_url}&application_name=closing")
    with store.watch(crux.CruxStore.count) as live:
        together(8, lambda n: store.mutate(lambda tx: tx.set(str(n), {})))
        live.next()
        assert connections()
        store.close()
    eventually(lambda: not connections())
