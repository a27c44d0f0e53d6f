"""Files, folders, mounts, versions, snapshots, quotas and expiry."""

import asyncio
import io
from hashlib import sha256
from itertools import repeat
from pathlib import PurePosixPath

import pytest

import crux
from crux import limits
from crux.blocks import Mount, Workspace
from crux.blocks.workspace import Difference
from crux.testing.conformance.suite import PATIENCE, reaches, stays_quiet
from crux.testing.conformance.test_blobs import BIG


def paths(files):
    return [file.path.removeprefix("/workspace/") for file in files]


def texts(files):
    return {path: files.read_text(path) for path in paths(files.view())}


def test_a_files_life(store, drive):
    files = drive(Workspace(store.namespace("thread", "42"), author="kim"))
    made = files.write("notes/a.txt", "one\n", metadata={"n": 1})
    assert (made.path, made.size, made.version) == ("/workspace/notes/a.txt", 4, 1)
    assert (made.sha256, made.media_type) == (sha256(b"one\n").hexdigest(), "text/plain")
    assert files.stat(PurePosixPath("/workspace/./notes//a.txt")) == made
    files.append("notes/a.txt", "two\n")
    edited = files.edit("notes/a.txt", "one", "1")
    assert (edited.version, edited.metadata, edited.author) == (3, {"n": 1}, "kim")
    assert files.read_text("notes/a.txt") == "1\ntwo\n"
    assert [v.action for v in files.history("notes/a.txt")] == ["edit", "append", "write"]
    assert files.diff("notes/a.txt").endswith("@@ -1,2 +1,2 @@\n-one\n+1\n two\n")
    files.write("/outputs/b.bin", io.BytesIO(BIG))
    assert b"".join(files.stream("/outputs/b.bin")) == files.read_bytes("/outputs/b.bin") == BIG
    assert files.read_bytes("/outputs/b.bin", limits.MIB - 2, 5) == BIG[limits.MIB - 2 :][:5]
    assert paths(files.copy("/outputs/b.bin", "notes/b")) == ["notes/b"]
    assert paths(files.move("notes", "old/notes")) == ["old/notes/a.txt", "old/notes/b"]
    assert files.list("/workspace").folders == ["/workspace/old"]
    assert files.read_bytes("old/notes/b") == BIG
    assert (files.delete("old", recursive=True), files.delete("old/notes/b")) == (2, 0)
    assert files.stat("old/notes/b") is None and files.list("/workspace").folders == []
    with pytest.raises(crux.NotFound, match="no file /workspace/old/notes/b"):
        files.read_bytes("old/notes/b")
    assert (files.usage().files, files.usage().bytes) == (1, len(BIG))


def test_a_stream_from_a_coroutine(local):
    async def main():
        files = Workspace(local)
        await files.awrite("a", BIG)
        await files.awrite("b", files.astream("a"))
        return await files.aread_bytes("b")

    assert asyncio.run(main()) == BIG


ESCAPES = ["../x", "/workspace/../outputs/x", "/etc/passwd", "/workspace2/x", "/WORKSPACE/x"]
ESCAPES += ["a\\..\\b", "a\0b", "a\x01b", "a\nb", "\ud800", "", None, b"a", "x" * 900, "a/" * 70]


@pytest.mark.parametrize("path", ESCAPES, ids=lambda path: ascii(path)[:20])
def test_no_path_leaves_its_mount(local, path):
    files = Workspace(local)
    files.write("a", "x")
    calls = [files.stat, files.list, files.glob, files.read_bytes, files.history, files.delete]
    calls += [lambda p: files.write(p, "x"), lambda p: files.append(p, "x")]
    calls += [lambda p: files.copy("a", p), lambda p: files.move(p, "b")]
    for call in [*calls, lambda p: files.grep("x", p)]:
        with pytest.raises(crux.InvalidInput):
            call(path)
    assert texts(files) == {"a": "x"}


def test_a_handle_reaches_only_its_mounts_and_changes_only_the_writable(local):
    owner = Workspace(local, mounts=["/workspace", "/in", "/private"])
    owner.snapshot("empty")
    owner.write_many({"/in/a": "given", "/private/a": "hidden"})
    files = Workspace(local, mounts=["/workspace", Mount("/in", read_only=True)])
    for change in (
        lambda: files.write("/in/b", "x"),
        lambda: files.append("/in/a", "x"),
        lambda: files.edit("/in/a", "given", "x"),
        lambda: files.move("/in", "in"),
        lambda: files.delete("/in/a"),
        lambda: files.delete("/in", recursive=True),
        lambda: files.undo("/in/a"),
        lambda: files.revert("/in/a", 1),
        lambda: files.touch("/in/a", 1),
        lambda: files.finalize("/in/a"),
    ):
        with pytest.raises(crux.PermissionDenied, match="read-only"):
            change()
    assert paths(files.copy("/in", "in")) == ["in/a"]
    assert files.list().folders == ["/in", "/workspace"]
    for seen in files.glob("/*/**"), files.grep(".").matches, files.changed_since("empty"):
        assert paths(seen) == ["/in/a", "in/a"]
    assert files.restore("empty") == 1
    assert texts(owner) == {"/in/a": "given", "/private/a": "hidden"}


def test_bad_options(local):
    for options in [
        *({"mounts": m} for m in ([], "/a", ["a"], ["/a/b"], ["/"], ["/a", "/a"], {"/a": "ro"})),
        *({name: 0} for name in ("history", "keep_deleted", "author")),
        {"history": 101},
        {"max_bytes": -1},
    ]:
        with pytest.raises(crux.InvalidInput):
            Workspace(local, **options)
    files = Workspace(local)
    for call in (
        lambda: Mount("/a", ttl=0),
        lambda: files.write("a", "x", ttl=0),
        lambda: files.write("a", None),
        lambda: files.write("a", "\ud800"),
        lambda: files.write("/workspace", "x"),
        lambda: files.write("a", "x", metadata={"x": "x" * 9000}),
        lambda: files.write_many({"a": "x", "./a": "y"}),
        lambda: files.list(limit=0),
        lambda: files.list(cursor="nonsense"),
        lambda: files.glob("*", limit=0),
        lambda: files.glob("{a,b}" * 7),
        lambda: files.grep("x", limit=0),
        lambda: files.read_bytes("a", -1),
        lambda: files.edit("a", "", "x"),
        lambda: files.copy("/", "a"),
    ):
        with pytest.raises(crux.InvalidInput):
            call()
    assert files.store.count() == 0


def test_files_and_folders_do_not_take_each_others_place(local):
    files = Workspace(local)
    files.write_many({"d/a": "x", "f": "y"})
    for call in files.read_text, files.delete, lambda path: files.write(path, "x"):
        with pytest.raises(crux.InvalidInput, match="is a folder"):
            call("d")
    for call in lambda: files.write("f/a/b", "x"), lambda: files.write_many({"g": "", "g/h": ""}):
        with pytest.raises(crux.Conflict, match="is a file"):
            call()
    with pytest.raises(crux.InvalidInput, match="overlap"):
        files.move("d", "d/e")
    with pytest.raises(crux.Conflict, match="exists already"):
        files.move("f", "d/a")
    files.move("f", "d/a", overwrite=True)
    assert texts(files) == {"d/a": "y"}


def test_nothing_stops_at_the_first_page(store):
    files, names = Workspace(store), [f"d/{n:04}" for n in range(1100)]
    files.snapshot("empty")
    files.write_many(dict.fromkeys([*names, "/outputs/x"], "word"))
    for folder, deep, wanted in ("d", False, names), ("/", True, ["/outputs/x", *names]):
        page = files.list(folder, recursive=deep, limit=400)
        found = page.files
        while page.cursor:
            page = files.list(folder, recursive=deep, limit=400, cursor=page.cursor)
            found += page.files
        assert paths(found) == wanted
    assert len(files.grep("word", limit=2000).matches) == len(files.view()) == 1101
    assert files.restore("empty") == 1101
    files.drop_snapshot("empty")
    assert files.store.count("s:") == files.store.count("f:") == 0


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("*.py", "a.py"),
        ("**/*.py", "a.py src/b.py src/x/c.py"),
        ("src/*", "src/b.md src/b.py"),
        ("src/**", "src/b.md src/b.py src/x/c.py"),
        ("s?c*/[bd].{py,txt}", "src/b.py src2/d.txt"),
        ("{src/x,src2}/*", "src/x/c.py src2/d.txt"),
        ("/*/*.py", "/outputs/e.py a.py"),
        ("src/b.py", "src/b.py"),
        ("src/b", ""),
    ],
)
def test_globs(local, pattern, wanted):
    files = Workspace(local)
    names = "a.py", "src/b.py", "src/b.md", "src/x/c.py", "src2/d.txt", "/outputs/e.py"
    files.write_many(dict.fromkeys(names, ""))
    assert paths(files.glob(pattern)) == wanted.split()


def test_undo_walks_back_through_all_the_history_and_revert_goes_anywhere(local):
    files = Workspace(local, history=4)
    for n in range(6):
        files.write("a", str(n))
    files.finalize("a")
    for change in files.undo, files.delete, lambda path: files.append(path, "x"):
        with pytest.raises(crux.Conflict, match="is final"):
            change("a")
    assert not files.reopen("a").final
    assert files.undo("a") and files.read_text("a") == "4"
    with pytest.raises(crux.NotFound, match="not kept"):
        files.undo("a")
    assert files.revert("a", 6) and files.read_text("a") == "5"
    with pytest.raises(crux.Conflict, match="at version 10, not at version 9"):
        files.write("a", "x", if_version=9)

    files.write("b", "one")
    files.write("b", "two")
    files.delete("b")
    assert files.diff("b").endswith("-two\n\\ No newline at end of file\n")
    assert [files.undo("b") and files.read_text("b") for _ in range(3)] == ["two", "one", None]
    with pytest.raises(crux.NotFound, match="no change"):
        files.undo("b")


def test_a_deleted_files_history_lasts_as_long_as_it_was_asked_to(local, clock):
    files = Workspace(local, keep_deleted=60)
    for name in "abc":
        files.write(name, name)
        files.delete(name, purge=name == "c")
    files.undo("a")
    assert (files.read_text("b", version=1), files.history("c")) == ("b", [])
    clock.advance(60)
    assert (len(files.history("a")), files.history("b"), texts(files)) == (3, [], {"a": "a"})


def test_purging_a_mount_takes_what_was_deleted_there_before(local):
    files = Workspace(local)
    files.write_many({"d/a": "1", "d/b": "2", "/outputs/c": "3"})
    files.delete("d/a")
    with pytest.raises(crux.InvalidInput, match="is a folder"):
        files.delete("/", recursive=True)
    assert files.delete("/workspace", recursive=True, purge=True) == 1
    assert files.history("d/a") == files.history("d/b") == []
    assert texts(files) == {"/outputs/c": "3"}


def test_snapshots(store, drive):
    files = drive(Workspace(store, history=1))
    files.write_many({"a": "1", "b": BIG, "d/x": "1", "same": "1"})
    files.snapshot("then")
    files.write("a", "2")
    files.delete("b")
    files.delete("d/x")
    files.write_many({"b/x": "2", "d": "2", "same": "2"})
    files.write("same", "1")
    assert files.changed_since("then")[:3] == [
        Difference("/workspace/a", "changed"),
        Difference("/workspace/b", "deleted"),
        Difference("/workspace/b/x", "added"),
    ]
    assert "-1" in files.diff("a", snapshot="then")
    assert files.restore("then") == 5
    assert files.changed_since("then") == [] and files.read_bytes("b") == BIG
    with pytest.raises(crux.Conflict):
        files.snapshot("then")
    assert [snapshot.name for snapshot in files.snapshots()] == ["then"]
    files.drop_snapshot("then")
    with pytest.raises(crux.NotFound, match="no snapshot"):
        files.read_text("a", snapshot="then")


def test_quotas_refuse_growth_alone_and_stay_right_when_files_expire(store, clock):
    files = Workspace(store, max_files=2, max_bytes=10)
    files.write("a", "12345", ttl=60)
    files.write("b", "123")
    for change in (
        lambda: files.write("c", ""),
        lambda: files.append("b", "456"),
        lambda: files.write("b", repeat(b"endless")),
        lambda: files.upload(repeat(b"endless")),
    ):
        with pytest.raises(crux.LimitExceeded, match="quota"):
            change()
    Workspace(store, max_files=0, max_bytes=0).move("b", "c")
    with files.watch(lambda joined: joined.usage().bytes) as live:
        assert live.next(PATIENCE) == 8
        clock.advance(60)
        reaches(live, 3)
    files.write("d", "1234567")
    assert (files.usage().files, files.usage().bytes) == (2, 10)


def test_a_quota_is_freed_by_more_expired_files_than_one_write_settles(local, clock):
    files = Workspace(local, max_bytes=1500)
    files.write_many({f"d/{n}": "x" for n in range(1500)}, ttl=1)
    clock.advance(1)
    files.write("big", "x" * 1500)
    assert files.usage().bytes == 1500
    local.flush()
    assert files.store.count("x") == 0 and files.store.count("f:") == 1


def test_an_expired_file_is_gone_from_everywhere_without_a_sweep(store, clock):
    files = Workspace(store, mounts=[Mount("/workspace", ttl=60), "/outputs"])
    files.write_many({"d/e/a": "word", "kept": "x", "moved": "x"})
    files.snapshot("then")
    clock.advance(30)
    assert files.append("d/e/a", "s").expires_at.timestamp() == clock.now + 30
    files.touch("kept", None)
    files.move("moved", "/outputs/moved")
    clock.advance(30)
    assert paths(files.view()) == ["/outputs/moved", "kept"]
    assert files.list("/workspace").folders == files.history("d/e/a") == []
    assert files.grep("word").matches == [] and files.usage().files == 2
    with pytest.raises(crux.NotFound):
        files.read_text("d/e/a", snapshot="then")
    assert files.write("d", "a file now").version == 1


def test_several_files_change_together_or_not_at_all(store):
    files = Workspace(store)
    blob = files.upload(io.BytesIO(BIG))

    def publish(joined, fail):
        joined.write("a", blob)
        joined.write("b", BIG[1:])
        joined.move("a", "/outputs/a")
        if fail:
            raise KeyError

    with pytest.raises(KeyError):
        files.mutate(lambda joined: publish(joined, fail=True))
    with pytest.raises(crux.UsageError, match="only once"):
        files.mutate(lambda joined: joined.write("a", io.BytesIO(b"small")))
    assert files.view() == []
    store.mutate(lambda tx: (publish(Workspace(tx), fail=False), tx.set("done", {})))
    assert (files.read_bytes("/outputs/a"), files.read_bytes("b")) == (BIG, BIG[1:])


def test_live_views(store, clock):
    files = Workspace(store)
    files.write("a", "1", ttl=60)
    with files.watch() as everything, files.watch(lambda f: f.read_text("a")) as one:
        assert (paths(everything.next(PATIENCE)), one.next(PATIENCE)) == (["a"], "1")
        files.write("b", "x")
        assert paths(everything.next(PATIENCE)) == ["a", "b"]
        stays_quiet(one)
        files.append("a", "2" * 50_000)
        reaches(one, "1" + "2" * 50_000)
        clock.advance(60)
        reaches(everything, [files.stat("b")])


def test_neighbours_share_nothing(store):
    kim = Workspace(store.namespace("kim"))
    blob = kim.upload(b"\0secret")
    kim.write("a", blob)
    for other in Workspace(store.namespace("kimberly")), Workspace(store.namespace("kim"), id="2"):
        assert other.view() == [] and other.usage().bytes == 0
        with pytest.raises(crux.NotFound):
            other.write("a", blob)
        other.clear()
    assert kim.read_bytes("a") == b"\0secret"
