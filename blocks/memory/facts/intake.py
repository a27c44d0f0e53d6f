"""The way in for a model's drafts: hooks, then revision, then the ledger or the review queue."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crux import CruxStore, Doc, InvalidInput, NotFound
from crux.blocks.ids import new_id
from crux.blocks.memory.facts import wording
from crux.blocks.memory.facts.ledger import Ledger, fact_in
from crux.blocks.memory.facts.records import Action, Draft, Fact, Outcome, Proposal
from crux.errors import shown

PROPOSALS = "proposals"


class Hooks(Struct, frozen=True):
    redact: Callable[[str], str] | None
    validate: Callable[[Draft], object] | None

    def screen(self, draft: Draft) -> Draft | Outcome:
        """The draft as it may be stored, or else its rejection."""
        if redact := self.redact:
            texts = {n: getattr(draft, n) for n in ("content", "type", "subject", "predicate")}
            draft = replace(draft, **{n: redact(t) or None for n, t in texts.items() if t})
        try:
            draft = draft.checked()
            if self.validate and self.validate(draft) is False:
                raise InvalidInput("the validate hook refused it")
        except (InvalidInput, ValueError) as error:
            return Outcome("rejected", draft.content or "", reason=str(error))
        return draft


def may_replace(draft: Draft, fact: Fact) -> bool:
    """Whatever a model says, a draft retires only a fact of the same subject and matter."""
    ours, theirs = draft.about, fact.about
    if ours["subject"] != theirs["subject"] and None not in (ours["subject"], theirs["subject"]):
        return False
    return wording.share_a_matter(draft.content, fact.content, draft.subject or fact.subject)


def apply(
    ledger: Ledger, proposal: Proposal, ttl: float | None, at: datetime | None = None
) -> Outcome:
    """If its target has changed since it was judged, the draft is merely added."""
    draft = proposal.edited({})
    target = ledger.facts.get(proposal.target) if proposal.target else None
    if target and fact_in(target).key != proposal.target_key:
        target = None
    if target and proposal.action == "update":
        old = fact_in(target)
        revised = old.edited({"content": draft.content, "source": draft.source or old.source})
        if not ledger.duplicate_of(revised):
            return Outcome("updated", draft.content, fact_in(ledger.revise(target, revised)), [old])
    return ledger.add(draft, ttl, at, retiring=target if proposal.action == "supersede" else None)


def proposal_for(draft: Draft, action: Action, target: Fact | None, now: datetime) -> Proposal:
    """A draft has one id however often it is proposed."""
    topic, _, words = draft.key.partition("/")
    return Proposal(
        *msgspec.structs.astuple(draft),
        id=topic[:8] + words[:24],
        proposed_at=now,
        action=action,
        target=target.id if target else None,
        target_key=target.key if target else None,
    )


def queue(ledger: Ledger, proposal: Proposal, ttl: float | None) -> Outcome:
    """What it would supersede is named in it, for the reviewer to see."""
    if not proposal.target and (rivals := ledger.rivals_of(proposal)):
        rival = fact_in(rivals[0])
        proposal = proposal_for(proposal.edited({}), "supersede", rival, proposal.proposed_at)
    waiting, value = ledger.facts.namespace(PROPOSALS), msgspec.to_builtins(proposal)
    doc = waiting.get(proposal.id) or waiting.set(proposal.id, value | {"order": new_id()}, ttl=ttl)
    return Outcome("proposed", proposal.content, proposal=proposal_in(doc))


def take(tx: CruxStore, id: str) -> Doc:
    """Take a proposal out of the queue. Of two callers, one gets it."""
    doc = _waiting(tx, id)
    tx.namespace(PROPOSALS).delete(id)
    return doc


def edit(tx: CruxStore, id: str, revised: Callable[[Proposal], Draft]) -> Proposal:
    draft = revised(old := proposal_in(_waiting(tx, id)))
    fields: dict[str, Any] = msgspec.to_builtins(draft)
    if draft.topic != old.topic:  # it is about something else now
        fields |= {"action": "add", "target": None, "target_key": None}
    return proposal_in(tx.namespace(PROPOSALS).patch(id, fields))


def proposal_in(doc: Doc) -> Proposal:
    return msgspec.convert(doc.value, Proposal)


def _waiting(tx: CruxStore, id: str) -> Doc:
    if doc := tx.namespace(PROPOSALS).get(id):
        return doc
    raise NotFound(f"no proposal {shown(id)} is waiting; it may have been approved or rejected")
