"""A flow: the runs of one function, each under an id."""

import builtins
import inspect
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

import msgspec

from crux import Conflict, CruxStore, Doc, LimitExceeded, NotFound
from crux.blocks import checks, leases
from crux.blocks.block import Block
from crux.blocks.context import STATE, Focus, Item, Section
from crux.blocks.flows.journal import Journal, change, statuses, step_key
from crux.blocks.flows.records import RunStatus, Step
from crux.blocks.flows.run import Run, called, check_function
from crux.blocks.leases import Seconds
from crux.blocks.listings import Listing, listing, wanted
from crux.blocks.tools import Tool, tool
from crux.errors import shown
from crux.twins import finish, threaded

Function: TypeAlias = Callable[[Run], Any]
Taken: TypeAlias = Run | RunStatus  # a run to go on with, or the status of one that is over


class Flow(Block[list[RunStatus]]):
    """A runner holds a run for `lease` seconds at a time, and renews that while it lives.

    `resume` fails a run once `max_attempts` runners in a row have died without getting further.
    """

    kind = "flow"

    def __init__(
        self, store: CruxStore, *, id: str = "default", lease: Seconds = 30, max_attempts: int = 5
    ) -> None:
        super().__init__(store, id=id)
        self.lease = leases.seconds(lease, "lease")
        self.max_attempts = checks.whole(max_attempts, "max_attempts")

    def run(
        self, id: str, function: Function, input: Any = None, *, timeout: Seconds | None = 0
    ) -> RunStatus:
        """Start the run `id` or go on with it, until `function(run)` returns, raises or suspends.

        If another runner holds it for longer than `timeout` seconds, raise Conflict.
        """
        taken = leases.wait_for(self.store, *self._taking(id, function, input), timeout)
        return _drive(taken or _busy(id), function)

    async def arun(
        self, id: str, function: Function, input: Any = None, *, timeout: Seconds | None = 0
    ) -> RunStatus:
        taking = self._taking(id, function, input)
        taken = await leases.await_for(self.store, *taking, timeout, _hand_back)
        return await _adrive(taken or _busy(id), function)

    def resume(self, function: Function, *, timeout: Seconds | None = 0) -> RunStatus | None:
        """Go on with the run that has been ready or interrupted the longest.

        It waits `timeout` seconds for one, or with None for ever, and then gives None.
        """
        check_function(function, "resume")
        taken = leases.wait_for(self.store, self._take_due, _first_due, timeout)
        return _drive(taken, function) if taken else None

    async def aresume(self, function: Function, *, timeout: Seconds | None = 0) -> RunStatus | None:
        check_function(function, "resume")
        taken = await leases.await_for(self.store, self._take_due, _first_due, timeout, _hand_back)
        return await _adrive(taken, function) if taken else None

    def signal(self, id: str, name: str, payload: Any = None, *, key: str | None = None) -> bool:
        """Queue a signal for a run, which need not have started. False if `key` was sent before."""
        checks.label(name, "signal name")
        if key is not None:
            checks.label(key, "signal key")
        plain = checks.metadata({"payload": payload}, "signal")["payload"]
        return change(self.store, _id(id), lambda journal: journal.send(name, plain, key))

    def cancel(self, id: str, reason: str | None = None) -> RunStatus:
        """End a run for good. Its runner stops at its next step or wait."""
        checks.optional_text(reason, "reason")

        def cancel(journal: Journal) -> RunStatus:
            if (status := journal.status) is None:
                raise NotFound(f"there is no run {shown(id)}")
            if status.state == "completed":
                raise Conflict(f"run {shown(id)} is completed, so it cannot be cancelled")
            if status.state == "cancelled":
                return status
            return journal.let_go(status, state="cancelled", error=reason)

        return change(self.store, _id(id), cancel)

    def delete(self, id: str) -> bool:
        """Forget a run with its steps and signals, and say whether there was anything."""
        try:
            return change(self.store, _id(id), Journal.delete)
        except LimitExceeded:  # too many for a transaction: end it first, so that none replays half
            if (status := self.get(id)) and status.state != "completed":
                self.cancel(id, "it is being deleted")
            self.store.namespace(id).clear()
            change(self.store, id, Journal.delete)
            return True

    def get(self, id: str) -> RunStatus | None:
        return Journal(self.store, _id(id)).status

    def steps(self, id: str, *, after: int = 0, limit: int | None = None) -> list[Step]:
        """What a run has recorded, in order, from the number after `after`."""
        first = checks.whole(after, "after", least=0) + 1
        last = status.steps if (status := self.get(id)) else 0
        numbers = range(first, last + 1)[: None if limit is None else checks.whole(limit, "limit")]
        own = self.store.namespace(id)
        pages = (numbers[at : at + 100] for at in range(0, len(numbers), 100))
        docs = (doc for page in pages for doc in own.get_many(map(step_key, page)))
        return [msgspec.convert(doc.value, Step) for doc in docs if doc]

    def list(
        self, *, ended: bool = True, limit: int | None = None, cursor: str | None = None
    ) -> Listing[RunStatus]:
        """The runs, by id. Without `ended`, only those that have yet to end."""
        prefix = "run/" if ended else "open/"

        def read(tx: CruxStore) -> Listing[RunStatus]:
            def convert(docs: list[Doc]) -> list[RunStatus | None]:
                return [*statuses(tx, (doc.key.removeprefix(prefix) for doc in docs))]

            return listing(tx, convert, limit, cursor, prefix=prefix)

        return self.store.query(read)

    def due(self, *, limit: int | None = 100) -> builtins.list[RunStatus]:
        """The runs that `resume` would take up, in that order."""
        most = wanted(limit)
        return self.store.query(lambda tx: statuses(tx, islice(leases.lapsed(tx), most)))

    def view(self) -> builtins.list[RunStatus]:
        return self.list(ended=False, limit=100)

    def sections(self, focus: Focus) -> builtins.list[Section]:
        runs = self.list(ended=False, limit=20)
        return [Section(self.name, [Item(_line(status), status) for status in runs], STATE)]

    def all_tools(self) -> builtins.list[Tool]:
        def list_runs(ended: bool = False, cursor: str | None = None) -> dict[str, Any]:
            """List this workflow's runs, a line each. Pass the cursor back for more."""
            page = self.list(ended=ended, limit=50, cursor=cursor)
            return {"runs": list(map(_line, page)), "cursor": page.cursor}

        def get_run(id: str) -> dict[str, Any]:
            """Read a run's status, and the results of its last steps."""
            if (status := self.get(id)) is None:
                raise NotFound(f"there is no run {shown(id)}")
            return {"status": status, "steps": self.steps(id, after=max(0, status.steps - 10))}

        def signal_run(id: str, name: str, payload: Any = None) -> bool:
            """Send a run a signal, such as one that it is waiting for."""
            if self.get(id) is None:  # or a mistaken id would look like success
                raise NotFound(f"there is no run {shown(id)}")
            return self.signal(id, name, payload)

        def cancel_run(id: str, reason: str) -> str:
            """Stop a run for good."""
            return _line(self.cancel(id, reason))

        reads = tool(list_runs), tool(get_run)
        return [*reads, tool(signal_run, "write"), tool(cancel_run, "destroy")]

    asignal = threaded(signal)
    acancel = threaded(cancel)
    adelete = threaded(delete)
    aget = threaded(get)
    asteps = threaded(steps)
    alist = threaded(list)
    adue = threaded(due)

    def _taking(
        self, id: str, function: Function, input: Any
    ) -> tuple[Callable[[], Taken | None], leases.Probe]:
        check_function(function, "run")
        plain = checks.metadata({"input": input}, "run")["input"]

        def free(tx: CruxStore) -> object:
            status = Journal(tx, id).status
            return (status is None or status.state != "running") and (tx.get(f"run/{id}"),)

        return partial(change, self.store, _id(id), partial(self._take, input=plain)), free

    def _take_due(self) -> Taken | None:
        def take(tx: CruxStore) -> Taken | None:
            if (id := next(leases.lapsed(tx), None)) is None:
                return None
            journal = Journal(tx, id)
            if (status := journal.status) and status.attempts >= self.max_attempts:
                error = f"{status.attempts} runners in a row died without getting further"
                return journal.let_go(status, state="failed", error=error)
            return self._take(journal)

        return self.store.mutate(take)

    def _take(self, journal: Journal, input: Any = None) -> Taken | None:
        ticket = leases.new_ticket(journal.id)
        status = journal.take(ticket, self.lease, input)
        if status and status.state == "running":
            return Run(self.store, status, ticket, self.lease)
        return status


def _drive(run: Taken, function: Function) -> RunStatus:
    if not isinstance(run, Run):
        return run
    result, error = None, None
    try:
        run._begin()
        given = function(run)
        result = finish(run._watched(given)) if inspect.isawaitable(given) else given
    except BaseException as raised:
        error = raised
    return _told(run._end(result, error))


async def _adrive(run: Taken, function: Function) -> RunStatus:
    if not isinstance(run, Run):
        return run
    result, error = None, None
    try:
        await leases.uncut(run._begin)
        result = await run._watched(called(function, run))
    except BaseException as raised:
        error = raised
    return _told(await leases.uncut(partial(run._end, result, error)))


def _told(outcome: RunStatus | BaseException) -> RunStatus:
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def _hand_back(run: Taken) -> None:
    if isinstance(run, Run):
        run._end(None, BaseException())


def _first_due(tx: CruxStore) -> object:
    id = next(leases.lapsed(tx), None)
    return id and tx.get(f"run/{id}")


def _busy(id: str) -> Taken:
    raise Conflict(f"run {shown(id)} is held by another runner; pass timeout= to wait for it")


def _id(id: str) -> str:
    return checks.label(id, "run id")


def _line(status: RunStatus) -> str:
    facts = {
        "last step": status.last_step,
        "waiting for": " or ".join(status.waiting_for),
        "until": status.state == "suspended" and status.due_at and status.due_at.isoformat(),
        "error": status.error,
    }
    told = "".join(f"; {name}: {fact}" for name, fact in facts.items() if fact)
    return f"{status.id} [{status.state}] steps done: {status.steps}{told}"
