"""Figures as Markdown."""

import os
import platform
import sqlite3
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

import apsw
import psutil

from benchmarks.figures import CRUX, AtLeast, Beats, Line, Target, Under, Unit
from benchmarks.run import Run, Table

STEPS = {
    Unit.RATE: [(1e6, "M/s"), (1e3, "k/s"), (1, "/s")],
    Unit.TIME: [(1, " s"), (1e-3, " ms"), (1e-6, " µs")],
    Unit.BYTES: [(1e9, " GB"), (1e6, " MB"), (1e3, " KB")],
    Unit.SHARE: [(1e-2, "% of a core")],
    Unit.RECALL: [(1, "")],
}
PACKAGES = [
    "crux-store",
    "apsw",
    "msgspec",
    "websockets",
    "langgraph-checkpoint-postgres",
    "langgraph-checkpoint-sqlite",
    "diskcache",
    "redis",
    "hiredis",
    "psycopg",
    "numpy",
    "chromadb",
    "lancedb",
    "sqlite-vec",
    "gptcache",
    "faiss-cpu",
]


def show(figure: float | str, unit: Unit) -> str:
    if isinstance(figure, str):
        return figure
    rounded = float(f"{figure:.3g}")
    step, suffix = next((each for each in STEPS[unit] if rounded >= each[0]), STEPS[unit][-1])
    return f"{rounded / step:g}{suffix}"


def judge(line: Line, target: Target) -> tuple[str, str, str]:
    """The cells for ratio, target and result."""
    ours = line.figures.get(CRUX, "")
    if isinstance(target, Under | AtLeast):
        under = isinstance(target, Under)
        goal = f"{'under' if under else 'at least'} {show(target.limit, line.unit)}"
        if isinstance(ours, str):
            return "–", goal, "not measured"
        return "–", goal, verdict((ours < target.limit) == under)
    if isinstance(target, Beats):
        theirs, goal = line.figures.get(target.peer, ""), f"{target.times:g}× {target.peer}"
    else:
        theirs, goal = line.figures.get(target.other, ""), f"at most {target.times:g}×"
    if isinstance(ours, str) or isinstance(theirs, str):
        return "–", goal, "not measured"
    if isinstance(target, Beats):
        ratio = ours / theirs if line.unit is Unit.RATE else theirs / ours
        return f"{ratio:.2f}×", goal, verdict(ratio >= target.times)
    return f"{ours / theirs:.2f}×", goal, verdict(ours / theirs <= target.times)


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def against_targets(line: Line) -> list[str]:
    shown = {side: show(figure, line.unit) for side, figure in line.figures.items()}
    ours = shown.pop(CRUX, "–")
    others = "; ".join(f"{side} {figure}" for side, figure in shown.items())
    judged = [judge(line, target) for target in line.targets]
    return [line.work, ours, others, *("; ".join(each[i] for each in judged) for i in range(3))]


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def table(table: Table, lines: Sequence[Line]) -> str:
    if table.grid:
        sides = list(dict.fromkeys(side for line in lines for side in line.figures))
        header = ["work", *sides]
        rows = [
            [line.work, *(show(line.figures.get(side, "–"), line.unit) for side in sides)]
            for line in lines
        ]
    else:
        header = ["work", CRUX, "beside", "ratio", "target", "result"]
        rows = [against_targets(line) for line in lines]
    return f"## {table.title}\n\n{markdown(header, rows)}"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def file_system(path: Path) -> str:
    mounts = psutil.disk_partitions(all=True)
    above = [mount for mount in mounts if path.resolve().is_relative_to(mount.mountpoint)]
    return max(reversed(above), key=lambda mount: len(mount.mountpoint)).fstype if above else "?"


def conditions(run: Run, seconds: float) -> str:
    installed = {each.name.lower(): each.version for each in metadata.distributions()}
    packages = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    programs = {
        "Python": platform.python_version(),
        "SQLite in apsw": apsw.sqlite_lib_version(),
        "SQLite in sqlite3": sqlite3.sqlite_version,
        **run.versions,
    }
    memory = psutil.virtual_memory().total / 2**30
    facts = [
        f"Machine: {processor()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()} {platform.release()}, data on {file_system(run.scratch)}.",
        f"Programs: {', '.join(f'{name} {version}' for name, version in programs.items())}.",
        f"Packages: {packages}.",
        f"Timings are medians of {run.rounds} interleaved rounds, with {run.documents:,} documents "
        f"of about 400 bytes unless stated. The run took {seconds:.0f} s.",
    ]
    if run.size != 1:
        facts.append(f"**Run at {run.size:g} of the size for which the targets are set.**")
    return "## Conditions\n\n" + "\n".join(f"- {fact}" for fact in [*facts, *run.notes])
