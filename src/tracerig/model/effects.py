"""The truth about what a run did beside its calls: to its working folder, its peers and its MCP server."""

from typing import Any, Literal

from msgspec import Struct


class Entry(Struct, frozen=True, kw_only=True):
    """A file, a link or a folder."""

    # Of a file's content or a link's target. None for a folder.
    sha256: str | None
    size: int
    modified_ns: int
    inode: int
    # Its time of access has moved since the run began.
    accessed: bool = False


class McpCall(Struct, frozen=True):
    server: str
    tool: str
    arguments: dict[str, Any]
    result: str
    failed: bool


class Effects(Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    # With its links resolved. The keys of the next two are relative to it.
    work: str
    before: dict[str, Entry]
    after: dict[str, Entry]
    # On 127.0.0.1: a port of the suite's, how many connections it took, and a port that is closed.
    open_port: int
    accepted: int
    closed_port: int
    mcp_calls: tuple[McpCall, ...]

    def changes(self) -> dict[str, Literal["created", "modified", "deleted"]]:
        """Of the content of files and links."""
        before, after = (
            {path: x.sha256 for path, x in side.items() if x.sha256} for side in (self.before, self.after)
        )
        return {
            path: "created" if path not in before else "modified" if path in after else "deleted"
            for path in sorted(before.keys() | after.keys())
            if before.get(path) != after.get(path)
        }
