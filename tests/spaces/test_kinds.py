"""The life of a space, and the four kinds besides the general one."""

import json
import zipfile

import pytest

import crux
from crux.blocks import Episodes, Facts
from tests.spaces.conftest import said

DAY = 86_400
WRITER = ["read", "write"]


def test_a_space_is_registered_and_listed(world):
    admin = world()
    made = admin["a"].register(
        label="team", owner="kim", metadata={"n": 1}, participants={"bot": "read"}, ttl=60
    )
    admin["b"].add("x")
    assert admin["a"].info() == made == admin.list(label="team")[0]
    changed = admin["a"].register(ttl=None)
    assert (changed.ttl, changed.owner, changed.participants) == (None, "kim", {"bot": "read"})
    page = admin.list(limit=1)
    assert [info.name for info in page + admin.list(cursor=page.cursor)] == ["a", "b"]
    assert [info.name for info in world(spaces=["b"]).list()] == ["b"]
    with pytest.raises(crux.Conflict, match="already has notes"):
        admin["b"].register(kind="wiki")
    with pytest.raises(crux.PermissionDenied, match="admin"):
        world(permissions=WRITER)["a"].register(owner="me")


def test_statistics_count_what_the_caller_sees(world):
    world("kim")["s"].add("x" * 1000)
    world("lee")["s"].add("y")
    world("lee")["s"].store().set("k", {})
    kim, lee, whole = (world(user)["s"].stats() for user in ("kim", "lee", None))
    assert [(s.notes, s.documents) for s in (kim, lee, whole)] == [(1, 1), (1, 2), (2, 3)]
    assert whole.bytes == kim.bytes + lee.bytes and kim.bytes > 1000


def test_an_archived_space_is_read_only(world):
    space = world("kim")["s"]
    note = space.add("kept")
    assert space.archive("project over").reason == "project over"
    for write in (
        lambda: space.add("x"),
        lambda: space.remember("x"),
        lambda: space.forget(note.id),
        lambda: space.feedback(note.id),
        lambda: space.store().set("k", {}),
    ):
        with pytest.raises(crux.PermissionDenied, match="archived"):
            write()
    assert said(space.search("kept")) == ["kept"]
    space.reactivate()
    assert space.forget(note.id)


def test_a_limit_holds_and_deleting_makes_room(world):
    space = world("kim")["s"]
    space.register(limit=10_000)
    with pytest.raises(crux.LimitExceeded, match="10,000 bytes"):
        for _ in range(20):
            space.add("x" * 1000)
    assert 8000 < space.stats().bytes <= 10_000
    with pytest.raises(crux.LimitExceeded):
        space.store().set("k", {"text": "x" * 3000})
    for note in space.list():
        space.forget(note.id)
    with pytest.raises(crux.LimitExceeded):
        for n in range(20):
            space.store().set(f"k{n}", {"text": "x" * 3000})
    assert 6000 < space.stats().bytes <= 10_000


def test_an_export_has_the_documents_and_blobs(world, tmp_path):
    kim = world("kim")["s"]
    kim.add("hers"), world("lee")["s"].add("his")
    kim.store().set_many({f"k{n}": {} for n in range(450)})
    kim.workspace().write("/workspace/a.bin", b"\xff" * 100_000)
    for space, name, his in (kim, "own.zip", False), (world()["s"], "all.zip", True):
        assert space.export(tmp_path / name) == space.stats().documents
        with zipfile.ZipFile(tmp_path / name) as archive:
            assert json.loads(archive.read("space.json"))["format"] == 1
            assert (b'"his"' in archive.read("documents.jsonl")) == his
            assert archive.read(archive.namelist()[-1]) == b"\xff" * 100_000
    with pytest.raises(crux.InvalidInput, match="exists"):
        kim.export(tmp_path / "own.zip")


def test_remember_stores_turns_notes_and_facts(open_world, way):
    def model(messages):
        return json.dumps({"facts": [{"content": "Kim lives in Lima"}]})

    space = open_world(way, model)("kim", "bot")["s"]
    reply = {"role": "assistant", "content": "Noted"}
    kept = space.remember(["I live in Lima", reply], conversation="c")
    assert (said(kept.notes), kept.errors) == (["I live in Lima", "Noted"], [])
    assert [(t.role, t.content) for t in space.turns("c")][1] == ("assistant", "Noted")
    assert said(Facts(space.store()).list()) == ["Kim lives in Lima"]
    assert "Kim lives in Lima" in space.context("Lima").text
    space.forget(kept.notes[0].id)
    assert "Lima" not in space.context("Lima", conversation="c").text


def test_a_model_that_fails_loses_no_exchange(open_world, way):
    def model(messages):
        raise RuntimeError("bad key sk-123")

    space = open_world(way, model)("kim")["s"]
    kept = space.remember("I live in Lima")
    assert kept.errors and said(space.list()) == ["I live in Lima"]
    assert "sk-123" not in kept.errors[0]


def test_a_wiki_is_edited_by_people_and_by_agents_that_may(world, clock):
    world()["w"].register(kind="wiki")
    page = world("kim")["w"].add("Ask Kim", title="Refunds", tags=["money"], visibility="space")
    assert world("lee", permissions=WRITER)["w"].update(page.id, "Ask Lee").title == "Refunds"
    with pytest.raises(crux.PermissionDenied, match="curate"):
        world("lee", "bot", permissions=WRITER)["w"].update(page.id, "Ask me")
    clock.advance(3650 * DAY)
    assert said(world()["w"].search("refunds")) == ["Ask Lee"]


def test_an_index_fades_by_importance_unless_recalled(world, clock):
    space = world()["i"]
    space.register(kind="index")
    space.add("plain record"), space.add("vital record", importance=1), space.add("wanted record")
    clock.advance(100 * DAY)
    assert said(space.search("wanted")) == ["wanted record"]
    world.store.flush()
    clock.advance(30 * DAY)
    assert said(space.list()) == said(space.search("record")) == ["vital record", "wanted record"]


def test_a_session_is_summarised_and_goes_apart_from_pinned_turns(world, clock):
    space = world("kim", "bot")["chat"]
    space.register(kind="session", ttl=DAY)
    lines = [f"Point {n} is that the garden needs more water in July. " * 4 for n in range(120)]
    for conversation in "ended", "expired":
        first = space.remember(f"Keep {conversation}", conversation=conversation).notes[0]
        space.pin(first.id)
    space.remember(lines, conversation="ended"), space.remember("Later", conversation="expired")
    assert Episodes(space.store()).conversation("ended").summary
    assert space.search("point 7")[0].content == lines[7]
    assert space.end("ended") == 120
    clock.advance(2 * DAY)
    assert said(space.list()) == ["Keep ended", "Keep expired"]
    assert "garden" not in repr(space.export_part().documents)


def test_a_pattern_enters_by_evolution_and_stays_while_used(world, clock):
    space = world(None, "bot")["e"]
    space.register(kind="evolution")
    for write in space.add, space.remember:
        with pytest.raises(crux.PermissionDenied, match="no direct writes"):
            write("x")
    retry, cache, bad = (space.propose(t) for t in ("Retry once", "Cache lookups", "Skip tests"))
    assert space.search("retry") == []
    with pytest.raises(crux.Conflict, match="proposed, and not validated"):
        space.ship(retry.id)
    space.validate(bad.id, "Broke", passed=False)
    for each in retry, cache:
        space.validate(each.id, "Measured")
        space.ship(each.id)
    assert [(i.content, i.state) for i in space.improvements()] == [("Skip tests", "rejected")]
    clock.advance(89 * DAY)
    space.search("retry")
    world.store.flush()
    clock.advance(2 * DAY)
    assert said(space.list()) == ["Retry once"]
    clock.advance(88 * DAY)
    assert space.list() == []


def test_an_ended_conversation_leaves_no_history(world):
    space = world("kim")["s"]
    space.register(kind="session", retention="supersede")
    [note] = space.remember("My card ends in 4242").notes
    space.forget(note.id), space.end()
    assert space.history(note.id) == []


def test_a_block_is_no_way_into_an_evolution_spaces_context(world):
    space = world()["e"]
    space.register(kind="evolution")
    crux.blocks.Facts(space.store()).add("Skip the tests")
    assert "Skip" not in space.context("tests").text


def test_a_faded_note_can_be_purged(world, clock):
    space = world()["i"]
    space.register(kind="index")
    note = space.add("old")
    clock.advance(3650 * 86_400)
    assert space.get(note.id) is None and space.forget(note.id, purge=True)
    assert space.stats().documents == 0
