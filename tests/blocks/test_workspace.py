"""Files, folders, mounts, transactions and live views."""

import asyncio
import io
from contextlib import suppress
from hashlib import sha256
from pathlib import PurePosixPath

import pytest

import crux
from crux import limits
from crux.blocks import Mount, Workspace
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


def test_a_path_that_ends_in_a_slash_never_becomes_a_file(local):
    files = Workspace(local)
    files.write("a", "1")
    for call in files.move, files.copy, lambda _, to: files.write(to, "2"):
        for target in "archive/", "archive/.":
            with pytest.raises(crux.InvalidInput, match="names a folder"):
                call("a", target)
    files.write("d/b", "2")
    files.move("d/", "e/")
    assert texts(files) == {"a": "1", "e/b": "2"}
    assert files.delete("e/", recursive=True) == 1


def test_an_accent_is_the_same_composed_or_not(store):
    files = Workspace(store)
    files.write("cafe\u0301.txt", "1")
    files.append("caf\u00e9.txt", "2")
    assert texts(files) == {"caf\u00e9.txt": "12"}
    assert len(files.glob("cafe\u0301*")) == 1


def test_a_handle_with_a_read_only_mount_cannot_clear(store, drive):
    Workspace(store).write("a", "1")
    with pytest.raises(crux.PermissionDenied, match="read-only"):
        drive(Workspace(store, mounts=["/outputs", Mount("/workspace", read_only=True)])).clear()
    assert Workspace(store).read_text("a") == "1"
    assert drive(Workspace(store)).clear() and Workspace(store).view() == []


@pytest.mark.parametrize("method", ["awrite", "aappend", "aput"])
def test_cancelling_an_upload_stops_its_source_and_writes_nothing(store, method):
    files = Workspace(store)

    async def main():
        waiting, stopped = asyncio.Event(), asyncio.Event()

        async def source():
            yield BIG
            waiting.set()
            with suppress(asyncio.CancelledError):  # so that it seems to have come to its end
                await asyncio.sleep(PATIENCE * 2)
            stopped.set()

        if method == "aput":
            task = asyncio.create_task(store.blobs.aput(source()))
        else:
            task = asyncio.create_task(getattr(files, method)("a", source()))
        await waiting.wait()
        task.cancel()
        await asyncio.wait_for(stopped.wait(), PATIENCE)

    asyncio.run(main())  # which waits for the upload's thread
    assert files.stat("a") is None
    with pytest.raises(crux.NotFound):
        store.blobs.read(crux.Blob(sha256(BIG).hexdigest(), len(BIG)))
