"""Facts that come from a model: extraction, revision, hooks and review."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from crux import InvalidInput, ModelFailed, NotFound, UsageError
from crux.blocks import Draft, Facts, Memory


def found(*facts):
    names = "content", "predicate", "subject"
    return {"facts": [dict(zip(names, fact, strict=False)) for fact in facts]}


def said(facts):
    return [fact.content for fact in facts]


def statuses(outcomes):
    return [outcome.status for outcome in outcomes]


def test_a_turn_gives_facts_and_a_report(store, drive, scripted):
    answer = found(
        ("Lives in Lima", "city", "speaker"),
        ("Ana lives in Madrid", "city", "Ana"),
        ("Likes tea",),
        ("Owns a yacht",),
    )
    model = scripted(
        f"Here you are:\n```json\n{json.dumps(answer)}\n```", {"action": "supersede", "fact": 1}
    )
    facts = drive(Facts(store, model=model))
    oslo = facts.add("Lives in Oslo", subject="kim", predicate="city")
    facts.add("Likes tea", subject="kim")
    turn = "I live in Lima, 利马, and like tea. Ana is in Madrid."
    outcomes = facts.extract(turn, subject="kim", source="turn-1")
    assert statuses(outcomes) == ["superseded", "added", "ignored", "rejected"]
    assert ([fact.id for fact in outcomes[0].replaced], outcomes[0].fact.source) == (
        [oslo.id],
        "turn-1",
    )
    assert said(facts.list()) == ["Likes tea", "Lives in Lima", "Ana lives in Madrid"]
    assert turn in model.asked[0][-1]["content"]


@pytest.mark.parametrize(
    ("new", "verdict", "status", "held"),
    [
        ("Sold the red bike", {"action": "supersede", "fact": 1}, "superseded", ["new"]),
        ("Rides a red bike daily", {"action": "update", "fact": 1}, "updated", ["new"]),
        ("Has a bike", {"action": "ignore", "fact": 1}, "ignored", ["old"]),
        ("Wants a bike rack", {"action": "add", "fact": 1}, "added", ["old", "new"]),
        ("Sold the red bike", {"action": "supersede", "fact": 7}, "added", ["old", "new"]),
        ("Sold the red bike", {"action": "erase"}, "added", ["old", "new"]),
        ("Rides a blue bike", {"action": "update", "fact": 1}, "added", ["old", "new"]),
    ],
)
def test_revision(local, scripted, new, verdict, status, held):
    facts = Facts(local, model=scripted(verdict))
    old = facts.add("Rides a red bike")
    outcome = facts.consider(Draft(new))
    assert outcome.status == status
    assert said(facts.list()) == [{"old": old.content, "new": new}[each] for each in held]
    assert (outcome.fact.id == old.id) == (status in ("updated", "ignored"))
    assert old.content in said(facts.history())


def test_no_model_can_retire_what_is_unrelated(local):
    def destructive(messages):
        return '{"action": "supersede", "fact": 1}'

    facts = Facts(local, model=destructive)
    drafts = [
        Draft("Kim is allergic to nuts", subject="kim"),
        Draft("Kim is allergic to penicillin", subject="kim"),
        Draft("Kim likes tea", subject="kim", predicate="likes"),
        Draft("Kim likes coffee", subject="kim", predicate="likes"),
        Draft("Mei hates coffee", subject="mei"),
    ]
    assert {facts.consider(draft).status for draft in drafts} == {"added"}
    assert said(facts.consider(Draft("Gave up tea", subject="kim")).replaced) == ["Kim likes tea"]


@pytest.mark.parametrize(("action", "count"), [("add", 2), ("supersede", 1)])
def test_an_extracted_predicate_alone_retires_nothing(local, scripted, action, count):
    model = scripted(found(("Brother lives in Lima", "city")), {"action": action, "fact": 1})
    facts = Facts(local, model=model)
    facts.add("Lives in Oslo", predicate="city")
    facts.extract("I moved to Lima")
    assert len(facts.list()) == count


def test_the_facts_of_one_turn_do_not_retire_each_other(local, scripted):
    facts = Facts(local, model=scripted(found(("Is a nurse", "job"), ("Teaches yoga", "job"))))
    assert statuses(facts.extract("I am a nurse and teach yoga")) == ["added", "added"]


@pytest.mark.parametrize("predicate", ["city", None])
@pytest.mark.parametrize("review", [False, True])
def test_a_captured_turn_gives_its_facts_its_time_and_its_ttl(
    local, clock, scripted, predicate, review
):
    answers = found(("Lives in Oslo", predicate)), {"action": "supersede", "fact": 1}
    facts = Facts(local, model=scripted(*answers), review=review)
    lima = facts.add("Lives in Lima", predicate=predicate)
    Memory(facts).capture({"content": "I live in Oslo", "at": "2019-01-01", "ttl": 60})
    for proposal in facts.proposals():
        assert "Lima" not in repr(proposal)
        facts.approve(proposal.id)
    assert (said(facts.as_of("2020-01-01")), facts.list()) == (["Lives in Oslo"], [lima])
    clock.advance(60)
    assert facts.history() == [lima]


def test_hooks_see_every_draft_before_it_is_stored_or_shown(local, scripted):
    def validate(draft):
        if "password" in draft.content:
            raise ValueError("no secrets")
        return draft.predicate != "health"

    answer = found(
        ("Card is 4111-1111", "card 4111-1111"),
        ("The password is x",),
        ("Has flu", "health"),
        ("4111-1111",),
    )
    hooks = {"redact": lambda text: re.sub(r" ?\d{4}-\d{4}", "", text), "validate": validate}
    facts = Facts(local, model=scripted(answer), **hooks)
    outcomes = facts.extract("My card is 4111-1111, my password is x, and I have flu")
    assert statuses(outcomes) == ["added", "rejected", "rejected", "rejected"]
    assert outcomes[1].reason == "no secrets"
    remember = next(tool for tool in facts.tools() if tool.name == "remember_fact")
    assert remember.call({"content": "New password"}) == {
        "status": "rejected",
        "reason": "no secrets",
    }
    assert "4111" not in repr([outcomes, *local.scan(deep=True, blocks=True)])


def test_a_validator_that_forgets_to_answer_refuses_nothing_but_an_async_one_is_an_error(local):
    assert Facts(local, validate=lambda draft: None).consider(Draft("a")).status == "added"
    with pytest.raises(InvalidInput, match="validate must be a plain function"):
        Facts(local, validate=Facts(local).aget)


def test_under_review_drafts_wait_to_be_approved_edited_or_rejected(store, drive, scripted):
    answer = found(("Lives in Lima", "city"), ("Likes tee",), ("Is a spy",))
    facts = drive(
        Facts(store, model=scripted(*[answer, {"action": "supersede", "fact": 1}] * 2), review=True)
    )
    oslo = facts.add("Lives in Oslo", predicate="city")
    for _ in range(2):
        assert statuses(facts.extract("I live in Lima, like tee and spy")) == ["proposed"] * 3
    city, tea, spy = facts.proposals()
    assert (city.action, city.target, facts.list()) == ("supersede", oslo.id, [oslo])
    assert "Lima" not in facts.context("Lima").text
    assert facts.approve(city.id).status == "superseded"
    assert facts.edit(tea.id, "Likes tea").content == "Likes tea"
    assert facts.approve(tea.id, importance=1).fact.importance == 1
    assert facts.reject(spy.id) == spy
    assert (said(facts.list()), facts.proposals()) == (["Lives in Lima", "Likes tea"], [])


def test_two_approvals_of_one_proposal_are_one_write(store):
    facts = Facts(store, review=True)
    id = facts.consider(Draft("Likes tea")).proposal.id

    def approve(n):
        try:
            return facts.approve(id, f"Likes tea {n}").fact
        except NotFound:
            return None

    with ThreadPoolExecutor(8) as pool:
        [winner] = filter(None, pool.map(approve, range(8)))
    assert facts.history() == [winner]


def test_a_late_approval_does_not_oust_a_newer_value(local, clock):
    facts = Facts(local, review=True)
    id = facts.consider(Draft("Lives in Oslo", predicate="city")).proposal.id
    clock.advance(60)
    facts.add("Lives in Lima", predicate="city")
    with pytest.raises(InvalidInput, match="confidence"):
        facts.approve(id, confidence=7)
    facts.approve(id)
    assert said(facts.history()) == ["Lives in Oslo", "Lives in Lima"]
    assert said(facts.list()) == ["Lives in Lima"]


@pytest.mark.parametrize(
    "answers",
    [
        [OSError("no route")],
        ["I found no facts."],
        [{"facts": 5}],
        [found(("Likes tea",), ("Sold the bike",)), "{not json"],
    ],
)
def test_a_model_that_fails_changes_nothing(local, scripted, answers):
    facts = Facts(local, model=scripted(*answers))
    before = [facts.add("Rides a bike")]
    with pytest.raises(ModelFailed):
        facts.extract("I like tea, and sold the bike")
    assert facts.list() == before


def test_an_async_model_serves_both_sides_and_is_given_the_schema(local):
    async def model(messages, schema):
        assert schema["required"] == ["facts"]
        return json.dumps({"facts": [messages[-1]["content"].splitlines()[1][2:]]})

    facts = Facts(local, model=model)
    assert statuses(facts.extract("Tea") + asyncio.run(facts.aextract("Cats"))) == ["added"] * 2
    with pytest.raises(UsageError, match="model="):
        Facts(local).extract("Tea")
