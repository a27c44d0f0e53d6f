"""The tool loop through the real clients, against a server that answers from a script."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import anthropic
import openai
import pytest
from jsonschema import Draft202012Validator

import crux
from crux import blocks
from crux.blocks import Facts, Memory, Workspace, tool
from crux.transports.frameworks.sdks import AnthropicTools, OpenAIChatTools, OpenAIResponsesTools


@pytest.fixture
def api():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(server.script.pop(0)).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.script = [], []
        server.client = {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "none"}
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


CALLS = [
    ("remember_fact", {"content": "Lives in Oslo"}),
    ("remember_fact", {"contnet": "Has a cat"}),
    ("read_file", {"path": "absent.md"}),
    ("delete_file", {"path": "absent.md"}),
]


def through_chat(api, memory):
    calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(a)}}
        for n, (name, a) in enumerate(CALLS)
    ]
    for message in {"tool_calls": calls}, {"content": "Done"}:
        api.script.append({"choices": [{"message": {"role": "assistant", **message}}]})
    tools, messages = OpenAIChatTools(memory), [{"role": "user", "content": "Hi"}]
    with openai.OpenAI(**api.client) as client:
        while True:
            reply = client.chat.completions.create(
                model="m", messages=messages, tools=tools.schemas
            )
            if not (answers := tools.answer(reply)):
                break
            messages += [reply.choices[0].message, *answers]
    offered = {t["function"]["name"]: t["function"]["parameters"] for t in api.asked[0]["tools"]}
    return offered, {m["tool_call_id"]: m["content"] for m in api.asked[1]["messages"][2:]}


def through_responses(api, memory):
    calls = [
        {"type": "function_call", "call_id": f"c{n}", "name": name, "arguments": json.dumps(a)}
        for n, (name, a) in enumerate(CALLS)
    ]
    api.script += [{"output": [{"type": "reasoning", "summary": []}, *calls]}, {"output": []}]
    tools, items = OpenAIResponsesTools(memory), []
    with openai.OpenAI(**api.client) as client:
        while True:
            reply = client.responses.create(model="m", input=items, tools=tools.schemas)
            if not (answers := tools.answer(reply)):
                break
            items += [*reply.output, *answers]
    assert {each["strict"] for each in api.asked[0]["tools"]} == {False}
    offered = {each["name"]: each["parameters"] for each in api.asked[0]["tools"]}
    return offered, {each["call_id"]: each["output"] for each in api.asked[1]["input"][5:]}


def through_anthropic(api, memory):
    text = {"type": "text", "text": "Well"}
    calls = [
        {"type": "tool_use", "id": f"c{n}", "name": name, "input": arguments}
        for n, (name, arguments) in enumerate(CALLS)
    ]
    api.script += [{"content": [text, *calls], "stop_reason": "tool_use"}, {"content": [text]}]
    tools, messages = AnthropicTools(memory), []

    async def converse():
        async with anthropic.AsyncAnthropic(**api.client) as client:
            while True:
                asked = {"model": "m", "max_tokens": 99, "messages": messages}
                reply = await client.messages.create(**asked, tools=tools.schemas)
                if not (answers := await tools.aanswer(reply)):
                    break
                messages.extend([{"role": "assistant", "content": reply.content}, *answers])

    asyncio.run(converse())
    [_, results] = api.asked[1]["messages"]
    assert [each["is_error"] for each in results["content"]] == [False, True, True, True]
    offered = {each["name"]: each["input_schema"] for each in api.asked[0]["tools"]}
    return offered, {each["tool_use_id"]: each["content"] for each in results["content"]}


@pytest.mark.parametrize("converse", [through_chat, through_responses, through_anthropic])
def test_calls_run_and_mistakes_go_back_to_the_model(store, api, converse):
    memory = Memory(Facts(store), Workspace(store))
    offered, told = converse(api, memory)
    assert offered == {each.name: each.schema for each in memory.tools()}
    [fact] = Facts(store).list()
    assert (fact.content, json.loads(told["c0"])["id"]) == ("Lives in Oslo", fact.id)
    assert told["c1"].startswith("Error: bad arguments")
    assert "contnet" in told["c1"] and "content" in told["c1"]
    assert told["c2"] == "Error: there is no file /workspace/absent.md"
    assert told["c3"].startswith("Error: there is no tool 'delete_file'; use ")


def called(tools, name, arguments):
    message = {"tool_calls": [{"id": "c", "function": {"name": name, "arguments": arguments}}]}
    return tools.answer(message)[0]["content"]


@pytest.mark.parametrize(
    "arguments", ['{"content": "Liv', "[]", "null", '{"content": 5}', '{"content": "\ud83d"}', 5]
)
def test_arguments_that_are_no_object_are_a_mistake_too(local, arguments):
    told = called(OpenAIChatTools(Facts(local)), "remember_fact", arguments)
    assert told.encode().startswith(b"Error: ")
    assert Facts(local).list() == []


@pytest.mark.parametrize("why", ["max_tokens", "model_context_window_exceeded", "refusal"])
def test_a_call_that_was_cut_off_is_not_run(local, why):
    call = {"type": "tool_use", "id": "c", "name": "remember_fact", "input": {"content": "Is"}}
    [told] = AnthropicTools(Facts(local)).answer({"content": [call], "stop_reason": why})
    assert "cut off" in told["content"][0]["content"]
    assert Facts(local).list() == []


def test_what_is_not_its_apis_response_does_not_pass_for_one_without_calls(local):
    responses = {
        OpenAIChatTools: {"choices": [{"message": {"role": "assistant", "content": "Hi"}}]},
        OpenAIResponsesTools: {"output": []},
        AnthropicTools: {"type": "message", "content": []},
    }
    chunk = {"choices": [{"delta": {"role": "assistant"}}]}
    for kind, own in responses.items():
        assert kind(Facts(local)).answer(own) == []
        for wrong in None, iter([own]), chunk, *(r for r in responses.values() if r is not own):
            with pytest.raises(crux.InvalidInput, match="answer takes"):
                kind(Facts(local)).answer(wrong)


def test_a_refusal_is_told_and_the_programs_own_errors_are_raised(writer_and_reader):
    def weather(city: str):
        """The weather in a city."""
        return {"Oslo": "Rain"}[city]

    tools = OpenAIChatTools(Facts(writer_and_reader[1]), tool(weather))
    assert called(tools, "weather", '{"city": "Oslo"}') == "Rain"
    assert "write" in called(tools, "remember_fact", '{"content": "Has a cat"}')
    with pytest.raises(KeyError):
        called(tools, "weather", '{"city": "Lima"}')
    with pytest.raises(crux.InvalidInput, match=r"tool\(function\)"):
        OpenAIChatTools(weather)
    with pytest.raises(crux.UsageError, match="two tools are called"):
        OpenAIChatTools(tool(weather), [tool(weather)])


@pytest.mark.parametrize(
    "kind", ["Facts", "Episodes", "KnowledgeBase", "Blackboard", "Tasks", "Workspace"]
)
def test_a_schema_is_an_object_and_the_callers_own_copy(local, kind):
    for each in getattr(blocks, kind)(local).tools(destroy=True):
        Draft202012Validator.check_schema(each.schema)
        each.schema.clear()
        assert each.schema["type"] == "object"
