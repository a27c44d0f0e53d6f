"""`crux demo`: a research team of processes shares one file, and a live query looks on."""

import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

import crux

if TYPE_CHECKING:  # every command imports this module, and only this one needs the blocks
    from crux.transports.cli.demo_worker import Team

AGENTS = {"reader-1": "read", "reader-2": "read", "writer": "write", "checker": "check"}
QUESTION, KEYWORD = "What happened to the oxygen in the mill pond?", "oxygen"
SOURCES = {  # made up
    "week-1.txt": [
        "The water is clear to the bottom.",
        "Oxygen is a healthy 10 mg/L.",
        "Perch are spawning in the reeds.",
    ],
    "week-2.txt": [
        "A storm washed fertiliser off the top field.",
        "Algae bloom on it, and oxygen dips at night.",
        "The footbridge needs a new plank.",
    ],
    "week-3.txt": [
        "The algae have died and are rotting.",
        "The rot has pulled oxygen down to 2 mg/L.",
        "A heron stood at the inlet all morning.",
    ],
    "week-4.txt": [
        "We opened the sluice on Monday.",
        "Fresh water brought oxygen back to 8 mg/L.",
        "The perch are feeding again.",
    ],
}


def demo() -> None:
    """Watch four agents share a blackboard, tasks and files, live. It needs no model."""
    import tempfile

    print(f"{len(AGENTS)} agents, each a process, share one store to research some made-up notes.")
    print("They use no model. One reader will crash, and the other will take over.\n", flush=True)
    with (
        tempfile.TemporaryDirectory(prefix="crux-demo-") as folder,
        crux.open(database := os.path.join(folder, "demo.db")) as store,
    ):
        _research(store, database)
        if sys.stdin.isatty() and sys.stdout.isatty():
            _offer_console(store, database)
    print("Try it yourself: crux set app.db hello '{\"n\": 1}' && crux dev app.db")


def _research(store: crux.CruxStore, database: str) -> None:
    from crux.transports.cli import demo_view, demo_worker
    from crux.transports.cli.demo_worker import REPORT, Team

    store.clear()
    store.mutate(lambda tx: _plan(Team(tx, "planner")))
    with ExitStack() as stack:
        for agent, job in AGENTS.items():
            command = sys.executable, "-P", "-m", demo_worker.__name__, database, agent, job
            process = stack.enter_context(subprocess.Popen(command))
            stack.callback(process.kill)
        demo_view.follow(store)
    print(f"\n{Team(store, 'viewer').files.read_text(REPORT)}")


def _offer_console(store: crux.CruxStore, database: str) -> None:
    from urllib.parse import urlencode

    import msgspec

    from crux.transports.cli.demo_worker import Team
    from crux.transports.devtools.console import announce

    board = urlencode({"ns": msgspec.json.encode(Team(store, "viewer").tasks.store.path)})
    with crux.console(store, quiet=True) as console, suppress(KeyboardInterrupt, EOFError):
        while True:
            announce(f"{console.link()}/data?{board}", sys.stdout)
            print("Then press Enter to watch the team work again, or Ctrl-C to finish.")
            input()
            _research(store, database)
    print()


def _plan(team: "Team") -> None:
    team.board.patch(question=QUESTION, keyword=KEYWORD)
    reading = []
    for name, lines in SOURCES.items():
        file = team.files.write(name, "\n".join(lines), final=True)
        data = {"job": "read", "path": file.path, "crash": name == "week-2.txt"}
        reading.append(team.tasks.add(f"read {name}", data=data).id)
    writing = team.tasks.add("write report", data={"job": "write"}, depends_on=reading)
    team.tasks.add("check quotes", data={"job": "check"}, depends_on=[writing.id])
