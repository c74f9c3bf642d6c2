"""What the decoder reports. Times are those given to it, in nanoseconds."""

from typing import Any, Literal

from msgspec import Struct

from tracerig.model.conversation import Turn
from tracerig.model.llm import Api, Message, Outcome, Reply
from tracerig.tracefile.kinds.llm import messages_of

Protocol = Literal["http/1.0", "http/1.1", "h2"]
# Names are in lower case. HTTP/2's pseudo-headers and all trailers are left out.
Headers = tuple[tuple[str, str], ...]


class HttpMessage(Struct, frozen=True, kw_only=True):
    """A message that has ended, whole or not."""

    # Counts the connection's requests from 1. A response and a call carry their request's number.
    exchange: int
    protocol: Protocol
    stream_id: int | None
    headers: Headers
    start_ns: int
    end_ns: int
    # Of the body as far as it was seen, with framing and content encoding removed.
    body_sha256: str
    body_size: int
    # Why the message is not whole, or empty.
    problem: str = ""
    # Its exchange may be with a model or an MCP server.
    of_interest: bool = True
    # Only from a decoder that keeps bodies.
    body: bytes | None = None

    @property
    def complete(self) -> bool:
        return not self.problem


class HttpRequest(HttpMessage, frozen=True, kw_only=True):
    """Each of these is None when lost bytes hide it."""

    method: str | None
    # With its query, if any.
    path: str | None
    authority: str | None
    # It is no call that a dialect reads, and yet looks like a model's.
    suspect: bool = False


class HttpResponse(HttpMessage, frozen=True, kw_only=True):
    status: int | None


class CallStarted(Struct, frozen=True, kw_only=True):
    """The request of an LLM call has ended. It follows the HttpRequest of its exchange."""

    # Counts the connection's calls from 1. The calls of one WebSocket share an exchange.
    call: int
    exchange: int
    api: Api
    operation: str
    provider: str
    model: str | None
    # None when the body is not a JSON object that could be read.
    body: dict[str, Any] | None
    conversation: tuple[Turn, ...]
    # Whether each tool failed, by its id or else its name, where the API has a flag for that.
    failed_tools: dict[str, bool] = {}
    streams: bool
    websocket: bool
    # A request that asks for no output, sent to warm the connection.
    prewarm: bool
    request_sha256: str
    start_ns: int
    end_ns: int
    # Why the request is not whole, or empty.
    problem: str = ""

    @property
    def messages(self) -> tuple[Message, ...]:
        return messages_of(self.conversation)


class CallEnded(Struct, frozen=True, kw_only=True):
    """One for every CallStarted. It follows the HttpResponse of its exchange, if there was one."""

    call: int
    exchange: int
    outcome: Outcome
    # Why it is not a success, or empty.
    reason: str
    reply: Reply
    response_model: str | None
    response_id: str | None
    # None when no response came; 101 on a WebSocket.
    http_status: int | None
    request_sha256: str
    response_sha256: str | None
    # From the start of the request to the first byte of the response's body.
    first_chunk_ns: int | None
    # When the response began, if it did.
    start_ns: int | None
    end_ns: int
    # Only from a decoder that keeps bodies: each read of the reply's body, or each message on a WebSocket.
    pieces: tuple[tuple[int, bytes], ...] = ()


class Fetched(Struct, frozen=True, kw_only=True):
    """The reply of an earlier call that went on in the background, perhaps one on another connection."""

    ended: CallEnded


class _OfRpc(Struct, frozen=True, kw_only=True):
    exchange: int
    # The request's Mcp-Session-Id.
    session: str | None
    time_ns: int


class Rpc(_OfRpc, frozen=True, kw_only=True):
    """A JSON-RPC message in an exchange that may be with an MCP server."""

    authority: str | None
    route: str
    # The request's MCP-Protocol-Version.
    version: str | None
    from_server: bool
    message: dict[str, Any]


class RpcEnded(_OfRpc, frozen=True, kw_only=True):
    """An exchange that carried the JSON-RPC requests with these ids is over."""

    status: int | None
    ids: tuple[str, ...]


class Diagnostic(Struct, frozen=True, kw_only=True):
    """Some HTTP traffic could not be read, so the record of this connection may lack something."""

    message: str
    time_ns: int


Event = HttpRequest | HttpResponse | CallStarted | CallEnded | Fetched | Rpc | RpcEnded | Diagnostic
