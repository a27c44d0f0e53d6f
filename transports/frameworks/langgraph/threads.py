"""One thread's checkpoints, as the documents of one namespace. `<…>` is a digest.

    c/<checkpoint_ns>/id                      a checkpoint, its metadata and its small channels
    v/<checkpoint_ns, id, version>/channel    a larger channel, under the checkpoint that changed it
    w/<checkpoint_ns, id>/task/index          a pending write

A checkpoint shares each unchanged channel with its parent. Whatever the serializer turns into plain
data is kept as JSON, for people and filters to read, and all else as its bytes in base64.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import msgspec
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointTuple,
    writes_sort_key,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from crux import Conflict, Corrupt, CruxStore, Doc, InvalidInput
from crux.blocks.ids import digest
from crux.transports.frameworks import spill
from crux.values import encode_object

Saved = dict[str, Any]  # a checkpoint's document

_INLINE_BYTES = 2048
_DELTAS = "counters_since_delta_snapshot"  # names the channels that are rebuilt from ancestors


def _not_plain(code: int, data: memoryview) -> NoReturn:
    raise ValueError


_decode_plain = msgspec.msgpack.Decoder(ext_hook=_not_plain).decode


class Thread:
    def __init__(self, store: CruxStore, serde: SerializerProtocol) -> None:
        self.store = store
        self._serde = serde

    def within(self, tx: CruxStore) -> "Thread":
        return Thread(self.store.within(tx), self._serde)

    def put(
        self,
        place: Mapping[str, Any],
        checkpoint: Checkpoint,
        changed: ChannelVersions,
        last: Saved | None,
    ) -> Saved:
        """`place` has the `thread`, `ns`, `parent` and `metadata`.

        `last` is what the put before gave. As a rule it is the parent, which then need not be read.
        """
        ns, id, versions = place["ns"], checkpoint["id"], checkpoint["channel_versions"]
        values, parent_id = checkpoint["channel_values"], place["parent"]
        rest = self._packed({**checkpoint, "channel_values": {}})[0]
        packed = {name: self._packed(values[name]) for name in values if name in changed}

        def unchanged(parent: Saved | None) -> dict[str, Any]:
            return {
                name: held
                for name, held in (parent["channels"] if parent else {}).items()
                if name not in changed and held["version"] and held["version"] == versions.get(name)
            }

        def write(store: CruxStore, inherited: Mapping[str, Any]) -> Saved:
            channels, writes = {}, []
            for name, value in values.items():
                if name in inherited:
                    channels[name] = inherited[name]
                    continue
                version = versions.get(name)
                held, size = packed.get(name) or self._packed(value)
                if size > _INLINE_BYTES:
                    key = _key("v", ns, id, str(version)) + name
                    writes.append(spill.write_of(store, key, held))
                    held = {"key": key}
                channels[name] = {"version": version, **held}
            saved = {**place, "id": id, "checkpoint": rest, "channels": channels}
            store._run(spill.quiet([*writes, spill.write_of(store, _key("c", ns) + id, saved)]))
            return saved

        if not parent_id or len(packed) == len(values):
            return write(self.store, {})
        inherited = unchanged(
            last if last and last["id"] == parent_id else self.find(ns, parent_id)
        )
        if not any("key" in held for held in inherited.values()):
            return write(self.store, inherited)
        # A transaction, or a prune could delete what this is about to share.
        return self.store.mutate(
            lambda tx: write(tx, unchanged(self.within(tx).find(ns, parent_id)))
        )

    def put_writes(
        self, ns: str, id: str, writes: Sequence[tuple[str, Any]], task: str, path: str
    ) -> None:
        """A task's first writes stand, except for its errors, interrupts and the like."""
        records, start = [], _key("w", ns, id)
        for number, (channel, value) in enumerate(writes):
            index = WRITES_IDX_MAP.get(channel, number)
            write = {"task": task, "path": path, "index": index, "channel": channel}
            write |= self._packed(value)[0]
            key = f"{start}{task}/{index}"
            records.append(spill.write_of(self.store, key, write, if_absent=index >= 0))
        self.store._run(spill.quiet(records))

    def find(self, ns: str, id: str | None) -> Saved | None:
        """A checkpoint, or without an id the newest."""
        if id:
            doc = self.store.get(_key("c", ns) + id)
        else:
            doc = next(iter(self.store.list(_key("c", ns), order_by="-$key", limit=1).docs), None)
        return self._value(doc) if doc else None

    def scan(self, ns: str | None = None, page_size: int = 100) -> Iterator[Saved]:
        """Within one `ns`, the newest first."""
        prefix = "c/" if ns is None else _key("c", ns)
        return map(self._value, self.store.scan(prefix, order_by="-$key", page_size=page_size))

    def load(self, saved: Saved) -> CheckpointTuple:
        """Call it in the snapshot that `saved` was read in."""
        ns, id, channels = saved["ns"], saved["id"], dict(saved["channels"])
        if keys := {name: held["key"] for name, held in channels.items() if "key" in held}:
            for name, doc in zip(keys, self.store.get_many(keys.values()), strict=True):
                if doc is None:
                    raise Corrupt(f"the channel {name!r} of the checkpoint {id} has been deleted")
                channels[name] = self._value(doc)
        checkpoint = self._unpacked(saved["checkpoint"])
        checkpoint["channel_values"] = {n: self._unpacked(held) for n, held in channels.items()}
        writes = list(map(self._value, self.store.scan(_key("w", ns, id), page_size=100)))
        writes.sort(key=lambda write: writes_sort_key(write["path"], write["task"], write["index"]))
        return CheckpointTuple(
            config_of(saved["thread"], ns, id),
            checkpoint,
            saved["metadata"],
            config_of(saved["thread"], ns, saved["parent"]) if saved["parent"] else None,
            [(write["task"], write["channel"], self._unpacked(write)) for write in writes],
        )

    def copy_to(self, target: "Thread", thread_id: str) -> None:
        writes = []
        for doc in self.store.scan():
            value = self._value(doc) | ({"thread": thread_id} if doc.key.startswith("c/") else {})
            writes.append(spill.write_of(target.store, doc.key, value))
        target.store.write(writes)

    def keep_latest(self) -> None:
        everything = {(saved["ns"], saved["id"]): saved for saved in self.scan()}
        latest = {saved["ns"]: saved for saved in reversed(everything.values())}
        kept = {at for saved in latest.values() for at in _needed_by(saved, everything)}
        self._keep(everything, kept)

    def remove(self, unwanted: Callable[[Saved], bool]) -> None:
        everything = {(saved["ns"], saved["id"]): saved for saved in self.scan()}
        kept = {at for at, saved in everything.items() if not unwanted(saved)}
        for at in kept:
            saved = everything[at]
            parent = saved["ns"], saved["parent"]
            if saved["metadata"].get(_DELTAS) and parent in everything and parent not in kept:
                raise Conflict(
                    f"the thread {saved['thread']!r} rebuilds a DeltaChannel from the checkpoints "
                    "of this run; delete its later runs too, or the whole thread"
                )
        self._keep(everything, kept)

    def _keep(self, everything: Mapping[tuple[str, str], Saved], kept: set[Any]) -> None:
        used = {held.get("key") for at in kept for held in everything[at]["channels"].values()}
        doomed = [doc.key for doc in self.store.scan("v/", page_size=100) if doc.key not in used]
        for ns, id in everything.keys() - kept:
            doomed += [_key("c", ns) + id, *(d.key for d in self.store.scan(_key("w", ns, id)))]
        self.store.delete_many(doomed)

    def _value(self, doc: Doc) -> Saved:
        return spill.value_in(self.store, doc)  # type: ignore[no-any-return]

    def _packed(self, value: object) -> tuple[dict[str, Any], int]:
        # Always by way of the serializer, which may encrypt.
        kind, data = self._serde.dumps_typed(value)
        if kind == "msgpack":
            try:
                encode_object(plain := {"value": _decode_plain(data)})
                return plain, len(data)
            except (ValueError, TypeError, RecursionError, InvalidInput):
                pass
        return {"type": kind, "base64": b64encode(data).decode()}, len(data)

    def _unpacked(self, held: Mapping[str, Any]) -> Any:
        if "value" in held:
            return self._serde.loads_typed(("msgpack", msgspec.msgpack.encode(held["value"])))
        return self._serde.loads_typed((held["type"], b64decode(held["base64"])))


def config_of(thread_id: Any, ns: str, id: str) -> RunnableConfig:
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": ns, "checkpoint_id": id}}


def _key(kind: str, *owner: str) -> str:
    return f"{kind}/{digest(owner)}/"


def _needed_by(
    saved: Saved, everything: Mapping[tuple[str, str], Saved]
) -> Iterator[tuple[str, str]]:
    """A checkpoint, and its ancestors as far as a snapshot of each of its delta channels."""
    unseeded = set(saved["metadata"].get(_DELTAS) or ())
    while True:
        yield saved["ns"], saved["id"]
        unseeded -= saved["channels"].keys()
        if not unseeded or (saved["ns"], saved["parent"]) not in everything:
            return
        saved = everything[saved["ns"], saved["parent"]]
