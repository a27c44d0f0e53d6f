"""Easy mistakes, which must cost no wrong answer, hang or leak."""

import asyncio
import datetime

import pytest

import crux
from tests.blocks.test_cache import ASKED, REWORDED, shared_cache


def test_lambdas_do_not_share_answers(local):
    cache = shared_cache(local)
    with pytest.raises(crux.InvalidInput, match="version="):
        cache.cached()(lambda question: 1)
    one = cache.cached(version=1)(lambda question: 1)
    two = cache.cached(version=2)(lambda question: 2)
    assert (one(ASKED), two(ASKED)) == (1, 2)


def test_a_factorys_functions_do_not_share_answers(local):
    cache, calls = shared_cache(local), []

    def translator(settings):
        @cache.cached(ignore=["calls"])
        def translate(text):
            calls.append(text)
            return settings["language"]

        return translate

    languages = ["fr", "de", "fr"]
    assert [translator({"language": each})(ASKED) for each in languages] == languages
    assert len(calls) == 2


def test_two_objects_do_not_share_answers(local):
    class Bot:
        def ask(self, question):
            return id(self)

    cache, bots = shared_cache(local), [Bot(), Bot()]
    with pytest.raises(crux.InvalidInput, match="version="):
        cache.cached()(bots[0].ask)
    answers = [cache.cached(version=n)(bot.ask)(ASKED) for n, bot in enumerate(bots)]
    assert answers == list(map(id, bots))


def test_a_user_among_keywords_owns_the_entry(store):
    cache = shared_cache(store)

    @cache.cached()
    def ask(question, **options):
        return options

    assert ask(ASKED, user="kim", tone="dry") == {"user": "kim", "tone": "dry"}
    assert cache.erase_user("kim") == 1
    assert cache.stats().size == 0


def test_a_user_that_could_not_be_erased_is_refused(local):
    @shared_cache(local).cached()
    def ask(question, user=None):
        return "a"

    assert ask(ASKED) == "a"
    with pytest.raises(crux.InvalidInput, match="user must be a string"):
        ask(ASKED, 7)


def test_an_annotation_that_cannot_be_resolved_is_passed_over(local):
    @shared_cache(local).cached()
    def ask(question) -> "datetime.OnlyInStubs":
        return "a"

    assert ask(ASKED) == "a"


def test_bad_tags_are_refused_before_the_first_call(local):
    with pytest.raises(crux.InvalidInput, match="tags"):
        shared_cache(local).cached(tags="faq")


def test_stop_iteration_does_not_hang_an_async_call(store):
    cache = shared_cache(store)
    with pytest.raises(RuntimeError, match="StopIteration"):
        asyncio.run(asyncio.wait_for(cache.aget_or_compute(ASKED, iter([]).__next__), 30))
    assert cache.get_or_compute(ASKED, lambda: "a", timeout=0) == "a"


def test_a_new_embedder_costs_only_the_rewordings(store, drive):
    shared_cache(store).put(ASKED, "old")
    cache = drive(shared_cache(store, embed=lambda texts: [[1.0, 0.0, 0.0]] * len(texts)))
    assert cache.get_or_compute(REWORDED, lambda: "new") == "new"
    assert (cache.get(ASKED).answer, cache.get(REWORDED).answer) == ("old", "new")
