import base64
import gzip
import json
import os
import re
import stat
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import pytest
from google.protobuf import json_format
from google.rpc import status_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service

from tests.recorder.helpers import KEY, ROOT, ScriptedEngine, request, response
from tracerig.cli import main
from tracerig.model.evidence import Evidence
from tracerig.present.evidence import as_evidence
from tracerig.recorder import open_trace


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in list(os.environ):
        if name.startswith("OTEL_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def trace(path):
    with ScriptedEngine(path, [b"agent", b"-p", b"PRIVATE argument"]) as engine:
        engine.call(prompt="PRIVATE prompt", text="PRIVATE reply", tool="PRIVATE tool")
        engine.spawn(101, ROOT, b"sh", b"-c", b"PRIVATE tool")
        stream = engine.open()
        engine.write(stream, request(path=b"/v1/chat/completions?q=PRIVATE"))
        engine.read(stream, response(b'{"error": {"message": "PRIVATE"}}', b"429 Slow", b"application/json"))
    return str(path)


@pytest.fixture
def collector():
    """Takes OTLP over HTTP. It gives the answers in `answers` first, and then accepts everything."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            body = gzip.decompress(body) if self.headers["content-encoding"] == "gzip" else body
            server.received.append(
                (self.path, self.headers, service.ExportTraceServiceRequest.FromString(body))
            )
            status, answer = server.answers.pop(0) if server.answers else (200, b"")
            self.send_response(status)
            self.send_header("retry-after", "0")
            self.send_header("location", server.moved_to)
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.answers, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        server.moved_to = "/moved"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def export(capsys, *arguments):
    assert main(["export", *arguments]) == 0
    return capsys.readouterr().out


def spans_in(text):
    return json.loads(text)["resourceSpans"][0]["scopeSpans"][0]["spans"]


def attributes(span):
    return {each["key"]: next(iter(each["value"].values())) for each in span["attributes"]}


def test_otlp_is_valid_and_parented_as_the_actions_are(trace, capsys):
    text = export(capsys, trace)
    evidence = msgspec.json.decode(export(capsys, trace, "--format", "evidence"), type=Evidence)
    assert evidence.otlp == json.loads(text)
    spans = spans_in(text)
    action_of = {span["spanId"]: attributes(span)["tracerig.action.id"] for span in spans}
    assert [attributes(span)["tracerig.action.kind"] for span in spans] == [a.kind for a in evidence.actions]
    assert [action_of[s["spanId"]] for s in spans if "parentSpanId" not in s] == list(evidence.roots)
    edges = {(action_of[s["parentSpanId"]], action_of[s["spanId"]]) for s in spans if "parentSpanId" in s}
    assert edges == {(x.parent, x.child) for x in evidence.links if x.role != "llm.request.llm_response"}
    for span in spans:
        assert re.fullmatch("[0-9a-f]{32} [0-9a-f]{16}", f"{span['traceId']} {span['spanId']}")
        assert int(span["startTimeUnixNano"]) <= int(span["endTimeUnixNano"])
    json_format.Parse(text, service.ExportTraceServiceRequest())  # refuses unknown fields and wrong types


def test_evidence_ties_each_call_to_its_messages_by_hash(trace):
    with open_trace(trace) as opened:
        evidence, calls = as_evidence(opened, content=False), list(opened.calls())
    hashes = {action.http.body_sha256 for action in evidence.actions if action.http}
    whole = [call for call in calls if call.status == "success"]
    assert whole
    assert hashes >= {each for call in whole for each in (call.request_sha256, call.response_sha256)}


def test_evidence_has_every_member_of_its_type(trace, capsys):
    assert tuple(json.loads(export(capsys, trace, "--format", "evidence"))) == Evidence.__struct_fields__


@pytest.mark.parametrize("format", ["otlp", "evidence"])
def test_an_export_does_not_hold_the_trace_in_memory(path, tmp_path, format):
    with ScriptedEngine(path) as engine:
        for _ in range(100):
            engine.call(prompt="x" * 100_000)
    arguments = ["export", str(path), "--format", format, "--content", "-o", str(tmp_path / "out")]
    assert main(arguments) == 0  # and all is imported
    tracemalloc.start()
    try:
        main(arguments)
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / "out").stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_a_call_follows_the_genai_conventions(trace, capsys):
    good, refused = (span for span in spans_in(export(capsys, trace)) if span["kind"] == 3)
    assert good["name"] == "chat model-a"
    assert {
        key: value for key, value in attributes(good).items() if key.startswith(("gen_ai", "server"))
    } == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "model-a",
        "gen_ai.request.stream": True,
        "gen_ai.response.id": "reply-1",
        "gen_ai.response.model": "model-a-2",
        "gen_ai.response.finish_reasons": {"values": [{"stringValue": "tool_calls"}]},
        "gen_ai.response.time_to_first_chunk": 0.001,
        "gen_ai.usage.input_tokens": "11",
        "gen_ai.usage.output_tokens": "7",
        "server.address": "llm.test",
        "server.port": "8443",
    }
    assert (refused["status"]["code"], attributes(refused)["error.type"]) == (2, "429")
    assert "gen_ai.usage.input_tokens" not in attributes(refused)


def test_content_goes_only_when_asked_for(trace, capsys):
    assert "PRIVATE" not in export(capsys, trace)
    text = export(capsys, trace, "--content")
    call = attributes(next(span for span in spans_in(text) if span["kind"] == 3))
    assert json.loads(call["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "PRIVATE prompt"}]}
    ]
    assert json.loads(call["gen_ai.output.messages"])[0]["parts"] == [
        {"type": "text", "content": "PRIVATE reply"},
        {"type": "tool_call", "id": "call_1", "name": "shell", "arguments": {"command": "PRIVATE tool"}},
    ]
    assert KEY.decode() not in text


def test_a_conversation_and_its_settings_are_in_the_conventions_words(path, capsys):
    call, result = {"id": "t", "name": "f", "args": {"k": 1}}, {"id": "t", "response": {"sky": "clear"}}
    asked = {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]},
            {"role": "model", "parts": [{"functionCall": call}]},
            {"role": "user", "parts": [{"functionResponse": result}]},
        ],
        "tools": [
            {"functionDeclarations": [{"name": "f", "parameters": {"type": "object"}}]},
            {"googleSearch": {}},
        ],
        "generationConfig": {"topK": 3, "seed": 7, "candidateCount": 2, "stopSequences": ["END"]}
        | {"presencePenalty": 1, "responseMimeType": "application/json"},
    }
    answer = {"candidates": [{"content": {"parts": [{"functionCall": call}]}, "finishReason": "STOP"}]}
    with ScriptedEngine(path) as engine:
        route = b"/v1beta/models/g:streamGenerateContent?alt=sse"
        engine.write(stream := engine.open(), request(json.dumps(asked).encode(), route))
        engine.read(stream, response(b"data: %s\n\n" % json.dumps(answer).encode()))
    span = next(each for each in spans_in(export(capsys, str(path), "--content")) if each["kind"] == 3)
    seen = {key.removeprefix("gen_ai."): value for key, value in attributes(span).items()}
    use = {"type": "tool_call", "id": "t", "name": "f", "arguments": {"k": 1}}
    assert json.loads(seen["system_instructions"]) == [{"type": "text", "content": "Be brief."}]
    assert [message["parts"] for message in json.loads(seen["input.messages"])] == [
        [{"type": "blob", "content": "AAAA", "mime_type": "image/png", "modality": "image"}],
        [use],
        [{"type": "tool_call_response", "id": "t", "response": '{"sky":"clear"}'}],
    ]
    assert json.loads(seen["output.messages"]) == [
        {"role": "assistant", "parts": [use], "finish_reason": "tool_call"}
    ]
    assert json.loads(seen["tool.definitions"]) == [
        {"type": "function", "name": "f", "parameters": {"type": "object"}},
        {"type": "googleSearch", "name": "googleSearch"},
    ]
    assert {key: value for key, value in seen.items() if key.startswith(("request.", "output.type"))} == {
        "request.model": "g",
        "request.stream": True,
        "request.top_k": 3.0,
        "request.seed": "7",
        "request.choice.count": "2",
        "request.presence_penalty": 1.0,
        "request.stop_sequences": {"values": [{"stringValue": "END"}]},
        "output.type": "json",
    }
    assert "response.time_to_first_chunk" in seen


def test_a_file_is_private_and_never_replaces_a_trace(trace, tmp_path, capsys, monkeypatch, collector):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    export(capsys, trace, "-o", str(out := tmp_path / "out.json"))
    assert stat.S_IMODE(out.stat().st_mode) == 0o600
    assert main(["export", trace, "-o", trace]) == 2
    assert "is a trace" in capsys.readouterr().err
    assert out.read_text() == export(capsys, trace, "-o", "-")
    assert not collector.received


def test_spans_are_sent_in_batches_with_the_headers(path, capsys, monkeypatch, collector):
    with ScriptedEngine(path) as engine:
        for _ in range(110):
            engine.call()
    written = spans_in(export(capsys, str(path)))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{collector.url}/base/")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Basic%20YQ==, x-team = a")
    assert export(capsys, str(path)) == ""
    batches = [sent.resource_spans[0].scope_spans[0].spans for _, _, sent in collector.received]
    assert [len(batch) for batch in batches] == [512, 40]
    assert [span.span_id.hex() for batch in batches for span in batch] == [s["spanId"] for s in written]
    where, headers, _ = collector.received[0]
    assert (where, headers["authorization"], headers["x-team"]) == ("/base/v1/traces", "Basic YQ==", "a")


def test_what_is_sent_is_what_is_written_and_the_exporters_variables_work(
    trace, capsys, monkeypatch, collector
):
    written = json.loads(export(capsys, trace, "--content"))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    export(capsys, trace, "--content", "--endpoint", collector.url)
    ((_, headers, sent),) = collector.received
    assert headers["content-encoding"] == "gzip"
    sent = json_format.MessageToDict(sent, use_integers_for_enums=True)
    for span in sent["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {key: base64.b64decode(span[key]).hex() for key in span if key.endswith("Id")}
        del span["flags"]
        if span.get("status") == {}:
            del span["status"]
    assert sent == written


def test_a_certificate_that_is_missing_is_named(trace, capsys, monkeypatch, collector):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", "/no/such.pem")
    assert main(["export", trace, "--endpoint", collector.url.replace("http", "https")]) == 2
    assert "/no/such.pem" in capsys.readouterr().err


def test_a_busy_collector_is_asked_again(trace, capsys, collector):
    collector.answers = [(503, b"")]
    export(capsys, trace, "--endpoint", f"{collector.url}/v1/traces")
    assert [where for where, _, _ in collector.received] == ["/v1/traces"] * 2


PARTLY = service.ExportTraceServiceResponse(
    partial_success={"rejected_spans": 2, "error_message": "too\x1bold"}
)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, b""), "401"),
        ((302, b""), "302"),
        ((200, PARTLY.SerializeToString()), r"2 (too\x1bold)"),
        ((200, b'{"partialSuccess": {"rejectedSpans": "3", "errorMessage": "old"}}'), "3 (old)"),
        ((400, status_pb2.Status(message="no such project").SerializeToString()), "(no such project)"),
        ((400, b'{"code": 3, "message": "no such project"}'), "(no such project)"),
    ],
)
def test_a_refusal_is_an_error_that_shows_no_credential(trace, capsys, collector, answer, message):
    collector.answers = [answer]
    assert main(["export", trace, "--endpoint", collector.url.replace("//", "//me:hunter2@")]) == 2
    error = capsys.readouterr().err
    assert message in error
    assert "hunter2" not in error


def test_a_warning_is_shown_and_a_move_is_followed_within_the_origin(trace, capsys, collector):
    warning = service.ExportTraceServiceResponse(partial_success={"error_message": "near the quota"})
    collector.answers = [(307, b""), (200, warning.SerializeToString())]
    assert main(["export", trace, "--endpoint", collector.url]) == 0
    assert "warns: near the quota" in capsys.readouterr().err
    assert [where for where, _, _ in collector.received] == ["/v1/traces", "/moved"]
    collector.answers, collector.moved_to = [(307, b"")], collector.url.replace("127.0.0.1", "localhost")
    assert main(["export", trace, "--endpoint", collector.url]) == 2
    assert len(collector.received) == 3


def test_the_resource_can_be_named(trace, capsys, monkeypatch):
    monkeypatch.setenv(
        "OTEL_RESOURCE_ATTRIBUTES", "deployment.environment.name=ci,tracerig.trace.health=fine"
    )
    monkeypatch.setenv("OTEL_SERVICE_NAME", "ours")
    assert attributes(json.loads(export(capsys, trace))["resourceSpans"][0]["resource"]) == {
        "service.name": "ours",
        "deployment.environment.name": "ci",
        "tracerig.trace.state": "finished",
        "tracerig.trace.health": "clean",
    }


def test_bad_settings_are_named(trace, capsys, monkeypatch, collector):
    assert main(["export", trace, "--endpoint", "collector"]) == 2
    assert "not an HTTP URL" in capsys.readouterr().err
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    assert main(["export", trace, "--endpoint", collector.url]) == 2
    assert "OTEL_EXPORTER_OTLP_PROTOCOL is `grpc`" in capsys.readouterr().err
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "a=b,Bearer hunter2")
    assert main(["export", trace, "--endpoint", collector.url]) == 2
    error = capsys.readouterr().err
    assert "entry 2 of OTEL_EXPORTER_OTLP_HEADERS" in error
    assert "hunter2" not in error
