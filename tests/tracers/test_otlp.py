"""The OTLP receiver, and GenAI spans as calls."""

import contextlib
import gzip
import json
import socket
import zlib

import httpx
import pytest
from opentelemetry.proto.trace.v1 import trace_pb2

from tracerig.model.llm import Message, Reply, ToolCall, Usage
from tracerig.tracers import TracerFault
from tracerig.tracers.genai import from_spans
from tracerig.tracers.receiver import Receiver

JSON, PROTOBUF = {"content-type": "application/json"}, {"content-type": "application/x-protobuf"}
SPAN = {"traceId": "01" * 16, "spanId": "02" * 8, "parentSpanId": "03" * 8, "name": "chat", "kind": 3}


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


def test_logs_are_saved_for_the_search_but_not_read(receiver, client, tmp_path):
    client.post("/v1/logs", content=gzip.compress(b"a key"), headers=PROTOBUF | {"content-encoding": "gzip"})
    assert receiver.traces() == {"resourceSpans": []}
    assert (tmp_path / "otlp/0001-logs.pb").read_bytes() == b"a key"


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
    assert client.post(path, content=body, headers=headers).status_code == status
    with pytest.raises(TracerFault, match=said):
        receiver.traces()


def test_grpc_is_named(receiver):
    with socket.create_connection(("127.0.0.1", httpx.URL(receiver.endpoint).port)) as client:
        client.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        assert client.recv(100).startswith(b"HTTP/1.1 505")
    with pytest.raises(TracerFault, match="gRPC"):
        receiver.traces()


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


def test_nothing_is_made_up_for_a_span():
    others = span({"operation.name": "embeddings"}), span({}, kind=1), SPAN
    call, request, response = from_spans(export(*others, span({}, status={"code": 2}))).actions
    assert (call.status, request.request.messages, response.response) == ("error", (), Reply())


@pytest.mark.parametrize("odd", [span({"input.messages": "not JSON"}), span({"output.messages": [1]}), 5])
def test_odd_spans_are_left_to_the_checks(odd):
    evidence = from_spans(export(odd))
    assert evidence.otlp == export(odd)
    assert not any(each.request and each.request.conversation for each in evidence.actions)
    assert all(each.response in (None, Reply()) for each in evidence.actions)
    assert "do not follow" in evidence.diagnostics[0]
