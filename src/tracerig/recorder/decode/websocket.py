"""LLM calls on a WebSocket: a client's message starts one, and the server's messages are its events."""

import hashlib
from collections import deque

from tracerig.model.evidence import Direction
from tracerig.recorder.decode import jsonvalue, limits
from tracerig.recorder.decode.apis import Dialect
from tracerig.recorder.decode.call import Call
from tracerig.recorder.decode.context import CLOSED, INBOUND, OUTBOUND, Context, Layer, lost
from tracerig.recorder.decode.jsonvalue import NotJson, Object, as_object, as_text
from tracerig.recorder.decode.limits import Unreadable, too_large
from tracerig.recorder.decode.websocket_framing import MessageReader, SocketMessage

_SWITCHING_PROTOCOLS = 101


class _OpenCall:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.hash = hashlib.sha256()
        self.size = 0


class WebSocket(Layer):
    def __init__(self, context: Context, exchange: int, dialect: type[Dialect], route: str) -> None:
        self._context = context
        self._exchange = exchange
        self._dialect = dialect
        self._route = route
        self._readers: dict[Direction, MessageReader] = {
            OUTBOUND: MessageReader(context, from_server=False),
            INBOUND: MessageReader(context, from_server=True),
        }
        # The server answers the calls of one `stream_id` in order, and echoes that id in each event.
        self._lanes: dict[str, deque[_OpenCall]] = {}
        self._open_calls = 0
        self._warned_of_strays = False

    def feed(self, direction: Direction, data: bytes) -> None:
        read = self._read_request if direction == OUTBOUND else self._read_event
        try:
            for message in self._readers[direction].feed(data):
                read(message, self._parse(message))
        except Unreadable as error:
            self._stop(str(error))

    def lose(self, direction: Direction, size: int | None) -> None:
        self._stop(lost(direction, size))

    def close(self) -> None:
        self._end_all(CLOSED)

    def _stop(self, reason: str) -> None:
        # Frames have no mark to find them by, and a compressed message depends on those before it.
        self._context.diagnose(f"{reason}; the rest of the WebSocket is not decoded")
        self._end_all(reason, damage=reason)
        self._context.layer = Layer()

    def _parse(self, message: SocketMessage) -> Object:
        try:
            return as_object(jsonvalue.parse(message.data))
        except Unreadable as error:
            if isinstance(error, NotJson) and not message.data.startswith(b"{"):
                return {}  # such as `pong`, which is no part of a call
            message.problem = str(error)
            self._context.diagnose(message.problem)
            return {}

    def _read_request(self, message: SocketMessage, body: Object) -> None:
        if body.get("type") == self._dialect.websocket_request or message.problem:
            lane = as_text(body.get("stream_id"))
            self._begin(lane, body, message.hash.hexdigest(), message.start_ns, message.problem)

    def _begin(self, lane: str, body: Object, sha256: str, start_ns: int, problem: str) -> None:
        if self._open_calls >= limits.OPEN_EXCHANGES:
            raise Unreadable(limits.TOO_MANY_OPEN)
        call = Call(self._context, self._exchange, self._dialect, self._route)
        call.start(body or None, sha256=sha256, start_ns=start_ns, problem=problem, websocket=True)
        self._lanes.setdefault(lane, deque()).append(_OpenCall(call))
        self._open_calls += 1

    def _lane_of(self, message: SocketMessage, event: Object) -> str:
        return as_text(event.get("stream_id"))

    def _read_event(self, message: SocketMessage, event: Object) -> None:
        if message.problem:
            # It may have ended any open call.
            self._end_all(message.problem, damage=message.problem)
            return
        lane = self._lane_of(message, event)
        if lane not in self._lanes:
            self._read_stray(event)
            return
        current = self._lanes[lane][0]
        call = current.call
        if call.first_chunk_at is None:
            call.first_chunk_at = message.start_ns
        current.hash.update(message.data)
        current.size += message.size
        try:
            if current.size > limits.BODY:
                raise Unreadable(too_large("the response", limits.BODY))
            call.heard(message.data)
            call.reply.take_event(event)
        except Unreadable as error:
            call.damage = str(error)
            self._context.diagnose(call.damage)
            self._end(lane, cut="")
            return
        if call.reply.finished or call.reply.error:
            self._end(lane, cut="")

    def _read_stray(self, event: Object) -> None:
        """Notices between calls are normal. A finished reply is not."""
        reply = self._dialect()
        reply.read_event(event)
        if reply.finished and not self._warned_of_strays:
            self._warned_of_strays = True
            self._context.diagnose("a reply on a WebSocket belongs to no open call")

    def _end_all(self, cut: str, damage: str = "") -> None:
        for lane in list(self._lanes):
            while lane in self._lanes:
                call = self._lanes[lane][0].call
                call.damage = call.damage or damage
                self._end(lane, cut)

    def _end(self, lane: str, cut: str) -> None:
        current = self._lanes[lane].popleft()
        if not self._lanes[lane]:
            del self._lanes[lane]
        self._open_calls -= 1
        current.call.end(
            status=_SWITCHING_PROTOCOLS,
            sha256=current.hash.hexdigest() if current.size else None,
            start_ns=current.call.first_chunk_at,
            end_ns=self._context.now,
            cut=cut,
        )
