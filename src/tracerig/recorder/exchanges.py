"""Turns what the decoder finds on one connection into http.message and llm.* actions."""

import msgspec

from tracerig.model.llm import Outcome
from tracerig.recorder.decode import CallEnded, CallStarted, HttpRequest, HttpResponse
from tracerig.recorder.masking.rules import blank
from tracerig.recorder.naming import Clue
from tracerig.recorder.processes import PERFORMED, Process
from tracerig.recorder.scene import Scene
from tracerig.recorder.tools import Asked, Deed
from tracerig.tracefile.kinds.base import Detail
from tracerig.tracefile.kinds.http import HttpMessage
from tracerig.tracefile.kinds.llm import LlmCall, LlmRequest, LlmResponse
from tracerig.tracefile.records import Action, Diagnostic, Link

_SWITCHING_PROTOCOLS = 101


class _Exchange(msgspec.Struct):
    process: Process
    authority: str | None = None
    request: Action | None = None
    response: Action | None = None
    has_call: bool = False


class Exchanges:
    """Each action is stored when it begins, so a trace that is cut short still shows what was open."""

    def __init__(self, scene: Scene, stream: int) -> None:
        self._scene, self._writer, self._secrets = scene, scene.writer, scene.secrets
        self._stream = stream
        self._mask = scene.secrets.known.mask_record
        self._open: dict[int, _Exchange] = {}
        self._calls: dict[int, tuple[Asked, LlmCall]] = {}

    def add(self, event: HttpRequest | HttpResponse | CallStarted | CallEnded, sender: Process) -> None:
        """`sender` is the process that last wrote to the connection."""
        exchange = self._open.setdefault(event.exchange, _Exchange(sender))
        match event:
            case HttpRequest():
                exchange.authority = self._mask_target(event.authority)
                exchange.request = self._message(event, exchange.process)
            case HttpResponse():
                exchange.response = self._message(event, exchange.process)
                if not exchange.has_call and event.status != _SWITCHING_PROTOCOLS:
                    for message in filter(None, (exchange.request, exchange.response)):
                        self._offer(message, exchange)
                    del self._open[event.exchange]
            case CallStarted():
                exchange.has_call = True
                self._start_call(event, exchange, sender)
            case CallEnded():
                self._end_call(event, exchange)

    def _message(self, event: HttpRequest | HttpResponse, process: Process) -> Action:
        request = event if isinstance(event, HttpRequest) else None
        headers = tuple((name, self._mask_value(name, value)) for name, value in event.headers)
        message = HttpMessage(
            stream=self._stream,
            direction="outbound" if request else "inbound",
            protocol=event.protocol,
            method=request.method if request else None,
            path=self._mask_target(request.path) if request else None,
            authority=self._mask_target(request.authority) if request else None,
            status=event.status if isinstance(event, HttpResponse) else None,
            headers=self._mask(headers),
            body_size=event.body_size,
            body_sha256=event.body_sha256,
            problem=event.problem,
        )
        times = event.start_ns, event.end_ns
        return self._add(message, process.holder(), PERFORMED, process.pid, times, _outcome(event.problem))

    def _offer(self, message: Action, exchange: _Exchange) -> None:
        clue = Clue("peer", (exchange.authority or "",))
        self._scene.tools.did(Deed(message, exchange.process, clue))

    def progress(self, texts: dict[int, str]) -> None:
        known = self._secrets.known
        for number in texts.keys() & self._calls.keys():
            (action, *_), call = self._calls[number]
            masked = known.mask(texts[number].encode(errors="replace"))
            # The rest of a key may be still to come.
            so_far = masked[: len(masked) - known.unsettled(masked)].decode(errors="ignore")
            if (detail := msgspec.structs.replace(call, so_far=so_far)) != action.detail:
                action.detail = detail
                self._writer.end_action(action)

    def _mask_target(self, target: str | None) -> str | None:
        return target and self._mask_value(":path", target)

    def _mask_value(self, name: str, value: str) -> str:
        raw = value.encode("latin-1")
        return blank(raw, self._secrets.in_header(name.encode("latin-1"), raw)).decode("latin-1")

    def note(self, event: HttpRequest, pid: int) -> None:
        """Of a request that looks like a model's, and is no call that a dialect reads."""
        route = self._mask_target((event.path or "").partition("?")[0])
        message = f"{event.method} {route} may be a call in an API that is not decoded, so it is not counted"
        self._writer.add_diagnostic(Diagnostic(event.start_ns, pid, "unknown-api", message, False))

    def _start_call(self, event: CallStarted, exchange: _Exchange, sender: Process) -> None:
        parent, call_id = sender.invocation(), self._writer.next_id()
        asked = self._mask(LlmRequest(model=event.model, body=event.body, conversation=event.conversation))
        times = event.start_ns, event.end_ns
        request = self._add(asked, call_id, "llm.call.request", sender.pid, times, _outcome(event.problem))
        call = LlmCall(
            stream=self._stream,
            api=event.api,
            operation=event.operation,
            provider=event.provider,
            model=asked.model,
            authority=exchange.authority,
            streams=event.streams,
            websocket=event.websocket,
            prewarm=event.prewarm,
            request_sha256=event.request_sha256,
            request=request.id,
        )
        action = Action(
            id=call_id, parent=parent, role=PERFORMED, pid=sender.pid, start_ns=event.start_ns, detail=call
        )
        question = Asked(action, sender, event.conversation, event.failed_tools, exchange.authority)
        self._scene.tools.asked(question)
        self._writer.add_action(action)
        self._calls[event.call] = question, call
        self._attach(exchange.request, request, call)

    def _end_call(self, event: CallEnded, exchange: _Exchange) -> None:
        asked, call = self._calls.pop(event.call)
        action = asked.call
        answer = self._mask(LlmResponse(model=event.response_model, id=event.response_id, reply=event.reply))
        times = event.start_ns or event.end_ns, event.end_ns
        response = self._add(answer, action.id, "llm.call.response", action.pid, times, event.outcome)
        self._writer.add_cross_link(Link(call.request, response.id, "llm.request.llm_response"))
        self._attach(exchange.response, response, call)
        action.end_ns, action.status = event.end_ns, event.outcome
        action.detail = msgspec.structs.replace(
            call,
            response=response.id,
            response_sha256=event.response_sha256,
            http_status=event.http_status,
            first_chunk_ns=event.first_chunk_ns,
            reason=self._mask(event.reason),
        )
        self._writer.end_action(action)
        self._scene.background.watch(action, response)
        # The tool calls of a reply that broke off may lack their ends.
        self._scene.tools.replied(
            asked, event.reply.tool_calls if event.outcome == "success" else (), times[0]
        )
        if call.websocket:
            return
        del self._open[event.exchange]
        # A client may stop reading at the terminal event. That is no failure of the message.
        if event.outcome == "success" and exchange.response and exchange.response.status != "success":
            exchange.response.status = "success"
            self._writer.end_action(exchange.response)

    def _attach(self, message: Action | None, owner: Action, call: LlmCall) -> None:
        if message is None:
            return
        link = Link(owner.id, message.id, f"{owner.kind}.http_message")
        if call.websocket:  # its calls share the upgrade's two messages, so none of them holds those
            self._writer.add_cross_link(link)
        else:
            self._writer.move(link)

    def _add(
        self, detail: Detail, parent: int | None, role: str, pid: int, times: tuple[int, int], status: Outcome
    ) -> Action:
        action = Action(
            id=self._writer.next_id(),
            parent=parent,
            role=role,
            pid=pid,
            start_ns=times[0],
            end_ns=times[1],
            status=status,
            detail=detail,
        )
        self._writer.add_action(action)
        return action


def _outcome(problem: str) -> Outcome:
    return "incomplete" if problem else "success"
