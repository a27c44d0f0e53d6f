"""An assistant that remembers across restarts. Run it again, and ask about what you told it.

    python examples/assistant.py "My dog is called Rex"
    python examples/assistant.py "What is my dog called?"

With CHAT_MODEL set, and the OpenAI SDK's own variables, a model answers and extracts facts. Without
one it answers with the best thing that it recalls. With no argument it runs the two lines above.
"""

import os
import subprocess
import sys
from uuid import uuid4

import crux
from crux.blocks import Episodes, Facts, Memory, OpenAIModel, Procedures

model = OpenAIModel(name) if (name := os.environ.get("CHAT_MODEL")) else None


def reply(memory: Memory, said: str, conversation: str) -> str:
    context = memory.context(said, conversation=conversation, max_tokens=800)
    if model:
        return model(
            [{"role": "system", "content": context.text}, {"role": "user", "content": said}]
        )
    recalled = [item.source for item in context.included.get("episodes", [])]
    told = [turn for turn in recalled if turn.role == "user" and not turn.content.endswith("?")]
    if not said.endswith("?"):
        return "Noted."
    return f"You told me: {told[0].content}" if told else "You have not told me."


def chat(lines: list[str]) -> None:
    with crux.open("assistant.db") as store:
        me, procedures = store.namespace("user", "me"), Procedures(store)
        procedures.set(
            "answers", "Answer briefly, from what you remember. Say so if you do not know."
        )
        memory = Memory(procedures, Facts(me, model=model), Episodes(me, model=model))
        conversation = uuid4().hex
        for said in lines:
            answer = reply(memory, said, conversation)
            memory.capture(
                [said, {"role": "assistant", "content": answer}], conversation=conversation
            )
            print(f"> {said}\n{answer}")


if sys.argv[1:]:
    chat(sys.argv[1:])
else:
    for line in "My dog is called Rex", "What is my dog called?":  # each in a process of its own
        subprocess.run([sys.executable, __file__, line], check=True)
