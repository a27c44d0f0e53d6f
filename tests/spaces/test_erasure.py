"""After an erasure the words are in no result and no file, and everyone else's are whole."""

import json
import re

import pytest

import crux
from crux.blocks import Episodes, Facts, Principal, Reflections, SemanticCache, Spaces
from crux.testing import WordEmbedder
from tests.spaces.conftest import said
from tests.store.test_erase import MARKER, traces  # noqa: F401

USER = "userplughxyzzy"


def model(messages):
    """It repeats the marker wherever it has been told it."""
    word = MARKER if MARKER in str(messages) else "nothing"
    if "JSON" not in str(messages):
        return f"They spoke of {word}."
    found = [
        {"content": f"Likes {word}", "sources": re.findall(r"\d+", messages[-1]["content"])[:1]}
    ]
    return json.dumps({"facts": found, "reflections": found})


def scatter(world, name="s"):
    """Put the user's words in every kind of place, among someone else's."""
    admin, own, lee = world(), world(USER, "bot"), world("lee", "bot")
    space, words = own[name], f"{MARKER} is my word"
    admin[name].register(retention="supersede", owner=USER)
    kept = lee[name].add("Lee stays", visibility="space")
    lee[name].remember("Lee said this", conversation="open", visibility="space")
    for visibility in "private", "user", "space":
        note = space.add(words, title=MARKER, tags=[MARKER], visibility=visibility)
        space.update(note.id, "harmless now")
        space.forget(space.add(words, visibility=visibility).id)
        long = [f"{words} number {n}. " * 30 for n in range(12)]
        space.remember(long, conversation="open", visibility=visibility)
    space.share(space.add(words).id, visibility="space")
    space.link(kept.id, MARKER, note.id)
    space.feedback(kept.id)
    space.context("Lee")
    space.delegate("other", words, [note.id], visibility="space")
    for blocks in space.store(), space.store("space"):
        fact = Facts(blocks).add(words, subject=USER, predicate="word")
        Facts(blocks).add("Another word", subject=USER, predicate="word")
        Facts(blocks, model=model, review=True).extract(words, subject=USER)
        Reflections(blocks).add(f"Fond of {MARKER}", sources=[fact.id])
        SemanticCache(blocks).put(f"What is {MARKER}?", MARKER, user=USER)
    space.workspace().write("/workspace/big.bin", MARKER.encode() * 50_000)
    space.blackboard().patch(word=MARKER)
    space.tasks().add(words)
    world.store.flush()
    assert Episodes(space.store("space")).conversation("open").summary


def scatter_beyond_the_space(world):
    admin, own = world(), world(USER, "bot")
    own.users.get_or_create(data={"word": MARKER})
    own.send("helper", f"Tell {MARKER}")
    own.records.add("consent", MARKER, user=USER)
    own.values.set("favourite", MARKER, user=USER)
    admin["e"].register(kind="evolution")
    own["e"].propose(MARKER, visibility="space")
    for name in "xy":
        own[name].add(f"Always say {MARKER}", visibility="space")
    for rule in admin.rules.consolidate():
        admin.rules.approve(rule.id)


def test_a_user_is_in_no_result_and_no_file(open_world, way, traces):  # noqa: F811
    world = open_world(way, model, embed=WordEmbedder())
    scatter(world), scatter_beyond_the_space(world)
    world("lee")["s"].blackboard("space").patch(topic="tides")
    for key in crux.Keys(world.store).list():
        crux.Keys(world.store).revoke(key.id)  # a key names its user
    admin = world()
    planned = admin.erase_user(USER, dry_run=True)
    assert planned.dry_run and traces()
    done = admin.erase_user(USER)
    assert done.counts == planned.counts
    assert {"notes", "history", "messages", "facts", "episodes", "profile"} < done.counts.keys()
    assert "the blackboard 'default', shared in the space 's'" in done.beyond
    assert traces() == traces(USER) == []
    lee = world("lee", "bot")["s"]
    assert said(lee.list()) == ["Lee stays", "Lee said this"]
    assert said(lee.turns("open")) == ["Lee said this"]
    assert admin.erase_user(USER).total == 0


def test_a_space_is_in_no_file(open_world, way, traces):  # noqa: F811
    world = open_world(way, model, embed=WordEmbedder())
    scatter(world)
    space, other = world()["s"], world()["other"]
    other.add("whole")
    with pytest.raises(crux.Conflict, match="cascade"):
        space.delete("tidy")
    planned = space.delete("tidy", dry_run=True)
    assert traces() and space.delete("tidy", cascade=True).counts == planned.counts
    assert traces() == []
    assert (space.info(), said(other.list()), other.delegations()) == (None, ["whole"], [])
    space.add("afresh")
    assert said(world(USER, "bot")["s"].list()) == ["afresh"]


def test_who_may_erase(world):
    world("kim")["s"].add("hers"), world("kim", tenant="other")["s"].add("another tenant's")
    for spaces in world("lee", permissions=["read", "write"]), world(spaces=["s"]):
        with pytest.raises(crux.PermissionDenied):
            spaces.erase_user("kim")
    assert world("kim", permissions=["write"]).erase_user("kim").counts["notes"] == 1
    assert said(world("kim", tenant="other")["s"].list()) == ["another tenant's"]


def test_a_page_that_the_user_edited_goes_back_to_before_the_edit(world, traces):  # noqa: F811
    world()["w"].register(kind="wiki")
    page = world("lee")["w"].add("By Lee", title="Refunds", visibility="space")
    world("kim")["w"].update(page.id, f"By Lee, and {MARKER}", tags=[MARKER])
    world("lee")["w"].update(page.id, title="Returns")
    world().erase_user("kim")
    [kept] = world()["w"].search("Lee")
    assert (kept.text, kept.tags, kept.user, traces()) == ("Returns: By Lee", [], "lee", [])


def test_an_erasure_keeps_what_the_user_only_tagged_judged_or_validated(world, traces):  # noqa: F811
    kim, lee = world("kim"), world("lee")
    note = lee["s"].add("By Lee", visibility="space")
    kim["s"].update(note.id, tags=[MARKER])
    kim["s"].feedback(note.id, useful=False)
    lee["e"].register(kind="evolution")
    ids = [lee["e"].propose(each, visibility="space").id for each in ("Retry", "Cache")]
    for id in ids:
        kim["e"].validate(id, MARKER)
    kim["e"].ship(ids[0])
    world().erase_user("kim")
    [kept] = lee["s"].list()
    assert (kept.content, kept.tags, kept.useless, kept.edited_by) == ("By Lee", [], 0, None)
    assert said([*lee["e"].list(), *lee["e"].improvements()]) == ["Retry", "Cache"]
    assert traces() == []


@pytest.mark.parametrize("visibility", ["user", "space"])
def test_what_has_expired_is_erased_too(open_world, clock, traces, visibility):  # noqa: F811
    world = open_world()
    world(USER)["s"].add(MARKER, visibility=visibility, ttl=60)
    clock.advance(8 * 86_400)
    world().erase_user(USER)
    assert traces() == traces(USER) == []


@pytest.mark.parametrize("way", ["process", "websocket"])
def test_what_the_user_deleted_before_is_erased_too(world, traces):  # noqa: F811
    store = world("kim")["s"].store()
    store.set(MARKER, {}, blobs=[store.blobs.put(MARKER.encode() * 50_000)])
    store.delete(MARKER)
    world("kim")["other"].store().blobs.put(MARKER.encode() * 50_000)
    world().erase_user("kim")
    assert traces() == []


def test_a_delegation_that_was_passed_on_does_not_name_the_user(open_world, traces):  # noqa: F811
    world = open_world()
    own = world(USER)["a"]
    note = own.add("plan", visibility="space")
    given = own.delegate("b", "Read", [note.id], visibility="space")
    world("lee")["b"].delegate("c", "Read", [note.id], parent=given.id)
    world().erase_user(USER)
    assert traces(USER) == []


def test_the_report_names_shared_facts_that_name_nobody(open_world):
    world = open_world()
    Facts(world("kim")["s"].store("space")).add("Likes tea")
    assert any("the facts 'default'" in each for each in world().erase_user("kim").beyond)


@pytest.mark.parametrize("kind", ["episodes", "facts", "reflections"])
def test_a_stray_document_in_a_shared_block_stops_no_erasure(open_world, kind):
    world = open_world()
    world("kim")["s"].add("hers")
    block = world("lee")["s"].store("space").block(kind)
    for n, stray in enumerate(
        [{}, {"metadata": 1, "sources": 2, "source": []}, {"subject": "kim"}]
    ):
        block.set(f"k{n}", {"content": "x", **stray})
    assert world().erase_user("kim").counts["notes"] == 1
    assert world("kim")["s"].list() == [] and block.get("k2") is None


def test_a_rule_goes_on_in_anothers_words(world):
    world("kim")["a"].add("Use UTC!", visibility="space")
    world("lee")["b"].add("use utc", visibility="space")
    admin = world()
    admin.rules.approve(admin.rules.consolidate()[0].id)
    admin.erase_user("kim")
    assert said(admin.rules.list()) == ["use utc"]


CRASH = """
    from crux.blocks import Principal, Spaces
    from crux.session import Root

    steps, store = int(args[0]), crux.open(path)

    def counted(method):
        def call(*given, **named):
            global steps
            result = method(*given, **named)
            if (steps := steps - 1) == 0:
                os._exit(0)
            return result
        return call

    for name in "mutate", "erase":
        setattr(crux.CruxStore, name, counted(getattr(crux.CruxStore, name)))
    spaces = Spaces(store, Principal("acme"))
    spaces.erase_user(args[1]) if args[1] else spaces["s"].delete("tidy", cascade=True)
    say("finished")
"""


@pytest.mark.parametrize(
    ("user", "steps"), [*((USER, n) for n in (1, 4, 9, 20, 24)), *(("", n) for n in (1, 2, 4))]
)
def test_a_crash_halfway_is_finished_by_the_next_server(open_world, spawn, traces, user, steps):  # noqa: F811
    world = open_world(model=model)
    scatter(world)
    assert spawn(CRASH, steps, user).finish() == []
    world.running.stop()
    assert traces() == [] and world().resume_erasures() == 0
    assert said(world()["s"].list()) == (["Lee stays", "Lee said this"] if user else [])


def test_a_space_made_again_outlives_the_end_of_an_old_deletion(path, spawn):
    with crux.open(path) as store:
        spaces = Spaces(store, Principal("acme"))
        spaces["s"].add("old")
        assert spawn(CRASH, 4, "").finish() == []
        spaces["s"].add("new")
        assert spaces.resume_erasures() == 1
        assert said(spaces["s"].list()) == ["new"]
