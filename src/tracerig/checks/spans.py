"""Reading OTLP's JSON encoding, and refusing what a collector could not use."""

import base64
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from tracerig.checks.failure import Failure

_ID_BYTES = {"traceId": 16, "spanId": 8, "parentSpanId": 8}
_NESTED = ("resourceSpans", "scopeSpans", "spans", "links")
# Where a tracer that exports a span for each action says which.
_TRACERS = ("tracerig", "actrail")
# GenAI operations that are not a call to a model for a reply.
_NOT_INFERENCE = (None, "create_agent", "invoke_agent", "execute_tool", "embeddings", "retrieval")


class Span(NamedTuple):
    """Ids are `trace/span`, in hex."""

    id: str
    parent: str | None
    links: tuple[str, ...]
    name: str
    client: bool
    failed: bool
    attributes: dict[str, object]

    def __str__(self) -> str:
        return f"span {self.id.partition('/')[2]} ({self.name})"

    def action(self, field: str) -> object:
        return next(
            (
                self.attributes[key]
                for each in _TRACERS
                if (key := f"{each}.action.{field}") in self.attributes
            ),
            None,
        )

    @property
    def is_inference(self) -> bool:
        return self.client and self.attributes.get("gen_ai.operation.name") not in _NOT_INFERENCE


def read_spans(otlp: dict[str, Any]) -> dict[str, Span]:
    """The spans by id, in the order of the export. They are valid, and their parents resolve."""
    spans: dict[str, Span] = {}
    for span in _parse(otlp):
        if spans.setdefault(span.id, span) is not span:
            raise Failure(f"{span} has the id of {spans[span.id]}")
    for span in spans.values():
        if span.parent and span.parent not in spans:
            raise Failure(f"the parent of {span}, {span.parent.partition('/')[2]}, is not in its trace")
    try:
        TopologicalSorter({span.id: [span.parent] for span in spans.values() if span.parent}).prepare()
    except CycleError as error:
        raise Failure(f"{spans[error.args[1][0]]} is its own ancestor") from error
    return spans


def _parse(otlp: dict[str, Any]) -> Iterator[Span]:
    # Slow to import, and only this level needs them.
    from google.protobuf import json_format
    from opentelemetry.proto.trace.v1 import trace_pb2

    try:
        # TracesData has the fields of an ExportTraceServiceRequest.
        export = json_format.ParseDict(_with_base64_ids(otlp), trace_pb2.TracesData())
    except (json_format.ParseError, TypeError) as error:
        raise Failure(f"the OTLP is not valid: {' '.join(str(error).split())}") from error
    for each in (span for one in export.resource_spans for scope in one.scope_spans for span in scope.spans):
        trace = each.trace_id.hex()
        values = {item.key: item.value for item in each.attributes}
        span = Span(
            id=f"{trace}/{each.span_id.hex()}",
            parent=f"{trace}/{each.parent_span_id.hex()}" if each.parent_span_id else None,
            links=tuple(f"{link.trace_id.hex()}/{link.span_id.hex()}" for link in each.links),
            name=each.name,
            client=each.kind == trace_pb2.Span.SPAN_KIND_CLIENT,
            failed=each.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
            attributes={key: _scalar(value) for key, value in values.items()},
        )
        rules = {
            "has no valid traceId": len(each.trace_id) == 16 and any(each.trace_id),
            "has no valid spanId": len(each.span_id) == 8 and any(each.span_id),
            "has no name": each.name,
            "has no start time": each.start_time_unix_nano,
            "ends before it starts": each.end_time_unix_nano >= each.start_time_unix_nano,
            "has a kind that OTLP does not know": each.kind in trace_pb2.Span.SpanKind.values(),
            "has a status that OTLP does not know": each.status.code in trace_pb2.Status.StatusCode.values(),
            "has two attributes of one name": len(values) == len(each.attributes),
        }
        for fault, holds in rules.items():
            if not holds:
                raise Failure(f"the OTLP is not valid: {span} {fault}")
        yield span


def _scalar(value: Any) -> object:
    field = value.WhichOneof("value")
    return (
        getattr(value, field)
        if field in ("string_value", "int_value", "double_value", "bool_value")
        else field
    )


def _with_base64_ids(value: Any) -> Any:
    """OTLP writes ids in hex, where protobuf's own JSON has base64."""
    if isinstance(value, list):
        return [_with_base64_ids(item) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {key: _with_base64_ids(item) if key in _NESTED else item for key, item in value.items()}
    for key, size in _ID_BYTES.items():
        if text := value.get(key):
            if not (isinstance(text, str) and re.fullmatch(f"[0-9a-fA-F]{{{size * 2}}}", text)):
                raise Failure(
                    f"the OTLP is not valid: a {key} should be {size * 2} hex digits, but is `{text}`"
                )
            copy[key] = base64.b64encode(bytes.fromhex(text)).decode()
    return copy
