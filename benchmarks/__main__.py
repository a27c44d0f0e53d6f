"""Measure Crux beside its peers. Tables go to stdout as Markdown, progress to stderr."""

import argparse
import inspect
import os
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import (
    blocks,
    browser,
    cache,
    console,
    data,
    documents,
    frameworks,
    interfaces,
    langgraph_store,
    live,
    mcp_server,
    memory,
    postgres,
    recall,
    report,
    scale,
    search,
    search_scale,
    spaces,
    work,
    workspace,
)
from benchmarks.run import PEERS, Run

TABLES = [documents.TABLE, live.TABLE, memory.TABLE, interfaces.TABLE, scale.TABLE]
TABLES += [search.TABLE, search_scale.TABLE, search_scale.INTERFACES]
TABLES += [recall.TABLE, blocks.TABLE, blocks.INTERFACES]
TABLES += [work.TABLE, work.INTERFACES, cache.TABLE]
TABLES += [workspace.TABLE, workspace.INTERFACES]
TABLES += [spaces.TABLE, spaces.INTERFACES]
TABLES += [mcp_server.TABLE]
TABLES += [langgraph_store.TABLE, frameworks.TABLE]
TABLES += [data.TABLE]
TABLES += [browser.TABLE]
TABLES += [console.TABLE]
TABLES += [postgres.TABLE]
SYSTEMS = ["crux", *PEERS]


def parse_arguments() -> argparse.Namespace:
    names = {table.name: [row.__name__ for row in table.rows] for table in TABLES}
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{table}: {' '.join(rows)}" for table, rows in names.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="tables or rows, listed below (default: all)")
    add("--only", action="append", choices=SYSTEMS, help="measure this system; may be repeated")
    add("--size", type=float, default=1.0, help="share of the full size, e.g. 0.05 for a trial")
    add("--rounds", type=int, default=5, help="rounds behind each median (default: 5)")
    # /tmp is often in memory, where fsync is free.
    add("--dir", default="/var/tmp", help="a folder on the disk to measure (default: /var/tmp)")
    add("--texts", type=Path, help="for search: a gzip file of 101,000 different lines of text")
    add("--conversations", type=Path, help="for recall: a JSON file in the form of LoCoMo's")
    add("--pairs", type=Path, help='for the cache: JSON lines of {"a", "b", "same"}')
    add("--methods", action="store_true", help="print how each row is measured, and stop")
    arguments = parser.parse_args()
    if unknown := set(arguments.names).difference(names, *names.values()):
        parser.error(f"no table or row is called {', '.join(sorted(unknown))}; see --help")
    if arguments.size <= 0 or arguments.rounds < 1:
        parser.error("--size and --rounds must be positive")
    return arguments


def allow_many_sockets() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_000 if hard == resource.RLIM_INFINITY else min(hard, 10_000)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def main() -> int:
    arguments = parse_arguments()
    chosen = [(table, rows) for table in TABLES if (rows := table.choose(arguments.names))]
    if arguments.methods:
        for _, rows in chosen:
            for row in rows:
                print(f"### {row.__name__}\n\n{inspect.getdoc(row)}\n")
        return 0

    allow_many_sockets()
    os.environ |= {"ANONYMIZED_TELEMETRY": "False", "ORT_DISABLE_TELEMETRY": "1"}
    # Unwinding is what stops the servers and removes the data.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="crux-bench-", dir=arguments.dir) as scratch:
        run = Run(
            Path(scratch),
            arguments.size,
            arguments.rounds,
            arguments.only or SYSTEMS,
            arguments.texts,
            arguments.conversations,
            arguments.pairs,
        )
        for table, rows in chosen:
            if lines := [line for row in rows for line in run.measure(row)]:
                print(report.table(table, lines), end="\n\n", flush=True)
        print(report.conditions(run, time.monotonic() - started))
    return 1 if run.failed else 0


if __name__ == "__main__":
    sys.exit(main())
