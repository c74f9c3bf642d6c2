"""Masks both directions of a connection, choosing a masker by what each direction begins with."""

import re

from tracerig.model.evidence import Direction
from tracerig.recorder.masking.http1 import Conversation, Http1Message
from tracerig.recorder.masking.http2 import (
    FRAME_HEAD,
    PREFACE,
    Http2Frames,
    is_whole_frames,
    starts_with_frame,
)
from tracerig.recorder.masking.known import FILL
from tracerig.recorder.masking.masker import Masker
from tracerig.recorder.masking.rules import Secrets
from tracerig.recorder.masking.scanner import Scanner
from tracerig.recorder.masking.socks import SOCKS5, SocksLogin

_PREFACE_LINE = b"PRI * HTTP/2.0"
_REQUEST = re.compile(rb"[A-Z][A-Z-]{2,15} \S")
_WHOLE_START_LINE = re.compile(rb"[A-Z]{3,16} \S+ HTTP/1\.[01]\r\n|HTTP/1\.[01] \d{3}")
_UNDECIDED = re.compile(rb"[A-Z-]{1,16} ?|\x00.{0,%d}" % (FRAME_HEAD - 2), re.S)


class StreamMasker:
    """What comes out of a direction is what went in, of the same length, with credentials overwritten."""

    def __init__(self, secrets: Secrets) -> None:
        self._conversation = Conversation()
        self._sides = {direction: _Side(self._conversation, secrets) for direction in ("outbound", "inbound")}

    @property
    def withheld(self) -> int:
        """How many bytes were overwritten only because it was not known what they were."""
        return sum(side.withheld for side in self._sides.values())

    def feed(self, direction: Direction, data: bytes) -> bytes:
        """The next safe bytes. The rest follows with later ones."""
        return self._sides[direction].feed(data)

    def lose(self, direction: Direction, count: int) -> bytes:
        """Bytes are missing here. Returns all that was held back before the gap."""
        return self._sides[direction].lose(count)

    def flush(self, direction: Direction) -> bytes:
        return self._sides[direction].flush()

    def is_new_connection(self, direction: Direction, data: bytes) -> bool:
        """Whether another connection begins with this row.

        A TLS object's address may have been reused, or a proxy's handshake that is not HTTP has ended.
        """
        side = self._sides[direction]
        if data.startswith(_PREFACE_LINE):
            return side.begun and (side.spoke_http2 or not self._conversation.preface_expected)
        not_http = side.is_foreign or self._conversation.left_http
        may_begin = side.between_frames or (direction == "outbound" and not_http)
        return may_begin and _WHOLE_START_LINE.match(data) is not None


class _Side:
    def __init__(self, conversation: Conversation, secrets: Secrets) -> None:
        self._conversation = conversation
        self._secrets = secrets
        self._masker: Masker | None = None
        self._undecided = b""
        # Bytes were lost or made no sense, and no place to pick the stream up has come since.
        self._adrift = False
        self._spoke_http1 = False
        self.spoke_http2 = False
        self.begun = False
        self.withheld = 0

    @property
    def between_frames(self) -> bool:
        return isinstance(self._masker, Http2Frames) and self._masker.between_frames

    @property
    def is_foreign(self) -> bool:
        """Whether all of it, from its first byte, has been something other than HTTP."""
        return isinstance(self._masker, Scanner) and not (self._spoke_http1 or self.spoke_http2)

    def feed(self, data: bytes) -> bytes:
        if not self.begun and data.startswith(SOCKS5):
            self._masker = SocksLogin()
        self.begun = True
        if isinstance(self._masker, Scanner) and is_whole_frames(data):
            self._masker = self._frames(preface=False)  # HTTP/2 after all, whose beginning was missed
        safe = []
        rest: bytes | None = self._undecided + data
        self._undecided = b""
        while rest:
            if self._masker is None:
                if not self._adrift and rest.startswith((b"\r", b"\n")):  # allowed between messages
                    message = rest.lstrip(b"\r\n")
                    safe.append(rest[: len(rest) - len(message)])
                    rest = message
                    continue
                self._masker = self._pick_up(rest) if self._adrift else self._choose(rest)
            if self._masker is None:
                safe.append(self._put_off(rest))
                break
            piece, rest = self._masker.feed(rest)
            safe.append(piece)
            if rest is not None:
                self._adrift = self._masker.broken
                # A scanner's part ends only at a frame.
                self._conversation.spoke_http2 |= isinstance(self._masker, Scanner)
                self._conversation.lapses += self._adrift
                self._masker = None
        return b"".join(safe)

    def lose(self, count: int) -> bytes:
        self.begun = True
        if self._masker is not None and self._masker.skip(count):
            return b""
        held = self.flush()
        self._masker = None
        self._adrift = True
        self._conversation.lapses += 1
        return held

    def flush(self) -> bytes:
        held, self._undecided = self._undecided, b""
        return self._masker.flush() if self._masker else held

    def _put_off(self, data: bytes) -> bytes:
        if not self._adrift:
            self._undecided = data
            return b""
        # This may be HPACK, in which a credential cannot be recognised without its framing.
        self.withheld += len(data)
        return FILL * len(data)

    def _choose(self, data: bytes) -> Masker | None:
        """The masker for a message that begins here, or None until more of it has come."""
        if self._conversation.left_http:
            return Masker()
        if data.startswith(_PREFACE_LINE) or starts_with_frame(data):
            return self._frames(preface=data.startswith(_PREFACE_LINE))
        if PREFACE.startswith(data) or _UNDECIDED.fullmatch(data):
            return None
        is_response = data.startswith(b"HTTP/")
        if is_response or _REQUEST.match(data):
            self._spoke_http1 = True
            # Without its request, the length of a response is not certain: it may answer a HEAD.
            if not is_response or self._conversation.unanswered:
                return Http1Message(self._conversation, self._secrets)
        # Another binary protocol may well hold what looks like a frame.
        may_be_http2 = is_response or self._conversation.spoke_http2 or self._conversation.lapses > 0
        return Scanner(self._secrets, inside_value=False, until_frames=may_be_http2)

    def _pick_up(self, data: bytes) -> Masker | None:
        """The masker for bytes that follow a gap, or None if they cannot be made safe."""
        if is_whole_frames(data):
            return self._frames(preface=False)
        if _WHOLE_START_LINE.match(data):
            self._spoke_http1 = True
            return Scanner(self._secrets, inside_value=False, until_frames=True)
        if self._spoke_http1 and self._conversation.is_surely_http1:
            return Scanner(self._secrets, inside_value=True, until_frames=True)
        return None

    def _frames(self, *, preface: bool) -> Masker:
        self.spoke_http2 = self._conversation.spoke_http2 = True
        return Http2Frames(self._secrets, preface=preface)
