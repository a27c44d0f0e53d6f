"""What answers a store's requests: a local engine, a server, or a transaction on either."""

import atexit
import weakref
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextvars import ContextVar
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, Protocol, TypeAlias

from crux.chores import Chores
from crux.deferred import Deferred
from crux.documents import Blob
from crux.errors import Closed, Stale, Unavailable, UsageError
from crux.namespaces import Namespace
from crux.requests import Get, Request

Function: TypeAlias = Callable[["Transaction"], Any]

_READ_ONLY_ATTEMPTS = 8


class Source(Protocol):
    """One live query. It asks to be evaluated again through the `wake` it was made with."""

    def evaluate(self) -> Any: ...

    def close(self) -> None: ...


class Session(ABC):
    writable = True

    @abstractmethod
    def run(self, namespace: Namespace, request: Request) -> Any: ...

    def get(self, namespace: Namespace, key: str) -> Any:
        return self.run(namespace, Get(key))

    def arun(self, namespace: Namespace, request: Request) -> Awaitable[Any]:
        return self._run_in_place(namespace, request)

    async def _run_in_place(self, namespace: Namespace, request: Request) -> Any:
        return self.run(namespace, request)

    @abstractmethod
    def transact(self, function: Function, *, writable: bool) -> Any: ...

    @abstractmethod
    def defer(self, function: Function) -> None: ...

    @abstractmethod
    def check_writable(self) -> None:
        """Raise if the code that is running may not write through this session."""

    def root(self, wanted: str) -> "Root":
        raise UsageError(f"{wanted} cannot be used inside mutate, query or watch")

    @property
    @abstractmethod
    def home(self) -> "Root": ...

    def embedded(self, embedder: object) -> dict[str, bytes]:
        """The vectors, by passage, that an embedder need not make again for this session."""
        return {}

    def tend(self, name: Hashable, work: Callable[[], None]) -> bool:
        """Do upkeep that writes: now and return True, or if that is not allowed here, soon."""
        home = self.home
        if home.writable and self is home and not home._around(False):
            work()
            return True
        if home.writable:
            home._chores.add(name, work)
        return False


class Transaction(Session):
    """Reads from one snapshot, and holds writes back. Any step may raise Stale."""

    def __init__(self, home: "Root", *, writable: bool) -> None:
        self._home = home
        self._embedded: dict[object, dict[str, bytes]] = {}  # kept from one attempt to the next
        self.writable = writable
        self.deferred: list[Function] = []
        self.steps = 0  # the write requests that stand
        self.open = True

    @property
    def home(self) -> "Root":
        return self._home

    def embedded(self, embedder: object) -> dict[str, bytes]:
        return self._embedded.setdefault(embedder, {})

    def run(self, namespace: Namespace, request: Request) -> Any:
        if not self.open or (request.mutates and not self.writable):
            self.check_writable()
        result = self.answer(namespace, request)
        self.steps += request.mutates
        return result

    def check_writable(self) -> None:
        if not self.open:
            raise Closed("tx was used after its function had returned")
        if not self.writable:
            raise UsageError("query and watch are read-only; write inside mutate")

    def transact(self, function: Function, *, writable: bool) -> Any:
        """Run a function as part of this transaction. If it raises, its writes are undone."""
        outer, steps, deferred = self.writable, self.steps, len(self.deferred)
        self.writable = outer and writable
        try:
            return call(function, self)
        except Exception:
            del self.deferred[deferred:]
            if self.steps > steps:
                self.roll_back(steps)
                self.steps = steps
            raise
        finally:
            self.writable = outer

    def defer(self, function: Function) -> None:
        if self.writable:
            self.deferred.append(function)

    @abstractmethod
    def answer(self, namespace: Namespace, request: Request) -> Any: ...

    def roll_back(self, steps: int) -> None:
        """Undo every write request after the first `steps`."""
        raise NotImplementedError

    def commit(self) -> None:
        raise NotImplementedError

    def restart(self) -> None:
        """Forget this attempt, and wait until it is time for the next."""
        raise NotImplementedError

    def close(self) -> None:
        self.open = False


# The functions that this code is inside of, by store. It follows a twin onto its thread.
_running: ContextVar["dict[Root, Transaction] | None"] = ContextVar("crux_running", default=None)


class Root(Session):
    """An open store."""

    principal: dict[str, Any] | None = None

    def __init__(self) -> None:
        self.closed = False
        self._deferred = Deferred(self)
        self._chores = Chores()
        _open.add(self)

    @property
    def home(self) -> "Root":
        return self

    @property
    def online(self) -> bool:
        """False while a call would have to wait for a lost connection."""
        return True

    def root(self, wanted: str) -> "Root":
        return self

    def run(self, namespace: Namespace, request: Request) -> Any:
        if _running.get() and (around := self._around(request.mutates)):
            around.run(namespace, request)
        return self.answer(namespace, request)

    def get(self, namespace: Namespace, key: str) -> Any:
        return self.run(namespace, Get(key)) if _running.get() else self.fetch(namespace, key)

    def fetch(self, namespace: Namespace, key: str) -> Any:
        """A point read. It is so cheap on a local store that building its request would show."""
        return self.answer(namespace, Get(key))

    def arun(self, namespace: Namespace, request: Request) -> Awaitable[Any]:
        if _running.get() and self._around(request.mutates):
            return self._run_in_place(namespace, request)
        return self.aanswer(namespace, request)

    def transact(self, function: Function, *, writable: bool) -> Any:
        if around := self._around(writable):
            around.transact(function, writable=False)
        return self.complete(self.begin(writable=writable), function)

    def complete(self, transaction: Transaction, function: Function) -> Any:
        """Run a function until it has had a consistent view and, if it wrote, has committed."""
        try:
            attempts = 0
            while True:
                try:
                    result = self.call(function, transaction)
                    if transaction.steps:
                        transaction.commit()
                    break
                except Stale:
                    attempts += 1
                    if not transaction.writable and attempts == _READ_ONLY_ATTEMPTS:
                        raise Unavailable(
                            "the function outlasts its snapshot while its documents change; "
                            "read first, and do the slow work outside it"
                        ) from None
                transaction.deferred.clear()
                transaction.steps = 0
                transaction.restart()
        finally:
            transaction.close()
        for deferred in transaction.deferred:
            self.defer(deferred)
        return result

    def call(self, function: Function, transaction: Transaction) -> Any:
        """Run a function once, noting that its code is inside it."""
        token = _running.set({**(_running.get() or {}), self: transaction})
        try:
            return call(function, transaction)
        finally:
            _running.reset(token)

    def _around(self, writing: bool) -> Transaction | None:
        """The transaction whose function is using the outer store.

        It must count that read as its own, or it would miss a change to it.
        """
        transaction = (_running.get() or {}).get(self)
        if transaction is None or not transaction.open:
            return None
        if writing:
            raise UsageError(
                "a write through the outer store from inside mutate, query or watch would be "
                "repeated whenever the function runs again; write through tx"
            )
        return transaction

    def defer(self, function: Function) -> None:
        if around := self._around(False):
            around.defer(function)
        elif self.writable:
            self.check_open()
            self._deferred.add(function)

    def check_writable(self) -> None:
        self._around(True)
        self.check_open()

    def flush(self) -> None:
        self._around(True)
        self._deferred.flush()

    def close(self) -> None:
        if not self.closed:
            self._deferred.close()
            self.closed = True
            self.shut_down()
            self._chores.close()

    def check_open(self) -> None:
        if self.closed:
            raise Closed("the store is closed")

    def before_fork(self) -> None:
        pass

    def after_fork(self, *, child: bool) -> None:
        if child:
            self._deferred, self._chores = Deferred(self), Chores()

    @abstractmethod
    def answer(self, namespace: Namespace, request: Request) -> Any: ...

    @abstractmethod
    async def aanswer(self, namespace: Namespace, request: Request) -> Any: ...

    @abstractmethod
    def upload(self, namespace: Namespace, pieces: Iterator[bytes]) -> Blob: ...

    @abstractmethod
    def begin(self, *, writable: bool) -> Transaction: ...

    @abstractmethod
    def source(self, function: Function, wake: Callable[[], None]) -> Source: ...

    @abstractmethod
    def shut_down(self) -> None: ...


def call(function: Function, transaction: Transaction) -> Any:
    try:
        result = function(transaction)
    except StopIteration as error:  # it would end a loop over a watch, and hang an awaiting caller
        raise RuntimeError("the function raised StopIteration") from error
    if isinstance(result, (CoroutineType, GeneratorType, AsyncGeneratorType)):
        if isinstance(result, CoroutineType):
            result.close()
        raise UsageError(
            "a function given to mutate, query, watch or defer must do all its work before it "
            "returns: it cannot be a coroutine, or return one or a generator"
        )
    return result


_open: weakref.WeakSet[Root] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    for root in list(_open):
        root.close()
