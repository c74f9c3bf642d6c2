"""What the provider is to say and which faults it is to inject: a case's `provider` table."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]
Encoding = Literal["gzip", "deflate", "br", "zstd"]


class Tool(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Called when a request offers tools and does not yet hold this one's result."""

    name: str
    # Text stands for the input of a Responses custom tool.
    arguments: dict[str, Any] | str


class Fault(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # status: refuse. cut: drop the connection mid-stream. error-event: end the stream with an error.
    # stall: go silent mid-stream until the client leaves.
    kind: Literal["status", "cut", "error-event", "stall"]
    # Which of each client's calls, from 1. None means every one.
    call: Count | None = None
    status: Annotated[int, Meta(ge=400, le=599)] = 500
    headers: dict[str, str] = {}
    after_deltas: Annotated[int, Meta(ge=0)] = 2


class Script(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    # Reply text, reasoning, ids and usage are drawn from the seed and the request, so that two
    # different requests get two different replies and the same request gets the same one.
    seed: int = 0
    # A fixed reply instead of a drawn one.
    text: str | None = None
    # Reply with the last match of this pattern in the request's messages, or say that there is none.
    echo: str | None = None
    deltas: Count = 8
    reasoning_deltas: Annotated[int, Meta(ge=0)] = 0
    # Grow a drawn reply to at least this many bytes.
    reply_bytes: Annotated[int, Meta(ge=0)] = 0
    tools: tuple[Tool, ...] = ()
    send_done: bool = False
    # What ALPN offers.
    http: Literal["auto", "1.1", "2"] = "auto"
    # Accept a WebSocket upgrade, or else answer 426.
    websocket: bool = True
    # Compress replies to clients that accept it.
    encoding: Encoding | None = None
    delay_seconds: Annotated[float, Meta(ge=0)] = 0
    # Write at most this many bytes at a time, each write a TLS record of its own.
    write_bytes: Count | None = None
    # Hold replies until this many clients (keys) have a call in flight; later calls pass at once.
    gather_clients: Count = 1
    # The same, for this many calls of one client.
    gather_calls: Count = 1
    faults: tuple[Fault, ...] = ()
