"""Follows HTTP/2 frames, and holds a header block back until all of it can be masked."""

from tracerig.recorder.masking.compressed import CompressedBody
from tracerig.recorder.masking.known import FILL
from tracerig.recorder.masking.masker import Masker
from tracerig.recorder.masking.rules import Secrets, Span

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
FRAME_HEAD = 9

_DATA, _HEADERS, _SETTINGS, _PUSH_PROMISE, _WINDOW_UPDATE, _CONTINUATION = 0, 1, 4, 5, 8, 9
_END_STREAM, _END_HEADERS, _PADDED, _PRIORITY = 0x01, 0x04, 0x08, 0x20
_USUAL_FRAME = 1 << 14
_LARGEST_BLOCK = 1 << 20
# A stream that the other side resets never ends in this direction.
_MOST_COMPRESSED = 256
# The frames that a stream may be picked up at, with the flags that each can carry.
_LANDMARKS = {_DATA: 0x09, _HEADERS: 0x2D, _SETTINGS: 0x01, _WINDOW_UPDATE: 0}


def starts_with_frame(data: bytes) -> bool:
    """Whether these bytes begin a frame, as far as nine bytes can tell."""
    if len(data) < FRAME_HEAD or data[3] not in _LANDMARKS or data[4] & ~_LANDMARKS[data[3]]:
        return False
    length, stream = int.from_bytes(data[:3]), int.from_bytes(data[5:FRAME_HEAD])
    if data[3] == _SETTINGS:
        return stream == 0 and length % 6 == 0 and length < 256
    if data[3] == _WINDOW_UPDATE:
        return length == 4 and stream < 1 << 20
    return length <= _USUAL_FRAME and stream % 2 == 1 and stream < 1 << 20


def is_whole_frames(data: bytes) -> bool:
    """A stricter test, for after a gap: the tail of one frame head can look like the start of another."""
    at = 0
    while starts_with_frame(data[at : at + FRAME_HEAD]):
        at += FRAME_HEAD + int.from_bytes(data[at : at + 3])
    return at == len(data) > FRAME_HEAD


class Http2Frames(Masker):
    def __init__(self, secrets: Secrets, *, preface: bool) -> None:
        # Its Huffman tables are slow to load, and many commands never speak HTTP/2.
        from tracerig.recorder.masking.header_block import HeaderBlocks

        self._blocks = HeaderBlocks(secrets)
        self._passing = len(PREFACE) if preface else 0
        # The frames of an unfinished header block, then the start of the next frame.
        self._held = bytearray()
        self._frame = 0
        self._wanted = FRAME_HEAD
        self._fragments: list[Span] = []
        self._known = secrets.known
        self._compressed: dict[bytes, CompressedBody] = {}
        # Of the frame that is passing: its body, if that is compressed, and its padding, None until read.
        self._body: CompressedBody | None = None
        self._padding: int | None = 0

    @property
    def between_frames(self) -> bool:
        return not self._passing and not self._held

    def feed(self, data: bytes) -> tuple[bytes, bytes | None]:
        safe = []
        at = 0
        while at < len(data) and not self.broken:
            if self._passing:
                piece = data[at : at + self._passing]
                safe.append(self._mask_data(self._body, piece) if self._body else piece)
                self._passing -= len(piece)
            else:
                self._held += (piece := data[at : at + self._wanted - len(self._held)])
                if len(self._held) == self._wanted:
                    safe.append(self._advance())
            at += len(piece)
        return b"".join(safe), data[at:] if self.broken else None

    def skip(self, count: int) -> bool:
        if count > self._passing:
            return False
        self._passing -= count
        if self._body:
            self._body.lose()
        return True

    def flush(self) -> bytes:
        if len(self._held) > self._frame + FRAME_HEAD:
            self._add_fragment()
        return self._release()

    def _advance(self) -> bytes:
        """Act on a whole frame head, or on a whole frame of a header block."""
        head = self._held[self._frame : self._frame + FRAME_HEAD]
        length, kind, flags = int.from_bytes(head[:3]), head[3], head[4]
        carries_headers = kind in (_HEADERS, _PUSH_PROMISE, _CONTINUATION)
        end = self._frame + FRAME_HEAD + length
        if (
            (kind == _CONTINUATION) != bool(self._fragments)
            or (kind > _CONTINUATION and length > _USUAL_FRAME)
            or (carries_headers and end > _LARGEST_BLOCK)
        ):
            self.broken = True
            self._held[self._frame :] = FILL * FRAME_HEAD
            return self._release()
        if not carries_headers:
            self._passing, self._padding = length, None if flags & _PADDED else 0
            stream = bytes(head[5:])
            self._body = self._compressed.get(stream) if kind == _DATA else None
            if self._body and flags & _END_STREAM:
                del self._compressed[stream]
            return self._release()
        if len(self._held) < end:
            self._wanted = end
            return b""
        self._add_fragment()
        if flags & _END_HEADERS:
            return self._release()
        self._frame, self._wanted = end, end + FRAME_HEAD
        return b""

    def _mask_data(self, body: CompressedBody, piece: bytes) -> bytes:
        start = 0
        if self._padding is None:
            start, self._padding = 1, piece[0]
        end = max(self._passing - self._padding, start)
        return piece[:start] + body.mask(piece[start:end]) + piece[end:]

    def _add_fragment(self) -> None:
        kind, flags = self._held[self._frame + 3 : self._frame + 5]
        start, end = self._frame + FRAME_HEAD, self._wanted
        if kind != _CONTINUATION and flags & _PADDED and start < end:
            padding = self._held[start]
            start += 1
            end -= padding if padding <= end - start else 0
        start += 4 if kind == _PUSH_PROMISE else 5 if kind == _HEADERS and flags & _PRIORITY else 0
        end = min(end, len(self._held))
        self._fragments.append((min(start, end), end))

    def _release(self) -> bytes:
        if self._fragments:
            block = bytearray().join(self._held[start:end] for start, end in self._fragments)
            self.broken |= not self._blocks.mask(block)
            if body := CompressedBody.of(self._blocks.content_encoding, self._known):
                self._compressed[bytes(self._held[5:FRAME_HEAD])] = body
                if len(self._compressed) > _MOST_COMPRESSED:
                    del self._compressed[next(iter(self._compressed))]
            at = 0
            for start, end in self._fragments:
                self._held[start:end] = block[at : at + end - start]
                at += end - start
        safe = bytes(self._held)
        self._held.clear()
        self._fragments.clear()
        self._frame, self._wanted = 0, FRAME_HEAD
        return safe
