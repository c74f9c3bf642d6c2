"""JSON-RPC as MCP carries it: a message to a line on a pipe, or in the bodies of an HTTP exchange."""

from collections.abc import Iterator

from tracerig.recorder.decode import jsonvalue, limits
from tracerig.recorder.decode.context import Context
from tracerig.recorder.decode.events import Headers, Rpc, RpcEnded
from tracerig.recorder.decode.jsonvalue import NotJson, Object, as_repeated
from tracerig.recorder.decode.limits import Unreadable, too_large
from tracerig.recorder.decode.message import header
from tracerig.recorder.decode.sse import EventStream

_TOO_LARGE = too_large("a message", limits.LINE)


def messages_in(data: bytes | bytearray) -> list[Object]:
    """One, a batch, or none: servers print other things too. Raises Unreadable past a limit."""
    try:
        return [each for each in as_repeated(jsonvalue.parse(data)) if "jsonrpc" in each]
    except NotJson:
        return []


class RpcLines:
    def __init__(self) -> None:
        self._line = bytearray()

    def feed(self, data: bytes) -> Iterator[Object]:
        """Raises Unreadable, and then goes on with the next line."""
        *ends, rest = data.split(b"\n")
        if ends:
            ends[0], self._line = bytes(self._line) + ends[0], bytearray()
        self._line += rest
        for line in ends:
            yield from messages_in(line)
        if len(self._line) > limits.LINE:
            self._line.clear()
            raise Unreadable(_TOO_LARGE)


class RpcExchange:
    """An exchange that may be with an MCP server. Its first bytes show soon enough if it is not."""

    def __init__(
        self, context: Context, exchange: int, authority: str | None, route: str, headers: Headers
    ) -> None:
        self._context = context
        self._exchange, self._authority, self._route = exchange, authority, route
        self._session = header(headers, "mcp-session-id")
        self._version = header(headers, "mcp-protocol-version")
        self._is_rpc = bool(self._session or self._version)
        self._ids: tuple[str, ...] = ()
        self._body: bytearray | None = bytearray()
        self._events: EventStream | None = None

    def feed(self, data: bytes) -> None:
        if self._body is None:
            return
        try:
            if self._events:
                for _, payload in self._events.feed(data):
                    self._report(payload, from_server=True)
            elif len(self._body) + len(data) > limits.LINE:
                raise Unreadable(_TOO_LARGE)
            else:
                self._body += data
        except Unreadable as error:
            self._give_up(error)

    def end_request(self, start_ns: int) -> None:
        self._read_body(start_ns, from_server=False)
        self._body = bytearray() if self._is_rpc else None

    def respond(self, headers: Headers) -> None:
        if "event-stream" in (header(headers, "content-type") or ""):
            self._events = EventStream()

    def end(self, status: int | None) -> None:
        self._read_body(self._context.now, from_server=True)
        if self._ids:
            ended = RpcEnded(
                exchange=self._exchange,
                session=self._session,
                time_ns=self._context.now,
                status=status,
                ids=self._ids,
            )
            self._context.events.append(ended)

    def _read_body(self, time_ns: int, *, from_server: bool) -> None:
        try:
            if self._body:
                self._report(self._body, time_ns, from_server=from_server)
        except Unreadable as error:
            self._give_up(error)

    def _give_up(self, error: Unreadable) -> None:
        self._body = None
        if self._is_rpc:
            self._context.diagnose(f"MCP: {error}")

    def _report(self, data: bytes | bytearray, time_ns: int = 0, *, from_server: bool) -> None:
        for message in messages_in(data) if b'"jsonrpc"' in data else ():
            self._is_rpc = True
            if not from_server and "id" in message:
                self._ids += (str(message["id"]),)
            event = Rpc(
                exchange=self._exchange,
                session=self._session,
                time_ns=time_ns or self._context.now,
                authority=self._authority,
                route=self._route,
                version=self._version,
                from_server=from_server,
                message=message,
            )
            self._context.events.append(event)
