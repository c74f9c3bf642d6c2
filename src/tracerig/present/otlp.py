"""A trace as OTLP, in its JSON encoding: one span for each action, parented as in the action tree."""

from collections.abc import Iterator
from typing import Any

import msgspec

from tracerig.present.pieces import json_array
from tracerig.tracefile.reader import Trace

Json = dict[str, Any]

_SPAN_KINDS = {"internal": 1, "client": 3}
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
        detail = action.detail
        attributes = {
            "tracerig.action.kind": action.kind,
            "tracerig.action.id": str(action.id),
            "tracerig.action.status": action.status,
            "tracerig.link.role": action.role,
            "tracerig.link.inferred": action.inferred or None,
            "process.pid": action.pid,
            **detail.attributes(trace, content=content),
        }
        span = {
            "traceId": trace.run.id,
            "spanId": _span_id(trace, action.id),
            "name": detail.span_name().strip(),
            "kind": _SPAN_KINDS[detail.span_kind],
            "startTimeUnixNano": str(action.start_ns),
            "endTimeUnixNano": str(max(action.end_ns or trace.end_ns, action.start_ns)),
        }
        if action.parent is not None:
            span["parentSpanId"] = _span_id(trace, action.parent)
        if action.status != "success":
            error_type, reason = detail.failure()
            attributes["error.type"] = error_type or action.status
            span["status"] = {"code": _ERROR, "message": (content and reason) or action.status}
        yield span | {"attributes": _pairs(attributes)}


def _span_id(trace: Trace, action: int) -> str:
    """The same in every export, and unlike those of other traces: some back ends key on it alone."""
    return f"{(int(trace.run.id[:16], 16) + action) % ((1 << 64) - 1) + 1:016x}"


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
