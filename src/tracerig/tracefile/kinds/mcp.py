"""A call of a tool on an MCP server."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import msgspec

from tracerig.model import evidence
from tracerig.tracefile.kinds.base import Attributes, Detail, Fact, Line, seconds
from tracerig.tracefile.kinds.http import split_authority

if TYPE_CHECKING:
    from tracerig.tracefile.reader import Trace
    from tracerig.tracefile.records import Action


class McpToolCall(Detail, frozen=True, kw_only=True, tag="mcp.tool_call"):
    span_kind: ClassVar[Literal["internal", "client"]] = "client"

    # The name that the server gave itself.
    server: str | None
    # The HTTP request's. None over stdio.
    authority: str | None
    protocol_version: str | None
    request_id: str
    tool: str
    arguments: dict[str, Any]
    # As the server sent it, with `isError` if the tool failed.
    result: dict[str, Any] | None = None
    # Why there is no result, with JSON-RPC's code or the HTTP status if the server refused.
    reason: str = ""
    code: int | None = None

    @property
    def text(self) -> str | None:
        """The result's texts, a line apart, or else its JSON."""
        if self.result is None:
            return None
        parts = self.result.get("content")
        texts = (
            [each.get("text") for each in parts if isinstance(each, dict)] if isinstance(parts, list) else []
        )
        return "\n".join(each for each in texts if isinstance(each, str)) or _json(self.result)

    def title(self) -> str:
        return f"{self.server or '?'} {self.tool}"

    def facts(self) -> Iterator[Fact]:
        yield Fact("Transport", f"HTTP to {self.authority}" if self.authority else "stdio")
        yield Fact("Protocol", self.protocol_version)
        yield Fact("Arguments", _json(self.arguments), content=True)
        yield Fact("Result", self.text, content=True)
        yield Fact("Problem", self.reason or None, content=True)

    def line(self, action: "Action", trace: "Trace", *, full: bool) -> Line:
        status = {"success": "", "error": "failed", "incomplete": "no result"}[action.status]
        notes = [status, self.authority or "stdio", seconds(action)]
        texts = [("result", self.text or ""), ("problem", self.reason)]
        return Line(f"{self.title()} {_json(self.arguments)}", notes, texts)

    def span_name(self) -> str:
        return f"tools/call {self.tool}"

    def attributes(self, trace: "Trace", *, content: bool) -> Attributes:
        host, port = split_authority(self.authority)
        return {
            "mcp.method.name": "tools/call",
            "mcp.protocol.version": self.protocol_version,
            "jsonrpc.request.id": self.request_id,
            "rpc.response.status_code": None if self.code is None else str(self.code),
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": self.tool,
            "gen_ai.tool.call.arguments": _json(self.arguments) if content else None,
            "gen_ai.tool.call.result": _json(self.result) if content and self.result else None,
            "network.transport": "tcp" if self.authority else "pipe",
            "server.address": host or None,
            "server.port": port,
            "tracerig.mcp.server": self.server,
        }

    def failure(self) -> tuple[str, str]:
        return ("tool_error", self.text or "") if self.result else (str(self.code or ""), self.reason)

    def claim(self, trace: "Trace") -> Attributes:
        call = evidence.Mcp(server=self.server, tool=self.tool, arguments=self.arguments, result=self.text)
        return {"mcp": call}


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
