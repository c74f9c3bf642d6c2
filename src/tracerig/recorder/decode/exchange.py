"""A request and its response. HTTP/1 and HTTP/2 both drive this, and it emits their events in order."""

from tracerig.recorder.decode.apis import route_of
from tracerig.recorder.decode.context import Context
from tracerig.recorder.decode.events import Headers, HttpRequest, HttpResponse, Protocol
from tracerig.recorder.decode.http_call import HttpCall
from tracerig.recorder.decode.interest import Suspect, is_of_interest
from tracerig.recorder.decode.message import Message
from tracerig.recorder.decode.rpc import RpcExchange


class Exchange:
    def __init__(
        self,
        context: Context,
        protocol: Protocol,
        start_ns: int,
        *,
        method: str | None = None,
        path: str | None = None,
        authority: str | None = None,
        headers: Headers = (),
        stream_id: int | None = None,
    ) -> None:
        self._context = context
        self.number = next(context.exchanges)
        self.method = method
        self.path = path
        self.stream_id = stream_id
        self._authority = authority
        self.request = Message(context, self, protocol, headers, start_ns)
        self.response: Message | None = None
        # Tells of a gap that may have held the start of the response.
        self.gap = ""
        self._status: int | None = None
        self._call = HttpCall.for_request(context, self.number, method, path)
        route = route_of(path)
        self._suspect = Suspect(method, route, headers)
        self._of_interest = self._call is not None or is_of_interest(route, headers)
        may_be_rpc = self._of_interest and self._call is None
        self._rpc = RpcExchange(context, self.number, authority, route, headers) if may_be_rpc else None
        # The headers of a later call in HTTP/2 cannot be read without those that came before.
        self._counted = self._of_interest or protocol != "h2"
        if self._counted:
            context.hold_open(self._of_interest)

    @classmethod
    def unknown(cls, context: Context, protocol: Protocol, stream_id: int | None = None) -> "Exchange":
        """The exchange of a response whose request was never seen."""
        exchange = cls(context, protocol, context.now, stream_id=stream_id)
        exchange.request.abandon("the request was not captured")
        return exchange

    @property
    def done(self) -> bool:
        return self.request.ended and self.response is not None and self.response.ended

    def respond(self, protocol: Protocol, status: int | None, headers: Headers, start_ns: int) -> Message:
        self._status = status
        if self._call:
            self._call.response_head(headers)
        if self._rpc:
            self._rpc.respond(headers)
        self.response = Message(self._context, self, protocol, headers, start_ns)
        return self.response

    def abort(self, reason: str) -> None:
        """End whatever is open. Call it once, and drop the exchange."""
        self.request.end(reason)
        if self.response is not None:
            self.response.end(reason)
        elif self._call:
            self._call.end_unanswered(reason, self.gap)
        elif self._rpc:
            self._rpc.end(None)
        self._leave()

    def _leave(self) -> None:
        self._context.open[self._of_interest] -= self._counted
        self._counted = False

    def on_data(self, message: Message, data: bytes) -> None:
        if self._call is None:
            if message is self.request:
                self._suspect.feed(data)
            if self._rpc:
                self._rpc.feed(data)
            return
        if message is self.request:
            self._call.request_data(data)
        else:
            self._call.response_data(data)

    def on_damage(self, message: Message, *, reported: bool) -> None:
        # A download that cannot be inflated hides no call, so its own `problem` is enough.
        if self._call and not reported:
            self._context.diagnose(message.damage)

    def on_end(self, message: Message) -> None:
        if message is self.request:
            self._report_request()
        # A server may answer before the request has ended. Its events then wait.
        if self.response is not None and self.done:
            self._report_response(self.response)
            self._leave()

    def _report_request(self) -> None:
        self._context.events.append(
            HttpRequest(
                exchange=self.number,
                of_interest=self._of_interest,
                stream_id=None if self.request.protocol != "h2" else self.stream_id,
                method=self.method,
                path=self.path,
                authority=self._authority,
                suspect=self._call is None and self._suspect.is_models(),
                **self.request.describe(),
            )
        )
        if self._rpc:
            self._rpc.end_request(self.request.start_ns)
        # Set aside meanwhile: a call that there is no memory to start must not be ended.
        call, self._call = self._call, None
        if call and call.start(self.request):
            self._call = call

    def _report_response(self, response: Message) -> None:
        self._context.events.append(
            HttpResponse(
                exchange=self.number,
                of_interest=self._of_interest,
                stream_id=self.stream_id,
                status=self._status,
                **response.describe(),
            )
        )
        if self._rpc:
            self._rpc.end(self._status)
        if self._call:
            self._call.end(self.request, response, self._status)
            self._call = None
