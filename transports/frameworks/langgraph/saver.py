"""LangGraph's checkpointer. `threads` says how a thread is kept."""

import builtins
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from crux import Conflict, CruxStore, Watch
from crux.blocks import checks
from crux.errors import shown
from crux.filters import Filter
from crux.transports.frameworks.arguments import checked_store
from crux.transports.frameworks.langgraph.memos import remember
from crux.transports.frameworks.langgraph.opening import Opening
from crux.transports.frameworks.langgraph.threads import Saved, Thread, config_of
from crux.transports.frameworks.langgraph_items import as_json, document_key
from crux.twins import in_thread

_AT_ONCE = 20
_THREADS = 256


def _twin(name: str) -> Any:
    """Unlike `threaded`, it follows a subclass that overrides the method."""

    async def twin(self: object, *args: Any, **kwargs: Any) -> Any:
        return await in_thread(getattr(self, name), *args, **kwargs)

    return twin


class CruxSaver(BaseCheckpointSaver[str]):
    """Keeps a graph's threads in a block of a store or namespace. It needs no set-up."""

    def __init__(self, store: CruxStore, *, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self.store = checked_store(store).block("checkpoints")
        self._last: dict[tuple[str, str], Saved] = {}

    @classmethod
    def from_conn_string(cls, conn_string: str, **options: Any) -> Opening[Self]:
        return Opening(conn_string, partial(cls, **options))

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.store.query(partial(self._read, config))

    def watch(self, config: RunnableConfig) -> Watch[CheckpointTuple | None]:
        """Keep `get_tuple(config)` current, whichever process runs the graph."""
        return self.store.watch(partial(self._read, config))

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """The newest first. `filter` gives values that the metadata must have."""
        wanted = {name: {"$eq": value} for name, value in as_json(filter or {}).items()}
        matches, end = Filter(wanted).matches, before and get_checkpoint_id(before)
        found = (
            saved
            for saved in self._scan(config)
            if (not end or saved["id"] < end) and matches(saved["metadata"])
        )
        chosen = islice(found, limit)
        while part := builtins.list(islice(chosen, _AT_ONCE)):
            configs = [config_of(saved["thread"], saved["ns"], saved["id"]) for saved in part]
            # Read again, with their channels, in case the thread has been pruned meanwhile.
            loaded = self.store.query(lambda tx: [self._read(c, tx) for c in configs])  # noqa: B023
            yield from (each for each in loaded if each)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while part := await in_thread(lambda: builtins.list(islice(found, _AT_ONCE))):
            for each in part:
                yield each

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread_id, ns = _located(config)
        place = {"thread": str(thread_id), "ns": ns, "parent": get_checkpoint_id(config)}
        place["metadata"] = as_json(get_checkpoint_metadata(config, metadata))
        last = self._last.get(at := (str(thread_id), ns))
        saved = self._thread(thread_id).put(place, checkpoint, new_versions, last)
        remember(self._last, at, saved, _THREADS)
        return config_of(thread_id, ns, checkpoint["id"])

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        (thread_id, ns), id = _located(config), config["configurable"]["checkpoint_id"]
        self._thread(thread_id).put_writes(ns, id, writes, task_id, task_path)

    def delete_thread(self, thread_id: str) -> None:
        self._thread(thread_id).store.clear()

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """It reads every thread. Raises Conflict if a later run's state is built on these."""
        runs = set(map(str, checks.listed(run_ids, "run_ids")))

        def unwanted(saved: Saved) -> bool:
            return saved["metadata"].get("run_id") in runs

        def delete(tx: CruxStore) -> None:
            for thread in threads:
                thread.within(tx).remove(unwanted)

        if runs and (threads := [t for t in self._threads() if any(map(unwanted, t.scan()))]):
            self.store.mutate(delete)

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Raises Conflict if the target exists: the two histories would be mixed."""

        def copy(tx: CruxStore) -> None:
            source, target = (self._thread(id, tx) for id in (source_thread_id, target_thread_id))
            if target.store.list(limit=1).docs:
                raise Conflict(f"the thread {shown(target_thread_id)} exists; delete it first")
            source.copy_to(target, str(target_thread_id))

        self.store.mutate(copy)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """With the latest checkpoint stay the ancestors that its delta channels are built from."""
        checks.one_of(strategy, "strategy", ("keep_latest", "delete"))
        for id in checks.listed(thread_ids, "thread_ids"):
            if strategy == "delete":
                self.delete_thread(id)
            else:
                self.store.mutate(lambda tx: self._thread(id, tx).keep_latest())  # noqa: B023

    def get_next_version(self, current: str | None, channel: None) -> str:
        """In the form of LangGraph's own savers, so that their threads can go on here."""
        number = int(str(current or 0).partition(".")[0]) + 1
        return f"{number:032}.{secrets.token_hex(4)}"

    aget_tuple = _twin("get_tuple")
    aput = _twin("put")
    aput_writes = _twin("put_writes")
    adelete_thread = _twin("delete_thread")
    adelete_for_runs = _twin("delete_for_runs")
    acopy_thread = _twin("copy_thread")
    aprune = _twin("prune")
    aget_delta_channel_history = _twin("get_delta_channel_history")

    def _thread(self, thread_id: object, tx: CruxStore | None = None) -> Thread:
        return Thread((tx or self.store).namespace(document_key(str(thread_id))), self.serde)

    def _threads(self) -> builtins.list[Thread]:
        return [Thread(self.store.namespace(*at), self.serde) for at in self.store.namespaces()]

    def _read(self, config: RunnableConfig, tx: CruxStore) -> CheckpointTuple | None:
        thread_id, ns = _located(config)
        thread = self._thread(thread_id, tx)
        saved = thread.find(ns, get_checkpoint_id(config))
        return thread.load(saved) if saved else None

    def _scan(self, config: RunnableConfig | None) -> Iterable[Saved]:
        given = config["configurable"] if config else {}
        ns, id = given.get("checkpoint_ns"), given.get("checkpoint_id")
        threads = [self._thread(given["thread_id"])] if "thread_id" in given else self._threads()
        if len(threads) == 1 and ns is not None:
            return filter(None, [threads[0].find(ns, id)]) if id else threads[0].scan(ns)
        found = (saved for t in threads for saved in t.scan(ns) if not id or saved["id"] == id)
        return sorted(found, key=itemgetter("id"), reverse=True)


def _located(config: RunnableConfig) -> tuple[Any, str]:
    return config["configurable"]["thread_id"], config["configurable"].get("checkpoint_ns") or ""
