"""The claim: what a tracer says that it saw. This is the published evidence format."""

from typing import Any, Literal, cast

import msgspec
from msgspec import Struct

from tracerig.model.conversation import Turn
from tracerig.model.llm import Message, Outcome, Reply

Direction = Literal["outbound", "inbound"]
Source = Literal["TlsUserSpace", "Syscall"]
Change = Literal["created", "modified", "deleted", "renamed", "read"]
Reached = Literal["connected", "refused", "failed"]
# An object of its own, so that a status that was left out can be told from a stated `success`.
_UNSTATED = cast(Outcome, "".join(["suc", "cess"]))


class Row(Struct, frozen=True, kw_only=True):
    """Plaintext that a process wrote (outbound) or read (inbound)."""

    # Any name that the rows of one connection share. They join up in the order of the list.
    stream: str
    direction: Direction
    source: Source
    library: str
    data: bytes
    symbol: str = ""
    pid: int | None = None
    # False when the tracer knows that bytes of this row, or just before it, are missing.
    complete: bool = True
    server_port: int | None = None


class Http(Struct, frozen=True, kw_only=True):
    """The detail of an `http.message`. A request has a method and a path, a response a status."""

    direction: Direction
    method: str | None = None
    path: str | None = None
    status: int | None = None
    # Of a whole body, with framing and content encoding removed. It ties the message to one call.
    body_sha256: str | None = None


class Request(Struct, frozen=True, kw_only=True):
    """The detail of an `llm.request`: what was asked, in one or more of three forms, each of which is judged.

    `body` is the JSON as sent, `conversation` is its neutral form, and `messages` are its roles and texts.
    """

    model: str | None = None
    # The tracer has one place for the model, so `model` may be the one that the reply names.
    either_model: bool = False
    body: dict[str, Any] | None = None
    messages: tuple[Message, ...] | None = None
    conversation: tuple[Turn, ...] | None = None


class Program(Struct, frozen=True, kw_only=True):
    """The detail of a `process.exec`."""

    executable: str
    argv: tuple[str, ...] = ()
    parent_pid: int | None = None
    # Of the process, if this was its last program. A signal is its number negated, or 128 plus its number.
    exit_code: int | None = None


class Server(Struct, frozen=True, kw_only=True):
    """Where a call or an HTTP message went: a name or an address, and a port."""

    host: str | None = None
    port: int | None = None


class File(Struct, frozen=True, kw_only=True):
    """The detail of a `file.read`, `file.write` or `file.modify`. A failed attempt has the status `error`."""

    # Absolute.
    path: str
    # None for a change that the tracer cannot tell from others.
    change: Change | None = None
    # The former path, if it was renamed.
    source: str | None = None


class Connection(Struct, frozen=True, kw_only=True):
    """The detail of a `net.connection`: an outgoing TCP connection, or an attempt at one."""

    address: str
    port: int
    host: str | None = None
    outcome: Reached | None = None


class Mcp(Struct, frozen=True, kw_only=True):
    """The detail of an `mcp.tool_call`. A tool that failed has the status `error`."""

    tool: str
    # The name that the server gave itself.
    server: str | None = None
    arguments: dict[str, Any] | None = None
    # The texts of its result, a line apart.
    result: str | None = None


class Action(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that happened. Its kind says which of the details it has. Times are Unix nanoseconds."""

    id: str
    # http.message, llm.call, llm.request, llm.response, process.exec, agent.invocation, file.read,
    # file.write, file.modify, net.connection, mcp.tool_call, or any other.
    kind: str
    pid: int | None = None
    status: Outcome = _UNSTATED
    http: Http | None = None
    request: Request | None = None
    response: Reply | None = None
    program: Program | None = None
    file: File | None = None
    connection: Connection | None = None
    mcp: Mcp | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    server: Server | None = None
    # Of an `llm.call` or its `llm.response`: the model and the id that the reply names, and its HTTP status.
    response_model: str | None = None
    response_id: str | None = None
    http_status: int | None = None
    # The status says only whether an error was raised, as a span's does. Then `error` covers a cut reply
    # too, and `success` a reply that the client chose to leave.
    coarse_status: bool = False
    # The detail of any other kind of action, named as the attributes of its span.
    attributes: dict[str, Any] | None = None

    @property
    def states_status(self) -> bool:
        return self.status is not _UNSTATED


class Link(Struct, frozen=True, kw_only=True):
    """An edge between two actions, by their ids, with a role such as `llm.call.request`."""

    parent: str
    child: str
    role: str


class Evidence(Struct, frozen=True, kw_only=True):
    """All that a tracer claims about one run."""

    version: Literal[1]
    health: Literal["clean", "degraded"] = "clean"
    diagnostics: tuple[str, ...] = ()
    rows: tuple[Row, ...] = ()
    actions: tuple[Action, ...] = ()
    links: tuple[Link, ...] = ()
    # The actions at the top of the tracer's action tree.
    roots: tuple[str, ...] = ()
    # An ExportTraceServiceRequest in OTLP's JSON encoding.
    otlp: dict[str, Any] | None = None
    # An ExportLogsServiceRequest likewise, for a tracer that puts what was said in log records.
    otlp_logs: dict[str, Any] | None = None


def json_schema() -> dict[str, Any]:
    """The format as a JSON Schema. docs/evidence.schema.json is this, written out."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Evidence)}


if __name__ == "__main__":
    print(msgspec.json.format(msgspec.json.encode(json_schema())).decode())
