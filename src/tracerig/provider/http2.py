"""HTTP/2, with each stream answered by a task of its own."""

import asyncio
import contextlib

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import ProtocolError
from h2.settings import SettingCodes, Settings

from tracerig.model.masking import H2_PREFACE
from tracerig.provider.exchange import Host, Request, Response

_FRAME_HEAD = 9
_WINDOW = 1 << 22
_SETTINGS: dict[SettingCodes, int] = {
    SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW,
    SettingCodes.MAX_CONCURRENT_STREAMS: 1000,
}


async def serve(host: Host) -> None:
    async with asyncio.TaskGroup() as tasks:
        await _Session(host, tasks).run()


class _Session:
    def __init__(self, host: Host, tasks: asyncio.TaskGroup) -> None:
        self.wire = host.wire
        self.h2 = H2Connection(H2Configuration(client_side=False))
        self.h2.local_settings = Settings(client=False, initial_values=_SETTINGS)
        self.window_opened = asyncio.Event()
        self._host = host
        self._tasks = tasks
        self._arriving: dict[int, tuple[list[tuple[bytes, bytes]], list[bytes]]] = {}
        self._answering: dict[int, asyncio.Task[None]] = {}

    def flush(self) -> None:
        self.wire.write(self.h2.data_to_send())

    async def run(self) -> None:
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(_WINDOW)
        self.flush()
        try:
            # A frame at a time, which gives the offset at which each request ends.
            self.h2.receive_data(await self.wire.read(len(H2_PREFACE)))
            while head := await self.wire.read(_FRAME_HEAD):
                frame = head + await self.wire.read(int.from_bytes(head[:3]))
                if len(frame) < _FRAME_HEAD + int.from_bytes(head[:3]):
                    return
                for event in self.h2.receive_data(frame):
                    if isinstance(event, events.ConnectionTerminated):
                        return
                    await self._handle(event)
                self.flush()
        except ProtocolError as error:
            # Its text may quote a header, and so a key.
            self.wire.error = f"bad HTTP/2 from the client: {type(error).__name__}"
            self.flush()
        finally:
            for task in self._answering.values():
                task.cancel()

    async def _handle(self, event: events.Event) -> None:
        match event:
            case events.RequestReceived():
                self._arriving[event.stream_id] = list(event.headers), []
            case events.DataReceived():
                self._arriving[event.stream_id][1].append(event.data)
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            case events.StreamEnded():
                self._begin(event.stream_id)
                await asyncio.sleep(0)  # the call is then on record, even if a reset comes next
            case events.StreamReset():
                self._arriving.pop(event.stream_id, None)
                if task := self._answering.get(event.stream_id):
                    task.cancel()
            case events.WindowUpdated() | events.RemoteSettingsChanged():
                self.window_opened.set()

    def _begin(self, stream: int) -> None:
        self.wire.end_of_request()
        fields, body = self._arriving.pop(stream)
        pseudo = dict(fields)
        request = Request.parse(pseudo[b":method"], pseudo.get(b":path", b""), fields, b"".join(body))
        response = _Response(self, stream, request)
        self._host.begin(response)
        self._answering[stream] = self._tasks.create_task(self._answer(response))
        self._answering[stream].add_done_callback(lambda _: self._answering.pop(stream))

    async def _answer(self, response: Response) -> None:
        # h2 refuses to send on a stream or a connection that the client has just closed.
        with contextlib.suppress(ConnectionError, ProtocolError):
            await self._host.service.answer(response)


class _Response(Response):
    def __init__(self, session: _Session, stream: int, request: Request) -> None:
        super().__init__(session.wire, request)
        self._session = session
        self._stream = stream

    def _queue_head(self, status: int, headers: list[tuple[str, str]]) -> None:
        self._session.flush()  # so that the reply starts with its own frame
        self._session.h2.send_headers(self._stream, [(":status", str(status)), *headers])

    async def _write_body(self, data: bytes, last: bool) -> int:
        session, at = self._session, 0
        if last and not data:
            session.h2.end_stream(self._stream)
        while at < len(data):
            room = min(session.h2.local_flow_control_window(self._stream), session.h2.max_outbound_frame_size)
            if room > 0:
                session.h2.send_data(self._stream, data[at : at + room], last and at + room >= len(data))
                at += room
            else:
                session.flush()
                session.window_opened.clear()
                await session.window_opened.wait()
        session.flush()
        return len(self.wire.sent)
