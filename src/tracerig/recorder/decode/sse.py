"""Server-sent events. Works on bytes, so only CR and LF end a line and no character is ever split."""

from collections.abc import Iterator

from tracerig.recorder.decode import limits
from tracerig.recorder.decode.limits import Unreadable, too_large

_CR, _LF = b"\r\n"
# The name of what is no event, but JSON between events. No name that was sent holds a line end.
BARE = b"\n"


class EventStream:
    """Yields the name and the data of each event. Raises Unreadable."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._after_cr = False
        self._name = b""
        self._data = bytearray()
        self._bare = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[bytes, bytes]]:
        if self._after_cr or _CR in data:
            yield from self._read_lines(data)
            return
        # A short cut for the usual event: perhaps a name, then one line of data.
        blocks = data.split(b"\n\n")
        rest = blocks.pop()
        between_events = not (self._line or self._data or self._name or self._bare)
        for block in blocks:
            name, line = b"", block
            if block[:7] == b"event: ":
                name, _, line = block[7:].partition(b"\n")
            if between_events and line[:6] == b"data: " and _LF not in line:
                yield name, line[6:]
            else:
                yield from self._read_lines(block + b"\n\n")
                between_events = True
        if rest:
            yield from self._read_lines(rest)

    def _read_lines(self, data: bytes) -> Iterator[tuple[bytes, bytes]]:
        for line in data.splitlines(keepends=True):
            after_cr, self._after_cr = self._after_cr, line.endswith(b"\r")
            if after_cr and line == b"\n":
                continue
            if len(self._data) + len(self._bare) + len(self._line) + len(line) > limits.LINE:
                raise Unreadable(too_large("a line or event of the stream", limits.LINE))
            content = line.rstrip(b"\r\n")
            if len(content) == len(line):
                self._line += content
            elif self._line:
                self._line += content
                self._end_line()
            elif content:
                self._field(content)
            else:
                yield from self._dispatch()

    def flush(self) -> Iterator[tuple[bytes, bytes]]:
        """The event that no empty line has ended. A client that reads by lines may stop before one."""
        self._end_line()
        return self._dispatch()

    def _end_line(self) -> None:
        line, self._line = bytes(self._line), bytearray()
        self._field(line)

    def _field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        if name == b"data":
            self._data += value.removeprefix(b" ")
            self._data += b"\n"
        elif name == b"event":
            self._name = value.removeprefix(b" ")
        elif name.startswith(b"{") or (self._bare and name):
            self._bare += line

    def _dispatch(self) -> Iterator[tuple[bytes, bytes]]:
        name, data, bare = self._name, self._data, self._bare
        self._name, self._data, self._bare = b"", bytearray(), bytearray()
        if data:
            del data[-1]
            yield name, bytes(data)
        if bare:
            yield BARE, bytes(bare)
