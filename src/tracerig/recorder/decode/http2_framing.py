"""One direction of HTTP/2: frames, with DATA passed on as it comes and header blocks joined and decoded."""

import re
import struct
from typing import NamedTuple

from tracerig.recorder.decode import limits
from tracerig.recorder.decode.context import Context
from tracerig.recorder.decode.events import Headers
from tracerig.recorder.decode.header_blocks import HeaderBlocks
from tracerig.recorder.decode.limits import Unreadable, too_large

DATA, HEADERS, RST_STREAM, PUSH_PROMISE, GOAWAY, CONTINUATION = 0x0, 0x1, 0x3, 0x5, 0x7, 0x9
_END_STREAM, _END_HEADERS, _PADDED, _PRIORITY = 0x1, 0x4, 0x8, 0x20
STREAM_ID_MASK = 0x7FFF_FFFF

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_HEADER = struct.Struct(">BHBBI")
# A HEADERS frame under 64 KiB, with only the flags that it defines, on a stream below 65,536.
_HEADERS_AFTER_GAP = re.compile(
    rb"\0(?!\0\0)..\x01[\x00\x01\x04\x05\x08\x09\x0c\x0d\x20\x21\x24\x25\x28\x29\x2c\x2d]\0\0..", re.DOTALL
)


class Frame(NamedTuple):
    """A piece of a DATA frame, a whole header block, or any other frame."""

    kind: int
    stream_id: int
    start_ns: int
    ends_stream: bool = False
    payload: bytes = b""
    headers: Headers = ()


class _Header(NamedTuple):
    kind: int
    flags: int
    stream_id: int
    start_ns: int


class FrameReader:
    def __init__(self, context: Context, preface: bytes = b"") -> None:
        self._context = context
        self.buffer = bytearray()
        self._blocks = HeaderBlocks()
        self._adrift = False
        # Bytes to drop before the next frame: the preface, padding, or a frame of no interest.
        self._discard = len(preface)
        self._header: _Header | None = None
        self._remaining = 0
        self._padding = 0
        self._block_header: _Header | None = None
        self._block = bytearray()

    def read(self) -> Frame | None:
        """Raises Unreadable."""
        while self._header or self._read_header():
            assert self._header is not None
            header = self._header
            if header.kind == DATA:
                return self._read_data(header) if self.buffer or not self._remaining else None
            if len(self.buffer) < self._remaining:
                return None
            payload = self._take(self._remaining)
            self._end_frame()
            if header.kind in (RST_STREAM, GOAWAY):
                return Frame(header.kind, header.stream_id, header.start_ns, payload=payload)
            if frame := self._read_block(header, payload):
                return frame
        return None

    def skip(self, size: int | None) -> int | None:
        """Step over a gap that lies within the payload of a DATA frame, and return that frame's stream."""
        header = self._header
        if header is None or header.kind != DATA or self.buffer or size is None or size > self._remaining:
            return None
        self._remaining -= size
        return header.stream_id

    def drift(self) -> None:
        """Forget the framing and the dynamic table, and look for the next HEADERS frame."""
        self._blocks = HeaderBlocks(after_gap=True)
        self._adrift = True
        self._header = self._block_header = None
        self._discard = 0
        self._block.clear()

    def _take(self, size: int) -> bytes:
        data = bytes(self.buffer[:size])
        del self.buffer[:size]
        return data

    def _find_frame(self) -> bool:
        position = 0
        while found := _HEADERS_AFTER_GAP.search(self.buffer, position):
            position = found.start() + 1
            if found[0][-1] % 2:  # a client's streams are odd
                del self.buffer[: found.start()]
                self._adrift = False
                return True
        del self.buffer[: 1 - _HEADER.size]
        return False

    def _read_header(self) -> bool:
        if self._adrift and not self._find_frame():
            return False
        while True:
            if self._discard:
                self._discard -= len(self._take(self._discard))
            if len(self.buffer) < _HEADER.size:
                return False
            high, low, kind, flags, stream_id = _HEADER.unpack_from(self.buffer)
            length = high << 16 | low
            padded = kind in (DATA, HEADERS, PUSH_PROMISE) and bool(flags & _PADDED)
            if len(self.buffer) < _HEADER.size + padded:
                return False
            self._padding = self.buffer[_HEADER.size] if padded else 0
            del self.buffer[: _HEADER.size + padded]
            self._remaining = length - padded - self._padding
            self._check(kind, stream_id & STREAM_ID_MASK)
            if kind in (DATA, HEADERS, RST_STREAM, PUSH_PROMISE, GOAWAY, CONTINUATION):
                self._header = _Header(kind, flags, stream_id & STREAM_ID_MASK, self._context.now)
                return True
            self._discard = length

    def _check(self, kind: int, stream_id: int) -> None:
        block = self._block_header
        if self._remaining < 0:
            raise Unreadable("an HTTP/2 frame has more padding than length")
        if (kind == CONTINUATION) != (block is not None) or (block and block.stream_id != stream_id):
            raise Unreadable("the frames of an HTTP/2 header block are out of order")
        if kind != DATA and len(self._block) + self._remaining > limits.HEAD:
            raise Unreadable(too_large("a header block or control frame", limits.HEAD))

    def _end_frame(self) -> None:
        self._header = None
        self._discard = self._padding

    def _read_data(self, header: _Header) -> Frame:
        payload = self._take(self._remaining)
        self._remaining -= len(payload)
        if not self._remaining:
            self._end_frame()
        ends_stream = bool(header.flags & _END_STREAM) and not self._remaining
        return Frame(DATA, header.stream_id, header.start_ns, ends_stream, payload)

    def _read_block(self, header: _Header, payload: bytes) -> Frame | None:
        if header.kind == PUSH_PROMISE:
            payload = payload[4:]
        elif header.kind == HEADERS and header.flags & _PRIORITY:
            payload = payload[5:]
        first = self._block_header = self._block_header or header
        self._block += payload
        if not header.flags & _END_HEADERS:
            return None
        block, self._block, self._block_header = bytes(self._block), bytearray(), None
        ends_stream = bool(first.flags & _END_STREAM)
        return Frame(
            first.kind, first.stream_id, first.start_ns, ends_stream, headers=self._blocks.decode(block)
        )
