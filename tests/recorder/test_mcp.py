"""What the tools-* cases, on the official SDK, do not meet."""

import json
import os
import sys

import pytest

import tracerig
from tests.recorder.helpers import KEY, ScriptedEngine, request, response, stored
from tracerig.recorder.capture import events

HELLO = {
    "jsonrpc": "2.0",
    "id": 0,
    "result": {"serverInfo": {"name": "demo"}, "protocolVersion": "2025-06-18"},
}
# A stand-in, to force what a good server never does.
SERVER = f"""
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    name = asked.get("params", {{}}).get("name")
    if name == "die":
        break
    print("a stray log line")
    result = {{"result": {{"content": [{{"type": "text", "text": os.environ["API_KEY"] + "é" * 100000}}]}}}}
    refusal = {{"error": {{"code": -32602, "message": "no such tool"}}}}
    answer = {{"jsonrpc": "2.0", "id": asked["id"]}} | (result if name == "env" else refusal)
    print(json.dumps(answer if name else {HELLO}), flush=True)
"""


def call(id, name):
    return {
        "jsonrpc": "2.0",
        "id": id,
        "method": "tools/call",
        "params": {"name": name, "arguments": {"n": id}},
    }


def calls(trace):
    return [
        (x.detail.server, x.detail.tool, x.status, x.detail.reason) for x in trace.actions("mcp.tool_call")
    ]


def test_over_stdio_behind_a_wrapper(path):
    sent = [
        {"jsonrpc": "2.0", "id": 0, "method": "initialize"},
        call(1, "env"),
        call(2, "nope"),
        call(3, "die"),
    ]
    env = os.environ | {"API_KEY": KEY.decode(), "SENT": "\n".join(map(json.dumps, sent)), "SERVER": SERVER}
    line = f'echo "$SENT" | sh -c \'{sys.executable} -c "$SERVER"; true\' | cat >/dev/null'
    with tracerig.record(["sh", "-c", line], output=path, env=env) as trace:
        assert calls(trace) == [
            ("demo", "env", "success", ""),
            ("demo", "nope", "error", "no such tool"),
            ("demo", "die", "incomplete", "the server ended before it answered"),
        ]
        assert next(trace.actions("mcp.tool_call")).detail.text == "*" * len(KEY) + "é" * 100000
    assert KEY not in stored(path)


def test_other_pipes_are_not_recorded(path):
    line = "echo '{\"private\": 1}' | tr a-z A-Z | cat; printf 'a\\nb\\n' | sh -c 'read x; cat' | grep -qx b"
    with tracerig.record(["sh", "-c", line], output=path) as trace:
        assert (trace.run.returncode, trace.health, calls(trace)) == (0, "clean", [])
    assert b"PRIVATE" not in stored(path)


def post(message, session=b""):
    return request(json.dumps(message).encode(), b"/mcp", b"Accept: text/event-stream\r\n" + session)


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        (response(b"", b"401 No", b"text/plain")[:-5], ("error", "HTTP 401")),
        (response(b"data: {}\n\n"), ("incomplete", "the response ended before the result")),
        (
            response(b'{"jsonrpc":"2.0","id":1,"result":{"isError":true}}', kind=b"application/json"),
            ("error", ""),
        ),
    ],
    ids=["refused", "cut", "failed"],
)
def test_over_http(path, reply, ending):
    with ScriptedEngine(path) as engine:
        engine.write(stream := engine.open(), post(call(1, "add")))
        engine.read(stream, reply)
        engine.emit(events.Closed, stream)
    with tracerig.open_trace(path) as trace:
        assert calls(trace) == [(None, "add", *ending)]


def test_a_result_that_comes_on_another_request_of_the_session(path):
    session = b"Mcp-Session-Id: s1\r\n"
    with ScriptedEngine(path) as engine:
        engine.write(stream := engine.open(), post(call(1, "slow"), session))
        engine.read(stream, response(b"id: 1\ndata: \n\n"))
        engine.write(stream, b"GET /mcp HTTP/1.1\r\nHost: llm.test:8443\r\n%s\r\n" % session)
        engine.read(stream, response(b'data: {"jsonrpc":"2.0","id":1,"result":{"content":[]}}\n\n'))
    with tracerig.open_trace(path) as trace:
        assert calls(trace) == [(None, "slow", "success", "")]
