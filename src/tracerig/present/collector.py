"""Sends a trace to an OTLP collector with OpenTelemetry's exporter, which reads its own variables."""

import logging
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import httpx
import msgspec
import requests
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode

from tracerig.errors import InputError, TracerigError
from tracerig.present import otlp
from tracerig.present.text import harmless
from tracerig.tracefile.reader import Trace

_PATH = "/v1/traces"
_BATCH_SPANS = 512
# Collectors commonly refuse a message of over 4 MiB.
_BATCH_BYTES = 2 << 20
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+=[ -~]*", re.ASCII)

# The exporter's warnings quote URLs and headers, which may hold credentials.
logging.getLogger("opentelemetry").addHandler(logging.NullHandler())


class _Session(requests.Session):
    """Keeps what was wrong with the last answer. The exporter reads neither rejections nor redirects."""

    problem: str | None = None

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        options.setdefault("verify", self.verify)  # or REQUESTS_CA_BUNDLE would win over OTEL's variable
        try:
            response = super().request(*arguments, **options)
        except OSError as error:
            cause: BaseException = error
            while cause.__context__:
                cause = cause.__context__
            self.problem = str(cause).rstrip(".") or type(cause).__name__
            raise
        self.problem = _problem(response)
        return response


def find_collector(endpoint: str | None) -> httpx.URL:
    """As OpenTelemetry's SDKs do: a setting for traces wins, and its endpoint is used as it is."""
    exact = None if endpoint else os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    try:
        url = httpx.URL(endpoint or exact or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", ""))
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("the OTLP endpoint is not an HTTP URL.", "Give one such as http://localhost:4318.")
    return url if exact or url.path.endswith(_PATH) else url.copy_with(path=url.path.rstrip("/") + _PATH)


def shown(url: httpx.URL) -> str:
    """Without the parts that may hold a credential."""
    return str(url.copy_with(userinfo=b"", query=None))


def send(trace: Trace, url: httpx.URL, *, content: bool) -> int:
    """Returns how many spans were sent. Raises unless the collector took every one."""
    _check_headers()
    sent = 0
    with _Session() as session:
        exporter = OTLPSpanExporter(str(url), session=session)
        for batch in _batches(trace, content):
            session.problem = "a batch could not be encoded, or is too large"
            exporter.export(batch)
            if session.problem:
                problem = harmless(session.problem)
                raise TracerigError(
                    f"cannot send spans to {shown(url)}: {problem}. It had taken {sent} before.",
                    "Check the URL (OTLP over HTTP, often port 4318) and the OTEL_EXPORTER_OTLP_ variables.",
                )
            sent += len(batch)
    return sent


def _check_headers() -> None:
    """The exporter would leave out a header that it cannot read."""
    names = ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS")
    variable = next((name for name in names if os.environ.get(name)), names[-1])
    for number, entry in enumerate(filter(str.strip, os.environ.get(variable, "").split(",")), 1):
        if not _HEADER.fullmatch("".join(unquote(part).strip() for part in entry.partition("="))):
            raise InputError(f"entry {number} of {variable} is not a header.", "Write name=value,name=value.")


def _batches(trace: Trace, content: bool) -> Iterator[list[ReadableSpan]]:
    resource, scope = (
        Resource(otlp.resource(trace)),
        InstrumentationScope("tracerig", trace.run.tracer_version),
    )
    trace_id = int(trace.run.id, 16)
    batch: list[ReadableSpan] = []
    total = 0
    for span in otlp.spans(trace, content=content):
        size = len(msgspec.json.encode(span))
        if batch and (len(batch) == _BATCH_SPANS or total + size > _BATCH_BYTES):
            yield batch
            batch, total = [], 0
        total += size
        batch.append(
            ReadableSpan(
                span.name,
                SpanContext(trace_id, span.id, is_remote=False),
                SpanContext(trace_id, span.parent, is_remote=False) if span.parent else None,
                resource,
                span.attributes,
                kind=SpanKind[span.kind.upper()],
                status=Status(StatusCode.ERROR, span.error) if span.error else Status(),
                start_time=span.start_ns,
                end_time=span.end_ns,
                instrumentation_scope=scope,
            )
        )
    if batch:
        yield batch


def _problem(response: requests.Response) -> str | None:
    if not 200 <= response.status_code < 300:
        return f"it answered {response.status_code} {response.reason}"
    try:
        partial = ExportTraceServiceResponse.FromString(response.content).partial_success
    except DecodeError:
        # Some back ends acknowledge in JSON. A web page means that this is no collector.
        return "it answered with a web page" if "html" in response.headers.get("content-type", "") else None
    return (
        f"it rejected {partial.rejected_spans} ({partial.error_message})" if partial.rejected_spans else None
    )
