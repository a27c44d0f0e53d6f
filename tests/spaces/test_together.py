"""Agents that work together: a hive, messages, delegations, and what a tenant keeps for all."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import crux
from tests.spaces.conftest import said

WRITER = ["read", "write"]


def test_a_hive_lists_counts_and_removes_contributions(world):
    one, two = (world("kim", name)["hive"] for name in ("editor", "terminal"))
    one.register(retention="supersede")
    old = one.add("a")
    one.forget(old.id), one.add("b"), one.add("c"), two.add("d")
    assert two.contributions() == {"editor": 2, "terminal": 1}
    assert said(two.list(participant="editor")) == ["b", "c"]
    assert two.remove_contributions("editor") == 2
    assert (said(one.list()), one.history(old.id)) == (["d"], [])


def test_a_message_is_on_both_sides_and_no_other(world):
    one, two, three = (world("kim", name, spaces=[], permissions=WRITER) for name in "abc")
    sent = one.send("b", "Check the order")
    assert [(n.id, n.message.sender) for n in two.inbox()] == [(sent.id, "a")]
    assert said(one["@a"].list()) == [found.content for found in two.search("order")]
    assert one.inbox() == three.inbox() == world("lee", "b").inbox() == one["@b"].list() == []
    answer = two.reply(sent.id, "Done")
    assert said(one.replies(sent.id)) == said(one.inbox()) == ["Done"]
    with pytest.raises(crux.NotFound):
        three.reply(answer.id, "Me too")


def test_a_message_that_one_side_refuses_is_on_neither(world):
    one, two, three = (world(None, name) for name in "abc")
    world()["@c"].register()
    world()["@c"].archive("gone")
    with pytest.raises(crux.PermissionDenied, match="archived"):
        one.broadcast("hello", to=["b", "c"])
    assert one["@a"].list() == two.inbox() == three.inbox() == []


def test_a_broadcast_reaches_the_registered(world):
    agents = {name: world(None, name) for name in "abc"}
    for name, spaces in agents.items():
        spaces.participants.register(name)
    assert agents["a"].broadcast("Stand-up").message.to == ["b", "c"]
    assert said(agents["b"].inbox()) == said(agents["c"].inbox()) == ["Stand-up"]


def test_a_request_waits_for_its_reply(open_world):
    world = open_world("websocket")
    one, two = world(None, "a"), world(None, "b")

    def answer():
        with two.watch(lambda spaces: spaces.inbox()) as live:
            for n in 1, 2:
                asked = live.until(lambda inbox, n=n: len(inbox) == n, 30)[-1]
                two.reply(asked.id, asked.content.upper())

    with ThreadPoolExecutor() as pool:
        pool.submit(answer)
        assert one.request("b", "sync").content == "SYNC"
        assert asyncio.run(one.arequest("b", "async")).content == "ASYNC"
    with pytest.raises(TimeoutError):
        one.request("b", "anyone?", timeout=0.05)


def test_a_delegation_shows_exactly_its_notes_until_revoked(world):
    boss, worker, intern = (world("kim", n, spaces=[n])[n] for n in ("boss", "worker", "intern"))
    order, price = boss.add("order"), boss.add("price")
    boss.add("salary")
    given = boss.delegate("worker", "Refund it", [order.id, price.id])
    assert [(d.purpose, d.status) for d in worker.delegations()] == [("Refund it", "active")]
    boss.update(price.id, "new price")
    assert said(worker.delegated(given.id)) == ["order", "new price"]
    assert worker.get(order.id) is None and worker.search("order") == []
    passed = worker.delegate("intern", "Look it up", [order.id], parent=given.id)
    assert said(intern.delegated(passed.id)) == ["order"]
    assert [(d.target, d.depth) for d in boss.chain(given.id)] == [("worker", 0), ("intern", 1)]
    for stranger in intern, world("lee", spaces=["worker"])["worker"]:
        with pytest.raises(crux.NotFound):
            stranger.delegated(given.id)
    with pytest.raises(crux.PermissionDenied, match="wider audience"):
        worker.delegate("intern", "Tell all", [order.id], parent=given.id, visibility="space")
    assert [e.space for e in boss.explain(order.id).exposures] == [None, "worker", "intern"]
    boss.close_delegation(given.id, "revoked")
    assert worker.delegated(given.id) == intern.delegated(passed.id) == []


def test_a_delegation_ends_with_its_makers_right(world):
    boss, worker = (world(None, name, spaces=[name])[name] for name in ("boss", "worker"))
    given = boss.delegate("worker", "Read", [boss.add("plan").id])
    assert said(worker.delegated(given.id)) == ["plan"]
    world()["boss"].detach("boss")
    assert worker.delegated(given.id) == []
    assert worker.close_delegation(given.id).status == "completed"


def test_profiles_are_made_once_and_are_their_users_own(world):
    kim = world("kim", permissions=WRITER).users
    assert kim.get() is None
    assert kim.get_or_create(data={"plan": "pro"}) == kim.get_or_create(data={"plan": "free"})
    assert kim.update(data={"city": "Lima"}).data == {"plan": "pro", "city": "Lima"}
    with pytest.raises(crux.PermissionDenied):
        world("lee", permissions=WRITER).users.get("kim")
    assert [profile.id for profile in world().users.list()] == ["kim"]


def test_an_agent_registers_only_itself(world):
    registry = world(None, "bot", permissions=WRITER).participants
    registry.register("bot", description="Plans")
    with pytest.raises(crux.PermissionDenied):
        registry.register("other")
    assert [each.description for each in registry.list()] == ["Plans"]
    assert registry.remove("bot") and registry.list() == []


def test_records_never_change(world):
    records = world().records
    assert [records.add("policy", {"days": n}).version for n in (14, 30)] == [1, 2]
    assert (records.get("policy").value, records.get("policy", 1).value["days"]) == (
        {"days": 30},
        14,
    )
    assert [entry.version for entry in records.versions("policy")] == [1, 2]
    assert records.get("policy", 3) is world(tenant="other").records.get("policy") is None


def test_a_users_records_and_values_are_their_own(world):
    kim, lee = (world(user, permissions=WRITER) for user in ("kim", "lee"))
    kim.records.add("consent", True, user="kim"), kim.values.set("seat", "aisle", user="kim")
    assert lee.records.get("consent") is lee.values.get("seat", user="lee") is None
    for reach in lee.records.get, lee.values.get, lee.values.delete:
        with pytest.raises(crux.PermissionDenied):
            reach("seat", user="kim")
    assert world().values.get("seat", user="kim").value == "aisle"


def test_values_lose_no_update(world):
    def work(values):
        for _ in range(5):
            values.increment("n")
            values.update("list", lambda old: [*(old or []), 1])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [world().values for _ in range(4)]))
    values = world().values
    assert values.get("n").value == len(values.get("list").value) == 20
    with pytest.raises(crux.Conflict):
        values.set("n", 0, if_version=0)
    assert values.delete("n") and values.get("n") is None


def test_search_and_context_span_attached_spaces_knowledge_and_rules(world):
    admin, bot = world(), world("kim", "bot")
    admin["team"].add("Refunds go to the card"), admin["elsewhere"].add("Refunds are secret")
    admin["team"].attach("bot", "read")
    bot["own"].add("Kim wants a refund")
    admin.knowledge.add("terms.md", "# Refunds\n\nA refund takes five days.")
    rule = admin.rules.add("Log every refund")
    found = {(each.source, each.label) for each in bot.search("refund")}
    assert {source for source, _ in found} == {"space", "knowledge", "rule"}
    assert {("space", "team"), ("space", "own"), ("rule", rule.id)} < found and len(found) == 4
    text = bot.context("refund").text
    assert all(part in text for part in ("space: team", "space: own", "five days", "Log every"))
    assert "secret" not in text


def test_a_message_stays_in_its_application(world):
    billing, search = (world(None, "a", app) for app in ("billing", "search"))
    ours, theirs = (world(None, "b", app, permissions=WRITER) for app in ("billing", "search"))
    ours.reply(billing.send("b", "Is it paid?").id, "Yes")
    assert theirs.inbox() == search.inbox() == [] and said(billing.inbox()) == ["Yes"]
    asked = billing.send("b", "Anyone?", pool=True)
    theirs.reply(asked.id, "Here")
    assert (said(billing.replies(asked.id)), search.inbox()) == (["Here"], [])
    with pytest.raises(crux.PermissionDenied, match="share"):
        ours.broadcast("To all", pool=True)


def test_a_broadcast_to_all_passes_over_an_archived_agent(world):
    for name in "bc":
        world().participants.register(name)
    world()["@c"].register(), world()["@c"].archive("gone")
    assert world(None, "a").broadcast("Stand-up").message.to == ["b"]


def test_what_was_passed_on_ends_with_the_right_of_whoever_passed_it(world):
    boss, worker, intern = (world(None, n, spaces=[n])[n] for n in ("boss", "worker", "intern"))
    plan = boss.add("plan").id
    given = boss.delegate("worker", "Read", [plan])
    passed = worker.delegate("intern", "Read", [plan], parent=given.id)
    world()["worker"].detach("worker")
    assert intern.delegated(passed.id) == []
