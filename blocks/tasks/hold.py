"""A claim that is kept alive while a `with` block works on it."""

from functools import partial
from typing import TYPE_CHECKING, Any, Self

from crux import CruxError, InvalidInput
from crux.blocks import leases
from crux.blocks.tasks.records import Claim, Task
from crux.errors import shown
from crux.twins import threaded

if TYPE_CHECKING:
    from crux.blocks.tasks.tasks import Tasks

_ONE_ATTEMPT = "number", "worker", "attempts", "reviews"


class Hold:
    """Get one from `Tasks.hold`. `task` is the task as this holder last changed it."""

    def __init__(self, tasks: "Tasks", claim: Claim) -> None:
        if not isinstance(claim, Claim):
            raise InvalidInput(f"hold takes what claim() returned, not {shown(claim)}")
        self.task = claim.task
        self._tasks = tasks
        self._claim = claim
        self._keeper: leases.Keeper | None = None

    @property
    def lost(self) -> bool:
        """Whether a renewal has found the task cancelled or the lease over. Then stop working."""
        return self.task.state == "in_progress" and bool(self._keeper and self._keeper.lost)

    def report(self, progress: float | None = None, note: str | None = None) -> Task:
        return self._changed(self._tasks.report(self._claim.ticket, progress, note))

    def complete(self, result: Any = None) -> Task:
        return self._changed(self._tasks.complete(self._claim.ticket, result))

    def fail(self, error: str, *, retry: bool = True) -> Task:
        return self._changed(self._tasks.fail(self._claim.ticket, error, retry=retry))

    def release(self) -> Task:
        return self._changed(self._tasks.release(self._claim.ticket))

    def __enter__(self) -> Self:
        # At once, as some of the lease has gone since the claim, or all of it.
        renew = partial(self._tasks.renew, self._claim.ticket)
        self.task = renew()
        self._keeper = leases.Keeper(renew, self._claim.lease)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._keeper:
            self._keeper.stop()
        if self.task.state != "in_progress":
            return
        if error is not None:
            self._abandon(error)
        elif not self._completed_by_ticket():
            try:
                self.complete()
            except InvalidInput as refusal:  # the schema wants a result
                self._abandon(refusal)
                raise

    async def __aenter__(self) -> Self:
        await leases.uncut(self.__enter__, lambda _: self.__exit__(None, BaseException(), None))
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await leases.uncut(lambda: self.__exit__(kind, error, trace))

    def _changed(self, task: Task) -> Task:
        self.task = task
        return task

    def _completed_by_ticket(self) -> bool:
        """As when the block lent the ticket to a model's tools."""
        held, now = self._claim.task, self._tasks.get(self.task.id)
        if now is None or now.state != "completed":
            return False
        if mine := all(getattr(now, same) == getattr(held, same) for same in _ONE_ATTEMPT):
            self.task = now
        return mine

    def _abandon(self, error: BaseException) -> None:
        try:
            if isinstance(error, Exception):
                self.fail(leases.described(error))
            else:  # the worker was told to stop, which is no fault of the task's
                self.release()
        except CruxError as failure:  # the lease will run out, and the first error matters more
            error.add_note(f"The task was not handed back: {failure}")

    areport = threaded(report)
    acomplete = threaded(complete)
    afail = threaded(fail)
    arelease = threaded(release)
