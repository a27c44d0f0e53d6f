"""What Episodes.recall makes of a conversation's structure."""

from datetime import date, timedelta

import pytest

import crux
from crux.blocks import Episodes
from crux.blocks.memory.episodes import dates


@pytest.fixture(params=[None, "local"])
def episodes(request, clock):
    with crux.open(":memory:", clock=clock, embed=request.param) as store:
        episodes = Episodes(store)
        chatter = "The bus was late", "It rained all day", "Work is busy", "I slept badly"
        for number, line in enumerate(chatter):
            tell(episodes, f"chat{number}", f"Kim: {line}", "Mei: Oh no", at="2020-01-01")
        yield episodes


def tell(episodes, conversation, *lines, **options):
    turns = (dict(zip(("speaker", "content"), line.split(": "), strict=True)) for line in lines)
    return episodes.record_many(turn | options | {"conversation": conversation} for turn in turns)


def best(episodes, query, **options):
    return episodes.recall(query, **options)[0].content


def test_the_answer_is_found_by_the_question_before_it(episodes):
    tell(
        episodes, "c", "Mei: Hi", "Mei: Which instrument do you play?", "Kim: The oboe", "Mei: Nice"
    )
    assert best(episodes, "What instrument does Kim play?") == "The oboe"


@pytest.mark.parametrize("query", ["What is {}'s favourite film?", "{} favourite film"])
@pytest.mark.parametrize("case", [str.title, str.lower])
def test_the_named_speaker_comes_first(episodes, query, case):
    tell(episodes, "a", "Kim Lee: Alien is my favourite film, Mei")
    tell(episodes, "b", "Mei: Heat is my favourite film, Kim")
    assert best(episodes, query.format(case("kim"))).startswith("Alien")
    assert best(episodes, query.format(case("mei"))).startswith("Heat")


def test_a_word_is_no_name_just_because_someone_has_it(episodes):
    tell(episodes, "a", "Bill: Good morning to one and all, near and far")
    tell(episodes, "b", "Kim: The bill was 40 euros")
    assert best(episodes, "how much was the bill?") == "The bill was 40 euros"


def test_an_assistant_s_long_turn_does_not_outrank_the_short_one_that_answers(episodes):
    essay = "Last year, experts in Leeds found 12 ways to make compost. " * 5
    turns = ("assistant", essay), ("user", "My passport expires soon"), ("assistant", essay)
    episodes.record_many(
        {"role": role, "content": text, "conversation": "c"} for role, text in turns
    )
    assert best(episodes, "when does my passport expire?") == "My passport expires soon"


def test_what_is_told_of_someone_counts_as_theirs(episodes):
    tell(episodes, "a", "Mei: I am allergic to cats, sadly")
    tell(episodes, "b", "Mei: Kim is allergic to nuts, so leave them out")
    assert "nuts" in best(episodes, "What is Kim allergic to?")


def test_a_name_alone_finds_its_turns_and_a_role_is_no_name(episodes):
    tell(episodes, "a", "Will: Good morning")
    tell(episodes, "b", "user: Open the settings")
    tell(episodes, "c", "assistant: The user settings are in the menu")
    assert best(episodes, "Will") == "Good morning"
    assert episodes.recall("Mei")[0].speaker == "Mei"
    assert len({turn.speaker for turn in episodes.recall("user settings", limit=2)}) == 2


@pytest.mark.parametrize(
    ("when", "dish"),
    [
        ("on 8 May 2025", "paella"),
        ("in March 2025", "ramen"),
        ("in May", "paella"),
        ("yesterday", "tacos"),
    ],
)
def test_the_named_time_comes_first(episodes, when, dish):
    yesterday = episodes.store.now() - timedelta(1)
    for name, at in ("ramen", "2025-03-02"), ("paella", "2025-05-09"), ("tacos", yesterday):
        tell(episodes, name, f"Kim: I cooked {name}", at=at)
    assert best(episodes, f"What did Kim cook {when}?") == f"I cooked {dish}"


def test_a_time_alone_finds_what_was_said_then_among_many_better_matches(episodes):
    episodes.record_many(
        {"content": f"We talk about plan {n}", "at": "2024-01-01"} for n in range(200)
    )
    tell(episodes, "c", "Kim: The roof leaks", at=episodes.store.now() - timedelta(1))
    assert "The roof leaks" in [e.content for e in episodes.recall("yesterday, what happened?")]


def test_the_current_conversation_says_what_a_query_is_about(episodes):
    for name, router in ("Vue", "vue-router"), ("React", "react-router"), ("Django", "urls.py"):
        episodes.record(f"In {name} you add routing with {router}")
        tell(episodes, name, f"Kim: I am building a shop in {name}", "Bot: A good choice")
    for name in "Vue", "React", "Django":
        found = episodes.recall("how do I add routing?", current=name)
        assert found[0].content.startswith(f"In {name}")
        assert name not in [turn.conversation for turn in found]


def test_filters_hold_for_neighbours_and_dates_too(store):
    episodes = Episodes(store)
    for content, user in (
        ("What is the door code?", "kim"),
        ("It is 4711", "mei"),
        ("Thanks", "kim"),
    ):
        episodes.record(content, conversation="c", at="2025-05-08", metadata={"user": user})
    episodes.record("The door is red", conversation="d", at="2025-05-08")
    for query in "door code", "what happened on 8 May 2025?":
        assert len(episodes.recall(query)) == 4
        assert len(episodes.recall(query, conversation="c")) == 3
        found = episodes.recall(query, filter={"metadata.user": "kim"})
        assert {turn.content for turn in found} == {"What is the door code?", "Thanks"}
        assert episodes.recall(query, filter={"speaker": {"$in": []}}) == []


def test_true_matches_are_not_crowded_out_by_the_neighbours_of_one(episodes):
    for n in range(8):
        tell(
            episodes,
            f"t{n}",
            "Mei: Hello",
            "Kim: " + "I had some tea" + " and more" * n,
            "Mei: Fine",
        )
    assert sum("tea" in turn.content for turn in episodes.recall("tea")) == 8


@pytest.mark.parametrize(
    "query", ["", " ", "?", "the", "31 February 2025", "999 years ago", "a " * 9000]
)
def test_odd_queries_are_answered(episodes, query):
    assert len(episodes.recall(query, limit=3)) <= 3


@pytest.mark.parametrize(
    ("query", "first", "last"),
    [
        *[(q, "2025-05-08", "2025-05-08") for q in ("8 May, 2025", "May 8th 2025", "2025-05-08")],
        *[(q, "2024-09-08", "2024-09-08") for q in ("the 8th of September", "on SEPT. 8")],
        *[(q, "2024-02-01", "2024-02-29") for q in ("Feb 2024", "in february", "2024-02")],
        ("during 2019", "2019-01-01", "2019-12-31"),
        ("last night", "2026-01-13", "2026-01-13"),
        ("last Wednesday", "2026-01-07", "2026-01-07"),
        ("last week", "2026-01-05", "2026-01-11"),
        ("last month", "2025-12-01", "2025-12-31"),
        ("three days ago", "2026-01-11", "2026-01-11"),
        ("a week ago", "2026-01-04", "2026-01-10"),
    ],
)
def test_the_times_that_a_query_can_name(query, first, last):
    assert dates.may_name_a_time(query)
    [period] = dates.periods(query, date(2026, 1, 14), [2024])
    assert list(map(str, period)) == [first, last]


@pytest.mark.parametrize(
    "query", ["May I ask?", "what shall I cook today", "port 2049", "march on"]
)
def test_what_names_no_time(query):
    assert dates.periods(query, date(2026, 1, 14), [2024]) == []
