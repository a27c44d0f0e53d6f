"""Writes new documents to one namespace in PostgreSQL, and answers requests on stdin.

`ready` prints true; `TASKS SECONDS` writes for that long and prints how many it wrote.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

import crux
from benchmarks import corpus


async def main(system: str, url: str, namespace: str) -> None:
    async with AsyncExitStack() as stack:
        write: Callable[..., Awaitable[object]]
        if system == "crux":
            write = stack.enter_context(crux.open(url)).namespace(namespace).aset
        else:
            from langgraph.store.postgres import AsyncPostgresStore

            peer = AsyncPostgresStore.from_conn_string(url, pool_config={"max_size": 10})
            await (store := await stack.enter_async_context(peer)).setup()
            write = partial(store.aput, (namespace,))
        documents = corpus.new_documents(0)

        async def work(until: float) -> int:
            written = 0
            while time.monotonic() < until:
                await write(*next(documents))
                written += 1
            return written

        while request := (await asyncio.to_thread(sys.stdin.readline)).split():
            if request == ["ready"]:
                print("true", flush=True)
            else:
                until = time.monotonic() + float(request[1])
                counts = await asyncio.gather(*(work(until) for _ in range(int(request[0]))))
                print(sum(counts), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
