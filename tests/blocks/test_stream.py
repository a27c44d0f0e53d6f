import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import crux
from crux import Closed, Conflict, InvalidInput, UsageError, limits
from crux.blocks import Output, Stream
from crux.testing.conformance.suite import PATIENCE, reaches
from tests.blocks.test_tasks import expire
from tests.conftest import KEY
from tests.server.proxy import Proxy


def text_of(outputs):
    return "".join(output.text for output in outputs)


def test_a_reader_follows_from_before_the_start_to_the_end(store, drive):
    stream = Stream(store)
    assert drive(stream).read() == Output("", 0, "waiting")
    pieces = drive(stream).follow(timeout=PATIENCE)
    with drive(stream.writer(metadata={"model": "m"})) as writer:
        writer.append("Hé")
        assert next(pieces) == Output("Hé", 2, "streaming")
        writer.append("llo 🌍")
        assert next(pieces) == Output("llo 🌍", 7, "streaming")
    assert list(pieces) == [Output("", 7, "finished")]
    assert drive(stream).read(4) == Output("o 🌍", 7, "finished")
    assert drive(stream).metadata() == {"model": "m"}


def test_tokens_are_coalesced_and_the_last_show_without_a_further_append(store):
    stream = Stream(store)
    with stream.writer(every=1000) as writer:
        writer.append("first")
        next(stream.follow(timeout=PATIENCE))
        for _ in range(1000):
            writer.append("x")
    assert (stream.status().chunks, stream.status().length) == (2, 1005)

    stream = Stream(store, id="another")
    with stream.writer(every=0.01) as writer, stream.watch(lambda s: s.read().text) as live:
        for token in "abc":
            writer.append(token)
        reaches(live, "abc")


def test_appending_from_asyncio_never_leaves_the_loop(local):
    async def main():
        async with Stream(local).writer() as writer:
            for _ in range(100):
                with pytest.raises(StopIteration):  # it ends without having waited for anything
                    writer.aappend("x").send(None)

    asyncio.run(main())
    assert Stream(local).read() == Output("x" * 100, 100, "finished")


def test_the_buffer_is_bounded(local, monkeypatch):
    monkeypatch.setattr(limits, "UNSENT_CHARACTERS", 10)
    with Stream(local).writer(every=1000) as writer:
        for _ in range(50):
            writer.append("abc")
            assert len(writer.unsent) <= 10
    assert Stream(local).read().text == "abc" * 50


@pytest.mark.parametrize("error", [ValueError("overloaded"), KeyboardInterrupt()])
def test_an_exception_fails_the_stream_and_keeps_its_text(local, error):
    stream = Stream(local)
    with pytest.raises(type(error)), stream.writer(every=1000) as writer:
        writer.append("so ")
        writer.append("far")
        raise error
    [last] = stream.follow()
    assert (last.text, last.state) == ("so far", "failed") and type(error).__name__ in last.error
    with pytest.raises(Closed):
        writer.append("more")


def test_a_silent_writer_shows_as_interrupted_and_can_be_succeeded(store, clock):
    stream = Stream(store, lease=10)
    stale = stream.start()
    stream.append(stale, "one")
    with pytest.raises(Conflict, match="streaming"):
        stream.start(resume=True)
    pieces = stream.follow(timeout=PATIENCE)
    with stream.watch() as live:
        assert live.next(PATIENCE) == next(pieces) == Output("one", 3, "streaming")
        clock.advance(10)
        assert live.next(PATIENCE) == Output("one", 3, "interrupted")
    assert list(pieces) == [Output("", 3, "interrupted")]
    with pytest.raises(Conflict, match="resume=True"):
        stream.start()
    with stream.writer(resume=True) as writer:
        with pytest.raises(Conflict, match="another writer"):
            stream.append(stale, "stale")
        writer.append(" two")
    assert list(stream.follow(3)) == [Output(" two", 7, "finished")]


def test_an_idle_writer_stays_alive(local, clock):
    stream = Stream(local, lease=0.06)
    with stream.writer(), stream.store.watch(lambda tx: tx.get("lease/head").expires_at) as live:
        live.next(PATIENCE)
        for _ in range(3):
            clock.advance(0.04)
            live.next(PATIENCE)
    assert stream.status().state == "finished"


def test_a_failed_flush_is_raised_and_logged_and_its_text_kept(local, clock, caplog):
    stream = Stream(local, lease=1000)
    with pytest.raises(Conflict, match="interrupted"), stream.writer() as writer:
        clock.advance(1000)
        writer.append("lost?")
        for thread in threading.enumerate():
            if thread.name == "crux-stream":
                thread.join(PATIENCE)
        with pytest.raises(Conflict):
            writer.append("more")
    assert writer.unsent == "lost?" and "could not be written" in caplog.text


def test_a_reader_never_joins_the_text_of_two_takes(local):
    stream = Stream(local)
    stream.append(stream.start(), "old")
    pieces = stream.follow(timeout=PATIENCE)
    next(pieces)
    stream.clear()
    stream.finish(stream.start(), "a new text")
    with pytest.raises(Conflict, match="cleared"):
        next(pieces)


def test_bad_input_is_named_and_spoils_nothing(local):
    stream = Stream(local)
    with pytest.raises(UsageError, match="with"):
        stream.writer().append("x")
    with pytest.raises(TimeoutError):
        next(stream.follow(timeout=0))
    with stream.writer() as writer:
        for cause, call in [
            ("takes text", lambda: writer.append(None)),
            ("surrogate", lambda: writer.append("\ud83c")),
            ("surrogate", lambda: writer.fail("\ud83c")),
            ("error", lambda: writer.fail("")),
            ("past the stream's end", lambda: stream.read(5)),
            ("offset", lambda: stream.read(-1)),
            ("lease", lambda: Stream(local, lease=0)),
        ]:
            with pytest.raises(InvalidInput, match=cause):
                call()
        writer.append("a\0b")
    assert stream.read().text == "a\0b"


@pytest.mark.parametrize("seed", range(3))
def test_any_offset_reads_as_a_slice_of_the_text(local, seed):
    stream, chance, text = Stream(local), random.Random(seed), ""
    ticket = stream.start()
    for turn in range(1100 if seed == 0 else 100):
        size = chance.choice([1, 2] if seed == 0 else [0, 1, 3, 255, 256, 257, 700] * 5 + [40_000])
        text += (part := "".join(chance.choices("ab é🌍\n", k=size)))
        stream.append(ticket, part)
        if seed or turn % 100 == 0:
            offset = chance.choice([chance.randint(0, len(text)), len(text) // 256 * 256])
            assert stream.read(offset) == Output(text[offset:], len(text), "streaming")
    assert stream.view().text == stream.read().text == text


def test_a_model_sees_the_end_of_the_text(local):
    stream = Stream(local)
    stream.fail(stream.start(), "overloaded", "early\n" * 2000 + "the end")
    assert stream.context(max_tokens=50).text.endswith("the end\n- (failed: overloaded)\n</memory>")
    [tool] = stream.tools()
    assert tool.call({"offset": 12_000})["text"] == "the end"


@pytest.fixture
def distant(local):
    """A client of `local`, and the proxy that it goes through."""
    with crux.Server(local, admin_key=KEY).start(port=0) as running:
        proxy = Proxy(running.port)
        with crux.open(proxy.url, key=KEY) as remote:
            yield remote, proxy
        proxy.close()


def test_a_remote_reader_is_sent_each_chunk_about_once(local, distant):
    remote, proxy = distant
    stream = Stream(local)
    ticket = stream.start(metadata={"prompt": "p" * 10_000})
    pieces = Stream(remote).follow(timeout=PATIENCE)
    for n in range(50):
        stream.append(ticket, text := f"{n:05}" * 2000)
        assert next(pieces).text == text
    assert 500_000 < proxy.received < 575_000
    before = proxy.received
    assert Stream(remote).read(499_990).text == "0004900049"
    assert proxy.received - before < 12_000


def test_a_cut_connection_neither_loses_nor_doubles_text(local, distant):
    remote, proxy = distant
    stream = Stream(remote)
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(lambda: text_of(stream.follow(timeout=PATIENCE)))
        with stream.writer(every=0) as writer:
            for n in range(12):
                writer.append(f"{n},")
                proxy.cut() if n % 4 == 0 else writer.flush()
    assert reading.result() == "".join(f"{n}," for n in range(12))


def test_of_racing_processes_one_writes_and_all_read_it(shared, race):
    _, opening = shared
    script = f"""
        from crux.blocks import Stream
        stream = Stream({opening})
        ready()
        try:
            with stream.writer(every=0) as writer:
                for _ in range(200):
                    writer.append(args[0])
        except crux.Conflict:
            say("lost")
        say("".join(piece.text for piece in stream.follow()))
    """
    said = race(3, script)
    [winner] = [str(n) for n, words in enumerate(said) if "lost" not in words]
    assert [words[-1] for words in said] == [winner * 200] * 3


def test_a_killed_writer_shows_as_interrupted(shared, spawn):
    store, opening = shared
    child = spawn(f"""
        from crux.blocks import Stream
        with Stream({opening}).writer() as writer:
            writer.append("last words")
            ready()
    """)
    pieces = Stream(store).follow(timeout=PATIENCE)
    assert next(pieces).text == "last words"
    child.kill()
    child.wait()
    expire(Stream(store), "head")
    assert list(pieces) == [Output("", 10, "interrupted")]
