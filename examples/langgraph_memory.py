"""A graph waits for approval in one process, and goes on in another. One file holds all of it.

pip install ".[langgraph]"
"""

import subprocess
import sys
from typing import TypedDict
from uuid import uuid4

from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import crux
from crux.transports.frameworks.langgraph import CruxLangGraphStore, CruxSaver

MEMORIES = ("users", "kim", "memories")


class State(TypedDict):
    said: str


def remember(state: State, runtime) -> None:
    if interrupt(f"Remember {state['said']!r}?"):
        runtime.store.put(MEMORIES, "pet", {"text": state["said"]})


with crux.open("graph.db") as db:
    store = CruxLangGraphStore(db, index={"fields": ["text"]})
    builder = StateGraph(State).add_node(remember).add_edge(START, "remember")
    graph = builder.compile(store=store, checkpointer=CruxSaver(db))
    thread_id = sys.argv[1] if sys.argv[1:] else uuid4().hex
    thread = {"configurable": {"thread_id": thread_id}}
    if sys.argv[1:]:
        graph.invoke(Command(resume=True), thread)
    else:
        paused = graph.invoke({"said": "My cats sleep all day"}, thread)
        print("Paused:", paused["__interrupt__"][0].value)
        subprocess.run([sys.executable, __file__, thread_id], check=True)
        print("Recalled:", store.search(MEMORIES, query="sleeping cat")[0].value["text"])
