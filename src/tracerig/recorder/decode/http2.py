"""HTTP/2: turns the frames of both directions into exchanges, one for each stream."""

import re

from tracerig.model.evidence import Direction
from tracerig.recorder.decode import limits
from tracerig.recorder.decode.apis import dialect_for, route_of
from tracerig.recorder.decode.context import CLOSED, INBOUND, NO_REQUEST, OUTBOUND, Context, Layer, lost
from tracerig.recorder.decode.events import Headers
from tracerig.recorder.decode.exchange import Exchange
from tracerig.recorder.decode.http2_framing import (
    DATA,
    GOAWAY,
    HEADERS,
    PREFACE,
    RST_STREAM,
    STREAM_ID_MASK,
    Frame,
    FrameReader,
)
from tracerig.recorder.decode.limits import Unreadable
from tracerig.recorder.decode.message import Message, header

_STATUS = re.compile(r"[0-9]{3}")
_UNKNOWN_HEADERS = "some headers are unknown, as they refer to bytes that were lost"


class Http2(Layer):
    def __init__(self, context: Context, upgraded: Exchange | None = None) -> None:
        """`upgraded` is the HTTP/1 request that asked for this protocol."""
        self._context = context
        self._readers: dict[Direction, FrameReader] = {
            OUTBOUND: FrameReader(context, PREFACE),
            INBOUND: FrameReader(context),
        }
        self._streams: dict[int, Exchange] = {}
        self._last_opened = 0
        # Streams above this may have been opened in a gap.
        self._last_before_gap: int | None = None
        # A frame of the server's that was captured ahead of its request. Those after it wait too.
        self._early: Frame | None = None
        if upgraded:
            upgraded.stream_id = self._last_opened = 1
            self._streams[1] = upgraded

    def feed(self, direction: Direction, data: bytes) -> None:
        self._readers[direction].buffer += data
        if len(self._readers[INBOUND].buffer) > limits.HELD:
            self._stop_waiting()
        self._advance()

    def lose(self, direction: Direction, size: int | None) -> None:
        reason = lost(direction, size)
        self._context.diagnose(reason)
        reader = self._readers[direction]
        if direction == INBOUND:
            self._stop_waiting()
        stream_id = reader.skip(size)
        if stream_id is None:
            reader.buffer.clear()
            self._drift(direction, reason)
        elif message := self._message(direction, stream_id):
            message.spoil(reason)
        self._advance()

    def close(self) -> None:
        self._stop_waiting()
        for stream_id in list(self._streams):
            self._abort(stream_id, CLOSED)

    def _stop_waiting(self) -> None:
        if self._early:
            self._context.diagnose(NO_REQUEST)
            self._expect_unknown_streams()
            self._advance()

    def _expect_unknown_streams(self) -> None:
        if self._last_before_gap is None:
            self._last_before_gap = self._last_opened

    def _advance(self) -> None:
        """A frame that waits goes as soon as it can, as it would if the bytes came one at a time."""
        while self._step(INBOUND) or self._step(OUTBOUND):
            pass

    def _step(self, direction: Direction) -> bool:
        try:
            frame = (self._early if direction == INBOUND else None) or self._readers[direction].read()
        except Unreadable as error:
            self._context.diagnose(str(error))
            self._drift(direction, str(error))
            return True
        if frame is None:
            return False
        if direction == INBOUND:
            unopened = frame.stream_id > self._last_opened and frame.stream_id % 2 == 1
            self._early = frame if unopened and self._last_before_gap is None else None
            if self._early:
                return False
        self._handle(direction, frame)
        return True

    def _drift(self, direction: Direction, reason: str) -> None:
        self._readers[direction].drift()
        if direction == OUTBOUND:
            self._expect_unknown_streams()
        for stream_id, exchange in list(self._streams.items()):
            if message := self._message(direction, stream_id):
                message.abandon(reason)
                self._drop_if_done(stream_id)
            else:
                exchange.gap = reason

    def _message(self, direction: Direction, stream_id: int) -> Message | None:
        exchange = self._streams.get(stream_id)
        if exchange is None:
            return None
        return exchange.request if direction == OUTBOUND else exchange.response

    def _handle(self, direction: Direction, frame: Frame) -> None:
        if frame.kind == RST_STREAM:
            side = "client" if direction == OUTBOUND else "server"
            code = int.from_bytes(frame.payload[:4])
            self._abort(frame.stream_id, f"the {side} reset the stream with code {code}")
        elif frame.kind == GOAWAY and direction == INBOUND:
            last = int.from_bytes(frame.payload[:4]) & STREAM_ID_MASK
            for stream_id in [each for each in self._streams if each > last]:
                self._abort(stream_id, "the server refused the stream with GOAWAY")
        elif frame.kind in (DATA, HEADERS) and frame.stream_id % 2 == 1:
            message = self._message(direction, frame.stream_id)
            if message is None:
                message = self._open_request(frame) if direction == OUTBOUND else self._open_response(frame)
            if message is not None:
                message.feed(frame.payload)
                if frame.ends_stream:
                    message.end()
                    self._drop_if_done(frame.stream_id)

    def _open_request(self, frame: Frame) -> Message | None:
        if frame.kind != HEADERS or frame.stream_id <= self._last_opened:
            return None
        fields = frame.headers
        authority = header(fields, ":authority") or header(fields, "host")
        method, path = header(fields, ":method"), header(fields, ":path")
        if header(fields, ":protocol") == "websocket" and dialect_for(route_of(path)):
            self._context.diagnose("calls on a WebSocket over HTTP/2 are not decoded")
        exchange = Exchange(
            self._context,
            "h2",
            frame.start_ns,
            method=method,
            path=path,
            authority=authority,
            headers=_regular(fields),
            stream_id=frame.stream_id,
        )
        self._add(frame.stream_id, exchange)
        return _checked(exchange.request, fields)

    def _open_response(self, frame: Frame) -> Message | None:
        code = header(frame.headers, ":status") or ""
        status = int(code) if _STATUS.fullmatch(code) else None
        if status is not None and status < 200:
            return None
        exchange = self._streams.get(frame.stream_id)
        if exchange is None:
            missed = self._last_before_gap is not None and frame.stream_id > self._last_before_gap
            if not missed or frame.kind != HEADERS:
                return None
            exchange = Exchange.unknown(self._context, "h2", frame.stream_id)
            self._add(frame.stream_id, exchange)
        response = _checked(
            exchange.respond("h2", status, _regular(frame.headers), frame.start_ns), frame.headers
        )
        if status is None:
            response.spoil("the response's headers were not captured")
        return response

    def _add(self, stream_id: int, exchange: Exchange) -> None:
        if len(self._streams) >= limits.OPEN_EXCHANGES:
            self._context.diagnose(limits.TOO_MANY_OPEN)
            self._abort(next(iter(self._streams)), limits.TOO_MANY_OPEN)
        self._streams[stream_id] = exchange
        self._last_opened = max(self._last_opened, stream_id)

    def _drop_if_done(self, stream_id: int) -> None:
        if self._streams[stream_id].done:
            del self._streams[stream_id]

    def _abort(self, stream_id: int, reason: str) -> None:
        if exchange := self._streams.pop(stream_id, None):
            exchange.abort(reason)


def _regular(fields: Headers) -> Headers:
    return tuple(field for field in fields if field[0] and not field[0].startswith(":"))


def _checked(message: Message, fields: Headers) -> Message:
    """An unknown header could be the content encoding, without which the body would be misread."""
    if not all(name for name, _ in fields):
        message.spoil(_UNKNOWN_HEADERS)
    return message
