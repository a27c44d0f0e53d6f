"""SemanticCache: the block itself."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal, Self, TypeAlias, TypeVar, cast, get_args

from crux import CruxStore, InvalidInput, UsageError
from crux.blocks import checks
from crux.blocks.block import Block
from crux.blocks.cache import entries, invalidation, lookup, prompting
from crux.blocks.cache.computing import Job, as_json
from crux.blocks.cache.decorator import decorate
from crux.blocks.cache.lookup import Match, Verifier
from crux.blocks.cache.results import CacheEntry, CacheHit, CacheStats
from crux.blocks.cache.scopes import Params, Question, Scope, Version
from crux.blocks.cache.tally import Tally
from crux.blocks.context import Focus, Section
from crux.blocks.listings import Listing
from crux.blocks.tools import Tool
from crux.embedding.choice import EmbedderSpec
from crux.errors import shown
from crux.twins import threaded
from crux.writes import Ttl, seconds

F = TypeVar("F", bound=Callable[..., Any])

Mode: TypeAlias = Literal["read-write", "read-only", "write-only", "off"]


class SemanticCache(Block[CacheStats]):
    """Answers, found by the same prompt or by a rewording of it.

    An entry answers only the `user`, `model`, `system` prompt, `params` and `version` that it was
    put under. Name them here or in each call. Only a `shared` cache can do without a user.
    """

    kind = "cache"

    def __init__(
        self,
        store: CruxStore,
        *,
        ttl: Ttl | None = 3600,
        shared: bool = False,
        user: str | None = None,
        model: str | None = None,
        system: str | None = None,
        params: Params | None = None,
        version: Version | None = None,
        mode: Mode = "read-write",
        max_entries: int | None = 100_000,
        guard: bool = True,
        threshold: float | None = None,
        verify: Verifier | None = None,
        lease: float = 15,
        id: str = "default",
        embed: EmbedderSpec | None = None,
    ) -> None:
        super().__init__(store, id=id, embed=embed)
        if type(shared) is not bool or type(guard) is not bool:
            raise InvalidInput(f"shared and guard are True or False, not {shown((shared, guard))}")
        if verify is not None and not callable(verify):
            raise InvalidInput(f"verify is a function of a prompt and a hit, not {shown(verify)}")
        if threshold is None:  # behind the guard, the embedder has only to agree
            threshold = 0.8 if guard else 0.95
        self.ttl = None if ttl is None else seconds(ttl)
        self.shared, self.guard, self.verify = shared, guard, verify
        self.mode: Mode = checks.one_of(mode, "mode", get_args(Mode))
        self.max_entries = None if max_entries is None else checks.whole(max_entries, "max_entries")
        self.threshold = checks.number(threshold, "threshold", -1, 1)
        self.lease = checks.number(lease, "lease", 0.05, 86_400)
        self._scope = Scope().narrowed(user, model, system, params, version)
        self._tally = Tally()

    def get(
        self,
        prompt: str,
        *,
        user: str | None = None,
        model: str | None = None,
        system: str | None = None,
        params: Params | None = None,
        version: Version | None = None,
    ) -> CacheHit | None:
        match = self._find(self._question(prompt, user, model, system, params, version))
        self._count(match)
        return match.hit if match else None

    def put(
        self,
        prompt: str,
        answer: Any,
        *,
        user: str | None = None,
        model: str | None = None,
        system: str | None = None,
        params: Params | None = None,
        version: Version | None = None,
        ttl: Ttl | None = None,
        tags: Sequence[str] = (),
    ) -> bool:
        """Keep any JSON as the answer, in place of the prompt's last. False if the mode forbids."""
        asked = self._question(checks.text(prompt, "prompt"), user, model, system, params, version)
        entry = asked, as_json(answer), _names(tags, "tags"), self._ttl(ttl), self.max_entries
        if self._writes:
            self.store.mutate(lambda tx: entries.add(tx, *entry, asked.group))
        return self._writes

    def get_or_compute(
        self,
        prompt: str,
        compute: Callable[[], Any],
        *,
        user: str | None = None,
        model: str | None = None,
        system: str | None = None,
        params: Params | None = None,
        version: Version | None = None,
        ttl: Ttl | None = None,
        tags: Sequence[str] = (),
        timeout: float | None = None,
    ) -> Any:
        """The cached answer, or else that of `compute()`, which may be async.

        Of all who miss on one prompt at once, one computes. The others wait for it, and after
        `timeout` seconds raise TimeoutError.
        """
        asked = self._question(prompt, user, model, system, params, version)
        return Job(self, asked, compute, _names(tags, "tags"), self._ttl(ttl), timeout).run()

    async def aget_or_compute(
        self,
        prompt: str,
        compute: Callable[[], Any],
        *,
        user: str | None = None,
        model: str | None = None,
        system: str | None = None,
        params: Params | None = None,
        version: Version | None = None,
        ttl: Ttl | None = None,
        tags: Sequence[str] = (),
        timeout: float | None = None,
    ) -> Any:
        """It holds no thread while it waits, for another caller or for an async `compute`."""
        asked = self._question(prompt, user, model, system, params, version)
        return await Job(self, asked, compute, _names(tags, "tags"), self._ttl(ttl), timeout).arun()

    def cached(
        self,
        *,
        prompt: str | None = None,
        ignore: Sequence[str] = (),
        version: Version | None = None,
        ttl: Ttl | None = None,
        tags: Sequence[str] = (),
        timeout: float | None = None,
    ) -> Callable[[F], F]:
        """Decorate a function, sync or async. Its first parameter is the prompt, or the one named.

        The scope is the function and all its other arguments, `user` among them, but for `ignore`.
        """
        ignored, tags = _names(ignore, "ignore"), _names(tags, "tags")
        options = {"version": version, "ttl": self._ttl(ttl), "tags": tags, "timeout": timeout}

        def decorator(function: F) -> F:
            return cast(F, decorate(self, function, prompt, ignored, options))

        return decorator

    def invalidate(
        self,
        prompt: str,
        *,
        user: str | None = None,
        model: str | None = None,
        system: str | None = None,
        params: Params | None = None,
        version: Version | None = None,
    ) -> int:
        """Remove every entry that could answer the prompt in this scope, and count them."""
        asked = self._question(prompt, user, model, system, params, version)
        return self.store.mutate(lambda tx: invalidation.of_question(tx, asked, self.threshold))

    def invalidate_all(
        self,
        *,
        user: str | None = None,
        model: str | None = None,
        version: Version | None = None,
        tag: str | None = None,
    ) -> int:
        """Remove the entries that meet every condition given, and count them."""
        owner = self._scope.narrowed(user, model, version=version).user
        tagged = checks.optional_text(tag, "tag") and {"$contains": tag}
        conditions = {"model": model, "version": version, "tags": tagged}
        filter = {field: wanted for field, wanted in conditions.items() if wanted is not None}
        if not filter and user is None:
            raise InvalidInput("invalidate_all needs a condition; clear() removes every entry")
        return invalidation.of_all(self.store, owner, filter)

    def erase_user(self, user: str) -> int:
        """Remove a user's entries, with every trace in the store's files, and count them."""
        self._scope.narrowed(checks.text(user, "user"))
        return invalidation.of_user(self.store, user)

    def clear(self) -> int:
        """Remove every entry and the statistics; in a cache with a user, only that user's."""
        if self._scope.user:
            return invalidation.of_all(self.store, self._scope.user, {})
        size = self.stats().size  # which writes the counts that are waiting, so that they go too
        super().clear()
        return size

    def entries(
        self, *, user: str | None = None, limit: int | None = None, cursor: str | None = None
    ) -> Listing[CacheEntry]:
        """One user's entries, or the shared ones, in no useful order."""
        owner = self._question("", user).scope.user
        return self.store.query(lambda tx: entries.page(tx, owner, limit, cursor))

    def stats(self) -> CacheStats:
        with suppress(UsageError):  # inside a transaction, which has its snapshot already
            self.store.flush()
        found, overdue = self.store.query(entries.stats)
        if overdue:
            self.store.defer(entries.reap)
        return found

    def within(self, tx: CruxStore) -> Self:
        joined = super().within(tx)
        joined._tally = Tally()  # its lookups count only if the transaction commits
        return joined

    def view(self) -> CacheStats:
        return self.stats()

    def sections(self, focus: Focus) -> list[Section]:
        match = self._find(self._question(focus.query)) if focus.query else None
        return [prompting.section(self.name, match.hit)] if match else []

    def all_tools(self) -> list[Tool]:
        self._question("")  # a model must not be the one to say who the user is
        return prompting.tools(self)

    aget = threaded(get)
    aput = threaded(put)
    ainvalidate = threaded(invalidate)
    ainvalidate_all = threaded(invalidate_all)
    aerase_user = threaded(erase_user)
    aentries = threaded(entries)
    astats = threaded(stats)

    @property
    def _reads(self) -> bool:
        return self.mode in ("read-write", "read-only")

    @property
    def _writes(self) -> bool:
        return self.mode in ("read-write", "write-only")

    def _question(self, prompt: str, *named: Any) -> Question:
        scope = self._scope.narrowed(*named)
        if scope.user is None and not self.shared:
            raise InvalidInput(
                "this cache keeps users apart: pass user= to the call or to SemanticCache, or "
                "make it with shared=True if anyone may be given anyone's answer"
            )
        return Question(prompt, scope, guarded=self.guard)

    def _ttl(self, ttl: Ttl | None) -> float | None:
        return self.ttl if ttl is None else seconds(ttl)

    def _find(self, question: Question) -> Match | None:
        if not self._reads or question.empty:
            return None
        match = lookup.exact(self.store, question)
        return match or lookup.similar(self.store, question, self.threshold, self.verify)

    def _count(self, match: Match | None) -> None:
        if self._reads:
            self._tally.add(self.store, match)


def _names(names: Sequence[str], what: str) -> list[str]:
    return [checks.text(name, f"each of {what}") for name in checks.listed(names, what)]
