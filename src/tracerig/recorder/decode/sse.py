"""Server-sent events. Works on bytes, so only CR and LF end a line and no character is ever split."""

from collections.abc import Iterator

from tracerig.recorder.decode import limits
from tracerig.recorder.decode.limits import Unreadable, too_large


class EventStream:
    """Yields the name and the data of each event. Raises Unreadable."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._after_cr = False
        self._name = b""
        self._data = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[bytes, bytearray]]:
        for line in data.splitlines(keepends=True):
            after_cr, self._after_cr = self._after_cr, line.endswith(b"\r")
            if after_cr and line == b"\n":
                continue
            if len(self._data) + len(self._line) + len(line) > limits.LINE:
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

    def flush(self) -> Iterator[tuple[bytes, bytearray]]:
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

    def _dispatch(self) -> Iterator[tuple[bytes, bytearray]]:
        name, data = self._name, self._data
        self._name, self._data = b"", bytearray()
        if data:
            del data[-1]
            yield name, data
