"""Watches one key of a store file, and answers requests on stdin.

`next` waits for a new value and prints the time and the value; `idle SECONDS` waits for none and
prints the share of a core that the whole process used meanwhile.
"""

import json
import sys
import time
from contextlib import closing, suppress

import crux


def main(path: str, namespace: str, key: str) -> None:
    with (
        closing(crux.open(path)) as store,
        store.namespace(namespace).watch(lambda tx: tx.get(key)) as live,
    ):
        for request in sys.stdin:
            if request.startswith("next"):
                doc = live.next(timeout=30)
                value = doc and doc.value
                print(json.dumps([time.monotonic(), value]), flush=True)
            else:
                started, used = time.monotonic(), time.process_time()
                with suppress(TimeoutError):
                    live.next(timeout=float(request.split()[1]))
                print((time.process_time() - used) / (time.monotonic() - started), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
