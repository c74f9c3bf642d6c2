"""What a trace holds. Times are Unix nanoseconds."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from tracerig.model.evidence import Direction
from tracerig.model.llm import Outcome, ToolCall, Usage
from tracerig.tracefile.kinds.base import Detail
from tracerig.tracefile.kinds.file import is_under
from tracerig.tracefile.kinds.genai_content import finish_of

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
    # What was switched on: `rows` or `model-rows`, and each kind of action that the tracer looked for. Of
    # any other kind, the trace does not say that there was none.
    captured: tuple[str, ...] = ()
    # None until the trace is finished, and until the command has ended. A negative return code is a signal.
    end_ns: int | None = None
    returncode: int | None = None
    # The command's working folder, HOME and TMPDIR, with links resolved. Earlier releases did not keep them.
    folder: str | None = None
    home: str | None = None
    scratch: str | None = None
    # The names of the variables that held API keys, which a replay fills with dummies.
    key_names: tuple[str, ...] = ()
    # It ran under `tracerig replay`.
    replayed: bool = False

    def keeps_own(self, path: str) -> bool:
        """Whether the path lies where programs keep their settings, logs, caches and temporary files."""
        places = [each for each in (self.scratch, "/tmp", "/var/tmp", "/run", "/dev") if is_under(path, each)]
        if self.home and path.startswith(f"{self.home}/."):
            places.append(f"{self.home}/.")
        # The working folder may itself lie in such a place.
        inner = len(self.folder or "") if is_under(path, self.folder) else 0
        return "/__pycache__" in path or any(len(each or "") > inner for each in places)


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
    # TlsUserSpace, Syscall, or one that a later release added.
    source: str
    library: str
    # These two are the socket's peer, so behind a proxy they are the proxy's. A Unix socket has only a path.
    server_port: int | None
    server_address: str | None = None
    # The name that the program asked for, in its TLS handshake or its first request.
    server_host: str | None = None
    # Its bytes in LLM and MCP exchanges, and all its others. They are stored when it closes.
    model_bytes: int = 0
    other_bytes: int = 0


class Row(Struct, frozen=True):
    """Bytes that a process wrote or read, masked; or, with no data, a gap of `lost` bytes."""

    stream: int
    direction: Direction
    time_ns: int
    pid: int
    symbol: str
    data: bytes
    lost: int


class Action(Struct, kw_only=True):
    id: int
    # Its place in the action tree, and the role of that link. The root has neither.
    parent: int | None
    role: str | None
    # That link was worked out from times or texts, and not seen.
    inferred: bool = False
    pid: int
    start_ns: int
    # None, with the status `incomplete`, until it has ended.
    end_ns: int | None = None
    status: Outcome = "incomplete"
    detail: Detail

    @property
    def kind(self) -> str:
        return self.detail.kind


class Link(Struct, frozen=True):
    parent: int
    child: int
    role: str
    inferred: bool = False


class Changes(Struct, frozen=True, kw_only=True):
    """What was added or altered after some revision, as it is now. Read it before its trace is closed."""

    streams: Iterator[Stream]
    rows: Iterator[Row]
    actions: Iterator[Action]
    links: Iterator[Link]
    diagnostics: Iterator[Diagnostic]


class Call(Struct, frozen=True, kw_only=True):
    """An LLM call with its reply. After a cut or an error, the part of the reply that came."""

    # Of its llm.call action.
    id: int
    pid: int
    source: str
    library: str
    server_port: int | None
    server_address: str | None = None
    server_host: str | None = None
    api: str
    operation: str = "chat"
    # The model that was asked for, and the one that the reply names.
    model: str | None
    response_model: str | None = None
    http_status: int | None
    status: Outcome
    reason: str
    request_sha256: str
    response_sha256: str | None
    text: str
    reasoning: str
    tool_calls: tuple[ToolCall, ...]
    usage: Usage
    # From the counts and the prices of the call's day. None if either is unknown.
    cost_usd: float | None = None
    finish_reason: str | None
    websocket: bool
    prewarm: bool
    start_ns: int
    end_ns: int | None
    # From the start of the request to the first byte of the response's body.
    first_chunk_ns: int | None

    @property
    def hit_limit(self) -> bool:
        return finish_of(self.finish_reason) == "length"
