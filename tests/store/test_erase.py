"""After `erase`, the content is in none of the store's files."""

import random
import threading

import pytest

import crux
from crux.testing.conformance.suite import elsewhere, keys

MARKER = "xyzzyplugh"


@pytest.fixture
def traces(spawn):
    """The files that hold the marker. Another process looks: closing a file drops its locks."""
    script = """
        from pathlib import Path
        forms = [args[0].encode(), args[0].encode().hex().encode()]
        for file in filter(Path.is_file, Path(path).parent.rglob("*")):
            if any(form in file.read_bytes() for form in forms):
                say(file.name)
    """
    return lambda marker=MARKER: spawn(script, marker).finish()


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_left_after_heavy_churn(path, clock, traces, seed):
    rng, kept = random.Random(seed), {}
    with crux.open(path, clock=clock, history=2000, sweep_every=None) as store:
        store.index("text")
        store.index("text", deep=True)
        doomed, neighbour = store.namespace(MARKER), store.namespace("z")
        doomed.index(MARKER)
        for _ in range(400):
            space = rng.choice([doomed, doomed.block("facts"), neighbour, neighbour])
            word, writes = "harmless" if space is neighbour else MARKER, []
            for _ in range(rng.randrange(1, 40)):
                key = f"{rng.randrange(1500)}{word}"
                text = f"{rng.random()}{word * rng.choice([1, 1, 3, 10, 30, 90, 600])}"
                ttl = None if space is neighbour else rng.choice([None, 100])
                gone = rng.random() < 0.25
                writes.append(crux.Delete(key) if gone else crux.Set(key, {"text": text}, ttl))
                if space is neighbour:
                    kept[key] = None if gone else text
            space.write(writes)
            if rng.random() < 0.05:
                clock.advance(30)
                store.sweep()
        assert traces()
        doomed.erase()
        assert traces() == []
        assert {doc.key: doc.value["text"] for doc in store.scan(deep=True, order_by="text")} == {
            key: text for key, text in kept.items() if text
        }


@pytest.mark.parametrize("open_store", ["file", "remote"], indirect=True)
def test_nothing_is_left_of_what_was_deleted_before(open_store, traces):
    store = open_store()
    doomed = store.namespace(MARKER)
    doomed.index("text")
    doomed.drop_index("text")
    doomed.mutate(lambda tx: tx.set(MARKER, {"text": MARKER}))
    doomed.delete(MARKER)
    assert traces()
    assert doomed.erase() == 0
    assert traces() == []


@pytest.mark.parametrize("open_store", ["file", "remote"], indirect=True)
def test_nothing_is_left_of_the_last_write(open_store, traces):
    store = open_store()
    store.namespace("kim").set(MARKER, {"text": MARKER})
    assert traces()
    store.namespace("kim").erase()
    assert traces() == []


def test_nothing_is_left_of_a_contended_transaction(path, traces):
    with crux.open(path) as store:
        doomed, rivals = store.namespace(MARKER), []

        def loser(tx):
            tx.set(MARKER, {})
            rivals.append(threading.Thread(target=doomed.set, args=(MARKER, {})))
            rivals[-1].start()
            rivals[-1].join(0.3)

        doomed.mutate(loser)
        rivals[-1].join()
        assert len(rivals) > 1
        doomed.erase()
        assert traces() == []


def test_erase_raises_while_a_reader_keeps_the_old_pages_and_can_be_repeated(
    path, traces, monkeypatch
):
    monkeypatch.setattr("crux.limits.ERASE_SECONDS", 0.2)
    with crux.open(path) as store:
        store.set(MARKER, {})

        def reader(tx):
            with pytest.raises(crux.Unavailable, match="erase again"):
                elsewhere(store.erase)
            return keys(tx.list())

        assert store.query(reader) == [MARKER]
        assert store.erase() == 0
        assert traces() == []


def test_erase_finishes_while_another_process_writes_and_watches(spawn, path, traces):
    script = """
        store = crux.open(path).namespace("other")
        with store.watch(lambda tx: tx.get("n")) as live:
            say("ready")
            for _ in live:
                store.mutate(increment)
    """
    with crux.open(path) as store:
        store.namespace("kim").set(MARKER, {})
        assert spawn(script).hear() == "ready"
        assert store.namespace("kim").erase() == 1
        assert traces() == []


@pytest.mark.parametrize(("erased", "expected"), [("theirs", 1), ("ours", 2)])
def test_a_transaction_runs_again_only_for_an_erase_of_what_it_read(erased, expected):
    runs = []

    def work(tx):
        runs.append(tx.set("a", {}))
        if len(runs) == 1:
            elsewhere(store.namespace(erased).erase)

    with crux.open() as store:
        store.namespace("ours").mutate(work)
    assert len(runs) == expected


@pytest.mark.parametrize("open_store", ["file", "remote"], indirect=True)
def test_nothing_is_left_of_blobs_or_their_checksums(open_store, traces):
    doomed = open_store().namespace(MARKER)
    held, released, loose = (doomed.blobs.put(f"{MARKER}{n}".encode()) for n in range(3))
    doomed.set("a", {}, blobs=[held, released])
    doomed.patch("a", {}, blobs=[held])
    assert traces(loose.id) and len(traces()) > 3
    doomed.erase()
    assert traces() == traces(held.id) == traces(released.id) == traces(loose.id) == []
