"""Sends a trace to an OTLP collector: protobuf over HTTP, in batches."""

import base64
import re
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

import httpx
import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tracerig.errors import InputError, TracerigError
from tracerig.present import otlp
from tracerig.present.text import harmless
from tracerig.tracefile.reader import Trace

_PATH = "/v1/traces"
_PROTOBUF = "application/x-protobuf"
_BATCH_SPANS = 512
# Collectors commonly refuse a message of over 4 MiB.
_BATCH_BYTES = 2 << 20
_TIMEOUT_SECONDS = 30
# The statuses with which OTLP asks a client to come back later.
_BUSY = (429, 502, 503, 504)
_PAUSES_SECONDS = (1, 2, 4, 8)
_LONGEST_PAUSE_SECONDS = 60
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+=[ -~]*", re.ASCII)


class Collector(NamedTuple):
    url: httpx.URL
    headers: dict[str, str]

    def __str__(self) -> str:
        """Without the parts of the URL that may hold a credential."""
        return str(self.url.copy_with(userinfo=b"", query=None))


def find_collector(endpoint: str | None, environment: Mapping[str, str]) -> Collector:
    """As OpenTelemetry's SDKs do: a setting for traces wins, and its endpoint is used as it is."""
    exact = None if endpoint else environment.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    try:
        url = httpx.URL(endpoint or exact or environment.get("OTEL_EXPORTER_OTLP_ENDPOINT", ""))
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError("the OTLP endpoint is not an HTTP URL.", "Give one such as http://localhost:4318.")
    if not exact and not url.path.endswith(_PATH):
        url = url.copy_with(path=url.path.rstrip("/") + _PATH)
    return Collector(url, _headers(environment))


def send(trace: Trace, collector: Collector, *, content: bool) -> int:
    """Returns how many spans were sent. Raises unless the collector took every one."""
    sent = 0
    headers = collector.headers | {"content-type": _PROTOBUF}
    with httpx.Client(headers=headers, timeout=_TIMEOUT_SECONDS) as client:
        for batch in _batches(otlp.spans(trace, content=content)):
            if problem := _post(client, collector.url, _protobuf(trace, batch)):
                raise TracerigError(
                    f"cannot send spans to {collector}: {harmless(problem)}. It had taken {sent} before.",
                    "Check the URL (OTLP over HTTP, often port 4318) and OTEL_EXPORTER_OTLP_HEADERS.",
                )
            sent += len(batch)
    return sent


def _headers(environment: Mapping[str, str]) -> dict[str, str]:
    names = ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS")
    variable = next((name for name in names if environment.get(name)), names[-1])
    headers = {}
    for number, entry in enumerate(filter(str.strip, environment.get(variable, "").split(",")), 1):
        name, equals, value = (unquote(part).strip() for part in entry.partition("="))
        if not _HEADER.fullmatch(name + equals + value) or not equals:
            raise InputError(f"entry {number} of {variable} is not a header.", "Write name=value,name=value.")
        headers[name.lower()] = value
    return headers


def _batches(spans: Iterator[otlp.Json]) -> Iterator[list[otlp.Json]]:
    batch: list[otlp.Json] = []
    total = 0
    for span in spans:
        size = len(msgspec.json.encode(span))
        if batch and (len(batch) == _BATCH_SPANS or total + size > _BATCH_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(span)
        total += size
    if batch:
        yield batch


def _protobuf(trace: Trace, spans: list[otlp.Json]) -> bytes:
    # OTLP's JSON has ids in hex, where protobuf's own JSON has base64.
    for span in spans:
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    return json_format.ParseDict(otlp.request(trace, spans), ExportTraceServiceRequest()).SerializeToString()


def _post(client: httpx.Client, url: httpx.URL, body: bytes) -> str | None:
    """What went wrong, if anything."""
    try:
        response = client.post(url, content=body)
        for pause in _PAUSES_SECONDS:
            if response.status_code not in _BUSY:
                break
            asked = response.headers.get("retry-after", "")
            time.sleep(min(int(asked), _LONGEST_PAUSE_SECONDS) if asked.isdecimal() else pause)
            response = client.post(url, content=body)
    except httpx.HTTPError as error:
        return str(error).rstrip(".") or type(error).__name__
    if not response.is_success:
        return f"it answered {response.status_code} {response.reason_phrase}"
    try:
        partial = ExportTraceServiceResponse.FromString(response.content).partial_success
    except DecodeError:
        # Some back ends acknowledge in JSON. A web page means that this is no collector.
        return "it answered with a web page" if "html" in response.headers.get("content-type", "") else None
    if partial.rejected_spans:
        return f"it rejected {partial.rejected_spans} ({partial.error_message})"
    return None
