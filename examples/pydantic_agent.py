"""A Pydantic AI agent whose conversations and memory outlast its process.

    pip install ".[pydantic-ai]"

With CHAT_MODEL set, such as to "openai:gpt-5", that model answers. Without one a function does.
"""

import asyncio
import os

from pydantic_ai import Agent
from pydantic_ai.conversation import Conversation
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

import crux
from crux.blocks import Episodes, Facts, Memory
from crux.transports.frameworks.pydantic_ai import CruxConversationStore, CruxMemory


def quote(messages, info) -> ModelResponse:
    """Stands in for a model: it answers a question with the first statement that was recalled."""
    told = [line for line in (info.instructions or "").splitlines() if line.endswith("Rex")]
    asked = messages[-1].parts[-1].content.endswith("?")
    return ModelResponse([TextPart(f"I recall {told[0]}" if asked and told else "Noted.")])


async def chat(id: str, said: str) -> None:
    async with await crux.aopen("agent.db") as db:
        kim = db.namespace("user", "kim")
        memory, conversations = Memory(Facts(kim), Episodes(kim)), CruxConversationStore(kim)
        model = os.environ.get("CHAT_MODEL") or FunctionModel(quote)
        agent = Agent(model, capabilities=[CruxMemory(memory)])
        conversation = await conversations.load(id) or Conversation(conversation_id=id)
        result = await agent.run(said, conversation=conversation)
        await conversations.save(result)
        print(f"> {said}\n{result.output}")


asyncio.run(chat("monday", "My dog is called Rex"))
asyncio.run(chat("friday", "What is my dog called?"))
