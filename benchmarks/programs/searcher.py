"""Opens a search system in a fresh interpreter. Each line on stdin is a step, and gets its figure.

`first` gives the seconds from before the open to the first hits. `growth` gives the bytes by which
the process has grown since before the open, after 100 searches; `tenants COUNT` the same, after a
search of each of so many namespaces.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks.processes import resident
from benchmarks.searchers import SYSTEMS

LIBRARIES = {
    "Crux": "crux.search.ranking",
    "Chroma": "chromadb",
    "LanceDB": "lancedb",
    "sqlite-vec": "sqlite_vec",
}


def main(name: str, folder: str, vector: str, options: str = "{}") -> None:
    import_module(LIBRARIES[name])
    query = np.array(json.loads(vector), np.float32)
    before, started = resident(os.getpid()), perf_counter()
    system = SYSTEMS[name](Path(folder), **json.loads(options))
    found = system.search(query)
    elapsed = perf_counter() - started
    for request in sys.stdin:
        match request.split():
            case ["first"]:
                print(json.dumps([elapsed, found]), flush=True)
                continue
            case ["tenants", count]:
                for tenant in range(int(count)):
                    assert system.store.namespace(str(tenant)).search(vector=query)
            case _:
                for _ in range(100):
                    system.search(query)
        print(resident(os.getpid()) - before, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
