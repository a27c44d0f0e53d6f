"""Notes, and what surrounds them."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

import crux
from crux.blocks import Memory, Principal, Space, Spaces
from crux.blocks.spaces.operations import operations_of
from crux.testing import WordEmbedder
from crux.transports.server import spaces as served
from tests.spaces.conftest import said


@pytest.fixture
def space(world):
    return world("kim", "bot")["s"]


def test_add_get_update_and_forget(space, clock):
    note = space.add("Two approvals", title="Refunds", tags=["money"], metadata={"n": 1})
    assert space.get(note.id) == note
    clock.advance(5)
    changed = space.update(note.id, "Three approvals")
    assert (changed.title, changed.tags, changed.metadata) == ("Refunds", ["money"], {"n": 1})
    assert (changed.revision, changed.created_at) == (2, note.created_at)
    assert (space.search("two"), said(space.search("money"))) == ([], ["Three approvals"])
    with pytest.raises(crux.Conflict, match="revision 2"):
        space.update(note.id, "stale", if_revision=1)
    assert (space.forget(note.id), space.forget(note.id)) == (True, False)
    assert space.list() == space.history(note.id) == space.search("approvals") == []


def test_a_read_makes_no_space(world, space):
    space.list(), space.search("x"), space.context("x"), space.stats(), space.store().count()
    world.store.flush()
    assert world.store.namespaces(blocks=True) == []
    space.store().set("k", {})
    world.store.flush()
    assert space.info().participants == {"bot": "write"}


def test_facets_tags_and_runs_are_filters(space):
    space.add("note a", facet="refunds", tags=["x", "y"], run="1", metadata={"n": 1})
    space.add("note b", facet="shipping", tags=["y"], run="2", metadata={"n": 2})
    for wanted, expected in [
        ({"facet": "refunds"}, ["note a"]),
        ({"tag": "y", "run": "2"}, ["note b"]),
        ({"filter": {"metadata.n": {"$gt": 1}}}, ["note b"]),
        ({"participant": "other"}, []),
    ]:
        assert said(space.list(**wanted)) == said(space.search("note", **wanted)) == expected


def test_pages_run_across_audiences(space):
    ids = [
        space.add(f"n{n}", visibility=["user", "space", "private"][n % 5 % 3]).id for n in range(23)
    ]
    for size in 1, 4, 23:
        found, page = [], space.list(limit=size)
        while found.extend(page) or page.cursor:
            page = space.list(limit=size, cursor=page.cursor)
        assert [note.id for note in found] == ids
    with pytest.raises(crux.InvalidInput, match="cursor"):
        space.list(cursor="nonsense")


def test_bad_input_is_named_and_changes_nothing(space):
    for bad in (
        {"content": " "},
        {"content": "\ud800"},
        {"visibility": "public"},
        {"importance": 2},
        {"tags": "one"},
        {"ttl": 0},
        {"metadata": {"n": float("nan")}},
        {"metadata": {"n": {1}}},
    ):
        with pytest.raises(crux.InvalidInput):
            space.add(**{"content": "x", **bad})
    with pytest.raises(crux.InvalidInput, match="limit"):
        space.search("x", limit=0)
    assert space.info() is None


def test_a_ttl_is_the_spaces_unless_given_and_an_update_keeps_it(space, clock):
    space.register(ttl=100)
    short, long = space.add("short"), space.add("long", ttl=1000)
    clock.advance(60)
    assert space.update(short.id, "brief").expires_at == short.expires_at
    clock.advance(60)
    assert space.list() == [long]


def test_supersede_keeps_what_was_replaced(space):
    space.register(retention="supersede")
    old = space.add("Oslo")
    new = space.add("Lima", supersedes=old.id)
    assert said(space.list()) == ["Lima"]
    assert [(n.content, n.superseded_by) for n in space.history(old.id)] == [("Oslo", new.id)]
    space.forget(new.id)
    assert said(space.history(new.id)) == ["Lima"]
    assert space.forget(new.id, purge=True)
    assert space.history(new.id) == []


def test_links_are_followed_by_type_direction_and_depth(space):
    a, b, c, d = (space.add(name).id for name in "abcd")
    for source, relation, target in (
        (a, "needs", b),
        (b, "needs", c),
        (c, "needs", a),
        (a, "is/of", d),
    ):
        space.link(source, relation, target)

    def reached(*args, **options):
        return [(link.note.content, link.depth) for link in space.follow(*args, **options)]

    assert reached(a) == [("b", 1), ("d", 1)]
    assert reached(a, "needs", depth=5) == [("b", 1), ("c", 2)]
    assert reached(a, direction="in") == [("c", 1)]
    assert (space.unlink(a, "is/of", d), space.unlink(a, "is/of", d)) == (True, False)
    space.forget(b)
    assert reached(a, direction="both") == [("c", 1)]


def test_feedback_moves_a_note_and_each_caller_has_one_vote(world, space):
    first, second = (space.add(f"refund rule {n}", visibility="space") for n in "ab")
    assert space.search("refund")[0].id == first.id
    for _ in range(3):
        space.feedback(second.id)
    assert space.get(second.id).useful == 1
    assert space.search("refund")[0].id == second.id
    world("lee", permissions=["feedback"])["s"].feedback(second.id, False)
    space.feedback(second.id, False)
    changed = space.get(second.id)
    assert (changed.useful, changed.useless) == (0, 2)
    assert space.search("refund")[0].id == first.id


def test_a_note_is_lifted_from_far_down(open_world):
    space = open_world()("kim")["s"]
    notes = [space.add(f"refund rule {n}") for n in range(300)]
    space.feedback(notes[-1].id), space.update(notes[-2].id, importance=1)
    space.feedback(notes[0].id, useful=False), space.register(label="team")
    assert said(space.search("refund", limit=3)) == [f"refund rule {n}" for n in (298, 299, 1)]


def test_explain_tells_who_and_why(world, space):
    note, lee = space.add("Refunds need approval", importance=1), world("lee", "helper")["s"]
    space.share(note.id, visibility="space")
    (
        lee.context("refunds"),
        lee.context("refunds"),
        lee.context("unrelated"),
        space.feedback(note.id),
    )
    world.store.flush()
    told = space.explain(note.id, "refunds")
    assert (told.writer.agent, told.owner, told.contexts, told.uses) == ("bot", "kim", 2, 1)
    assert [each.visibility for each in told.exposures] == ["user", "space"]
    assert {(r.user, r.contexts) for r in told.readers} == {("kim", 0), ("lee", 2)}
    why = told.ranking
    assert why.score == pytest.approx(why.match * 1.25 * why.feedback, abs=1e-5)
    assert (why.rank, list(why.terms), why.feedback > 1) == (1, ["refund"], True)
    assert [reader.user for reader in lee.explain(note.id).readers] == ["lee"]


def test_search_is_hybrid_with_an_embedder(open_world, way):
    space = open_world(way, embed=WordEmbedder(synonyms={"automobile": "car"}))("kim")["s"]
    space.add("a red car"), space.add("a green tea")
    assert space.search("automobile")[0].content == "a red car"
    assert space.stats().embedded == 2


def test_concurrent_votes_all_count(world, space):
    note = space.add("popular", visibility="space")
    voters = [world(f"user{n}")["s"] for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda voter: voter.feedback(note.id), voters))
    assert space.get(note.id).useful == 8


def test_tools_are_those_of_the_permissions(world, space):
    tools = {tool.name: tool for tool in space.tools(destroy=True)}
    id = tools["add_memory_s"].call({"content": "Likes tea"})["id"]
    assert id in str(tools["search_memory_s"].call({"query": "tea"}))
    assert "forget_memory_s" in tools.keys() - {tool.name for tool in space.tools()}
    assert {tool.effect for tool in world("kim", permissions=["read"])["s"].tools()} == {"read"}


def test_a_memory_composes_a_space(space):
    memory = Memory(space)
    memory.capture("I moved to Lima", conversation="c")
    assert "Lima" in memory.context("where did I move?").text


def test_spaces_work_on_every_store_and_in_a_transaction(open_store):
    store = open_store()
    space = Spaces(store, Principal("acme", "kim"))["s"]

    def fail(tx):
        space.within(tx).add("undone")
        raise KeyError

    with pytest.raises(KeyError):
        store.mutate(fail)
    note = asyncio.run(space.aadd("kept"))
    with space.watch(lambda live: live.search("kept")) as live:
        assert (
            [each.id for each in live.next(10)] == [each.id for each in space.list()] == [note.id]
        )


@pytest.mark.parametrize("part", served._PARTS, ids=lambda part: part.__name__)
def test_each_operation_has_a_twin_and_a_description(part):
    for name, operation in operations_of(part).items():
        twin = getattr(part, f"a{name.rpartition('.')[2]}")
        assert inspect.iscoroutinefunction(twin) and operation.method.__doc__
    assert inspect.iscoroutinefunction(Space.acontext)


@pytest.mark.parametrize("how", ["pin", "update"])
def test_links_and_overrides_last_as_long_as_their_note(world, clock, how):
    rule, space = world().rules.add("Use UTC"), world()["s"]
    note, other = space.add("Use CET", ttl=60, overrides=rule.id), space.add("other")
    space.link(note.id, "cites", other.id)
    space.pin(note.id) if how == "pin" else space.update(note.id, ttl=3600)
    clock.advance(120)
    assert [link.note.id for link in space.follow(note.id)] == [other.id]
    assert "CET" in space.context().text and "UTC" not in space.context().text


def test_sharing_gives_nobody_a_second_vote(world):
    kim = world("kim")["s"]
    note = kim.add("tip")
    kim.feedback(note.id), kim.share(note.id, visibility="space"), kim.feedback(note.id)
    assert (kim.get(note.id).useful, kim.explain(note.id).uses) == (1, 2)
