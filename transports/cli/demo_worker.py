"""An agent of the demo's team, in a process of its own. Plain code stands where a model would."""

import os
import re
import signal
import sys
import time
from contextlib import suppress

from pydantic import BaseModel

import crux
from crux.blocks import Blackboard, Claim, Tasks, Workspace

REPORT = "/outputs/report.md"
PATIENCE = 60  # seconds without news, after which everyone gives up


class Research(BaseModel):
    question: str = ""
    keyword: str = ""
    findings: list[tuple[str, str]] = []  # a source's path, and a line from it
    lines_read: int = 0


class Team:
    """All that the agents share. On a transaction's `tx`, the three change as one."""

    def __init__(self, store: crux.CruxStore, agent: str) -> None:
        self.store, self.agent = store, agent
        self.board = Blackboard(store, schema=Research, agent=agent)
        self.tasks = Tasks(store, worker=agent, lease=1.5, max_attempts=10)
        self.files = Workspace(store, mounts=["/sources", "/outputs"], author=agent)


def read(team: Team, claim: Claim) -> None:
    """Put the lines of one source that have the keyword on the blackboard."""
    path, keyword = claim.task.data["path"], team.board.get().keyword
    lines, found = team.files.read_text(path).splitlines(), []
    for number, line in enumerate(lines, 1):
        pace(team, claim, number / len(lines))
        if claim.task.data["crash"] and claim.task.attempts == 1:
            os._exit(1)
        if keyword in line.lower():
            found.append((path, line))

    def hand_in(tx: crux.CruxStore) -> None:  # all or nothing, so no source counts twice
        joined = Team(tx, team.agent)
        joined.board.append("findings", *found)
        joined.board.increment("lines_read", len(lines))
        joined.tasks.complete(claim.ticket, f"kept {len(found)} of {len(lines)} lines")

    team.store.mutate(hand_in)


def write(team: Team, claim: Claim) -> None:
    """Draft the report from the blackboard."""
    research = team.board.get()
    team.files.write(REPORT, f"# {research.question}\n\n")
    for number, (path, line) in enumerate(sorted(research.findings), 1):
        team.files.append(REPORT, f"- {line} ({path})\n")
        pace(team, claim, number / len(research.findings))
    team.tasks.complete(claim.ticket, f"quoted {len(research.findings)} findings")


def check(team: Team, claim: Claim) -> None:
    """Look up each quotation in its source, and only then make the report final."""
    quotes = re.findall(r"^- (.+) \((.+)\)$", team.files.read_text(REPORT), re.MULTILINE)
    for number, (line, path) in enumerate(quotes, 1):
        if not team.files.grep(line, path, literal=True).matches:
            team.tasks.fail(claim.ticket, f"{path} does not say: {line}", retry=False)
            return
        pace(team, claim, number / len(quotes))
    team.files.finalize(REPORT)
    team.tasks.complete(claim.ticket, f"found all {len(quotes)} in their sources")


def pace(team: Team, claim: Claim, progress: float) -> None:
    time.sleep(0.15)  # only so that the eye can follow
    team.tasks.report(claim.ticket, progress)


def work(database: str, agent: str, job: str) -> None:
    do = {"read": read, "write": write, "check": check}[job]
    with crux.open(database) as store:
        team = Team(store, agent)
        while claim := team.tasks.claim(filter={"job": job}, timeout=PATIENCE):
            with suppress(crux.Conflict), team.tasks.hold(claim):  # Conflict: the lease was lost
                do(team, claim)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches the whole group: go quietly
    work(*sys.argv[1:])
