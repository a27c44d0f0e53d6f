"""Opens a store in a fresh interpreter and reads a document; then answers requests on stdin.

`open` prints the seconds from before the import to the document, and the document. `use COUNT`
reads across a store of COUNT documents and rewrites some, as a process in service would have.
Nothing is imported ahead of the clock that a store could also need.
"""

import sys
import time

TYPE_CHECKING = False  # importing `typing` for this would take that cost off the clock
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

FIRST = "doc-00000000"


def serve_crux(path: str, namespace: str) -> None:
    started = time.perf_counter()
    import crux

    store = crux.open(path)
    notes = store.namespace(namespace)

    def get(key: str) -> object:
        doc = notes.get(key)
        return doc and doc.value

    try:
        serve(started, get, notes.set, lambda: notes.list(limit=50))
    finally:
        store.close()


def serve_langgraph(path: str, namespace: str) -> None:
    started = time.perf_counter()
    from langgraph.store.sqlite import SqliteStore

    with SqliteStore.from_conn_string(path) as store:
        store.setup()

        def get(key: str) -> object:
            item = store.get((namespace,), key)
            return item and item.value

        serve(
            started,
            get,
            lambda key, value: store.put((namespace,), key, value),
            lambda: store.search((namespace,), limit=50),
        )


def serve(
    started: float,
    get: "Callable[[str], object]",
    put: "Callable[[str, Any], object]",
    page: "Callable[[], object]",
) -> None:
    value = get(FIRST)
    elapsed = time.perf_counter() - started
    import json

    for request in sys.stdin:
        if request.startswith("use"):
            count = int(request.split()[1])
            keys = [f"doc-{step * 7_919 % count:08d}" for step in range(20_000)]
            for key in keys:
                get(key)
            for key in keys[:200]:
                put(key, get(key))
            page()
        print(json.dumps([elapsed, value]), flush=True)


if __name__ == "__main__":
    {"crux": serve_crux, "langgraph": serve_langgraph}[sys.argv[1]](*sys.argv[2:])
