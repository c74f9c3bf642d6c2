"""A CLI's output as lines, and its lines as events. No I/O."""

import copy
import json
from collections.abc import Iterator

from msgspec.structs import replace

from tracerig.agents.vendors import Event, Vendor

MAX_LINE_BYTES = 64 << 20


class Lines:
    """Splits at LF alone: a JSON string may hold a raw U+0085 or U+2028. An endless line comes in pieces."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Empty `data` is the end of the stream."""
        *finished, rest = data.split(b"\n")
        for piece in finished:
            yield self._take() + piece
        self._unfinished += rest
        if len(self._unfinished) > (MAX_LINE_BYTES if data else 0):
            yield self._take()

    def _take(self) -> bytes:
        taken = bytes(self._unfinished)
        self._unfinished.clear()
        return taken


class Events:
    """The events of one turn. A session is told once, and a message whole."""

    def __init__(self, vendor: Vendor) -> None:
        self._vendor = copy.copy(vendor)
        self._session: str | None = None
        self._pieces: list[str] = []
        self._turn_is_open = False

    def feed(self, line: bytes) -> Iterator[Event]:
        for event in self._read(line) if line.strip() else ():
            if event.kind == "text" and self._vendor.streams_text:
                self._pieces.append(event.text)
                continue
            yield from self.flush()
            if event.kind == "session":
                if event.id == self._session:
                    continue
                self._session = event.id
            elif event.kind in ("turn_start", "turn_end"):
                if (
                    event.kind == "turn_end"
                    and "turn_start" in self._vendor.reports
                    and not self._turn_is_open
                ):
                    yield Event("gap", "a turn ended that had not started")
                self._turn_is_open = event.kind == "turn_start"
            yield replace(event, text=_encodable(event.text))

    def flush(self) -> Iterator[Event]:
        if self._pieces:
            yield Event("text", _encodable("".join(self._pieces)))
            self._pieces.clear()

    def _read(self, line: bytes) -> list[Event]:
        try:
            # The standard parser, because JavaScript may write half of a surrogate pair.
            events = list(self._vendor.events(json.loads(line)))
            if all(
                isinstance(field, str)
                for event in events
                for field in (event.text, event.name, event.id, event.parent)
            ):
                return events
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass
        return [Event("gap", line.decode(errors="replace"))]


def _encodable(text: str) -> str:
    """Halves of a surrogate pair are joined, and one that stands alone is replaced."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
