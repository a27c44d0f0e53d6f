import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crux
from crux import InvalidInput, NotFound
from crux.blocks import Facts
from crux.testing import ManualClock, WordEmbedder


def said(facts):
    return [fact.content for fact in facts]


def test_a_new_city_retires_the_old_one_and_nothing_else(store, drive, clock):
    facts, start = drive(Facts(store)), store.now()
    oslo = facts.add("Lives in Oslo", subject="kim", predicate="city")
    facts.add("Has a cat", subject="kim", predicate="pet")
    facts.add("Lives in Oslo", subject="mei", predicate="city")
    clock.advance(60)
    lima = facts.add("Lives in Lima", subject="Kim", predicate="City")
    assert said(facts.list(subject="kim")) == ["Has a cat", "Lives in Lima"]
    assert said(facts.recall("where does Kim live?", subject="kim", limit=1)) == ["Lives in Lima"]
    assert [fact.subject for fact in facts.recall("Oslo")] == ["mei"]
    assert (facts.get(oslo.id), facts.get(lima.id)) == (None, lima)
    past, present = facts.history(subject="kim", predicate="city")
    assert (past.id, past.valid_until, past.superseded_by) == (oslo.id, lima.valid_from, lima.id)
    assert facts.history(oslo.id) == facts.history(lima.id) == [past, present]
    for seconds, city in (-1, []), (0, ["Oslo"]), (59.9, ["Oslo"]), (60, ["Lima"]):
        held = facts.as_of(start + timedelta(seconds=seconds), subject="kim", predicate="city")
        assert said(held) == [f"Lives in {name}" for name in city]


@pytest.mark.parametrize(
    ("predicate", "count"),
    [(one, 1) for one in ("city", "lives in", "worksAt", "home_address", "favourite colour")]
    + [(many, 2) for many in ("likes", "allergy", "allergies", "pet_name", "visited_city")]
    + [(many, 2) for many in ("favorite_books", "diagnosis", "过敏", "capacity", None)]
    + [(many, 2) for many in ("daughter_name", "plan", "diet", "project_deadline", "book_title")],
)
def test_only_what_is_known_to_have_one_value_is_superseded(local, predicate, count):
    facts = Facts(local)
    for content in "first", "second":
        facts.add(content, subject="kim", predicate=predicate)
    assert said(facts.list()) == ["first", "second"][-count:]


def test_the_caller_and_the_block_can_say_which_predicates_have_one_value(local):
    facts = Facts(local, single={"Seat": True, "email": False})
    for content in "a", "b":
        facts.add(content, predicate="seat")
        facts.add(content, predicate="email")
    assert (said(facts.list(predicate="seat")), said(facts.list(predicate="email"))) == (
        ["b"],
        ["a", "b"],
    )
    facts.add("c", predicate="email", single=True)
    assert said(facts.list(predicate="email")) == ["c"]


def test_a_duplicate_gives_back_the_first(store):
    facts = Facts(store)
    first = facts.add("Likes green tea", metadata={"n": 1})
    assert facts.add(" likes  GREEN tea. ", metadata={"n": 2}) == first
    different = ["Likes green tea?", "The code is aB3", "The code is Ab3", "Likes C", "Likes C++"]
    different += [
        "Has 10 MB",
        "Has 10 Mb",
        "In /data/Reports",
        "In /data/reports",
        "In /data/reports!",
    ]
    assert len({facts.add(content).id for content in different}) == 10
    assert facts.add("Likes green tea", subject="mei").id != first.id


def test_a_fact_told_again_takes_the_higher_figures_and_a_single_value_s_new_case(local):
    facts = Facts(local)
    first = facts.add("It is sunshine", predicate="password", single=True, confidence=0.5)
    again = facts.add("It is SUNSHINE", predicate="password", single=True, importance=1)
    assert (again.id, again.content) == (first.id, "It is SUNSHINE")
    assert (again.confidence, again.importance) == (1, 1)


def test_an_important_fact_is_in_a_context_however_many_others_match(local):
    facts = Facts(local)
    nuts = facts.add("Allergic to nuts", importance=1)
    for n in range(50):
        facts.add(f"Ate dessert {n}")
    assert "nuts" in facts.context("suggest a dessert", max_tokens=40).text
    facts.update(nuts.id, importance=0)
    assert "nuts" not in facts.context("suggest a dessert").text


def test_eight_writers_add_one_sentence_through_a_slow_embedder(open_store):
    def slow(texts):
        time.sleep(0.05)
        return WordEmbedder()(texts)

    facts = Facts(open_store(), embed=slow)
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: facts.add("Likes tea").id, range(8)))
    assert ids == {fact.id for fact in facts.list()} and len(ids) == 1


def test_three_processes_create_one_file_and_write_30_facts_each(path, race):
    script = """
        from crux.blocks import Facts
        ready()
        facts = Facts(crux.open(path))
        for n in range(30):
            facts.add(f"Fact {n} of {args[0]}")
            facts.add(f"Town {n} of {args[0]}", subject="kim", predicate="city")
    """
    race(3, script)
    with crux.open(path) as store:
        towns = Facts(store).history(subject="kim")
        assert (len(Facts(store).list()), len(towns)) == (91, 90)
        assert [town.superseded_by for town in towns] == [town.id for town in towns[1:]] + [None]


def test_a_failing_embedder_leaves_the_old_value_standing(store):
    def picky(texts):
        assert "Lima" not in "".join(texts)
        return WordEmbedder()(texts)

    facts = Facts(store, embed=picky)
    oslo = facts.add("Lives in Oslo", predicate="city")
    with pytest.raises(crux.EmbedderFailed):
        facts.add("Lives in Lima", predicate="city")
    assert facts.history() == [oslo]


def test_a_fact_expires_with_every_trace_and_can_be_told_again(store, clock):
    facts = Facts(store)
    first = facts.add("Is in Rome", predicate="location", ttl=60)
    facts.add("Is in Pisa", predicate="location", ttl=60)
    clock.advance(60)
    assert (facts.history(), facts.recall("Pisa"), store.namespaces(blocks=True)) == ([], [], [])
    again = facts.add("Is in Rome", predicate="location", ttl=60)
    assert again.id != first.id
    assert facts.add("Is in Rome", predicate="location", ttl=1).expires_at == again.expires_at
    assert facts.add("Is in Rome", predicate="location").expires_at is None
    clock.advance(60)
    assert facts.add("Is in Rome", predicate="location").id == again.id


def test_update_retire_and_delete(store, drive, clock):
    facts, start = drive(Facts(store)), store.now()
    dog, tea = facts.add("Has a dog", ttl=600), facts.add("Likes tea")
    clock.advance(60)
    assert facts.update(dog.id, confidence=0.5).valid_from == start
    renamed = facts.update(dog.id, "Has a dog called Rex")
    assert (renamed.id, renamed.confidence, renamed.expires_at) == (dog.id, 0.5, dog.expires_at)
    assert said(facts.history(dog.id)) == ["Has a dog", "Has a dog called Rex"]
    assert said(facts.recall("Rex")) == ["Has a dog called Rex"]
    with pytest.raises(InvalidInput, match=tea.id):
        facts.update(dog.id, "likes tea")
    assert facts.retire(tea.id).valid_until == store.now()
    assert said(facts.as_of(start)) == ["Has a dog", "Likes tea"]
    with pytest.raises(NotFound):
        facts.update(tea.id, "Likes coffee")
    assert [facts.delete(id) for id in (dog.id, tea.id, tea.id)] == [True, True, False]
    assert store.namespaces(blocks=True) == []


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"content": " "}, "content"),
        ({"content": "\ud800"}, "surrogate"),
        ({"confidence": 1.5}, "confidence"),
        ({"importance": float("nan")}, "importance"),
        ({"subject": 5}, "subject"),
        ({"metadata": {"a": {1, 2}}}, "metadata"),
        ({"ttl": 0}, "ttl"),
        ({"single": True}, "single"),
        ({"single": 1, "predicate": "p"}, "single"),
        ({"at": "last May"}, "ISO 8601"),
        ({"at": "2999-01-01"}, "yet to come"),
    ],
)
def test_bad_input_is_named(local, options, named):
    with pytest.raises(InvalidInput, match=named):
        Facts(local).add(**{"content": "Likes tea"} | options)
    assert local.namespaces(blocks=True) == []


def test_metadata_is_only_data(local, clock):
    odd = {"id": "x", "_expiresAt": 1, "valid_until": "2000-01-01T00:00:00Z", "strength": 0}
    fact = Facts(local).add("Likes tea", metadata=odd)
    clock.advance(60)
    assert Facts(local).list(filter={"metadata.id": "x"}) == [fact] and fact.metadata == odd


def test_a_listing_does_not_stop_at_the_first_page(local):
    facts = Facts(local)
    local.mutate(lambda tx: [facts.within(tx).add(f"n{n}", type=f"t{n % 2}") for n in range(2100)])
    assert said(facts.list(type="t1")) == [f"n{n}" for n in range(1, 2100, 2)]
    first = facts.list(limit=2000)
    rest = facts.list(cursor=first.cursor)
    assert (len(first), said(rest)[0], rest.cursor) == (2000, "n2000", None)
    for read in facts.list, lambda limit: facts.recall("n1", limit=limit):
        with pytest.raises(InvalidInput, match="limit"):
            read(limit=0)


def test_confidence_and_importance_decide_between_like_matches(local):
    facts = Facts(local)
    facts.add("Drinks oolong", confidence=0.3)
    facts.add("Drinks sencha")
    facts.add("Drinks matcha", importance=1)
    assert said(facts.recall("drinks")) == ["Drinks matcha", "Drinks sencha", "Drinks oolong"]


def test_users_and_blocks_are_apart(store):
    names = "kim", "kimberly", "k_m", "KIM", "%"
    blocks = [Facts(store.namespace(name)) for name in names] + [
        Facts(store.namespace("kim"), id="b")
    ]
    for number, facts in enumerate(blocks):
        facts.add(f"Lives in town {number}", predicate="city")
    blocks[0].clear()
    assert [said(facts.recall("town")) for facts in blocks] == [
        [f"Lives in town {number}"] * bool(number) for number in range(6)
    ]


def test_a_context_leads_with_matches_and_goes_on_with_the_rest(local):
    facts = Facts(local)
    facts.add("Allergic to nuts", importance=1)
    facts.add("我住在北京市", subject="kim", predicate="home_city")
    facts.add("Has a cat")
    assert facts.context("北京").text.splitlines()[1:-1] == [
        "- kim home city: 我住在北京市",
        "- Allergic to nuts",
        "- Has a cat",
    ]


def test_a_watch_never_shows_two_cities_or_none(store):
    facts = Facts(store)
    facts.add("Town 0", predicate="city")
    with facts.watch() as live, ThreadPoolExecutor(1) as pool:
        pool.map(lambda n: facts.add(f"Town {n}", predicate="city"), range(1, 30))
        for [fact] in live:
            if fact.content == "Town 29":
                break


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 20), unique=True, max_size=7))
def test_values_told_in_any_order_fall_into_place(days):
    with crux.open(":memory:", clock=ManualClock()) as store:
        facts, start = Facts(store), store.now() - timedelta(30)
        for day in days:
            facts.add(f"Town {day}", predicate="city", at=start + timedelta(day))
        history = facts.history()
        assert said(history) == [f"Town {day}" for day in sorted(days)]
        assert [fact.superseded_by for fact in history[:-1]] == [fact.id for fact in history[1:]]
        assert said(facts.list()) == said(history[-1:])
        for day in range(21):
            then = [f"Town {each}" for each in sorted(days) if each <= day][-1:]
            assert said(facts.as_of(start + timedelta(day))) == then


def test_an_earlier_date_for_a_known_value_moves_its_start(local):
    facts = Facts(local)
    facts.add("Oslo", predicate="city", at="2020-01-01")
    lima = facts.add("Lima", predicate="city", at="2024-01-01")
    assert facts.add("Lima", predicate="city", at="2023-01-01").id == lima.id
    facts.add("Oslo", predicate="city", at="2021-01-01")
    oslo, lima = facts.history()
    assert (oslo.valid_until.year, oslo.superseded_by, lima.valid_from.year) == (
        2023,
        lima.id,
        2023,
    )
