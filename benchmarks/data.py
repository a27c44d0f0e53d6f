"""Data in and out, at two sizes."""

import csv
import json
import os
from pathlib import Path
from time import perf_counter

import numpy as np

import crux
from benchmarks import corpus
from benchmarks.figures import CRUX, Figures, Line, Unit
from benchmarks.processes import ROOT, output, program
from benchmarks.run import Run, Table, expect

STORES = {
    "export": "export {}/store.db {}/all.jsonl",
    "import of the export": "import {}/imported.db {}/all.jsonl",
    "backup": "backup {}/store.db {}/copy.db",
    "check": "check {}/imported.db",
}
ROWS = {
    "export to tables": "export {}/store.db {}/tables.db --tables",
    "import of CSV": "import {}/csv.db {}/rows.csv",
    "import of JSON Lines": "import {}/lines.db {}/rows.jsonl",
}


def _compared(
    folders: dict[int, Path], commands: dict[str, str], what: str, each: int = 1
) -> list[Line]:
    """A line of speed and one of memory for each command. `each` is an item's size in bytes."""
    lines = []
    for work, command in commands.items():
        speeds: Figures = {}
        peaks: Figures = {}
        for side, (count, folder) in zip(("smaller", "10× that"), folders.items(), strict=True):
            started = perf_counter()
            words = [word.format(folder) for word in command.split()]
            result, kibibytes = output(program("mover", *words), cwd=ROOT).splitlines()
            speeds[side] = count * each / (perf_counter() - started)
            peaks[side] = int(kibibytes) * 1024.0
            expect(json.loads(result)["documents"], count)
            expect(json.loads(result).get("problems", []), [])
        name = f"{work}, {min(folders):,} {what}"
        lines += [
            Line(name if each == 1 else f"{name}: bytes a second", _unit(each), speeds),
            Line(f"{name}: peak memory", Unit.BYTES, peaks),
        ]
    return lines


def _unit(each: int) -> Unit:
    return Unit.RATE if each == 1 else Unit.BYTES


def _folders(run: Run, count: int) -> dict[int, Path]:
    return {size * run.scaled(count): run.folder() for size in (1, 10)}


def data_documents(run: Run) -> list[Line]:
    """Each command runs once, as a process of its own, whose start and syncs are part of its time.

    Documents have 400 bytes. In the CSV they have 10 columns. Memory is the peak resident
    size, interpreter and all, as Linux reports it. Reads may come from the page cache.
    """
    if not run.wants(CRUX):
        return []
    for count, folder in (folders := _folders(run, 30_000)).items():
        with (
            crux.open(folder / "store.db") as store,
            open(folder / "rows.csv", "w", newline="") as table,
            open(folder / "rows.jsonl", "w") as lines,
        ):
            for first in range(0, count, corpus.BATCH):
                numbers = range(first, min(first + corpus.BATCH, count))
                store.set_many(batch := {corpus.key(n): corpus.document(n) for n in numbers})
                rows = [{"id": key, **value} for key, value in batch.items()]
                lines.writelines(f"{json.dumps(row)}\n" for row in rows)
                header = [] if first else [rows[0].keys()]
                csv.writer(table).writerows([*header, *map(dict.values, rows)])
    return _compared(folders, STORES | ROWS, "documents")


def data_vectors(run: Run) -> list[Line]:
    """As `data_documents`, where each also has a text, a vector of 384 numbers and an index."""
    if not run.wants(CRUX):
        return []
    for count, folder in (folders := _folders(run, 10_000)).items():
        with crux.open(folder / "store.db") as store:
            store.index("group")
            for first in range(0, count, corpus.BATCH):
                numbers = range(first, min(first + corpus.BATCH, count))
                batch = {corpus.key(n): corpus.document(n) for n in numbers}
                vectors = np.random.default_rng(first).normal(size=(len(batch), 384))
                store.set_many(batch, texts=[v["title"] for v in batch.values()], vectors=vectors)
    return _compared(folders, STORES, "with vectors")


def data_blobs(run: Run) -> list[Line]:
    """As `data_documents`, where each has a blob of 5 MB of random bytes."""
    if not run.wants(CRUX):
        return []
    for count, folder in (folders := _folders(run, 10)).items():
        with crux.open(folder / "store.db") as store:
            for number in range(count):
                store.set(corpus.key(number), {}, blobs=[store.blobs.put(os.urandom(5_000_000))])
    return _compared(folders, STORES, "blobs", 5_000_000)


TABLE = Table("data", "Data in and out", [data_documents, data_vectors, data_blobs], grid=True)
