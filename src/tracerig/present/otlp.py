"""A trace as OTLP, in its JSON encoding: one span for each action, parented as in the action tree."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec

from tracerig.model.evidence import Server
from tracerig.present import genai
from tracerig.present.pieces import json_array
from tracerig.present.text import title
from tracerig.tracefile.reader import Trace
from tracerig.tracefile.records import (
    Action,
    Exec,
    HttpMessage,
    Invocation,
    LlmCall,
    LlmRequest,
    LlmResponse,
)

Json = dict[str, Any]

_INTERNAL, _CLIENT = 1, 3
_ERROR = 2


def as_json(trace: Trace, *, content: bool) -> Iterator[bytes]:
    """One ExportTraceServiceRequest on one line, in pieces, so that memory does not grow with the trace."""
    yield from encoded(trace, content=content)
    yield b"\n"


def encoded(trace: Trace, *, content: bool) -> Iterator[bytes]:
    before, after = msgspec.json.encode(request(trace, [])).rsplit(b"[]", 1)
    yield before
    yield from json_array(spans(trace, content=content))
    yield after


def request(trace: Trace, spans: list[Json]) -> Json:
    resource = {
        "service.name": trace.run.name,
        "tracerig.trace.state": trace.state,
        "tracerig.trace.health": trace.health,
    }
    scope = {"name": "tracerig", "version": trace.run.tracer_version}
    return {
        "resourceSpans": [
            {"resource": {"attributes": _pairs(resource)}, "scopeSpans": [{"scope": scope, "spans": spans}]}
        ]
    }


def spans(trace: Trace, *, content: bool) -> Iterator[Json]:
    """Without `content`, nothing that was said goes out: no message, argument, query or error text."""
    for action in trace.actions():
        attributes = {
            "tracerig.action.kind": action.kind,
            "tracerig.action.id": str(action.id),
            "tracerig.action.status": action.status,
            "tracerig.link.role": action.role,
            "process.pid": action.pid,
            **_attributes(trace, action, content),
        }
        span = {
            "traceId": trace.run.id,
            "spanId": _span_id(trace, action.id),
            "name": _name(action),
            "kind": _CLIENT if isinstance(action.detail, LlmCall) else _INTERNAL,
            "startTimeUnixNano": str(action.start_ns),
            "endTimeUnixNano": str(max(action.end_ns or trace.end_ns, action.start_ns)),
        }
        if action.parent is not None:
            span["parentSpanId"] = _span_id(trace, action.parent)
        if action.status != "success":
            attributes["error.type"] = _error_type(action)
            reason = action.detail.reason if content and isinstance(action.detail, LlmCall) else ""
            span["status"] = {"code": _ERROR, "message": reason or action.status}
        yield span | {"attributes": _pairs(attributes)}


def server(trace: Trace, sent: LlmCall | HttpMessage) -> Server:
    """As the request named it or, for a port that it left out, as the socket had it."""
    host, colon, port = (sent.authority or "").rpartition(":")
    has_port = colon and port.isdecimal() and len(port) <= 5
    return Server(
        host=(host if has_port else sent.authority or "").strip("[]") or None,
        port=int(port) if has_port else trace.streams[sent.stream].server_port,
    )


def _span_id(trace: Trace, action: int) -> str:
    """The same in every export, and unlike those of other traces: some back ends key on it alone."""
    return f"{(int(trace.run.id[:16], 16) + action) % ((1 << 64) - 1) + 1:016x}"


def _name(action: Action) -> str:
    match detail := action.detail:
        case LlmCall():
            return f"{genai.operation(detail)} {detail.model or ''}".strip()
        case Invocation():
            return f"invoke_agent {title(action)}"
    return f"{action.kind} {title(action)}".strip()


def _attributes(trace: Trace, action: Action, content: bool) -> Json:
    match detail := action.detail:
        case Exec():
            return {
                "process.executable.path": detail.executable,
                "process.command_args": list(detail.argv) if content else None,
                "process.exit.code": detail.returncode,
                "process.parent_pid": detail.parent_pid,
            }
        case Invocation():
            return {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.agent.name": os.path.basename(detail.executable),
            }
        case HttpMessage():
            path, _, query = (detail.path or "").partition("?")
            side = "request" if detail.direction == "outbound" else "response"
            peer = server(trace, detail)
            return {
                "server.address": peer.host,
                "server.port": peer.port,
                "http.request.method": detail.method,
                "url.path": path or None,
                "url.query": query if content and query else None,
                "http.response.status_code": detail.status,
                f"http.{side}.body.size": detail.body_size,
                "network.protocol.version": detail.protocol.removeprefix("http/").removeprefix("h"),
            }
        case LlmCall():
            return _call_attributes(trace, detail, content)
    return {}


def _call_attributes(trace: Trace, call: LlmCall, content: bool) -> Json:
    asked = trace.action(call.request).detail
    answer = trace.action(call.response).detail if call.response else None
    assert isinstance(asked, LlmRequest)
    assert isinstance(answer, LlmResponse | None)
    stream = trace.streams[call.stream]
    peer = server(trace, call)
    return {
        **genai.attributes(call, asked, answer, content=content),
        "server.address": peer.host,
        "server.port": peer.port,
        "http.response.status_code": call.http_status,
        "tracerig.llm.api": call.api,
        "tracerig.llm.prewarm": call.prewarm or None,
        "tracerig.capture.source": stream.source,
        "tracerig.capture.library": stream.library,
    }


def _error_type(action: Action) -> str:
    if isinstance(action.detail, LlmCall) and (action.detail.http_status or 0) >= 400:
        return str(action.detail.http_status)
    return action.status


def _pairs(attributes: Json) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in attributes.items() if value is not None]


def _value(value: object) -> Json:
    match value:
        case bool():
            return {"boolValue": value}
        case int() if abs(value) < 1 << 63:
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": [_value(each) for each in value]}}
    return {"stringValue": str(value)}
