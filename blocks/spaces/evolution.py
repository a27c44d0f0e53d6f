"""An evolution space: a pattern enters once its improvement is proposed, validated and shipped."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from crux import Conflict, InvalidInput, NotFound
from crux.blocks.ids import new_id
from crux.blocks.spaces import ledger
from crux.blocks.spaces.audiences import Visibility
from crux.blocks.spaces.notes import InSpace
from crux.blocks.spaces.operations import operation
from crux.blocks.spaces.records import Json, Name, Note, Text
from crux.blocks.spaces.visit import Held, Visit
from crux.errors import shown
from crux.twins import threaded

IMPROVEMENTS = "improvements"

State = Literal["proposed", "validated", "rejected"]


class Improvement(Struct, frozen=True, kw_only=True):
    """`evidence` is what its validation showed. Once shipped, it is a note with the same id."""

    id: str
    content: str
    title: str | None = None
    metadata: Json = {}
    state: State = "proposed"
    evidence: str | None = None
    user: str | None = None
    agent: str | None = None
    proposed_at: datetime


class Evolution(InSpace):
    @operation("mutation", "write")
    def propose(
        self,
        content: Text,
        *,
        title: Text | None = None,
        metadata: Json | None = None,
        visibility: Visibility | None = None,
    ) -> Improvement:
        """Propose an improvement. No search or context has it until it is shipped."""
        (visit := self._visit()).check_writable()
        if not visit.record or visit.info.kind != "evolution":
            raise InvalidInput(f"{shown(self.id)} is not registered as an evolution space")
        who, audience = self.principal, visit.audience(visibility, False)
        said = {"content": content, "title": title, "metadata": metadata or {}}
        value = {
            "id": new_id(),
            "user": who.user,
            "agent": who.agent,
            "users": who.users,
            **said,
        }
        value |= {"state": "proposed", "proposed_at": visit.now.isoformat()}
        visit.enter(audience)
        visit.charge(len(msgspec.json.encode(value)))
        doc = visit.at(audience, IMPROVEMENTS).set(
            str(value["id"]), value, ttl=ledger.UNUSED_SECONDS
        )
        visit.emit("improvement.proposed", audience, note=doc.key)
        return msgspec.convert(doc.value, Improvement)

    @operation("mutation", "curate", "read")
    def validate(self, id: Name, evidence: Text, *, passed: bool = True) -> Improvement:
        """Record what trying an improvement showed. One that has not `passed` is rejected."""
        visit, (doc, audience) = self._improvement(id, "proposed")
        state, users = (
            "validated" if passed else "rejected",
            {*doc.value["users"], *self.principal.users},
        )
        changes: Json = {"state": state, "evidence": evidence, "users": sorted(users)}
        changes["edits"] = {"metadata": self.principal.users}  # where a pattern has its evidence
        visit.charge(len(evidence.encode()), 0)
        visit.emit(f"improvement.{state}", audience, note=id)
        return msgspec.convert(
            visit.at(audience, IMPROVEMENTS).patch(id, changes).value, Improvement
        )

    @operation("mutation", "curate", "read")
    def ship(self, id: Name) -> Note:
        """Make a validated improvement a pattern. It goes after 90 days without being used."""
        visit, (doc, audience) = self._improvement(id, "validated")
        visit.at(audience, IMPROVEMENTS).delete(id)
        names = "content", "title", "user", "agent", "users", "edits"
        kept = {name: doc.value[name] for name in names}
        about = {
            "type": "pattern",
            "metadata": doc.value["metadata"] | {"evidence": doc.value["evidence"]},
        }
        return ledger.write(visit, audience, kept | about, ledger.UNUSED_SECONDS, id)

    @operation("query", "read")
    def improvements(self, state: State | None = None) -> list[Improvement]:
        """Those that have not been shipped, oldest first. They go 90 days after being proposed."""
        visit, wanted = self._visit(), None if state is None else {"state": state}
        docs = [d for a in visit.audiences for d in visit.at(a, IMPROVEMENTS).scan(filter=wanted)]
        return [msgspec.convert(d.value, Improvement) for d in sorted(docs, key=lambda d: d.key)]

    def _improvement(self, id: str, state: State) -> tuple[Visit, Held]:
        visit = self._visit()
        for audience in visit.audiences:
            if doc := visit.at(audience, IMPROVEMENTS).get(id):
                visit.check_writable()
                if doc.value["state"] != state:
                    raise Conflict(f"the improvement is {doc.value['state']}, and not {state}")
                return visit, Held(doc, audience)
        raise NotFound(f"there is no improvement {shown(id)} in the space {shown(self.id)}")

    apropose = threaded(propose)
    avalidate = threaded(validate)
    aship = threaded(ship)
    aimprovements = threaded(improvements)
