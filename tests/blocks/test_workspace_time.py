"""Versions, snapshots, expiry, and quotas as files expire."""

from itertools import repeat

import pytest

import crux
from crux.blocks import Mount, Workspace
from crux.blocks.workspace import Difference
from crux.testing.conformance.suite import PATIENCE, reaches
from crux.testing.conformance.test_blobs import BIG
from tests.blocks.test_workspace import paths, texts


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


def test_renewing_a_ttl_uses_up_no_history(store, clock):
    files = Workspace(store)
    files.write("a", "1", ttl=10)
    files.write("a", "2", ttl=10)
    before = files.history("a")
    files.snapshot("s")
    for _ in range(12):
        clock.advance(5)
        assert files.touch("a", 10).version == 2
    assert files.history("a") == before and files.usage().files == 1
    files.undo("a")
    assert files.read_text("a") == "1"
    clock.advance(10)
    assert (files.history("a"), files.usage().files) == ([], 0)


def test_a_handle_with_default_options_shortens_no_files_history(store, clock):
    careful, plain = Workspace(store, history=15, keep_deleted=30 * 86_400), Workspace(store)
    for number in range(14):
        careful.write("a", str(number))
    plain.write("a", "plain")
    plain.delete("a")
    clock.advance(29 * 86_400)
    assert len(plain.history("a")) == 15
    Workspace(store, history=2).write("a", "brief")
    assert len(plain.history("a")) == 2


def test_a_models_overwrite_changes_only_the_content(store, clock):
    files = Workspace(store)
    old = files.write("a", "1", ttl=60, metadata={"from": "kim"}, media_type="text/x-note")
    clock.advance(20)
    [overwrite] = [tool for tool in files.tools(destroy=True) if tool.name == "overwrite_file"]
    overwrite.call({"path": "a", "content": "2"})
    new = files.stat("a")
    assert (new.expires_at, new.metadata) == (old.expires_at, old.metadata)
    assert (new.media_type, files.read_text("a")) == ("text/x-note", "2")
