"""Sends a trace to an OTLP collector with OpenTelemetry's exporter, which reads its own variables."""

import contextlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import httpx
import msgspec
import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc import status_pb2  # type: ignore[import-untyped]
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
_MOST_REDIRECTS = 5
_LONGEST_MESSAGE = 300
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+=[ -~]*", re.ASCII)

# The exporter's warnings quote URLs and headers, which may hold credentials.
logging.getLogger("opentelemetry").addHandler(logging.NullHandler())


class _Session(requests.Session):
    """Keeps what was wrong with the last answer. The exporter reads neither rejections nor warnings."""

    problem: str | None = None

    def __init__(self, warn: Callable[[str], None]) -> None:
        super().__init__()
        self._warn = warn

    def request(self, method: Any, url: Any, *_: Any, **options: Any) -> requests.Response:
        options.setdefault("verify", self.verify)  # or REQUESTS_CA_BUNDLE would win over OTEL's variable
        try:
            response = self._followed(method, url, options | {"allow_redirects": False})
        except OSError as error:
            cause: BaseException = error
            while cause.__context__:
                cause = cause.__context__
            self.problem = str(cause).rstrip(".") or type(cause).__name__
            raise
        self.problem = _problem(response, self._warn)
        return response

    def _followed(self, method: str, url: str, options: dict[str, Any]) -> requests.Response:
        """Only 307 and 308 keep the body. The headers may hold a key, so they go to no other origin."""
        for _ in range(_MOST_REDIRECTS):
            response = super().request(method, url, **options)
            moved = urljoin(url, response.headers.get("location", ""))
            if response.status_code not in (307, 308) or urlsplit(moved)[:2] != urlsplit(url)[:2]:
                break
            url = moved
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


def send(trace: Trace, url: httpx.URL, *, content: bool, warn: Callable[[str], None] = lambda _: None) -> int:
    """Returns how many spans were sent. Raises unless the collector took every one."""
    _check_headers()
    _check_protocol()
    sent = 0
    with _Session(warn) as session:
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


def _check_protocol() -> None:
    """A receiver over HTTP takes protobuf, even if JSON was asked for."""
    names = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    variable = next((name for name in names if os.environ.get(name)), None)
    if variable and not os.environ[variable].strip().startswith("http/"):
        raise InputError(
            f"{variable} is `{os.environ[variable]}`, and tracerig sends OTLP over HTTP alone.",
            "Set it to http/protobuf, and give the collector's HTTP port, which is often 4318.",
        )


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


def _problem(response: requests.Response, warn: Callable[[str], None]) -> str | None:
    if not 200 <= response.status_code < 300:
        why = _read(response, status_pb2.Status()).message[:_LONGEST_MESSAGE]
        return f"it answered {response.status_code} {response.reason}" + (f" ({why})" if why else "")
    if "html" in response.headers.get("content-type", ""):
        return "it answered with a web page"
    partial = _read(response, ExportTraceServiceResponse()).partial_success
    why = partial.error_message[:_LONGEST_MESSAGE]
    if why and not partial.rejected_spans:
        warn(harmless(why))
    return f"it rejected {partial.rejected_spans} ({why})" if partial.rejected_spans else None


def _read(response: requests.Response, message: Message) -> Any:
    """Some back ends answer in JSON, and some with anything at all."""
    with contextlib.suppress(DecodeError, json_format.Error, UnicodeError):
        if response.content.lstrip().startswith(b"{"):
            json_format.Parse(response.content, message, ignore_unknown_fields=True)
        else:
            message.ParseFromString(response.content)
    return message
