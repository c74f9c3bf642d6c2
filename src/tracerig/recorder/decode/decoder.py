"""The entry point."""

from contextlib import suppress

from tracerig.model.evidence import Direction
from tracerig.recorder.decode.context import Context, Layer
from tracerig.recorder.decode.detect import Detector
from tracerig.recorder.decode.events import Event
from tracerig.recorder.decode.limits import KIB

# Layers get this much at a time, so that a limit is noticed before much more is buffered.
_PIECE = 64 * KIB


class Decoder:
    """Decodes one connection, whose client writes the outbound bytes.

    Each method returns the events that it brought about. None raises, whatever the bytes.
    """

    def __init__(self, *, keep_bodies: bool = False) -> None:
        self._context = Context(keep_bodies)
        self._context.layer = Detector(self._context)

    @property
    def of_interest(self) -> bool | None:
        """Whether the last bytes may belong to an exchange with a model or an MCP server, if known."""
        touched = self._context.touched
        return touched[True] or (False if touched[False] else None)

    def texts_so_far(self) -> dict[int, str]:
        """Of the calls that are open, by their numbers."""
        return {number: reply().text for number, reply in self._context.replies.items()}

    def feed(self, direction: Direction, data: bytes, time_ns: int) -> list[Event]:
        context = self._context
        context.now = time_ns
        context.touched = {True: context.open[True] > 0, False: context.open[False] > 0}
        try:
            if 0 < len(data) <= _PIECE:
                context.layer.feed(direction, data)
            else:
                for start in range(0, len(data), _PIECE):
                    context.layer.feed(direction, data[start : start + _PIECE])
        except Exception as error:
            self._give_up(error)
        return self._take_events() if context.events else []

    def lose(self, direction: Direction, size: int | None, time_ns: int) -> list[Event]:
        """Note that `size` bytes, or an unknown number, are missing at this point."""
        self._context.now = time_ns
        try:
            if size != 0:
                self._context.layer.lose(direction, size)
        except Exception as error:
            self._give_up(error)
        return self._take_events()

    def close(self, time_ns: int) -> list[Event]:
        """End every open message and call. Later input is ignored."""
        self._context.now = time_ns
        try:
            self._close()
        except Exception as error:
            self._give_up(error)
        return self._take_events()

    def _close(self) -> None:
        layer, self._context.layer = self._context.layer, Layer()
        layer.close()

    def _give_up(self, error: Exception) -> None:
        """The traced program dies with its tracer, so even a lack of memory costs only this connection."""
        self._context.diagnose(f"the decoder failed with {type(error).__name__} and gave the connection up")
        with suppress(Exception):
            self._close()

    def _take_events(self) -> list[Event]:
        events, self._context.events = self._context.events, []
        return events
