"""Conversations in a space: each message is a turn, a note to search, and with a model, facts."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from crux import Conflict, CruxStore, InvalidInput, LimitExceeded, PermissionDenied
from crux.blocks import checks
from crux.blocks.memory import capture
from crux.blocks.memory.capture import Capture
from crux.blocks.memory.composed import offer
from crux.blocks.memory.episodes.block import Episodes
from crux.blocks.memory.episodes.records import Episode, said_in
from crux.blocks.memory.facts.block import Facts
from crux.blocks.spaces import gate, ledger
from crux.blocks.spaces.audiences import Audience, Visibility
from crux.blocks.spaces.ledger import STORE
from crux.blocks.spaces.notes import InSpace, check_direct
from crux.blocks.spaces.operations import operation
from crux.blocks.spaces.principal import Principal
from crux.blocks.spaces.records import Json, Name, Note, Remembered, SpaceInfo, note_in
from crux.blocks.spaces.visit import Held, Visit
from crux.namespaces import Path
from crux.twins import threaded

DEFAULT = "default"

_ENDED_AT_ONCE = 500


class Sessions(InSpace):
    @operation("action", "write")
    def remember(
        self,
        messages: str | Json | Sequence[str | Json],
        *,
        conversation: Name = DEFAULT,
        visibility: Visibility | None = None,
    ) -> Remembered:
        """Store an exchange: a user's text, a chat message as OpenAI's API has them, or a list."""
        listed = [messages] if isinstance(messages, str | dict) else messages
        said = filter(None, (capture.from_message(each, conversation) for each in listed))
        records = [_attributed(each, conversation, self.principal) for each in said]
        taken = Capture(capture.turns_in(records))

        def store(tx: CruxStore) -> tuple[list[Note], Audience, SpaceInfo]:
            visit = Visit(self._caller.within(tx), self.id).for_writing()
            check_direct(visit)
            audience, ttl = visit.audience(visibility, False), visit.info.ttl
            blocks = self._blocks(visit, audience)
            taken.episodes = Episodes(blocks, ttl=ttl, budget=None).record_many(records)
            pairs = zip(taken.turns, taken.episodes, strict=True)
            notes = [ledger.write(visit, audience, _as_note(e), t.ttl or ttl) for t, e in pairs]
            return notes, audience, visit.info

        notes, audience, info = self._caller.root.mutate(store)
        # The model's work comes after the commit, since a transaction may run again. By its end
        # the turns may have been forgotten or erased, or the space archived.
        visit, model = self._visit(), self._caller.model
        turns = Episodes(visit.at(audience, STORE)).store

        def still_there(_: Path, request: Any) -> None:
            if request.mutates and not all(turns.get_many(each.id for each in taken.episodes)):
                raise Conflict("the exchange was deleted meanwhile")

        blocks = self._blocks(visit, audience).guarded(still_there)
        try:
            Episodes(blocks, model=model).summarize(conversation, if_due=True)
            if info.kind != "session":  # a fact would outlive its conversation
                offer(Facts(blocks, model=model, ttl=info.ttl), taken)
        except (Conflict, LimitExceeded, PermissionDenied) as error:
            taken.errors.append(f"the summary and the facts were left out: {error}")
        # An outcome may show a fact that was there before.
        facts = taken.facts if "read" in self.principal.permissions else []
        return Remembered(notes, facts, taken.errors)

    @operation("query", "read")
    def turns(self, conversation: Name = DEFAULT, *, limit: int = 20) -> list[Episode]:
        """The last turns of a conversation, oldest first."""
        visit = self._visit()
        blocks = (Episodes(visit.at(audience, STORE)) for audience in visit.audiences)
        found = [turn for episodes in blocks for turn in episodes.recent(conversation, limit=limit)]
        return sorted(found, key=lambda turn: turn.at)[-checks.whole(limit, "limit") :]

    @operation("mutation", "write", "read")
    def pin(self, id: Name, pinned: bool = True) -> Note:
        """A pinned note has no TTL, does not fade, and outlives its conversation."""
        visit, (doc, audience) = self._changing(id)
        check_direct(visit)
        if blocks := ledger.blocks_of_turn(visit, doc.value):
            episodes = Episodes(blocks, ttl=visit.info.ttl)
            if episodes.get(doc.value["turn"]):
                episodes.pin(doc.value["turn"], pinned)
        if doc.value.get("pinned", False) != pinned:
            touched = visit.at(audience).touch(id, None if pinned else visit.info.ttl)
            ledger.renew(visit, Held(touched or doc, audience))
        fresh = {"strength": 1, "accessed": round(visit.now.timestamp() * 1000)}
        return note_in(visit.at(audience).patch(id, {"pinned": pinned, **fresh}))

    @operation("action", "write")
    def end(self, conversation: Name = DEFAULT, *, visibility: Visibility | None = None) -> int:
        """Delete a conversation, all but its pinned turns, and count the messages that went."""

        def end_part(tx: CruxStore) -> int:
            if not (visit := Visit(self._caller.within(tx), self.id)).record:
                return 0
            visit.check_writable()
            audience = visit.audience(visibility, False)
            loose = {"conversation": conversation, "pinned": {"$ne": True}}
            docs = visit.at(audience).list(filter=loose, limit=_ENDED_AT_ONCE).docs
            for doc in docs:
                self._purge(visit, Held(doc, audience))
            if len(docs) < _ENDED_AT_ONCE:
                Episodes(visit.at(audience, STORE)).delete_conversation(conversation)
                history = visit.at(audience, ledger.HISTORY)
                for doc in list(history.scan(filter=loose)):
                    self._purge(visit, Held(doc, audience))
                visit.emit("conversation.ended", audience)
            return len(docs)

        total = count = self._caller.root.mutate(end_part)
        while count == _ENDED_AT_ONCE:
            total += (count := self._caller.root.mutate(end_part))
        return total

    def _purge(self, visit: Visit, held: Held) -> None:
        if not visit.owns(held.doc.value):
            self.principal.need("curate")
        ledger.purge(visit, held, turn=False)

    def _blocks(self, visit: Visit, audience: Audience) -> CruxStore:
        """Through the gate, which counts what is written. What it reads is not shown."""
        who = replace(self.principal, permissions=("read", "write"))
        return gate.guarded(visit.at(audience, STORE), visit.caller.root, who)

    aremember = threaded(remember)
    aturns = threaded(turns)
    apin = threaded(pin)
    aend = threaded(end)


def _attributed(record: dict[str, Any], conversation: str, who: Principal) -> dict[str, Any]:
    """A user's turn is in their own name, so that no fact is extracted in another's."""
    if not isinstance(metadata := record.get("metadata") or {}, dict):
        raise InvalidInput("a message's metadata must be an object")
    speaker = who.user if record["role"] == "user" and who.user else record["speaker"]
    # By `user`, erasure finds the turns that a whole space sees.
    return record | {
        "conversation": conversation,
        "speaker": speaker,
        "metadata": metadata | {"user": who.user},
    }


def _as_note(turn: Episode) -> dict[str, Any]:
    content = said_in(turn.content, turn.tool_calls) or "(no text)"
    about = {"type": "exchange", "title": turn.speaker or turn.role}
    return {"content": content, "conversation": turn.conversation, "turn": turn.id, **about}
