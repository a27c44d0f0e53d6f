"""The SDK's own client, on each transport and in each era of the protocol."""

import asyncio
import json
import sys
import warnings
from contextlib import AsyncExitStack, asynccontextmanager
from urllib.parse import urlencode

import httpx2
import pytest
from mcp import Client, MCPDeprecationWarning, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from crux.blocks import Principal, Spaces
from tests.cli.conftest import shell  # noqa: F401
from tests.server.conftest import PATIENCE, site  # noqa: F401

MEMBER = ["read", "write", "feedback", "curate", "share"]
HTTP = ["http", "http handshake"]
WAYS = [*HTTP, "stdio handshake", "stdio ws"]


def on(*ways):
    return pytest.mark.parametrize("connect", ways, indirect=True)


class Assistant:
    """Its attributes are the tools. Each gives its result, and asserts that it did not fail."""

    def __init__(self, stack):
        self.client = None
        self._stack = stack
        self._updates = asyncio.Queue()
        self._streams = []

    def __getattr__(self, tool):
        async def call(**arguments):
            return (await self.whole(tool, **arguments))["result"]

        return call

    async def whole(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.structured_content

    async def refusal(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}

    async def found(self, query):
        return sorted(each["memory"] for each in await self.search_memory(query=query))

    async def read(self, uri):
        [content] = (await self.client.read_resource(uri)).contents
        return json.loads(content.text)["result"]

    async def follow(self, *uris):
        if self.client.protocol_version < "2026":
            with warnings.catch_warnings(action="ignore", category=MCPDeprecationWarning):
                for uri in uris:
                    await self.client.subscribe_resource(uri)
            return
        listening = self.client.listen(resource_subscriptions=uris)
        task = asyncio.create_task(self._hear(await self._stack.enter_async_context(listening)))
        self._streams.append(task)
        self._stack.callback(task.cancel)

    async def update(self):
        return await asyncio.wait_for(self._updates.get(), PATIENCE)

    async def updates_before(self, uri):
        """Those that come before this one, and a little after it, since each has its own watch."""
        others = []
        while (heard := await self.update()) != uri:
            others.append(heard)
        await asyncio.sleep(0.1)
        others += [self._updates.get_nowait() for _ in range(self._updates.qsize())]
        return [each for each in others if each != uri]

    async def ended(self):
        """Wait for the server to end its `listen` streams, in good order."""
        await asyncio.wait_for(asyncio.gather(*self._streams), PATIENCE)

    async def on_message(self, message):
        if isinstance(message, types.ResourceUpdatedNotification) and not self._streams:
            self._updates.put_nowait(message.params.uri)

    async def _hear(self, stream):
        async for event in stream:
            self._updates.put_nowait(event.uri)


@asynccontextmanager
async def assistant(transport, name="assistant", mode="auto"):
    async with AsyncExitStack() as stack:
        made = Assistant(stack)
        info = types.Implementation(name=name, version="1")
        client = Client(transport, client_info=info, mode=mode, message_handler=made.on_message)
        made.client = await stack.enter_async_context(client)
        yield made


def by_stdio(*args, errors=sys.__stderr__, **options):
    command = ["-m", "crux", "mcp", *map(str, args)]
    return stdio_client(
        StdioServerParameters(command=sys.executable, args=command, **options), errors
    )


@asynccontextmanager
async def by_http(url, secret, **settings):
    headers = {"authorization": f"Bearer {secret}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=PATIENCE) as http,
        streamable_http_client(f"{url}?{urlencode(settings)}", http_client=http) as streams,
    ):
        yield streams


def url_of(running):
    return f"{running.url.replace('ws', 'http', 1)}/mcp"


def native(site, agent="native"):  # noqa: F811
    return Spaces(site.store, Principal("acme", "kim", agent))["personal"]


def space_key(site, **bound):  # noqa: F811
    usual = {"tenant": "acme", "user": "kim", "agent": "*", "permissions": MEMBER, "spaces": ["*"]}
    return site.keys.create("test", **usual | bound)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def connect(request, site):  # noqa: F811
    """Connects an assistant to the site's store: by its key, or on the file by the same options."""
    way = getattr(request, "param", "http")
    mode = "legacy" if "handshake" in way else "auto"

    def connect(name="assistant", *, tenant="acme", user="kim", key=None, **settings):
        key = key or space_key(site, tenant=tenant, user=user)[1]
        if "http" in way:
            return assistant(by_http(url_of(site.running), key, **settings), name, mode)
        options = [
            f"--{setting.replace('_', '-')}" + ("" if value is True else f"={value}")
            for setting, value in settings.items()
        ]
        if "ws" in way:
            transport = by_stdio(site.running.url, *options, env={"CRUX_KEY": key})
        else:
            transport = by_stdio(site.path, f"--tenant={tenant}", f"--user={user}", *options)
        return assistant(transport, name, mode)

    return connect
