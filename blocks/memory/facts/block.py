"""Facts: the part that works with a model, and what a model is shown and offered."""

from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import zip_longest
from typing import Any, Literal

from msgspec.structs import replace

from crux import CruxStore, InvalidInput, UsageError
from crux.blocks import checks
from crux.blocks.context import Focus, Item, Section
from crux.blocks.listings import Listing, listing
from crux.blocks.memory import models
from crux.blocks.memory.capture import Capture
from crux.blocks.memory.decay import Decay, time_left
from crux.blocks.memory.facts import intake, prompts, wording
from crux.blocks.memory.facts.held import HeldFacts
from crux.blocks.memory.facts.ledger import Ledger, fact_in, most_important
from crux.blocks.memory.facts.records import Action, Draft, Fact, Outcome, Proposal
from crux.blocks.tools import Few, Tool, tool
from crux.embedding.choice import EmbedderSpec
from crux.errors import shown
from crux.twins import threaded
from crux.writes import Ttl, seconds

_IN_CONTEXT = 20
_IMPORTANT = 10
_COMPARED = 5


class Facts(HeldFacts):
    """What is held true of someone or something, and what was.

    `single` says which predicates have one value, where the built-in rule is wrong. `ttl` is the
    default for new facts. The rest is for drafts that come from a `model`: each text passes
    `redact`, each draft `validate`, and with `review` they wait as proposals.
    """

    def __init__(
        self,
        store: CruxStore,
        *,
        id: str = "default",
        embed: EmbedderSpec | None = None,
        decay: Decay | None = None,
        ttl: Ttl | None = None,
        single: Mapping[str, bool] | None = None,
        model: models.Model | None = None,
        redact: Callable[[str], str] | None = None,
        validate: Callable[[Draft], object] | None = None,
        review: bool = False,
    ) -> None:
        super().__init__(store, id, embed, decay, ttl, single)
        self._model = models.checked(model)
        self._hooks = intake.Hooks(checks.hook(redact, "redact"), checks.hook(validate, "validate"))
        self._review = review

    def extract(
        self,
        turn: str,
        *,
        subject: str | None = None,
        source: str | None = None,
        at: datetime | str | None = None,
        ttl: Ttl | None = None,
    ) -> list[Outcome]:
        """Have the model find the facts in what `subject` said, and `consider` each."""
        if self._model is None:
            raise UsageError("extracting facts takes a model: Facts(store, model=...)")
        checks.text(turn, "turn")
        about = checks.optional_text(subject, "subject"), checks.optional_text(source, "source")
        life, now = self._ttl if ttl is None else seconds(ttl), self.store.now()
        said_at = None if at is None else min(checks.moment(at, "at"), now)
        # All are judged before any is stored, so that a model's failure changes nothing.
        drafts = prompts.extract(self._model, turn, *about)
        judged = [self._judge(draft, turn, said_at or now) for draft in drafts]
        topics = Counter(each.topic for each in judged if isinstance(each, Proposal))
        for number, each in enumerate(judged):
            if isinstance(each, Proposal) and topics[each.topic] > 1:  # as with two jobs
                judged[number] = replace(each, single=False)
        return self._admit(judged, life, said_at)

    def consider(self, draft: Draft) -> Outcome:
        """Put a model's draft through the hooks, revision and review, and say what became of it."""
        if not isinstance(draft, Draft):
            raise InvalidInput(f"consider takes a Draft(content, ...), not {shown(draft)}")
        return self._admit([self._judge(draft, None, self.store.now())], self._ttl, None)[0]

    def proposals(
        self, *, limit: int | None = None, cursor: str | None = None
    ) -> Listing[Proposal]:
        """The drafts that wait for review, oldest first."""

        def convert(docs: list[Any]) -> list[Proposal | None]:
            return list(map(intake.proposal_in, docs))

        waiting = self.store.namespace(intake.PROPOSALS)
        return listing(waiting, convert, limit, cursor, order_by="order")

    def edit(self, proposal: str, content: str | None = None, **changes: Any) -> Proposal:
        """Change a proposal, which goes on waiting."""
        changes |= {} if content is None else {"content": content}
        if "predicate" in changes:
            changes.setdefault("single", None)
        return self.store.mutate(
            lambda tx: intake.edit(tx, proposal, lambda old: self._settled(old.edited(changes)))
        )

    def approve(self, proposal: str, content: str | None = None, **changes: Any) -> Outcome:
        """Accept a proposal, with any changes. Raises NotFound if it was decided already."""

        def approve(tx: CruxStore) -> Outcome:
            self.within(tx).edit(proposal, content, **changes)
            ledger = self._ledger(tx, taken := intake.proposal_in(doc := intake.take(tx, proposal)))
            return intake.apply(ledger, taken, time_left(doc, ledger.now), taken.proposed_at)

        return self.store.mutate(approve)

    def reject(self, proposal: str) -> Proposal:
        return intake.proposal_in(self.store.mutate(lambda tx: intake.take(tx, proposal)))

    def take(self, capture: Capture) -> None:
        for at, turn in enumerate(capture.turns if self._model else ()):
            if turn.role == "user" and turn.content:
                source = capture.episodes[at].id if capture.episodes else None
                capture.facts += self.extract(
                    turn.content, subject=turn.speaker, source=source, at=turn.at, ttl=turn.ttl
                )

    def sections(self, focus: Focus) -> list[Section]:
        """Matches and important facts by turns, since an allergy matches few queries; then news."""
        matches = self._matches(focus.query, _IN_CONTEXT, None) if focus.query else []
        important = self._memories(most_important(self.store, _IMPORTANT))
        mixed = [fact for pair in zip_longest(matches, important) for fact in pair if fact]
        if len(mixed) < _IN_CONTEXT:
            mixed += listing(self.store, self._memories, _IN_CONTEXT, None, order_by="-$key")
        scored = {fact.id: fact for fact in (*mixed, *matches)}
        items = [Item(fact.text, fact) for fact in list(scored.values())[:_IN_CONTEXT]]
        return [Section(self.name, items, used=self._reinforce_items)]

    def all_tools(self) -> list[Tool]:
        def recall_facts(query: str, limit: Few = 10) -> list[dict[str, Any]]:
            """Search the facts that are known about the user and their work."""
            return [_brief(fact) for fact in self.recall(query, limit=limit)]

        def remember_fact(
            content: str,
            subject: str | None = None,
            predicate: str | None = None,
            type: Literal["preference", "context", "fact"] = "fact",
        ) -> dict[str, Any]:
            """Remember one lasting fact. `subject` is whom it is about, and `predicate` names the
            attribute, such as "city" or "likes". A new city replaces the old one; likes add up."""
            outcome = self.consider(Draft(content, type, subject, predicate))
            replaced = [fact.content for fact in outcome.replaced]
            told = {"id": outcome.fact and outcome.fact.id, "replaced": replaced}
            told |= {"status": outcome.status, "reason": outcome.reason}
            return {name: item for name, item in told.items() if item}

        def forget_fact(id: str) -> bool:
            """Delete a fact for good, by the id that recall_facts gave."""
            return self.delete(id)

        return [tool(recall_facts), tool(remember_fact, "write"), tool(forget_fact, "destroy")]

    def _judge(self, draft: Draft, turn: str | None, at: datetime) -> Proposal | Outcome:
        grounded = turn is None or wording.grounded(draft.content, turn, draft.subject)
        if isinstance(screened := self._hooks.screen(draft), Outcome):
            return screened
        draft = self._settled(screened)
        if not grounded:
            return Outcome("rejected", draft.content, reason="the turn does not say it")
        action: Action | Literal["ignore"] = "add"
        target = None
        if self._model and (known := self._comparable(draft, doubted=turn is not None)):
            action, target = prompts.revise(self._model, draft, known)
            if action != "supersede" and known[0].topic == draft.topic:
                draft = replace(draft, single=False)
        if action == "ignore":
            return Outcome("ignored", draft.content, target, reason="a known fact says it")
        return intake.proposal_for(draft, action, target, at)

    def _comparable(self, draft: Draft, *, doubted: bool) -> list[Fact]:
        """The facts to ask a model about: none, if keys settle it.

        An extracted predicate is `doubted`: it retires nothing unless the model is asked again.
        """
        ledger = Ledger(self.store)
        if ledger.duplicate_of(draft):
            return []
        if rivals := list(map(fact_in, ledger.rivals_of(draft))):
            return rivals if doubted else []
        near = self._matches(draft.content, 2 * _COMPARED, None)
        return [fact for fact in near if intake.may_replace(draft, fact)][:_COMPARED]

    def _admit(
        self, judged: list[Proposal | Outcome], ttl: float | None, at: datetime | None
    ) -> list[Outcome]:
        def admit(tx: CruxStore, each: Proposal | Outcome) -> Outcome:
            if isinstance(each, Outcome):
                return each
            ledger = self._ledger(tx, each)
            if self._review and not ledger.duplicate_of(each):
                return intake.queue(ledger, each, ttl)
            return intake.apply(ledger, each, ttl, at)

        return self.store.mutate(lambda tx: [admit(tx, each) for each in judged])

    aextract = threaded(extract)
    aconsider = threaded(consider)
    aproposals = threaded(proposals)
    aedit = threaded(edit)
    aapprove = threaded(approve)
    areject = threaded(reject)


def _brief(fact: Fact) -> dict[str, Any]:
    return {"id": fact.id, "fact": fact.text, "since": fact.valid_from.date()}
