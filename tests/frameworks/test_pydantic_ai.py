import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai import Agent, BinaryImage, DeferredToolRequests
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import ConversationConflict, InMemoryConversationStore
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    UserPromptPart,
)
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel

import crux
from crux import limits
from crux.blocks import Episodes, Facts, Memory, Spaces, Workspace
from crux.transports.frameworks.pydantic_ai import (
    CruxConversationStore,
    CruxMemory,
    CruxToolset,
    CruxWorkspace,
)
from tests.frameworks.conftest import KIM

pytestmark = pytest.mark.anyio


def scripted(*parts):
    """A model that gives these parts in turn, and keeps the requests that it was `asked`."""

    def respond(messages, info):
        model.asked.append((messages[-1], info))
        return ModelResponse([parts[len(model.asked) - 1]])

    model = FunctionModel(respond)
    model.asked = []
    return model


async def test_a_model_mends_a_call_and_hears_of_a_failure(store):
    model = scripted(
        ToolCallPart("remember_fact", {"text": "Lives in Oslo"}),
        ToolCallPart("remember_fact", '{"content": "Lives in Oslo"}'),
        *(ToolCallPart("read_file", {"path": name}) for name in "abc"),
        TextPart("Noted"),
    )
    memory = Memory(Facts(store), Workspace(store))
    assert (await Agent(model, toolsets=[CruxToolset(memory)]).run("Hi")).output == "Noted"
    offered = {tool.name: tool for tool in model.asked[0][1].function_tools}
    assert list(offered) == [tool.name for tool in memory.tools()]
    assert offered["remember_fact"].parameters_json_schema["required"] == ["content"]
    [retry], [failure] = model.asked[1][0].parts, model.asked[5][0].parts
    assert retry.content.startswith("bad arguments to remember_fact: content")
    assert failure.content == "there is no file /workspace/c"
    assert [fact.content for fact in await Facts(store).alist()] == ["Lives in Oslo"]


async def test_each_user_has_a_memory_that_recalls_and_records(store):
    def memory_of(user):
        return Memory(Facts(store.namespace(user)), Episodes(store.namespace(user)))

    model = scripted(
        ToolCallPart("remember_fact", {"content": "Has a dog called Rex"}),
        *map(TextPart, ["Noted", "Rex", "I do not know"]),
    )
    memory = CruxMemory(lambda ctx: memory_of(ctx.deps))
    agent = Agent(model, instructions="Be brief.", capabilities=[memory])
    picture = BinaryImage(b"\0", media_type="image/png")
    first = await agent.run(["My dog is Rex", picture], deps="kim")
    turns = await Episodes(store.namespace("kim")).arecent(first.conversation_id)
    assert [(t.role, t.content) for t in turns] == [
        ("user", "My dog is Rex"),
        ("assistant", "Noted"),
    ]
    await agent.run("What is my dog called?", deps="kim")
    await agent.run("What is my dog called?", deps="mei")
    told = [info.instructions for _, info in model.asked]
    assert told[0] == told[1] == told[3] == "Be brief."
    assert told[2].startswith("Be brief.") and "Has a dog called Rex" in told[2]


async def test_a_memory_can_be_only_read_and_kept_out_of_the_instructions(local):
    await Episodes(local).arecord("My dog is Rex")
    model = scripted(TextPart("Rex"))
    memory = CruxMemory(Episodes(local), tools=False, capture=False).with_authority("user")
    await Agent(model, capabilities=[memory]).run("My dog?")
    [(request, info)] = model.asked
    assert (info.function_tools, info.instructions) == ([], None)
    assert "My dog is Rex" in str(request.parts)
    assert len(await Episodes(local).alist()) == 1


async def test_a_space_is_a_memory_beside_another(local):
    space = Spaces(local, KIM)["shop"]
    await Facts(local).aadd("Refunds take a week")
    model = scripted(TextPart("Noted"), TextPart("Yes"))
    agent = Agent(model, capabilities=[CruxMemory(space), CruxMemory(Facts(local))])
    await agent.run("Refunds need two approvals")
    await agent.run("Do refunds take approvals?")
    assert "two approvals" in model.asked[1][1].instructions
    assert "take a week" in model.asked[1][1].instructions


async def test_a_turn_that_cannot_be_kept_as_it_is_does_not_fail_its_run(writer_and_reader, caplog):
    async def answer(store, prompt, text):
        agent = Agent(scripted(TextPart(text)), capabilities=[CruxMemory(Episodes(store))])
        return (await agent.run(prompt)).output

    writer, reader = writer_and_reader
    assert await answer(reader, "Hi", "Hello") == "Hello"
    assert await answer(writer, "Hi", large := "x" * limits.DOCUMENT_BYTES) == large
    assert caplog.text.count("was not captured") == 2
    assert await answer(writer, "Cut \ud83d", "Too \ud83d") == "Too \ud83d"
    kept = {turn.content for turn in await Episodes(writer).alist()}
    assert kept == {"Cut \ufffd", "Too \ufffd"}


async def test_what_is_no_memory_or_workspace_is_named(local):
    for wrong in CruxMemory(local), CruxMemory(lambda ctx: None), CruxWorkspace(local):
        with pytest.raises(crux.InvalidInput, match=r"expected a (Workspace )?block"):
            await Agent(TestModel(), capabilities=[wrong]).run("Hi")


async def test_a_streamed_run_is_recorded(local):
    model = TestModel(call_tools=[], custom_output_text="Hello there")
    agent = Agent(model, capabilities=[CruxMemory(Episodes(local))])
    async with agent.run_stream("Hi", conversation_id="c") as streamed:
        await streamed.get_output()
    assert [turn.content for turn in await Episodes(local).arecent("c")] == ["Hi", "Hello there"]


async def test_a_paused_conversation_is_loaded_as_it_was_saved(store):
    model = scripted(ToolCallPart("refund", {"order": 7}), TextPart("Refunded"))
    agent = Agent(model, output_type=[str, DeferredToolRequests])

    @agent.tool_plain(requires_approval=True)
    def refund(order: int) -> str:
        return "ok"

    prompt = ["Refund this", BinaryImage(b"\0\xff", media_type="image/png")]
    paused = await agent.run(prompt, conversation=Conversation(conversation_id="c"))
    await CruxConversationStore(store).save(paused, scope="kim")
    conversations = CruxConversationStore(store)
    assert await conversations.load("c", scope="mei") is None
    loaded = await conversations.load("c", scope="kim")
    assert loaded == paused.conversation
    approved = loaded.deferred_tool_requests.build_results(approve_all=True)
    done = await agent.run(conversation=loaded, deferred_tool_results=approved)
    await conversations.save(done)
    assert (await conversations.load("c")).messages == done.all_messages()
    await conversations.delete("c")
    assert await store.acount(deep=True, blocks=True) == 0


def prompts(*texts):
    return [ModelRequest([UserPromptPart(text)]) for text in texts]


def texts_in(conversation):
    return conversation and [message.parts[0].content for message in conversation.messages]


async def test_of_rival_saves_one_wins(open_store):
    conversations = CruxConversationStore(open_store())
    await conversations.save(Conversation(conversation_id="c"))
    rivals = [await conversations.load("c") for _ in range(6)]
    for number, rival in enumerate(rivals):
        rival.messages += prompts(str(number))
    outcomes = await asyncio.gather(*map(conversations.save, rivals), return_exceptions=True)
    [won] = [n for n, got in enumerate(outcomes) if not isinstance(got, ConversationConflict)]
    assert texts_in(await conversations.load("c")) == [str(won)]
    assert await conversations.store.namespace("messages").acount() == 1


async def test_long_histories_and_large_messages_are_kept_and_live(open_store):
    conversations = CruxConversationStore(open_store())
    texts = [*map(str, range(450)), "x" * limits.DOCUMENT_BYTES]
    async with conversations.watch("c") as live:
        assert await anext(live) == []
        saved = await conversations.save(
            Conversation(conversation_id="c", messages=prompts(*texts))
        )
        assert await anext(live) == saved
    assert texts_in(await conversations.load("c", limit=2)) == texts[-2:]
    assert await conversations.read_entry(saved[3].id) == saved[3]


async def test_many_conversations_are_listed_newest_first_by_scope(writer_and_reader):
    writer, reader = map(CruxConversationStore, writer_and_reader)
    for number in range(210):
        await writer.save(Conversation(conversation_id=str(number)), scope=f"user{number % 2}")
    for conversations in reader, writer:
        found = await conversations.list_conversations(scope="user0", limit=2)
        assert [record.conversation_id for record in found] == ["208", "206"]
        assert len(await conversations.list_conversations()) == 210


ids, cuts = st.sampled_from("abc"), st.integers(0, 3)
kinds = st.sampled_from(["save", "save", "rewrite", "branch", "back", "fork", "title", "delete"])


async def play(conversations, number, kind, id, other, cut):
    loaded = await conversations.load(id)
    if kind in ("save", "rewrite") or not loaded:
        loaded = loaded or Conversation(conversation_id=id)
        if kind == "rewrite":
            kept = loaded.messages[:cut]
            loaded = Conversation(conversation_id=id, messages=kept, revision=loaded.revision)
        loaded.messages += prompts(f"{number}a", f"{number}b")
        await conversations.save(loaded, scope=None if loaded.revision else other)
    elif kind == "branch":
        await conversations.branch(id, at=cut, expected_revision=loaded.revision)
    elif kind == "back":
        for tip in (await conversations.read_record(id)).branches[:1]:
            await conversations.branch(id, from_entry=tip, expected_revision=loaded.revision)
    elif kind == "fork":
        await conversations.fork(id, at=cut, new_conversation_id=other, source_scope=None)
    elif kind == "title":
        await conversations.update(id, title=str(number), metadata={"cut": cut})
    else:
        await conversations.delete(id)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(kinds, ids, ids, cuts), min_size=8, max_size=16))
async def test_conversations_answer_as_those_in_memory(steps):
    async def story(conversations):
        told = []
        for number, step in enumerate(steps):
            try:
                await play(conversations, number, *step)
            except UserError as error:
                told.append(type(error))
            told += [texts_in(await conversations.load(id)) for id in "abc"]
        for options in {}, {"scope": "a"}, {"limit": 1}:
            for record in await conversations.read_records(**options):
                lengths = [len(await conversations.read_history(tip)) for tip in record.branches]
                told.append((record.conversation_id, record.title, record.metadata, lengths))
        return told

    with crux.open(":memory:") as store:
        ours = CruxConversationStore(store)
        assert await story(ours) == await story(InMemoryConversationStore())
        for id in "abc":
            await ours.delete(id)
        assert store.count(deep=True, blocks=True) == 0
