"""What a trace holds. Times are Unix nanoseconds."""

from typing import Any, Literal

from msgspec import Struct

from tracerig.model.evidence import Direction, Source
from tracerig.model.llm import Api, Message, Outcome, Reply, ToolCall, Usage

# incomplete: the tracer was killed, or could not write any more.
State = Literal["running", "finished", "incomplete"]
Health = Literal["clean", "degraded"]


class Run(Struct, frozen=True, kw_only=True):
    # 32 hex digits: the trace id of an OTLP export.
    id: str
    name: str
    command: tuple[str, ...]
    tracer_version: str
    start_ns: int
    # Both None unless the trace is finished. A negative return code is a signal.
    end_ns: int | None = None
    returncode: int | None = None


class Diagnostic(Struct, frozen=True):
    time_ns: int
    pid: int | None
    code: str
    message: str
    degrades: bool
    count: int = 1

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" + (f" ({self.count} times)" if self.count > 1 else "")


class Stream(Struct, frozen=True):
    """The plaintext of one connection."""

    id: int
    pid: int
    source: Source
    library: str
    server_port: int | None


class Row(Struct, frozen=True):
    """Bytes that a process wrote or read, masked; or, with no data, a gap of `lost` bytes."""

    stream: int
    direction: Direction
    time_ns: int
    pid: int
    symbol: str
    data: bytes
    lost: int


class Exec(Struct, frozen=True, kw_only=True, tag="process.exec", tag_field="kind"):
    executable: str
    argv: tuple[str, ...]
    # None if the process went on to another exec, or its end was not seen.
    returncode: int | None = None
    # The process that forked this one. None for the traced command itself.
    parent_pid: int | None = None


class Invocation(Struct, frozen=True, kw_only=True, tag="agent.invocation", tag_field="kind"):
    executable: str


class HttpMessage(Struct, frozen=True, kw_only=True, tag="http.message", tag_field="kind"):
    stream: int
    # outbound for a request, inbound for a response.
    direction: Direction
    protocol: str
    # A request's; None in a response, or when lost bytes hide them.
    method: str | None = None
    path: str | None = None
    authority: str | None = None
    status: int | None = None
    headers: tuple[tuple[str, str], ...]
    body_size: int
    body_sha256: str
    problem: str


class LlmCall(Struct, frozen=True, kw_only=True, tag="llm.call", tag_field="kind"):
    stream: int
    api: Api
    model: str | None
    authority: str | None
    websocket: bool
    prewarm: bool
    request_sha256: str
    # The ids of its llm.request and llm.response. This and all below are unset until the call ends.
    request: int
    response: int | None = None
    response_sha256: str | None = None
    http_status: int | None = None
    first_chunk_ns: int | None = None
    # Why it is not a success.
    reason: str = ""


class LlmRequest(Struct, frozen=True, kw_only=True, tag="llm.request", tag_field="kind"):
    model: str | None
    body: dict[str, Any] | None
    messages: tuple[Message, ...]


class LlmResponse(Struct, frozen=True, kw_only=True, tag="llm.response", tag_field="kind"):
    model: str | None
    id: str | None
    reply: Reply


Detail = Exec | Invocation | HttpMessage | LlmCall | LlmRequest | LlmResponse


def kind_of(detail: Detail) -> str:
    return str(detail.__struct_config__.tag)


class Action(Struct, kw_only=True):
    id: int
    # Its place in the action tree, and the role of that link. The root has neither.
    parent: int | None
    role: str | None
    pid: int
    start_ns: int
    # None, with the status `incomplete`, until it has ended.
    end_ns: int | None = None
    status: Outcome = "incomplete"
    detail: Detail

    @property
    def kind(self) -> str:
        return kind_of(self.detail)


class Link(Struct, frozen=True):
    parent: int
    child: int
    role: str


class Call(Struct, frozen=True, kw_only=True):
    """An LLM call with its reply. After a cut or an error, the part of the reply that came."""

    # Of its llm.call action.
    id: int
    pid: int
    source: Source
    library: str
    server_port: int | None
    api: Api
    model: str | None
    http_status: int | None
    status: Outcome
    reason: str
    request_sha256: str
    response_sha256: str | None
    text: str
    reasoning: str
    tool_calls: tuple[ToolCall, ...]
    usage: Usage
    finish_reason: str | None
    websocket: bool
    prewarm: bool
    start_ns: int
    end_ns: int | None
    # From the start of the request to the first byte of the response's body.
    first_chunk_ns: int | None
