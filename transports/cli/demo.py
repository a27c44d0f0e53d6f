"""`crux demo`: worker processes share a task list through a server, and a subscriber looks on."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple

import crux
from crux.errors import Unavailable
from crux.transports.cli import output

if TYPE_CHECKING:
    from rich.console import RenderableType

TASKS = [
    "find sources",
    "read the papers",
    "check the figures",
    "draft an outline",
    "write the summary",
    "review the draft",
]
WORKERS = ["worker-1", "worker-2", "worker-3"]
STEPS = 4


class Row(NamedTuple):
    title: str
    step: int
    holder: str | None  # who has the lease
    done_by: str | None


def board(tx: crux.CruxStore) -> list[Row]:
    """The live query: tasks joined with their leases, always from one snapshot."""
    holders = {doc.key: doc.value["worker"] for doc in tx.namespace("leases").scan()}
    return [
        Row(doc.value["title"], doc.value["step"], holders.get(doc.key), doc.value["done_by"])
        for doc in tx.namespace("tasks").scan()
    ]


def demo() -> None:
    """Watch three worker processes share a task list, live. It ends by itself."""
    import tempfile

    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="crux-demo-"))
        store = stack.enter_context(crux.open(os.path.join(folder, "demo.db")))
        tasks = {str(n): {"title": t, "step": 0, "done_by": None} for n, t in enumerate(TASKS)}
        store.namespace("tasks").set_many(tasks)
        scope = [("tasks",), ("leases",)]
        _, worker_key = crux.Keys(store).create("workers", namespaces=scope)
        _, viewer_key = crux.Keys(store).create("viewer", namespaces=scope, read_only=True)
        url = stack.enter_context(crux.Server(store).start(port=0)).url
        viewer = stack.enter_context(crux.open(url, key=viewer_key))

        print(f"A server is running at {url}, on a temporary store.")
        print(f"{len(WORKERS)} processes claim tasks in transactions, under leases that expire.")
        print(f"{WORKERS[-1]} will crash halfway. This is what a subscriber sees:\n", flush=True)
        for name in WORKERS:
            command = [sys.executable, "-m", "crux.transports.cli.demo_worker", url, name]
            worker = subprocess.Popen(command, env={**os.environ, "CRUX_KEY": worker_key})
            stack.callback(worker.wait)
            stack.callback(worker.terminate)
        with viewer.watch(board) as live:
            (_draw if sys.stdout.isatty() else _narrate)(_story(live))
    print(
        f"\nAll {len(TASKS)} tasks are done. Try it yourself: crux set app.db hello '{{\"n\": 1}}'"
    )


def _story(live: crux.Watch[list[Row]]) -> Iterator[tuple[list[Row], list[str]]]:
    """Each result, with what changed since the one before."""
    before = live.next()
    yield before, []
    while not all(row.done_by for row in before):
        try:
            rows = live.next(timeout=60)
        except TimeoutError:
            raise Unavailable("the demo's workers have stopped") from None
        events = []
        for old, new in zip(before, rows, strict=True):
            if new.done_by and not old.done_by:
                events.append(f"{new.done_by} finished '{new.title}'")
            elif old.holder and old.holder != new.holder:
                events.append(f"{old.holder} is gone: its lease on '{new.title}' expired")
            if new.holder and new.holder != old.holder:
                events.append(f"{new.holder} claimed '{new.title}'")
        yield rows, events
        before = rows


def _narrate(story: Iterator[tuple[list[Row], list[str]]]) -> None:
    for rows, events in story:
        done = sum(bool(row.done_by) for row in rows)
        for event in events:
            print(f"[{done}/{len(rows)} done] {event}", flush=True)


def _draw(story: Iterator[tuple[list[Row], list[str]]]) -> None:
    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    told: list[Any] = []
    with Live(auto_refresh=False) as screen:
        for rows, events in story:
            told += [Text(f"  {e}", "yellow" if "expired" in e else "dim") for e in events]
            screen.update(Group(_table(rows), *told), refresh=True)


def _table(rows: list[Row]) -> "RenderableType":
    def cells(row: Row) -> list[str]:
        state = "done" if row.done_by else "working" if row.holder else "open"
        bar = "███" * row.step + "░░░" * (STEPS - row.step)
        return [row.title, bar, f"{state:7}", f"{row.done_by or row.holder or '':8}"]

    return output.table(["task", "progress", "state", "worker"], map(cells, rows))
