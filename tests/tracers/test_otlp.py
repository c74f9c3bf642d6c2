"""The OTLP receiver, and GenAI spans as calls."""

import contextlib
import gzip
import json
import socket
import zlib

import grpc
import httpx
import pytest
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from tracerig.model.llm import Message, Reply, ToolCall, Usage
from tracerig.tracers import TracerFault
from tracerig.tracers.genai import from_spans
from tracerig.tracers.receiver import Receiver

JSON, PROTOBUF = {"content-type": "application/json"}, {"content-type": "application/x-protobuf"}
SPAN = {"traceId": "01" * 16, "spanId": "02" * 8, "parentSpanId": "03" * 8, "name": "chat", "kind": 3}
TIMES = {"startTimeUnixNano": "1", "endTimeUnixNano": "2"}


def export(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def as_protobuf():
    data = trace_pb2.TracesData()
    spans = data.resource_spans.add().scope_spans.add().spans
    spans.add(trace_id=b"\1" * 16, span_id=b"\2" * 8, parent_span_id=b"\3" * 8, name="chat", kind=3)
    return data.SerializeToString()


@pytest.fixture
def receiver(tmp_path):
    with contextlib.closing(Receiver(socket.create_server(("127.0.0.1", 0)), tmp_path / "otlp")) as started:
        yield started


@pytest.fixture
def client(receiver):
    with httpx.Client(base_url=receiver.endpoint, trust_env=False, verify=False) as opened:
        yield opened


@pytest.mark.parametrize(
    ("coding", "pack"), [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)]
)
@pytest.mark.parametrize(
    ("headers", "body"),
    [(JSON, json.dumps(export(SPAN)).encode()), (PROTOBUF, as_protobuf())],
    ids=["json", "pb"],
)
def test_each_encoding_gives_the_same_spans_and_is_saved(
    receiver, client, tmp_path, headers, body, coding, pack
):
    whole, chunked = pack(body), iter([pack(body)[:9], pack(body)[9:]])
    for content in whole, chunked:
        answer = client.post("/v1/traces", content=content, headers=headers | {"content-encoding": coding})
        assert (answer.status_code, answer.headers["content-type"]) == (200, headers["content-type"])
    # The client's connection is still open, and must not hold the receiver up.
    assert receiver.traces() == {"resourceSpans": export(SPAN)["resourceSpans"] * 2}
    assert [file.read_bytes() for file in (tmp_path / "otlp").iterdir()] == [body, body]


def test_log_records_are_kept_beside_the_spans(receiver, client):
    data = logs_pb2.LogsData()
    data.resource_logs.add().scope_logs.add().log_records.add(span_id=b"\2" * 8, event_name="said")
    client.post("/v1/logs", content=data.SerializeToString(), headers=PROTOBUF)
    records = [{"spanId": "02" * 8, "eventName": "said"}]
    assert receiver.logs() == {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def test_what_is_not_spans_is_saved_for_the_search_and_stops_nothing(receiver, client, tmp_path):
    for path, status in ("/v1/logs", 400), ("/api/health", 404):
        packed = {"content": gzip.compress(b"a key"), "headers": PROTOBUF | {"content-encoding": "gzip"}}
        assert client.post(path, **packed).status_code == status
    client.post("/api/public/otel/v1/traces", json=export(SPAN))
    assert receiver.traces() == export(SPAN)
    assert [file.read_bytes() for file in sorted((tmp_path / "otlp").iterdir())[:2]] == [b"a key"] * 2


@pytest.mark.parametrize(
    ("path", "headers", "body", "status", "said"),
    [
        ("/", JSON, b"{}", 404, "POST /"),
        ("/v1/traces", {"content-type": "text/plain"}, b"{}", 415, "text/plain"),
        ("/v1/traces", JSON | {"content-encoding": "br"}, b"{}", 415, "'br'"),
        ("/v1/traces", JSON | {"content-encoding": "gzip"}, b"{}", 400, "damaged gzip"),
        (
            "/v1/traces",
            JSON | {"content-encoding": "gzip"},
            gzip.compress(b"{}", mtime=0)[:-4],
            400,
            "not end",
        ),
        ("/v1/traces", JSON, b"[", 400, "JSON that is no export"),
        ("/v1/traces", PROTOBUF, b"\xff", 400, "protobuf that is no export"),
    ],
)
def test_what_cannot_be_read_is_refused_and_reported(receiver, client, path, headers, body, status, said):
    answer = client.post(path, content=body, headers=headers)
    assert (answer.status_code, said.encode() in answer.content) == (status, True)
    with pytest.raises(TracerFault, match=said):
        receiver.traces()


def test_an_sdks_own_span_does_not_hide_that_the_tracer_speaks_another_protocol(receiver, client):
    own = {"scope": {"name": "com.anthropic.sdk.python"}, "spans": [SPAN | TIMES]}
    client.post("/v1/traces", json={"resourceSpans": [{"scopeSpans": [own]}]})
    for path in "/api/spans", "/api/traces", "/api/spans":
        client.post(path, json={})
    with pytest.raises(TracerFault, match=r"refused POST /api/spans; POST /api/traces\."):
        receiver.traces()


def test_a_sender_that_does_not_wait_for_the_answer_is_still_read(receiver):
    body = json.dumps(export(SPAN)).encode()
    head = b"POST /v1/traces HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    with socket.create_connection(("127.0.0.1", httpx.URL(receiver.endpoint).port)) as client:
        client.sendall(head % len(body) + body)
    assert receiver.traces() == export(SPAN)


def test_tls_is_named(receiver):
    with pytest.raises(httpx.TransportError):
        httpx.post(receiver.endpoint.replace("http", "https"), trust_env=False, timeout=1)
    with pytest.raises(TracerFault, match="neither HTTP/1 nor gRPC in the clear"):
        receiver.traces()


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_grpc_is_served_on_the_same_port(receiver, tmp_path, compression):
    options = [("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(receiver.endpoint.removeprefix("http://"), options, compression) as channel:
        send = channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
        assert send(as_protobuf()) == b""
        assert receiver.traces() == export(SPAN)
    assert (tmp_path / "otlp/0001-traces.pb").read_bytes() == as_protobuf()


def boxed(value):
    match value:
        case dict():
            return {"kvlistValue": {"values": [{"key": k, "value": boxed(v)} for k, v in value.items()]}}
        case list():
            return {"arrayValue": {"values": [boxed(each) for each in value]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def span(attributes, **fields):
    named = {f"gen_ai.{key}": value for key, value in {"operation.name": "chat", **attributes}.items()}
    return SPAN | {"attributes": boxed(named)["kvlistValue"]["values"]} | fields


@pytest.mark.parametrize("form", [json.dumps, list], ids=["json-text", "structured"])
def test_a_client_span_is_a_call(form):
    parts = [
        {"type": "reasoning", "content": "hm"},
        {"type": "text", "content": "pong"},
        {"type": "tool_call", "id": "c1", "name": "echo", "arguments": {"n": 1}},
    ]
    attributes = {
        "request.model": "m",
        "system_instructions": form([{"type": "text", "content": "Be brief."}]),
        "input.messages": form([{"role": "user", "parts": [{"type": "text", "content": "ping"}]}]),
        "output.messages": form([{"role": "assistant", "parts": parts}, {"role": "assistant"}]),
        "usage.input_tokens": 7,
    }
    evidence = from_spans(export(span(attributes)))
    call, request, response = evidence.actions
    assert (call.status, request.request.model) == ("success", "m")
    assert request.request.messages == (Message("system", "Be brief."), Message("user", "ping"))
    tools = (ToolCall("c1", "echo", '{"n":1}'),)
    assert response.response == Reply(text="pong", reasoning="hm", tool_calls=tools, usage=Usage(7, None))
    assert [(link.role, link.child) for link in evidence.links] == [
        ("llm.call.request", request.id),
        ("llm.call.response", response.id),
    ]


def test_a_system_prompt_that_is_given_in_both_places_counts_once():
    brief = [{"type": "text", "content": "Be brief."}]
    attributes = {"system_instructions": brief, "input.messages": [{"role": "system", "parts": brief}]}
    _, request, _ = from_spans(export(span(attributes))).actions
    assert request.request.messages == (Message("system", "Be brief."),)


def test_nothing_is_made_up_for_a_span():
    others = span({"operation.name": "search_memory"}), span({}, kind=1), SPAN
    call, request, response = from_spans(export(*others, span({}, status={"code": 2}))).actions
    assert (call.status, request.request.messages, response.response) == ("error", (), Reply())


@pytest.mark.parametrize("odd", [span({"input.messages": "not JSON"}), span({"output.messages": [1]}), 5])
def test_odd_spans_are_left_to_the_checks(odd):
    evidence = from_spans(export(odd))
    assert evidence.otlp == export(odd)
    assert not any(each.request and each.request.conversation for each in evidence.actions)
    assert all(each.response in (None, Reply()) for each in evidence.actions)
    assert "do not follow" in evidence.diagnostics[0]
