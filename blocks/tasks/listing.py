"""Reads tasks in the order of adding, each under the state that it has now."""

import heapq
from collections.abc import Iterator
from itertools import islice

from crux import InvalidInput
from crux.blocks.listings import Listing
from crux.blocks.tasks.ledger import Ledger, id_in, listed_under
from crux.blocks.tasks.records import STATES, Task, TaskBoard
from crux.errors import shown

Entry = tuple[int, str, str]  # a task's number and id, and the store's cursor for its page


def page(
    ledger: Ledger, state: str | None, assignee: str | None, limit: int, cursor: str | None
) -> Listing[Task]:
    """Tasks whose leases ran out are merged in, so a cursor is a number as well as the store's."""
    after, start = _parsed(cursor)
    lapsed = ledger.lapsed if state in ("pending", "in_progress", "failed") else []
    left = {task.id for task in lapsed}
    stored = _entries(ledger, listed_under(state, assignee), limit + 1, start)
    entries = heapq.merge(
        (e for e in stored if e[1] not in left),
        sorted(
            (task.number, task.id, "")
            for task in lapsed
            if task.state == state and assignee in (None, task.assignee)
        ),
    )
    found = list(islice((entry for entry in entries if entry[0] > after), limit + 1))
    tasks = ledger.get_many(id for _, id, _ in found[:limit])
    if len(found) <= limit:
        return Listing(tasks)
    start = next((place for _, _, place in reversed(found[:limit]) if place), start)
    return Listing(tasks, f"{tasks[-1].number}.{start}")


def board(ledger: Ledger, each: int) -> TaskBoard:
    counts = ledger.counts()
    pages = [page(ledger, state, None, each, None) for state in STATES if getattr(counts, state)]
    tasks = [task for found in pages for task in found]
    return TaskBoard(counts, sorted(tasks, key=lambda task: task.number))


def _entries(ledger: Ledger, prefix: str, size: int, start: str) -> Iterator[Entry]:
    while True:
        found = ledger.tx.list(prefix, limit=min(size, 1000), cursor=start or None)
        yield from ((int(doc.key.split("/")[1]), id_in(doc), start) for doc in found.docs)
        if found.cursor is None:
            return
        start = found.cursor


def _parsed(cursor: str | None) -> tuple[int, str]:
    if cursor is None:
        return 0, ""
    number, dot, start = cursor.partition(".") if isinstance(cursor, str) else ("", "", "")
    if not (dot and number.isdecimal() and len(number) <= 12):
        raise InvalidInput(f"the cursor {shown(cursor)} is not from a list of tasks")
    return int(number), start
