"""Blobs as files: where they are, that they are synced, and that none is lost or left behind."""

import os
import random
import shutil
import tracemalloc
from itertools import repeat

import pytest
from obstore.store import LocalStore, MemoryStore

import crux
from crux import limits
from crux.testing.conformance.test_blobs import BIG, collect, is_gone

on_disk = pytest.mark.parametrize("open_store", ["file", "remote"], indirect=True)


def blob_files(folder):
    return sorted(file for file in folder.rglob("*/*/*/*") if file.is_file())


@on_disk
def test_a_blob_and_its_folders_are_synced_before_put_returns(open_store, path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: (synced.add(os.fstat(fd).st_ino), fsync(fd)))
    open_store().blobs.put(b"x")
    [file] = blob_files(path.parent)
    assert file.parents[2].name == "store.db-blobs"
    assert {each.stat().st_ino for each in (file, *file.parents[:4])} <= synced


def test_a_private_stores_blobs_are_private_too(path):
    path.touch(0o600)
    with crux.open(path) as store:
        store.blobs.put(b"x")
    assert path.with_name("store.db-blobs").stat().st_mode & 0o777 == 0o700


@on_disk
def test_the_same_bytes_are_kept_once_in_a_namespace_and_never_shared(open_store, path):
    store = open_store()
    for _ in range(100):
        store.set("a", {}, blobs=[store.blobs.put(b"same")])
    assert len(blob_files(path.parent)) == 1
    store.namespace("other").blobs.put(b"same")
    assert len(blob_files(path.parent)) == 2


@on_disk
@pytest.mark.parametrize("harm", ["changed", "cut", "deleted"])
def test_damage_is_named_and_putting_the_bytes_again_mends_it(open_store, path, harm):
    store = open_store()
    store.set("a", {}, blobs=[blob := store.blobs.put(BIG)])
    [file] = blob_files(path.parent)
    if harm == "deleted":
        file.unlink()
    else:
        file.write_bytes(BIG[:-1] + (bytes([BIG[-1] ^ 1]) if harm == "changed" else b""))
        assert store.blobs.read(blob, 0, 9) == BIG[:9]
    with pytest.raises(crux.Corrupt, match="missing" if harm == "deleted" else "checksum"):
        store.blobs.read(blob, len(BIG) - 3, 1)
    store.blobs.put(BIG)
    assert store.blobs.read(blob) == BIG
    assert len(blob_files(path.parent)) == 1


def test_a_damaged_document_lets_go_of_its_blobs(path, clock):
    with crux.open(path, clock=clock) as store:
        store.set("a", {}, blobs=[store.blobs.put(b"x")])
        with store._session.backend.write() as writer:
            writer.put([(store._namespace.address("a"), None, b"damaged")])
        store.delete("a")
        collect(store, clock)
    assert blob_files(path.parent) == []


def test_an_upload_that_was_killed_is_collected_or_erased(path, spawn, clock):
    script = """
        def parts():
            yield bytes(2**20)
            ready()
        crux.open(path, clock=lambda: float(args[1])).namespace(args[0]).blobs.put(parts())
    """
    for child in [spawn(script, name, clock.now) for name in ("kim", "mei")]:
        assert child.hear() == "ready"
        child.kill()
    with crux.open(path, clock=clock) as store:
        store.sweep()
        assert len(blob_files(path.parent)) == 2
        store.namespace("kim").erase()
        assert len(blob_files(path.parent)) == 1
        collect(store, clock)
    assert blob_files(path.parent) == []


def test_a_slow_upload_is_kept_and_a_stalled_or_erased_one_is_refused(path, clock):
    def parts(between):
        for _ in range(3):
            yield bytes(limits.MIB)
            between()

    def dawdle():
        clock.advance(limits.BLOB_GRACE_SECONDS * 0.6)
        store.sweep()

    with crux.open(path, clock=clock) as store:
        for trouble in store.erase, lambda: collect(store, clock):
            with pytest.raises(crux.Unavailable, match="dropped"):
                store.blobs.put(parts(trouble))
            assert blob_files(path.parent) == []
        assert store.blobs.read(store.blobs.put(parts(dawdle))) == bytes(3 * limits.MIB)


def test_a_collector_in_another_process_never_takes_a_blob_that_a_commit_holds(
    path, spawn, monkeypatch
):
    script = """
        store = crux.open(path)
        say("ready")
        while True:
            store.sweep()
            time.sleep(0.001)
    """
    sweeper, held = spawn(script), {}
    assert sweeper.hear() == "ready"
    with crux.open(path) as store:
        # The grace period closes in on how long a write takes, so that the two keep meeting.
        grace, refused = 0.004, 0
        while len(held) < 40 or refused < 20:
            monkeypatch.setattr("crux.engine.blob_ledger.grace_from", lambda now: now + 60_000)
            data = os.urandom(9)
            store.set("held", {}, blobs=[blob := store.blobs.put(data)])
            soon = int(grace * 1000)
            monkeypatch.setattr("crux.engine.blob_ledger.grace_from", lambda now, n=soon: now + n)
            store.delete("held")
            try:
                store.set(blob.id, {}, blobs=[blob])
                held[blob], grace = data, grace * 0.8
            except crux.NotFound:
                refused, grace = refused + 1, grace * 1.5
        sweeper.kill()
        sweeper.wait()
        store.sweep()
        assert {blob: store.blobs.read(blob) for blob in held} == held
        assert len(blob_files(path.parent)) == len(held) == store.count()


@pytest.mark.parametrize("seed", range(3))
def test_the_files_are_those_that_documents_hold(path, clock, seed):
    rng = random.Random(seed)
    with crux.open(path, clock=clock, sweep_every=None) as store:

        def step(place):
            key, ttl = rng.choice("abc"), rng.choice([None, None, 5])
            blobs = [place.blobs.put(bytes([rng.randrange(9)])) for _ in range(rng.randrange(3))]
            rng.choice([
                *[lambda: place.set(key, {}, ttl=ttl, blobs=blobs)] * 4,
                lambda: place.set_if_absent(key, {}, blobs=blobs),
                lambda: place.get(key) and place.patch(key, {}, blobs=blobs or None),
                lambda: place.write([crux.Set(key, {}, blobs=blobs), crux.Delete("a")]),
                lambda: place.touch(key, ttl),
                lambda: place.mutate(lambda tx: [step(tx), step(tx)]),
                place.clear,
            ])()  # fmt: skip

        for _ in range(10):
            for _ in range(12):
                step(store.namespace(*"x" * rng.randrange(2)))
                clock.advance(1)
            clock.advance(5)
            collect(store, clock)
            held = {(doc.namespace, blob) for doc in store.scan(deep=True) for blob in doc.blobs}
            assert not any(is_gone(store.namespace(*place), blob) for place, blob in held)
            assert len(blob_files(path.parent)) == len(held)


@pytest.mark.parametrize("kind", ["folder", "LocalStore", "MemoryStore"])
def test_blobs_go_where_they_are_told(path, clock, kind):
    folder, objects = path.parent / "else" / "where", MemoryStore()
    given = {"folder": folder, "LocalStore": LocalStore(folder, mkdir=True)}.get(kind, objects)

    def count():
        return len(blob_files(folder.parent)) + len(objects.list().collect()[1:])

    with crux.open(path, blobs=given, clock=clock) as store:
        store.set("a", {}, blobs=[blob := store.blobs.put(BIG * 5), store.blobs.put(b"")])
    with crux.open(path, blobs=given, clock=clock) as store:
        assert (store.blobs.read(blob), count()) == (BIG * 5, 2)
        store.delete("a")
        collect(store, clock)
        assert count() == 0
    assert not (path.parent / "store.db-blobs").exists()


def test_a_process_with_the_wrong_folder_says_so_and_forgets_nothing(path):
    with crux.open(path) as store:
        blob = store.blobs.put(b"x")
    moved = shutil.move(f"{path}-blobs", path.parent / "moved")
    with crux.open(path) as store:
        for work in lambda: store.blobs.read(blob), lambda: store.blobs.put(b"y"), store.erase:
            with pytest.raises(crux.StorageError, match="blobs are not in"):
                work()
    with crux.open(path, blobs=moved) as store:
        store.erase()
    assert blob_files(path.parent) == []


def test_bad_places(path):
    for bad in "", 5, "ftp://bucket", LocalStore():
        with pytest.raises(crux.InvalidInput, match="blobs"):
            crux.open(blobs=bad)
    path.write_bytes(b"")
    with crux.open(blobs=path) as store, pytest.raises(crux.StorageError, match="Not a directory"):
        store.blobs.put(b"x")


@on_disk
def test_a_blob_past_the_limit_is_refused_and_leaves_nothing(open_store, path, monkeypatch):
    monkeypatch.setattr(limits, "BLOB_BYTES", limits.MIB - 1)
    with pytest.raises(crux.LimitExceeded):
        open_store().blobs.put(repeat(bytes(1000)))
    assert blob_files(path.parent) == []


def test_a_forked_child_uses_a_folder_and_is_told_about_obstore(spawn):
    script = """
        from obstore.store import MemoryStore
        stores = crux.open(path), crux.open(blobs=MemoryStore())
        blobs = [store.blobs.put(b"parent") for store in stores]
        if not os.fork():
            say(stores[0].blobs.read(stores[0].blobs.put(b"child")).decode())
            try:
                stores[1].blobs.read(blobs[1])
            except crux.UsageError:
                say("refused")
            os._exit(0)
        os.wait()
    """
    assert spawn(script).finish() == ["child", "refused"]


@on_disk
def test_a_big_blob_passes_through_little_memory(open_store):
    store = open_store()
    tracemalloc.start()
    try:
        blob = store.blobs.put(repeat(BIG, 32))
        assert sum(map(len, store.blobs.stream(blob))) == 32 * len(BIG)
        assert tracemalloc.get_traced_memory()[1] < 20 * limits.MIB
    finally:
        tracemalloc.stop()
