"""One of the demo's worker processes."""

import os
import random
import signal
import sys
import time
from functools import partial

import crux
from crux.transports.cli.demo import STEPS, WORKERS, board

LEASE_SECONDS = 2.5


def claim(tx: crux.CruxStore, worker: str) -> str | None:
    """Take the first open task. Two workers never get the same one."""
    for task in tx.namespace("tasks").scan(filter={"done_by": None}):
        if tx.namespace("leases").set_if_absent(task.key, {"worker": worker}, ttl=LEASE_SECONDS):
            return task.key
    return None


def advance(tx: crux.CruxStore, worker: str, key: str) -> bool:
    """Record one step, if the lease is still this worker's. Says whether to go on."""
    tasks, leases = tx.namespace("tasks"), tx.namespace("leases")
    task, lease = tasks.get(key), leases.get(key)
    if not task or not lease or lease.value["worker"] != worker:
        return False
    step = task.value["step"] + 1
    tasks.patch(key, {"step": step, "done_by": worker if step == STEPS else None})
    if step == STEPS:
        return not leases.delete(key)
    return bool(leases.touch(key, LEASE_SECONDS))


def work(url: str, worker: str) -> None:
    with crux.open(url) as store, store.watch(board) as live:
        for _ in live:  # an idle worker sleeps until the board changes, or a lease expires
            while key := store.mutate(partial(claim, worker=worker)):
                going = True
                while going:
                    time.sleep(random.uniform(0.3, 0.5))
                    going = store.mutate(partial(advance, worker=worker, key=key))
                    if worker == WORKERS[-1]:
                        os._exit(1)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches the whole group: go quietly
    work(*sys.argv[1:])
