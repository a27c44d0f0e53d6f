"""Episodes: recording turns, and reading them back."""

import builtins
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from crux import CruxStore, Doc
from crux.blocks import checks
from crux.blocks.context import Focus, Item, Section
from crux.blocks.listings import Listing, listing
from crux.blocks.memory import capture
from crux.blocks.memory.capture import Capture, Turn
from crux.blocks.memory.episodes import ledger, rolling
from crux.blocks.memory.episodes.conversations import Conversations
from crux.blocks.memory.episodes.recall import Recall
from crux.blocks.memory.episodes.records import Episode, episode_in
from crux.blocks.tools import Few, Tool, tool
from crux.store import Filter
from crux.twins import threaded
from crux.writes import Ttl

_RECORDED_AT_ONCE = 10_000
_TOPIC_TURNS = 4
_MOST_IN_CONTEXT = 2000  # turns since a summary, for a block that makes none


class Episodes(Conversations):
    """What was said and done, to be recalled by what it was about, by whom and when.

    Once a conversation passes `budget` tokens, its older turns are summarised, by `model` or else
    by picking sentences; they stay searchable. `ttl` is the default for new turns.
    """

    def record(
        self,
        content: str | None,
        *,
        speaker: str | None = None,
        role: str | None = None,
        conversation: str | None = None,
        at: datetime | str | None = None,
        metadata: Mapping[str, Any] | None = None,
        tool_calls: Iterable[Any] | None = None,
        tool_call_id: str | None = None,
        importance: float = 0.0,
        ttl: Ttl | None = None,
    ) -> Episode:
        """Add a turn to the end of its conversation. `at` is when it was, if that was not now."""
        rest = at, metadata, tool_calls, tool_call_id, importance, ttl
        return self._record([capture.turn(content, speaker, role, conversation, *rest)])[0]

    def record_many(self, turns: Iterable[Mapping[str, Any]]) -> builtins.list[Episode]:
        """Each has the arguments of `record`. All are checked first; 10,000 go in a transaction."""
        return self._record(capture.turns_in(turns))

    def get(self, id: str) -> Episode | None:
        return self._memories([self.store.get(id)])[0]

    def recall(
        self,
        query: str,
        *,
        limit: int = 10,
        conversation: str | None = None,
        current: str | None = None,
        filter: Filter | None = None,
    ) -> builtins.list[Episode]:
        """The turns that best answer a query, from all conversations or from `conversation`.

        The last turns of the `current` one tell what the query is about, and are left out.
        """
        wanted = checks.both({"conversation": conversation}, filter)
        recent = [] if current is None else self.recent(current, limit=_TOPIC_TURNS)
        found = self._recall(query, limit, wanted, recent)
        self._reinforce(found)
        return found

    def recent(self, conversation: str | None = None, *, limit: int = 20) -> builtins.list[Episode]:
        """The last turns of a conversation, or of all, oldest first."""
        return self.list(conversation, newest_first=True, limit=checks.whole(limit, "limit"))[::-1]

    def list(
        self,
        conversation: str | None = None,
        *,
        filter: Filter | None = None,
        newest_first: bool = False,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Listing[Episode]:
        """A conversation in the order of recording, or all episodes by time.

        `filter` is on "at", "speaker", "role", "conversation" and "metadata".
        """
        options = {"filter": filter, "order_by": "-$key" if newest_first else None}
        if conversation is None:
            timeline = self.store.namespace(ledger.TIMELINE)
            return listing(timeline, self._on_timeline, limit, cursor, **options)
        if (record := self.store.namespace(ledger.CONVERSATIONS).get(conversation)) is None:
            return Listing()
        thread = record.value["thread"]
        return listing(self.store, self._memories, limit, cursor, prefix=thread, **options)

    def delete(self, id: str) -> bool:
        """Delete an episode, pinned or archived too. A summary that covers it is made anew."""

        def delete(tx: CruxStore) -> list[str] | None:
            if doc := tx.get(id):
                return ledger.remove(tx, [doc])
            return [] if self._forget_archived(tx, id) else None

        for conversation in (bereft := self.store.mutate(delete)) or ():
            self.summarize(conversation)
        return bereft is not None

    def take(self, capture: Capture) -> None:
        recorded = self._record(capture.turns)
        capture.episodes = capture.episodes or recorded

    def view(self) -> builtins.list[Episode]:
        return self.recent(limit=100)

    def sections(self, focus: Focus) -> builtins.list[Section]:
        sections, recent = [], []
        if talk := focus.conversation and self.conversation(focus.conversation):
            recent = self.recent(
                talk.id, limit=min(talk.turns - talk.summarized + 1, _MOST_IN_CONTEXT)
            )
            fresh = [turn for turn in recent if ledger.place_of(turn.id)[1] > talk.summarized]
            summary = [Item(talk.summary, talk)] if talk.summary else []
            sections.append(Section(f"{self.name}: earlier in this conversation", summary))
            sections.append(_transcript(f"{self.name}: this conversation", fresh))
        if focus.query:
            found = self._recall(focus.query, 10, None, recent[-_TOPIC_TURNS:])
            items = [Item(turn.text, turn, turn.id) for turn in found]
            return [Section(self.name, items, used=self._reinforce_items), *sections]
        return sections if focus.conversation else [_transcript(self.name, self.recent())]

    def all_tools(self) -> builtins.list[Tool]:
        def recall_episodes(query: str, limit: Few = 10) -> list[dict[str, str]]:
            """Search past conversations and events. Name the person or the date, if known."""
            return [{"id": e.id, "episode": e.text} for e in self.recall(query, limit=limit)]

        def record_episode(content: str) -> str:
            """Note something that happened, to be recalled later. Gives its id."""
            return self.record(content).id

        def forget_episode(id: str) -> bool:
            """Delete an episode for good, by the id that recall_episodes gave."""
            return self.delete(id)

        return [
            tool(recall_episodes),
            tool(record_episode, "write"),
            tool(forget_episode, "destroy"),
        ]

    def _record(self, turns: Sequence[Turn]) -> builtins.list[Episode]:
        docs: list[Doc] = []
        records: dict[str, dict[str, Any]] = {}
        for start in range(0, len(turns), _RECORDED_AT_ONCE):
            part = turns[start : start + _RECORDED_AT_ONCE]
            stored, touched = self.store.mutate(
                partial(ledger.record, turns=part, default_ttl=self._ttl)
            )
            docs += stored
            records |= touched
        for id, record in records.items():
            if self._budget and record["unsummarized"] > self._budget:
                rolling.roll(self.store, id, self._budget, self._model, self._decay)
        return list(map(episode_in, docs))

    def _recall(
        self, query: str, limit: int, wanted: Filter | None, recent: Sequence[Episode]
    ) -> builtins.list[Episode]:
        recall = Recall(self.store, self._search, self._strengths, limit, wanted)
        return recall.best(checks.query(query), recent)

    def _on_timeline(self, entries: builtins.list[Doc]) -> builtins.list[Episode | None]:
        return self._memories(self.store.get_many([entry.value["id"] for entry in entries]))

    arecord = threaded(record)
    arecord_many = threaded(record_many)
    aget = threaded(get)
    arecall = threaded(recall)
    arecent = threaded(recent)
    alist = threaded(list)
    adelete = threaded(delete)


def _transcript(name: str, turns: list[Episode]) -> Section:
    return Section(name, [Item(turn.text, turn, turn.id) for turn in turns[::-1]], transcript=True)
