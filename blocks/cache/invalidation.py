"""Removes entries, and the claims of computes under way, whose results are then not kept."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from crux import CruxStore, Doc, limits
from crux.blocks.cache import entries, lookup
from crux.blocks.cache.entries import CLAIM
from crux.blocks.cache.scopes import Question


def of_question(tx: CruxStore, question: Question, threshold: float) -> int:
    """Whatever could answer it."""
    user, group, ids = question.scope.user, question.group, [question.id]
    home = entries.of_user(tx, user)
    home.delete_many(
        claim.key
        for claim in home.scan(CLAIM)
        if claim.value["id"] == question.id or (group and claim.value["group"] == group)
    )
    if group:
        prompts = entries.prompts(tx, user, group)
        if question.guarded:  # with no embedding, so that it works while the embedder does not
            ids += [doc.key for doc in prompts.scan() if question.admits(doc.value["prompt"])]
        else:
            ids += [hit.key for hit in lookup.nearest(prompts, question, threshold, limits.PAGE)]
    return entries.remove(tx, user, list(dict.fromkeys(ids)))


def of_all(store: CruxStore, user: str | None, filter: Mapping[str, Any]) -> int:
    """Those of one user, or of all, that pass a filter. It commits as it goes."""
    home, removed, cursor = entries.of_user(store, user), 0, None
    while True:
        # Claims sort before entries. So one that turns into an entry meanwhile is met as either.
        page = home.list(filter=filter or None, limit=entries.CHUNK, cursor=cursor, deep=not user)
        if page.docs:
            removed += store.mutate(partial(_remove, user=user, docs=page.docs))
        if (cursor := page.cursor) is None:
            return removed


def of_user(store: CruxStore, user: str) -> int:
    """Erase the user's namespace, and first the records outside it that name the user."""
    removed = of_all(store, user, {})
    while store.mutate(entries.reap):
        pass
    entries.of_user(store, user).erase()
    return removed


def _remove(tx: CruxStore, user: str | None, docs: list[Doc]) -> int:
    by_user: dict[Any, list[Doc]] = {}
    for doc in docs:
        by_user.setdefault(doc.namespace[0] if doc.namespace else user, []).append(doc)
    removed = 0
    for owner, own in by_user.items():
        entries.of_user(tx, owner).delete_many(doc.key for doc in own if doc.key.startswith(CLAIM))
        removed += entries.remove(tx, owner, list({doc.value["id"]: None for doc in own}))
    return removed
