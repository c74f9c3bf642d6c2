"""HTTP/1: pairs responses with requests, and hands the connection over after a CONNECT or an upgrade."""

import re
from collections import deque
from collections.abc import Callable

from tracerig.model.evidence import Direction
from tracerig.recorder.decode import limits
from tracerig.recorder.decode.apis import dialect_for, route_of
from tracerig.recorder.decode.context import CLOSED, INBOUND, NO_REQUEST, OUTBOUND, Context, Layer, lost
from tracerig.recorder.decode.exchange import Exchange
from tracerig.recorder.decode.http1_framing import REQUESTS, RESPONSES, Head, Reader
from tracerig.recorder.decode.limits import Unreadable
from tracerig.recorder.decode.message import header, tokens

# The form of a request to a proxy.
_ABSOLUTE_TARGET = re.compile(r"https?://(?:[^/?]*@)?([^/?]*)(.*)", re.IGNORECASE)
# What a server may send unasked, as it closes an idle connection.
_FAREWELL = re.compile(rb"\s*(?:HTTP/1\.[01] 40[08]|$)")


class Http1(Layer):
    def __init__(self, context: Context, tunnel: Callable[[Context], Layer]) -> None:
        self._context = context
        self._tunnel = tunnel
        self._requests = Reader(context, REQUESTS)
        self._responses = Reader(context, RESPONSES)
        self._unanswered: deque[Exchange] = deque()
        self._answering: Exchange | None = None
        # Its answer decides which protocol the client's next bytes are in.
        self._proposal: Exchange | None = None
        # Until then this may be another protocol whose first word is in capitals.
        self._is_http = False
        # A request may be missing, so a response need not wait for one.
        self._request_missed = False

    def feed(self, direction: Direction, data: bytes) -> None:
        reader = self._requests if direction == OUTBOUND else self._responses
        if not reader.receive(data):
            return
        self._advance(direction)
        if len(reader.buffer) > limits.HELD and self._context.layer is self:
            self._stop(limits.too_large(f"{direction} data that awaits the other side", limits.HELD))

    def lose(self, direction: Direction, size: int | None) -> None:
        reason = lost(direction, size)
        self._context.diagnose(reason)
        self._is_http = True
        reader = self._requests if direction == OUTBOUND else self._responses
        if not reader.skip(size, reason):
            reader.buffer.clear()
            (self._lose_request if direction == OUTBOUND else self._lose_response)(reason)
        self._advance(direction)

    def close(self) -> None:
        if head := self._requests.close():
            self._open_exchange(head)
        if (head := self._responses.close()) and self._unanswered:
            self._answer(head)
        if self._is_http and not self._expects_response() and not _FAREWELL.match(self._responses.buffer):
            self._context.diagnose(NO_REQUEST)
        self._abort(CLOSED)

    def _advance(self, direction: Direction) -> None:
        """What the other direction holds goes first, as it would if these bytes came one at a time."""
        held, fed = self._step_responses, self._step_requests
        if direction == INBOUND:
            held, fed = fed, held
        while self._context.layer is self and (held() or fed()):
            pass

    def _step_requests(self) -> bool:
        if self._proposal and self._proposal.request.ended:
            return False
        try:
            # One message at a time: what follows a proposal may not be HTTP/1.
            if self._requests.message:
                return self._requests.advance_body()
            head = self._requests.advance()
            if head:
                self._requests.read_body(self._open_exchange(head).request, until_close=False)
        except Unreadable as error:
            if not self._is_http and not self._requests.in_head:
                self._context.layer = Layer()
                return False
            self._context.diagnose(str(error))
            self._lose_request(str(error))
            return True
        if len(self._unanswered) > limits.OPEN_EXCHANGES:
            self._stop(limits.TOO_MANY_OPEN)
        return head is not None

    def _expects_response(self) -> bool:
        responses = self._responses
        return bool(self._unanswered) or self._request_missed or responses.adrift or responses.in_head

    def _step_responses(self) -> bool:
        try:
            if self._responses.message:
                return self._responses.advance_body()
            # Two threads can report a write and the read of its answer in the wrong order.
            head = self._responses.advance() if self._expects_response() else None
            if head:
                self._read_response(head)
        except Unreadable as error:
            self._context.diagnose(str(error))
            self._lose_response(str(error))
            return True
        return head is not None

    def _open_exchange(self, head: Head) -> Exchange:
        method, path = head.line["method"].decode(), head.line["target"].decode("latin-1")
        authority = path if method == "CONNECT" else header(head.headers, "host")
        if absolute := _ABSOLUTE_TARGET.match(path):
            authority, path = absolute[1], absolute[2] or "/"
        exchange = Exchange(
            self._context,
            head.protocol,
            head.start_ns,
            method=method,
            path=path,
            authority=authority,
            headers=head.headers,
        )
        self._is_http = True
        self._request_missed = False
        self._unanswered.append(exchange)
        if method == "CONNECT" or header(head.headers, "upgrade"):
            self._proposal = exchange
        return exchange

    def _next_unanswered(self, head: Head) -> Exchange:
        exchange = (
            self._unanswered.popleft() if self._unanswered else Exchange.unknown(self._context, head.protocol)
        )
        if exchange is self._proposal:
            self._proposal = None
        return exchange

    def _answer(self, head: Head) -> Exchange:
        self._answering = self._next_unanswered(head)
        self._answering.respond(head.protocol, int(head.line["status"]), head.headers, head.start_ns)
        return self._answering

    def _read_response(self, head: Head) -> None:
        status = int(head.line["status"])
        upgrade = tokens(head.headers, "upgrade") if status == 101 else []
        if upgrade == ["h2c"]:
            from tracerig.recorder.decode.http2 import Http2

            # The real response comes on stream 1.
            self._hand_over(Http2(self._context, upgraded=self._next_unanswered(head)))
            return
        if status < 200 and status != 101:
            return
        exchange = self._answer(head)
        assert exchange.response is not None
        tunnel = exchange.method == "CONNECT" and status < 300
        if not (tunnel or exchange.method == "HEAD" or status in (101, 204, 304)):
            self._responses.read_body(exchange.response, until_close=True)
            return
        exchange.response.end()
        if upgrade == ["websocket"]:
            self._hand_over(self._websocket(exchange))
        elif tunnel or status == 101:
            self._hand_over(self._tunnel(self._context) if tunnel else Layer())

    def _websocket(self, exchange: Exchange) -> Layer:
        route = route_of(exchange.path)
        dialect = dialect_for(route)
        if dialect is None or dialect.websocket_request is None:
            return Layer()
        from tracerig.recorder.decode.realtime import Realtime
        from tracerig.recorder.decode.websocket import WebSocket

        self._context.hold_open(True)
        layer = Realtime if dialect.api == "openai-realtime" else WebSocket
        return layer(self._context, exchange.number, dialect, route)

    def _lose_request(self, reason: str) -> None:
        message = self._requests.message
        if head := self._requests.drift():
            message = self._open_exchange(head).request
        if message:
            message.abandon(reason)
        self._request_missed = True

    def _lose_response(self, reason: str) -> None:
        message = self._responses.message
        if head := self._responses.drift():
            message = self._answer(head).response
        if message:
            message.abandon(reason)
        elif self._unanswered:
            self._unanswered[0].gap = reason
            self._unanswered.popleft().abort(reason)
        if self._unanswered or self._proposal:
            # The gap may have held any number of responses, and a wrong pair is worse than none.
            self._stop(f"responses cannot be paired with requests, as {reason}")

    def _hand_over(self, layer: Layer) -> None:
        self._abort("the connection changed protocol")
        self._context.layer = layer
        if self._requests.buffer:
            self._context.layer.feed(OUTBOUND, bytes(self._requests.buffer))
        if self._responses.buffer:
            self._context.layer.feed(INBOUND, bytes(self._responses.buffer))

    def _stop(self, reason: str) -> None:
        if self._is_http:
            self._context.diagnose(reason)
        self._abort(reason)
        self._context.layer = Layer()

    def _abort(self, reason: str) -> None:
        if self._answering:
            self._answering.abort(reason)
        while self._unanswered:
            self._unanswered.popleft().abort(reason)
        if self._requests.message:
            self._requests.message.end(reason)
