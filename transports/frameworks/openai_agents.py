"""A session and tools for the OpenAI Agents SDK. They need the extra `openai-agents`."""

from itertools import islice
from typing import Any

from agents import FunctionTool, SessionSettings, TResponseInputItem
from agents import Tool as AgentTool
from agents.memory import SessionABC
from agents.memory.session import await_session_mutation
from agents.memory.session_settings import coerce_session_settings, resolve_session_limit

from crux import CruxStore, Doc, Watch, limits
from crux.blocks import checks
from crux.blocks.tools import Tool
from crux.transports.frameworks import calls, spill
from crux.transports.frameworks.arguments import checked_store
from crux.twins import in_thread


class CruxSession(SessionABC):
    """A conversation's items, each a document under its number, in a block of `store`."""

    def __init__(
        self,
        session_id: str,
        store: CruxStore,
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        self.session_id = session_id
        self.session_settings = coerce_session_settings(session_settings or {})
        self.store = checked_store(store).block("session", checks.text(session_id, "session_id"))

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        limit = resolve_session_limit(limit, self.session_settings)
        most = None if limit is None else checks.whole(limit, "limit", least=0)
        return await in_thread(self.store.query, lambda tx: _items(tx, most))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """They go in together, after those of any other process that came first."""

        def append(tx: CruxStore) -> None:
            first = int(last.key) + 1 if (last := _last(tx)) else 0
            numbered = enumerate(items, first)
            tx.write([spill.write_of(tx, f"{number:012}", item) for number, item in numbered])

        if items:
            await await_session_mutation(self.store.amutate(append))

    async def pop_item(self) -> TResponseInputItem | None:
        def pop(tx: CruxStore) -> TResponseInputItem | None:
            if last := _last(tx):
                tx.delete(last.key)
            return spill.value_in(tx, last) if last else None

        return await await_session_mutation(self.store.amutate(pop))

    async def clear_session(self) -> None:
        await await_session_mutation(self.store.aclear())

    def watch(self, limit: int | None = None) -> Watch[list[TResponseInputItem]]:
        """Keep the items current, or the last `limit`, whichever process runs the agent."""
        return self.store.watch(lambda tx: _items(tx, limit))

    def close(self) -> None:
        """As `SQLiteSession` has it. The store is its opener's to close."""


def function_tools(*sources: calls.Source) -> list[AgentTool]:
    """For `Agent(tools=...)`. Takes blocks, spaces, a Memory, tools, and lists of tools."""
    return list(map(_function_tool, calls.tools_in(sources).values()))


def _function_tool(tool: Tool) -> AgentTool:
    async def invoke(context: object, arguments: str) -> str:
        return (await in_thread(calls.reply, tool, arguments)).text

    # A strict schema would make every optional argument a required one.
    return FunctionTool(tool.name, tool.description, tool.schema, invoke, strict_json_schema=False)


def _last(tx: CruxStore) -> Doc | None:
    return next(iter(tx.list(order_by="-$key", limit=1).docs), None)


def _items(tx: CruxStore, most: int | None) -> list[TResponseInputItem]:
    if most is None:
        return [spill.value_in(tx, doc) for doc in tx.scan()]
    newest = islice(tx.scan(order_by="-$key", page_size=min(most or 1, limits.PAGE)), most)
    return [spill.value_in(tx, doc) for doc in newest][::-1]
