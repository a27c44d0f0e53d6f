"""A shop's support bot. `make` builds the page and serves it; README.md says how it works."""

import asyncio
import os
import secrets
from contextlib import asynccontextmanager
from hashlib import sha256
from pathlib import Path
from typing import Annotated

from bot import Desk, answer_questions, app, load_articles
from fastapi import Cookie, FastAPI, Response
from fastapi.staticfiles import StaticFiles

import crux

HERE = Path(__file__).parent

store = crux.open(os.environ.get("SUPPORT_DB", "support.db"))
articles = store.namespace("help")


@asynccontextmanager
async def lifespan(_: FastAPI):
    load_articles(articles, HERE / "help.md")
    bot = asyncio.create_task(answer_questions(store, articles))
    yield
    bot.cancel()
    await asyncio.wait([bot])
    store.close()


api = FastAPI(lifespan=lifespan)


@api.post("/session")
def session(response: Response, visit: Annotated[str, Cookie()] = "") -> dict[str, object]:
    """Gives the page a token for its own visitor's desk. Your app's sign-in would go here."""
    visit = visit or secrets.token_urlsafe()
    response.set_cookie("visit", visit, max_age=30 * 86_400, httponly=True, samesite="strict")
    visitor = sha256(visit.encode()).hexdigest()[:32]
    desk = Desk(store, visitor)
    token = crux.Keys(store).mint(
        visitor,
        read=[desk.store, articles],
        write=[desk.feedback, desk.tickets],
        mutations=["ask"],
    )
    return {"token": token, "desk": desk.store.path}


crux.Server(store, app).mount(api, "/crux")
api.mount("/", StaticFiles(directory=HERE / "dist", html=True))
