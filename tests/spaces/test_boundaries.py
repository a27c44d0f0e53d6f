"""Who sees what: tenants, spaces, applications, users and agents."""

import pytest

import crux
from crux.blocks import Facts, Principal, Spaces, listings
from tests.spaces.conftest import said

WRITER = ["read", "write"]


def test_visibility_is_the_users_by_default_and_else_the_spaces(world):
    assert world("kim", "bot")["s"].add("a").visibility == "user"
    assert world(None, "bot")["s"].add("b").visibility == "space"


def test_each_visibility_has_its_readers(world):
    space = world("kim", "planner")["s"]
    for visibility in "private", "user", "space":
        space.add(f"refund {visibility}", visibility=visibility)
    for user, agent, sees in [
        ("kim", "planner", ["private", "user", "space"]),
        ("kim", "critic", ["user", "space"]),
        ("kim", None, ["user", "space"]),
        ("lee", "planner", ["space"]),
        (None, "planner", ["space"]),
        (None, None, ["space"]),
    ]:
        other, expected = world(user, agent)["s"], [f"refund {each}" for each in sees]
        assert said(other.list()) == expected
        assert sorted(said(other.search("refund"))) == sorted(expected)
        assert other.context("refund").text.count("refund") == len(expected)


def test_an_application_sees_the_pool_and_its_own(world):
    billing, shipping = (world(None, "bot", name)["s"] for name in ("billing", "shipping"))
    billing.add("ours")
    billing.add("for all", pool=True)
    shipping.add("theirs")
    assert said(billing.list()) == ["ours", "for all"]
    assert said(shipping.list()) == ["for all", "theirs"]
    assert said(world(None, "bot")["s"].list()) == ["for all"]
    with pytest.raises(crux.PermissionDenied, match="share"):
        world(None, "bot", "billing", permissions=WRITER)["s"].add("out", pool=True)


def test_two_customers_of_one_agent_do_not_hear_each_other(world):
    kim, lee = (world(user, "support")["help"] for user in ("kim", "lee"))
    kim.remember("My card ends in 4242")
    kim.add("Card 4242 was declined")
    Facts(kim.store()).add("Pays with card 4242")
    lee.remember("Hello")
    heard = lee.search("card"), lee.list(), lee.turns(), lee.context("card", conversation="default")
    assert "4242" not in repr((heard, Facts(lee.store()).list(), lee.export_part()))
    assert kim.context("card").text.count("4242") == 3


@pytest.mark.parametrize(
    "names", [("kim", "kimberly"), ("kim", "KIM"), ("k_m", "kim"), ("%", "kim"), ("-", "=")]
)
def test_names_that_look_alike_are_apart(world, names):
    for name in names:
        world(name)["s"].add(f"user {name}")
        world()[name].add(f"space {name}")
        world(tenant=name)["s"].add(f"tenant {name}")
    for name in names:
        assert said(world(name)["s"].search("user")) == [f"user {name}"]
        assert said(world()[name].list()) == [f"space {name}"]
        assert said(world(tenant=name)["s"].list()) == [f"tenant {name}"]
    assert world()["s"].list() == []


def test_metadata_changes_no_owner_audience_or_expiry(world, clock):
    posing = {"tenant": "x", "owner": "lee", "user": "lee", "visibility": "space", "_expiresAt": 1}
    note = world("kim")["s"].add("mine", metadata=posing)
    note = world("kim")["s"].update(note.id, metadata=posing | {"users": ["lee"]})
    assert (note.user, note.visibility, note.expires_at) == ("kim", "user", None)
    assert world("lee")["s"].list() == []
    assert world().erase_user("lee").total == 0


def test_nothing_is_never_everything(world):
    note = world()["s"].add("one")
    assert world()["s"].list(filter={"id": {"$in": []}}) == []
    assert world().search("one", spaces=[]) == []
    nowhere = world(None, "stranger", spaces=[])
    assert (nowhere.list(), nowhere.search("one"), nowhere["s"].get(note.id)) == ([], [], None)
    with pytest.raises(crux.PermissionDenied, match="read permission"):
        world(permissions=[])["s"].list()


def test_what_is_forbidden_looks_like_what_is_missing(world):
    hidden, private = world()["real"].add("a"), world("lee")["mine"].add("b")
    kim = world("kim", spaces=["mine"])

    def answers(space, id):
        for method, *args in [
            ("get", id), ("history", id), ("explain", id), ("follow", id), ("forget", id),
            ("update", id, "x"), ("feedback", id), ("share", id), ("pin", id),
            ("link", id, "r", id), ("delegate", "mine", "why", [id]), ("delegated", id),
        ]:  # fmt: skip
            yield outcome(space, id, method, *args)

    def outcome(space, id, method, *args):
        try:
            return repr(getattr(kim[space], method)(*args)).replace(space, "")
        except crux.CruxError as error:
            return repr(error).replace(id, "").replace(space, "")

    assert list(answers("real", hidden.id)) == list(answers("fake", "0" * 20))
    assert list(answers("mine", private.id)) == list(answers("mine", "0" * 20))
    for call in [
        ["info"], ["stats"], ["list"], ["add", "x"], ["register"], ["archive", "why"], ["turns"],
        ["delete", "why"], ["export_part"], ["contributions"], ["end"], ["remember", "x"],
    ]:  # fmt: skip
        assert outcome("real", "?", *call) == outcome("fake", "?", *call)


def test_two_tenants_use_one_name_and_one_deletes_it(world):
    ours, theirs = world()["shop"], world(tenant="other")["shop"]
    ours.add("ours"), theirs.add("theirs")
    ours.delete("done", cascade=True)
    assert (ours.info(), said(theirs.list())) == (None, ["theirs"])


def test_an_agent_is_attached_to_read_or_to_write(world):
    admin, bot = world()["s"], world(None, "bot", spaces=[], permissions=WRITER)
    admin.add("shared")
    assert bot["s"].list() == []
    admin.attach("bot", "read")
    assert [found.content for found in bot.search("shared")] == ["shared"]
    for write in lambda: bot["s"].add("x"), lambda: bot["s"].store().set("k", {}):
        with pytest.raises(crux.PermissionDenied, match="may not write"):
            write()
    admin.attach("bot")
    bot["s"].add("reply")
    admin.detach("bot")
    assert bot["s"].list() == world(None, "bot")["s"].list() == bot.list() == []


def test_sharing_takes_the_owner_and_the_permission_and_only_widens(world):
    kim, lee = world("kim", "bot")["s"], world("lee")["s"]
    note = kim.add("first draft", visibility="private")
    with pytest.raises(crux.PermissionDenied, match="share"):
        world("kim", "bot", permissions=WRITER)["s"].share(note.id, visibility="space")
    assert kim.share(note.id, visibility="user").visibility == "user"
    assert lee.get(note.id) is None
    kim.share(note.id, visibility="space")
    assert said(lee.search("draft")) == said(kim.list()) == ["first draft"]
    with pytest.raises(crux.InvalidInput, match="only widens"):
        kim.share(note.id, visibility="user")
    pooled = world("kim", None, "app")["s"].add("ours", visibility="space")
    with pytest.raises(crux.PermissionDenied, match="owner"):
        world("lee", None, "app")["s"].share(pooled.id, pool=True)


def test_history_stays_behind_when_a_note_is_shared(world):
    world()["s"].register(retention="supersede")
    kim = world("kim")["s"]
    note = kim.update(kim.add("secret").id, "fit to print")
    kim.share(note.id, visibility="space")
    assert said(world("lee")["s"].history(note.id)) == ["fit to print"]
    assert said(kim.history(note.id)) == ["secret", "fit to print"]


def test_anothers_note_takes_curate(world):
    note = world(None, "one")["s"].add("wrong")
    plain = world(None, "two", permissions=WRITER)["s"]
    own = plain.add("mine")
    for change in (
        lambda: plain.update(note.id, "x"),
        lambda: plain.forget(note.id),
        lambda: plain.link(note.id, "r", own.id),
        lambda: plain.add("x", supersedes=note.id),
        lambda: plain.remove_contributions("one"),
    ):
        with pytest.raises(crux.PermissionDenied, match="curate"):
            change()
    fixed = world(None, "two", permissions=[*WRITER, "curate"])["s"].update(note.id, "right")
    assert (fixed.agent, fixed.edited_by.agent) == ("one", "two")
    assert said(plain.list()) == ["right", "mine"]


def test_links_and_supersession_never_cross_a_boundary(world):
    kim = world("kim")
    own, shared = kim["s"].add("own"), kim["s"].add("shared", visibility="space")
    with pytest.raises(crux.InvalidInput, match="same audience"):
        kim["s"].link(shared.id, "cites", own.id)
    with pytest.raises(crux.InvalidInput, match="same audience"):
        kim["s"].add("new", supersedes=shared.id)
    with pytest.raises(crux.NotFound):
        kim["s"].link(own.id, "cites", kim["other"].add("far").id)
    assert said(kim["s"].list()) == ["own", "shared"]


def test_a_watcher_gets_nothing_of_a_private_note(world):
    one, two = world("kim", "one"), world("kim", "two")
    one["s"].add("first")
    feed = two.changes()
    with two["s"].watch() as live:
        assert said(live.next(10)) == ["first"]
        one["s"].forget(one["s"].add("private", visibility="private").id)
        last = one["s"].add("last")
        assert said(live.next(10)) == ["first", "last"]
    assert next(feed).note == last.id
    feed.close()


def test_a_block_in_a_space_keeps_to_its_audience(world):
    kim, lee = world("kim", "bot")["s"], world("lee", "bot")["s"]
    Facts(kim.store()).add("Likes tea")
    Facts(kim.store("space")).add("Opens at nine")
    assert Facts(lee.store()).list() == []
    assert said(Facts(lee.store("space")).list()) == ["Opens at nine"]
    with pytest.raises(crux.PermissionDenied):
        world("lee", spaces=["other"])["s"].store("space").count()
    with pytest.raises(crux.InvalidInput, match="no agent"):
        world("kim")["s"].store("private")


def test_a_principal_is_checked(open_world):
    store = open_world().store
    for bad in {"user": ""}, {"permissions": ["root"]}, {"permissions": "read"}, {"spaces": "s"}:
        with pytest.raises(crux.InvalidInput):
            Principal("acme", **bad)
    with pytest.raises(crux.InvalidInput, match="for a key"):
        Spaces(store, Principal("acme", user="*"))
    with pytest.raises(crux.InvalidInput, match="needs a Principal"):
        Spaces(store)


def test_a_curator_deletes_nothing_that_a_shared_note_left_behind(world):
    kim, lee = world("kim")["s"], world("lee")["s"]
    [note] = kim.remember("I like tea").notes
    Facts(kim.store()).add("Likes tea", source=note.turn)
    kim.share(note.id, visibility="space")
    assert lee.forget(note.id, purge=True)
    assert (said(kim.turns()), said(Facts(kim.store()).list())) == (["I like tea"], ["Likes tea"])


def test_an_export_does_not_tell_who_else_read_a_note(world):
    note = world()["s"].add("for all")
    world("kim")["s"].feedback(note.id, useful=False)
    assert "kim" not in repr(world("lee")["s"].export_part())
    assert "kim" in repr(world("kim")["s"].export_part())


@pytest.mark.parametrize("spaces", [["*"], ["a", "c", "e"], []])
def test_a_list_of_spaces_names_no_other_even_in_its_cursor(open_world, spaces, monkeypatch):
    monkeypatch.setattr(listings, "_PAGE", 3)
    world = open_world()
    for name in "a", "b hidden", "c", "d hidden", "dd hidden", "e":
        world()[name].attach("bot", "none" if "hidden" in name else "read")
    bot = world(None, "bot", spaces=spaces)
    first = bot.list(limit=2)
    assert b"hidden".hex() not in first.cursor
    assert [each.name for each in (*first, *bot.list(cursor=first.cursor))] == ["a", "c", "e"]


def test_an_agent_can_be_shut_out_of_an_archive(world):
    admin = world()["s"]
    admin.add("old"), admin.archive("done"), admin.detach("bot")
    assert world(None, "bot")["s"].list() == []
    with pytest.raises(crux.PermissionDenied, match="archived"):
        admin.register(ttl=60)


def test_a_space_joins_a_transaction_of_its_own_store(open_world):
    space = open_world()("kim")["s"]
    space.store().mutate(lambda tx: tx.set("k", {"note": space.within(tx).add("both").id}))
    assert space.get(space.store().get("k").value["note"]).content == "both"
