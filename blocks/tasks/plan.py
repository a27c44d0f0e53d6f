"""A plan that keeps every version of itself.

version/<n>    a `Revision`, with n in twelve digits. The last is the current one.
"""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from crux import Conflict, CruxStore, Doc, InvalidInput, NotFound
from crux.blocks import checks
from crux.blocks.block import Block
from crux.blocks.context import STATE, Focus, Item, Section
from crux.blocks.tools import Tool, tool
from crux.errors import shown
from crux.twins import threaded


class Revision(Struct, frozen=True):
    """One version of a plan, counted from 1. `reason` is why `author` made it."""

    version: int
    goal: str
    steps: list[str]
    reason: str | None
    author: str | None
    created_at: datetime


class Plan(Block[Revision | None]):
    """A goal and its steps. `author` is named in the revisions that this handle makes."""

    kind = "plan"

    def __init__(self, store: CruxStore, *, id: str = "default", author: str | None = None) -> None:
        super().__init__(store, id=id)
        self.author = checks.optional_text(author, "author")

    def get(self, version: int | None = None) -> Revision | None:
        """The current version, or the one named."""
        if version is None:
            return _current(self.store)
        doc = self.store.get(_key(checks.whole(version, "version")))
        return _revision(doc) if doc else None

    def history(self, *, limit: int = 20, before: int | None = None) -> list[Revision]:
        """Versions, the newest first. For the next page, pass the last one's as `before`."""
        checks.whole(limit, "limit")
        end = current.version + 1 if (current := self.get()) else 1
        if before is not None:
            end = min(end, checks.whole(before, "before"))
        docs = self.store.get_many(map(_key, range(end - 1, 0, -1)[:limit]))
        return [_revision(doc) for doc in docs if doc]

    def set(
        self,
        goal: str,
        steps: Iterable[str] = (),
        *,
        reason: str | None = None,
        if_version: int | None = None,
    ) -> Revision:
        """Replace the plan. With `if_version`, only if it is at that version (0: there is none)."""
        content = checks.text(goal, "goal"), _steps(steps)
        if if_version is not None:
            checks.whole(if_version, "if_version", least=0)

        def replace(current: Revision | None) -> tuple[str, list[str]]:
            version = current.version if current else 0
            if if_version not in (None, version):
                raise Conflict(
                    f"the plan is at version {version}, not {if_version}; read it and try again"
                )
            return content

        return self._revise(replace, reason)

    def update(
        self, function: Callable[[list[str]], Iterable[str]], *, reason: str | None = None
    ) -> Revision:
        """Replace the steps with `function(steps)`, atomically. It may run more than once."""
        if checks.hook(function, "an update") is None:
            raise InvalidInput("an update must be a plain function, not None")

        def edit(current: Revision | None) -> tuple[str, list[str]]:
            if current is None:
                raise NotFound("there is no plan yet; set() makes one")
            return current.goal, _steps(function(list(current.steps)))

        return self._revise(edit, reason)

    def add_step(self, step: str, *, reason: str | None = None) -> Revision:
        return self.update(lambda steps: [*steps, step], reason=reason)

    def replace_step(self, old: str, new: str | None, *, reason: str | None = None) -> Revision:
        """Reword the first step that reads `old`, or with None remove it."""

        def edit(steps: list[str]) -> list[str]:
            if old not in steps:
                raise NotFound(f"the plan has no step {shown(old)}")
            at = steps.index(old)
            return [*steps[:at], *([] if new is None else [new]), *steps[at + 1 :]]

        return self.update(edit, reason=reason)

    def restore(self, version: int, *, reason: str | None = None) -> Revision:
        """Make an earlier version's content the newest version."""
        if (old := self.get(checks.whole(version, "version"))) is None:
            raise NotFound(f"the plan has no version {version}")
        why = f"back to version {version}" if reason is None else reason
        return self.set(old.goal, old.steps, reason=why)

    def view(self) -> Revision | None:
        return self.get()

    def sections(self, focus: Focus) -> list[Section]:
        if (plan := self.get()) is None:
            return []
        steps = [Item(f"{at}. {step}", plan) for at, step in enumerate(plan.steps, 1)]
        goal = Item(f"Goal (version {plan.version}): {plan.goal}", plan)
        return [Section(self.name, [goal, *steps], STATE)]

    def all_tools(self) -> list[Tool]:
        def read_plan(version: int | None = None) -> Revision | None:
            """Read the current plan, or an earlier version. Null means that there is none."""
            return self.get(version)

        def write_plan(
            goal: str, steps: list[str], based_on: int, reason: str | None = None
        ) -> Revision:
            """Replace the plan. based_on is the version that you read, or 0 for the first plan."""
            return self.set(goal, steps, reason=reason, if_version=based_on)

        def add_plan_step(step: str, reason: str | None = None) -> Revision:
            """Add a step to the end of the plan."""
            return self.add_step(step, reason=reason)

        def replace_plan_step(old: str, new: str | None, reason: str | None = None) -> Revision:
            """Reword the step whose exact text is old, or remove it if new is null."""
            return self.replace_step(old, new, reason=reason)

        writes = write_plan, add_plan_step, replace_plan_step
        return [tool(read_plan), *(tool(each, "write") for each in writes)]

    aget = threaded(get)
    ahistory = threaded(history)
    aset = threaded(set)
    aupdate = threaded(update)
    aadd_step = threaded(add_step)
    areplace_step = threaded(replace_step)
    arestore = threaded(restore)

    def _revise(
        self, edit: Callable[[Revision | None], tuple[str, list[str]]], reason: str | None
    ) -> Revision:
        checks.optional_text(reason, "reason")

        def revise(tx: CruxStore) -> Revision:
            goal, steps = edit(current := _current(tx))
            if current and (current.goal, current.steps) == (goal, steps):
                return current
            version = current.version + 1 if current else 1
            revision = Revision(version, goal, steps, reason, self.author, tx.now())
            tx.set(_key(version), msgspec.to_builtins(revision))
            return revision

        return self.store.mutate(revise)


def _key(version: int) -> str:
    return f"version/{version:012}"


def _revision(doc: Doc) -> Revision:
    return msgspec.convert(doc.value, Revision)


def _current(store: CruxStore) -> Revision | None:
    return next(map(_revision, store.list("version/", order_by="-$key", limit=1).docs), None)


def _steps(steps: Any) -> list[str]:
    return [checks.text(step, "a step") for step in checks.listed(steps, "steps")]
