"""HTTP/1.1, and the CONNECT that may come before a connection's own bytes."""

from http import HTTPStatus

import h11

from tracerig.provider import websocket
from tracerig.provider.exchange import Host, Request, Response
from tracerig.provider.wire import Wire

_HEAD_BYTES = 1 << 20
_REASONS = {status.value: status.phrase for status in HTTPStatus}


class _Response(Response):
    def __init__(self, wire: Wire, request: Request, http: h11.Connection) -> None:
        super().__init__(wire, request)
        self._http = http
        self._queued = b""

    def _queue_head(self, status: int, headers: list[tuple[str, str]]) -> None:
        head = h11.Response(status_code=status, headers=headers, reason=_REASONS.get(status, "Error"))
        self._queued = self._http.send(head)

    async def _write_body(self, data: bytes, last: bool) -> int:
        parts, self._queued = [self._queued], b""
        chunk_end = []
        if data:
            # A chunk comes as its size, the data and a line end; other framings as the data alone.
            framed = self._http.send_with_data_passthrough(h11.Data(data)) or []
            parts += framed[:2]
            chunk_end = framed[2:]
        end = len(self.wire.sent) + sum(map(len, parts))
        self.wire.write(b"".join([*parts, *chunk_end, self._http.send(h11.EndOfMessage()) if last else b""]))
        return end


async def serve(host: Host) -> None:
    http = _new_connection()
    while request := await _read_request(host.wire, http):
        response = _Response(host.wire, request, http)
        host.begin(response)
        if websocket.is_upgrade(request) and (on_message := host.service.on_message):
            host.wire.unread(len(http.trailing_data[0]))
            await websocket.serve(response, on_message)
            return
        await host.service.answer(response)
        if http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
            return
        http.start_next_cycle()


async def accept_tunnel(wire: Wire) -> str | None:
    """Answer a CONNECT and return the host that it names. The provider itself is the far end."""
    http = _new_connection()
    if not (request := await _read_request(wire, http)):
        return None
    wire.unread(len(http.trailing_data[0]))
    wire.write(http.send(h11.Response(status_code=200, headers=[], reason="Connection established")))
    return request.target.rpartition(":")[0].strip("[]")


def _new_connection() -> h11.Connection:
    return h11.Connection(h11.SERVER, max_incomplete_event_size=_HEAD_BYTES)


async def _read_request(wire: Wire, http: h11.Connection) -> Request | None:
    head, body = None, []
    try:
        while True:
            match event := http.next_event():
                case h11.Request():
                    head = event
                case h11.Data():
                    body.append(event.data)
                case h11.EndOfMessage() if head:
                    wire.end_of_request(unused=len(http.trailing_data[0]))
                    return Request.parse(head.method, head.target, head.headers, b"".join(body))
                case h11.ConnectionClosed():
                    return None
                case _:
                    if http.they_are_waiting_for_100_continue:
                        go_on = h11.InformationalResponse(status_code=100, headers=[], reason="Continue")
                        wire.write(http.send(go_on))
                    http.receive_data(await wire.read())
    except h11.RemoteProtocolError as error:
        # After a colon h11 quotes the line, which may hold a key.
        wire.error = wire.error or f"bad HTTP/1.1 request: {str(error).partition(':')[0]}"
        if not wire.ended.done():
            headers = [("content-length", "0"), ("connection", "close")]
            wire.write(http.send(h11.Response(status_code=error.error_status_hint, headers=headers)))
        return None
