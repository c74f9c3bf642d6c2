"""What the layers of one connection share."""

from collections.abc import Callable
from itertools import count
from typing import Final

from tracerig.model.evidence import Direction
from tracerig.model.llm import Reply
from tracerig.recorder.decode.events import Diagnostic, Event

OUTBOUND: Final = "outbound"
INBOUND: Final = "inbound"

CLOSED = "the connection closed"
NO_REQUEST = "a response came with no request"


class Layer:
    """Reads one protocol. This base ignores everything, which suits a stream that is not HTTP."""

    def feed(self, direction: Direction, data: bytes) -> None:
        pass

    def lose(self, direction: Direction, size: int | None) -> None:
        pass

    def close(self) -> None:
        pass


class Context:
    def __init__(self, keep_bodies: bool = False) -> None:
        self.keep_bodies = keep_bodies
        # A layer hands the connection over by putting its successor here.
        self.layer = Layer()
        self.now = 0
        self.events: list[Event] = []
        self.exchanges = count(1)
        self.calls = count(1)
        # For each call that is open, by its number, what gives its reply so far.
        self.replies: dict[int, Callable[[], Reply]] = {}
        # How many exchanges are open, and whether one has been during this feed: those that may be with a
        # model or an MCP server under True, and the others under False.
        self.open = {True: 0, False: 0}
        self.touched = {True: False, False: False}

    def hold_open(self, of_interest: bool) -> None:
        self.open[of_interest] += 1
        self.touched[of_interest] = True

    def diagnose(self, message: str) -> None:
        self.events.append(Diagnostic(message=message, time_ns=self.now))


def lost(direction: Direction, size: int | None) -> str:
    return f"{'some' if size is None else size} {direction} bytes were lost"
