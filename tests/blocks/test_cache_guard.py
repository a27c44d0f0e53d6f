"""Near misses and rewordings. The pairs are model-labelled."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import crux
from crux.blocks import SemanticCache
from crux.blocks.cache.guard import Reading

NEAR_MISSES = """
number | What is 15% of 200? | What is 15% of 300?
number | What is 15% of 200? | What is 200% of 15?
number | Round 1.5 to the nearest integer | Round 15 to the nearest integer
number | What is the square of -4? | What is the square of 4?
number | What is 5!? | What is 5?
number | What is the difference between 3 and 5? | What is the difference between 5 and 3?
number in words | Book a table for two people tonight | Book a table for six people tonight
number in words | Give me a dozen names | Give me half a dozen names
number in words | Who was the first president? | Who was the second president?
quantity | Why do few people vote? | Why do a few people vote?
quantity | Are all birds able to fly? | Are some birds able to fly?
quantity | Delete the file | Delete the files
quantity | Can you delete the file? | Can you delete the files?
quantity | Delete a branch | Delete the branch
negation | Which foods are safe for dogs? | Which foods are not safe for dogs?
negation | Which foods are safe for dogs? | Which foods aren't safe for dogs?
negation | Which foods are safe for dogs? | Which foods are unsafe for dogs?
negation | Who does not know that he is ill? | Who does know that he is not ill?
negation | How do I bake bread with yeast? | How do I bake bread without yeast?
opposite | Sort the results by price ascending | Sort the results by price descending
opposite | How do I turn on dark mode? | How do I turn off dark mode?
opposite | How do I turn on the tap? | How do I turn the tap?
opposite | Why am I bored? | Why am I boring?
opposite | What does an employer pay? | What does an employee pay?
direction | Find flights from London to Paris | Find flights from Paris to London
direction | Find flights to London from Paris | Find flights from London to Paris
direction | How do I convert miles to kilometers? | How do I convert kilometers to miles?
direction | What is a good gift for my mother? | What is a good gift from my mother?
roles | Why do cats chase dogs? | Why do dogs chase cats?
roles | Is gold heavier than lead? | Is lead heavier than gold?
roles | Who does Kim manage? | Who manages Kim?
roles | Who is Kim's boss? | Who is the boss's Kim?
roles | How is milk chocolate made? | How is chocolate milk made?
roles | Do I wash and cut the leeks? | Do I cut and wash the leeks?
entity | What is the refund policy for the Pro plan? | What is the refund policy for the Basic plan?
entity | what is the population of austria | what is the population of australia
entity | What is the refund policy for the plan? | What is the refund policy for the basic plan?
entity | Who is William? | Who is Williams?
entity | What causes vitamin a deficiency? | What causes vitamin deficiency?
narrower | Which foods are safe for dogs? | Which foods are safe for pregnant dogs?
narrower | What is a key? | What is a primary key?
time | What is the weather in Berlin today? | What is the weather in Berlin tomorrow?
time | Who is the president of Peru? | Who was the president of Peru?
time | Does it rain in Lima? | Will it rain in Lima?
time | Is there a train at 5? | Is there a train in 5?
date | What happened on 03/04/2021? | What happened on 04/03/2021?
date | What day is March 3? | What day is May 3?
unit | What is 5 km in feet? | What is 5 m in feet?
unit | How long does 100 MB take to send? | How long does 100 Mb take to send?
unit | What can I buy for $20? | What can I buy for €20?
operator | What is 6 + 2? | What is 6 - 2?
operator | What is (1 + 2) * 3? | What is 1 + (2 * 3)?
operator | What is x²? | What is x2?
operator | What is a + b? | What is + b?
operator | How do I learn C++? | How do I learn C#?
operator | What does 👍 mean? | What does 👎 mean?
code | What does getUser return? | What does getuser return?
code | What does ls -l do? | What does ls -L do?
code | What does cd .. do? | What does cd . do?
code | What is the User class for? | What is the user class for?
code | What does `a  b` match? | What does `a b` match?
code | Is user_id unique? | Is user_ids unique?
code | What is "a" in C? | What is 'a' in C?
code | How do you grep for "you"? | How do I grep for "i"?
entity | what did I send to mary? | what did I send to marie?
number in words | Difference between two and six? | Difference between six and two?
case | Is Apple good for you? | Is apple good for you?
case | Who is watching the US? | Who is watching us?
case | Who founded The Who? | Who founded the WHO?
case | How much is a Mustang? | How much is a mustang?
pronoun | How do you store passwords? | How do I store passwords?
pronoun | What is my name? | What is your name?
pronoun | What did he say? | What did she say?
pronoun | How do you know my name? | How do I know my name?
pronoun | How do I reset my password? | How do I reset your password?
pronoun | How do I look? | How do you look?
question word | When did the war end? | Why did the war end?
question word | Is the sky blue? | Why is the sky blue?
question word | Can I take aspirin? | Should I take aspirin?
question word | Where do I live? | Where should I live?
question word | Is the server down? | The server is down.
small word | What is a resistor? | What does a resistor do?
small word | What do you like? | What are you like?
small word | What is Hamlet? | What is Hamlet about?
small word | What is TV? | What is on TV?
small word | What is the time? | What is time?
small word | Who is the doctor? | Who is a doctor?
small word | What is the price of gold? | What is the price in gold?
small word | Is exactly one answer right? | Is one answer right?
small word | Is the shop open at nine am? | Is the shop open at nine?
wording | What is the Spanish for cat? | What is the Spanish for cats?
wording | Is color or colour right? | Is colour or colour right?
wording | Translate the cats into French | Translate cats into French
wording | How do you spell colour? | How do you spell color?
wording | Is this right: he has a cat | Is this right: he have a cat
wording | What does "the end" mean? | What does "end" mean?
language | ¿Hay vuelos de Madrid a Lima? | ¿Hay vuelos de Lima a Madrid?
language | Visita a Pedro | Visita Pedro
language | Ist das Wasser trinkbar? | Ist das Wasser nicht trinkbar?
language | Está abierto? | Está abierto.
script | 从北京到上海的航班 | 从上海到北京的航班
script | Какая погода сегодня? | Какая погода завтра?
script | क्या यह कम है? | क्या यह काम है?
"""

REWORDINGS = """
How do I reset my password? | How can I reset my password?
How do I reset my password? | how to reset password
How do I boil an egg? | What's the best way to boil eggs?
How do you tie your shoes? | How should I tie my shoes?
What is the capital of France? | What's France's capital?
What is the capital of France? | Can you tell me the capital city of France?
What is the capital of France? | what is the capital of france
Which foods aren't safe for dogs? | What foods are not safe for a dog?
What is the difference between a frog and a toad? | Difference between toads and frogs
In Python, how do I sort a list? | How do I sort a list in Python?
Find flights from London to Paris | Please find flights to Paris from London.
Book a table for two people tonight | Book a table for 2 people tonight, please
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
