"""A trace as a recording. The requests come from its actions, and the replies from its rows."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from tracerig.errors import InputError
from tracerig.model import tape
from tracerig.recorder.bodies import decoded
from tracerig.recorder.decode import CallEnded, CallStarted, HttpRequest, HttpResponse
from tracerig.tracefile.kinds.llm import LlmCall
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import Action

_NOT_KEPT = {
    *("connection", "keep-alive", "transfer-encoding", "upgrade", "trailer", "te"),
    *("set-cookie", "alt-svc", "date"),
}
# These say whose account it was, and a recording is often committed.
_OF_THE_ACCOUNT = ("organization", "openai-project", "workspace-id", "cf-ray")
_LARGEST_OTHER, _LARGEST_SAVED = 16 << 20, 64 << 10


def tape_of(trace: Trace, *, to_save: bool = False) -> tape.Tape:
    """One `to_save` has, of other traffic, only the short answers of the models' own servers."""
    taping = _Taping(trace, to_save)
    streams = {action.detail.stream for action in taping.actions if isinstance(action.detail, LlmCall)}
    for stream in sorted(trace.streams):
        if stream in streams or taping.wants(stream, streams):
            taping.read(stream)
    run = trace.run
    return tape.Tape(
        version=1,
        name=run.name,
        folders=tuple(filter(None, (run.folder, run.home, run.scratch))),
        key_names=run.key_names,
        calls=tuple(taping.calls[action.id] for action in taping.actions if action.id in taping.calls),
        others=tuple(each for _, each in sorted(taping.others, key=lambda pair: pair[0])),
        values=tuple(taping.values),
        warnings=tuple(taping.warnings()),
    )


class _Taping:
    def __init__(self, trace: Trace, to_save: bool) -> None:
        self._trace, self._to_save = trace, to_save
        self.actions = list(trace.actions("llm.call"))
        self.calls: dict[int, tape.Call] = {}
        self.others: list[tuple[int, tape.Exchange]] = []
        self.values: list[Any] = []
        self._places: dict[bytes, int] = {}
        self._faults: defaultdict[str, list[int]] = defaultdict(list)
        self._numbers: dict[int, int] = {}
        # A call is known by its stream and its start.
        self._stored: defaultdict[tuple[int, int], deque[Action]] = defaultdict(deque)
        for action in self.actions:
            assert isinstance(action.detail, LlmCall)
            self._stored[action.detail.stream, action.start_ns].append(action)
            if not action.detail.prewarm:
                self._numbers[action.id] = len(self._numbers) + 1

    def wants(self, stream: int, of_calls: set[int]) -> bool:
        own, streams = self._trace.streams[stream], self._trace.streams
        peers = {(streams[each].server_host, streams[each].server_port) for each in of_calls}
        if self._to_save and (own.server_host, own.server_port) not in peers:
            return False
        return own.other_bytes <= _LARGEST_OTHER

    def read(self, stream: int) -> None:
        requests: dict[int, HttpRequest] = {}
        responses: dict[int, HttpResponse] = {}
        started: dict[int, tuple[CallStarted, Action]] = {}
        of_calls = set()
        for event in decoded(self._trace, stream, keep_bodies=True):
            match event:
                case HttpRequest():
                    requests[event.exchange] = msgspec.structs.replace(event, body=None)
                case HttpResponse():
                    responses[event.exchange] = event
                case CallStarted():
                    of_calls.add(event.exchange)
                    if same := self._stored[stream, event.start_ns]:
                        started[event.call] = event, same.popleft()
                case CallEnded() if event.call in started:
                    self._add_call(
                        *started.pop(event.call),
                        event,
                        requests[event.exchange],
                        responses.get(event.exchange),
                    )
        for number, response in responses.items():
            request, limit = requests[number], _LARGEST_SAVED if self._to_save else _LARGEST_OTHER
            is_whole = response.complete and (response.status or 0) >= 200 and response.body_size <= limit
            if number not in of_calls and is_whole and request.method not in (None, "CONNECT"):
                reply = _sent(response, [(response.end_ns, response.body or b"")], request.end_ns, None)
                self.others.append((request.start_ns, tape.Exchange(**_asked(request), reply=reply)))

    def _add_call(
        self,
        start: CallStarted,
        action: Action,
        end: CallEnded,
        request: HttpRequest,
        response: HttpResponse | None,
    ) -> None:
        call, number = action.detail, self._numbers.get(action.id, 0)
        assert isinstance(call, LlmCall)
        body = start.body if start.request_sha256 == call.request_sha256 and not call.websocket else None
        # Only the action's copy is sure to be masked: a WebSocket's frames and compressed bodies hide a key.
        if body is None or self._to_save:
            body = call.asked(self._trace).body
        if body is None or call.api == "openai-realtime":
            return
        reply = call.answer(self._trace).reply
        if call.response_sha256 not in (None, end.response_sha256) and end.pieces:
            self._faults["had part of the reply masked or lost, and the agent will get that"].append(number)
        elif (
            self._to_save
            and b"*" * 16 in (spelt := msgspec.json.encode(reply))
            and spelt != msgspec.json.encode(end.reply)
        ):
            raise InputError(
                f"the reply to call {number} holds a key in pieces, which cannot be masked.",
                "Replay the trace itself, or record a run in which no key is shown to the model.",
            )
        if action.end_ns is None:
            self._faults["had not ended when the trace did, and will break off there"].append(number)
        # A client may stop reading at the terminal event, or at an error.
        broken = action.status == "incomplete" and (call.websocket or not response or bool(response.problem))
        self.calls[action.id] = tape.Call(
            **_asked(request) | {"request_sha256": call.request_sha256},
            number=number,
            api=call.api,
            streams=start.streams,
            websocket=call.websocket,
            optional=call.prewarm or not response,
            request={key: self._place(value) for key, value in body.items()},
            reply=_sent(
                response, end.pieces, start.end_ns, (action.end_ns or end.end_ns) if broken else None
            ),
        )

    def _place(self, value: Any) -> int | list[int]:
        return [self._kept(each) for each in value] if isinstance(value, list) else self._kept(value)

    def _kept(self, value: Any) -> int:
        place = self._places.setdefault(msgspec.json.encode(value), len(self.values))
        if place == len(self.values):
            self.values.append(value)
        return place

    def warnings(self) -> Iterator[str]:
        trace = self._trace
        if trace.state != "finished":
            yield f"the trace is {trace.state}, so calls after the first {len(self._numbers)} have no reply"
        for diagnostic in trace.diagnostics:
            if (diagnostic.degrades or diagnostic.code == "unknown-api") and diagnostic.code != "incomplete":
                yield f"calls may be missing, because of {diagnostic}"
        unread = [number for id, number in self._numbers.items() if id not in self.calls]
        faults = {"cannot be replayed: the request was not read whole, or was in a Realtime session": unread}
        for fault, numbers in (faults | self._faults).items():
            if numbers:
                yield f"call{'s' * (len(numbers) > 1)} {', '.join(map(str, sorted(numbers)))} {fault}"


def _asked(request: HttpRequest) -> dict[str, Any]:
    return {
        "method": request.method or "POST",
        "authority": request.authority or "",
        "path": request.path or "",
        "request_sha256": request.body_sha256,
    }


def _sent(
    response: HttpResponse | None, pieces: Sequence[tuple[int, bytes]], asked_ns: int, cut_ns: int | None
) -> tape.Sent:
    def after(time_ns: int) -> int:
        return max(time_ns - asked_ns, 0) // 1_000_000

    body = b"".join(data for _, data in pieces)
    try:
        content: dict[str, Any] = {"text": body.decode()}
    except UnicodeDecodeError:
        content = {"data": body}
    headers = response.headers if response and response.status != 101 else ()
    return tape.Sent(
        status=response.status if response else None,
        headers={
            name: value
            for name, value in headers
            if name not in _NOT_KEPT and not any(word in name for word in _OF_THE_ACCOUNT)
        },
        sizes=tuple(len(data) for _, data in pieces),
        times=tuple(after(time_ns) for time_ns, _ in pieces),
        cut=None if cut_ns is None else after(cut_ns),
        **content,
    )
