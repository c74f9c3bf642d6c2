"""An LLM call that is carried by one HTTP exchange."""

from tracerig.recorder.decode import jsonvalue, limits
from tracerig.recorder.decode.apis import Dialect, dialect_for, keeper_of, route_of
from tracerig.recorder.decode.call import Call
from tracerig.recorder.decode.context import Context
from tracerig.recorder.decode.events import Headers
from tracerig.recorder.decode.jsonvalue import NotJson, Object
from tracerig.recorder.decode.limits import Unreadable, too_large
from tracerig.recorder.decode.message import Message
from tracerig.recorder.decode.reply_body import ReplyBody


class HttpCall:
    """Made when the path fits an API. The request's body then settles whether it is a call."""

    def __init__(
        self, context: Context, exchange: int, dialect: type[Dialect], route: str, *, fetches: bool = False
    ) -> None:
        # It only asks for the reply of an earlier call.
        self._fetches = fetches
        self._context = context
        self._dialect = dialect
        self._route = route
        self._call = Call(context, exchange, dialect, route)
        self._request = bytearray()
        self._request_problem = ""
        self._reply: ReplyBody | None = ReplyBody(self._call.reply)
        self._reply_size = 0

    @classmethod
    def for_request(
        cls, context: Context, exchange: int, method: str | None, path: str | None
    ) -> "HttpCall | None":
        route = route_of(path)
        if dialect := dialect_for(route):
            return cls(context, exchange, dialect, route) if method == "POST" else None
        keeper = keeper_of(route) if method == ("POST" if route.endswith("/cancel") else "GET") else None
        return cls(context, exchange, keeper, route, fetches=True) if keeper else None

    def response_head(self, headers: Headers) -> None:
        self._call.reply.read_head(headers)

    def request_data(self, data: bytes) -> None:
        if self._request_problem:
            return
        self._request += data
        if len(self._request) > limits.BODY:
            self._request = bytearray()
            self._give_up_request(too_large("the request", limits.BODY))

    def _give_up_request(self, reason: str) -> None:
        self._request_problem = reason
        self._context.diagnose(reason)

    def start(self, request: Message) -> bool:
        """Report the call, unless the request turns out to be for some other kind of service."""
        if self._fetches:
            return True
        body = self._parse_request()
        if not (
            self._dialect.certain_path.search(self._route) if body is None else self._dialect.is_request(body)
        ):
            return False
        problem = request.damage or self._request_problem or request.cut
        if body is None and not problem:
            problem = "the request is not a JSON object"
        self._call.start(
            body, sha256=request.sha256, start_ns=request.start_ns, problem=problem, websocket=False
        )
        return True

    def _parse_request(self) -> Object | None:
        data, self._request = self._request, bytearray()
        try:
            body = jsonvalue.parse(data)
        except NotJson:
            return None
        except Unreadable as error:
            self._give_up_request(str(error))
            return None
        return body if isinstance(body, dict) else None

    def response_data(self, data: bytes) -> None:
        if self._call.first_chunk_at is None:
            self._call.first_chunk_at = self._context.now
        if self._reply is None:
            return
        self._reply_size += len(data)
        try:
            if self._reply_size > limits.BODY:
                raise Unreadable(too_large("the response", limits.BODY))
            self._call.heard(data)
            self._reply.feed(data)
        except Unreadable as error:
            self._give_up_reply(error)

    def _give_up_reply(self, error: Unreadable) -> None:
        self._reply = None
        self._call.damage = self._call.damage or str(error)
        self._context.diagnose(str(error))

    def end(self, request: Message, response: Message, status: int | None) -> None:
        call, reply = self._call, self._call.reply
        try:
            if self._reply:
                self._reply.end()
        except Unreadable as error:
            self._give_up_reply(error)
        call.damage = call.damage or response.damage
        if self._reply and not (response.damage or response.cut):
            # Some services end a stream with the finish reason and no event after it.
            reply.finished |= reply.finish_reason is not None
            if response.size and not (reply.finished or self._reply.under_way or (status or 0) >= 300):
                reply.error = reply.error or f"the response is not a reply of {reply.api}"
        if reply.finished and request.cut and not request.damage:
            self._context.diagnose("a request was answered, but only part of it was captured")
        call.end(
            status=status,
            sha256=response.sha256,
            start_ns=response.start_ns,
            end_ns=max(request.end_ns, response.end_ns),
            cut=response.cut,
        )

    def end_unanswered(self, reason: str, gap: str) -> None:
        self._call.damage = self._call.damage or gap
        self._call.end(status=None, sha256=None, start_ns=None, end_ns=self._context.now, cut=reason)
