"""Races between processes, crashes, and what a workspace leaves on the disk."""

import random

import pytest

import crux
from crux import limits
from crux.blocks import Workspace
from crux.testing.conformance.test_blobs import BIG, collect
from tests.conftest import KEY
from tests.store.test_blobs import blob_files
from tests.store.test_erase import MARKER, traces  # noqa: F401


def test_processes_lose_no_edit_or_append_and_keep_to_a_quota(shared, race):
    store, opening = shared
    files = Workspace(store)
    files.write("plan", "".join(f"worker {n}: 0\n" for n in range(3)))
    script = f"""
        from crux.blocks import Workspace
        store, me = {opening}, args[0]
        files, small = Workspace(store), Workspace(store, id="small", max_files=10)
        ready()
        for n in range(12):
            files.edit("plan", f"worker {{me}}: {{n}}\\n", f"worker {{me}}: {{n + 1}}\\n")
            files.append("log", f"{{me}} {{n}} {{'.' * 5000}}\\n")
            for block, name in (files, f"claims/{{n}}"), (small, f"{{me}}/{{n}}"):
                try:
                    block.write(name, me, if_version=0)
                    say(block.id)
                except (crux.Conflict, crux.LimitExceeded):
                    pass
    """
    won = [word for words in race(3, script) for word in words]
    assert files.read_text("plan") == "".join(f"worker {n}: 12\n" for n in range(3))
    logged = [tuple(map(int, line.split()[:2])) for line in files.read_lines("log").lines]
    assert sorted(logged) == [(me, n) for me in range(3) for n in range(12)]
    assert (won.count("default"), won.count("small")) == (12, 10)
    assert files.usage().bytes == sum(file.size for file in files.view())


def test_a_killed_writer_leaves_whole_files_and_nothing_that_is_not_collected(path, spawn, clock):
    script = """
        from crux.blocks import Workspace
        files = Workspace(crux.open(path), history=1)
        while True:
            data = os.urandom(200_000)
            files.write_many({"a": data, "b": data[::-1]})
            say("written")
    """
    for writes in range(1, 5):
        child = spawn(script)
        assert [child.hear() for _ in range(writes)] == ["written"] * writes
        with crux.open(path) as store:
            child.kill()
            child.wait()
            assert Workspace(store).read_bytes("a") == Workspace(store).read_bytes("b")[::-1]
    with crux.open(path, clock=clock) as store:
        clock.now = store.now().timestamp()
        collect(store, clock)
        assert len(blob_files(path.parent)) == 2


def test_writing_again_and_again_keeps_the_size_bounded(path, clock):
    with crux.open(path, clock=clock) as store:
        files = Workspace(store)
        for n in range(100):
            assert files.write("same", BIG[:50_000]).version == 1
            files.write("changing", b"\0%d" % n)
        collect(store, clock)
        assert len(files.history("changing")) == 10 and files.store.count() < 20
        assert len(blob_files(path.parent)) == 11


def test_appending_leaves_a_big_file_alone_and_its_parts_few(path):
    rng, whole = random.Random(0), bytearray(BIG * 5)
    with crux.open(path) as store:
        files = Workspace(store)
        files.write("log", whole)
        [big] = blob_files(path.parent)
        for _ in range(150):
            files.append("log", more := rng.choice([b"line\n" * 2000, rng.randbytes(99)]))
            whole += more
        assert files.read_bytes("log") == whole and files.stat("log").size == len(whole)
        assert len(files.store.list("v:", limit=1).docs[0].blobs) < 16
        others = [file.stat().st_size for file in blob_files(path.parent) if file != big]
        assert sum(others) < 10 * (len(whole) - len(BIG * 5))


@pytest.mark.parametrize("open_store", ["file", "remote"], indirect=True)
def test_a_blob_that_cannot_be_read_is_an_error_that_names_its_file(store, path):
    files = Workspace(store)
    files.write("a", "x" * (limits.INLINE_BYTES + 1))
    blob_files(path.parent)[0].unlink()
    for read in files.read_text, files.read_lines, lambda p: files.edit(p, "x", "y"):
        with pytest.raises(crux.Corrupt, match=r"/workspace/a cannot be read.*missing"):
            read("a")
    assert "missing" in files.grep("x").skipped["/workspace/a"]
    assert files.delete("a")


@pytest.mark.parametrize("open_store", ["file", "remote"], indirect=True)
def test_erase_reaches_history_snapshots_and_blobs(store, traces):  # noqa: F811
    files = Workspace(kim := store.namespace("kim"))
    files.write_many({MARKER: MARKER, "big": MARKER * 9000, "gone": f"\0{MARKER}"}, ttl=60)
    files.snapshot(MARKER)
    files.write("big", "harmless")
    files.delete("gone")
    assert len(traces()) > 2
    kim.erase()
    assert traces() == []


def test_a_read_only_key_reads_everything(local):
    Workspace(local).write("a", "x" * 50_000, ttl=60)
    _, secret = crux.Keys(local).create("reader", namespaces=[()], read_only=True)
    with crux.Server(local, admin_key=KEY).start(port=0) as server:
        files = Workspace(client := crux.open(server.url, key=secret))
        assert files.usage().bytes == len(files.read_text("a")) == 50_000
        assert files.grep("x").matches and files.diff("a") and files.context().text
        with pytest.raises(crux.PermissionDenied):
            files.write("a", "y")
        client.close()
