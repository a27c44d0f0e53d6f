"""Pydantic AI's `ConversationStore`, in three namespaces of a block. `<…>` is a digest.

    records    <conversation>            a conversation's record
    messages   <conversation>/depth/id   an entry, under the conversation that added it
    links      id                        an entry's key and parent, and how many hold it

An entry is held by its children, and by the records whose head or branch it is. So forks share
messages, and a message is deleted with the last conversation that reaches it. A conversation's own
entries lie in order, so that a history is read by the page and not link by link.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationDetails,
    ConversationEntry,
    ConversationRecord,
    ConversationStore,
)
from pydantic_ai.messages import ModelMessagesTypeAdapter

from crux import CruxStore, Delete, Doc, PermissionDenied, Set, Watch
from crux.blocks.ids import digest
from crux.transports.frameworks import spill
from crux.transports.frameworks.arguments import checked_store
from crux.twins import in_thread

_RECORD = TypeAdapter(ConversationRecord)
_PAGE = 200


class CruxConversationStore(ConversationStore):
    """A save is one transaction. `delete` takes the messages that no fork shares with it."""

    def __init__(self, store: CruxStore) -> None:
        self.store = checked_store(store).block("conversations")
        self._indexed = False

    def watch(self, conversation_id: str) -> Watch[list[ConversationEntry]]:
        """Keep a conversation's history current, whichever process saves it."""

        def read(tx: CruxStore) -> list[ConversationEntry]:
            record = _Ledger(tx).record(conversation_id)
            return _Ledger(tx).history(record.head_id if record else None, None)

        return self.store.watch(read)

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        return await in_thread(_Ledger(self.store).record, conversation_id)

    async def read_records(
        self, *, scope: str | None = None, limit: int | None = None
    ) -> Sequence[ConversationRecord]:
        records = _Ledger(self.store).records
        if not self._indexed and await records.acount() > _PAGE:
            self._indexed = True
            with suppress(PermissionDenied):  # a reader gets the same, more slowly
                for fields in ("updated",), ("scope", "updated"):
                    await records.aindex(*fields)
        return await self.store.aquery(lambda tx: _Ledger(tx).newest(scope, limit))

    async def read_history(
        self, head_id: str | None, *, limit: int | None = None
    ) -> list[ConversationEntry]:
        return await self.store.aquery(lambda tx: _Ledger(tx).history(head_id, limit))

    async def read_entry(self, entry_id: str) -> ConversationEntry:
        return (await self.read_history(entry_id, limit=1))[0]

    async def write_record(
        self,
        record: ConversationRecord,
        *,
        new_entries: Sequence[ConversationEntry] = (),
        expected_revision: str | None,
    ) -> None:
        def write(tx: CruxStore) -> None:
            ledger = _Ledger(tx)
            old = ledger.expect(record.conversation_id, expected_revision)
            ledger.relink(record.conversation_id, new_entries, _tips(record), _tips(old))
            ledger.put(replace(record, title=old.title, metadata=old.metadata) if old else record)

        await self.store.amutate(write)

    async def write_details(
        self,
        conversation_id: str,
        details: ConversationDetails,
        *,
        expected_revision: str,
        expected: ConversationDetails | None = None,
    ) -> ConversationRecord:
        def write(tx: CruxStore) -> ConversationRecord:
            old = _Ledger(tx).expect(conversation_id, expected_revision)
            if not old or any(getattr(old, name) != was for name, was in (expected or {}).items()):
                raise ConversationConflict(conversation_id)
            _Ledger(tx).put(new := replace(old, **details))
            return new

        return await self.store.amutate(write)

    async def delete_record(self, conversation_id: str, *, expected_revision: str) -> None:
        def delete(tx: CruxStore) -> None:
            ledger = _Ledger(tx)
            old = ledger.expect(conversation_id, expected_revision)
            ledger.relink(conversation_id, (), [], _tips(old))
            ledger.records.delete(digest(conversation_id))

        await self.store.amutate(delete)


class _Ledger:
    def __init__(self, store: CruxStore) -> None:
        self.records, self._messages, self._links = map(
            store.namespace, ("records", "messages", "links")
        )

    def record(self, conversation_id: str) -> ConversationRecord | None:
        doc = self.records.get(digest(conversation_id))
        return self._record_in(doc) if doc else None

    def expect(self, conversation_id: str, revision: str | None) -> ConversationRecord | None:
        record = self.record(conversation_id)
        if (record.revision if record else None) != revision:
            raise ConversationConflict(conversation_id)
        return record

    def put(self, record: ConversationRecord) -> None:
        value = {
            "scope": digest(record.scope),
            "updated": round(record.updated_at.timestamp() * 1e6),
            "record": _RECORD.dump_python(record, mode="json"),
        }
        self.records.write([spill.write_of(self.records, digest(record.conversation_id), value)])

    def newest(self, scope: str | None, limit: int | None) -> list[ConversationRecord]:
        filter = None if scope is None else {"scope": digest(scope)}
        docs = self.records.scan(filter=filter, order_by="-updated", page_size=_page(limit))
        return list(map(self._record_in, islice(docs, limit)))

    def history(self, head_id: str | None, limit: int | None) -> list[ConversationEntry]:
        if head_id is None:
            return []
        if (link := self._links.get(head_id)) is None:
            raise KeyError(head_id)
        stored = list(islice(self._back_from(link.value["key"], _page(limit)), limit))[::-1]
        messages = ModelMessagesTypeAdapter.validate_python([each["message"] for each in stored])
        return [
            ConversationEntry(id=each["id"], parent_id=each["parent_id"], message=message)
            for each, message in zip(stored, messages, strict=True)
        ]

    def relink(
        self, owner: str, entries: Sequence[ConversationEntry], held: list[str], freed: list[str]
    ) -> None:
        """Add entries, move a record's holds, and delete whatever is then held by nothing."""
        links: dict[str, Any] = {}
        writes: list[Set | Delete] = []

        def link(id: str) -> Any:
            if id not in links:
                if (doc := self._links.get(id)) is None:  # a fork's source was deleted meanwhile
                    raise ConversationConflict(owner)
                links[id] = doc.value
            return links[id]

        messages = ModelMessagesTypeAdapter.dump_python([e.message for e in entries], mode="json")
        for entry, message in zip(entries, messages, strict=True):
            before = link(entry.parent_id)["key"] if entry.parent_id else None
            depth = int(before.split("/")[1]) + 1 if before else 0
            key = f"{digest(owner)}/{depth:09}/{entry.id}"
            links[entry.id] = {"key": key, "parent": entry.parent_id, "holds": 0}
            value = {"id": entry.id, "parent_id": entry.parent_id, "before": before}
            writes.append(spill.write_of(self._messages, key, {**value, "message": message}))
        changes = Counter([*held, *(entry.parent_id for entry in entries if entry.parent_id)])
        changes.subtract(freed)
        for id, change in changes.items():
            link(id)["holds"] += change
        loose = [id for id in changes if not links[id]["holds"]]
        while loose:
            gone = links[loose.pop()]
            writes.append(Delete(gone["key"]))
            if parent := gone["parent"]:
                link(parent)["holds"] -= 1
                loose += [] if links[parent]["holds"] else [parent]
        self._messages.write(writes)
        self._links.write([Set(id, it) if it["holds"] else Delete(id) for id, it in links.items()])

    def _back_from(self, key: str | None, page_size: int) -> Iterator[Any]:
        """An entry and its ancestors. Each conversation's other branches are passed over."""
        while key:
            owner, wanted = key.partition("/")[0], key
            for doc in self._messages.scan(owner, order_by="-$key", page_size=page_size):
                if doc.key == key:
                    yield (stored := spill.value_in(self._messages, doc))
                    if not (key := stored["before"]) or not key.startswith(owner):
                        break
            if key == wanted:
                raise KeyError(key)

    def _record_in(self, doc: Doc) -> ConversationRecord:
        return _RECORD.validate_python(spill.value_in(self.records, doc)["record"])


def _tips(record: ConversationRecord | None) -> list[str]:
    return list(filter(None, [record.head_id, *record.branches])) if record else []


def _page(limit: int | None) -> int:
    return _PAGE if limit is None else min(max(limit, 20), _PAGE)
