"""A trace as OTLP, in its JSON encoding: one span for each action, parented as in the action tree."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from tracerig.present.pieces import json_array
from tracerig.tracefile.reader import Trace

Json = dict[str, Any]

_SPAN_KINDS = {"internal": 1, "client": 3}
_ERROR = 2


class Span(NamedTuple):
    id: int
    parent: int | None
    name: str
    kind: str
    start_ns: int
    end_ns: int
    # The status message of a span that failed.
    error: str | None
    attributes: Json


def as_json(trace: Trace, *, content: bool) -> Iterator[bytes]:
    """One ExportTraceServiceRequest on one line, in pieces, so that memory does not grow with the trace."""
    yield from encoded(trace, content=content)
    yield b"\n"


def encoded(trace: Trace, *, content: bool) -> Iterator[bytes]:
    scoped = {"scope": {"name": "tracerig", "version": trace.run.tracer_version}, "spans": []}
    request = {
        "resourceSpans": [{"resource": {"attributes": _pairs(resource(trace))}, "scopeSpans": [scoped]}]
    }
    before, after = msgspec.json.encode(request).rsplit(b"[]", 1)
    yield before
    yield from json_array(_in_json(trace, span) for span in spans(trace, content=content))
    yield after


def resource(trace: Trace) -> Json:
    """With what OTEL_RESOURCE_ATTRIBUTES and OTEL_SERVICE_NAME add."""
    from opentelemetry.sdk.resources import OTELResourceDetector  # slow to load

    return {
        "service.name": trace.run.name,
        **OTELResourceDetector().detect().attributes,
        "tracerig.trace.state": trace.state,
        "tracerig.trace.health": trace.health,
    }


def spans(trace: Trace, *, content: bool) -> Iterator[Span]:
    """Without `content`, nothing that was said goes out: no message, argument, query or error text."""
    for action in trace.actions():
        detail, error = action.detail, None
        attributes = {
            "tracerig.action.kind": action.kind,
            "tracerig.action.id": str(action.id),
            "tracerig.action.status": action.status,
            "tracerig.link.role": action.role,
            "tracerig.link.inferred": action.inferred or None,
            "process.pid": action.pid,
            **detail.attributes(trace, content=content),
        }
        if action.status != "success":
            error_type, reason = detail.failure()
            attributes["error.type"] = error_type or action.status
            error = (reason if content else "") or action.status
        yield Span(
            id=_span_id(trace, action.id),
            parent=None if action.parent is None else _span_id(trace, action.parent),
            name=detail.span_name().strip(),
            kind=detail.span_kind,
            start_ns=action.start_ns,
            end_ns=max(action.end_ns or trace.end_ns, action.start_ns),
            error=error,
            attributes={key: _plain(value) for key, value in attributes.items() if value is not None},
        )


def _span_id(trace: Trace, action: int) -> int:
    """The same in every export, and unlike those of other traces: some back ends key on it alone."""
    return (int(trace.run.id[:16], 16) + action) % ((1 << 64) - 1) + 1


def _plain(value: object) -> object:
    """What OTLP has no type for becomes text."""
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return (
        value if isinstance(value, float) or (isinstance(value, int) and abs(value) < 1 << 63) else str(value)
    )


def _in_json(trace: Trace, span: Span) -> Json:
    return {
        "traceId": trace.run.id,
        "spanId": f"{span.id:016x}",
        "name": span.name,
        "kind": _SPAN_KINDS[span.kind],
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": str(span.end_ns),
        **({"parentSpanId": f"{span.parent:016x}"} if span.parent else {}),
        **({"status": {"code": _ERROR, "message": span.error}} if span.error else {}),
        "attributes": _pairs(span.attributes),
    }


def _pairs(attributes: Json) -> list[Json]:
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def _value(value: object) -> Json:
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": [_value(each) for each in value]}}
    return {"stringValue": value}
