"""The quick half of an import: all that was staged goes in by one commit, a batch at a time."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from crux import documents
from crux.documents import Doc, RawDoc
from crux.engine import blob_ledger, log, upkeep
from crux.engine.catalog import Catalog
from crux.engine.commit import Commit
from crux.engine.committer import Job
from crux.engine.draft import Draft
from crux.errors import Conflict, Corrupt, CruxError, InvalidInput, LimitExceeded, shown
from crux.namespaces import SYSTEM_PLANE, locate, namespace_at, start_of, starting_with
from crux.requests import AddIndex
from crux.search.cards import Model, mismatch, model_of
from crux.search.vectors import Vectors
from crux.store import CruxStore
from crux.transfer.items import SETTINGS, UNDATED, Moved, Progress, Source, engine_of, named
from crux.transfer.staging import Stage, Staged


def load(
    store: CruxStore[Any],
    source: Source,
    *,
    replace: bool,
    access_keys: bool | None,
    progress: Progress | None,
) -> Moved:
    engine, root = engine_of(store)
    engine.check_writable()
    embedder = None if source.exact else store._embedder or engine.embedder.current(required=False)
    with ExitStack() as stack:
        stage = Stage(stack, engine, root, source, embedder)
        stage.fill(access_keys)
        job = Job(lambda commit: _Load(commit, stage, replace).run(progress), alone=True)
        return engine.committer.run(job)  # type: ignore[no-any-return]


class _Load:
    def __init__(self, commit: Commit, stage: Stage, may_replace: bool) -> None:
        self._commit = commit
        self._stage = stage
        self._may_replace = may_replace
        self._moved = replace(stage.moved)
        self._before = commit.writer.head.version
        # Versions keep their order, and move only as far as it takes to pass the store's own.
        self._shift = max(0, self._before + 1 - stage.lowest)
        self._start = b""
        self._models: list[Model] = []  # those of the namespace at `_start`

    def run(self, progress: Progress | None) -> Moved:
        commit, stage, done = self._commit, self._stage, 0
        if (highest := stage.highest + self._shift) >= 2**53 - 2**32:
            raise LimitExceeded(f"the versions would reach {highest:,}, too near their limit")
        self._refuse_mixing_blocks()
        unused = not commit.writer.scan((b"", SYSTEM_PLANE), commit.now, 1)
        self._declare_indexes()
        for batch in stage.documents.batches():
            self._write(batch, highest)
            if progress:
                total = stage.moved.documents + stage.moved.access_keys
                progress("Writing", done := done + len(batch), total)
        commit.draft.version = max(commit.draft.version, highest)
        if unused:  # in another, a new embedder would be sent texts that were not meant for it
            for name, setting in stage.settings.items():
                if not commit.writer.get([SETTINGS.address(name)]):
                    commit.draft.put(SETTINGS, name, setting.value)
        if commit.draft.version > commit.writer.head.version and not commit.draft.edits:
            commit.log(bytes([log.BLANK]), [b""])  # only an entry moves the sequence on
        return self._moved

    def _refuse_mixing_blocks(self) -> None:
        """A block's records count and refer to one another, so two of them do not make one."""
        commit = self._commit
        for at, path in self._stage.blocks:
            if any(commit.writer.scan(s, commit.now, 1) for s in namespace_at(path).subtree()):
                error = Conflict(
                    f"the store already has the block {shown(path)}, and blocks are not merged; "
                    "clear it, or import into another namespace"
                )
                raise self._stage.source.fault(error, at)

    def _declare_indexes(self) -> None:
        """First, so that documents are filed as they are written."""

        def step(apply: Callable[[Commit], Any], scope: object = None) -> Any:
            result = apply(self._commit)
            self._flush()
            return result

        for at, item in self._stage.indexes:
            for index in item.indexes:
                request = AddIndex(index.fields, index.deep)
                try:
                    upkeep.change_index(step, namespace_at(item.namespace), request)
                except InvalidInput as error:
                    raise self._stage.source.fault(error, at) from None

    def _write(self, batch: list[Staged], highest: int) -> None:
        commit, draft, encode = self._commit, self._commit.draft, documents.encode
        now, edits, shift = commit.now, draft.edits, self._shift
        stored = commit.writer.get([staged.address for staged in batch])
        for new in batch:
            address, created, updated = new.address, new.created, new.updated
            if new.expires is not None and new.expires <= now:
                self._moved.documents -= 1
                self._moved.expired += 1
                continue
            try:
                old = None
                if taken := address in stored or address in edits:
                    old = self._replaced(new, None if address in edits else stored[address])
                if updated == UNDATED and not self._stage.source.exact:
                    created, updated = old.created_ms if old else now, now
                version, value = new.version + shift, Raw(new.value)
                doc = Doc(1, new.expires, new.key, version, created, updated, value, new.blobs)
                edits[address] = address, new.expires, encode(doc)
                if new.card and new.card.vectors:
                    self._check_model(address, new.card.vectors)
                if new.card or taken:
                    draft.new_cards[address] = new.card
                if new.blobs:
                    blob_ledger.check(commit.writer, now, edits, [address])
                if new.blobs or taken:
                    draft.linked.append(address)
            except CruxError as error:
                raise self._stage.source.fault(error, new.at) from None
        draft.version = max(draft.version, highest)
        self._flush()

    def _replaced(self, new: Staged, payload: bytes | None) -> RawDoc | None:
        """The live document that gives way. No payload means that it is of the same batch."""
        try:
            old = None if payload is None else documents.decode_raw(payload)
        except Corrupt:
            if self._may_replace:
                return None
            raise
        name = named(locate(new.address)[0].path, new.key)
        if old is None or old.version > self._before:
            raise InvalidInput(f"the key {name} comes twice")
        if not self._commit.draft.is_live(old):
            return None
        if not self._may_replace:
            raise Conflict(f"the store already has {name}; --replace overwrites such documents")
        self._moved.replaced += 1
        return old

    def _check_model(self, address: bytes, vectors: Vectors) -> None:
        if (start := start_of(address)) != self._start:
            shelves = self._commit.writer.shelves(starting_with(start), self._commit.now)
            held = list(filter(None, map(model_of, shelves)))
            self._start, self._models = start, [m for m in held if m.embedder] or held
        model = Model(vectors.dimension, vectors.embedder)
        if self._models and not any(map(model.fits, self._models)):
            raise mismatch(locate(address)[0].path, self._models[0], model)
        # A store's own namespace may have two, halfway through a change of embedder.
        if not self._models and not self._stage.source.exact:
            self._models = [model]

    def _flush(self) -> None:
        commit = self._commit
        declared = any(address >= SYSTEM_PLANE for address in commit.draft.edits)
        commit.flush()
        version, commit.draft = commit.draft.version, Draft(commit.writer, commit.now)
        commit.draft.version = max(version, commit.draft.version)
        if declared:  # the shared one must not learn what may yet be rolled back
            commit.catalog = Catalog()
        # They would add up. Watchers read them from the log, as they do another process's.
        del commit.logged[:-1]
