"""Passes a file through a workspace. `write MEBIBYTES` and `read` print seconds and a digest."""

import json
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from time import perf_counter

import crux
from crux.blocks import Workspace


def main(target: str, key: str | None = None) -> None:
    noise, total = os.urandom(2**20 - 8), [0, 0]

    def counted(pieces: Iterable[bytes]) -> Iterator[bytes]:
        total[:] = 0, 0
        for piece in pieces:
            total[:] = total[0] + len(piece), zlib.crc32(piece, total[1])
            yield piece

    with crux.open(target, key=key) as store:
        files = Workspace(store)
        for request in sys.stdin:
            started = perf_counter()
            if request.startswith("write"):
                count = int(request.split()[1])
                files.write("big", counted(n.to_bytes(8) + noise for n in range(count)))
            else:
                for _ in counted(files.stream("big")):
                    pass
            print(json.dumps([perf_counter() - started, total]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
