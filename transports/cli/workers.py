"""Runs a server's processes, and replaces any that dies."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from crux import limits

_PAUSE_SECONDS = 1.0  # so that one which cannot start does not take a core


def supervise(count: int, work: Callable[[], None]) -> None:
    """Keep `count` processes at `work`, which must pickle, until this one is interrupted."""
    context = multiprocessing.get_context("spawn")
    running: list[BaseProcess] = []
    try:
        while True:
            while len(running) < count:
                (process := context.Process(target=_work, args=[work])).start()
                running.append(process)
            wait([process.sentinel for process in running])
            time.sleep(_PAUSE_SECONDS)
            for dead in [process for process in running if not process.is_alive()]:
                running.remove(dead)
                logging.getLogger("crux.server").error(
                    "worker %s ended with status %s; starting another", dead.pid, dead.exitcode
                )
    finally:
        for each in running:
            each.terminate()
        deadline = time.monotonic() + 3 * limits.STOP_SECONDS
        for each in running:
            each.join(deadline - time.monotonic())
            each.kill()


def _work(work: Callable[[], None]) -> None:
    if hasattr(os, "setpgrp"):  # or Ctrl-C would reach it twice, and the second means "at once"
        os.setpgrp()
    threading.Thread(target=_follow_parent, daemon=True).start()
    work()


def _follow_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
