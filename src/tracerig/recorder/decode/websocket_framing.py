"""One direction of a WebSocket: frames in, whole messages out."""

import hashlib
from collections.abc import Iterator

from wsproto.extensions import Extension
from wsproto.frame_protocol import FrameDecoder, Opcode, ParseFailed, RsvBits

from tracerig.recorder.decode import limits
from tracerig.recorder.decode.compression import RAW_DEFLATE, Zlib
from tracerig.recorder.decode.context import Context
from tracerig.recorder.decode.limits import Unreadable, too_large

# The sender strips this from the end of each compressed message (RFC 7692).
_DEFLATE_TAIL = b"\x00\x00\xff\xff"


class _DeflateFlag(Extension):
    """Notes which frames are compressed. wsproto's own extension would inflate them without a bound."""

    name = "permessage-deflate"
    compressed = False

    def enabled(self) -> bool:
        return True

    def offer(self) -> bool:
        return False

    def frame_inbound_header(
        self, proto: object, opcode: Opcode, rsv: RsvBits, payload_length: int
    ) -> RsvBits:
        if opcode in (Opcode.TEXT, Opcode.BINARY):
            self.compressed = rsv.rsv1
        return RsvBits(True, False, False)


class SocketMessage:
    def __init__(self, start_ns: int) -> None:
        self.start_ns = start_ns
        self.hash = hashlib.sha256()
        self.size = 0
        self.data = bytearray()
        # Why `data` was dropped, or empty.
        self.problem = ""


class MessageReader:
    def __init__(self, context: Context, *, from_server: bool) -> None:
        self._context = context
        self._flag = _DeflateFlag()
        self._frames = FrameDecoder(client=from_server, extensions=[self._flag])
        # The largest window, kept between messages, reads whatever parameters the peers agreed on.
        self._zlib = Zlib(RAW_DEFLATE)
        self._message: SocketMessage | None = None

    def feed(self, data: bytes) -> Iterator[SocketMessage]:
        """Raises Unreadable, after which nothing more can be read."""
        self._frames.receive_bytes(data)
        while True:
            try:
                frame = self._frames.process_buffer()
            except ParseFailed as error:
                raise Unreadable(f"a WebSocket frame is not valid: {error}") from error
            if frame is None:
                return
            if frame.opcode.iscontrol():
                continue
            assert isinstance(frame.payload, bytes)
            last = frame.frame_finished and frame.message_finished
            message = self._message or SocketMessage(self._context.now)
            self._message = None if last else message
            for piece in self._inflate(frame.payload, last=last):
                self._add(message, piece)
            if last:
                yield message

    def _inflate(self, payload: bytes, *, last: bool) -> Iterator[bytes]:
        if not self._flag.compressed:
            yield payload
            return
        yield from self._zlib.inflate(payload)
        if last and not self._zlib.finished:
            yield from self._zlib.inflate(_DEFLATE_TAIL)

    def _add(self, message: SocketMessage, piece: bytes) -> None:
        message.hash.update(piece)
        message.size += len(piece)
        if message.size <= limits.BODY:
            message.data += piece
        elif not message.problem:
            message.data = bytearray()
            message.problem = too_large("a WebSocket message", limits.BODY)
            self._context.diagnose(message.problem)
        elif self._flag.compressed and message.size > limits.DECOMPRESSED:
            raise Unreadable(too_large("a decompressed WebSocket message", limits.DECOMPRESSED))
