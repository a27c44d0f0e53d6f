"""The Workspace block: at two sizes, through each interface, and with a very large file."""

import asyncio
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import crux
from benchmarks import servers
from benchmarks.figures import CRUX, Line, Under, Unit, Within, duration
from benchmarks.processes import Dialogue, program
from benchmarks.run import Run, Table, Trial, expect
from benchmarks.timing import awaited, for_count, in_turn
from crux.blocks import Workspace

TEXT = "".join(f"line {n} of a small file\n" for n in range(40))
BINARY = bytes(range(256)) * 400
FEW = 10

Step = tuple[str, tuple[Any, ...]]  # a method, and its arguments
Operation = tuple[Callable[[int], Step], Callable[[Any], object], object]


def _near(n: int) -> str:
    return f"near/{n % FEW}.txt"


def _operations(paths: list[str]) -> dict[str, Operation]:
    """For each: call number n, what to check of its answer, and what that must be.

    Calls on one file range over all of them. None changes how many files there are for long.
    """

    def any_file(n: int) -> str:
        return paths[n * 7_919 % len(paths)]

    def moved(n: int) -> tuple[str, str]:
        return (_near(0), "moved") if n % 2 == 0 else ("moved", _near(0))

    def snapshot(n: int) -> Step:
        return "drop_snapshot" if n % 2 else "snapshot", ("s",)

    def created(n: int) -> Step:
        return ("delete", (f"new/{n - 1}",)) if n % 2 else ("write", (f"new/{n}", TEXT))

    def rewritten(file: Any) -> object:
        return file.version > 1

    return {
        "stat": (lambda n: ("stat", (any_file(n),)), lambda file: file.size, len(TEXT)),
        "read 1 KB": (lambda n: ("read_text", (any_file(n),)), str, TEXT),
        "list a folder of 10": (lambda n: ("list", ("near",)), lambda page: len(page.files), FEW),
        "glob in a folder of 10": (lambda n: ("glob", ("near/*.txt",)), len, FEW),
        "grep a folder of 10": (
            lambda n: ("grep", (r"line 3\d", "near")), lambda found: len(found.matches), 10 * FEW,
        ),
        "usage": (lambda n: ("usage", ()), lambda usage: usage.files, len(paths)),
        "diff": (lambda n: ("diff", (_near(1),)), lambda diff: "\n-8\n" in diff, True),
        "history": (lambda n: ("history", (_near(1),)), len, 10),
        "overwrite 1 KB": (lambda n: ("write", (any_file(n), f"{n}.\n{TEXT}")), rewritten, True),
        "append a line": (lambda n: ("append", (any_file(n), "more\n")), rewritten, True),
        "edit": (lambda n: ("edit", (any_file(n), "line 7 ", "line 7  ")), rewritten, True),
        "create, or delete": (created, bool, True),
        "move": (lambda n: ("move", moved(n)), len, 1),
        "take a snapshot, or drop it": (snapshot, lambda s: s is None or s.name == "s", True),
        "overwrite 100 KB": (
            lambda n: ("write", (any_file(n), BINARY + b"%d" % n)), rewritten, True,
        ),
    }  # fmt: skip


def _filled(store: crux.CruxStore, files: int) -> tuple[Workspace, list[str]]:
    space = Workspace(store)
    paths = [*map(_near, range(FEW)), *(f"far/{n // 100}/{n}.txt" for n in range(files - FEW))]
    for at in range(0, files, 2_000):
        space.write_many(dict.fromkeys(paths[at : at + 2_000], TEXT))
    for text in [*(f"{n}\n{TEXT}" for n in range(9)), TEXT]:  # a full history, on every side
        space.write(_near(1), text)
    return space, paths


def _trial(
    space: Workspace, paths: list[str], work: str, runner: asyncio.Runner | None = None
) -> Trial:
    step, checked, wanted = _operations(paths)[work]
    steps: Iterator[Step] = map(step, count())
    if runner:
        calls = awaited(runner, lambda each: getattr(space, f"a{each[0]}")(*each[1]))
    else:
        calls = in_turn(lambda each: getattr(space, each[0])(*each[1]))
    return for_count(100, calls, steps, lambda _, answer: expect(checked(answer), wanted))


def workspace_growth(run: Run) -> list[Line]:
    """Each operation on a file store, in a workspace of 100,000 files of 1 KB and in one of 10.

    Rounds of 100 calls are interleaved. Where two operations share a line, they alternate.
    """
    if not run.wants(CRUX):
        return []
    few = f"{FEW} files"
    spaces = {
        side: _filled(run.enter(crux.open(run.folder() / "store.db")), files)
        for side, files in ((CRUX, max(run.scaled(100_000), FEW)), (few, FEW))
    }
    return [
        duration(
            f"{work}, among {len(spaces[CRUX][1]):,} files",
            run.compare({side: partial(_trial, *space, work) for side, space in spaces.items()}),
            Within(2, few),
        )
        for work in _operations([])
    ]


def workspace_gigabyte(run: Run) -> list[Line]:
    """A fresh process streams 1 GiB into a workspace and back, and checks it by CRC-32.

    It does so once on a file and once through `crux serve`. Memory is a process's peak resident
    size, interpreter and all, as Linux reports it. The read may come from the page cache.
    """
    if not run.wants(CRUX):
        return []
    mebibytes, server, lines = run.scaled(1_024), servers.crux(run), []
    for way, target in {
        "on a file": [run.folder() / "store.db"],
        "through a server": [server.url("ws"), server.secret],
    }.items():
        with closing(Dialogue(program("filer", *target))) as child:
            (writing, sent), (reading, received) = map(child.ask, [f"write {mebibytes}", "read"])
            expect((received, sent[0]), (sent, mebibytes * 2**20))
            for verb, seconds in ("write", writing), ("read", reading):
                work = f"{verb} {mebibytes:,} MiB {way}: bytes a second"
                lines.append(Line(work, Unit.BYTES, {CRUX: sent[0] / seconds}))
            lines.append(_peak(f"peak memory {way}", child.process.pid))
    return [*lines, _peak("peak memory of the server", server.pid)]


def _peak(work: str, pid: int) -> Line:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return Line(work, Unit.BYTES, {CRUX: int(kibibytes) * 1024.0}, [Under(100e6)])


def workspace_interfaces(run: Run) -> list[Line]:
    """The operations of `workspace_growth`, each side on a store of its own with 1,000 files."""
    if not run.wants(CRUX):
        return []
    server, runner = servers.crux(run), run.enter(asyncio.Runner())
    stores = {
        "sync": crux.open(run.folder() / "store.db"),
        "async": crux.open(run.folder() / "store.db"),
        "websocket": crux.open(server.url("ws"), key=server.secret),
    }
    files = max(run.scaled(1_000), FEW)
    spaces = {side: _filled(run.enter(store), files) for side, store in stores.items()}

    def sides(work: str) -> dict[str, Callable[[], Trial]]:
        return {
            side: partial(_trial, *space, work, runner if side == "async" else None)
            for side, space in spaces.items()
        }

    return [duration(work, run.compare(sides(work))) for work in _operations([])]


TABLE = Table("workspace", "Workspace", [workspace_growth, workspace_gigabyte])
INTERFACES = Table(
    "workspace-interfaces", "Workspace, by interface", [workspace_interfaces], grid=True
)
