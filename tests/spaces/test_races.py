"""A write against an archive, a deletion, an erasure and a storage limit."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import crux
from crux.blocks.spaces import erasure, gate, rules
from crux.store import session_of
from tests.spaces.conftest import said
from tests.spaces.test_erasure import model
from tests.store.test_erase import MARKER, traces  # noqa: F401


@pytest.fixture(params=["process", "websocket"])
def way(request):
    return request.param


@pytest.fixture
def after(monkeypatch):
    """Have another thread do something, once, just after a function has run."""

    def after(owner, name, rival):
        function, rivals = getattr(owner, name), [rival]

        def overtaken(*args, **named):
            result = function(*args, **named)
            if rivals:
                with ThreadPoolExecutor(1) as pool:
                    pool.submit(rivals.pop()).result()
            return result

        monkeypatch.setattr(owner, name, overtaken)

    return after


def test_a_blocks_write_does_not_land_in_an_archive(world, after):
    admin, store = world(way="process")["s"], world("kim")["s"].store()
    admin.register()
    after(gate, "check", lambda: admin.archive("done"))
    with pytest.raises(crux.PermissionDenied, match="archived"):
        store.set("k", {})
    assert admin.stats().documents == 0


def test_a_blocks_write_leaves_nothing_in_a_deleted_space(world, after, monkeypatch):
    # Scrubbing the file would wait for the writer, which here waits for the deletion.
    monkeypatch.setattr(session_of(world.store).backend, "scrub", lambda: None)
    admin, bot = world(way="process")["s"], world(None, "bot", spaces=[])["s"]
    admin.attach("bot")
    after(gate, "check", lambda: admin.delete("done", cascade=True))
    with pytest.raises(crux.PermissionDenied):
        bot.store().set("k", {})
    admin.register()
    assert admin.stats().documents == 0


def test_a_deletion_without_cascade_takes_no_new_note(world, after):
    writer = world(way="process")["s"]
    writer.register()
    after(erasure, "_count", lambda: writer.add("just in time"))
    with pytest.raises(crux.Conflict, match="cascade"):
        world()["s"].delete("it looked empty")
    assert said(writer.list()) == ["just in time"]


def test_a_burst_of_writes_keeps_to_the_limit(world):
    space = world("kim")["s"]
    space.register(limit=30_000)
    space.add("so that its size is known")

    def write(n):
        with suppress(crux.LimitExceeded):
            space.store().set(f"k{n}", {"text": "x" * 3000})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(40)))
    assert 25_000 < space.stats().bytes <= 30_000


@pytest.mark.parametrize("kind", ["turns", "links", "async", "transaction"])
def test_every_way_to_write_keeps_to_the_limit(world, kind):
    space = world("kim")["s"]
    space.register(limit=10_000)
    one, two = space.add("one"), space.add("two")
    write = {
        "turns": lambda n: space.remember("hi"),
        "links": lambda n: space.link(one.id, f"relation {n}", two.id),
        "async": lambda n: asyncio.run(space.store().aset(f"k{n}", {"text": "x" * 500})),
        "transaction": lambda n: space.store().mutate(
            lambda tx: [tx.set(f"k{n}/{m}", {"text": "x" * 500}) for m in range(30)]
        ),
    }[kind]
    with pytest.raises(crux.LimitExceeded):
        for n in range(50):
            write(n)
    assert space.stats().bytes <= 10_000


def test_a_failed_part_of_a_transaction_undoes_only_its_own_writes(world):
    space = world("kim")["s"]
    space.register(limit=100_000)

    def part(tx):
        tx.set("undone", {})
        raise KeyError

    def whole(tx):
        tx.set("first", {})
        with suppress(KeyError):
            tx.mutate(part)
        tx.set("last", {})

    space.store().mutate(whole)
    assert [doc.key for doc in space.store().scan()] == ["first", "last"]


@pytest.mark.parametrize("rival", ["erase", "delete", "forget"])
def test_a_slow_model_brings_no_words_back(open_world, way, traces, rival):  # noqa: F811
    def slow(messages):
        kim = world("kim", way="process")
        {
            "erase": lambda: kim.erase_user("kim"),
            "delete": lambda: kim["s"].delete("done", cascade=True),
            "forget": lambda: kim["s"].forget(kim["s"].list()[0].id),
        }[rival]()
        return model(messages)

    world = open_world(way, slow)
    kept = world("kim")["s"].remember(f"I like {MARKER}")
    assert kept.facts == [] and "deleted meanwhile" in kept.errors[0]
    assert MARKER not in world("kim")["s"].context(MARKER).text
    assert rival == "forget" or traces() == []


def test_a_consolidation_brings_no_words_back(world, after):
    admin = world(way="process")
    for name in "ab":
        world("kim")[name].add("Use UTC", visibility="space")
    # After the last of them has been read.
    after(rules, "_id_of", lambda: after(rules, "_id_of", lambda: admin.erase_user("kim")))
    assert world().rules.consolidate() == []
