import math

import pytest

from crux import InvalidInput, NotFound
from crux.blocks import Decay, Episodes, Facts

HOUR = 3600
DECAY = Decay(rate=0.1)


@pytest.fixture(params=[Facts, Episodes])
def make(request, store):
    """Makes a block of either kind, with a `put` that stores a memory."""

    def make(decay=DECAY):
        block = request.param(store, decay=decay)
        block.put = getattr(block, "add", None) or block.record
        return block

    return make


def strengths(block):
    return {memory.content: pytest.approx(memory.strength) for memory in block.list()}


def test_strength_falls_and_a_recall_boosts_it_and_slows_the_fall(make, store, clock):
    block = make()
    for content in "tea", "cats":
        block.put(content)
    block.put("allergy", importance=1)
    clock.advance(10 * HOUR)
    assert strengths(block) == {
        "tea": math.exp(-1),
        "cats": math.exp(-1),
        "allergy": math.exp(-0.2),
    }
    block.recall("tea")
    block.recall("allergy")
    store.flush()
    boosted = math.exp(-1) + 0.2
    assert strengths(block) == {"tea": boosted, "cats": math.exp(-1), "allergy": 1}
    clock.advance(15 * HOUR)
    assert strengths(block)["tea"] == boosted * math.exp(-1)


def test_without_a_policy_nothing_is_forgotten_and_a_recall_writes_nothing(make, store, clock):
    block = make(None)
    block.put("tea")
    clock.advance(100_000 * HOUR)
    position = store.position()
    assert ([memory.strength for memory in block.recall("tea")], block.prune()) == ([1], 0)
    store.flush()
    assert store.position() == position


def test_the_faded_go_to_the_archive_and_can_come_back(make, store, clock):
    block = make()
    tea = block.put("tea", metadata={"n": 1})
    clock.advance(29.9 * HOUR)
    assert block.prune() == 0
    clock.advance(0.1 * HOUR)
    assert (block.prune(), block.list(), block.recall("tea")) == (1, [], [])
    assert [(memory.id, memory.metadata) for memory in block.archived()] == [(tea.id, {"n": 1})]
    assert block.restore(tea.id) == tea == block.list()[0]
    assert ([memory.id for memory in block.recall("tea")], block.archived()) == ([tea.id], [])
    with pytest.raises(NotFound):
        block.restore(tea.id)


@pytest.mark.parametrize("prune", ["archive", "delete"])
def test_reads_hide_and_prune_what_has_faded(make, store, clock, prune):
    block = make(Decay(rate=0.1, prune=prune))
    tea = block.put("tea")
    clock.advance(30 * HOUR)
    assert (block.get(tea.id), block.recall("tea"), block.context("tea").text) == (None, [], "")
    store.flush()
    assert block.delete(tea.id) == (prune == "archive")
    assert store.namespaces(blocks=True) == []


def test_pages_and_recalls_are_full_however_many_have_faded(make, store, clock):
    block = make()

    def fill(tx):
        put = getattr(block.within(tx), block.put.__name__)
        for n in range(150):
            put(f"tea {n}" if n % 50 else f"tea of the sort {n}", importance=0 if n % 50 else 1)

    store.mutate(fill)
    clock.advance(30 * HOUR)

    def read(tx):  # nothing is pruned from in here
        first = block.within(tx).list(limit=2)
        rest = block.within(tx).list(cursor=first.cursor)
        return len(first), len(rest), len(block.within(tx).recall("tea", limit=3))

    assert store.query(read) == (2, 1, 3)


def test_strength_counts_in_ranking(make, clock):
    block = make()
    for content in "tea a", "tea b", "tea c":
        block.put(content)
        clock.advance(HOUR)
    assert [memory.content for memory in block.recall("tea")] == ["tea c", "tea b", "tea a"]


def test_many_recalls_are_one_commit_and_a_watch_does_not_wake_itself(make, store, clock):
    block = make()
    block.put("tea")
    clock.advance(HOUR)
    position = store.position()
    with block.watch(lambda live: (live.recall("tea"), live.context("tea"))) as live:
        live.next(30)
        store.flush()
        assert store.position() == position
    # From inside a transaction, so that the timer cannot part them.
    store.mutate(lambda tx: [block.within(tx).recall("tea") for _ in range(50)])
    store.flush()
    assert len(list(store.changes(position, deep=True, blocks=True, follow=False))) <= 2
    assert next(block.store.scan()).value["recalls"] == 50


def test_only_what_enters_a_context_is_reinforced(make, store, clock):
    block = make()
    block.put("tea")
    block.put(long := "tea " * 400 + "more")
    clock.advance(10 * HOUR)
    assert len(block.context("tea", max_tokens=50).omitted[block.name]) == 1
    store.flush()
    assert strengths(block) == {"tea": math.exp(-1) + 0.2, long: math.exp(-1)}


def test_a_fact_told_again_is_fresh_and_a_restored_one_ousts_no_newer(local, clock):
    facts = Facts(local, decay=DECAY)
    tea, oslo = facts.add("Likes tea"), facts.add("Oslo", predicate="city")
    clock.advance(30 * HOUR)
    assert (facts.add("Likes tea").id, facts.prune()) == (tea.id, 1)
    facts.add("Lima", predicate="city")
    assert facts.restore(oslo.id).valid_until == local.now()
    assert strengths(facts) == {"Likes tea": 1, "Lima": 1}


def test_a_pinned_turn_does_not_fade_and_a_conversation_takes_its_archive_with_it(local, clock):
    episodes = Episodes(local, decay=DECAY)
    episodes.pin(episodes.record("kept", conversation="c").id)
    episodes.record("faded", conversation="c")
    clock.advance(1000 * HOUR)
    assert (episodes.prune(), episodes.delete_conversation("c")) == (1, 1)
    assert (strengths(episodes), episodes.archived()) == ({"kept": 1}, [])


def test_a_summary_fades_with_its_turns(local, clock):
    episodes = Episodes(local, decay=DECAY, budget=60)
    episodes.record_many({"content": f"The code is {n}.", "conversation": "c"} for n in range(9))
    clock.advance(29.9 * HOUR)
    assert "code" in episodes.conversation("c").summary
    clock.advance(0.1 * HOUR)
    assert episodes.conversation("c").summary is episodes.summarize("c").summary is None


@pytest.mark.parametrize("options", [{"rate": -1}, {"floor": 5}, {"prune": "drop"}, {"boost": "1"}])
def test_a_bad_policy_is_named(options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        Decay(**options)
