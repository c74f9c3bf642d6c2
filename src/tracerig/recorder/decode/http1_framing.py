"""One direction of HTTP/1: heads, and the framing of bodies.

HTTP libraries parse as a party to the connection. An onlooker must also step over a gap, find its
footing again, and accept whatever the two parties accepted.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from tracerig.recorder.decode import limits
from tracerig.recorder.decode.context import Context
from tracerig.recorder.decode.events import Headers, Protocol
from tracerig.recorder.decode.limits import Unreadable, too_large
from tracerig.recorder.decode.message import Message, tokens

_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,16})[ \t]*(?:;.*)?")
_PLAIN_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,8})\r\n").match
_FOLD = re.compile(r"\n[ \t]+")
_LENGTH = re.compile(r"[0-9]{1,19}")
# After a gap, the next start line is looked for in this much of the end of each line.
_LONGEST_START_LINE = 8 * limits.KIB


class Grammar(NamedTuple):
    name: str
    start_line: re.Pattern[bytes]
    # Finds a start line at the end of a line that may begin with the tail of a body.
    after_gap: re.Pattern[bytes]


REQUESTS = Grammar(
    "request",
    re.compile(rb"(?P<method>[A-Z-]+) (?P<target>[^ ]+) HTTP/1\.(?P<minor>[01])"),
    re.compile(rb"(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) (?:/|http)[^ ]* HTTP/1\.[01]$"),
)
RESPONSES = Grammar(
    "response",
    re.compile(rb"HTTP/1\.(?P<minor>[01]) (?P<status>[0-9]{3})(?: .*)?"),
    re.compile(rb"HTTP/1\.[01] [1-5][0-9]{2}(?: [A-Za-z -]{0,40})?$"),
)


class Head(NamedTuple):
    line: re.Match[bytes]
    headers: Headers
    start_ns: int

    @property
    def protocol(self) -> Protocol:
        return "http/1.1" if self.line["minor"] == b"1" else "http/1.0"


def _parse_fields(lines: list[bytes]) -> Headers:
    unfolded = _FOLD.sub(" ", b"\n".join(lines).decode("latin-1"))
    fields = (line.partition(":") for line in unfolded.split("\n") if ":" in line)
    return tuple((name.strip().lower(), value.strip(" \t")) for name, _, value in fields)


class Reader:
    """`advance` returns each head, and its owner answers with `read_body` or leaves it with none."""

    def __init__(self, context: Context, grammar: Grammar) -> None:
        self._context = context
        self._grammar = grammar
        self.buffer = bytearray()
        self._searched = 0
        # Each state takes one step, and says whether it could.
        self._state: Callable[[], bool] = self._start_line
        self._start_ns: int | None = None
        self._line: re.Match[bytes] | None = None
        self._fields: list[bytes] = []
        self._head_size = 0
        self._head: Head | None = None
        self.message: Message | None = None
        self._remaining = 0
        self._chunked = False

    @property
    def adrift(self) -> bool:
        return self._state == self._find_start_line

    @property
    def in_head(self) -> bool:
        return self._line is not None

    def receive(self, data: bytes) -> bool:
        """Take in `data`, and say whether any of it is left for `advance` and `advance_body`."""
        if not self.buffer and self._state == self._chunk_size:
            data = data[self._whole_chunks(data) :]
        self.buffer += data
        return bool(data)

    def advance_body(self) -> bool:
        """Read as much of `message` as there is, and say whether it ended. Raises Unreadable."""
        while self.message and self.buffer and self._state():
            pass
        return self.message is None

    def advance(self) -> Head | None:
        """Read to the end of the next head, or as far as the buffer goes. Raises Unreadable."""
        while self._head is None and self.buffer and self._state():
            pass
        head, self._head = self._head, None
        return head

    def read_body(self, message: Message, *, until_close: bool) -> None:
        """`until_close` is what a message with neither a length nor chunks means. Raises Unreadable."""
        self.message = message
        codings = tokens(message.headers, "transfer-encoding")
        lengths = set() if codings else set(tokens(message.headers, "content-length"))
        self._chunked = codings[-1:] == ["chunked"]
        if self._chunked:
            self._state = self._chunk_size
        elif lengths:
            length = lengths.pop()
            if lengths or not _LENGTH.fullmatch(length):
                raise Unreadable(f"a {self._grammar.name} has a bad Content-Length")
            self._remaining = int(length)
            self._state = self._counted
            self._count(0)
        elif until_close:
            self._state = self._until_close
        else:
            self._end_message()

    def skip(self, size: int | None, reason: str) -> bool:
        """Step over a gap, if it lies within a body and leaves the framing whole."""
        if self.message is None or self.buffer:
            return False
        if self._state == self._until_close:
            self.message.spoil(reason)
            return True
        if self._state == self._counted and size is not None and size <= self._remaining:
            self.message.spoil(reason)
            self._count(size)
            return True
        return False

    def drift(self) -> Head | None:
        """Give up the current message and look for the next. Returns the head that was under way."""
        head = self._take_head()
        self.message = None
        self._searched = 0
        self._state = self._find_start_line
        return head

    def close(self) -> Head | None:
        """Returns the head that was under way."""
        if self._state == self._until_close:
            self._end_message()
        return self._take_head()

    def _take_head(self) -> Head | None:
        line, fields, start_ns = self._line, self._fields, self._start_ns
        self._line, self._fields, self._start_ns, self._head_size = None, [], None, 0
        return Head(line, _parse_fields(fields), start_ns or 0) if line else None

    def _take_line(self) -> bytes | None:
        end = self.buffer.find(b"\n", self._searched)
        if self._head_size + (len(self.buffer) if end < 0 else end) > limits.HEAD:
            raise Unreadable(too_large(f"the head of a {self._grammar.name}", limits.HEAD))
        if end < 0:
            self._searched = len(self.buffer)
            return None
        line = bytes(self.buffer[:end])
        del self.buffer[: end + 1]
        self._searched = 0
        return line.removesuffix(b"\r")

    def _start_line(self) -> bool:
        if self._start_ns is None:
            self._start_ns = self._context.now
        line = self._take_line()
        if line:
            self._begin_head(line)
        elif line is not None:
            self._start_ns = None
        return line is not None

    def _begin_head(self, line: bytes) -> None:
        self._line = self._grammar.start_line.fullmatch(line)
        if self._line is None:
            raise Unreadable(f"the start of a {self._grammar.name} is not HTTP/1")
        self._head_size = len(line)
        self._state = self._field

    def _find_start_line(self) -> bool:
        end = self.buffer.find(b"\n", self._searched)
        if end < 0:
            del self.buffer[:-_LONGEST_START_LINE]
            self._searched = len(self.buffer)
            return False
        line = bytes(self.buffer[max(0, end - _LONGEST_START_LINE) : end])
        del self.buffer[: end + 1]
        self._searched = 0
        if line.endswith(b"\r") and (found := self._grammar.after_gap.search(line[:-1])):
            self._start_ns = self._context.now
            self._begin_head(found[0])
        return True

    def _field(self) -> bool:
        line = self._take_line()
        if line is None:
            return False
        self._head_size += len(line) + 2
        if line:
            self._fields.append(line)
        else:
            self._head = self._take_head()
            self._state = self._start_line
        return True

    def _whole_chunks(self, data: bytes | bytearray) -> int:
        """A short cut for streams: pass on the whole chunks that `data` starts with, and return their end."""
        assert self.message is not None
        pieces = []
        position = 0
        while size := _PLAIN_CHUNK_SIZE(data, position):
            start = size.end()
            end = start + int(size[1], 16)
            if end == start or data[end : end + 2] != b"\r\n":
                break
            pieces.append(data[start:end])
            position = end + 2
        self.message.feed(b"".join(pieces))
        return position

    def _chunk_size(self) -> bool:
        if not self._searched:
            del self.buffer[: self._whole_chunks(self.buffer)]
        line = self._take_line()
        if line is None:
            return False
        size = _CHUNK_SIZE.fullmatch(line)
        if size is None:
            raise Unreadable(f"a {self._grammar.name} has a bad chunk size")
        self._remaining = int(size[1], 16)
        self._state = self._counted if self._remaining else self._trailer
        return True

    def _chunk_end(self) -> bool:
        line = self._take_line()
        if line:
            raise Unreadable(f"a chunk of a {self._grammar.name} is longer than its size")
        if line is not None:
            self._state = self._chunk_size
        return line is not None

    def _trailer(self) -> bool:
        line = self._take_line()
        if line == b"":
            self._end_message()
        return line is not None

    def _counted(self) -> bool:
        self._count(self._pass_on(self._remaining))
        return True

    def _until_close(self) -> bool:
        self._pass_on(len(self.buffer))
        return True

    def _pass_on(self, most: int) -> int:
        assert self.message is not None
        data = bytes(self.buffer[: min(most, len(self.buffer))])
        del self.buffer[: len(data)]
        self.message.feed(data)
        return len(data)

    def _count(self, size: int) -> None:
        self._remaining -= size
        if self._remaining:
            return
        if self._chunked:
            self._state = self._chunk_end
        else:
            self._end_message()

    def _end_message(self) -> None:
        assert self.message is not None
        message, self.message = self.message, None
        self._state = self._start_line
        message.end()
