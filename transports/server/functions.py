"""The one table of named functions. The websocket and HTTP both dispatch into it."""

import asyncio
import logging
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec
from msgspec import Raw

from crux import limits, requests, schemas, writes
from crux.blobs.requests import ReadBlob
from crux.blocks.memory.models import Model
from crux.blocks.spaces import gate
from crux.blocks.spaces.principal import Principal
from crux.engine import receipts
from crux.engine.local import LocalStore
from crux.engine.receipts import Once
from crux.engine.transaction import LocalTransaction
from crux.errors import (
    CruxError,
    EmbedderFailed,
    FunctionFailed,
    InvalidInput,
    LimitExceeded,
    ModelFailed,
    NotFound,
    PermissionDenied,
    Stale,
    UsageError,
    shown,
)
from crux.namespaces import Namespace, Path, namespace_at
from crux.search import requests as search
from crux.session import Session, Transaction
from crux.store import CruxStore
from crux.transports.app import App, Context, Kind, NamedFunction
from crux.transports.keys import Keyring, Keys
from crux.transports.protocol.messages import Fault, within_frame
from crux.transports.rights import Key, Token
from crux.transports.server import blocks, keys, spaces
from crux.transports.server.blocks import BlockFunction
from crux.transports.server.spaces import SpaceFunction

R = TypeVar("R")

BUILT_IN: dict[str, type[requests.Request]] = {
    request.name: request
    for request in (
        *(requests.Get, requests.GetMany, requests.List, requests.Count, requests.Namespaces),
        *(writes.Set, writes.Patch, writes.Touch, writes.Delete, writes.Batch),
        *(requests.Clear, requests.Erase, requests.Sweep, requests.Position, requests.Changes),
        *(requests.AddIndex, requests.DropIndex, requests.Indexes, requests.Now, requests.Measure),
        *(search.Search, search.Cards, search.Unembedded, search.Reembed),
        ReadBlob,
    )
}

_QUICK = requests.Get, requests.Now, writes.Write
_THREADS = 40
_WAITING_THREADS = 1000  # they only sleep, and one whose turn has come must not queue behind them
# What would end the server, or leave a call unanswered, if a function's raising it got out.
_ESCAPES = SystemExit, StopIteration, asyncio.CancelledError
_log = logging.getLogger("crux.server")
_arguments = msgspec.json.Decoder(dict[str, Any]).decode


class Bound(Protocol):
    """A call that has been permitted and checked. Results come back as JSON."""

    @property
    def kind(self) -> Kind: ...

    @property
    def quick(self) -> bool:
        """Whether `within` cannot block, and so may run on the event loop."""

    def identity(self) -> Hashable:
        """Equal for calls that must have equal results."""

    def within(self, transaction: Transaction) -> bytes: ...

    async def run(self, once: Once | None) -> bytes: ...


class Functions:
    def __init__(
        self,
        store: LocalStore,
        app: App | None,
        model: Model | None,
        keyring: Keyring,
    ) -> None:
        app = app or App()
        self.store = store
        self.model = model
        self.of_spaces = spaces.functions()
        self.devtools: dict[str, NamedFunction] = {}  # the server adds them
        self.of_blocks = blocks.functions(app.blocks)
        self.named = app.functions | keys.functions(Keys(CruxStore(store)), keyring).functions
        for function in self.named.values():
            function.model  # noqa: B018 - a bad annotation stops the start, not the first call
        for (_, id), (block, options) in app.blocks.items():
            block(CruxStore(store), id=id, **options)  # and so does a bad declaration
        self._threads: dict[str, ThreadPoolExecutor] = {}

    def bind(self, key: Key, name: str, args: bytes | Raw) -> Bound:
        if kind := BUILT_IN.get(name):
            namespace, request = _parse(kind, args)
            if isinstance(key, Token):
                key.check_direct(CruxStore(self.store), namespace.path, request)
            return StoreCall(self, namespace, request, self.permit(key, namespace.path, request))
        if of_block := self.of_blocks.get(name):  # each request that the block makes is checked
            return _NamedCall(self, of_block, key, bytes(args))
        if command := self.devtools.get(name):  # it checks each of its requests by `check`
            return _NamedCall(self, command, key, bytes(args))
        if operation := self.of_spaces.get(name):  # it checks the key's principal itself
            return _NamedCall(self, operation, key, bytes(args))
        if not key.may_call(name):  # whether it exists or not
            raise PermissionDenied(f"the key {shown(key.name)} may not call {shown(name)}")
        if (function := self.named.get(name)) is None:
            raise NotFound(f"this server has no function named {shown(name)}")
        if function.kind != "query" and not key.may_change_by(name):
            raise PermissionDenied(
                f"{shown(key.name)} has a read-only right to {name}, which may write"
            )
        return _NamedCall(self, function, key, bytes(args))

    def permit(self, key: Key, path: Path, request: requests.Request) -> "Gate | None":
        """Check a request. For a space's namespace that takes reads, so the check is given back."""
        if (acting := key.gated_as) and gate.located(CruxStore(self.store), acting.tenant, path):
            if isinstance(key, Token) and not key.acts_as:
                key.check_scope(path, request)
            return Gate(acting, path, request)
        key.check(path, request)
        return None

    def check(self, key: Key, session: Session, path: Path, request: requests.Request) -> None:
        if in_space := self.permit(key, path, request):
            in_space.check(session)

    def mutate(self, work: Callable[[Transaction], bytes], once: Once | None) -> bytes:
        transaction = LocalTransaction(self.store, writable=True, once=once)

        def attempt(_: Transaction) -> None:
            transaction.check_once()
            transaction.result = Raw(work(transaction))

        try:
            self.store.complete(transaction, attempt)
        except receipts.Repeat as repeat:
            return _encode(repeat.result)
        return _encode(transaction.result)

    def in_thread(self, work: Callable[[], R], kind: str = "query") -> "asyncio.Future[R]":
        # A pool for each kind, so that neither slow actions nor queued mutations hold up the rest.
        if kind not in self._threads:
            size = _WAITING_THREADS if kind == "turn" else _THREADS
            self._threads[kind] = ThreadPoolExecutor(size, f"crux-{kind}")
        return asyncio.get_running_loop().run_in_executor(self._threads[kind], work)

    def rest(self) -> None:
        """Let the threads end, once they have finished their work."""
        while self._threads:
            self._threads.popitem()[1].shutdown(wait=False)


class Gate(NamedTuple):
    principal: Principal
    path: Path
    request: requests.Request

    def check(self, session: Session) -> None:
        gate.check(CruxStore(session), *self)
        gate.check_signatures(CruxStore(session), *self)


class StoreCall:
    def __init__(
        self,
        functions: Functions,
        namespace: Namespace,
        request: requests.Request,
        gate: Gate | None = None,
    ) -> None:
        self._gate = gate
        self._functions = functions
        self._namespace = namespace
        self._request = request
        self.quick = isinstance(request, _QUICK) and not (request.embeds or functions.store.shared)
        self.quick &= not (gate and request.mutates)  # near a limit, the gate measures the space
        self.kind: Kind = "mutation" if request.mutates else "query"
        if isinstance(request, requests.Erase):
            self.kind = "action"  # sent again, it would take what has been written since

    @property
    def path(self) -> Path:
        return self._namespace.path

    def identity(self) -> Hashable:
        # No key in it: whoever may read this reads the same. But a gate may close at any time.
        principal = self._gate and self._gate.principal
        return principal, self._namespace.tree, self._request.name, _encode(self._request)

    def within(self, transaction: Transaction) -> bytes:
        def step(tx: Transaction) -> bytes:
            if self._gate:
                self._gate.check(tx)
            return encode_result(tx.run(self._namespace, self._request))

        if not self._request.mutates:
            return step(transaction)
        # Nested, so that a write whose result is too large to send is undone.
        assert isinstance(transaction, LocalTransaction)
        return bytes(transaction.as_one_step(step))

    async def run(self, once: Once | None) -> bytes:
        store, namespace, request = self._functions.store, self._namespace, self._request
        if self._gate and gate.joins(request):
            write = partial(self._functions.mutate, self.within, once)
            return await self._functions.in_thread(write, "embed" if request.embeds else "mutation")
        if self._gate:
            await self._functions.in_thread(partial(self._gate.check, store))
        if request.embeds and isinstance(request, writes.Write | writes.Batch):
            embed = partial(store.with_vectors, namespace, request)
            request = await self._functions.in_thread(embed, "embed")
        if job := store.job(namespace, request, once):
            await store.committer.asubmit(job)
            return _encode(job.result())  # of any size: a write that was applied is not refused
        if self.quick:
            return _encode(store.answer(namespace, request))
        if type(request) is requests.Get:
            return _encode(await store.aanswer(namespace, request))
        by_keywords = isinstance(request, search.Search) and request.mode == "keyword"
        by_vector = isinstance(request, search.Search) and request.vector is not None
        return await self._functions.in_thread(
            lambda: encode_result(store.answer(namespace, request)),
            "embed" if request.embeds and not (by_keywords or by_vector) else "query",
        )


class _NamedCall:
    quick = False

    def __init__(
        self,
        functions: Functions,
        function: NamedFunction | SpaceFunction | BlockFunction,
        key: Key,
        args: bytes,
    ) -> None:
        self.kind: Kind = function.kind
        self._functions = functions
        self._function = function
        self._key = key
        self._args = args
        function.arguments(args)

    def identity(self) -> Hashable:
        return self._function.name, self._key.id, self._args

    def within(self, transaction: Transaction) -> bytes:
        if self.kind != "query":
            raise UsageError(
                f"the {self.kind} {self._function.name} is no query; only a query can be "
                "subscribed to, or be called inside a transaction"
            )
        return encode_result(transaction.transact(self._invoke, writable=False))

    async def run(self, once: Once | None) -> bytes:
        functions, store = self._functions, self._functions.store
        if self._function.defers:
            return encode_result(await functions.in_thread(lambda: self._invoke(store)))
        if self.kind == "query":
            return await functions.in_thread(self._query)
        if self.kind == "mutation":
            return await functions.in_thread(
                lambda: functions.mutate(self._mutate, once), "mutation"
            )
        if self._function.is_async:
            try:
                return encode_result(await self._invoke(store))
            except _ESCAPES as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                raise RuntimeError(f"the function raised {type(error).__name__}") from error
        return encode_result(await functions.in_thread(lambda: self._invoke(store), "action"))

    def _invoke(self, session: Session) -> Any:
        key = self._key
        root: CruxStore = CruxStore(session)
        if isinstance(self._function, BlockFunction):
            store = root.guarded(partial(self._functions.check, key, session))
        else:
            store = key.confine(root)
        # Parsed afresh, since an earlier attempt may have changed its arguments.
        arguments = self._function.arguments(self._args)
        try:
            return self._function.function(
                Context(store, key, root, self._functions.model), **arguments
            )
        except _ESCAPES as error:
            raise RuntimeError(f"the function raised {type(error).__name__}") from error

    def _query(self) -> bytes:
        return bytes(self._functions.store.transact(self.within, writable=False))

    def _mutate(self, transaction: Transaction) -> bytes:
        return encode_result(transaction.transact(self._invoke, writable=True))


def encode_result(result: object) -> bytes:
    return within_frame(_encode(result), "the result")


def fault(error: BaseException, function: str) -> Fault:
    """What a client is told. An unexpected error may hold anything, so only the log gets it."""
    if isinstance(error, EmbedderFailed):  # a provider's message may quote the server's own key
        _log.error("%s failed: %s", shown(function), error)
        return Fault.of(EmbedderFailed("the server's embedder failed; its log has the details"))
    if isinstance(error, ModelFailed):
        _log.error("%s failed: %s", shown(function), error)
        return Fault.of(ModelFailed("the server's model failed; its log has the details"))
    if isinstance(error, CruxError | Stale):
        return Fault.of(error)
    _log.error("%s failed", shown(function), exc_info=error)
    return Fault.of(
        FunctionFailed(
            f"{function} raised {type(error).__name__}; the server's log has the details"
        )
    )


def _dump_model(item: object) -> Any:
    if not schemas.is_model(item):
        raise TypeError(f"a result holds a {type(item).__name__}, which is not JSON")
    return schemas.schema_for(type(item)).dump(item)


_encode = msgspec.json.Encoder(enc_hook=_dump_model).encode


def _parse(kind: type[requests.Request], args: bytes | Raw) -> tuple[Namespace, requests.Request]:
    try:
        fields = _arguments(args)
        path = fields.pop("namespace", ())
        if type(path) is not list or not all(type(segment) is str for segment in path):
            path = msgspec.convert({"namespace": path}, _Located).namespace
        return namespace_at(tuple(path)), msgspec.convert(fields, kind)
    except RecursionError:
        raise LimitExceeded(f"the arguments nest deeper than {limits.NESTING} levels") from None
    except ValueError as error:
        raise InvalidInput(f"bad arguments to {kind.name}: {error}") from None


class _Located(msgspec.Struct):
    namespace: Path
