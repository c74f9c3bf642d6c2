"""Streams that are not server-sent events. Each yields an event's name and data, and raises Unreadable."""

import struct
import zlib
from collections.abc import Iterator

import msgspec

from tracerig.recorder.decode import limits
from tracerig.recorder.decode.limits import Unreadable, too_large

Events = Iterator[tuple[bytes, bytes]]

_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
# The size of a header's value, by its type. Those of bytes and strings have their length in front.
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class Lines:
    """A JSON object on each line."""

    def __init__(self) -> None:
        self._line = bytearray()

    def feed(self, data: bytes) -> Events:
        for piece in data.splitlines(keepends=True):
            self._line += piece
            if len(self._line) > limits.LINE:
                raise Unreadable(too_large("a line or event of the stream", limits.LINE))
            if piece.endswith(b"\n"):
                yield from self.flush()

    def flush(self) -> Events:
        line, self._line = bytes(self._line).strip(), bytearray()
        if line:
            yield b"", line


class AwsEvents:
    """Amazon's event stream. An event comes out as the SDKs give it: under its type, or as an `error`."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> Events:
        pending = self._pending
        pending += data
        while len(pending) >= _PRELUDE.size:
            size, headers_size, checksum = _PRELUDE.unpack_from(pending)
            start = _PRELUDE.size + headers_size
            if checksum != zlib.crc32(pending[:8]) or start + _CHECKSUM_BYTES > size:
                raise Unreadable("a message of the event stream has a damaged prelude")
            if size > limits.LINE or headers_size > limits.HEAD:
                raise Unreadable(too_large("a line or event of the stream", limits.LINE))
            if len(pending) < size:
                return
            message, checksum = (
                bytes(pending[: size - _CHECKSUM_BYTES]),
                int.from_bytes(pending[size - 4 : size]),
            )
            del pending[:size]
            if checksum != zlib.crc32(message):
                raise Unreadable("a message of the event stream fails its checksum")
            yield b"", _event(_headers(message[_PRELUDE.size : start]), message[start:] or b"{}")

    def flush(self) -> Events:
        yield from ()


def _event(headers: dict[bytes, str], payload: bytes) -> bytes:
    match headers.get(b":message-type"):
        case "exception":
            return b'{"error":%b}' % payload
        case "error":
            return msgspec.json.encode({"error": headers.get(b":error-message") or "an error event"})
    return b"{%b:%b}" % (msgspec.json.encode(headers.get(b":event-type", "")), payload)


def _headers(block: bytes) -> dict[bytes, str]:
    headers, at = {}, 0
    while at < len(block):
        name = block[at + 1 : (at := at + 1 + block[at])]
        size = _VALUE_SIZES.get(int.from_bytes(block[at : at + 1]))
        at += 1
        if size is None:
            size, at = int.from_bytes(block[at : at + 2]), at + 2
        headers[name] = block[at : (at := at + size)].decode(errors="replace")
    return headers
