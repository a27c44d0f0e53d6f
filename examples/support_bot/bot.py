"""The bot: what it keeps for each visitor, and how it answers."""

import asyncio
import logging
import os
import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, StringConstraints

import crux
from crux.blocks import Blackboard, Episodes, Stream, Tasks, WorkingState

CHAT = "support"
HANDOVER = "I have passed that on to the workshop. Their answer will show up here, by your ticket."


class Article(BaseModel):
    title: str
    body: str


class Case(BaseModel):
    """What the bot has made of a visit so far."""

    topic: str | None = None
    questions: int = 0
    sources: list[str] = []


class Feedback(BaseModel):
    helpful: bool | None = None


class Desk:
    """All that belongs to one visitor, on the store or on a transaction."""

    def __init__(self, store: crux.CruxStore, visitor: str) -> None:
        self.store = store.namespace("visitors", visitor)
        self.chat = Episodes(self.store)
        self.reply = Stream(self.store)
        self.case = Blackboard(self.store, schema=Case, agent="bot")
        self.feedback = WorkingState(self.store, schema=Feedback)
        self.tickets = Tasks(self.store)


app = crux.App()
app.block(Blackboard, schema=Case)
app.block(WorkingState, schema=Feedback)
app.block(Tasks)

Question = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


@app.mutation
def ask(ctx: crux.Context, text: Question) -> None:
    """Put a question to the bot."""
    desk = Desk(ctx.store, ctx.principal.name)
    if not desk.store.set_if_absent("question", {"text": text, "open": True}):
        raise crux.Conflict("the last question is still being answered")
    desk.chat.record(text, role="user", conversation=CHAT)


def load_articles(articles: crux.CruxStore, path: Path) -> None:
    for title, body in re.findall(r"^## (.+)\n([^#]+)", path.read_text("utf-8"), re.M):
        article = Article(title=title, body=" ".join(body.split()))
        articles.set(title, article, text=f"{title}. {article.body}")


async def answer_questions(store: crux.CruxStore, articles: crux.CruxStore) -> None:
    """A question stays stored until it is answered, so a restart loses none."""
    visitors, started = store.namespace("visitors"), set()
    await visitors.aindex("open", deep=True)
    async with (
        asyncio.TaskGroup() as answers,
        visitors.watch(lambda tx: list(tx.scan(filter={"open": True}, deep=True))) as live,
    ):
        async for questions in live:
            for doc in questions:
                if doc.version not in started:
                    answers.create_task(answer(store, articles, *doc.namespace, doc.value["text"]))
            started = {doc.version for doc in questions}


async def answer(
    store: crux.CruxStore, articles: crux.CruxStore, visitor: str, question: str
) -> None:
    desk = Desk(store, visitor)
    wants_staff = re.search(r"\b(person|human|mechanic|staff)\b", question, re.I)
    hits = [] if wants_staff else await articles.typed(Article).asearch(text=question, limit=1)
    article = hits[0].value if hits else None
    await desk.reply.aclear()  # of a reply that a restart cut short
    try:
        async with desk.reply.writer() as writer:
            async for token in compose(desk, article):
                await writer.aappend(token)
    except Exception:
        logging.exception("no answer, so the question goes to the staff")
        article = None

    def finish(tx: crux.CruxStore) -> None:
        # One transaction, so the page swaps the stream for the turn in one render.
        desk = Desk(tx, visitor)
        text = desk.reply.read().text if article else HANDOVER
        desk.chat.record(text, role="assistant", conversation=CHAT)
        desk.reply.clear()
        desk.store.delete("question")
        desk.case.increment("questions")
        if article is None:
            desk.tickets.add(question)
        else:
            desk.case.patch(topic=article.title)
            if article.title not in desk.case.field("sources"):
                desk.case.append("sources", article.title)

    await store.amutate(finish)


async def compose(desk: Desk, article: Article | None) -> AsyncIterator[str]:
    """A model's answer if CHAT_MODEL names one, and otherwise the article, word by word."""
    if article and (model := os.environ.get("CHAT_MODEL")):
        from openai import AsyncOpenAI

        rules = f"Answer a bicycle shop's customer briefly, and only from this: {article.body}"
        turns = [turn.message for turn in await desk.chat.arecent(CHAT)]
        messages = [{"role": "system", "content": rules}, *turns]
        async with AsyncOpenAI() as client:
            chunks = client.chat.completions.create(model=model, messages=messages, stream=True)
            async for chunk in await chunks:
                yield "".join(choice.delta.content or "" for choice in chunk.choices)
        return
    for word in re.findall(r"\S+\s*", article.body if article else HANDOVER):
        await asyncio.sleep(0.03)
        yield word
