"""Two MCP clients share a memory: one corrects the other, which hears of it.

Each starts its own `crux mcp`, as Claude and Cursor do. It needs the `mcp` extra.
"""

import asyncio
import sys
import tempfile
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters, types


def assistant(name: str, path: Path) -> Client:
    server = StdioServerParameters(command=sys.executable, args=["-m", "crux", "mcp", str(path)])
    return Client(server, client_info=types.Implementation(name=name, version="1"))


async def call(client: Client, tool: str, **arguments: Any) -> Any:
    return (await client.call_tool(tool, arguments)).structured_content["result"]


async def main(path: Path) -> None:
    async with assistant("writer", path) as writer, assistant("editor", path) as editor:
        await call(writer, "add_memory", content="The launch is on Monday")

        async with writer.listen(resource_subscriptions=["crux://memories"]) as changes:
            [memory] = await call(editor, "search_memory", query="when is the launch?")
            print(f"The editor reads: {memory['memory']} (by {memory['by']})")
            await call(editor, "update_memory", id=memory["id"], content="The launch is on Friday")
            print(f"The writer hears that {(await anext(changes)).uri} has changed")

        [memory] = await call(writer, "search_memory", query="launch")
        print(f"The writer reads: {memory['memory']} (corrected by {memory['corrected_by']})")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder, "memory.db")))
