"""Tells the protocol from the first bytes of a connection or a tunnel."""

import re

from tracerig.model.evidence import Direction
from tracerig.recorder.decode import limits
from tracerig.recorder.decode.context import INBOUND, NO_REQUEST, OUTBOUND, Context, Layer

_OPENING = 24
_HTTP2_CLIENT = b"PRI * HTTP/2"
_HTTP2_SERVER = re.compile(rb"\0\0.\x04\0\0\0\0\0", re.DOTALL)  # a SETTINGS frame
_HTTP1_CLIENT = re.compile(rb"[A-Z-]{3,20} ")
_HTTP1_SERVER = b"HTTP/1."
# What the backlog spends on an entry, besides its bytes.
_ENTRY_COST = 128


class Detector(Layer):
    """Holds what comes until the protocol is known, then replays it to that protocol's layer."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._backlog: list[tuple[Direction, bytes | int | None, int]] = []
        self._held = 0
        self._opening: dict[Direction, bytes] = {OUTBOUND: b"", INBOUND: b""}
        self._broken: set[Direction] = set()

    def feed(self, direction: Direction, data: bytes) -> None:
        if direction not in self._broken:
            self._opening[direction] = (self._opening[direction] + data[:_OPENING])[:_OPENING]
        self._held += len(data)
        self._hold(direction, data)

    def lose(self, direction: Direction, size: int | None) -> None:
        self._broken.add(direction)
        self._hold(direction, size)

    def _hold(self, direction: Direction, item: bytes | int | None) -> None:
        self._backlog.append((direction, item, self._context.now))
        self._held += _ENTRY_COST
        if layer := self._choose():
            self._replay(layer)
        elif self._held > limits.HELD:
            if OUTBOUND in self._broken or self._opening[INBOUND].startswith(_HTTP1_SERVER):
                self._context.diagnose("the start of the first request was not captured")
            self._context.layer = Layer()

    def close(self) -> None:
        if self._opening[INBOUND].startswith(_HTTP1_SERVER) and not self._opening[OUTBOUND]:
            self._context.diagnose(NO_REQUEST)

    def _choose(self) -> Layer | None:
        client, server = self._opening[OUTBOUND], self._opening[INBOUND]
        # The server's side is asked only when the client's opening is gone.
        blind = OUTBOUND in self._broken
        if client.startswith(_HTTP2_CLIENT) or (blind and _HTTP2_SERVER.match(server)):
            from tracerig.recorder.decode.http2 import Http2

            return Http2(self._context)
        if _HTTP2_CLIENT.startswith(client) and not blind:
            return None
        if _HTTP1_CLIENT.match(client) or (blind and server.startswith(_HTTP1_SERVER)):
            from tracerig.recorder.decode.http1 import Http1

            return Http1(self._context, tunnel=Detector)
        return Layer() if len(server if blind else client) == _OPENING else None

    def _replay(self, layer: Layer) -> None:
        context = self._context
        context.layer = layer
        for direction, item, context.now in self._backlog:
            if isinstance(item, bytes):
                context.layer.feed(direction, item)
            else:
                context.layer.lose(direction, item)
