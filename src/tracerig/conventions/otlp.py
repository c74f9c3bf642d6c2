"""OTLP's JSON encoding as plain spans and log records. One that cannot be read costs no other its place."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

Kind = Literal["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"]
Attributes = dict[str, Any]

_KIND_NAMES: tuple[Kind, ...] = ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER")
# OTLP asks for numbers. Protobuf's own JSON has names, and collectors take both.
_KINDS: dict[int | str, Kind] = {
    key: name for number, name in enumerate(_KIND_NAMES) for key in (number, f"SPAN_KIND_{name}")
}
_STATUSES: dict[int | str, str] = {
    key: name
    for number, name in enumerate(("UNSET", "OK", "ERROR"))
    for key in (number, f"STATUS_CODE_{name}")
}


class Event(NamedTuple):
    name: str
    attributes: Attributes


class Span(Struct, frozen=True, kw_only=True):
    """Ids are `trace/span`, in lower case. Times are Unix nanoseconds."""

    id: str
    parent: str | None
    links: tuple[str, ...]
    name: str
    kind: Kind
    failed: bool
    start_ns: int
    end_ns: int
    attributes: Attributes
    events: tuple[Event, ...]
    # The name of the instrumentation that made it, and the attributes of its process.
    scope: str
    resource: Attributes
    # How many attributes the tracer's SDK threw away for a limit of its own.
    dropped: int = 0

    def __str__(self) -> str:
        return f"span {self.span_id} ({self.name})"

    @property
    def span_id(self) -> str:
        return self.id.partition("/")[2]

    def overlaps(self, other: "Span") -> bool:
        return self.start_ns <= other.end_ns and other.start_ns <= self.end_ns


class Record(Struct, frozen=True, kw_only=True):
    """A log record. `span` is the id of the span that it was made in, if it says."""

    # Of the event that it stands for.
    name: str
    span: str | None
    time_ns: int
    body: Any
    attributes: Attributes
    scope: str
    resource: Attributes


class Export(NamedTuple):
    spans: list[Span]
    records: list[Record]
    # What a collector could refuse it for.
    faults: list[str]


# Fields that are not named below are ignored, as OTLP tells a receiver to. A null is a missing field.
class _Message(Struct, rename="camel"):
    pass


class _Value(_Message):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    bytes_value: str | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Table | None" = None


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Array(_Message):
    values: list[_Value] | None = None


class _Table(_Message):
    values: list[_Pair] | None = None


class _Named(_Message):
    """A resource, a scope or an event."""

    name: str | None = None
    attributes: list[_Pair] | None = None


class _Ids(_Message):
    trace_id: Any = None
    span_id: Any = None


class _Status(_Message):
    code: int | str | None = None


class _Span(_Ids):
    parent_span_id: Any = None
    name: str | None = None
    kind: int | str | None = None
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    attributes: list[_Pair] | None = None
    dropped_attributes_count: int | None = None
    events: list[_Named] | None = None
    links: list[_Ids] | None = None
    status: _Status | None = None


class _Record(_Ids):
    event_name: str | None = None
    time_unix_nano: int | None = None
    observed_time_unix_nano: int | None = None
    body: _Value | None = None
    attributes: list[_Pair] | None = None


class _Scoped(_Message):
    scope: _Named | None = None
    spans: list[Any] | None = None
    log_records: list[Any] | None = None


class _Resource(_Message):
    resource: _Named | None = None
    scope_spans: list[_Scoped] | None = None
    scope_logs: list[_Scoped] | None = None


class _Request(_Message):
    resource_spans: list[Any] | None = None
    resource_logs: list[Any] | None = None


def read_export(otlp: dict[str, Any], logs: dict[str, Any] | None = None) -> Export:
    """An ExportTraceServiceRequest, and an ExportLogsServiceRequest."""
    export = Export([], [], [])

    def readable(values: list[Any] | None, kind: Any, what: str) -> Iterator[Any]:
        for value in values or ():
            try:
                # Not strict, because a 64-bit number is written as a string.
                yield msgspec.convert(value, kind, strict=False)
            except (msgspec.ValidationError, RecursionError) as error:
                export.faults.append(f"{what} cannot be read: {error}")

    for request in readable([otlp, logs or {}], _Request, "the export"):
        groups = [*(request.resource_spans or ()), *(request.resource_logs or ())]
        for group in readable(groups, _Resource, "a resource's part of the export"):
            resource = _table(group.resource and group.resource.attributes)
            for scoped in [*(group.scope_spans or ()), *(group.scope_logs or ())]:
                scope = (scoped.scope and scoped.scope.name) or ""
                for each in readable(scoped.spans, _Span, "a span"):
                    export.spans.append(span := _span(each, scope, resource))
                    export.faults.extend(f"{span} {fault}" for fault in _faults(each, span))
                records = readable(scoped.log_records, _Record, "a log record")
                export.records.extend(_record(each, scope, resource) for each in records)
    return export


def _record(raw: _Record, scope: str, resource: Attributes) -> Record:
    attributes = _table(raw.attributes)
    return Record(
        # Before OTLP had a field for it, the name was an attribute.
        name=raw.event_name or str(attributes.get("event.name") or ""),
        span=_id(raw.trace_id, raw.span_id) if raw.span_id else None,
        time_ns=raw.time_unix_nano or raw.observed_time_unix_nano or 0,
        body=_plain(raw.body),
        attributes=attributes,
        scope=scope,
        resource=resource,
    )


def _span(raw: _Span, scope: str, resource: Attributes) -> Span:
    return Span(
        id=_id(raw.trace_id, raw.span_id),
        parent=_id(raw.trace_id, raw.parent_span_id) if raw.parent_span_id else None,
        links=tuple(_id(link.trace_id, link.span_id) for link in raw.links or ()),
        name=raw.name or "",
        kind=_KINDS.get(raw.kind or 0, "UNSPECIFIED"),
        failed=_status(raw) == "ERROR",
        start_ns=raw.start_time_unix_nano or 0,
        end_ns=raw.end_time_unix_nano or 0,
        attributes=_table(raw.attributes),
        events=tuple(Event(each.name or "", _table(each.attributes)) for each in raw.events or ()),
        scope=scope,
        resource=resource,
        dropped=raw.dropped_attributes_count or 0,
    )


def _faults(raw: _Span, span: Span) -> Iterator[str]:
    ids = [("parentSpanId", raw.parent_span_id, 16)]
    for holder in (raw, *(raw.links or ())):
        ids += [("traceId", holder.trace_id, 32), ("spanId", holder.span_id, 16)]
    for key, text, digits in ids:
        if text and not (isinstance(text, str) and re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", text)):
            yield f"has a {key} that should be {digits} hex digits, but is `{text}`"
    rules = {
        "has no valid traceId": str(raw.trace_id or "").strip("0"),
        "has no valid spanId": str(raw.span_id or "").strip("0"),
        "has no name": span.name,
        "has no start time": span.start_ns > 0,
        "ends before it starts": span.end_ns >= span.start_ns,
        "has a kind that OTLP does not know": (raw.kind or 0) in _KINDS,
        "has a status that OTLP does not know": _status(raw),
        "has two attributes of one name": len(span.attributes) == len(raw.attributes or ()),
    }
    yield from (fault for fault, holds in rules.items() if not holds)


def _id(trace: object, span: object) -> str:
    return f"{trace or ''}/{span or ''}".lower()


def _status(raw: _Span) -> str | None:
    return _STATUSES.get((raw.status and raw.status.code) or 0)


def _table(pairs: list[_Pair] | None) -> Attributes:
    return {pair.key: _plain(pair.value) for pair in pairs or ()}


def _plain(boxed: _Value | None) -> Any:
    if boxed is None:
        return None
    if boxed.array_value:
        return [_plain(item) for item in boxed.array_value.values or ()]
    if boxed.kvlist_value:
        return _table(boxed.kvlist_value.values)
    return next((each for each in msgspec.structs.astuple(boxed) if each is not None), None)
