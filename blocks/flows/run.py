"""What a flow's function is given: the means to do something once."""

import inspect
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from crux import Conflict, CruxError, CruxStore, InvalidInput, UsageError
from crux.blocks import checks, leases, results
from crux.blocks.flows.journal import Journal, Wait, change
from crux.blocks.flows.records import Kind, RunStatus, Signal, Step
from crux.blocks.leases import Seconds
from crux.errors import shown
from crux.schemas import Schema, schema_for
from crux.twins import finish, in_thread

if TYPE_CHECKING:
    import asyncio

_stepping: "ContextVar[Run | None]" = ContextVar("crux_stepping", default=None)


class _Suspend(BaseException):
    """Unwinds the function. It is no Exception, so that the function's own handlers let it by."""


class Run:
    """One pass through a flow's function. What an earlier pass recorded is given back at once."""

    def __init__(self, store: CruxStore, taken: RunStatus, ticket: str, lease: float) -> None:
        self.id = taken.id
        self.input: Any = None
        self._store = store
        self._taken = taken
        self._ticket = ticket
        self._lease = lease
        self._keeper: leases.Keeper | None = None
        self._recorded: dict[tuple[Kind, str], Step] = {}
        self._lock = threading.Lock()
        self._met: Counter[tuple[Kind, str]] = Counter()
        self._suspended: list[Wait] = []
        self._failed = False
        self._under_way: set[asyncio.Event] = set()

    def step(
        self, name: str, function: Callable[..., Any], /, *args: Any, returns: Any = None, **kw: Any
    ) -> Any:
        """`function(*args, **kw)`, or what it gave before: as JSON, or as the type `returns`."""
        schema = _prepared(name, function, returns)
        with self._in_step(name) as step:
            if step is None:
                self._check()
                result = function(*args, **kw)
                result = finish(result) if inspect.isawaitable(result) else result
                step = self._record(name, result, schema)
        return schema.load(step.result) if schema else step.result

    async def astep(
        self, name: str, function: Callable[..., Any], /, *args: Any, returns: Any = None, **kw: Any
    ) -> Any:
        schema = _prepared(name, function, returns)
        with self._in_step(name) as step:
            if step is None:
                with self._awaited():
                    await self._acheck()
                    result = await called(function, *args, **kw)
                    record = partial(self._record, name, result, schema)
                    step = await leases.uncut(record, self._keep)
        return schema.load(step.result) if schema else step.result

    def receive(
        self, signal: str | Sequence[str], *, timeout: Seconds | None = None, suspend: bool = False
    ) -> Signal | None:
        """The oldest signal of this name or these names, or None once `timeout` has passed.

        With `suspend`, the function is left for now, in place of waiting here.
        """
        return _signal(self._wait(self._for_signal(signal, timeout), suspend))

    async def areceive(
        self, signal: str | Sequence[str], *, timeout: Seconds | None = None, suspend: bool = False
    ) -> Signal | None:
        return _signal(await self._await(self._for_signal(signal, timeout), suspend))

    def sleep(self, seconds: Seconds, *, suspend: bool = False) -> None:
        """Let time pass, counted from when the run first came here."""
        self._wait(self._next_wait("sleep", (), leases.seconds(seconds, "seconds", 0)), suspend)

    async def asleep(self, seconds: Seconds, *, suspend: bool = False) -> None:
        wait = self._next_wait("sleep", (), leases.seconds(seconds, "seconds", 0))
        await self._await(wait, suspend)

    # For the flow

    def _begin(self) -> None:
        renew = partial(change, self._store, self.id, lambda j: j.renew(self._ticket, self._lease))
        self._keeper = leases.Keeper(renew, self._lease)
        own = self._store.namespace(self.id)
        self.input = doc.value["value"] if (doc := own.get("input")) else None
        for doc in own.scan("step/", page_size=100) if self._taken.steps else ():
            self._keep(msgspec.convert(doc.value, Step))

    async def _watched(self, function: Awaitable[Any]) -> Any:
        """`gather` raises while its other steps go on. Unrecorded, they would be done twice."""
        try:
            return await function
        except Exception:
            self._failed = True
            await self._settle()
            raise

    def _keep(self, step: Step) -> None:
        """Hold a record until the function asks: on a replay, or again after a cancelled call."""
        self._recorded[step.kind, step.name] = step

    def _end(self, result: Any, error: BaseException | None) -> RunStatus | BaseException:
        """Store how the function ended, and give what its caller is to return or raise."""
        if self._keeper:
            self._keeper.stop()
        if self._suspended:  # even if the function swallowed it
            error = _other_than_suspension(error)
        try:
            kept = None if self._suspended else results.stored(result, None, "run")
            status = change(self._store, self.id, partial(self._ended, kept, error))
        except CruxError as failure:
            if error is None:
                return self._end(None, failure) if isinstance(failure, InvalidInput) else failure
            error.add_note(f"The end of the run was not recorded: {failure}")
            return error
        stopped = status.state == "cancelled" and error and _is_conflict(error)
        return status if error is None or stopped else error

    def _ended(self, result: Any, error: BaseException | None, journal: Journal) -> RunStatus:
        if (status := journal.status) and status.state == "cancelled":
            return status
        status = journal.held(self._ticket)
        if isinstance(error, Exception):
            return journal.let_go(status, state="failed", error=leases.described(error))
        if error is not None:  # the runner was told to stop, so another may go on at once
            return journal.let_go(status, due_at=journal.now)
        if self._suspended:
            return journal.suspend(self._ticket, self._suspended)
        return journal.let_go(status, state="completed", result=result)

    # Steps

    @contextmanager
    def _in_step(self, name: str) -> Iterator[Step | None]:
        if self._meet("step", name) > 1:
            raise UsageError(
                f"this run has a step {shown(name)} already; in a loop, put the index in the name"
            )
        token = _stepping.set(self)
        try:
            yield self._recorded.pop(("step", name), None)
        except BaseException:
            del self._met["step", name]  # so that the function may try it again
            raise
        finally:
            _stepping.reset(token)

    @contextmanager
    def _awaited(self) -> Iterator[None]:
        """Keeps the run held, so that this step can record itself before it suspends or fails."""
        import asyncio

        self._under_way.add(over := asyncio.Event())
        try:
            yield
        finally:
            self._under_way.remove(over)
            over.set()

    async def _settle(self) -> None:
        while self._under_way:
            await next(iter(self._under_way)).wait()

    def _meet(self, kind: Kind, name: str) -> int:
        if self._suspended or (self._failed and _stepping.get() is not self):
            raise _Suspend
        with self._lock:
            self._met[kind, name] += 1
            return self._met[kind, name]

    def _check(self) -> None:
        if not leases.holds(self._store.get(leases.key(self.id)), self._ticket):
            Journal(self._store, self.id).held(self._ticket)

    async def _acheck(self) -> None:
        if not leases.holds(await self._store.aget(leases.key(self.id)), self._ticket):
            await in_thread(self._check)

    def _record(self, name: str, result: Any, schema: Schema | None) -> Step:
        kept = results.stored(result, schema, f"step {shown(name)}")
        return change(self._store, self.id, lambda j: j.record(self._ticket, "step", name, kept))

    # Waits

    def _for_signal(self, signal: str | Sequence[str], timeout: Seconds | None) -> Wait:
        names = signal if isinstance(signal, list | tuple) and signal else [signal]
        signals = tuple(checks.label(name, "signal name") for name in names)
        seconds = None if timeout is None else leases.seconds(timeout, "timeout", 0)
        return self._next_wait("signal", signals, seconds)

    def _next_wait(self, kind: Kind, signals: tuple[str, ...], timeout: float | None) -> Wait:
        if _stepping.get() is self:  # a replay skips the step, and would miscount the later waits
            raise UsageError("receive and sleep belong in the flow's function, not inside a step")
        name = "|".join(signals) or kind
        return Wait(kind, f"{name}#{self._meet(kind, name)}", signals, timeout)

    def _wait(self, wait: Wait, suspend: bool) -> Step:
        step = self._recorded.pop((wait.kind, wait.name), None)
        step = step or leases.wait_for(*self._looking(wait), 0 if suspend else None)
        return step or self._suspend(wait)

    async def _await(self, wait: Wait, suspend: bool) -> Step:
        step = self._recorded.pop((wait.kind, wait.name), None)
        try:
            timeout = 0 if suspend else None
            step = step or await leases.await_for(*self._looking(wait), timeout, self._keep)
            if not step:
                await self._settle()
        except BaseException:  # cancelled: the next such wait takes its place, and its signal
            self._met[wait.kind, wait.name.rpartition("#")[0]] -= 1
            raise
        return step or self._suspend(wait)

    def _looking(self, wait: Wait) -> tuple[CruxStore, Callable[[], Step | None], leases.Probe]:
        return (
            self._store,
            partial(change, self._store, self.id, lambda j: j.receive(self._ticket, wait)),
            lambda tx: Journal(tx, self.id).news(self._ticket, wait),
        )

    def _suspend(self, wait: Wait) -> Step:
        self._suspended.append(wait)
        raise _Suspend


async def called(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """What any function gives. One that is not async gets a thread of its own.

    In the twins' pool, enough of them waiting would keep out the call that they are waiting for.
    """
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)

    def call() -> Any:
        try:
            return function(*args, **kwargs)
        except StopIteration as error:  # a future cannot carry it
            raise RuntimeError("the function raised StopIteration") from error

    pool = ThreadPoolExecutor(1, "crux-flow")
    calling = asyncio.wrap_future(pool.submit(copy_context().run, call))
    pool.shutdown(wait=False)
    result = await calling
    return await result if inspect.isawaitable(result) else result


def check_function(function: object, what: str) -> None:
    if not callable(function):
        raise InvalidInput(f"{what} takes a function to call, not {shown(function)}")


def _prepared(name: str, function: object, returns: Any) -> Schema | None:
    check_function(function, f"step {shown(checks.label(name, 'step name'))}")
    return None if returns is None else schema_for(returns)


def _signal(step: Step) -> Signal | None:
    return msgspec.convert(step.result, Signal | None)


def _other_than_suspension(error: BaseException | None) -> BaseException | None:
    if isinstance(error, BaseExceptionGroup):  # from a TaskGroup
        return error.split(_Suspend)[1]
    return None if isinstance(error, _Suspend) else error


def _is_conflict(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.split(Conflict)[1] is None
    return isinstance(error, Conflict)
