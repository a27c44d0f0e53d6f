import asyncio

import pytest
from agents import Agent, Runner, SQLiteSession
from agents.memory import Session
from agents.testing import ScriptedModel, assistant_message, function_call
from hypothesis import given, settings
from hypothesis import strategies as st

import crux
from crux import limits
from crux.blocks import Facts
from crux.transports.frameworks.openai_agents import CruxSession, function_tools


def said(text):
    return {"role": "user", "content": text}


@pytest.mark.anyio
async def test_an_agent_mends_a_call_and_goes_on_in_its_session(store):
    model = ScriptedModel(
        [
            [function_call("remember_fact", {"text": "Lives in Oslo"}, call_id="c1")],
            [function_call("remember_fact", {"content": "Lives in Oslo"}, call_id="c2")],
            [assistant_message("Noted")],
            [assistant_message("Oslo")],
        ]
    )
    agent = Agent(name="assistant", model=model, tools=function_tools(Facts(store)))
    first = await Runner.run(agent, "I live in Oslo", session=CruxSession("chat", store))
    assert "bad arguments to remember_fact" in model.calls[1].input[-1]["output"]
    assert [fact.content for fact in await Facts(store).alist()] == ["Lives in Oslo"]
    streamed = Runner.run_streamed(agent, "Where?", session=CruxSession("chat", store))
    async for _ in streamed.stream_events():
        pass
    assert model.last_call.input == [*first.to_input_list(), said("Where?")]
    assert len(await CruxSession("chat", store).get_items()) == 8
    assert await CruxSession("cha", store).get_items() == []


steps = st.one_of(
    st.tuples(st.just("add_items"), st.lists(st.text(max_size=3).map(said), max_size=4)),
    st.tuples(st.just("get_items"), st.none() | st.integers(0, 5)),
    st.sampled_from([("pop_item",), ("pop_item",), ("clear_session",)]),
)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(steps, max_size=15), st.none() | st.integers(1, 3))
def test_a_session_answers_as_the_sqlite_session(steps, limit):
    async def story(session):
        told = [await getattr(session, name)(*given) for name, *given in [*steps, ["get_items"]]]
        session.close()
        return told

    options = {"session_settings": {"limit": limit}}
    with crux.open(":memory:") as store:
        assert isinstance(ours := CruxSession("s", store, **options), Session)
        assert asyncio.run(story(ours)) == asyncio.run(story(SQLiteSession("s", **options)))


@pytest.mark.anyio
async def test_rivals_lose_no_item_split_no_turn_and_pop_each_once(open_store):
    store = open_store()
    turns = [[said(f"{n}a"), said(f"{n}b")] for n in range(10)]
    await asyncio.gather(*(CruxSession("s", store).add_items(turn) for turn in turns))
    items = await CruxSession("s", store).get_items()
    assert sorted((items[n : n + 2] for n in range(0, 20, 2)), key=str) == turns
    popped = await asyncio.gather(*(CruxSession("s", store).pop_item() for _ in range(21)))
    assert sorted(popped, key=str) == sorted([*items, None], key=str)


@pytest.mark.anyio
async def test_a_session_keeps_long_histories_and_what_no_document_can(open_store):
    session = CruxSession("s", open_store())
    odd = [said("x" * limits.DOCUMENT_BYTES), said("half of \ud83d")]
    items = [*(said(str(n)) for n in range(1500)), *odd]
    await session.add_items(items)
    assert await session.get_items() == items
    assert [await session.pop_item() for _ in odd] == odd[::-1]
    with pytest.raises(crux.InvalidInput, match="not JSON"):
        await session.add_items([said("first"), said(object())])
    assert await session.get_items(1) == [said("1499")]


def test_a_session_is_live(local):
    session = CruxSession("s", local)
    with session.watch(limit=1) as live:
        assert live.next(timeout=5) == []
        asyncio.run(session.add_items([said("a"), said("b")]))
        assert live.next(timeout=5) == [said("b")]
