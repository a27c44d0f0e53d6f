"""Procedures and reflections."""

import pytest

from crux import InvalidInput, ModelFailed
from crux.blocks import Episodes, Facts, Procedures, Reflections


def test_standing_instructions_apply_always_or_when_they_match(store, drive):
    procedures = drive(Procedures(store))
    procedures.set("tone", "Be brief.")
    procedures.set("safety", "Never guess a dose.", priority=1)
    refunds = procedures.set(
        "refunds", "Ask for the order number.", when="a customer wants a refund"
    )

    def told(query):
        return [item.source.name for item in procedures.context(query).included["procedures"]]

    assert told(None) == told("weather") == ["safety", "tone"]
    assert told("refunding this") == ["safety", "tone", "refunds"]
    assert (procedures.get("refunds"), procedures.get("other")) == (refunds, None)
    procedures.set("refunds", "No refunds.")
    assert (told(None), procedures.recall("refund")) == (["safety", "refunds", "tone"], [])
    assert [procedures.delete("tone") for _ in range(2)] == [True, False]
    assert [each.content for each in procedures.list()] == ["No refunds.", "Never guess a dose."]


@pytest.mark.parametrize("embed", [None, "local"])
def test_a_procedure_stays_out_of_a_context_that_is_about_something_else(local, embed):
    procedures = Procedures(local, embed=embed)
    procedures.set("refunds", "Ask for the order number.", when="a customer wants a refund")
    assert procedures.context("Tell me the largest prime number").text == ""
    assert bool(procedures.context("I would like my money back").text) == bool(embed)


def test_a_model_changes_its_instructions_only_if_allowed(local):
    procedures = Procedures(local)
    assert [tool.effect for tool in procedures.tools()] == ["read"]
    find, write, delete = procedures.tools(destroy=True)
    write.call({"name": "a", "instruction": "Run the tests.", "when": "deploying"})
    assert find.call({"query": "deploy"}) == [
        {"name": "a", "instruction": "(deploying) Run the tests."}
    ]
    assert (delete.call({"name": "a"}), procedures.list()) == (True, [])


def test_a_reflection_links_to_its_sources_and_goes_with_them(store, drive, scripted):
    model = scripted("Check for duplicates before a migration.", "Look before leaping.")
    reflections = drive(Reflections(store, model=model))
    turn = Episodes(store).record("The migration failed on duplicates", speaker="Kim")
    fact = Facts(store).add("Uses PostgreSQL")
    lesson = reflections.reflect([turn, fact], question="What went wrong?")
    assert "Kim: The migration failed" in model.asked[0][-1]["content"]
    assert (lesson.sources, reflections.get(lesson.id)) == ([turn.id, fact.id], lesson)
    assert [each.id for each in reflections.recall("migrations")] == [lesson.id]
    assert lesson.content in reflections.context("migrations").text
    reflections.reflect([lesson])
    kept = reflections.add("Unrelated", sources=["x"])
    assert reflections.list(source=fact.id) == [lesson]
    assert (reflections.delete(turn.id), reflections.list()) == (2, [kept])


def test_without_a_model_it_picks_sentences_and_it_expires_with_its_first_source(local, clock):
    episodes, reflections = Episodes(local), Reflections(local)
    episodes.record("Is it so? The deploy broke because DNS was stale.", ttl=60)
    episodes.record("The deploy broke.")
    lesson = reflections.reflect(episodes.list(), max_tokens=16)
    assert lesson.content == "The deploy broke because DNS was stale."
    clock.advance(60)
    assert reflections.list() == []


def test_a_reflection_needs_sources_and_a_model_that_answers(local, scripted):
    reflections = Reflections(local, model=scripted(OSError("down")))
    for sources in [], "text", ["an id"]:
        with pytest.raises(InvalidInput):
            reflections.reflect(sources)
    with pytest.raises(ModelFailed, match="down"):
        reflections.reflect([Facts(local).add("Likes tea")])
    assert reflections.list() == []
