"""Finds a worker's next task, and leases it."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from msgspec import Struct

from crux import Conflict, CruxStore
from crux.blocks import leases
from crux.blocks.tasks.ledger import Ledger, queue
from crux.blocks.tasks.records import OPEN, Claim, Task
from crux.errors import shown

_SETTLED_AT_ONCE = 500


class Wish(Struct, frozen=True):
    """What a worker asks for."""

    worker: str
    id: str | None
    filter: Mapping[str, Any] | None
    lease: float

    def attempt(self, store: CruxStore) -> Claim | None:
        while (outcome := store.mutate(self._attempt)) is False:
            pass
        return outcome if isinstance(outcome, Claim) else None

    def news(self, tx: CruxStore) -> object:
        """Something true, and different each time, while an attempt could get anywhere."""
        if self.id is None:
            lapsed = next(leases.lapsed(tx), None)
            return (lapsed, tx.get(f"task/{lapsed}")) if lapsed else self._first(tx)
        return self._named(Ledger(tx)) and tx.get(f"task/{self.id}")

    def _attempt(self, tx: CruxStore) -> Claim | bool | None:
        """False if it only got as far as putting back some tasks whose leases had run out."""
        ledger = Ledger(tx)
        if self.id is not None:
            task = self._named(ledger)
        else:
            if lapsed := ledger.get_many(islice(leases.lapsed(tx), _SETTLED_AT_ONCE)):
                for each in lapsed:
                    ledger.stage(each)
                ledger.save()
                return False
            first = self._first(tx)
            task = first and ledger.get(first[0].split("/", 2)[2])
        if not task:
            return None
        ticket = leases.new_ticket(task.id)
        task = ledger.put(
            task,
            state="in_progress",
            worker=self.worker,
            attempts=task.attempts + 1,
            lease_ends=leases.grant(tx, task.id, ticket, self.lease),
        )
        ledger.save()
        return Claim(task, ticket, self.lease)

    def _first(self, tx: CruxStore) -> tuple[str, int] | None:
        """The place in line and the version of the best among its own tasks and anyone's."""
        heads = [
            (doc.key.removeprefix(prefix), doc.version)
            for prefix in (queue(self.worker), queue(None))
            for doc in tx.list(prefix, filter=self.filter, limit=1).docs
        ]
        return min(heads, default=None)

    def _named(self, ledger: Ledger) -> Task | None:
        task = ledger.get(self.id or "")
        if task.state not in OPEN:
            raise Conflict(f"task {shown(task.id)} is {task.state}; reopen() makes it pending")
        if task.assignee not in (None, self.worker):
            raise Conflict(f"task {shown(task.id)} is assigned to {task.assignee}")
        return task if task.ready else None
