"""The local-stream mode: replies and faults as the script has them."""

import asyncio
import random
import re
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus

import msgspec

from tracerig.model.script import Fault, Script
from tracerig.provider import history
from tracerig.provider.apis import openai_responses
from tracerig.provider.apis.base import BadRequest, Event, Turn, meaning
from tracerig.provider.calls import Calls, Flight, Question, question_in, read_question
from tracerig.provider.exchange import Request, Response, Sink
from tracerig.provider.side import side_answer
from tracerig.provider.turns import draw_turn

_JSON = {"content-type": "application/json"}
_PHRASES = {status.value: status.phrase for status in HTTPStatus} | {529: "Overloaded"}
_DOWNLOAD = re.compile(r"/files/[^/]+/content$")
_encode = msgspec.json.Encoder().encode


class Scripted:
    """`announce` gets a key=value line when a call stalls, or waits for other clients."""

    def __init__(self, script: Script, announce: Callable[[str], None]) -> None:
        self.on_message = self._answer_message if script.websocket else None
        self._script = script
        self._announce = announce
        self._calls = Calls(script, announce)
        self._stored = history.Stored()

    async def answer(self, response: Response) -> None:
        if question := await question_in(response, self._answer_side):
            await self._call(question, response)

    async def _answer_side(self, response: Response) -> None:
        script, request = self._script, response.request
        if script.download_bytes and request.method == "GET" and _DOWNLOAD.search(request.target):
            response.start(200, {"content-type": "application/octet-stream"})
            await response.whole(random.Random(script.seed).randbytes(script.download_bytes))
        else:
            await response.json(*side_answer(request, faithful=script.faithful))

    async def _answer_message(self, upgrade: Request, message: bytes, sink: Sink) -> None:
        try:
            question = read_question(openai_responses, upgrade, message)
            if question.body.get("type") != "response.create":
                raise BadRequest("'type' must be 'response.create'.")
        except BadRequest as error:
            await _refuse_in_socket(sink, 400, str(error), {})
            return
        await self._call(question, sink)

    async def _call(self, question: Question, sink: Sink) -> None:
        with self._calls.record(question, sink) as flight:
            fault = None
            if not question.prewarm:
                await self._calls.gather(flight, sink)
                due = (each for each in self._script.faults if each.call in (None, flight.number))
                fault = next(due, None)
            streaming = question.prompt.stream or not isinstance(sink, Response)
            if fault and (fault.kind == "status" or (fault.kind == "error-event" and not streaming)):
                await _refuse(flight, sink, fault.status, _message(fault), fault.headers)
                return
            try:
                turn = self._turn(question)
                events = list(question.api.events(turn))
            except BadRequest as error:
                await _refuse(flight, sink, 400, str(error), {})
                return
            if isinstance(sink, Response):
                header = question.api.REQUEST_ID
                named = {header: f"req_{turn.id}"} if header and turn.faithful else {}
                kind = question.api.FRAMING.headers if streaming else _JSON
                sink.start(200, kind | named, self._script.encoding)
            if streaming:
                await self._stream(flight, sink, turn, events, fault)
            else:
                await self._send_whole(flight, sink, turn, events, fault)
            if fault and fault.kind == "cut":
                flight.stopped = "cut"
                await sink.cut()
            elif fault and fault.kind == "stall":
                flight.stopped = "stall"
                self._announce(f"stalled_call={flight.index}")
                await asyncio.wait([sink.wire.ended])
            elif streaming and isinstance(sink, Response):
                await sink.send(b"", last=True)

    def _turn(self, question: Question) -> Turn:
        prompt = self._stored.whole(question.prompt, strict=self._script.faithful)
        if self._script.faithful:
            history.check_tool_results(prompt.conversation)
        turn = draw_turn(self._script, question.raw, prompt, silent=question.prewarm)
        if question.api is openai_responses:
            self._stored.keep(turn)
        return turn

    async def _stream(
        self, flight: Flight, sink: Sink, turn: Turn, events: list[Event], fault: Fault | None
    ) -> None:
        api, over_http, flight.streamed = flight.question.api, isinstance(sink, Response), True
        said = _fault_position(events, fault.after_deltas) if fault else len(events)
        del events[said:]
        if fault and fault.kind == "error-event":
            events.append(api.error_event(turn, said, fault.status, _message(fault)))
        if over_http:
            await sink.send(b"")
        clock, sent = asyncio.get_running_loop().time, 0
        began = clock()
        try:
            for event in events:
                # Even with no delay this lets concurrent streams interleave.
                await asyncio.sleep(began + sent * self._script.delay_seconds - clock())
                data = api.FRAMING.frame(event) if over_http else _encode(event.data)
                if over_http and self._script.timestamps and api.FRAMING.comment:
                    data = api.FRAMING.comment % (b"sent %d" % time.monotonic_ns()) + data
                await sink.send(data)
                sent += 1
                if event.finish_reason:  # the call is now a success, even if the client stays for no more
                    sink.require()
        finally:
            flight.reply = meaning(events[:sent])
            if min(sent, said):
                _name(flight, turn)
            # A client may leave as soon as it has the finish reason.
            if flight.reply.finish_reason and not fault:
                flight.outcome = "success"
        sink.require()
        if fault and fault.kind == "error-event":
            flight.outcome = "error"

    async def _send_whole(
        self, flight: Flight, sink: Sink, turn: Turn, events: list[Event], fault: Fault | None
    ) -> None:
        body = _encode(flight.question.api.whole(turn, flight.question.request.target))
        await asyncio.sleep(self._script.delay_seconds)
        await sink.send(body[: len(body) // 2] if fault else body, last=not fault)
        sink.require()
        if not fault:
            flight.reply, flight.outcome = meaning(events), "success"
            _name(flight, turn)


def _name(flight: Flight, turn: Turn) -> None:
    """The first event names the model and the response, in an API that names them."""
    api = flight.question.api
    flight.response_model, flight.response_id = turn.model(api.SNAPSHOT), api.response_id(turn)


async def _refuse(flight: Flight, sink: Sink, status: int, message: str, headers: dict[str, str]) -> None:
    if isinstance(sink, Response):
        await sink.json(status, flight.question.api.error(status, message), headers)
    else:
        await _refuse_in_socket(sink, status, message, headers)
    flight.outcome = "error"


async def _refuse_in_socket(sink: Sink, status: int, message: str, headers: dict[str, str]) -> None:
    await sink.send(_encode(openai_responses.socket_error(status, message, headers)))
    sink.require()


def _message(fault: Fault) -> str:
    return fault.message or _PHRASES.get(fault.status, "Error")


def _fault_position(events: Sequence[Event], after_deltas: int) -> int:
    """How many events come before a fault. It always comes before the reply has finished."""
    deltas = [index for index, event in enumerate(events) if event.is_delta]
    if not deltas:
        return next(index for index, event in enumerate(events) if event.finish_reason)
    return deltas[:after_deltas][-1] + 1 if after_deltas else deltas[0]
