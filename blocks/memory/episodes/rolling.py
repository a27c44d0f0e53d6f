"""A conversation's rolling summary. It never outlasts a turn that it was made from."""

import logging
import math
from itertools import takewhile

from crux import CruxStore, Doc, ModelFailed, limits
from crux.blocks.memory import models, summaries
from crux.blocks.memory.decay import Decay, time_left
from crux.blocks.memory.episodes.ledger import CONVERSATIONS, SUMMARIES, place_of, tokens_in
from crux.blocks.memory.episodes.records import said_in

_TASK = (
    "Summarise this conversation so that it can be carried on: who said what, with names, "
    "numbers, decisions and open questions."
)


def roll(
    store: CruxStore, id: str, budget: int, model: models.Model | None, decay: Decay | None
) -> None:
    """Fold all but the newest half of the budget into a summary of a quarter of it."""
    record, before, turns = store.query(lambda tx: _unsummarized(tx, id))
    start, kept = store.now(), 0
    turns = [turn for turn in turns if not decay or decay.seconds_left(turn, start)]
    while turns and (not kept or kept + tokens_in(turns[-1].value) <= budget // 2):
        kept += tokens_in(turns.pop().value)
    if not (record and turns):
        return
    lines = [("", line) for line in before.value["text"].splitlines()] if before else []
    lines += [_line(turn) for turn in turns]
    try:
        text = summaries.summary(lines, budget // 4, model, _TASK, 2 * budget)
    except ModelFailed as error:  # the turns are recorded, so this is no error of theirs
        logging.getLogger("crux").warning("picking sentences for a summary, since %s", error)
        text = summaries.summary(lines, budget // 4, None, _TASK, 2 * budget)
    thread, through = place_of(turns[-1].key)
    lives = [time_left(doc, start) or math.inf for doc in (before, *turns) if doc]
    lives += [decay.seconds_left(turn, start) for turn in turns] if decay else []

    def save(tx: CruxStore) -> None:
        current = tx.namespace(CONVERSATIONS).get(id)
        life = min(lives) - (tx.now() - start).total_seconds()
        if (
            current
            and all(current.value[name] == record.value[name] for name in ("thread", "removals"))
            and tx.namespace(SUMMARIES).get(thread) == before
            and life > 0
        ):
            since = current.value["unsummarized"] - record.value["unsummarized"]
            tx.namespace(CONVERSATIONS).patch(id, {"unsummarized": min(kept, budget // 2) + since})
            ttl = life if life < limits.TTL_SECONDS else None
            tx.namespace(SUMMARIES).set(thread, {"text": text, "through": through}, ttl=ttl)

    store.mutate(save)


def _unsummarized(tx: CruxStore, id: str) -> tuple[Doc | None, Doc | None, list[Doc]]:
    if (record := tx.namespace(CONVERSATIONS).get(id)) is None:
        return None, None, []
    summary = tx.namespace(SUMMARIES).get(thread := record.value["thread"])
    through = summary.value["through"] if summary else 0
    newest = tx.scan(thread, order_by="-$key", page_size=100)
    return record, summary, list(takewhile(lambda d: place_of(d.key)[1] > through, newest))[::-1]


def _line(turn: Doc) -> summaries.Line:
    value = turn.value
    who = value["speaker"] or value["role"] or ""
    return who, said_in(value["content"], value.get("tool_calls", []))
