"""Four processes add to one counter in one file. No update is lost."""

import multiprocessing
import tempfile
from pathlib import Path

import crux


def add_one(tx: crux.CruxStore) -> None:
    doc = tx.get("visits")
    tx.set("visits", {"count": doc.value["count"] + 1 if doc else 1})


def work(path: Path) -> None:
    with crux.open(path) as store:
        for _ in range(100):
            store.mutate(add_one)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "counter.db")
        with multiprocessing.get_context("spawn").Pool(4) as pool:
            pool.map(work, [path] * 4)
        with crux.open(path) as store:
            print(store.get("visits"))
