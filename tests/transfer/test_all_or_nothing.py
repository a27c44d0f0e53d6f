"""An import of any size is one commit, and a backup is of one moment."""

import json
import threading
import tracemalloc

import pytest

import crux
from crux import Conflict, EmbedderFailed, InvalidInput, limits
from crux.testing import WordEmbedder
from crux.transports import data
from tests.transfer.conftest import contents, exported, furnish, imported, values


def lines(count, padding=0):
    return "".join(json.dumps({"id": n, "text": "x" * padding}) + "\n" for n in range(count))


@pytest.mark.parametrize(
    ("last", "error", "message"),
    [
        ('{"id": "z", "n": NaN}', InvalidInput, "nan"),
        ('{"id": 0}', InvalidInput, "'0' comes twice"),
        ('{"id": "taken"}', Conflict, "already has 'taken'"),
    ],
)
def test_a_bad_last_row_is_named_and_undoes_the_rest(target, saved, last, error, message):
    target.index("text")
    target.set("taken", {})
    before, position = contents(target), target.position()
    with pytest.raises(error, match=f"rows.jsonl, line 2,501: .*{message}"):
        data.import_from(target, saved(lines(2500) + last, "rows.jsonl"))
    assert (contents(target), target.position()) == (before, position)
    assert data.check(target).problems == []


def test_more_than_a_transaction_holds_goes_in_unseen_until_it_is_whole(opened, saved):
    store, seen, count = opened("store.db"), set(), limits.BATCH + 1
    with store.watch(lambda tx: tx.get("1")) as live:
        assert live.next(timeout=30) is None
        file = saved(lines(count), "rows.jsonl")
        data.import_from(store, file, progress=lambda *_: seen.add(store.count()))
        assert (seen, store.count(), live.next(timeout=30).key) == ({0}, count, "1")


def test_the_feed_and_a_warm_search_learn_of_every_row(target, saved):
    target.set("own", {}, text="x")
    position, _ = target.position(), target.search("x")
    data.import_from(target, saved(lines(2500, 1), "rows.jsonl"), text=["text"])
    assert {c.key for c in target.changes(position, follow=False)} == set(map(str, range(2500)))
    assert len(target.search("x", limit=9999)) == 2501


def test_memory_does_not_grow_with_the_store(opened, saved, tmp_path):
    def peak(count):
        file, export = saved(lines(count, 1500), f"{count}.jsonl"), tmp_path / f"{count}.out"
        one, other = opened(f"{count}.db"), opened(f"{count}-copy.db")
        tracemalloc.start()
        try:
            data.import_from(one, file)
            data.export_to(one, export)
            data.import_from(other, export)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2500) * 1.2 > peak(7500)


@pytest.mark.parametrize("stage", ["Reading", "Writing"])
def test_a_kill_leaves_the_store_as_it_was_and_its_blobs_are_collected(
    opened, spawn, path, clock, saved, stage
):
    source, store = opened(), opened(path.name)
    source.index("n")
    source.set("!", {}, blobs=[source.blobs.put(b"never held")])
    source.set_many({str(n): {"text": "x" * 2000} for n in range(4000)})  # past SQLite's cache
    store.set("own", {})
    before, file = contents(store), saved(exported(source), "all.jsonl")
    script = """
        from crux.transports import data
        def pause(stage, done, total):
            if stage == args[1] and done == total:
                ready()
        data.import_from(crux.open(path), args[0], progress=pause)
    """
    child = spawn(script, file, stage)
    assert child.hear() == "ready"
    child.kill()
    child.wait()
    assert (contents(store), data.check(store).problems) == (before, [])
    clock.advance(limits.BLOB_GRACE_SECONDS + 1)
    store.sweep()
    assert [f.name for f in path.parent.glob("*-blobs/**/*") if f.is_file()] == ["mark"]
    assert data.import_from(store, file).documents == 4001


def test_an_import_that_outlasts_the_grace_period_keeps_its_blobs(opened, target, clock):
    source = opened()
    source.set("!", {}, blobs=[source.blobs.put(b"early")])
    source.set_many({str(n): {"text": "x" * 100_000} for n in range(30)})

    def dawdle(stage, *_):
        if stage == "Reading":
            clock.advance(limits.BLOB_GRACE_SECONDS / 3)
            target.sweep()

    imported(target, exported(source), progress=dawdle)
    assert contents(target) == contents(source)


def test_an_embedder_that_fails_on_a_row_names_it_and_never_holds_the_lock(opened, saved):
    def embed(texts):
        if any("poison" in text for text in texts):
            raise ValueError("refused")
        elsewhere.set("free", {})
        return WordEmbedder(8)(texts)

    elsewhere = opened("store.db", embed=False).namespace("other")
    store = opened("store.db", embed=embed)
    rows = "id,text\n" + "".join(f"{n},word{n}\n" for n in range(300))
    with pytest.raises(EmbedderFailed, match=r"line 279: .*refused"):
        data.import_from(store, saved(rows.replace("word277", "poison")), text=["text"])
    assert values(store) == {}
    data.import_from(store, saved(rows), text=["text"])
    assert store.usage().embedded == 300
    assert store.search("word277", mode="vector")[0].key == "277"


def test_a_backup_has_everything_and_stands_alone(opened, tmp_path):
    key, _ = furnish(store := opened("app.db", embed=WordEmbedder(8)))
    assert data.backup(store, tmp_path / "copy.db") == data.Moved(3, 0, 0, 2, 2, 1)
    before, position = contents(store), store.position()
    store.erase()
    copy = opened("copy.db")
    assert (contents(copy), crux.Keys(copy).list(), data.check(copy).problems) == (
        before,
        [key],
        [],
    )
    assert [change.kind for change in copy.changes(position, follow=False)] == ["reset"]
    assert {(tmp_path / name).stat().st_mode & 0o077 for name in ("copy.db", "copy.db-blobs")} == {
        0
    }
    with pytest.raises(Conflict, match="not overwritten"):
        data.backup(copy, tmp_path / "app.db")


def test_a_backup_of_a_busy_store_is_of_one_moment(spawn, path, tmp_path):
    script = """
        store = crux.open(path)
        store.set_many({f"m{n}": {} for n in range(500)})
        for n in range(100_000):
            blob = store.blobs.put(b"%d" % n)
            store.write([crux.Set(key, {"n": n}, blobs=[blob]) for key in "az"])
            n or say("going")
    """
    assert spawn(script).hear() == "going"
    with crux.open(path) as store:
        data.backup(store, tmp_path / "copy.db", progress=lambda *_: wait_for_a_write(store))
        assert data.check(store).problems == []
    with crux.open(tmp_path / "copy.db") as copy:
        first, last = copy.get_many(["a", "z"])
        assert first.value == last.value == {"n": int(copy.blobs.read(*last.blobs))}


def wait_for_a_write(store):
    with store.watch(lambda tx: tx.get("a")) as live:
        assert live.next(timeout=30) != live.next(timeout=30)


def test_writes_beside_an_import_are_kept(target, saved):
    file = saved(lines(3000), "rows.jsonl")
    importing = threading.Thread(target=data.import_from, args=[target.namespace("in"), file])
    importing.start()
    count = 0
    while importing.is_alive():
        target.mutate(
            lambda tx: tx.set("n", {"n": (d.value["n"] if (d := tx.get("n")) else 0) + 1})
        )
        count += 1
    assert (target.get("n").value["n"], target.namespace("in").count()) == (count, 3000)
