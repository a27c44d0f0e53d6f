"""The console in a real browser: how soon it shows things, and what it costs the store."""

import random
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from itertools import count
from timeit import timeit
from typing import Any

import crux
from benchmarks import install, servers
from benchmarks.figures import CRUX, Line, Under, Within, duration
from benchmarks.run import Run, Table, Trial, Unavailable, expect
from crux.store import session_of
from crux.transports.server.metrics import Metrics

WRITES = 15  # in a round
FEW = "100 documents"
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]

# A task that is posted during a frame runs once the browser has laid that frame out and painted it.
WATCH = """(text) => {
  window.seen = new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      if (!document.querySelector("tbody tr")?.textContent.includes(text)) return;
      observer.disconnect();
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => resolve(Date.now() / 1000);
      port2.postMessage(null);
    });
    observer.observe(document.body, { subtree: true, childList: true, characterData: true });
  });
}"""


class Screen:
    """A browser that shows the table of a namespace of `size` documents, each of six fields."""

    def __init__(self, run: Run, browser: Any, size: int, in_process: bool) -> None:
        self.store = run.enter(closing(crux.open(path := run.folder() / "store.db")))
        self.docs = self.store.namespace("docs")
        self.docs.set_many({f"key-{n:06}": _value(n) for n in range(size)})
        if in_process:
            self.link = run.enter(crux.console(self.store, port=0, quiet=True)).link()
        else:
            server = servers.crux(run, path)
            self.client = run.enter(closing(crux.open(server.url("ws"), key=server.secret)))
            self.link = (
                f"{server.url('http')}/console/#ticket={self.client.call('devtools.ticket')}"
            )
        self.page = run.enter(browser.new_context()).new_page()
        self.page.goto(self.link)
        self.page.wait_for_selector(".status.connected")
        self.show()

    def show(self, query: str = "") -> None:
        self.page.evaluate("(hash) => location.hash = hash", f'#/data?ns=["docs"]{query}')

    def until(self, text: str, action: Callable[[], object]) -> float:
        """The seconds from an action until the first row holds a text."""
        self.page.evaluate(WATCH, text)
        time.sleep(random.uniform(0.03, 0.05))  # so that it falls anywhere between two frames
        started = time.time()
        action()
        return float(self.page.evaluate("seen")) - started


def _value(number: int) -> dict[str, Any]:
    about = {"title": f"Document {number}", "done": number % 3 == 0, "tags": ["a", "b"]}
    return {"n": number, "group": number % 100, **about, "text": "some words " * 25}


def _browser(run: Run) -> Callable[[], Any]:
    @cache
    def launched() -> Any:
        try:
            from playwright.sync_api import sync_playwright
        except ImportError:
            raise Unavailable("pip install playwright") from None
        chromium = install.executable("chromium", "chromium")
        browser = run.enter(sync_playwright()).chromium.launch(executable_path=chromium, args=QUIET)
        run.versions["Chromium"] = browser.version
        return browser

    return launched


def to_screen(run: Run) -> list[Line]:
    """From just before a durable `set` until Chromium has painted the frame that shows it.

    The page shows the first 100 rows of a namespace. Chromium is headless, with no GPU and at 60
    frames a second, so waiting for a frame is 8 ms of each figure. A round is the median of 15.
    """
    browser, serial = _browser(run), count()
    sizes = {CRUX: run.documents, FEW: 100}
    screen = cache(lambda side, own: Screen(run, browser(), sizes[side], own))

    def trial(side: str, way: str) -> Trial:
        shown = screen(side, way == "in the console's process")
        docs = shown.client.namespace("docs") if way == "through the server" else shown.docs

        def once() -> float:
            value = _value(0) | {"title": (mark := f"mark-{next(serial)}.")}
            return shown.until(mark, lambda: docs.set("key-000000", value))

        return lambda: statistics.median(once() for _ in range(WRITES))

    def line(way: str) -> Line:
        figures = run.compare({side: partial(trial, side, way) for side in sizes}, rounds=3)
        return duration(f"write to screen, {way}", figures, Under(0.05), Within(2, FEW))

    return list(map(line, ["in the console's process", "through the server", "by another process"]))


def browsing(run: Run) -> list[Line]:
    """From a click or a new address until the rows are painted, among 100,000 with no index."""
    browser = _browser(run)
    screen = cache(lambda: Screen(run, browser(), run.documents, in_process=False))
    last = f"key-{run.documents - 1:06}"
    click = "document.querySelector('[aria-label=\"Next page\"]').click()"
    steps: dict[str, tuple[str, Callable[[], object]]] = {
        "next page": ("key-000100", lambda: screen().page.evaluate(click)),
        "filter passing 1%": ("key-000007", lambda: screen().show("&where=group = 7")),
        "order by a field": (last, lambda: screen().show("&order=-n")),
    }

    def trial(text: str, action: Callable[[], object]) -> Trial:
        def once() -> float:
            screen().show()
            screen().page.reload()
            screen().page.wait_for_selector(f".pager :text('{run.documents:,} documents')")
            screen().page.wait_for_selector("tbody tr")
            return screen().until(text, action)

        screen()
        return once

    sides = {work: {CRUX: partial(trial, *step)} for work, step in steps.items()}
    return [duration(work, run.compare(side, rounds=3)) for work, side in sides.items()]


def watched(run: Run) -> list[Line]:
    """A program writes as fast as it can for a second, while its console shows those documents."""
    browser = _browser(run)
    screen = cache(lambda: Screen(run, browser(), run.documents, in_process=True))

    def trial(shown: bool) -> Trial:
        docs, page, url = screen().docs, screen().page, screen().link.partition("#")[0]

        def once() -> float:
            page.goto(f'{url}#/data?ns=["docs"]' if shown else "about:blank")
            page.wait_for_selector("tbody tr" if shown else "html", state="attached")
            started, writes = time.perf_counter(), 0
            while (took := time.perf_counter() - started) < 1:
                docs.set("key-000000", _value(writes := writes + 1))
            if shown:
                page.wait_for_selector(f"tbody tr:first-child :text-is('Document {writes}')")
            return took / writes

        return once

    figures = run.compare({CRUX: partial(trial, True), "no page": partial(trial, False)})
    return [duration("a write, with the console open on it", figures)]


def counting(run: Run) -> list[Line]:
    """What a server does to count a call, beside the cheapest call: a `get` over the websocket."""
    server = servers.crux(run)
    client = run.enter(closing(crux.open(server.url("ws"), key=server.secret)))
    client.set("a", {})
    metrics = Metrics(session_of(run.enter(closing(crux.open(":memory:")))))  # type: ignore[arg-type]

    def counted() -> float:
        return (
            timeit(lambda: metrics.called("store.get", time.perf_counter()), number=10**5) / 10**5
        )

    def called() -> float:
        return timeit(lambda: expect(client.get("a").key, "a"), number=2000) / 2000  # type: ignore[union-attr]

    figures = run.compare({CRUX: lambda: counted, "the call": lambda: called})
    return [duration("counting a call", figures, Within(0.01, "the call"))]


TABLE = Table("console", "The console", [to_screen, browsing, watched, counting])
