"""A store's file: opening, refusing, migrating, damage and size."""

import json
import random
from contextlib import closing

import apsw
import pytest

import crux
from crux.backends.sqlite_file import MIGRATIONS
from crux.testing.conformance.suite import fill, keys, read


def sql(path, statement, *bindings):
    with closing(apsw.Connection(str(path))) as connection:
        return connection.execute(statement, bindings).fetchall()


def size(path):
    return sum(file.stat().st_size for file in path.parent.iterdir())


def test_documents_indexes_versions_cursors_and_positions_survive_reopening(path):
    with crux.open(path) as store:
        store.index("n")
        docs = [store.set("a", {"n": 1}), store.set("b", {"n": 2}, ttl=3600)]
        cursor, gone = store.list(limit=1).cursor, store.set("gone", {})
        position = store.position()
        store.delete("gone")
    with crux.open(path, create=False) as store:
        assert store.list(order_by="n").docs == docs
        assert store.indexes() == [crux.Index(("n",))]
        assert keys(store.list(cursor=cursor)) == ["b"]
        assert [change.kind for change in store.changes(position, follow=False)] == ["delete"]
        assert store.set("gone", {}).version > gone.version


def test_the_ttl_is_in_the_stored_payload(path, clock):
    with crux.open(path, clock=clock) as store:
        store.set("a", {"_expiresAt": 1}, ttl=60)
    [(deadline, payload)] = sql(path, "SELECT deadline, payload FROM records")
    assert deadline == (clock.now + 60) * 1000
    envelope = {"_cruxDoc": 1, "_expiresAt": deadline, "value": {"_expiresAt": 1}}
    assert json.loads(payload).items() >= envelope.items()


def test_a_relative_path_holds_after_a_change_of_folder(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with crux.open(path.name) as store:
        store.set("a", {})
        monkeypatch.chdir(path.parent.parent)
        assert store.count() == 1


def test_a_path_that_cannot_be_a_store_is_named(path):
    with pytest.raises(crux.NotFound, match=path.name):
        crux.open(path, create=False)
    with pytest.raises(crux.StorageError, match="folder"):
        crux.open(path / "below.db")
    with pytest.raises(crux.StorageError, match=path.parent.name):
        crux.open(path.parent)
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"target": ""}, "expected a path"),
        ({"target": None}, "expected a path"),
        ({"target": "a\0b"}, "expected a path"),
        ({"target": "nonsense://store"}, "nonsense://"),
        ({"key": "secret"}, "for a server"),
        ({"history": 0}, "history"),
        ({"sweep_every": 0}, "sweep_every"),
    ],
)
def test_a_bad_argument_to_open_is_named(arguments, cause):
    with pytest.raises(crux.InvalidInput, match=cause):
        crux.open(**arguments)


def newer_store(path):
    crux.open(path).close()
    sql(path, f"PRAGMA user_version = {len(MIGRATIONS) + 1}")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: sql(path, "CREATE TABLE records (x)"), "another program"),
        (lambda path: sql(path, "PRAGMA application_id = 7"), "another program"),
        (lambda path: path.write_text("Dear diary,\n" * 500), "not a Crux store"),
        (lambda path: path.write_text("{}"), "not a Crux store"),
        (lambda path: path.write_text("7"), "not a Crux store"),  # SQLite takes one byte for none
        (newer_store, "upgrade Crux"),
    ],
    ids=["tables", "application", "text", "short", "one byte", "newer"],
)
def test_a_file_that_is_not_ours_to_open_is_refused_and_left_untouched(path, make, cause):
    make(path)
    before = path.read_bytes()
    with pytest.raises(crux.Incompatible, match=cause):
        crux.open(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("damage", ["truncated", "overwritten"])
def test_a_damaged_file_is_named_as_corrupt(path, damage):
    with crux.open(path) as store:
        store.set_many({str(n): {"text": "x" * 500} for n in range(500)})
    whole = path.read_bytes()
    kept = whole[: len(whole) // 2]
    path.write_bytes(kept if damage == "truncated" else kept.ljust(len(whole), b"\xaa"))
    with pytest.raises(crux.Corrupt, match=path.name), crux.open(path) as store:
        list(store.scan())


def test_flipped_bytes_raise_nothing_but_storage_errors(path):
    with crux.open(path) as store:
        start = store.position()
        store.index("n")
        for space in "abc":
            store.namespace(space).set_many({str(n): {"n": n} for n in range(30)}, ttl=3600)
    whole, rng, noticed = path.read_bytes(), random.Random(0), 0
    used = [at for at, byte in enumerate(whole) if byte]
    for attempt in range(100):
        damaged = bytearray(whole)
        for at in rng.sample(used, 3):
            damaged[at] = rng.randrange(256)
        (copy := path.with_name(f"{attempt}.db")).write_bytes(damaged)
        try:
            with crux.open(copy, sweep_every=None) as store:
                store.namespaces()
                store.list(deep=True)
                store.namespace("a").list(order_by="n")
                list(store.changes(start, deep=True, follow=False))
                store.namespace("b").set("new", {"n": 1})
        except crux.StorageError:
            noticed += 1
    assert noticed


@pytest.mark.parametrize(
    "payload",
    [b'{"text": "hi"}', b'{"_cruxDoc": 2, "value": {}}', b"\xff\0", b"[" * 5000, 7],
    ids=["bare", "newer", "binary", "deep", "integer"],
)
def test_a_foreign_record_is_an_error_until_it_is_replaced_or_deleted(path, payload):
    with crux.open(path) as store:
        fill(store, "abc")
    sql(path, "UPDATE records SET payload = ?", payload)
    with crux.open(path) as store:
        store.set("whole", {})
        for attempt in (
            lambda: store.get("a"),
            lambda: store.patch("a", {}),
            lambda: store.set_if_absent("a", {}),
            store.list,
        ):
            with pytest.raises(crux.Corrupt, match="not a Crux document"):
                attempt()
        assert read(store, "whole") == {}
        store.set("a", {})
        assert store.delete("b")
        assert store.mutate(lambda tx: tx.delete("c"))
        assert keys(store.list()) == ["a", "whole"]


def test_a_migration_runs_once_when_processes_start_at_once(race, path):
    with crux.open(path) as store:
        store.set("a", {})
    script = """
        from crux.backends import sqlite, sqlite_file
        sqlite_file.MIGRATIONS.append('''
            CREATE TABLE IF NOT EXISTS runs (n);
            -- Slow, so that the others find the old format too.
            WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 1000000)
            INSERT INTO runs SELECT max(n) FROM c;
        ''')
        ready()
        say(crux.open(path).count())
    """
    assert race(3, script) == [["1"]] * 3
    assert sql(path, "SELECT count(*) FROM runs") == [(1,)]


def test_a_migration_that_fails_leaves_the_old_format_whole(path, monkeypatch):
    with crux.open(path) as store:
        store.set("a", {})
    with monkeypatch.context() as patch, pytest.raises(crux.StorageError):
        steps = [*MIGRATIONS, "DELETE FROM records; DROP TABLE absent"]
        patch.setattr("crux.backends.sqlite_file.MIGRATIONS", steps)
        crux.open(path)
    with crux.open(path) as store:
        assert store.count() == 1


def test_a_run_of_gets_sees_each_write_of_another_store_and_lets_it_erase(path):
    with crux.open(path) as reader, crux.open(path) as writer:
        for n in range(20):
            writer.set("a", {"n": n})
            assert {reader.get("a").value["n"] for _ in range(600)} == {n}
        assert writer.erase() == 1
        assert reader.get("a") is None


def test_the_log_grows_in_one_step_and_leaves_the_store_as_it_was(path):
    with crux.open(path) as store:
        id = store.position()[:8]
        for n in range(60):
            store.set(str(n), {})
        assert path.with_name("store.db-wal").stat().st_size >= 4 * 2**20
    assert path.stat().st_size < 100_000
    with crux.open(path) as store:
        assert (store.count(), store.position()[:8]) == (60, id)


def test_rewriting_one_document_keeps_the_files_bounded(path):
    with crux.open(path) as store, store.watch(lambda tx: tx.get("a")) as idle:
        idle.next()
        for n in range(300):
            store.set("a", {"text": str(n % 10) * 100_000})
        assert size(path) < 6_000_000


def test_sweeps_keep_expired_documents_and_history_from_piling_up(path, clock):
    sizes = []
    for turn in range(12):
        with crux.open(path, clock=clock, history=10, sweep_every=None) as store:
            store.index("n")
            store.set_many({f"{turn:02}/{n:0100}": {"n": n} for n in range(500)}, ttl=1)
            clock.advance(61)
            store.sweep()
        sizes.append(size(path))
    assert sizes[-1] <= sizes[3] * 1.1


def test_a_full_disk_fails_one_write_and_not_its_neighbours(spawn, path):
    pytest.importorskip("resource")
    script = """
        import asyncio, resource
        store = crux.open(path)
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, most))

        async def main():
            values = [{"text": "x" * 4_000_000 * (n == 10)} for n in range(21)]
            writes = [store.aset(f"{n:02}", value) for n, value in enumerate(values)]
            for result in await asyncio.gather(*writes, return_exceptions=True):
                say(type(result).__name__)

        asyncio.run(main())
        say(store.count())
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        store.set("large", {"text": "x" * 4_000_000})
    """
    assert spawn(script).finish() == [*["Doc"] * 10, "StorageError", *["Doc"] * 10, "20"]
    with crux.open(path) as store:
        assert keys(store.list()) == [*[f"{n:02}" for n in range(21) if n != 10], "large"]
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
