"""The SDK's server with one tool that does nothing: on stdio, or on the port that is given."""

import sys

from mcp.server import MCPServer

server = MCPServer("bare", log_level="ERROR")


@server.tool()
def nothing() -> bool:
    """Do nothing."""
    return True


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]), json_response=True)
    else:
        server.run()
