"""The floor for live updates: what arrives at /write goes to every other connection, unstored."""

import asyncio
import sys

from websockets.asyncio.server import ServerConnection, broadcast, serve

subscribers: set[ServerConnection] = set()


async def handle(connection: ServerConnection) -> None:
    if connection.request and connection.request.path == "/write":
        async for message in connection:
            broadcast(subscribers, message)
        return
    subscribers.add(connection)
    try:
        await connection.send("null")
        await connection.wait_closed()
    finally:
        subscribers.remove(connection)


async def main(port: int) -> None:
    async with serve(handle, "127.0.0.1", port, ping_interval=None) as server:
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
