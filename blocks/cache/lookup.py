"""Finds the entry for a question: by its key, or else among those that the guard files with it."""

import inspect
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeAlias

from crux import CruxStore, Doc, Hit, InvalidInput, NoEmbedder
from crux.blocks.cache import entries
from crux.blocks.cache.entries import ENTRY
from crux.blocks.cache.results import CacheHit
from crux.blocks.cache.scopes import Question
from crux.errors import shown
from crux.twins import finish

Verifier: TypeAlias = Callable[[str, CacheHit], bool | Awaitable[bool]]

_CANDIDATES = 16
_VERIFIED = 3  # a verifier may be a call to a model


class Match(NamedTuple):
    hit: CacheHit
    record: str


def exact(store: CruxStore, question: Question) -> Match | None:
    entry = entries.of_user(store, question.scope.user).get(ENTRY + question.id)
    return _match(entry, question, 1.0) if entry else None


def similar(
    store: CruxStore, question: Question, threshold: float, verify: Verifier | None
) -> Match | None:
    if question.group is None:
        return None
    home = entries.of_user(store, question.scope.user)
    prompts = entries.prompts(store, question.scope.user, question.group)
    if not prompts.list(limit=1).docs:  # as for most misses, which then cost no embedding
        return None
    near = nearest(prompts, question, threshold, _CANDIDATES)
    tries = 0
    for candidate in (each for each in near if question.admits(each.value["prompt"])):
        if (entry := home.get(ENTRY + candidate.key)) is None:
            continue
        match = _match(entry, question, candidate.score)
        if verify is None or match.hit.exact:
            return match
        # A verifier takes time, in which the entry may have expired or been invalidated.
        if _approves(verify, question.prompt, match.hit) and home.get(entry.key) == entry:
            return match
        if (tries := tries + 1) == _VERIFIED:
            break
    return None


def nearest(prompts: CruxStore, question: Question, threshold: float, limit: int) -> list[Hit]:
    try:
        return prompts.search(question.prompt, mode="vector", threshold=threshold, limit=limit)
    except NoEmbedder:
        return []


def _match(entry: Doc, question: Question, score: float) -> Match:
    answer, prompt = entry.value["answer"], entry.value["prompt"]
    same = prompt == question.prompt
    hit = CacheHit(answer, prompt, same, score, entry.updated_at, entry.expires_at)
    return Match(hit, entries.record_key(entry))


def _approves(verify: Verifier, prompt: str, hit: CacheHit) -> bool:
    verdict = verify(prompt, hit)
    verdict = finish(verdict) if inspect.isawaitable(verdict) else verdict
    if verdict not in (True, False):  # a model's "no" would pass for a yes
        raise InvalidInput(f"verify must return True or False, not {shown(verdict)}")
    return bool(verdict)
