"""Masks the head of one HTTP/1 message, and counts its way through the body."""

import re
from collections import deque
from collections.abc import Callable

from tracerig.recorder.masking.compressed import CompressedBody
from tracerig.recorder.masking.known import FILL
from tracerig.recorder.masking.masker import Masker
from tracerig.recorder.masking.names import is_secret_header
from tracerig.recorder.masking.rules import Secrets, blank

_LONGEST_LINE = 1 << 20
_ENDLESS = 1 << 62
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]{1,15}(?=[ \t;]|$)")
# The end of one chunk and the start of the next, in their usual form.
_NEXT_CHUNK = re.compile(rb"(?:\r\n)?([1-9a-fA-F][0-9a-fA-F]{0,14})\r\n")
# A URL that was cut before its `@` gives no sign that it began with a password.
_OPEN_AUTHORITY = re.compile(rb"://([^/\s]*)$")


class Conversation:
    """What the two directions must tell each other to find where a message ends."""

    def __init__(self) -> None:
        self.unanswered: deque[bytes] = deque(maxlen=4096)
        # After CONNECT or an upgrade to h2c, a preface continues this connection.
        self.preface_expected = False
        # After any other upgrade, such as WebSocket, there are no more headers.
        self.left_http = False
        self.spoke_http2 = False
        # How often either direction has lost its place.
        self.lapses = 0

    @property
    def is_surely_http1(self) -> bool:
        """Asked after a lapse. A change of protocol takes both sides, so one lapse cannot hide all of it."""
        return self.lapses <= 1 and not (self.spoke_http2 or self.preface_expected)


class Http1Message(Masker):
    def __init__(self, conversation: Conversation, secrets: Secrets) -> None:
        self._conversation = conversation
        self._secrets = secrets
        self._line = bytearray()
        # Takes the next line without its ending, and returns it masked. None once no line is left.
        self._state: Callable[[bytes], bytes] | None = self._start_line
        self._body_left = 0
        self._status: int | None = None
        self._name = b""
        self._framing: dict[bytes, bytes] = {}
        self._encoding = b""
        self._compressed: CompressedBody | None = None

    def feed(self, data: bytes) -> tuple[bytes, bytes | None]:
        safe = []
        at = 0
        while at < len(data):
            if self._body_left:
                body = data[at : at + self._body_left]
                safe.append(self._compressed.mask(body) if self._compressed else body)
                self._body_left -= len(body)
                at += len(body)
            elif self._state is None:
                break
            elif size := self._size_of_plain_chunks(data, at):
                self._body_left = size
            elif end := data.find(b"\n", at) + 1:
                line = bytes(self._line) + data[at:end]
                self._line.clear()
                text = line.rstrip(b"\r\n")
                safe += [self._state(text), line[len(text) :]]
                at = end
            else:
                self._line += data[at:]
                at = len(data)
                if len(self._line) > _LONGEST_LINE:
                    safe.append(self.flush())
                    self._give_up()
        over = self._state is None and not self._body_left
        return b"".join(safe), data[at:] if over else None

    def skip(self, count: int) -> bool:
        if count > self._body_left:
            return False
        self._body_left -= count
        if self._compressed:
            self._compressed.lose()
        return True

    def flush(self) -> bytes:
        line = bytes(self._line)
        self._line.clear()
        if self._state not in (self._header, self._trailer):
            safe = blank(line, self._secrets.in_target(line))
        else:
            text = line.rstrip(b"\r")
            safe = self._masked_field(text) + line[len(text) :]
        return blank(safe, (found.span(1) for found in _OPEN_AUTHORITY.finditer(safe)))

    def _start_line(self, line: bytes) -> bytes:
        first, _, rest = line.partition(b" ")
        self._state = self._header
        if not first.startswith(b"HTTP/"):
            self._conversation.unanswered.append(first)
            self._conversation.preface_expected = first == b"CONNECT"
        elif rest[:3].isdigit():
            self._status = int(rest[:3])
        else:
            self._give_up()
        return blank(line, self._secrets.in_target(line))

    def _header(self, line: bytes) -> bytes:
        if not line:
            self._end_of_head()
            return line
        masked = self._masked_field(line)
        if self._name in (b"content-length", b"transfer-encoding", b"upgrade"):
            self._framing[self._name] = line.partition(b":")[2].strip().lower()
            self._conversation.preface_expected |= self._framing.get(b"upgrade") == b"h2c"
        elif self._name == b"content-encoding":
            self._encoding += b"," + line.partition(b":")[2]
        return masked

    def _masked_field(self, line: bytes) -> bytes:
        if line.startswith((b" ", b"\t")):  # the previous value, folded
            indent = len(line) - len(line.lstrip())
            if is_secret_header(self._name):
                return line[:indent] + FILL * (len(line) - indent)
            return blank(line, self._secrets.in_target(line))
        name, colon, value = line.partition(b":")
        self._name = name.strip().lower()
        if not colon:
            return blank(line, self._secrets.in_target(line))
        return name + colon + blank(value, self._secrets.in_header(self._name, value))

    def _end_of_head(self) -> None:
        self._state = None
        if self._status is not None and not self._response_has_body(self._status):
            return
        if self._encoding:
            self._compressed = CompressedBody.of(self._encoding, self._secrets.known)
        length = self._framing.get(b"content-length")
        if self._framing.get(b"transfer-encoding", b"").endswith(b"chunked"):
            self._state = self._chunk_size
        elif length is None:
            self._body_left = 0 if self._status is None else _ENDLESS
        elif length.isdigit() and len(length) < 19:
            self._body_left = int(length)
        else:
            self._give_up()

    def _response_has_body(self, status: int) -> bool:
        conversation = self._conversation
        if status == 101:
            conversation.preface_expected = self._framing.get(b"upgrade") == b"h2c"
            conversation.left_http = not conversation.preface_expected
        if status < 200:
            return False
        method = conversation.unanswered.popleft() if conversation.unanswered else None
        return not (status in (204, 304) or method == b"HEAD" or (method == b"CONNECT" and status < 300))

    def _size_of_plain_chunks(self, data: bytes, start: int) -> int:
        """How far the chunks that begin here reach. A stream of events is thousands of them."""
        at = start
        if self._state == self._chunk_size and not self._line and not self._compressed:
            while at < len(data) and (size := _NEXT_CHUNK.match(data, at)):
                at = size.end() + int(size[1], 16)
        return at - start

    def _chunk_size(self, line: bytes) -> bytes:
        if not line:  # the end of the previous chunk
            return line
        if size := _CHUNK_SIZE.match(line):
            self._body_left = int(size[0], 16)
            if not self._body_left:
                self._state = self._trailer
            return line
        self._give_up()
        return FILL * len(line)

    def _trailer(self, line: bytes) -> bytes:
        if not line:
            self._state = None
        return self._masked_field(line)

    def _give_up(self) -> None:
        self._state = None
        self.broken = True
