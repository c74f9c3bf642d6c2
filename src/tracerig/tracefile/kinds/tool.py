"""A tool call, from the reply that asked for it to the request that carried its result."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from tracerig.tracefile.kinds.base import Attributes, Detail, Fact, Line, seconds

if TYPE_CHECKING:
    from tracerig.tracefile.reader import Trace
    from tracerig.tracefile.records import Action

# The roles of what is under a tool call. Both are inferred, and these words say from what.
NAMED, DURING = "tool.call.named", "tool.call.during"
BASES = {NAMED: "inferred from the tool's arguments", DURING: "inferred from time alone"}
_COMMANDS = ("command", "cmd", "commands")


class ToolCall(Detail, frozen=True, kw_only=True, tag="tool.call"):
    # The model's name for this call, where its API has one.
    id: str | None
    name: str
    # JSON text, or the raw input of a tool that takes free text.
    arguments: str
    # The ids of the llm.call that asked for it, and of the one that carried its result.
    asked_by: int
    answered_by: int | None = None
    result: str | None = None
    # None when neither the request, nor a process, nor an MCP server told.
    failed: bool | None = None
    exit_code: int | None = None
    mcp_server: str | None = None

    def title(self) -> str:
        return self.name

    def preview(self) -> str:
        return command_in(self.arguments) or self.arguments

    def facts(self) -> Iterator[Fact]:
        yield Fact("Id", self.id)
        yield Fact("Exit status", self.exit_code)
        yield Fact("MCP server", self.mcp_server)
        yield Fact("Command" if command_in(self.arguments) else "Arguments", self.preview(), content=True)
        yield Fact("Result", self.result, content=True)

    def line(self, action: "Action", trace: "Trace", *, full: bool) -> Line:
        notes = ["failed" if self.failed else "", f"exit {self.exit_code}" if self.exit_code else ""]
        notes.append("no result" if self.result is None else seconds(action))
        return Line(f"{self.name}  {self.preview()}", notes, [("result", self.result or "")])

    def span_name(self) -> str:
        return f"execute_tool {self.name}"

    def attributes(self, trace: "Trace", *, content: bool) -> Attributes:
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": self.name,
            "gen_ai.tool.call.id": self.id,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.arguments": self.arguments if content else None,
            "gen_ai.tool.call.result": self.result if content else None,
        }

    def failure(self) -> tuple[str, str]:
        return ("tool_error", self.result or "") if self.failed else ("", "no request carried its result")


def parsed(arguments: str) -> object:
    try:
        return msgspec.json.decode(arguments)
    except (msgspec.DecodeError, RecursionError):
        return arguments


def command_in(arguments: str) -> str:
    """What a shell tool is asked to run. Empty for any other tool."""
    table = parsed(arguments)
    if not isinstance(table, dict):
        return ""
    for key in _COMMANDS:
        match table.get(key):
            case str(line):
                return line
            case [*words] if all(isinstance(word, str) for word in words):
                return "; ".join(words) if key == "commands" else shlex.join(words)
    return ""
