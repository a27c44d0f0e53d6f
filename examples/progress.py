"""Three asyncio agents report their progress, and one live query shows all of it."""

import asyncio

from pydantic import BaseModel

import crux

STEPS = 3


class Progress(BaseModel):
    step: int


async def agent(agents: crux.CruxStore[Progress], name: str, pace: float) -> None:
    for step in range(1, STEPS + 1):
        await asyncio.sleep(pace)
        await agents.aset(name, Progress(step=step))


def overview(tx: crux.CruxStore[Progress]) -> dict[str, int]:
    return {doc.key: doc.value.step for doc in tx.scan()}


async def main() -> None:
    paces = {"reader": 0.05, "writer": 0.08, "critic": 0.13}
    async with await crux.aopen(":memory:") as store, asyncio.TaskGroup() as group:
        agents = store.namespace("agents").typed(Progress)
        for name, pace in paces.items():
            group.create_task(agent(agents, name, pace))
        async with agents.watch(overview) as live:
            async for steps in live:
                print(steps)
                if steps == dict.fromkeys(paces, STEPS):
                    break


if __name__ == "__main__":
    asyncio.run(main())
