"""The kinds of action. To add one, write a module with a subclass of `Detail`, and give it a line here."""

import pkgutil
from functools import cache

import msgspec

from tracerig.tracefile.kinds.base import Detail
from tracerig.tracefile.kinds.unknown import Unknown

KINDS = {
    "agent.invocation": f"{__name__}.process:Invocation",
    "file.bulk_read": f"{__name__}.file:BulkRead",
    "file.modify": f"{__name__}.file:FileModify",
    "file.read": f"{__name__}.file:FileRead",
    "file.write": f"{__name__}.file:FileWrite",
    "http.message": f"{__name__}.http:HttpMessage",
    "llm.call": f"{__name__}.llm:LlmCall",
    "llm.request": f"{__name__}.llm:LlmRequest",
    "llm.response": f"{__name__}.llm:LlmResponse",
    "mcp.tool_call": f"{__name__}.mcp:McpToolCall",
    "net.connection": f"{__name__}.net:Connection",
    "process.exec": f"{__name__}.process:Exec",
    "tool.call": f"{__name__}.tool:ToolCall",
}


def decode(kind: str, stored: str | bytes) -> Detail:
    """Fields that a later release added are passed over. Raises msgspec.DecodeError."""
    if kind in KINDS:
        return _decoder(KINDS[kind]).decode(stored)
    fields = msgspec.json.decode(stored, type=dict[str, object])
    fields.pop("kind", None)
    return Unknown(name=kind, fields=fields)


@cache
def _decoder(name: str) -> "msgspec.json.Decoder[Detail]":
    return msgspec.json.Decoder(pkgutil.resolve_name(name))
