"""Child processes, each stopped when the row that started it ends."""

import json
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil

from benchmarks.run import Run

LOOPBACK = "127.0.0.1"
ROOT = Path(__file__).parent.parent
PATIENCE = 60.0  # seconds to wait for anything before calling it a failure

Command = Sequence[str | Path]


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def output(command: Command, **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise ChildProcessError(f"{command[0]} exited with {done.returncode}: {done.stderr[-500:]}")
    return str(done.stdout).strip()


def stop(process: "subprocess.Popen[Any]", how: signal.Signals = signal.SIGTERM) -> None:
    process.send_signal(how)
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def listen(
    run: Run,
    command: Command,
    port: int,
    ready: Callable[[], object] | None = None,
    stop_with: signal.Signals = signal.SIGTERM,
    **options: Any,
) -> int:
    """Start a server, wait until it takes connections and is `ready`, and return its process id."""
    log = run.folder() / "log"
    with log.open("wb") as sink:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, **options
        )
    run.defer(lambda: stop(process, stop_with))
    deadline = time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            listening = probe.connect_ex((LOOPBACK, port)) == 0
        if listening and (ready is None or ready()):
            return process.pid
        time.sleep(0.02)
    raise ChildProcessError(f"{command[0]} did not start: {log.read_text()[-1_000:]}")


def program(name: str, *arguments: str | Path) -> Command:
    return [sys.executable, "-m", f"benchmarks.programs.{name}", *arguments]


class Dialogue:
    """A child that answers each line on stdin with a line of JSON, and exits when stdin ends."""

    def __init__(self, command: Command) -> None:
        self.process = subprocess.Popen(
            command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def tell(self, request: str) -> None:
        print(request, file=self.process.stdin, flush=True)

    def hear(self) -> Any:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return json.loads(line)
        raise ChildProcessError(f"a child exited with {self.process.wait()} before it answered")

    def ask(self, request: str) -> Any:
        self.tell(request)
        return self.hear()

    def close(self) -> None:
        try:
            self.process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            stop(self.process)


def resident(pid: int) -> float:
    return float(psutil.Process(pid).memory_info().rss)


def allocated(pid: int) -> float:
    """Resident bytes less those mapped from files, where the platform tells them apart."""
    memory = psutil.Process(pid).memory_info()
    return float(memory.rss - getattr(memory, "shared", 0))


def footprint(pid: int) -> float:
    """Bytes held by a process and its children, with the pages they share counted once."""
    parent = psutil.Process(pid)
    usage = [process.memory_full_info() for process in [parent, *parent.children(recursive=True)]]
    return float(sum(getattr(memory, "pss", memory.uss) for memory in usage))
