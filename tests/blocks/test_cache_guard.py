"""Near misses and rewordings. The pairs are model-labelled."""

from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import crux
from crux.blocks import SemanticCache
from crux.blocks.cache.guard import Reading

NEAR_MISSES = Path(__file__).with_name("test_cache_near_misses.txt").read_text("utf-8")

REWORDINGS = """
How do I reset my password? | How can I reset my password?
How do I reset my password? | how to reset password
How do I boil an egg? | What's the best way to boil eggs?
How do you tie a tie? | How should I tie a tie?
What is the capital of France? | What's France's capital?
What is the capital of France? | Can you tell me the capital city of France?
What is the capital of France? | what is the capital of france
Which foods aren't safe for dogs? | What foods are not safe for a dog?
What is the difference between a frog and a toad? | Difference between toads and frogs
In Python, how do I sort a list? | How do I sort a list in Python?
Find flights from London to Paris | Please find flights to Paris from London.
Book a table for two people tonight | Book a table for 2 people tonight, please
Book a table for two people tonight | Could you book a table for two people tonight?
What is the weather in Berlin today? | How is the weather today in Berlin?
What is 15% of 200? | How much is 15 percent of 200?
How much does a stamp cost? | What is the price of a stamp?
How do I cancel my subscription? | What's the process for cancelling my subscription?
How do I permanently delete my account? | How can I delete my account permanently?
What is the tallest tower in Paris? | Which is the tallest tower of Paris?
Where is the station? | Where's the station located?
Where can I buy a cheap car? | Where do I purchase an inexpensive car?
What are the symptoms of flu? | What are flu symptoms?
List the open tickets | List open tickets
What is the best app for studying Greek? | What is the best app to study Greek?
What does entropy mean? | What is the meaning of entropy?
¿Dónde está la estación? | ¿Dónde está  la estación ?
"""


def rows(table):
    return [line.split(" | ") for line in table.strip().splitlines()]


def blind(texts):
    return [[1.0, 0.0]] * len(texts)


@pytest.fixture(scope="module", params=[blind, "local"])
def embedded(request):
    with crux.open(":memory:", embed=request.param) as store:
        yield store


def answered(store, cached, asked, **options):
    cache = SemanticCache(store, shared=True, **options)
    cache.clear()
    cache.put(cached, "answer")
    return cache.get(asked) is not None


def test_no_near_miss_is_served(embedded):
    served = [
        (kind, cached, asked)
        for kind, *pair in rows(NEAR_MISSES)
        for cached, asked in (pair, pair[::-1])
        if answered(embedded, cached, asked, threshold=-1)
    ]
    assert served == []


def test_rewordings_are_served(embedded):
    pairs = [each for pair in rows(REWORDINGS) for each in (pair, pair[::-1])]
    assert [pair for pair in pairs if not answered(embedded, *pair)] == []


def test_it_is_the_guard_that_refuses(embedded):
    pair = "Find flights from London to Paris", "Find flights from Paris to London"
    assert answered(embedded, *pair, guard=False)


@pytest.mark.parametrize("guard", [True, False])
def test_a_question_after_a_long_preamble_counts(embedded, guard):
    preamble = "You are the assistant of a shop that sells garden tools. " * 90
    one, other = preamble + "When do you open?", preamble + "Where do you ship?"
    assert not answered(embedded, one, other, guard=guard)
    assert answered(embedded, one, one, guard=guard)


def test_indentation_counts(embedded):
    one, other = "Why does it fail?\nif x:\n  f()\n  g()", "Why does it fail?\nif x:\n  f()\ng()"
    assert not answered(embedded, one, other)


def test_near_misses_do_not_crowd_out_a_rewording(embedded):
    cache = SemanticCache(embedded, shared=True, id="crowd")
    for n in range(40):
        cache.put(f"What is 15% of {n}?", n)
    assert cache.get("What's 15% of 33?").answer == 33


_FRAMES = ["what is the {}?", "How do I {}", "Is {} ok?", "Sort the {}", "{}", "why does a {} work"]
_unknown_words = st.text("bcfgkmpvz北京дж0123+<", min_size=3, max_size=6)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(_FRAMES),
    st.lists(_unknown_words, min_size=3, max_size=7, unique=True),
    st.data(),
)
def test_any_word_that_is_changed_added_or_moved_is_refused(frame, words, data):
    new, *words = words
    at = data.draw(st.integers(0, len(words) - 2))
    before, (one, two), after = words[:at], words[at : at + 2], words[at + 2 :]
    cached = Reading(frame.format(" ".join(words)))
    assert cached.matches(Reading(frame.format("  ".join(words))))
    for middle in [new, two], [one, new, two], [two], [two, one]:
        assert not cached.matches(Reading(frame.format(" ".join(before + middle + after))))


_pieces = "what is the a how do you please , . ? ! ' \" ` : 's n't to of and I A 5 - \n é thanks"


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*_pieces.split(" "), " "]), min_size=1), st.sampled_from(["", " "])
)
@example(["in your opinion"], "")
def test_any_text_can_be_read(pieces, joint):
    text = joint.join(pieces)
    assert Reading(text).gist == Reading(f" {text} ").gist
