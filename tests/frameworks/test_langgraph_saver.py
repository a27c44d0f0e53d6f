import asyncio
import math
import operator
from datetime import UTC, datetime
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import crux
from crux import limits
from crux.transports.frameworks.langgraph import CruxSaver

ONE, TWO = ({"configurable": {"thread_id": id}} for id in ("1", "2"))


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    kept: object


def extend(state, writes):
    return [*state, *(item for write in writes for item in write)]


class Deltas(TypedDict):
    log: Annotated[list, DeltaChannel(extend, snapshot_frequency=5)]


def stepping(saver, schema=State):
    builder = StateGraph(schema).add_node("step", lambda state: {"log": ["step"]})
    return builder.add_edge(START, "step").compile(checkpointer=saver)


def asking(saver):
    """Two nodes at once, of which one is a subgraph that waits for an answer."""
    inner = StateGraph(State).add_node("ask", lambda state: {"log": [interrupt("Sure?")]})
    builder = StateGraph(State).add_node("inner", inner.add_edge(START, "ask").compile())
    builder.add_node("beside", lambda state: {"log": ["beside"]})
    return builder.add_edge(START, "inner").add_edge(START, "beside").compile(checkpointer=saver)


def everything(store):
    return str([doc.value for doc in store.scan(deep=True, blocks=True)])


def test_it_passes_the_conformance_suite(store):
    @checkpointer_test("CruxSaver")
    async def fresh():
        await store.aclear()
        yield CruxSaver(store)

    results = asyncio.run(validate(fresh)).results
    assert {name: result.failures for name, result in results.items() if not result.passed} == {}
    assert len(results) == 8


def test_a_graph_pauses_resumes_and_forks_as_on_the_sqlite_saver(store):
    def story(saver):
        asking(saver).invoke({"log": ["start"], "kept": "x" * 3000}, ONE)
        paused = asking(saver).get_state(ONE, subgraphs=True)
        done = asking(saver).invoke(Command(resume="yes"), ONE)
        fork = asking(saver).update_state(paused.config, {"kept": "y" * 3000}, as_node="beside")
        history = [(s.values, s.next, s.metadata) for s in asking(saver).get_state_history(ONE)]
        steps = [(each.metadata["step"], len(each.pending_writes)) for each in saver.list(None)]
        return (
            paused.interrupts[0].value,
            done,
            asking(saver).get_state(fork).values,
            history,
            steps,
        )

    with SqliteSaver.from_conn_string(":memory:") as theirs:
        assert story(CruxSaver(store)) == story(theirs)


def test_a_thread_goes_on_after_reopening_and_is_live(path):
    builder = StateGraph(MessagesState).add_node("say", lambda _: {"messages": [("ai", "Hi")]})
    builder.add_edge(START, "say")
    with crux.open(path) as store:
        builder.compile(checkpointer=CruxSaver(store)).invoke({"messages": ["One"]}, ONE)
    with crux.open(path) as store, CruxSaver(store).watch(ONE) as live:
        assert len(live.next(timeout=5).checkpoint["channel_values"]["messages"]) == 2
        graph = builder.compile(checkpointer=CruxSaver(store))
        state = asyncio.run(graph.ainvoke({"messages": ["Two"]}, ONE))
        assert [message.text for message in state["messages"]] == ["One", "Hi", "Two", "Hi"]
        while live.next(timeout=5).checkpoint["channel_values"]["messages"] != state["messages"]:
            pass


@pytest.mark.parametrize(
    "value",
    [b"\0\xff", {1: "a"}, {"a"}, math.inf, 2**63, 1.0, datetime(2020, 1, 2, tzinfo=UTC), [b""]],
    ids=repr,
)
def test_a_channel_keeps_its_type(local, value):
    graph = stepping(CruxSaver(local))
    graph.invoke({"kept": value}, ONE)
    assert repr(graph.get_state(ONE).values["kept"]) == repr(value)


def test_a_channel_may_be_larger_than_a_document(open_store):
    saver, large = CruxSaver(open_store()), "x" * (limits.DOCUMENT_BYTES + 1)
    graph = stepping(saver)
    graph.update_state(ONE, {"kept": large}, as_node="step")
    saver.copy_thread("1", "2")
    saver.delete_thread("1")
    assert graph.get_state(TWO).values["kept"] == large


def test_an_unchanged_channel_is_stored_once_and_outlives_a_prune(local):
    saver = CruxSaver(local)
    graph = stepping(saver)
    graph.invoke({"kept": "old" * 1000}, ONE)
    graph.invoke({"kept": "new" * 1000}, ONE)
    copies = everything(local).count("new" * 1000)
    for _ in range(5):
        graph.invoke({"log": ["again"]}, ONE)
    assert everything(local).count("new" * 1000) == copies
    before = graph.get_state(ONE).values
    saver.prune(["1"])
    assert graph.get_state(ONE).values == before
    assert (everything(local).count("new" * 1000), "old" * 1000 in everything(local)) == (1, False)


def test_putting_a_checkpoint_again_leaves_its_children_as_they_were(local):
    saver = CruxSaver(local)
    stepping(saver).invoke({"kept": "old" * 1000}, ONE)
    _, parent, _ = saver.list(ONE)
    parent.checkpoint["channel_values"]["kept"] = "new" * 1000
    parent.checkpoint["channel_versions"]["kept"] = "9"
    saver.put(parent.parent_config, parent.checkpoint, parent.metadata, {"kept": "9"})
    assert saver.get(parent.config)["channel_values"]["kept"] == "new" * 1000
    assert saver.get(ONE)["channel_values"]["kept"] == "old" * 1000


def test_threads_of_another_saver_can_be_put_into_it(local):
    ours = CruxSaver(local)
    with SqliteSaver.from_conn_string(":memory:") as theirs:
        stepping(theirs).invoke({"log": ["a"], "kept": "x" * 3000}, ONE)
        for each in reversed(list(theirs.list(ONE))):
            ours.put(each.parent_config or ONE, each.checkpoint, each.metadata, {})
    assert stepping(ours).invoke({"log": ["b"]}, ONE) == {
        "log": ["a", "step", "b", "step"],
        "kept": "x" * 3000,
    }


def test_a_delta_channel_survives_a_prune_and_a_deleted_run(local):
    saver = CruxSaver(local)
    graph, log = stepping(saver, Deltas), []
    for n in range(9):
        log += [n, "step"]
        assert graph.invoke({"log": [n]}, {**ONE, "metadata": {"run_id": f"r{n}"}})["log"] == log
        saver.prune(["1"])
        assert asyncio.run(graph.aget_state(ONE)).values["log"] == log
    assert len(list(saver.list(ONE))) < 9
    for n in range(2):
        graph.invoke({"log": [n]}, {**TWO, "metadata": {"run_id": f"s{n}"}})
    with pytest.raises(crux.Conflict, match="DeltaChannel"):
        saver.delete_for_runs(["s0"])
    saver.delete_for_runs(["s1"])
    assert graph.get_state(TWO).values["log"] == [0, "step"]


def test_an_encrypting_serializer_leaves_no_state_in_the_clear(local):
    class Flip:
        def encrypt(self, data):
            return "flip", bytes(byte ^ 255 for byte in data)

        def decrypt(self, name, data):
            return self.encrypt(data)[1]

    graph = stepping(CruxSaver(local, serde=EncryptedSerializer(Flip())))
    graph.invoke({"kept": "secret"}, ONE)
    assert graph.get_state(ONE).values["kept"] == "secret"
    assert "secret" not in everything(local)
    stepping(CruxSaver(local)).invoke({"kept": "readable"}, TWO)
    assert "readable" in everything(local)


def test_a_copy_does_not_mix_two_threads(local):
    saver = CruxSaver(local)
    for config in ONE, TWO:
        stepping(saver).invoke({}, config)
    with pytest.raises(crux.Conflict, match="exists"):
        saver.copy_thread("1", "2")


def test_it_opens_as_the_sqlite_savers_do(path):
    async def again():
        async with CruxSaver.from_conn_string(str(path)) as saver:
            return await stepping(saver).ainvoke({}, ONE)

    with CruxSaver.from_conn_string(str(path)) as saver:
        stepping(saver).invoke({}, ONE)
    assert asyncio.run(again()) == {"log": ["step", "step"]}


def test_a_checkpoint_is_whole_though_its_parent_was_deleted_under_it(local):
    saver, kept = CruxSaver(local), "large" * 1000
    stepping(saver).invoke({"kept": kept}, ONE)
    parent = saver.get_tuple(ONE)
    CruxSaver(local).delete_thread("1")
    saver.put(parent.config, {**parent.checkpoint, "id": "next"}, {}, {})
    assert saver.get(ONE)["channel_values"] == {"log": ["step"], "kept": kept}
