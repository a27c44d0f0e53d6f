"""What each adapter adds to the Crux call that it wraps, beside the framework's own SQLite part."""

import asyncio
import itertools
import json
from collections.abc import Awaitable, Callable
from contextlib import closing
from functools import partial
from typing import Any, TypedDict

from agents import SQLiteSession
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from pydantic_ai import workspaces
from pydantic_ai.conversation import Conversation
from pydantic_ai.messages import ModelRequest, UserPromptPart

import crux
from benchmarks import corpus
from benchmarks.figures import Line, duration
from benchmarks.run import Run, Side, Table, Trial, expect
from benchmarks.timing import awaited, for_count, in_turn
from crux.blocks import Facts, Workspace
from crux.transports.frameworks.langgraph import CruxSaver
from crux.transports.frameworks.openai_agents import CruxSession, function_tools
from crux.transports.frameworks.pydantic_ai import (
    CruxConversationStore,
    CruxToolset,
    CruxWorkspaceBackend,
)
from crux.transports.frameworks.sdks import AnthropicTools, OpenAIChatTools

ADAPTER, NATIVE, OWN = "adapter", "native", "its own SQLite"
CALLS = 50
TEXT = corpus.document(0)["text"]

Check = Callable[[Any], object]


def _store(run: Run) -> crux.CruxStore:
    return run.enter(closing(crux.open(run.folder() / "store.db")))


def _calls(call: Callable[[], Any], check: Check = lambda _: True, runner: Any = None) -> Trial:
    calls = awaited(runner, lambda _: call()) if runner else in_turn(lambda _: call())
    return for_count(CALLS, calls, itertools.count(), lambda _, got: expect(bool(check(got)), True))


def _line(run: Run, work: str, **sides: Side) -> Line:
    names = {"adapter": ADAPTER, "native": NATIVE, "own": OWN}
    return duration(work, run.compare({names[name]: side for name, side in sides.items()}))


class _State(TypedDict):
    steps: int
    brief: str


def checkpointer(run: Run) -> list[Line]:
    """A checkpoint with one channel of 400 bytes, and a graph's run of two nodes.

    Each run changes a number, beside an unchanged text. Native is `set` and `get` of the channel.
    """
    config: Any = {"configurable": {"thread_id": "1", "checkpoint_ns": ""}}
    value, store = corpus.document(0), _store(run)

    def put(saver: Any) -> object:
        state = {"channel_values": {"state": value}, "channel_versions": {"state": 1}}
        return saver.put(config, empty_checkpoint() | state, {"step": 1}, {"state": 1})

    def get(saver: Any) -> Trial:
        put(saver)
        wanted = {"state": value}
        return _calls(lambda: saver.get_tuple(config), lambda t: t[1]["channel_values"] == wanted)

    def runs(size: int, saver: Any) -> Trial:
        builder = StateGraph(_State)
        builder.add_sequence([(name, lambda state: {"steps": state["steps"] + 1}) for name in "ab"])
        graph = builder.add_edge(START, "a").compile(checkpointer=saver)
        graph.invoke({"steps": 0, "brief": TEXT * (size // len(TEXT))}, config)
        return _calls(lambda: graph.invoke({"steps": 0}, config), lambda state: state["steps"] == 2)

    def line(work: str, trial: Callable[[Any], Trial], **native: Side) -> Line:
        def own() -> Trial:
            return trial(run.enter(SqliteSaver.from_conn_string(str(run.folder() / "store.db"))))

        return _line(run, work, adapter=lambda: trial(CruxSaver(_store(run))), **native, own=own)

    keys = map(corpus.key, itertools.count())
    store.set("k", value)
    return [
        line(
            "checkpointer: put",
            lambda saver: _calls(partial(put, saver)),
            native=lambda: _calls(lambda: store.set(next(keys), value)),
        ),
        line("checkpointer: latest", get, native=lambda: _calls(lambda: store.get("k"), bool)),
        line("checkpointer: a run, 1 KB of state", partial(runs, 1_000)),
        line("checkpointer: a run, 100 KB of state", partial(runs, 100_000)),
    ]


def histories(run: Run) -> list[Line]:
    """Add two messages of 200 characters to a history, and read one of 100.

    Native is `aset_many` and `alist` of the same texts.
    """
    runner, item = run.enter(asyncio.Runner()), {"role": "user", "content": TEXT}
    Add = Callable[[], Awaitable[object]]
    Read = Callable[[], Awaitable[list[Any]]]

    def native() -> tuple[Add, Read]:
        store, keys = _store(run), map(corpus.key, itertools.count())

        async def read() -> list[Any]:
            return (await store.alist()).docs

        return lambda: store.aset_many({next(keys): item, next(keys): item}), read

    def session(own: bool = False) -> tuple[Add, Read]:
        made: Any = (
            SQLiteSession("s", run.folder() / "s.db") if own else CruxSession("s", _store(run))
        )
        run.defer(made.close)
        return lambda: made.add_items([item, item]), made.get_items

    def conversation() -> tuple[Add, Read]:
        conversations, held = CruxConversationStore(_store(run)), Conversation(conversation_id="c")

        async def add() -> None:
            held.messages += [ModelRequest([UserPromptPart(TEXT)]) for _ in range(2)]
            await conversations.save(held)

        async def read() -> list[Any]:
            return loaded.messages if (loaded := await conversations.load("c")) else []

        return add, read

    def adding(history: Callable[[], tuple[Add, Read]]) -> Trial:
        return _calls(history()[0], runner=runner)

    def reading(history: Callable[[], tuple[Add, Read]]) -> Trial:
        add, read = history()
        awaited(runner, lambda _: add())(list(range(50)))
        return _calls(read, lambda items: len(items) == 100, runner)

    kinds = {
        "session": {"adapter": session, "native": native, "own": partial(session, own=True)},
        "conversation": {"adapter": conversation, "native": native},
    }
    return [
        _line(run, f"{kind}: {work}", **{s: partial(trial, make) for s, make in sides.items()})
        for kind, sides in kinds.items()
        for work, trial in (("add a turn", adding), ("read 100", reading))
    ]


def tool_calls(run: Run) -> list[Line]:
    """One call of `recall_facts` among 100 facts, without the model. Native is `Facts.recall`."""
    facts, runner, asked = Facts(_store(run)), run.enter(asyncio.Runner()), {"query": "item7"}
    for number in range(100):
        facts.add(f"Owns item{number}")
    name, encoded = "recall_facts", json.dumps(asked)
    chat = {"tool_calls": [{"id": "c", "function": {"name": name, "arguments": encoded}}]}
    message = {"content": [{"type": "tool_use", "id": "c", "name": name, "input": asked}]}
    [agents] = [tool for tool in function_tools(facts) if tool.name == name]

    def line(work: str, call: Callable[[], Any], waits: bool = False) -> Line:
        def side(call: Callable[[], Any]) -> Side:
            return lambda: _calls(call, lambda got: "Owns item7" in str(got), waits and runner)

        recall = partial(facts.arecall if waits else facts.recall, "item7")
        return _line(run, f"tool call: {work}", adapter=side(call), native=side(recall))

    return [
        line("OpenAI", partial(OpenAIChatTools(facts).answer, chat)),
        line("Anthropic", partial(AnthropicTools(facts).answer, message)),
        line("Agents SDK", partial(agents.on_invoke_tool, None, encoded), waits=True),
        line("Pydantic AI", partial(CruxToolset(facts).tools[name].function, **asked), waits=True),
    ]


def workspace_backend(run: Run) -> list[Line]:
    """A file of 200 characters through Pydantic AI's `Workspace`. Native is the block's twin."""
    files, runner, numbers = Workspace(_store(run)), run.enter(asyncio.Runner()), itertools.count()
    theirs = workspaces.Workspace(CruxWorkspaceBackend(files))
    files.write("a/plan", TEXT)

    def writing(write: Any) -> Side:
        return lambda: _calls(lambda: write(f"a/{next(numbers)}", TEXT), runner=runner)

    def reading(read: Any) -> Side:
        return lambda: _calls(lambda: read("a/plan"), TEXT.__eq__, runner)

    return [
        _line(run, "file: write", adapter=writing(theirs.write_text), native=writing(files.awrite)),
        _line(
            run, "file: read", adapter=reading(theirs.read_text), native=reading(files.aread_text)
        ),
    ]


ROWS = [checkpointer, histories, tool_calls, workspace_backend]
TABLE = Table("frameworks", "The adapters' overhead", ROWS, grid=True)
