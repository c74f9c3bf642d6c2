"""The Responses API over a WebSocket, with permessage-deflate where the client offers it."""

import asyncio
import contextlib
import time
from collections.abc import Callable

import h11
import msgspec
from wsproto import ConnectionType, WSConnection, events
from wsproto.connection import ConnectionState
from wsproto.extensions import PerMessageDeflate
from wsproto.utilities import RemoteProtocolError

from tracerig.provider.apis import openai_responses
from tracerig.provider.exchange import OnMessage, Request, Response, Sink
from tracerig.provider.wire import Wire

_EXTENDED_LENGTH_BYTES = {126: 2, 127: 8}
_MASK_BYTES = 4


def is_upgrade(request: Request) -> bool:
    return request.headers.get("upgrade", "").lower() == "websocket" and openai_responses.matches(
        request.path
    )


class _Routed(msgspec.Struct):
    stream_id: str | None = None


def _lane(message: bytes) -> str | None:
    try:
        return msgspec.json.decode(message, type=_Routed).stream_id
    except (ValueError, RecursionError):
        return None  # whoever answers the message says what is wrong with it


class _Sink(Sink):
    """Each `send` is one text message: a JSON object, which echoes the request's `stream_id`."""

    def __init__(self, response: Response, socket: WSConnection, lane: str | None) -> None:
        super().__init__(response.wire, response.calls)
        self._socket = socket
        self._ending = b"}" if lane is None else b',"stream_id":%b}' % msgspec.json.encode(lane)

    async def send(self, data: bytes, *, last: bool = False) -> None:
        echoes = self._ending == b"}" or b'"stream_id"' in data  # as a recorded message does
        await super().send(data if echoes else data.removesuffix(b"}") + self._ending, last=last)

    async def _write(self, data: bytes, last: bool) -> int:
        self.wire.write(self._socket.send(events.TextMessage(data.decode())))
        return len(self.wire.sent)


async def serve(response: Response, on_message: OnMessage) -> None:
    wire, upgrade = response.wire, response.request
    socket = WSConnection(ConnectionType.SERVER)
    try:
        headers = [
            (name.encode("latin-1"), value.encode("latin-1")) for name, value in upgrade.headers.items()
        ]
        socket.initiate_upgrade_connection(headers, upgrade.target.encode())
        next(socket.events())
        acceptance = socket.send(events.AcceptConnection(extensions=[PerMessageDeflate()]))
    except (RemoteProtocolError, h11.ProtocolError, ValueError, IndexError):
        await response.json(400, openai_responses.error(400, "This is not a valid WebSocket handshake."))
        return
    response.status, response.reply_start = 101, len(wire.sent)
    response.wrote(time.time_ns())
    wire.write(acceptance)
    response.require(len(wire.sent))
    lanes: dict[str | None, asyncio.Queue[tuple[bytes, Sink]]] = {}
    answering: list[asyncio.Task[None]] = []

    async def answer_in_turn(lane: str | None) -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await on_message(upgrade, *await lanes[lane].get())

    def arrived(message: bytes) -> None:
        if (lane := _lane(message)) not in lanes:
            lanes[lane] = asyncio.Queue()
            answering.append(tasks.create_task(answer_in_turn(lane)))
        lanes[lane].put_nowait((message, _Sink(response, socket, lane)))

    # Reading goes on during a reply, so that a ping or a close is answered at once.
    async with asyncio.TaskGroup() as tasks:
        await _read_messages(wire, socket, arrived)
        for task in answering:
            task.cancel()


async def _read_messages(wire: Wire, socket: WSConnection, arrived: Callable[[bytes], None]) -> None:
    parts: list[bytes] = []
    while frame := await _read_frame(wire):
        socket.receive_data(frame)
        for event in socket.events():
            match event:
                case events.Message():
                    parts.append(event.data.encode() if isinstance(event.data, str) else event.data)
                    if event.message_finished:
                        wire.end_of_request()
                        arrived(b"".join(parts))
                        parts.clear()
                        await asyncio.sleep(0)  # the call is then on record, even if a close comes next
                case events.Ping():
                    wire.write(socket.send(event.response()))
                case events.CloseConnection():
                    if socket.state is ConnectionState.OPEN:
                        wire.error = f"bad WebSocket frame: {event.reason}"
                    wire.write(socket.send(event.response()))
                    return


async def _read_frame(wire: Wire) -> bytes:
    """One frame, which gives the offset at which a message ends. Empty at the end of the stream."""
    if not (head := await wire.read(2)):
        return b""
    length, mask_bytes = head[1] & 0x7F, _MASK_BYTES if head[1] & 0x80 else 0
    if extra := _EXTENDED_LENGTH_BYTES.get(length):
        head += await wire.read(extra)
        length = int.from_bytes(head[2:])
    return head + await wire.read(mask_bytes + length)
