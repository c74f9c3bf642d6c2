"""What must have happened for a run to prove anything: a case's `expect` table."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from tracerig.model.ledger import Protocol
from tracerig.model.llm import Api, Outcome
from tracerig.model.script import Count, Encoding

FileChange = Literal["created", "modified", "deleted", "read"]


class Expect(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A key that is left out is not looked at."""

    exit_code: int = 0
    # The workload prints the text of its last successful call.
    prints_reply: bool = True
    calls: Count | None = None
    outcomes: tuple[Outcome, ...] | None = None
    api: Api | None = None
    model: str | None = None
    tls: bool | None = None
    protocol: Protocol | None = None
    # How many connections carried calls.
    connections: Count | None = None
    concurrent: Count | None = None
    websocket: bool | None = None
    tunnel: bool | None = None
    request_encoding: Encoding | None = None
    response_encoding: Encoding | None = None
    request_bytes: Count | None = None
    # Text that a later request must carry as a tool's result: the tool ran.
    tool_result: str | None = None
    # Text in the arguments of a `process.exec` that the trace must show for that tool.
    tool_exec: str | None = None
    # A glob for the file name of the executable that holds the socket.
    caller: str | None = None
    # The caller is a fork that ran no program of its own, so no `process.exec` has its pid.
    forked: bool = False
    # The library that every TLS row must name, or its several names.
    library: str | tuple[str, ...] | None = None
    # Another process holds the socket for the caller, so the truth is the `pid=N` that the workload prints.
    relayed: bool = False
    # The workload also talks to servers that are not the provider, of which the ledger knows nothing.
    other_peers: bool = False
    # Texts that mark a request as a side call, whose reply the workload may never read.
    side_calls: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    # What the scripted tool does in the working folder, by relative path. It prints `tool-pid=N`.
    tool_files: dict[str, FileChange] = {}
    # What the process that makes the calls changes there itself.
    caller_files: dict[str, Literal["created", "modified", "deleted"]] = {}
    # How often the tool tries ${closed_port}.
    refused: Annotated[int, Meta(ge=0)] = 0
    mcp_calls: Count | None = None
