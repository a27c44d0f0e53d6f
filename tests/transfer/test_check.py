"""`check` fails on each kind of damage."""

import os
import struct
from contextlib import closing

import apsw
import pytest

import crux
from crux import Corrupt, CruxError, InvalidInput
from crux.testing import WordEmbedder
from crux.transports import data
from tests.transfer.conftest import exported, furnish

A = "address = CAST(char(0, 2) || 'user' || char(0, 2) || 'kim' || char(0, 1) || 'a' AS BLOB)"
B = A.replace("'a'", "'b'")


def own(table):
    return f"substr(address, 3, {len(table)}) = CAST('{table}' AS BLOB) AND address > x'f0'"


def swap(old, new, where):
    replaced = f"CAST(replace(payload, '{old}', '{new}') AS BLOB)"
    return f"UPDATE records SET payload = {replaced} WHERE {where}"


DAMAGE = {
    "'a' in ('user', 'kim'): a stored record is not": swap("{", "[", A),
    "not a Crux document": swap('"_cruxDoc":1,', "", A),
    "has another key": swap('"key":"a"', '"key":"x"', A),
    "has not been given out": swap('"version":', '"version":99', A),
    "another expiry time": f"UPDATE records SET deadline = NULL WHERE {A}",
    "address of a stored record": f"UPDATE records SET address = x'0002ff' WHERE {A}",
    "the index on n": f"DELETE FROM entries WHERE {A}",
    "does not have it": swap('"n":2', '"n":3', A),
    "more entries": "INSERT INTO entries SELECT CAST(term || 'x' AS BLOB), address, record "
    "FROM entries",
    "an index: ": swap('"fields"', '"fiends"', own("indexes")),
    "stored text is damaged": f"UPDATE cards SET texts = x'c1' WHERE {A}",
    "a vector is a list": f"UPDATE cards SET vectors = substr(vectors, 2) WHERE {B}",
    "NaN": f"UPDATE cards SET vectors = x'{'ff' * 32}' WHERE {B}",
    "length 1": f"UPDATE cards SET vectors = x'{struct.pack('<8f', *[1] * 8).hex()}' WHERE {B}",
    "another namespace": f"UPDATE cards SET shelf = x'0001' WHERE {B}",
    "or expiry time": f"UPDATE cards SET deadline = 5 WHERE {B}",
    "belong to no document": f"UPDATE cards SET record = 999 WHERE {B}",
    "the change log: an entry": "UPDATE log SET entry = x'00' WHERE position = 3",
    "a server's key: ": swap("}", "", own("keys")),
    "is unknown": f"DELETE FROM records WHERE {own('blobs')}",
    "not those that are kept": f"DELETE FROM records WHERE {own('holds')}",
    "gone still hold": f"DELETE FROM records WHERE {B}",
    "time for collecting": f"UPDATE records SET deadline = 9 WHERE {own('blobs')}",
    "the blob '": f"UPDATE records SET payload = x'c1' WHERE {own('blobs')}",
    "the file: ": "PRAGMA writable_schema = ON; UPDATE sqlite_schema "
    "SET sql = replace(sql, '(shelf)', '(texts)') WHERE name = 'cards_by_shelf'",
}


@pytest.fixture
def furnished(path, clock):
    with crux.open(path, clock=clock, embed=WordEmbedder(8)) as store:
        furnish(store)
    assert data.check(path) == data.Checked(3, 2, [])
    return path


def problems(path):
    return "\n".join(data.check(path).problems)


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_to_a_record_is_found(furnished, message):
    with closing(apsw.Connection(str(furnished))) as connection:
        connection.execute(DAMAGE[message]).fetchall()
    assert message in problems(furnished)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.unlink(), "is missing"),
        (lambda file: file.write_bytes(b"pictura"), "checksum"),
        (lambda file: file.write_bytes(b"pict"), "checksum"),
        (lambda file: file.parents[2].rename(file.parents[3] / "away"), "blobs are not in"),
    ],
)
def test_damage_to_a_blob_is_found_and_stops_a_backup(furnished, damage, message):
    [file] = [f for f in furnished.parent.glob("*-blobs/*/*/*") if f.read_bytes() == b"picture"]
    damage(file)
    assert message in problems(furnished)
    with crux.open(furnished) as store, pytest.raises(crux.StorageError, match=message):
        data.backup(store, furnished.parent / "copy.db")
    assert list(furnished.parent.glob("copy*")) == []


def is_found(path):
    try:
        return bool(problems(path))
    except CruxError:  # it does not even open
        return True


def test_any_page_that_is_lost_or_garbled_is_found(furnished):
    whole = furnished.read_bytes()
    for at in range(0, len(whole), 4096):
        for page in b"\0" * 4096, b"\x0d" * 4096:
            furnished.write_bytes(whole[:at] + page + whole[at + 4096 :])
            assert is_found(furnished), at
        furnished.write_bytes(whole[:at])
        assert is_found(furnished), at


def test_an_export_names_the_document_that_is_damaged(furnished, clock):
    with closing(apsw.Connection(str(furnished))) as connection:
        connection.execute(swap("{", "[", A))
    with crux.open(furnished, clock=clock) as store:
        with pytest.raises(Corrupt, match=r"'a' in \('user', 'kim'\).*crux check"):
            exported(store)
        store.namespace("user", "kim").delete("a")
        assert data.check(store).problems == []


def test_an_export_is_checked_without_a_store(opened, saved):
    furnish(store := opened())
    assert data.check(saved(file := exported(store), "all.jsonl")) == data.Checked(3, 2, [])
    assert "checksum" in problems(saved(file.replace(b"007", b"008"), "all.jsonl"))
    with pytest.raises(InvalidInput, match="neither"):
        data.check(saved("id\n1"))


def test_a_blob_that_is_erased_meanwhile_is_no_damage(opened):
    furnish(store := opened())
    assert data.check(store, progress=lambda *_: store.erase()) == data.Checked(3, 2, [])


def test_naming_an_open_stores_file_keeps_its_locks(furnished, spawn):
    with crux.open(furnished) as store:
        store.set("before", {})
        data.check(furnished)
        data.import_from(crux.open(), furnished, access_keys=False)
        spawn("crux.open(path).close()").finish()  # the last to close would remove the log
        assert os.path.exists(f"{furnished}-wal")
