"""The model paths, through the OpenAI SDK, against a real small model."""

import asyncio
import shutil

import openai
import pytest

from crux import ModelFailed
from crux.blocks import Episodes, Facts, Memory, OpenAIModel, Reflections
from tests.blocks import small_model

PROGRAM = shutil.which("llama-server") or shutil.which(small_model.CACHE / "llama/bin/llama-server")

TALK = [
    "The billing service must ship by Friday, but the migration of the invoices table fails.",
    "Does the invoices table hold duplicate numbers? That would stop a unique index.",
    "It does: the import in March doubled 14 invoices. With those removed, the migration passes.",
    "Then the unique index is in place, and billing can ship.",
]


@pytest.mark.skipif(
    not PROGRAM, reason="needs llama-server, of conda-forge's llama.cpp, on the PATH"
)
@pytest.mark.timeout(600)
def test_a_small_model_extracts_revises_summarises_and_reflects(local, caplog):
    """One test, so that one worker starts the server."""
    with small_model.serving(PROGRAM) as url:
        answers = []

        def model(messages, schema=None, client=openai.OpenAI, max_tokens=300):
            options = {"temperature": 0, "max_tokens": max_tokens}
            real = OpenAIModel("small", client=client(base_url=url, api_key="none"), **options)
            answers.append(real(messages, schema))
            return answers[-1]

        facts, episodes = Facts(local, model=model), Episodes(local, model=model, budget=100)
        tea = facts.add("Likes green tea")
        taken = Memory(facts, episodes).capture("I live in Oslo and I'm allergic to peanuts.")
        assert taken.errors == [] and facts.get(tea.id) == tea
        assert (
            facts.recall("Oslo")[0].source
            == facts.recall("peanuts")[0].source
            == taken.episodes[0].id
        )

        asyncio.run(facts.aextract("I have stopped drinking green tea."))
        assert '"action"' in answers[-1] and facts.recall("peanuts")

        turns = episodes.record_many({"content": line, "conversation": "c"} for line in TALK)
        assert answers[-1].strip().startswith(episodes.conversation("c").summary)
        assert "invoices" in Reflections(local, model=model).reflect(turns).content
        assert not caplog.records

        with pytest.raises(ModelFailed, match="cut off"):
            model([{"role": "user", "content": "Tell a long story."}], None, openai.AsyncOpenAI, 3)
    with pytest.raises(ModelFailed, match="Connection error"):
        facts.extract("I like jazz.")
