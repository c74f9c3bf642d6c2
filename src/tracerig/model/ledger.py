"""The truth: what the provider received and sent, and what it meant by each reply.

A ledger file has one JSON line per connection, appended when the connection ends. Directions are
the client's, as in the evidence: outbound is what the client wrote. Credentials are masked.
"""

import hashlib
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tracerig.errors import InputError
from tracerig.formats import refuse_newer
from tracerig.model.conversation import Turn
from tracerig.model.llm import Api, Message, Outcome, Reply

VERSION = 1
Protocol = Literal["http/1.1", "h2"]


class Times(Struct, frozen=True):
    """Unix nanoseconds. The client began before `asked`, and can have seen neither of the others sooner."""

    # Just after the whole request had arrived.
    asked: int
    # Just before the first byte of the reply was written.
    reply_began: int | None = None
    # Just before the write that held the finish reason or, without one, the last write of the reply.
    reply_ended: int | None = None


class Call(Struct, frozen=True, kw_only=True):
    # Position among all the ledger's calls, in the order of their requests.
    index: int
    api: Api
    model: str
    body: dict[str, Any]
    messages: tuple[Message, ...]
    reply: Reply
    outcome: Outcome
    streamed: bool
    # Of the bodies, with framing and content encoding removed.
    request_sha256: str
    response_sha256: str
    # What the request reports that its tools returned.
    tool_results: tuple[str, ...] = ()
    # How many of this client's calls were in flight when the reply began, this one included.
    concurrent: int = 1
    # A WebSocket `response.create` that asks for no output. A tracer may leave it out.
    prewarm: bool = False
    # The fields below are None in a ledger that was written before they were kept.
    # What this request holds, with each role as the API has it (Gemini's `model` is `assistant`).
    conversation: tuple[Turn, ...] | None = None
    # As the reply named them, if it got that far.
    response_model: str | None = None
    response_id: str | None = None
    times: Times | None = None
    # Why it is `incomplete`: the provider cut it, or stalled until the client left, or the client just left.
    stopped: Literal["cut", "stall", "client"] | None = None
    # The offset in the inbound stream up to which a trace must match for this call's sake.
    required: int | None = None


class Exchange(Struct, frozen=True, kw_only=True):
    """One HTTP request and its response. A WebSocket is one exchange with any number of calls."""

    method: str
    path: str
    # None when the connection ended before any response.
    status: int | None
    request_encoding: str | None = None
    response_encoding: str | None = None
    websocket: bool = False
    calls: tuple[Call, ...] = ()
    # The fields below are None in a ledger that was written before they were kept.
    # The request's `Host` or `:authority`.
    authority: str | None = None
    # For a WebSocket, these four are of the upgrade.
    times: Times | None = None
    # Offsets in the connection's streams. All outbound bytes before `request_end` had arrived by the time
    # that the inbound byte at `reply_start` was written. `required` is as for a call.
    request_end: int | None = None
    reply_start: int | None = None
    required: int | None = None


class Stream(Struct, frozen=True):
    """The plaintext of one direction."""

    data: bytes
    # The end of its last terminal event, or an injected cut. A client need not read beyond it.
    required: int


class Tunnel(Struct, frozen=True):
    """The CONNECT request and its answer, which came in the clear before the connection's own bytes."""

    request: bytes
    response: bytes


class Owner(Struct, frozen=True):
    pid: int
    executable: str


class Connection(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    id: int
    tls: bool
    protocol: Protocol
    outbound: Stream
    inbound: Stream
    exchanges: tuple[Exchange, ...]
    server_port: int = 0
    # The fingerprint of the key that the client sent, which tells the workload from a bystander.
    client: str | None = None
    # The processes that held the client's end of the socket. Empty when that could not be seen.
    owners: tuple[Owner, ...] = ()
    tunnel: Tunnel | None = None
    # Why the provider gave the connection up, such as a failed handshake.
    error: str | None = None


class _Format(Struct):
    version: int = VERSION


class Ledger(Struct, frozen=True):
    connections: tuple[Connection, ...] = ()

    @property
    def exchanges(self) -> list[Exchange]:
        return [exchange for connection in self.connections for exchange in connection.exchanges]

    @property
    def calls(self) -> list[Call]:
        return sorted((call for each in self.exchanges for call in each.calls), key=lambda call: call.index)


def fingerprint(key: str) -> str:
    """Name a client by its key without holding the key."""
    return hashlib.sha256(key.encode()).hexdigest()[:12]


def read_ledger(path: Path) -> Ledger:
    try:
        lines = path.read_bytes()
        formats = msgspec.json.Decoder(_Format).decode_lines(lines)
        refuse_newer(path, max((each.version for each in formats), default=0), VERSION)
        connections = msgspec.json.Decoder(Connection).decode_lines(lines)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"cannot read the ledger {path}: {error}", "Run the case again.") from error
    return Ledger(tuple(sorted(connections, key=lambda connection: connection.id)))
