"""An agent of the OpenAI Agents SDK learns in one session, and knows it in the next.

    pip install ".[openai-agents]"

With CHAT_MODEL set, and the OpenAI SDK's own variables, a model answers. Without one a script does.
"""

import os

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

import crux
from crux.blocks import Facts
from crux.transports.frameworks.openai_agents import CruxSession, function_tools

set_tracing_disabled(True)
model = os.environ.get("CHAT_MODEL") or ScriptedModel(
    [
        [function_call("remember_fact", {"content": "Lives in Oslo"}, call_id="1")],
        [assistant_message("Noted.")],
        ModelStep.respond(
            lambda call: [assistant_message(call.system_instructions.split("\n")[-2])]
        ),
    ]
)

with crux.open("agent.db") as db:
    kim = db.namespace("user", "kim")
    facts = Facts(kim)
    for chat, said in ("monday", "I live in Oslo"), ("friday", "Where do I live?"):
        instructions = f"Remember what the user tells you.\n{facts.context(said)}"
        agent = Agent("assistant", instructions=instructions, model=model)
        agent.tools = function_tools(facts)
        result = Runner.run_sync(agent, said, session=CruxSession(chat, kim))
        print(f"> {said}\n{result.final_output}")
