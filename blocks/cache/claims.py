"""The right to compute an answer. It is a document, so it holds across processes.

It lapses unless it is renewed, and a result is kept only while its claim stands.
"""

import threading
from collections.abc import Callable
from contextlib import suppress

from crux import CruxError, CruxStore, Doc, UsageError, Watch
from crux.blocks.cache import entries
from crux.blocks.cache.scopes import Question
from crux.blocks.ids import new_id


class Claim:
    def __init__(
        self, store: CruxStore, question: Question, tags: list[str], lease: float, *, alone: bool
    ) -> None:
        """Unless it is to be `alone`, it keeps no other out, and only hears of invalidation."""
        self.lease = lease
        self._store = store
        self._home = entries.of_user(store, question.scope.user)
        self._token = new_id()
        self._key = entries.CLAIM + question.id + ("" if alone else f"/{self._token}")
        self._value = entries.labels(question, tags)
        self._value |= {"group": question.group, "token": self._token}
        # A cancelled task lets go while its thread may still be taking.
        self._lock = threading.Lock()
        self._held = False
        self._over = False

    def take(self) -> bool:
        try:
            self.watch().close()
        except UsageError as error:
            if type(error) is not UsageError:
                raise
            raise UsageError(
                "get_or_compute cannot be in a transaction, which may run again; use get and put"
            ) from None
        with self._lock:
            if not self._over:
                self._held = bool(self._home.set_if_absent(self._key, self._value, ttl=self.lease))
            return self._held

    def watch(self) -> Watch[bool]:
        """Whether it is free."""
        return self._home.watch(lambda tx: tx.get(self._key) is None)

    def renew(self) -> None:
        with suppress(CruxError):  # there are two more tries before it lapses
            if doc := self._own(self._home.get(self._key)):
                self._home.touch(self._key, self.lease, if_version=doc.version)

    async def arenew(self) -> None:
        """With no thread, so that a busy pool cannot make it lapse."""
        with suppress(CruxError):
            if doc := self._own(await self._home.aget(self._key)):
                await self._home.atouch(self._key, self.lease, if_version=doc.version)

    def end(self, last: Callable[[CruxStore], object] | None = None) -> None:
        """Let go, and if it still stood, run `last` in the same transaction."""

        def end(tx: CruxStore) -> None:
            home = self._home.within(tx)
            if self._own(home.get(self._key)):
                home.delete(self._key)
                if last:
                    last(tx)

        with self._lock:
            self._over, held = True, self._held
        if held:
            self._store.mutate(end)
            self._held = False

    def _own(self, doc: Doc | None) -> Doc | None:
        return doc if doc and doc.value["token"] == self._token else None
