"""An optimistic transaction: it holds no lock, and commits if nothing that it read has changed."""

import random
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from crux import limits
from crux.backends import RETRIES, Lost, Reader, Snapshot
from crux.embedding import steps as embedding
from crux.engine import claims, receipts
from crux.engine.commit import Commit
from crux.engine.committer import Job
from crux.engine.draft import Draft, Plan, decoded, result_of
from crux.engine.reads import Reads
from crux.engine.readset import ReadSet
from crux.engine.receipts import Once
from crux.engine.scopes import Scope
from crux.engine.turns import Turn
from crux.errors import Corrupt, CruxError, LimitExceeded, Stale, UsageError
from crux.namespaces import Namespace
from crux.requests import Clear, Get, Request
from crux.session import Function, Transaction
from crux.writes import Batch, Write

if TYPE_CHECKING:
    from crux.engine.local import LocalStore

_LOSSES_BEFORE_CLAIM = 5
_CLAIMING = Scope([claims.CLAIMS.start])

Undo = tuple[dict[bytes, Any], dict[bytes, Any], list[bytes]]  # a dict, what it held, what is new


class LocalTransaction(Transaction):
    def __init__(self, store: "LocalStore", *, writable: bool, once: Once | None = None) -> None:
        super().__init__(store, writable=writable)
        self.once = once
        self.result: Any = True  # what the receipt will hold
        self.position = 0
        self._store = store
        self._snapshot: Snapshot | None = None
        self._released = False
        self._reads: Reads | None = None
        self._undo: list[list[Undo]] = []  # for each step
        self._started = 0.0
        self._took = 0.0  # the last attempt, until it was found stale
        self._losses = 0
        self._ticket: int | None = None
        self._turn: Turn | None = None

    @property
    def seen(self) -> ReadSet:
        return self._reads.seen if self._reads else ReadSet()

    @property
    def pinned(self) -> bool:
        return self._snapshot is not None

    def start(self, shared: tuple[Reader, int] | None = None) -> Reads:
        """Take a snapshot and a time, or use ones that the caller shares among transactions."""
        reader, now = shared or self._pin()
        self.position, self._started = reader.head.position, time.monotonic()
        self._reads = Reads(self._store, Draft(reader, now))
        return self._reads

    def answer(self, namespace: Namespace, request: Request) -> Any:
        if request.embeds:
            send = partial(self._answer, namespace)
            return embedding.run(self, namespace, request, self._store.embedder.current, send)
        return self._answer(namespace, request)

    def _answer(self, namespace: Namespace, request: Request) -> Any:
        """If its snapshot is lost, it goes on with another, as it does after `release`."""
        for _ in range(RETRIES):
            try:
                return self._step(namespace, request)
            except Lost:
                if not self.pinned:  # the snapshot is the caller's, who must start over
                    raise Stale from None
                self.release()
        return self._step(namespace, request)

    def _step(self, namespace: Namespace, request: Request) -> Any:
        reads = self._resume()
        if not request.mutates:
            return reads.answer(namespace, request)
        if isinstance(request, Clear):
            addresses = reads.live_addresses(namespace)
            self._stage(reads.draft, Plan(dict.fromkeys(addresses), linked=addresses))
            return len(addresses)
        if not isinstance(request, Write | Batch):
            raise UsageError(f"{request.name} cannot be part of a transaction")
        writes = request.writes if isinstance(request, Batch) else [request]
        addresses = [namespace.address(write.key) for write in writes]
        with suppress(Corrupt):  # plan() raises it again unless the write can do without
            reads.documents(addresses)  # a write depends on what it replaces
        outcomes, plan = reads.draft.plan(addresses, writes)
        self._stage(reads.draft, plan)
        return decoded(result_of(request, outcomes))

    def roll_back(self, steps: int) -> None:
        while self._reads and len(self._undo) > steps:
            for changed, replaced, added in self._undo.pop():
                changed.update(replaced)
                for address in added:
                    del changed[address]
            self._reads.draft.shelves.clear()

    def as_one_step(self, function: Function) -> Any:
        """Run a function whose writes a client counts as one, when it asks to roll back."""
        first = self.steps = len(self._undo)
        result = self.transact(function, writable=True)
        self._undo[first:] = [[undo for step in reversed(self._undo[first:]) for undo in step]]
        return result

    def check_once(self) -> None:
        """Raise Repeat if this transaction was committed before, so that it need not run."""
        if self.once:
            receipts.check(self._answer(receipts.RECEIPTS, Get(self.once.slot)), self.once)

    def commit(self) -> None:
        reads, ticket = self._reads or self.start(), self._ticket
        self.release()
        self._took = time.monotonic() - self._started
        if self._turn is None and self._store.turns.taken(reads.draft.edits):
            raise Stale

        def apply(commit: Commit) -> Any:
            commit.adopt(reads.draft, reads.seen, self.position, ticket)
            if ticket is not None:
                _withdraw(commit, ticket)
            return self.result

        written = reads.draft.edits if ticket is None else [*reads.draft.edits, *_CLAIMING.writes]
        job = Job(apply, once=self.once, scope=Scope(written, reads.seen))
        self.result = self._store.committer.run(job)
        self._ticket = None

    def restart(self) -> None:
        reads, self._reads, self._undo = self._reads, None, []
        self.release()
        if reads is None or not self.writable:
            return
        self._losses += 1
        turn = self._turn = self._turn or Turn()
        wanted = turn.wanted  # replaced, not added to: other threads are reading it
        turn.wanted = ReadSet(
            wanted.addresses | reads.seen.addresses, wanted.spans | reads.seen.spans
        )
        turn.patience = min(1 + 4 * self._took, limits.CLAIM_SECONDS)
        self._store.turns.wait(turn)
        if self._losses >= _LOSSES_BEFORE_CLAIM:
            self._claim(turn)
        elif self._losses > 1:  # the rival is a plain write, or in another process
            time.sleep(random.uniform(0, 0.0005 * 2**self._losses))

    def release(self) -> None:
        """Let go of the snapshot. A later read takes another, if what was read still stands."""
        snapshot, self._snapshot = self._snapshot, None
        if snapshot:
            snapshot.close()
            self._released = True

    def close(self) -> None:
        super().close()
        self.release()
        if turn := self._turn:
            self._turn = None
            self._store.turns.leave(turn)
        if (ticket := self._ticket) is not None:
            self._ticket = None
            with suppress(CruxError):  # then the claim is left to expire
                self._store.committer.submit(
                    Job(partial(_withdraw, ticket=ticket), scope=_CLAIMING)
                )

    def _pin(self) -> tuple[Reader, int]:
        self._snapshot, self._released = self._store.backend.snapshot(), False
        return self._snapshot, self._store.clock.now(self._snapshot.head.time)

    def _resume(self) -> Reads:
        if (reads := self._reads) is None:
            return self.start()
        if self._released:
            reader, now = self._pin()
            if reads.seen.outdated(reader, self.position, now):
                self.release()
                self._took = time.monotonic() - self._started
                raise Stale
            draft = reads.draft
            draft.reader, draft.now = reader, now
            draft.version = max(draft.version, reader.head.version)
            reads.catalog, self.position = self._store.catalogs.of(reader), reader.head.position
        return reads

    def _stage(self, draft: Draft, plan: Plan) -> None:
        undo = [_undoing(draft.edits, plan.edits), _undoing(draft.new_cards, plan.cards)]
        if len(draft.edits) + len(undo[0][2]) > limits.BATCH:
            raise LimitExceeded(f"a transaction writes at most {limits.BATCH:,} documents")
        draft.take(plan)
        self._undo.append(undo)

    def _claim(self, turn: Turn) -> None:
        """Store a claim, and keep it alive until those before it have gone."""
        store, renew_at = self._store, 0.0

        def file(commit: Commit) -> int:
            ticket = self._ticket or commit.draft.version + 1
            deadline = commit.now + int(turn.patience * 1000)
            commit.draft.put(claims.CLAIMS, str(ticket), claims.stored_form(turn.wanted), deadline)
            return ticket

        while self.open:
            if time.monotonic() >= renew_at:
                self._ticket = store.committer.run(Job(file, scope=_CLAIMING))
                renew_at = time.monotonic() + turn.patience / 2
                turn.deadline = time.monotonic() + turn.patience
            reader, now = self._pin()
            try:
                ahead = claims.ahead(store.catalogs.of(reader).claims(reader), self._ticket, now)
            except Lost:
                continue
            finally:
                self.release()
            if not (waiting := sum(claim.reads.overlaps(turn.wanted) for claim in ahead)):
                return
            time.sleep(min(0.001 * waiting, 0.05))


def _undoing(held: dict[bytes, Any], new: dict[bytes, Any]) -> Undo:
    return held, {a: held[a] for a in new if a in held}, [a for a in new if a not in held]


def _withdraw(commit: Commit, ticket: int) -> None:
    commit.draft.edits[claims.CLAIMS.address(str(ticket))] = None
