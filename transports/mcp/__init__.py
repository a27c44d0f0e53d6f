"""A memory space over the Model Context Protocol, on its official SDK.

    settings, seat    who a client acts as, and the space and tools that it is given
    tools, budget     a block's tool as MCP has it, and its result within a budget of tokens
    resources         what can be read by URI, which `notifying` follows
    service           the SDK's server with those as its handlers, for either transport
    endpoint, line    /mcp: the check of each request, and all that one key has open

The SDK is an extra, and slow to import, so `settings` and `endpoint` do without it.
"""

from importlib.util import find_spec

from crux.errors import Unavailable

NO_SPACE_KEY = "MCP takes a space key, which is one that is made with a tenant"


def need_sdk() -> None:
    if not (find_spec("mcp") and find_spec("mcp_types")):  # the second came with version 2
        raise Unavailable(
            "MCP needs version 2 of its SDK; install Crux with its `mcp` extra, as with "
            '`pip install ".[mcp]"` in a clone'
        )
