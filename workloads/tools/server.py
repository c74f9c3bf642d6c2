"""The suite's MCP server, on the official SDK: `server.py LEDGER [PORT]`. With no port it speaks stdio.

Each tool call goes to the socket LEDGER as it is answered. That is the truth for the `mcp` level.
"""

import json
import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, TextContent

NAME = "tracerig-tools"
server = MCPServer(NAME, log_level="WARNING")


def answer(tool: str, arguments: dict[str, object], text: str, *, failed: bool = False) -> CallToolResult:
    entry = {"server": NAME, "tool": tool, "arguments": arguments, "result": text, "failed": failed}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as ledger:
        ledger.sendto(json.dumps(entry).encode(), sys.argv[1])
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=failed)


@server.tool()
def shout(text: str) -> CallToolResult:
    """Say a text in capitals."""
    return answer("shout", {"text": text}, f"{text.upper()} ✓")


@server.tool()
def lookup(key: str) -> CallToolResult:
    """Look a key up in a table that is empty."""
    return answer("lookup", {"key": key}, f"there is no entry {key}", failed=True)


if __name__ == "__main__" and sys.argv[2:]:
    listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
    print("listening", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])
elif __name__ == "__main__":
    server.run()
