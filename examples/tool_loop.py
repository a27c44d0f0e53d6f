"""The tool loop on OpenAI's client. The first call is wrong, and the model is told why.

    pip install ".[openai]"

With CHAT_MODEL set, and the OpenAI SDK's own variables, a model answers. Without one a script does.
"""

import json
import os

from openai import OpenAI
from openai.types.chat import ChatCompletion

import crux
from crux.blocks import Facts
from crux.transports.frameworks.sdks import OpenAIChatTools

SCRIPT = [{"text": "Lives in Oslo"}, {"content": "Lives in Oslo"}]


def complete(**request) -> ChatCompletion:
    if model := os.environ.get("CHAT_MODEL"):
        return OpenAI().chat.completions.create(model=model, **request)
    message = {"role": "assistant", "content": "Noted."}
    if SCRIPT:
        function = {"name": "remember_fact", "arguments": json.dumps(SCRIPT.pop(0))}
        message["tool_calls"] = [{"id": "1", "type": "function", "function": function}]
    return ChatCompletion.construct(choices=[{"message": message}])


with crux.open("tools.db") as db:
    facts = Facts(db.namespace("user", "kim"))
    tools = OpenAIChatTools(facts)
    messages = [{"role": "user", "content": "Remember that I live in Oslo."}]
    while answers := tools.answer(reply := complete(messages=messages, tools=tools.schemas)):
        messages += [reply.choices[0].message, *answers]
        print(*(answer["content"] for answer in answers), sep="\n")
    print([fact.content for fact in facts.list()])
