"""Messages between agents. Each is a private note in the sender's own space and in the other's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from crux import InvalidInput, LimitExceeded, limits
from crux.blocks import checks
from crux.blocks.ids import new_id
from crux.blocks.listings import Listing
from crux.blocks.spaces import finding, ledger
from crux.blocks.spaces.directory import PARTICIPANTS
from crux.blocks.spaces.layout import SPACES
from crux.blocks.spaces.operations import Part, operation
from crux.blocks.spaces.principal import HOME, Principal
from crux.blocks.spaces.records import Envelope, Json, Limit, Name, Note, Text, note_in
from crux.blocks.spaces.visit import Visit
from crux.errors import shown
from crux.twins import threaded

_REPLIES = "replies"


class Messages(Part):
    """A message reaches its agent acting for the sender's user, in the sender's application.

    With `pool`, which takes `share`, it reaches that agent in every application.
    """

    @operation("mutation", "write")
    def send(
        self,
        to: Name,
        content: Text,
        *,
        metadata: Json | None = None,
        wants_reply: bool = False,
        pool: bool = False,
    ) -> Note:
        """Write to another agent."""
        envelope = Envelope("request" if wants_reply else "message", self._agent, [to])
        return self._post(envelope, content, metadata, self._application(pool))

    @operation("mutation", "write")
    def reply(self, id: Name, content: Text, *, metadata: Json | None = None) -> Note:
        """Answer a message in the caller's inbox. It goes to the application that asked."""
        doc = self._home().need(id).doc
        if (asked := note_in(doc).message) is None or self._agent not in asked.to:
            raise InvalidInput(f"the note {shown(id)} is no message to this agent")
        envelope = Envelope("reply", self._agent, [asked.sender], id)
        return self._post(envelope, content, metadata, doc.value.get("sent_from"))

    @operation("mutation", "write")
    def broadcast(
        self,
        content: Text,
        *,
        to: Sequence[Name] | None = None,
        metadata: Json | None = None,
        pool: bool = False,
    ) -> Note:
        """Write to these agents, or to all that are registered or have a space of their own."""
        if to is None:
            tenant = self._caller.tenant
            homes = {d.key[1:]: d.value["state"] for d in tenant.namespace(SPACES).scan(HOME)}
            known = [d.key for d in tenant.namespace(PARTICIPANTS).scan(filter={"kind": "agent"})]
            to = [agent for agent in (*known, *homes) if homes.get(agent, "active") == "active"]
        others = [agent for agent in dict.fromkeys(to) if agent != self._agent]
        if len(others) > limits.RECIPIENTS:
            raise LimitExceeded(
                f"a broadcast reaches at most {limits.RECIPIENTS:,} agents; name them"
            )
        envelope = Envelope("broadcast", self._agent, others)
        return self._post(envelope, content, metadata, self._application(pool))

    @operation("query", "read")
    def inbox(self, *, limit: Limit | None = None, cursor: str | None = None) -> Listing[Note]:
        """What has been sent to the caller, oldest first. `forget` in its own space removes one."""
        home, received = self._home(), {"message.to": {"$contains": self._agent}}
        private = [audience for audience in home.audiences if audience.visibility == "private"]
        return finding.page(home, private, received, limit, cursor)

    @operation("query", "read")
    def replies(self, id: Name) -> list[Note]:
        """The answers so far to a message that the caller sent."""
        if not (home := self._home()).record:
            return []
        entries = home.at(home.audience("private", False), _REPLIES).scan(f"{id}/")
        found = (home.find(entry.key.rpartition("/")[2]) for entry in entries)
        return [note_in(held.doc) for held in found if held]

    def request(
        self,
        to: str,
        content: str,
        *,
        metadata: Json | None = None,
        pool: bool = False,
        timeout: float | None = 60,
    ) -> Note:
        """Write to another agent, and wait for its reply. Raises TimeoutError."""
        id = self.send(to, content, metadata=metadata, wants_reply=True, pool=pool).id
        with self._live(lambda tx: self.within(tx).replies(id)) as live:
            return live.until(bool, timeout)[0]

    async def arequest(
        self,
        to: str,
        content: str,
        *,
        metadata: Json | None = None,
        pool: bool = False,
        timeout: float | None = 60,
    ) -> Note:
        id = (await self.asend(to, content, metadata=metadata, wants_reply=True, pool=pool)).id
        async with self._live(lambda tx: self.within(tx).replies(id)) as live:
            return (await live.auntil(bool, timeout))[0]

    @property
    def _agent(self) -> str:
        if self.principal.agent is None:
            raise InvalidInput("messages go between agents, and this principal has none")
        return self.principal.agent

    def _home(self) -> Visit:
        return Visit(self._caller, HOME + self._agent)

    def _application(self, pool: bool) -> str | None:
        return self._home().audience("private", pool).application

    def _post(
        self, envelope: Envelope, content: str, metadata: Json | None, application: str | None
    ) -> Note:
        who, id = self.principal, new_id()
        fields: dict[str, Any] = {"content": content, "type": "message", "metadata": metadata}
        fields |= {"message": envelope, "agent": who.agent, "sent_from": who.application}
        for agent in envelope.to:
            if checks.label(agent, "an agent") in (who.agent, "*"):
                raise InvalidInput(f"a message goes to another agent, and not to {shown(agent)}")
            other = replace(
                self._caller, principal=Principal(who.tenant, who.user, agent, application)
            )
            theirs = Visit(other, HOME + agent).for_writing()
            mailbox = theirs.audience("private", False)
            ledger.write(theirs, mailbox, fields, theirs.info.ttl, id)
            if envelope.reply_to:
                entry = f"{envelope.reply_to}/{id}"
                theirs.at(mailbox, _REPLIES).set(entry, {}, ttl=theirs.info.ttl)
        own = self._home().for_writing()
        return ledger.write(own, own.audience("private", False), fields, own.info.ttl, id)

    asend = threaded(send)
    areply = threaded(reply)
    abroadcast = threaded(broadcast)
    ainbox = threaded(inbox)
    areplies = threaded(replies)
