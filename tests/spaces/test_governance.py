"""Rules, and the change feed."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import crux
from tests.spaces.conftest import said

WRITER = ["read", "write"]


def test_a_recurring_decision_becomes_a_rule_once_approved(world):
    admin, newcomer = world(), world("lee", "bot", permissions=WRITER)
    admin["a"].add("Refunds need two approvals"), admin["b"].add("A refund needs two approvals.")
    admin["a"].add("Ship on Fridays"), admin["a"].add("Ship on Fridays")
    admin["a"].add("Deploy on Monday"), admin["b"].add("Do not deploy on Monday")
    [rule] = admin.rules.consolidate()
    assert {source.space for source in rule.sources} == {"a", "b"}
    assert admin.rules.consolidate() == [] and "approvals" not in newcomer["c"].context().text
    for forbidden in (
        lambda: newcomer.rules.approve(rule.id),
        lambda: newcomer.rules.list("proposed"),
    ):
        with pytest.raises(crux.PermissionDenied):
            forbidden()
    admin.rules.approve(rule.id)
    assert "two approvals" in newcomer["c"].context("anything").text
    assert newcomer.rules.list()[0].sources == []
    assert world(tenant="other")["c"].context().text == ""
    admin.rules.reject(rule.id)
    assert newcomer["c"].context().text == "" and admin.rules.consolidate() == []


@pytest.mark.parametrize("visibility", ["private", "user"])
def test_no_rule_comes_from_personal_notes(world, visibility):
    kim = world("kim", "bot")
    for name in "ab":
        kim[name].add("My PIN is 1234", visibility=visibility)
    assert kim.rules.consolidate() == world().rules.consolidate() == []


def test_a_space_overrides_a_rule_but_not_a_floor(world):
    admin = world()
    rule = admin.rules.add("Answer within a day")
    admin["fast"].add("Answer within an hour", overrides=rule.id)
    assert "a day" not in admin["fast"].context("answer").text
    assert "an hour" not in admin["slow"].context("answer").text
    admin.rules.approve(rule.id, floor=True)
    text = admin["fast"].context("answer").text
    assert "a day" in text and "an hour" not in text
    with pytest.raises(crux.PermissionDenied, match="floor"):
        admin["slow"].add("Answer some day", overrides=rule.id)


def test_two_approvals_make_one_rule(world):
    admin = world()
    admin["a"].add("Use UTC"), admin["b"].add("Use UTC")
    [rule], since = admin.rules.consolidate(), admin.events().position
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: each.rules.approve(rule.id), [world() for _ in range(4)]))
    assert said(admin.rules.list()) == ["Use UTC"]
    assert [event.type for event in admin.events(since).events] == ["rule.approved"]


def test_the_feed_shows_each_reader_what_it_may_see(world):
    kim, lee, admin = world("kim"), world("lee", spaces=["a"], permissions=["read"]), world()
    since = lee.events().position
    note = kim["a"].add("Use UTC")
    kim["a"].share(note.id, visibility="space")
    admin["b"].add("Use UTC")
    admin.rules.approve(admin.rules.consolidate()[0].id)

    def types(reader):
        return [event.type for event in reader.events(since).events]

    assert types(lee) == ["space.created", "note.shared", "rule.approved"]
    assert types(kim) == [
        "space.created", "note.added", "note.shared", "space.created", "note.added",
        "rule.proposed", "rule.approved",
    ]  # fmt: skip
    assert types(world(tenant="other")) == []
    page = kim.events(since, limit=2)
    assert page.events + kim.events(page.position).events == kim.events(since).events


def test_the_feed_is_followed_from_asyncio(open_world):
    kim = open_world("websocket")("kim")
    since, note = kim.events().position, kim["s"].add("x")

    async def follow():
        async for event in kim.achanges(since):
            if event.type == "note.added":
                await kim["s"].aforget(event.note)
            elif event.type == "note.forgotten":
                break
        return event.note

    assert asyncio.run(follow()) == note.id
