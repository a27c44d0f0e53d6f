"""What the demo shows: one live query, drawn on a terminal or told line by line to a pipe."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from rich.console import Group
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

import crux
from crux.blocks import Task
from crux.blocks.workspace import File
from crux.transports.cli.demo_worker import PATIENCE, Research, Team


class Scene(NamedTuple):
    tasks: list[Task]
    research: Research
    files: list[File]


def look(tx: crux.CruxStore) -> Scene:
    """The live query. The three blocks always come from one snapshot."""
    team = Team(tx, "viewer")
    return Scene(team.tasks.list(), team.board.get(), team.files.view())


def follow(store: crux.CruxStore) -> None:
    """Show the team until its tasks are done."""
    with store.watch(look) as live:
        (_draw if sys.stdout.isatty() else _narrate)(_scenes(live))


def _scenes(live: crux.Watch[Scene]) -> Iterator[Scene]:
    while True:
        try:
            yield (scene := live.next(timeout=PATIENCE))
        except TimeoutError:
            raise crux.Unavailable("the demo's agents have stopped") from None
        if failed := [task for task in scene.tasks if task.state == "failed"]:
            raise crux.Unavailable(f"the demo could not {failed[0].title}: {failed[0].error}")
        if all(task.state == "completed" for task in scene.tasks):
            return


def _narrate(scenes: Iterator[Scene]) -> None:
    told = set()
    for scene in scenes:
        for task in scene.tasks:
            news = f"{task.worker} {task.result}" if task.result else task.error
            if news and (line := f"{task.title:17}{news}") not in told:
                told.add(line)
                print(line, flush=True)


def _draw(scenes: Iterator[Scene]) -> None:
    panel = partial(Panel, title_align="left", border_style="cyan", width=78)
    with Live(auto_refresh=False) as screen:
        for tasks, research, files in scenes:
            view = Group(
                panel(_tasks(tasks), title="Tasks"),
                panel(_board(research), title=f"Blackboard: {research.lines_read} lines read"),
                panel(_files(files), title="Workspace"),
            )
            screen.update(view, refresh=True)


def _tasks(tasks: list[Task]) -> Table:
    grid = Table.grid(padding=(0, 2))
    for task in tasks:
        done = 1 if task.result else task.progress or 0
        bar = ProgressBar(1, done, width=8, complete_style="yellow", finished_style="green")
        if task.result:
            retried = f", on try {task.attempts}" if task.attempts > 1 else ""
            news = Text(task.result + retried, "green")
        elif task.error:
            news = Text(task.error, "red")
        else:
            news = Text("working" if task.worker else "ready" if task.ready else "blocked", "dim")
        grid.add_row(task.title, bar, f"{task.worker or '':8}", news)
    return grid


def _board(research: Research) -> Group:
    findings = (Text(f"- {line}") for _, line in research.findings)
    return Group(Text(research.question, "bold"), *findings)


def _files(files: list[File]) -> Table:
    grid = Table.grid(padding=(0, 2))
    for file in files:
        state = Text("final", "green") if file.final else Text("draft", "dim")
        about = f"{file.size} bytes", f"version {file.version}", f"by {file.author}"
        grid.add_row(file.path, *about, state)
    return grid
