"""How long a Python write takes to reach the screen, in the support bot of examples/."""

import itertools
import os
import random
import shutil
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial

import crux
from benchmarks.figures import Line, duration
from benchmarks.processes import ROOT, listen, output
from benchmarks.run import Run, Table, Unavailable
from benchmarks.servers import Server
from crux.blocks import Blackboard, Episodes, Stream

EXAMPLE = ROOT / "examples/support_bot"
WARM_UP, WRITES = 3, 8  # writes before the rounds, and in each

Write = Callable[[crux.CruxStore, str], object]
Scene = Callable[[crux.CruxStore], tuple[str, Write]]  # fills a desk; gives where a write shows

# Keeps, by the wall clock, when an element's text has the mark, and when the next frame is drawn.
_LOOK_OUT = """([selector, mark]) => {
    const tick = Date.now() + 1;
    while (Date.now() < tick);
    const origin = tick - performance.now(), now = () => (origin + performance.now()) / 1000;
    window.times = new Promise((resolve) => {
        const observer = new MutationObserver(() => {
            const element = [...document.querySelectorAll(selector)].at(-1);
            if (!element?.textContent.endsWith(mark)) return;
            observer.disconnect();
            const DOM = now();
            requestAnimationFrame(() => setTimeout(() => resolve({ DOM, drawn: now() })));
        });
        observer.observe(document.body, { subtree: true, childList: true, characterData: true });
    });
}"""


def _field(_: crux.CruxStore) -> tuple[str, Write]:
    return "#topic", lambda desk, mark: Blackboard(desk).patch(topic=mark)


def _turn(earlier: int, desk: crux.CruxStore) -> tuple[str, Write]:
    def say(desk: crux.CruxStore, text: str, times: int = 1) -> None:
        Episodes(desk, budget=None).record_many(
            [{"content": text, "conversation": "support"}] * times
        )

    say(desk, "An earlier turn. " * 10, earlier)
    return "article p", say


def _piece(earlier: int, desk: crux.CruxStore) -> tuple[str, Write]:
    ticket = Stream(desk, lease=600).start()
    Stream(desk).append(ticket, "One more line of words.\n" * (earlier // 24))
    desk.set("question", {})  # the page shows a reply while there is one; the bot wants `open`
    return ".streaming p", lambda desk, mark: Stream(desk).append(ticket, mark)


def write_to_screen(run: Run) -> list[Line]:
    """Median time from the call of a block's method in Python to the page of examples/support_bot.

    The page is React's production build, in headless Chromium, and the server is the example's
    FastAPI app on uvicorn. The writer is a third process, which opens the file or the websocket.
    "DOM" is when the text is in the page, and "drawn" is the end of the next frame, at 60 a
    second. Each write follows a random pause.
    """
    if not (shutil.which("npm") and (chromium := shutil.which("chromium"))):
        raise Unavailable("it needs npm and chromium on PATH")
    from playwright.sync_api import sync_playwright

    output(["make", "page"], cwd=EXAMPLE)
    server, path = Server(), run.folder() / "support.db"
    variables = {**os.environ, "SUPPORT_DB": str(path), "CRUX_ADMIN_KEY": server.secret}
    command = [sys.executable, "-m", "uvicorn", "server:api", "--port", str(server.port)]
    listen(run, command, server.port, cwd=EXAMPLE, env=variables)
    stores = {
        "file": run.enter(closing(crux.open(path))),
        "websocket": run.enter(closing(crux.open(f"{server.url('ws')}/crux", key=server.secret))),
    }
    browser = run.enter(sync_playwright()).chromium.launch(executable_path=chromium)
    run.defer(browser.close)
    run.versions["Chromium"] = browser.version
    marks, pauses = (f" mark{n}" for n in itertools.count()), random.Random(0)

    def line(work: str, scene: Scene) -> Line:
        samples: dict[str, list[float]] = defaultdict(list)
        with closing(browser.new_page()) as page:
            desk = page.request.post(f"{server.url('http')}/session").json()["desk"]
            selector, write = scene(stores["file"].namespace(*desk))
            page.goto(server.url("http"))
            page.wait_for_selector(selector)
            for _, way in itertools.product(range(WARM_UP + WRITES * run.rounds), stores):
                page.evaluate(_LOOK_OUT, [selector, mark := next(marks)])
                time.sleep(pauses.uniform(0.01, 0.03))
                started = time.time()
                write(stores[way].namespace(*desk), mark)
                for moment, at in page.evaluate("times").items():
                    samples[f"{way}, {moment}"].append(at - started)
        return duration(work, {side: statistics.median(s[WARM_UP:]) for side, s in samples.items()})

    return [
        line("a blackboard's field", _field),
        line("a turn, after 10", partial(_turn, 10)),
        line("a turn, after 10,000", partial(_turn, 10_000)),
        line("a stream's piece, after 1 KB", partial(_piece, 1_000)),
        line("a stream's piece, after 100 KB", partial(_piece, 100_000)),
    ]


TABLE = Table("browser", "Write to screen", [write_to_screen], grid=True)
