"""How the events of a stream go into an HTTP body."""

import struct
import zlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import msgspec

if TYPE_CHECKING:
    from tracerig.provider.apis.base import Event

_STRING = 7
# The prelude with its checksum, and the checksum of the whole message.
_OVERHEAD = 16


class Framing(NamedTuple):
    headers: dict[str, str]
    frame: Callable[["Event"], bytes]
    # The form of a line that clients pass over, if it has one.
    comment: bytes | None = None


def server_sent(line_end: bytes = b"\n") -> Framing:
    headers = {"content-type": "text/event-stream; charset=utf-8", "cache-control": "no-cache"}
    return Framing(headers, partial(_server_sent, line_end), b": %b" + line_end)


def _server_sent(line_end: bytes, event: "Event") -> bytes:
    data = msgspec.json.encode(event.data)
    if event.bare:
        return msgspec.json.format(data) + b"\n"
    name = b"event: " + event.name.encode() + line_end if event.name else b""
    return name + b"data: " + data + line_end + line_end


def _amazon(event: "Event") -> bytes:
    name = event.name or ""
    kind = "exception" if name.endswith("Exception") else "event"
    fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", _STRING, len(value)) + value.encode()
        for key, value in fields.items()
    )
    payload = msgspec.json.encode(event.data)
    prelude = struct.pack(">II", _OVERHEAD + len(headers) + len(payload), len(headers))
    return _checked(_checked(prelude) + headers + payload)


def _checked(data: bytes) -> bytes:
    return data + zlib.crc32(data).to_bytes(4)


LINES = Framing(
    {"content-type": "application/x-ndjson"}, lambda event: msgspec.json.encode(event.data) + b"\n"
)
AMAZON = Framing({"content-type": "application/vnd.amazon.eventstream"}, _amazon)
