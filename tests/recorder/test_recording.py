import gc
import hashlib
import tracemalloc
from unittest.mock import Mock

import hpack
import pytest
from hyperframe import frame

from tests.recorder.helpers import (
    KEY,
    ROOT,
    ScriptedEngine,
    chat_body,
    chat_events,
    request,
    response,
    stored,
)
from tracerig.recorder import decode, open_trace
from tracerig.recorder.capture import events
from tracerig.recorder.masking.http2 import PREFACE


def tree(path, hide=("llm.request", "llm.response")):
    """Every action that can be reached from the root, as indented lines."""
    with open_trace(path) as trace:
        actions = list(trace.actions())

    def lines(parent, depth):
        for action in actions:
            if action.parent == parent and action.kind not in hide:
                title = action.detail.title()
                yield f"{'  ' * depth}{action.role or 'root'} {action.kind} {title} {action.pid}"
                yield from lines(action.id, depth + 1)

    return list(lines(None, 0))


def calls(path):
    with open_trace(path) as trace:
        return list(trace.calls())


def test_a_call_and_all_its_links(path):
    with ScriptedEngine(path) as engine:
        engine.call()
    assert tree(path, hide=()) == [
        "root agent.invocation agent 100",
        "  agent.invocation.exec process.exec agent 100",
        "  agent.performed_action llm.call model-a 100",
        "    llm.call.request llm.request model-a 100",
        "      llm.request.http_message http.message POST /v1/chat/completions 100",
        "    llm.call.response llm.response model-a-2 100",
        "      llm.response.http_message http.message 200 100",
    ]
    with open_trace(path) as trace:
        (call,) = trace.calls()
        assert (call.status, call.text, call.usage.input_tokens) == ("success", "hi there", 11)
        assert call.response_sha256 == hashlib.sha256(chat_events()).hexdigest()
        assert trace.request(call).messages[0].text == "hello"
        assert "llm.request.llm_response" in {link.role for link in trace.links()}
        assert (trace.state, trace.health) == ("finished", "clean")
        assert b"".join(row.data for row in trace.rows()) == request().replace(KEY, b"*" * 24) + response()


def test_a_launcher_its_agent_the_tools_and_a_sub_agent(path):
    with ScriptedEngine(path, [b"launcher"]) as engine:
        engine.spawn(101, ROOT, b"agent")
        engine.spawn(102, 101, b"git")
        engine.spawn(103, 101)
        engine.call(101, tool="helper")
        engine.execute(103, b"sh")
        engine.spawn(104, 103, b"helper")
        engine.call(104)
        engine.spawn(105, 104, b"ls")
        engine.call(101)
    assert tree(path) == [
        "root process.exec launcher 100",
        "  command.contains_command_invocation agent.invocation agent 101",
        "    agent.invocation.exec process.exec agent 101",
        "    agent.performed_action process.exec git 102",
        "    agent.performed_action llm.call model-a 101",
        "    agent.performed_action tool.call shell 101",
        "      tool.call.named agent.invocation helper 104",
        "        agent.invocation.exec process.exec helper 104",
        "        agent.performed_action llm.call model-a 104",
        "        agent.performed_action process.exec ls 105",
        "    agent.performed_action process.exec sh 103",
        "    agent.performed_action llm.call model-a 101",
    ]


def test_a_fork_that_calls_and_a_pid_that_is_reused(path):
    with ScriptedEngine(path) as engine:
        engine.spawn(101, ROOT)
        engine.call(101)
        engine.emit(events.Exited, 101, 0)
        engine.spawn(101, ROOT, b"ls")
    assert tree(path) == [
        "root process.exec agent 100",
        "  command.contains_command_invocation agent.invocation agent 101",
        "    agent.performed_action llm.call model-a 101",
        "  command.contains_process_exec process.exec ls 101",
    ]


def test_other_requests_are_in_the_tree_and_are_no_calls(path):
    with ScriptedEngine(path) as engine:
        stream = engine.open()
        engine.write(stream, b"GET /file HTTP/1.1\r\nHost: a\r\n\r\n")
        engine.read(stream, response(b"data", kind=b"text/plain"))
    assert tree(path)[1:] == [
        "  agent.performed_action http.message GET /file 100",
        "  agent.performed_action http.message 200 100",
    ]


def test_calls_are_in_the_order_of_their_requests(path):
    with ScriptedEngine(path) as engine:
        slow = engine.open()
        engine.write(slow, request()[:-5])
        engine.call(text="second")
        engine.write(slow, request()[-5:])
        engine.read(slow, response(chat_events("first")))
    assert [call.text for call in calls(path)] == ["first", "second"]


@pytest.mark.parametrize("removed", [None, 700])
def test_a_large_body_in_small_records(path, removed):
    body = chat_body("x" * 2_000_000)
    sent = request(body, headers=b"X-Padding: %s\r\n" % (b"p" * 8000))
    with ScriptedEngine(path) as engine:
        stream = engine.open()
        for number, at in enumerate(range(0, len(sent), 1370)):
            if number == removed:
                engine.emit(events.Lost, ROOT, stream, "outbound", 1370)
            else:
                engine.write(stream, sent[at : at + 1370])
        engine.read(stream, response())
    with open_trace(path) as trace:
        (call,) = trace.calls()
        whole = call.request_sha256 == hashlib.sha256(body).hexdigest()
        seen = call.status, whole, trace.lost_bytes, trace.health
    assert seen == (("incomplete", False, 1370, "degraded") if removed else ("success", True, 0, "clean"))


def test_a_second_preface_starts_a_new_stream(path):
    asked = [(":method", "POST"), (":path", "/v1/chat/completions"), ("x-api-key", KEY)]
    answered = [(":status", "200"), ("content-type", "text/event-stream")]

    def message(fields, body):
        head = frame.HeadersFrame(1, hpack.Encoder().encode(fields, huffman=False), flags=["END_HEADERS"])
        data = frame.DataFrame(1, body, flags=["END_STREAM"])
        return frame.SettingsFrame(0).serialize() + head.serialize() + data.serialize()

    with ScriptedEngine(path) as engine:
        stream = engine.open()
        for text in ("one", "two"):
            engine.write(stream, PREFACE + message(asked, chat_body()))
            engine.read(stream, message(answered, chat_events(text)))
        engine.write(stream, request())
        engine.read(stream, response(chat_events("three")))
    with open_trace(path) as trace:
        assert [call.text for call in trace.calls()] == ["one", "two", "three"]
        assert (len(trace.streams), trace.health) == (3, "clean")
    assert KEY not in stored(path)


def test_no_key_reaches_the_log_while_it_is_written(path):
    with ScriptedEngine(path, [b"agent", b"--api-key", KEY]) as engine:
        stream = engine.open()
        for byte in request(path=b"/v1/chat/completions?key=" + KEY):
            engine.write(stream, bytes([byte]))
        engine.emit(events.Diagnostic, ROOT, "note", f"ran x --token {KEY.decode()}", False)
        engine.writer.commit()
        kept = stored(path)
    assert b"Bearer ****" in kept
    assert KEY[:6] not in kept


def test_a_fault_in_the_recorder_costs_one_stream_and_is_reported(path, monkeypatch):
    with ScriptedEngine(path) as engine:
        with monkeypatch.context() as patch:
            patch.setattr(decode.Decoder, "feed", lambda *_: int(KEY))
            engine.call(text="lost")
        engine.call(text="kept")
    with open_trace(path) as trace:
        assert [call.text for call in trace.calls()] == ["kept"]
        assert [(each.code, each.degrades) for each in trace.diagnostics] == [("recorder-fault", True)]
    assert KEY not in stored(path)


def test_a_lack_of_memory_is_named_as_such(path, monkeypatch):
    with ScriptedEngine(path) as engine:
        monkeypatch.setattr(decode.Decoder, "feed", Mock(side_effect=MemoryError))
        engine.call()
    with open_trace(path) as trace:
        assert (trace.health, "ran out of memory" in trace.diagnostics[0].message) == ("degraded", True)


def test_memory_does_not_grow_with_traffic(path):
    def after(count):
        for pid in range(1000, 1000 + count):
            engine.write(kept_alive, request())
            engine.read(kept_alive, response())
            engine.spawn(pid, ROOT, b"helper")
            engine.call(pid)
            engine.emit(events.Exited, pid, 0)
        engine.writer.commit()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    with ScriptedEngine(path) as engine:
        kept_alive = engine.open()
        after(1)
        tracemalloc.start()
        try:
            early, late = after(30), after(300)
        finally:
            tracemalloc.stop()
    assert late - early < 30_000  # a hundred bytes a round


@pytest.mark.parametrize("size", [1, 5, 1000])
def test_plain_http_through_a_socks_proxy_with_a_login(path, size):
    login = b"\x01\x04user\x06sesame"
    handshake = [
        (b"\x05\x02\x00\x02", b"\x05\x02"),
        (login, b"\x01\x00"),
        (b"\x05\x01\x00\x03\x08llm.test\x00\x50", b"\x05\x00\x00\x01" + bytes(6)),
    ]
    with ScriptedEngine(path) as engine:
        stream = engine.open()
        for sent, received in handshake:
            for at in range(0, len(sent), size):
                engine.write(stream, sent[at : at + size])
            engine.read(stream, received)
        engine.write(stream, request())
        engine.read(stream, response())
    assert [(call.status, call.text) for call in calls(path)] == [("success", "hi there")]
    with open_trace(path) as trace:
        stored = b"".join(row.data for row in trace.rows() if row.stream == 1)
    talk = b"".join(sent + received for sent, received in handshake)
    assert stored == talk.replace(login, b"\x01\x04****\x06******")


@pytest.mark.parametrize("mishap", ["a gap", "an early response"])
def test_masking_more_than_usual_changes_no_later_call(path, mishap):
    text = "see https://me@example.test/?key=value for more"
    cookie = b"text/event-stream\r\nSet-Cookie: crumb\r\nLocation: /?sig=crumb"
    with ScriptedEngine(path) as engine:
        stream = engine.open()
        if mishap == "a gap":
            engine.emit(events.Lost, ROOT, stream, "outbound", 50)
        engine.read(stream, response())
        if mishap == "an early response":
            engine.write(stream, request())
        engine.write(stream, request(chat_body(text), path=b"/v1/chat/completions?sig=crumb"))
        engine.read(stream, response(chat_events(text), kind=cookie))
    call = calls(path)[-1]
    assert (call.status, call.text) == ("success", text)
    assert call.request_sha256 == hashlib.sha256(chat_body(text)).hexdigest()
    assert call.response_sha256 == hashlib.sha256(chat_events(text)).hexdigest()
    assert not any(secret in stored(path) for secret in (KEY, b"crumb"))


def test_a_request_after_a_websocket_is_a_new_connection(path):
    with ScriptedEngine(path) as engine:
        stream = engine.open()
        engine.write(stream, b"GET /chat HTTP/1.1\r\nUpgrade: websocket\r\n\r\n")
        engine.read(stream, b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n")
        engine.write(stream, request())
        engine.read(stream, response())
    assert KEY not in stored(path)
    assert [call.text for call in calls(path)] == ["hi there"]


@pytest.mark.parametrize("line", [b"x-api-key: %s", b"x-api-key:\r\n %s", b"/?key=%s", b"X: /?sig=%s"])
def test_decoded_headers_are_masked_as_the_rows_are(path, line):
    with ScriptedEngine(path) as engine:
        engine.write(engine.open(), b"GET / HTTP/1.1\r\n%s\r\n\r\n" % (line % b"crumb"))
    assert b"crumb" not in stored(path)
