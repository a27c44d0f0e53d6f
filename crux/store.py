"""CruxStore: the one interface to a store, a namespace of it, and a transaction on it."""

import builtins
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Generic, Self, TypeAlias, TypeVar

from crux import batches, requests
from crux.batches import PerKey
from crux.blobs.handle import Blobs
from crux.documents import Blob, Doc, Index, Page, T, Usage
from crux.embedding import catching_up
from crux.embedding.choice import EmbedderSpec, embedder_for
from crux.errors import InvalidInput, UsageError, shown
from crux.handle import Guard, Handle, check_both
from crux.live.feed import Feed
from crux.live.pages import LivePages
from crux.live.watch import Watch
from crux.namespaces import BlockId, Path, Segment, namespace_given
from crux.schemas import schema_for
from crux.search.hits import Found, Hit
from crux.search.requests import KEYWORD_WEIGHT, Mode, Search
from crux.session import Function, Session
from crux.twins import awaited, threaded
from crux.writes import Batch, Delete, Patch, Set, Touch, Ttl

R = TypeVar("R")
M = TypeVar("M")

Filter: TypeAlias = Mapping[str, Any]
Text: TypeAlias = str | Sequence[str]
Vector: TypeAlias = Any  # a list or an array of numbers, or several such


class CruxStore(Handle, Generic[T]):
    """Documents in one namespace. Get one from `crux.open`.

    Every method that does I/O has an asyncio twin with an `a` in front. A handle is safe to share
    among threads; a transaction's `tx` belongs to its function.
    """

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<CruxStore {self.path!r}{f' of {self._schema.name}' if self._schema else ''}>"

    # Handles

    @property
    def path(self) -> Path:
        """This namespace's segments, from the root."""
        return self._namespace.path

    @property
    def blobs(self) -> Blobs:
        """Puts and reads the bytes that this namespace's documents refer to by `blobs=`."""
        return Blobs(self._session, self._namespace, self._guard)

    @property
    def in_transaction(self) -> bool:
        """Whether this is the `tx` of a function, which may run again."""
        return self._session is not self._session.home

    @property
    def principal(self) -> dict[str, Any] | None:
        """Whom a server's space key stands for, if the store was opened with one."""
        return self._session.home.principal

    def namespace(self, *segments: Segment) -> "CruxStore[T]":
        """The namespace below this one. It has no way out of its subtree."""
        inner = namespace_given(self.path + segments)
        return CruxStore(self._session, inner, self._schema, self._guard, self._embedder)

    def block(self, kind: str, id: str = "default") -> "CruxStore":
        """A block's own place below this namespace. Deep reads skip it unless `blocks=True`."""
        inner = self.namespace(BlockId(kind, id))._namespace
        return CruxStore(self._session, inner, None, self._guard, self._embedder)

    def typed(self, schema: type[M]) -> "CruxStore[M]":
        """A view that checks values both ways: a pydantic model, dataclass, TypedDict or Struct."""
        view = schema_for(schema)
        return CruxStore(self._session, self._namespace, view, self._guard, self._embedder)

    def with_embedder(self, embed: EmbedderSpec) -> "CruxStore[T]":
        """A view that embeds by this, in this process, in place of the store's embedder."""
        own = embedder_for(embed)
        return CruxStore(self._session, self._namespace, self._schema, self._guard, own)

    def within(self, tx: "CruxStore[Any]") -> "CruxStore[T]":
        """This handle as part of a transaction on the same store."""
        if tx._session.home is not self._session.home:
            raise UsageError(f"{self!r} is of another store than the transaction")
        guard = self._guard or tx._guard
        return CruxStore(tx._session, self._namespace, self._schema, guard, self._embedder)

    def guarded(self, check: Guard) -> "CruxStore[T]":
        """A view that calls `check(path, request)` before each request. It refuses by raising."""
        guard = partial(check_both, self._guard, check) if self._guard else check
        return CruxStore(self._session, self._namespace, self._schema, guard, self._embedder)

    # Reads

    def get(self, key: str) -> Doc[T] | None:
        if self._guard or self._schema:
            return self._run(requests.Get(key))
        return self._session.get(self._namespace, key)  # type: ignore[no-any-return]

    async def aget(self, key: str) -> Doc[T] | None:
        return await self._arun(requests.Get(key))  # type: ignore[no-any-return]

    def get_many(self, keys: Iterable[str]) -> builtins.list[Doc[T] | None]:
        """For each key its document or None, all from one snapshot."""
        return self._run(requests.GetMany(_listed(keys)))

    def list(
        self,
        prefix: str = "",
        *,
        filter: Filter | None = None,
        order_by: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        until: str | None = None,
        deep: bool = False,
        blocks: bool = False,
    ) -> Page[T]:
        """A page of documents, by key or by the field `order_by` ("-field" to descend).

        It starts after `cursor`, and holds 100 unless `limit` says otherwise. With `until`, another
        cursor, it holds the whole range up to there.
        """
        spec: Any = filter
        return self._run(requests.List(prefix, spec, deep, blocks, order_by, limit, cursor, until))

    def scan(self, prefix: str = "", **options: Any) -> Iterator[Doc[T]]:
        """Every document that `list` would page through. Inside `query`, all of one snapshot."""
        options = _scan_options(options)
        while True:
            page = self.list(prefix, **options)
            yield from page.docs
            if page.cursor is None:
                return
            options["cursor"] = page.cursor

    async def ascan(self, prefix: str = "", **options: Any) -> AsyncIterator[Doc[T]]:
        options = _scan_options(options)
        while True:
            page = await self.alist(prefix, **options)
            for doc in page.docs:
                yield doc
            if page.cursor is None:
                return
            options["cursor"] = page.cursor

    def count(
        self,
        prefix: str = "",
        *,
        filter: Filter | None = None,
        deep: bool = False,
        blocks: bool = False,
    ) -> int:
        spec: Any = filter
        return self._run(requests.Count(prefix, spec, deep, blocks))

    def namespaces(self, *, blocks: bool = False, limit: int | None = None) -> builtins.list[Path]:
        """The paths from here to every namespace that holds a document; `()` is this one."""
        return self._run(requests.Namespaces(blocks, limit))

    def usage(self) -> Usage:
        """The size of the whole subtree, blocks included. It reads every document."""
        return self._run(requests.Measure())

    def now(self) -> datetime:
        """The store's time: in a transaction, that of its snapshot. Its passing wakes no watch."""
        return self._run(requests.Now())

    def search(
        self,
        text: str | None = None,
        *,
        vector: Vector | None = None,
        mode: Mode | None = None,
        filter: Filter | None = None,
        prefix: str = "",
        limit: int = 10,
        offset: int = 0,
        threshold: float | None = None,
        namespaces: Iterable[Sequence[Segment]] | None = None,
        deep: bool = False,
        blocks: bool = False,
        keyword_weight: float = KEYWORD_WEIGHT,
        language: str = "english",
        explain: bool = False,
    ) -> builtins.list[Hit[T]]:
        """The best matches among the documents that were written with `text=` or `vector=`.

        A vector scores by cosine, and a text by BM25. With both, or a text and an embedder, the
        search is hybrid unless `mode` says otherwise. Hits that score under `threshold` are left
        out.
        """
        spec: Any = filter
        paths: Any = None if namespaces is None else _listed(namespaces)
        query = text, vector, mode, limit, offset, threshold, keyword_weight, language, explain
        found: Found = self._run(Search(paths, deep, blocks, prefix, spec, *query))
        return found.docs  # type: ignore[return-value]

    # Writes

    def set(
        self,
        key: str,
        value: T | Mapping[str, Any],
        *,
        ttl: Ttl | None = None,
        if_version: int | None = None,
        text: Text | None = None,
        vector: Vector | None = None,
        blobs: Sequence[Blob] | None = None,
    ) -> Doc[T]:
        """Store a value, replacing the document with its TTL, text, vector and blobs.

        With `if_version`, raise Conflict unless the document is at that version (0: is absent).
        """
        plain = self._json(value)
        return self._run(Set(key, plain, ttl, if_version, text=text, vector=vector, blobs=blobs))

    def set_if_absent(
        self,
        key: str,
        value: T | Mapping[str, Any],
        *,
        ttl: Ttl | None = None,
        text: Text | None = None,
        vector: Vector | None = None,
        blobs: Sequence[Blob] | None = None,
    ) -> Doc[T] | None:
        """Store a value and return its document, or return None if the key is taken."""
        plain = self._json(value)
        return self._run(Set(key, plain, ttl, None, True, text=text, vector=vector, blobs=blobs))

    def patch(
        self,
        key: str,
        fields: Mapping[str, Any],
        *,
        unset: Iterable[str] = (),
        ttl: Ttl | None = None,
        if_version: int | None = None,
        text: Text | None = None,
        vector: Vector | None = None,
        blobs: Sequence[Blob] | None = None,
    ) -> Doc[T]:
        """Replace these top-level fields and remove those in `unset`. Raises NotFound if absent."""
        change = self._json(fields), tuple(_listed(unset))
        return self._run(
            Patch(key, *change, ttl, if_version, text=text, vector=vector, blobs=blobs)
        )

    def touch(self, key: str, ttl: Ttl | None, *, if_version: int | None = None) -> Doc[T] | None:
        """Count a new TTL from now, or with None keep the document for good. None if absent."""
        return self._run(Touch(key, ttl, if_version))

    def delete(self, key: str, *, if_version: int | None = None) -> bool:
        """Delete a document, and say whether there was one."""
        return self._run(Delete(key, if_version))

    def write(self, writes: Iterable[Set | Patch | Touch | Delete]) -> builtins.list[Any]:
        """Apply `Set`, `Patch`, `Touch` and `Delete` in order, all or none; give their results."""
        return self._run(Batch(_listed(writes)))

    def set_many(
        self,
        values: Mapping[str, T | Mapping[str, Any]],
        *,
        ttl: Ttl | None = None,
        texts: PerKey | None = None,
        vectors: PerKey | None = None,
    ) -> None:
        """Store them all or none. `texts` and `vectors` go by key, or in the order of `values`."""
        writes = batches.of(Set, values, texts, vectors, self._schema, ttl)
        return self._run(Batch(writes, results=False))  # type: ignore[return-value]

    def set_many_if_absent(
        self,
        values: Mapping[str, T | Mapping[str, Any]],
        *,
        ttl: Ttl | None = None,
        texts: PerKey | None = None,
        vectors: PerKey | None = None,
    ) -> builtins.list[Doc[T] | None]:
        return self.write(batches.of(Set, values, texts, vectors, self._schema, ttl, None, True))

    def patch_many(self, fields: Mapping[str, Mapping[str, Any]]) -> builtins.list[Doc[T]]:
        return self.write(batches.of(Patch, fields, None, None, self._schema))

    def delete_many(
        self, keys: Iterable[str] | None = None, *, filter: Filter | None = None
    ) -> int:
        """Delete these keys, or all that match a filter, and count the documents that went."""
        if keys is not None and filter is None:
            return sum(self.write([Delete(key) for key in _listed(keys)]))
        if keys is not None or not filter:
            raise InvalidInput(
                "delete_many takes either keys or a filter with a condition; clear() deletes all"
            )
        raw: CruxStore = CruxStore(self._session, self._namespace, None, self._guard)
        return raw.mutate(lambda tx: tx.delete_many([doc.key for doc in tx.scan(filter=filter)]))

    def clear(self) -> int:
        """Delete the whole subtree, blocks included, and count the documents that went."""
        return self._run(requests.Clear())

    def erase(self) -> int:
        """Clear, and take every trace out of the store's files. If it raises, call it again."""
        return self._run(requests.Erase())

    def sweep(self) -> int:
        """Remove the store's old history, unused blobs and expired documents; count the last."""
        return self._run(requests.Sweep())

    def reembed(self, progress: Callable[[int, int], object] | None = None) -> int:
        """Embed each text in the subtree that lacks this embedder's vectors, and count them.

        It commits as it goes, so call it again to resume. `progress` is told (done, total).
        """
        return catching_up.reembed(self._run, progress)

    # Indexes

    def index(self, *fields: str, deep: bool = False) -> None:
        """Make filters and order on these fields fast, here and in each namespace below.

        With `deep=True` it serves deep reads from this namespace instead. Declaring again is cheap.
        """
        return self._run(requests.AddIndex(fields, deep))  # type: ignore[return-value]

    def drop_index(self, *fields: str, deep: bool = False) -> None:
        return self._run(requests.DropIndex(fields, deep))  # type: ignore[return-value]

    def indexes(self) -> builtins.list[Index]:
        return self._run(requests.Indexes())

    # Functions

    def mutate(self, function: "Callable[[CruxStore[T]], R]") -> R:
        """Run `function(tx)` as one serializable transaction. It may run more than once."""
        return self._session.transact(self._bind(function), writable=True)  # type: ignore[no-any-return]

    def query(self, function: "Callable[[CruxStore[T]], R]") -> R:
        """Run `function(tx)`, read-only, over one snapshot."""
        return self._session.transact(self._bind(function), writable=False)  # type: ignore[no-any-return]

    def defer(self, function: "Callable[[CruxStore[T]], object]") -> None:
        """Run `function(tx)` soon, in a transaction shared with others. It is best effort.

        Inside `mutate` it waits for the commit. Where nothing may be written, it is dropped.
        """
        self._session.defer(self._bind(function))

    def flush(self) -> None:
        """Run what has been deferred, now."""
        self._session.root("flush").flush()

    def call(self, function: str, /, **args: Any) -> Any:
        """Call one of a server's named functions. Inside a transaction or watch, queries only."""
        return self._run(requests.Call(function, args))

    # Live

    def watch(self, function: "Callable[[CruxStore[T]], R]") -> Watch[R]:
        """Keep `function(tx)` current. It first runs when a result is asked for."""
        return Watch(self._session.root("watch"), self._bind(function))

    def subscribe(self, function: str, /, **args: Any) -> Watch[Any]:
        """Keep one of a server's named queries current."""
        request = requests.Call(function, args)
        return self.watch(lambda tx: tx._run(request))

    def watch_pages(self, prefix: str = "", *, limit: int = 100, **options: Any) -> LivePages[T]:
        """Keep a listing current; `more()` loads `limit` more. Options are those of `list`."""

        def read(session: Session, **bounds: Any) -> Page[T]:
            return self._on(session).list(prefix, **options, **bounds)

        return LivePages(self._session.root("watch_pages"), read, limit)

    def position(self) -> str:
        """Where the change feed stands. Inside `query`, it is the position of that snapshot."""
        return self._run(requests.Position())

    def changes(
        self,
        since: str | None = None,
        *,
        deep: bool = False,
        blocks: bool = False,
        follow: bool = True,
    ) -> Feed:
        """Every change after `since`, or from now. Without `follow` it ends once it is current."""
        root = self._session.root("changes")
        since = self.position() if since is None else since
        request = partial(requests.Changes, deep=deep, blocks=blocks)
        request(since)  # refuse a bad argument here, not at the first change
        news = self.watch(CruxStore.position) if follow else None
        return Feed(root, lambda position: self._run(request(position)), since, news)

    # Lifetime

    def close(self) -> None:
        """Finish pending writes and close the whole store, whichever of its handles this is."""
        self._session.root("close").close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    aget_many = awaited(get_many)
    alist = awaited(list)
    acount = awaited(count)
    anamespaces = awaited(namespaces)
    ausage = awaited(usage)
    anow = awaited(now)
    aset = awaited(set)
    aset_if_absent = awaited(set_if_absent)
    apatch = awaited(patch)
    atouch = awaited(touch)
    adelete = awaited(delete)
    awrite = awaited(write)
    aclear = awaited(clear)
    aerase = awaited(erase)
    asweep = awaited(sweep)
    aindex = awaited(index)
    adrop_index = awaited(drop_index)
    aindexes = awaited(indexes)
    acall = awaited(call)
    aposition = awaited(position)
    aset_many = threaded(set_many)
    aset_many_if_absent = threaded(set_many_if_absent)
    apatch_many = threaded(patch_many)
    adelete_many = threaded(delete_many)
    asearch = threaded(search)
    areembed = threaded(reembed)
    amutate = threaded(mutate)
    aquery = threaded(query)
    aflush = threaded(flush)
    achanges = threaded(changes)
    aclose = threaded(close)

    def _on(self, session: Session) -> "CruxStore[T]":
        return CruxStore(session, self._namespace, self._schema, self._guard, self._embedder)

    def _bind(self, function: "Callable[[CruxStore[T]], object]") -> Function:
        if not callable(function):
            raise InvalidInput(f"expected a function that takes tx, not {shown(function)}")
        return lambda session: function(self._on(session))


def _listed(items: Iterable[R]) -> list[R]:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise InvalidInput(f"expected a list, not {shown(items)}")
    return list(items)


def _scan_options(options: dict[str, Any]) -> dict[str, Any]:
    if "limit" in options:
        raise InvalidInput(
            "scan() walks every page, so it takes no limit; use list(), or page_size="
        )
    size = options.pop("page_size", 1000)
    return {**options, "limit": size}


def session_of(store: CruxStore[Any]) -> Session:
    """What is behind a whole store. For the transports; a namespace gives no way up to it."""
    if store.path or store._guard:
        raise UsageError("this takes the store that crux.open returned, not a namespace of it")
    return store._session
