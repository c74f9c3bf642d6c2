"""The plaintext of one connection in, HTTP messages and LLM calls out. No I/O."""

from tracerig.recorder.decode.decoder import Decoder
from tracerig.recorder.decode.events import (
    CallEnded,
    CallStarted,
    Diagnostic,
    Event,
    Fetched,
    HttpRequest,
    HttpResponse,
    Rpc,
    RpcEnded,
)

__all__ = [
    "CallEnded",
    "CallStarted",
    "Decoder",
    "Diagnostic",
    "Event",
    "Fetched",
    "HttpRequest",
    "HttpResponse",
    "Rpc",
    "RpcEnded",
]
