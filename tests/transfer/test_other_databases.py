"""From LangGraph's SQLite store, and to ordinary tables."""

import json
import sqlite3
import time
from contextlib import closing
from datetime import UTC

import pytest
from langgraph.store.sqlite import SqliteStore

import crux
from crux import InvalidInput
from crux.blocks import Facts
from crux.transports import data
from crux.transports.frameworks.langgraph import CruxLangGraphStore

ITEMS = {
    (("users", "kim"), "007"): {"text": "likes tea", "n": 1.5, "more": {"list": [1, None]}},
    (("users", "kim"), ""): {"$langgraph": "its own"},
    (("users", "北京"), "k" * 2000): {},
    (("usersx",), "a"): {"text": "another"},
}


def query(path, sql, *bindings):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.row_factory = sqlite3.Row
        return list(map(dict, connection.execute(sql, bindings)))


@pytest.fixture
def theirs(tmp_path):
    with SqliteStore.from_conn_string(str(path := tmp_path / "langgraph.db")) as store:
        store.setup()
        for (namespace, key), value in ITEMS.items():
            store.put(namespace, key, value)
        store.put(("timed",), "a", {}, ttl=10)
    query(path, "UPDATE store SET created_at = '2024-07-01 10:00:00' WHERE key = '007'")
    return path


def test_a_langgraph_store_reads_back_through_the_adapter(theirs, path):
    with crux.open(path) as store, SqliteStore.from_conn_string(str(theirs)) as original:
        assert data.import_from(store, theirs).documents == 5
        ours = CruxLangGraphStore(store)
        assert ours.list_namespaces() == original.list_namespaces()
        for (namespace, key), value in ITEMS.items():
            item, expected = ours.get(namespace, key), original.get(namespace, key)
            assert (item.key, item.value) == (key, value)
            assert item.created_at == expected.created_at.replace(tzinfo=UTC)
            assert item.updated_at == expected.updated_at.replace(tzinfo=UTC)
        assert [item.key for item in ours.search(("users",), filter={"n": 1.5})] == ["007"]


def test_an_item_keeps_its_deadline_and_the_ttl_that_a_read_renews(theirs, opened, clock):
    clock.now = time.time()
    query(
        theirs,
        "UPDATE store SET expires_at = datetime(?, 'unixepoch') WHERE ttl_minutes",
        due := int(clock.now) + 60,
    )
    query(theirs, "UPDATE store SET expires_at = '2020-01-01 00:00:00' WHERE prefix = 'usersx'")
    assert data.import_from(store := opened(), theirs) == data.Moved(4, expired=1)
    assert store.namespace("timed").get("a").expires_ms == due * 1000
    assert CruxLangGraphStore(store).get(("timed",), "a").value == {}
    assert store.namespace("timed").get("a").expires_at.timestamp() == pytest.approx(
        clock.now + 600, abs=1
    )


def test_langgraphs_vectors_are_searched_without_being_made_again(theirs, opened):
    import numpy as np
    from langgraph.store.sqlite.base import VECTOR_MIGRATIONS

    # By its own schema, since few builds of Python let it load its vector extension.
    query(theirs, VECTOR_MIGRATIONS[0])
    insert = "INSERT INTO store_vectors (prefix, key, field_name, embedding) VALUES (?, ?, ?, ?)"
    for key, field, vector in ("007", "a", [3, 4]), ("007", "b", [0, 2]), ("", "a", [1, 0]):
        query(theirs, insert, "users.kim", key, field, np.float32(vector).tobytes())
    query(theirs, insert, "usersx", "a", "a", bytes(8))
    data.import_from(store := opened(), theirs)
    ours = CruxLangGraphStore(
        store, index={"dims": 2, "embed": lambda texts: [[0, 1]] * len(texts)}
    )
    found = ours.search(("users",), query="up")
    assert [(item.key, round(item.score, 3)) for item in found[:2]] == [("007", 1), ("", 0)]


def test_a_bad_item_is_named_and_another_database_is_refused(theirs, opened):
    query(theirs, "UPDATE store SET value = '[' WHERE key = '007'")
    with pytest.raises(InvalidInput, match=r"row 1 \('007' in \('users', 'kim'\)\)"):
        data.import_from(store := opened(), theirs)
    query(theirs, "DROP TABLE store")
    with pytest.raises(InvalidInput, match="no store of Crux or LangGraph"):
        data.import_from(store, theirs)
    assert store.namespaces() == []


def test_tables_have_a_column_for_each_field_and_change_no_value(opened, path):
    store = opened()
    kim, mei = store.namespace("user", "kim"), store.namespace("user", "mei")
    odd = {'a"; DROP TABLE [user]': 1, "ZIP": 2, "_key": 3, "": 4, "\0": 5}
    kim.set("a", {"zip": "007", "n": 1, "tags": ["é"], "ok": True}, text="hi", ttl=1.5)
    mei.set("a", {"zip": 7, "n": 2, "big": 2**70, **odd})
    store.set("a", {}, blobs=[blob := store.blobs.put(b"x")])
    store.namespace("sqlite_master").set("a", {})
    Facts(kim).add("Likes tea")
    assert data.export_tables(store, path).documents == store.count(deep=True, blocks=True)
    one, two = query(path, "SELECT * FROM user ORDER BY n")
    assert (one["_namespace"], one["_key"], one["_text"]) == ("user/kim", "a", "hi")
    assert (one["zip"], two["zip"], one["ok"], one["tags"]) == ("007", 7, 1, '["é"]')
    assert one["_expires_at"] == "2027-01-15T08:00:01.500+00:00"
    assert (two["big"], two['a"; DROP TABLE [user]']) == (str(2**70), 1)
    assert json.loads(two["_other"]) == {"ZIP": 2, "_key": 3, "": 4, "\0": 5}
    assert blob.id in query(path, "SELECT _blobs FROM documents")[0]["_blobs"]
    assert query(path, "SELECT 1 FROM facts WHERE content = 'Likes tea'")


def test_many_namespaces_and_fields_stay_within_what_sqlite_holds(opened, path):
    store = opened()
    for n in range(250):
        store.namespace(f"n{n:03}").set("a", {"n": n})
    store.set("wide", dict.fromkeys(map(str, range(2500)), 0))
    data.export_tables(store, path)
    tables = query(path, "SELECT name FROM sqlite_master WHERE type = 'table'")
    assert len(tables) == 200
    assert sum(len(query(path, f"SELECT 1 FROM {table['name']}")) for table in tables) == 251
