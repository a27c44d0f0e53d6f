from datetime import UTC, datetime, timedelta

import pytest

import crux
from crux import InvalidInput, NotFound
from crux.blocks import Episodes
from crux.blocks.context import estimate


def said(episodes):
    return [episode.content for episode in episodes]


def everything(store):
    return repr(list(store.scan(deep=True, blocks=True)))


def talk(count, conversation="c"):
    """Each turn has a word of its own."""
    texts = (f"Today we went over the subject of item{n} in some depth." for n in range(count))
    return [{"content": text, "speaker": "Kim", "conversation": conversation} for text in texts]


def test_record_read_and_delete(store, drive):
    episodes = drive(Episodes(store))
    when = datetime(2026, 5, 8, tzinfo=UTC)
    moved = episodes.record(
        "We moved in May", speaker="Kim", conversation="c1", at=when, metadata={"id": 7}
    )
    [cat] = episodes.record_many([{"content": "The cat sleeps"}])
    assert (moved.at, moved.metadata, cat.at) == (when, {"id": 7}, store.now())
    assert episodes.list() == [moved, cat] == [episodes.get(moved.id), episodes.get(cat.id)]
    [found] = episodes.recall("when did Kim move?")
    assert (found.id, found.score > 0) == (moved.id, True)
    assert [episodes.delete(moved.id) for _ in range(2)] == [True, False]
    assert (episodes.list(), episodes.recall("move"), episodes.recent("c1")) == ([cat], [], [])


@pytest.mark.parametrize("conversation", [None, "c"])
def test_under_a_frozen_clock_the_last_five_are_the_newest_oldest_first(path, clock, conversation):
    for part in range(25), range(25, 50):
        with crux.open(path, clock=clock) as store:
            for n in part:
                Episodes(store).record(f"turn {n}", conversation=conversation)
    with crux.open(path, clock=clock) as store:
        for within in None, conversation:
            assert said(Episodes(store).recent(within, limit=5)) == [
                f"turn {n}" for n in range(45, 50)
            ]


def test_a_conversation_keeps_its_order_and_the_whole_goes_by_time(store):
    episodes = Episodes(store)
    for content, at in (
        ("b", "2026-01-01T10:00+02:00"),
        ("a", "2026-01-01T07:00Z"),
        ("c", "2026-01-01T09:00"),
    ):
        episodes.record(content, conversation="c", at=at)
    episodes.record("other", conversation="c1")
    assert (said(episodes.list("c")), said(episodes.list())) == (list("bac"), [*"abc", "other"])
    for within in None, "c":
        assert said(episodes.list(within, filter={"at": "2026-01-01T08:00:00Z"})) == ["b"]


def test_processes_that_share_a_conversation_lose_no_turn(shared, race):
    store, opening = shared
    script = f"""
        from crux.blocks import Episodes
        episodes = Episodes({opening}, budget=100)
        ready()
        for n in range(20):
            episodes.record(f"This is turn number {{n}}.", speaker=args[0], conversation="c")
    """
    race(3, script)
    turns = Episodes(store).list("c")
    for speaker in "012":
        own = [turn for turn in turns if turn.speaker == speaker]
        assert said(own) == [f"This is turn number {n}." for n in range(20)]
    assert Episodes(store).conversation("c").turns == 60


def test_tool_calls_come_back_as_messages_and_can_be_found(store):
    call = {"id": "1", "function": {"name": "weather", "arguments": '{"city": "\\u5317\\u4eac"}'}}
    messages = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "Sunny", "tool_call_id": "1"},
    ]
    episodes = Episodes(store)
    episodes.record_many(message | {"conversation": "c"} for message in messages)
    assert [turn.message for turn in episodes.recent("c")] == messages
    assert episodes.recall("北京")[0].text.endswith('assistant: [calls weather {"city":"北京"}]')


def test_conversations_have_titles_and_the_latest_comes_first(store, drive):
    episodes = drive(Episodes(store))
    episodes.describe("a", title="Moving", metadata={"tag": 1})
    for id in "a", "b", "a":
        episodes.record("Hello", conversation=id)
    episodes.describe("b", title="Pets")
    described = [(c.id, c.title, c.metadata, c.turns) for c in episodes.conversations()]
    assert described == [("a", "Moving", {"tag": 1}, 2), ("b", "Pets", {}, 1)]
    assert episodes.conversation("c") is None


def test_a_pinned_turn_outlives_its_conversation(store, drive, clock):
    episodes = drive(Episodes(store, ttl=60, budget=100))
    for id in "deleted", "expired":
        turns = episodes.record_many(talk(20, id))
        assert episodes.pin(turns[3].id).pinned
    assert episodes.delete_conversation("deleted") == 19
    clock.advance(60)
    assert [turn.conversation for turn in episodes.list()] == ["deleted", "expired"]
    assert (len(episodes.recall("item3")), episodes.conversations()) == (2, [])
    assert "item4" not in everything(store)
    assert episodes.record("Anew", conversation="deleted") == episodes.list("deleted")[0]
    assert episodes.pin(turns[3].id, False).expires_at == store.now() + timedelta(seconds=60)
    with pytest.raises(NotFound):
        episodes.pin(turns[4].id)


def test_an_unpinned_turn_goes_with_its_conversation_again(local, clock):
    episodes = Episodes(local, ttl=10)
    turn = episodes.pin(episodes.record("Hello", conversation="c").id)
    clock.advance(8)
    episodes.pin(turn.id, False)
    clock.advance(5)
    assert (episodes.delete_conversation("c"), episodes.list()) == (1, [])


def test_a_context_reaches_back_to_the_summary_however_short_the_turns(local):
    episodes = Episodes(local)
    episodes.record_many(
        {"content": text, "conversation": "c"} for text in ["Order 8841"] + ["ok"] * 99
    )
    assert "8841" in episodes.context("go on", conversation="c").text


def test_a_conversation_lasts_as_long_as_its_longest_lived_turn(local, clock):
    episodes = Episodes(local)
    episodes.record("long", conversation="c", ttl=100)
    episodes.record("short", conversation="c", ttl=10)
    clock.advance(50)
    assert said(episodes.recent("c")) == said(episodes.list()) == ["long"]
    clock.advance(50)
    assert local.namespaces(blocks=True) == []


def test_past_its_budget_a_conversation_is_summarised_and_stays_searchable(store):
    episodes = Episodes(store, budget=400)
    episodes.record(
        "Hi. The vault code is 7391, and Mei in Lisbon has the spare key.", conversation="c"
    )
    for n in range(60):
        episodes.record(
            "Yes, that is so. I see, and that is fine by me." + "!" * (n % 2), conversation="c"
        )
        conversation = episodes.conversation("c")
        assert (
            sum(estimate(t.content) for t in episodes.list("c")[conversation.summarized :]) <= 400
        )
    assert "vault code is 7391" in conversation.summary and estimate(conversation.summary) <= 100
    assert "7391" in episodes.recall("vault")[0].content
    context = episodes.context(conversation="c")
    assert len(context.included["episodes: this conversation"]) == 61 - conversation.summarized
    assert context.text.index("7391") < context.text.rindex("fine by me")


def test_a_model_writes_the_summary_from_the_last_one_and_the_turns_since(local, scripted, caplog):
    model = scripted("First notes.", "Second notes. " + "Rambling on. " * 99, OSError("down"))
    episodes, turns, summaries = Episodes(local, model=model, budget=200), talk(24), []
    for part in turns[:12], turns[12:18], turns[18:]:
        episodes.record_many(part)
        summaries.append(episodes.conversation("c").summary)
    first, second, _ = (asked[-1]["content"] for asked in model.asked)
    assert "Kim: Today we went over the subject of item0 " in first and "item11" not in first
    assert "First notes." in second and "item11" in second and "item0" not in second
    assert summaries[1].startswith("Second notes.") and estimate(summaries[1]) <= 50
    assert "item" in summaries[2] and "down" in caplog.text and len(episodes.list()) == 24


def test_a_summary_keeps_no_word_of_a_deleted_or_expired_turn(store, clock):
    episodes = Episodes(store, budget=400)
    secret = episodes.record("Zebra quartz 4711 is the phrase.", conversation="c")
    episodes.record("Walrus garnet 1234 is the other.", conversation="c", ttl=60)
    episodes.record_many(talk(30))
    assert "Zebra" in episodes.conversation("c").summary
    episodes.delete(secret.id)
    assert "Zebra" not in everything(store) and "Walrus" in episodes.conversation("c").summary
    clock.advance(60)
    assert "Walrus" not in everything(store)
    assert "item" in episodes.summarize("c").summary


def test_a_turn_deleted_while_the_model_writes_is_not_in_the_summary(local):
    def model(messages):
        if "item0" in messages[-1]["content"]:
            Episodes(local).delete(Episodes(local).list()[0].id)
        return messages[-1]["content"].splitlines()[1]

    episodes = Episodes(local, model=model, budget=200)
    episodes.record_many(talk(12))
    assert "item0" not in everything(local)
    assert "item1 " in episodes.summarize("c").summary


def test_many_turns_are_recorded_listed_and_deleted_whole(local):
    episodes = Episodes(local, budget=None)
    turns = episodes.record_many({"content": f"n{n}", "conversation": "c"} for n in range(10_500))
    assert episodes.list("c") == episodes.list() == turns
    assert (episodes.delete_conversation("c"), local.namespaces(blocks=True)) == (10_500, [])


@pytest.mark.parametrize(
    ("turn", "named"),
    [
        ({"content": ""}, "content"),
        ({"text": "Hello"}, "no field 'text'"),
        ({"content": "a", "at": "8 May"}, "ISO 8601"),
        ({"content": "a", "conversation": 5}, "conversation"),
        ({"content": "a", "ttl": 0}, "ttl"),
        ({"content": "a", "tool_calls": "search"}, "tool_calls"),
        ("Hello", "expected a dict"),
    ],
)
def test_a_bad_turn_is_named_and_none_is_recorded(local, turn, named):
    with pytest.raises(InvalidInput, match=f"turn 1: .*{named}"):
        Episodes(local).record_many([{"content": "fine"}, turn])
    assert local.namespaces(blocks=True) == []


def test_a_recall_is_live(store):
    episodes = Episodes(store)
    with episodes.watch(lambda live: said(live.recall("cat"))) as cats, episodes.watch() as latest:
        assert (cats.next(30), latest.next(30)) == ([], [])
        turn = episodes.record("The cat sleeps", conversation="c")
        assert (cats.next(30), latest.next(30)) == (["The cat sleeps"], [turn])
        episodes.delete_conversation("c")
        assert cats.next(30) == []
