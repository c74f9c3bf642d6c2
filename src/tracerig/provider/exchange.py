"""A request and its response, the same over HTTP/1.1 and HTTP/2."""

import hashlib
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Protocol, Self
from urllib.parse import parse_qs

import msgspec
from msgspec import Struct

from tracerig.model.ledger import Call, Times
from tracerig.model.script import Encoding
from tracerig.provider.compression import Compressor, accepts
from tracerig.provider.wire import Wire

KEY_HEADERS = ("x-api-key", "x-goog-api-key", "api-key", "authorization")


class Request(Struct, frozen=True):
    method: str
    # The path with its query.
    target: str
    # Names are in lower case.
    headers: dict[str, str]
    body: bytes
    # From `Host` or `:authority`.
    authority: str | None = None

    @classmethod
    def parse(cls, method: bytes, target: bytes, fields: Iterable[tuple[bytes, bytes]], body: bytes) -> Self:
        headers: dict[str, str] = {}
        for raw_name, raw_value in fields:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        authority = headers.get(":authority", headers.get("host"))
        headers = {name: value for name, value in headers.items() if not name.startswith(":")}
        return cls(method.decode("latin-1"), target.decode(errors="replace"), headers, body, authority)

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def keys(self) -> list[str]:
        """The API keys that it carries. The first names the client."""
        given = [self.headers.get(name, "").rpartition(" ")[2] for name in KEY_HEADERS]
        if signed := re.match(r"AWS4-\S+ Credential=([^/]+)/", self.headers.get("authorization", "")):
            given = [signed[1]]
        return [key for key in given + parse_qs(self.target.partition("?")[2]).get("key", []) if key]


class Sink(ABC):
    """Where the reply to one call goes. Writes raise ConnectionError once the client has left.

    It is made as soon as the whole request has been read.
    """

    def __init__(self, wire: Wire, calls: list[Call]) -> None:
        self.wire = wire
        self.calls = calls
        # Of the body so far, before framing and compression.
        self.digest = hashlib.sha256()
        # Where in the wire the last `send` ended.
        self.end = 0
        # How far in the wire the client has to read for this reply.
        self.required = 0
        self.times = Times(time.time_ns())
        self._finished = False

    async def send(self, data: bytes, *, last: bool = False) -> None:
        now, before = time.time_ns(), len(self.wire.sent)
        try:
            self.end = await self._write(data, last)
        finally:
            # What only closes the framing is no part of the reply, and a client need not wait for it.
            if len(self.wire.sent) > before and (data or not self.times.reply_began):
                self.wrote(now)
        await self.wire.drain()
        self.digest.update(data)

    def wrote(self, began: int) -> None:
        if not self._finished:
            self.times = Times(self.times.asked, self.times.reply_began or began, began)

    def require(self, offset: int | None = None) -> None:
        """What was last sent is a terminal event, or comes before an injected fault."""
        self.required = max(self.required, self.end if offset is None else offset)
        self._finished = True
        self.wire.require(self.required)

    async def cut(self) -> None:
        self.require(len(self.wire.sent))
        await self.wire.cut()

    @abstractmethod
    async def _write(self, data: bytes, last: bool) -> int:
        """Returns the offset in the wire at which `data` ends, without any framing after it."""


class Response(Sink):
    def __init__(self, wire: Wire, request: Request) -> None:
        super().__init__(wire, [])
        self.request = request
        self.request_end = wire.received_required
        self.reply_start: int | None = None
        self.status: int | None = None
        self.encoding: Encoding | None = None
        self._compressor: Compressor | None = None
        self._head: dict[str, str] | None = None
        self._status = 0

    def start(self, status: int, headers: Mapping[str, str], encoding: Encoding | None = None) -> None:
        """The head goes out with the first `send`, which may be empty. `encoding` is used if accepted."""
        self._status, self._head = status, {name.lower(): value for name, value in headers.items()}
        if encoding and accepts(self.request.headers.get("accept-encoding", ""), encoding):
            self.encoding, self._compressor = encoding, Compressor(encoding)
            self._head["content-encoding"] = encoding

    async def whole(self, body: bytes) -> None:
        """The entire body, after `start`."""
        await self.send(body, last=True)
        self.require()

    async def json(self, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        self.start(status, {"content-type": "application/json", **(headers or {})})
        await self.whole(msgspec.json.encode(body))

    async def _write(self, data: bytes, last: bool) -> int:
        if self._compressor and (data or last):
            data = self._compressor.compress(data, last=last)
        head, self._head = self._head, None
        if head is None:
            return await self._write_body(data, last)
        if last:
            head["content-length"] = str(len(data))
        self._queue_head(self._status, list(head.items()))
        before = len(self.wire.sent)
        try:
            return await self._write_body(b"" if self.request.method == "HEAD" else data, last)
        finally:
            if len(self.wire.sent) > before:
                self.status, self.reply_start = self._status, before

    @abstractmethod
    def _queue_head(self, status: int, headers: list[tuple[str, str]]) -> None: ...

    @abstractmethod
    async def _write_body(self, data: bytes, last: bool) -> int:
        """As `_write`, with any queued head in the same write."""


# Answers one message of the WebSocket that a request opened.
OnMessage = Callable[[Request, bytes, Sink], Awaitable[None]]


class Service(Protocol):
    """What answers requests: the script, or an upstream provider."""

    @property
    def on_message(self) -> OnMessage | None:
        """None if a WebSocket upgrade is to be refused."""

    async def answer(self, response: Response) -> None:
        """Answer `response.request`."""


class Host(Protocol):
    """What a connection offers to the protocol that runs on it."""

    wire: Wire
    service: Service

    def begin(self, response: Response) -> None:
        """A whole request has arrived, and the client is waiting."""
