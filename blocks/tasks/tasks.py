"""The task list."""

import builtins
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from crux import CruxStore, InvalidInput
from crux.blocks import checks, leases, results
from crux.blocks.block import Block
from crux.blocks.context import Focus, Section
from crux.blocks.leases import Seconds
from crux.blocks.listings import Listing, wanted
from crux.blocks.tasks import editing, listing, prompts
from crux.blocks.tasks.claims import Wish
from crux.blocks.tasks.hold import Hold
from crux.blocks.tasks.ledger import Ledger, change, given_up
from crux.blocks.tasks.records import STATES, Claim, State, Task, TaskBoard, TaskCounts
from crux.blocks.tools import Tool
from crux.schemas import schema_for
from crux.twins import threaded


class Tasks(Block[TaskBoard]):
    """Tasks that any number of workers claim, each for `lease` seconds at a time.

    `schema` checks results. `worker` is whom this handle's tools and claims act as, unless told.
    """

    kind = "tasks"

    def __init__(
        self,
        store: CruxStore,
        *,
        id: str = "default",
        schema: Any = None,
        worker: str = "agent",
        lease: Seconds = 300,
        max_attempts: int = 3,
    ) -> None:
        super().__init__(store, id=id)
        self.schema = schema
        self.worker = checks.label(worker, "worker")
        self.lease = leases.seconds(lease, "lease")
        self.max_attempts = checks.whole(max_attempts, "max_attempts")
        self._schema = None if schema is None else schema_for(schema)

    # Planning

    def add(
        self,
        title: str,
        *,
        id: str | None = None,
        description: str = "",
        data: Mapping[str, Any] | None = None,
        depends_on: Iterable[str] = (),
        assignee: str | None = None,
        priority: int = 0,
        max_attempts: int | None = None,
    ) -> Task:
        """Add a task. A higher `priority` is claimed first, and then the older task."""
        what = {"id": id, "title": title, "description": description, "data": data}
        how = {"assignee": assignee, "priority": priority, "max_attempts": max_attempts}
        return self.add_many([{**what, **how, "depends_on": depends_on}])[0]

    def add_many(self, tasks: Iterable[Mapping[str, Any]]) -> builtins.list[Task]:
        """Add all or none. Each holds the arguments of `add`, and may depend on any other."""
        given = map(editing.checked, checks.listed(tasks, "tasks"))
        drafts = [{"max_attempts": self.max_attempts, **fields} for fields in given]
        for draft in drafts:
            checks.text(draft.get("title"), "title")
        return change(self.store, lambda ledger: editing.add(ledger, drafts))

    def update(
        self,
        id: str,
        *,
        title: str | None = None,
        description: str | None = None,
        data: Mapping[str, Any] | None = None,
        depends_on: Iterable[str] | None = None,
        priority: int | None = None,
        max_attempts: int | None = None,
    ) -> Task:
        """Replace the fields that are given."""
        what = {"title": title, "description": description, "data": data}
        how = {"depends_on": depends_on, "priority": priority, "max_attempts": max_attempts}
        fields = editing.checked({**what, **how})
        return change(self.store, lambda ledger: editing.update(ledger, id, fields))

    def assign(self, id: str, assignee: str | None) -> Task:
        """Reserve a task for one worker, or with None for any. A claim under way stands."""
        editing.checked({"assignee": assignee})
        return change(self.store, lambda ledger: ledger.put(ledger.get(id), assignee=assignee))

    def skip(self, id: str, reason: str | None = None) -> Task:
        """Do without a task. Those that depend on it go ahead."""
        return change(self.store, lambda ledger: editing.end(ledger, id, "skipped", reason))

    def cancel(self, id: str, reason: str | None = None) -> Task:
        """Call a task off. Those that depend on it stay blocked."""
        return change(self.store, lambda ledger: editing.end(ledger, id, "cancelled", reason))

    def reopen(self, id: str, comment: str, *, reviewer: str | None = None) -> Task:
        """Make a finished task pending, with all its attempts again, and say why."""
        said = checks.text(comment, "comment"), checks.optional_text(reviewer, "reviewer")
        return change(self.store, lambda ledger: editing.reopen(ledger, id, *said))

    def delete(self, id: str) -> bool:
        """Delete a task that none depends on, and say whether there was one."""
        return change(self.store, lambda ledger: editing.delete(ledger, id))

    # Working

    def claim(
        self,
        worker: str | None = None,
        *,
        id: str | None = None,
        filter: Mapping[str, Any] | None = None,
        lease: Seconds | None = None,
        timeout: Seconds | None = 0,
    ) -> Claim | None:
        """Take the task `id`, or the next ready one whose `data` matches `filter`.

        It waits `timeout` seconds for one, or with None for ever, and then gives None.
        """
        wish = self._wish(worker, id, filter, lease)
        return leases.wait_for(self.store, partial(wish.attempt, self.store), wish.news, timeout)

    async def aclaim(
        self,
        worker: str | None = None,
        *,
        id: str | None = None,
        filter: Mapping[str, Any] | None = None,
        lease: Seconds | None = None,
        timeout: Seconds | None = 0,
    ) -> Claim | None:
        wish = self._wish(worker, id, filter, lease)
        attempt = partial(wish.attempt, self.store)
        return await leases.await_for(
            self.store, attempt, wish.news, timeout, lambda claim: self.release(claim.ticket)
        )

    def hold(self, claim: Claim) -> Hold:
        """For `with` or `async with`: renews the lease, and ends the claim as the block ends."""
        return Hold(self, claim)

    def renew(self, ticket: str) -> Task:
        """Count the lease from now. This and all else that takes a stale ticket raise Conflict."""
        return self.report(ticket)

    def report(self, ticket: str, progress: float | None = None, note: str | None = None) -> Task:
        """Record progress, from 0 to 1, or a note, and renew the lease."""
        news: dict[str, Any] = {} if note is None else {"note": checks.text(note, "note")}
        if progress is not None:
            news["progress"] = checks.number(progress, "progress", 0, 1)
        return change(self.store, lambda ledger: ledger.put(ledger.renewed(ticket), **news))

    def complete(self, ticket: str, result: Any = None) -> Task:
        """Finish a task. A result that its schema refuses leaves the claim as it was."""
        done = {
            "result": results.stored(result, self._schema, "task"),
            "progress": 1.0,
            "error": None,
        }
        return change(
            self.store,
            lambda ledger: ledger.put(
                ledger.held(ticket), state="completed", lease_ends=None, **done
            ),
        )

    def fail(self, ticket: str, error: str, *, retry: bool = True) -> Task:
        """End an attempt. The task is pending again if it has attempts left, and `retry` allows."""
        checks.text(error, "error")
        return change(
            self.store, lambda ledger: ledger.put(given_up(ledger.held(ticket), error, retry=retry))
        )

    def release(self, ticket: str) -> Task:
        """Hand a task back, without using up an attempt."""

        def release(ledger: Ledger) -> Task:
            task = ledger.held(ticket)
            return ledger.put(task, state="pending", lease_ends=None, attempts=task.attempts - 1)

        return change(self.store, release)

    # Reading

    def get(self, id: str) -> Task | None:
        return Ledger(self.store).find(id)

    def list(
        self,
        state: State | None = None,
        *,
        assignee: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Listing[Task]:
        """The tasks, in the order of adding."""
        if state is not None:
            checks.one_of(state, "state", STATES)
        checks.optional_text(assignee, "assignee")
        most = wanted(limit)
        return self.store.query(lambda tx: listing.page(Ledger(tx), state, assignee, most, cursor))

    def counts(self) -> TaskCounts:
        return self.store.query(lambda tx: Ledger(tx).counts())

    def view(self) -> TaskBoard:
        return self.store.query(lambda tx: listing.board(Ledger(tx), 100))

    def sections(self, focus: Focus) -> builtins.list[Section]:
        board = self.store.query(lambda tx: listing.board(Ledger(tx), 20))
        return prompts.sections(self.name, board)

    def all_tools(self) -> builtins.list[Tool]:
        return prompts.tools(self)

    aadd = threaded(add)
    aadd_many = threaded(add_many)
    aupdate = threaded(update)
    aassign = threaded(assign)
    askip = threaded(skip)
    acancel = threaded(cancel)
    areopen = threaded(reopen)
    adelete = threaded(delete)
    arenew = threaded(renew)
    areport = threaded(report)
    acomplete = threaded(complete)
    afail = threaded(fail)
    arelease = threaded(release)
    aget = threaded(get)
    alist = threaded(list)
    acounts = threaded(counts)

    def _wish(self, worker: str | None, id: str | None, filter: Any, lease: Any) -> Wish:
        if id is not None and filter is not None:
            raise InvalidInput("a claim takes an id or a filter, not both")
        return Wish(
            self.worker if worker is None else checks.label(worker, "worker"),
            id,
            filter,
            self.lease if lease is None else leases.seconds(lease, "lease"),
        )
