"""Looking after a space: its settings, its participants, its size, its export and its end."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from crux import Conflict, CruxStore, PermissionDenied
from crux.blocks import checks
from crux.blocks.memory.decay import Decay
from crux.blocks.spaces import audiences, erasure, exports, ledger
from crux.blocks.spaces.erasure import Erasure
from crux.blocks.spaces.exports import ExportPart
from crux.blocks.spaces.layout import SIZES
from crux.blocks.spaces.notes import InSpace
from crux.blocks.spaces.operations import operation
from crux.blocks.spaces.principal import Mode
from crux.blocks.spaces.records import (
    Json,
    Label,
    Name,
    Retention,
    Seconds,
    SpaceInfo,
    SpaceKind,
    SpaceStats,
    Text,
)
from crux.blocks.spaces.visit import Held, Visit
from crux.errors import shown
from crux.twins import threaded
from crux.writes import seconds

Keep: Any = msgspec.UNSET

_REMOVED_AT_ONCE = 500


class Administration(InSpace):
    @operation("mutation", "admin", "read")
    def register(
        self,
        *,
        kind: SpaceKind | None = None,
        label: Label | None = None,
        owner: Name | None = None,
        metadata: Json | None = None,
        participants: Mapping[Name, Mode] | None = None,
        limit: Annotated[int, Meta(ge=1)] | msgspec.UnsetType | None = Keep,
        ttl: Seconds | msgspec.UnsetType | None = Keep,
        retention: Retention | None = None,
        decay: Decay | msgspec.UnsetType | None = Keep,
    ) -> SpaceInfo:
        """Make a space, or change the settings that are given. None ends a limit, TTL or decay."""
        (visit := self._visit()).check_writable(archived_too=True)
        info = visit.info if visit.record else SpaceInfo(name=self.id, created_at=visit.now)
        if kind not in (None, info.kind):
            if visit.record and _has_notes(visit):
                raise Conflict(f"{shown(self.id)} is a {info.kind} space, and already has notes")
            info = replace(info, kind=kind, decay=Decay() if kind == "index" else None)
            info = replace(info, retention="supersede") if kind == "wiki" else info
        given = {"label": label, "owner": owner, "metadata": metadata, "retention": retention}
        ending = {
            "limit": limit,
            "ttl": ttl if ttl in (None, Keep) else seconds(ttl),
            "decay": decay,
        }
        changes: Json = {name: item for name, item in given.items() if item is not None}
        changes |= {name: item for name, item in ending.items() if item is not Keep}
        if changes or kind:
            visit.check_active()  # an agent can still be shut out of an archive
        for agent in participants or ():
            checks.label(agent, "an agent")
        info = replace(info, **changes, participants={**info.participants, **(participants or {})})
        visit.save(info)
        self._caller.tenant.namespace(SIZES).delete(self.id)  # it was not kept without a limit
        visit.emit("space.changed" if visit.record else "space.created")
        return info

    @operation("query", "read")
    def info(self) -> SpaceInfo | None:
        """The space's settings, if it exists and the caller may see it."""
        return visit.info if (visit := self._visit()).record else None

    def attach(self, agent: str, mode: Mode = "write") -> SpaceInfo:
        """Let an agent "read", or "write" too. The space is then among those that it searches."""
        return self.register(participants={agent: mode})

    def detach(self, agent: str) -> SpaceInfo:
        """Shut an agent out, whatever its principal lists."""
        return self.register(participants={agent: "none"})

    @operation("mutation", "admin", "read")
    def archive(self, reason: Text) -> SpaceInfo:
        """Make the space read-only."""
        return self._set_state("archived", reason)

    @operation("mutation", "admin", "read")
    def reactivate(self) -> SpaceInfo:
        """Undo `archive`."""
        return self._set_state("active", None)

    @operation("query", "read")
    def stats(self) -> SpaceStats:
        """What the caller may see of the space, or for an operator, all of it. It reads it all."""
        visit = self._visit()
        places = [visit.at(audience) for audience in visit.reached()]
        used = [place.usage() for place in places]
        totals = (
            sum(getattr(each, name) for each in used) for name in ("documents", "bytes", "embedded")
        )
        return SpaceStats(sum(place.count() for place in places), *totals)

    @operation("query", "read")
    def contributions(self) -> dict[str, int]:
        """How many notes each agent wrote, of those that `stats` counts."""
        visit = self._visit()
        agents = (doc.value["agent"] for a in visit.reached() for doc in visit.at(a).scan())
        return dict(sorted(Counter(filter(None, agents)).items()))

    @operation("action", "write")
    def remove_contributions(self, participant: Name) -> int:
        """Delete the notes that `contributions` counts for an agent, with their history."""

        def remove_part(tx: CruxStore) -> int:
            visit, wanted = Visit(self._caller.within(tx), self.id), {"agent": participant}
            for audience in visit.reached():
                for below in (), (ledger.HISTORY,):
                    docs = (
                        visit.at(audience, *below).list(filter=wanted, limit=_REMOVED_AT_ONCE).docs
                    )
                    if docs:
                        visit.check_writable()
                        for doc in docs:
                            visit.check_change(doc.value)
                            ledger.retire(visit, Held(doc, audience), purging=True)
                        return 0 if below else len(docs)
            return -1

        total = 0
        while (count := self._caller.root.mutate(remove_part)) >= 0:
            total += count
        return total

    @operation("query", "read")
    def export_part(self, cursor: str | None = None) -> ExportPart:
        """Some of the documents that `stats` counts. Go on with its `cursor` until that is null."""
        return exports.part(self._visit(), cursor)

    def export(self, path: str | os.PathLike[str]) -> int:
        """Write those documents and their blobs to a new ZIP file, and count the documents."""
        return exports.write(self._caller, self.id, self.export_part, path)

    @operation("action", "admin")
    def delete(self, reason: Text, *, cascade: bool = False, dry_run: bool = False) -> Erasure:
        """Erase the space. Unless it is empty, that takes `cascade`."""
        return erasure.delete_space(self._caller, self.id, reason, cascade=cascade, dry_run=dry_run)

    def _set_state(self, state: Any, reason: str | None) -> SpaceInfo:
        info = replace((visit := self._visit()).info, state=state, reason=reason)
        if visit.mode != "write":
            raise PermissionDenied(f"this caller may only read the space {shown(self.id)}")
        visit.save(info)
        visit.emit("space.archived" if reason else "space.reactivated", reason=reason)
        return info

    aregister = threaded(register)
    ainfo = threaded(info)
    aattach = threaded(attach)
    adetach = threaded(detach)
    aarchive = threaded(archive)
    areactivate = threaded(reactivate)
    astats = threaded(stats)
    acontributions = threaded(contributions)
    aremove_contributions = threaded(remove_contributions)
    aexport_part = threaded(export_part)
    aexport = threaded(export)
    adelete = threaded(delete)


def _has_notes(visit: Visit) -> bool:
    return any(len(path) == audiences.DEPTH for path in visit.store.namespaces())
