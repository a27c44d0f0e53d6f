"""One call of `get_or_compute`. `run` and `arun` share its steps, and differ in how they wait."""

import inspect
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any

from crux import CruxError, EmbedderFailed, InvalidInput, LimitExceeded, WrongEmbedder
from crux.blocks import checks
from crux.blocks.cache import entries, lookup
from crux.blocks.cache.claims import Claim
from crux.blocks.cache.lookup import Match
from crux.blocks.cache.scopes import Question
from crux.errors import shown
from crux.twins import finish, in_thread

if TYPE_CHECKING:
    from crux.blocks.cache.semantic_cache import SemanticCache

_around: "ContextVar[tuple[Job, ...]]" = ContextVar("crux_computing", default=())


class Job:
    def __init__(
        self,
        cache: "SemanticCache",
        question: Question,
        compute: Callable[[], Any],
        tags: list[str],
        ttl: float | None,
        timeout: float | None,
    ) -> None:
        if not callable(compute):
            raise InvalidInput(f"compute must be a function of no arguments, not {shown(compute)}")
        self._cache, self._question, self._compute = cache, question, compute
        self._tags, self._ttl = tags, ttl
        self._timeout = None if timeout is None else checks.number(timeout, "timeout")
        self._started = time.monotonic()
        self._place = cache.store.path, question.id
        self._match: Match | None = None
        self._claim: Claim | None = None
        self._over = False

    def run(self) -> Any:
        try:
            while claim := self._advance():
                with claim.watch() as free, self._waiting():
                    while not free.next(self._patience()):
                        pass
            if self._match:
                return self._match.hit.answer
            with self._computing(), _renewed(self._claim):
                result = self._compute()
                return self._keep(finish(result) if inspect.isawaitable(result) else result)
        finally:
            self._end()

    async def arun(self) -> Any:
        import asyncio

        renewing = None
        try:
            while claim := await in_thread(self._advance):
                with claim.watch() as free, self._waiting():
                    while not await free.anext(self._patience()):
                        pass
            if self._match:
                return self._match.hit.answer
            renewing = self._claim and asyncio.create_task(_arenew(self._claim))
            with self._computing():
                if inspect.iscoroutinefunction(self._compute):
                    result = self._compute()
                else:  # on the loop's own pool: slow computes must not hold up the store's twins
                    result = await asyncio.to_thread(self._compute_for_future)
                result = await result if inspect.isawaitable(result) else result
            return await in_thread(self._keep, result)
        finally:
            self._over = True
            if renewing:
                renewing.cancel()
            if self._claim:
                await in_thread(self._end)

    def _compute_for_future(self) -> Any:
        try:
            return self._compute()
        except StopIteration as error:  # a future cannot hold one, and would never finish
            raise RuntimeError("compute raised StopIteration") from error

    def _advance(self) -> Claim | None:
        """Find the answer or get leave to compute it; or else give the claim to wait for."""
        cache, question = self._cache, self._question
        if self._claim is None:
            try:
                self._match = cache._find(question)
            except (EmbedderFailed, WrongEmbedder) as error:
                _warn("a cache looked for the exact prompt only", error)
            # A compute that asks for its own answer would wait for itself.
            nested = any(job._place == self._place and not job._over for job in _around.get())
            if cache._writes and not (self._match or question.empty or nested):
                self._claim = Claim(
                    cache.store, question, self._tags, cache.lease, alone=cache._reads
                )
        else:
            self._match = lookup.exact(cache.store, question)
        if (claim := self._claim) and not (self._match or self._over):
            taken = claim.take()
            # Whoever held it may have finished since the lookup.
            self._match = lookup.exact(cache.store, question) if cache._reads else None
            if not (taken or self._match):
                return claim
        cache._count(self._match)
        return None

    def _patience(self) -> float | None:
        if self._timeout is None:
            return None
        return max(self._started + self._timeout - time.monotonic(), 0)

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise TimeoutError(
                f"another caller is still computing this answer after {self._timeout} seconds"
            ) from None

    @contextmanager
    def _computing(self) -> Iterator[None]:
        token = _around.set((*_around.get(), self))
        try:
            yield
        finally:
            _around.reset(token)

    def _keep(self, result: Any) -> Any:
        """The answer as a hit would give it. It has been paid for, so no fault here may lose it."""
        try:
            answer = as_json(result)
        except LimitExceeded as error:
            _warn("an answer was not cached", error)
            return result
        if claim := self._claim:
            cap, question = self._cache.max_entries, self._question
            add = partial(
                entries.add,
                question=question,
                answer=answer,
                tags=self._tags,
                ttl=self._ttl,
                cap=cap,
            )
            for group in dict.fromkeys([question.group, None]):  # the second needs no embedder
                try:
                    claim.end(partial(add, group=group))
                    self._claim = None
                    break
                except CruxError as error:
                    _warn(f"an answer was not cached{' for rewordings' if group else ''}", error)
        return answer

    def _end(self) -> None:
        self._over = True
        if self._claim:
            with suppress(CruxError):  # then it lapses
                self._claim.end()


def as_json(answer: object) -> Any:
    return checks.metadata({"answer": answer}, "entry")["answer"]


@contextmanager
def _renewed(claim: Claim | None) -> Iterator[None]:
    done = threading.Event()

    def renew(claim: Claim) -> None:
        while not done.wait(claim.lease / 3):
            claim.renew()

    if claim:
        threading.Thread(target=renew, args=(claim,), name="crux-cache-claim", daemon=True).start()
    try:
        yield
    finally:
        done.set()


async def _arenew(claim: Claim) -> None:
    import asyncio

    while True:
        await asyncio.sleep(claim.lease / 3)
        await claim.arenew()


def _warn(message: str, error: Exception) -> None:
    import logging

    logging.getLogger("crux").warning(message, exc_info=error)
