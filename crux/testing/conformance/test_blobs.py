"""Blobs: putting and reading them, the documents that hold them, and their collection."""

import asyncio
import io
import random
from collections.abc import AsyncIterator, Callable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any

import pytest

import crux
from crux import Blob, CruxStore, limits
from crux.testing.clock import ManualClock
from crux.testing.conformance.suite import PATIENCE, Suite, elsewhere, present

BIG = random.Random(0).randbytes(2 * limits.MIB + 5)


def collect(store: CruxStore, clock: ManualClock) -> None:
    store.sweep()
    clock.advance(limits.BLOB_GRACE_SECONDS)
    store.sweep()


def is_gone(store: CruxStore, blob: Blob) -> bool:
    try:
        store.blobs.read(blob)
    except crux.NotFound:
        return True
    return False


def expire(store: CruxStore, clock: ManualClock) -> None:
    store.touch("a", 1)
    clock.advance(1)


def overwrite_expired(store: CruxStore, clock: ManualClock) -> None:
    expire(store, clock)
    store.set("a", {})


RELEASES: dict[str, Callable[[CruxStore, ManualClock], object]] = {
    "delete": lambda store, _: store.delete("a"),
    "set": lambda store, _: store.set("a", {}),
    "patch": lambda store, _: store.patch("a", {}, blobs=[]),
    "clear": lambda store, _: store.clear(),
    "tx delete": lambda store, _: store.mutate(lambda tx: tx.delete("a")),
    "tx clear": lambda store, _: store.mutate(lambda tx: tx.clear()),
    "expiry": expire,
    "set after expiry": overwrite_expired,
}


class TestBlobs(Suite):
    @pytest.mark.parametrize("data", [b"", b"\0\xff", BIG[: limits.MIB], BIG], ids=len)
    def test_bytes_come_back_as_they_went(self, store: CruxStore, data: bytes) -> None:
        blob = store.blobs.put(data)
        assert blob == Blob(sha256(data).hexdigest(), len(data))
        assert store.blobs.read(blob) == b"".join(store.blobs.stream(blob)) == data

    def test_every_kind_of_source_gives_the_same_blob(
        self, direct: CruxStore, tmp_path: Path
    ) -> None:
        async def parts() -> AsyncIterator[bytes]:
            yield BIG[:7]
            yield BIG[7:]

        (file := tmp_path / "source").write_bytes(BIG)
        sources: list[Any] = [memoryview(BIG), file, io.BytesIO(BIG), [b"", BIG[:9], BIG[9:]]]
        blobs = {*map(direct.blobs.put, sources), asyncio.run(direct.blobs.aput(parts()))}
        assert [direct.blobs.read(blob) for blob in blobs] == [BIG]

    def test_a_window_is_cut_as_a_slice_is(self, store: CruxStore) -> None:
        blob = store.blobs.put(BIG)
        for start in 0, 3, limits.MIB - 1, limits.MIB, len(BIG), len(BIG) + 9:
            for length in 0, 2, limits.MIB + 1:
                assert store.blobs.read(blob, start, length) == BIG[start : start + length]

    def test_set_replaces_blobs_and_patch_and_touch_keep_them(self, store: CruxStore) -> None:
        one, two = store.blobs.put(b"one"), store.blobs.put(b"two")
        assert store.set("a", {}, blobs=[one, two], text="cat").blobs == (one, two)
        assert store.patch("a", {"n": 1}).blobs == present(store.touch("a", 9)).blobs == (one, two)
        assert store.list().docs[0].blobs == store.search("cat")[0].blobs == (one, two)
        assert store.patch("a", {}, blobs=[two]).blobs == (two,)
        assert store.set("a", {}).blobs == ()
        assert present(store.set_if_absent("b", {}, blobs=[one])).blobs == (one,)
        assert store.typed(dict[str, int]).set("c", {}, blobs=[two]).blobs == (two,)

    @pytest.mark.parametrize("how", RELEASES)
    def test_a_blob_lasts_while_it_is_held_and_for_the_grace_period(
        self, direct: CruxStore, clock: ManualClock, how: str
    ) -> None:
        notes = direct.namespace("notes")
        notes.set("a", {}, blobs=[blob := notes.blobs.put(b"x"), blob])
        collect(direct, clock)
        RELEASES[how](notes, clock)
        direct.sweep()
        assert notes.blobs.read(blob) == b"x"
        collect(direct, clock)
        assert is_gone(notes, blob)

    def test_a_blob_goes_with_its_last_holder(self, store: CruxStore, clock: ManualClock) -> None:
        blob = store.blobs.put(b"x")
        store.write([crux.Set(key, {}, blobs=[blob]) for key in "ab"])
        assert store.blobs.put(b"x") == blob
        for key in "ab":
            collect(store, clock)
            assert not is_gone(store, blob)
            store.delete(key)
        collect(store, clock)
        assert is_gone(store, blob)

    def test_a_write_with_a_blob_that_is_gone_writes_nothing(
        self, store: CruxStore, clock: ManualClock
    ) -> None:
        blob = store.blobs.put(b"x")
        with pytest.raises(crux.InvalidInput, match="has 1 bytes"):
            store.set("a", {}, blobs=[Blob(blob.id, 2)])
        with pytest.raises(crux.InvalidInput, match="shorter"):
            store.blobs.read(Blob(blob.id, 2))
        clock.advance(limits.BLOB_GRACE_SECONDS)
        writes = [crux.Set("a", {}), crux.Set("b", {}, blobs=[blob])]
        with pytest.raises(crux.NotFound, match="collected"):
            store.write(writes)
        with pytest.raises(crux.NotFound, match="collected"):
            store.mutate(lambda tx: tx.write(writes))
        assert store.count() == 0
        store.set("a", {}, blobs=[store.blobs.put(b"x")])
        collect(store, clock)
        assert store.blobs.read(blob) == b"x"

    def test_an_id_is_no_use_in_another_namespace(self, store: CruxStore) -> None:
        kim = store.namespace("kim")
        kim.set("a", {}, blobs=[blob := kim.blobs.put(b"secret")])
        for other in store, store.namespace("kimberly"), kim.namespace("x"), kim.block("b"):
            assert is_gone(other, blob)
            with pytest.raises(crux.NotFound):
                other.set("a", {}, blobs=[blob])

    def test_erase_takes_a_subtrees_blobs_at_once_and_no_others(self, store: CruxStore) -> None:
        kim, other = store.namespace("kim"), store.namespace("kimberly")
        places = kim, kim.block("b"), kim.namespace("x"), other, store
        for place in places:
            place.set("a", {}, blobs=[held := place.blobs.put(b"held")])
            loose = place.blobs.put(b"loose")
        kim.erase()
        for blob in held, loose:
            assert [is_gone(place, blob) for place in places] == [True] * 3 + [False] * 2

    def test_a_reader_in_mid_stream_gets_the_data_or_an_error(self, direct: CruxStore) -> None:
        direct.set("a", {}, blobs=[blob := direct.blobs.put(BIG)])
        stream = direct.blobs.stream(blob)
        next(stream)
        direct.delete("a")
        direct.sweep()
        assert next(stream) == BIG[limits.MIB : 2 * limits.MIB]
        direct.erase()
        with pytest.raises(crux.NotFound, match="erased"):
            next(stream)

    def test_a_source_that_fails_raises_its_own_error(self, store: CruxStore) -> None:
        def parts() -> Iterator[bytes]:
            yield BIG
            raise ConnectionResetError("the source")

        with pytest.raises(ConnectionResetError, match="the source"):
            store.blobs.put(parts())
        assert is_gone(store, Blob(sha256(BIG).hexdigest(), len(BIG)))

    def test_blobs_in_functions(self, direct: CruxStore, clock: ManualClock) -> None:
        runs = []

        def undone(tx: CruxStore) -> None:
            tx.set("a", {})
            raise KeyError

        def work(tx: CruxStore) -> None:
            tx.set("a", {}, blobs=[tx.blobs.put(b"x")])
            with pytest.raises(KeyError):
                tx.mutate(undone)
            runs.append(tx.in_transaction)
            if len(runs) == 1:
                elsewhere(lambda: direct.set("a", {}))

        def content(tx: CruxStore) -> list[bytes]:
            return [tx.blobs.read(blob) for doc in tx.scan() for blob in doc.blobs]

        with direct.watch(content) as live:
            assert live.next(PATIENCE) == []
            direct.mutate(work)
            assert live.next(PATIENCE) == [b"x"]
        assert runs == [True, True] and not direct.in_transaction
        collect(direct, clock)
        assert direct.query(content) == [b"x"]
        with pytest.raises(crux.UsageError, match="only once"):
            direct.mutate(lambda tx: tx.blobs.put(io.BytesIO(b"x")))
        with pytest.raises(crux.UsageError, match="read-only"):
            direct.query(lambda tx: tx.blobs.put(b"x"))
        with pytest.raises(crux.UsageError, match="outer store"):
            direct.mutate(lambda tx: direct.blobs.put(b"x"))

    def test_bad_input(self, direct: CruxStore, tmp_path: Path) -> None:
        blob = direct.blobs.put(b"x")
        bad: Any
        for bad in "text", None, 5, ["text"], io.StringIO("text"), {b"a": 1}, tmp_path / "none":
            with pytest.raises(crux.InvalidInput):
                direct.blobs.put(bad)
        for bad in b"x", [b"x"], [blob.id], [Blob("../x", 1)], [blob] * (limits.BLOBS + 1):
            with pytest.raises(crux.InvalidInput):
                direct.set("a", {}, blobs=bad)
        for bad in (blob.id,), (blob, -1), (blob, 0, -1), (blob, 0.5), (Blob("../x", 1),):
            with pytest.raises(crux.InvalidInput):
                direct.blobs.stream(*bad)
