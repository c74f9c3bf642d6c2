"""Each API, from its bytes to a call in a trace."""

import pytest

from tests.decode import helpers as wire
from tests.decode.examples import (
    ASKED,
    BLOCKS,
    EXAMPLES,
    INPUT,
    REALTIME,
    amazon,
    block,
    by_value,
    responded,
    said,
)
from tests.recorder.helpers import ScriptedEngine, tracerig
from tracerig import Provider
from tracerig.model.llm import Message, Usage
from tracerig.recorder import open_trace
from tracerig.recorder.decode import limits


def record(path, *exchanges):
    """Each on a connection of its own, and with its reply in small reads."""
    with ScriptedEngine(path) as engine:
        for request, reply in exchanges:
            engine.write(stream := engine.open(), request)
            for piece in wire.split(wire.chunked(reply), 7):
                engine.read(stream, piece)
    return open_trace(path)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_exchange_gives_its_call(path, name):
    example = EXAMPLES[name]
    with record(path, (wire.post(example.path, example.request), example.reply)) as trace:
        (call,) = trace.calls()
        expected = {"status": "success"} | example.means
        seen = {field: getattr(call, field) for field in expected}
        assert seen | ({"tool_calls": by_value(call.tool_calls)} if call.tool_calls else {}) == expected
        assert trace.request(call).messages == (Message("user", "hi"),)
        assert not trace.diagnostics


def test_a_background_response_ends_in_a_later_request(path):
    asked, polled = (
        wire.post(wire.RESPONSES, INPUT | {"background": True}),
        wire.get(f"{wire.RESPONSES}/resp_1"),
    )
    done = responded(said("output_text", text="ok"), usage={"input_tokens": 5, "output_tokens": 7})
    waiting = [(asked, responded(status="queued")), (polled, responded(status="in_progress"))]
    with record(path, *waiting, (polled, done), (polled, done.replace(b"ok", b"no"))) as trace:
        (call,) = trace.calls()
        assert (call.text, call.usage, call.finish_reason) == ("ok", Usage(5, 7), "completed")
    with record(path, *waiting) as trace:
        assert [(call.finish_reason, call.usage) for call in trace.calls()] == [("queued", Usage())]


def test_a_realtime_response_is_a_call():
    sockets = {way: wire.Socket(way) for way in (wire.OUT, wire.IN)}
    opening = wire.get("/v1/realtime?model=m", Connection="Upgrade", Upgrade="websocket")
    messages = [sockets[way].send(wire.encode(event)) for way, event in REALTIME]
    events = wire.decode((wire.OUT, opening), wire.WS_OPENING[1], *messages)
    (started,) = events.started
    assert (started.api, started.model) == ("openai-realtime", "m")
    assert started.messages == (Message("system", "s"), Message("user", "hi"))
    assert (events.outcomes, events.call.reply.usage) == ([("success", "ok")], Usage(9, 2, 4))


@pytest.mark.parametrize(
    ("route", "body", "noted"),
    [
        ("/v1/images/generations", {}, True),
        ("/model/amazon.nova-canvas-v1:0/invoke", {}, True),
        ("/our/own/gateway", ASKED, True),
        ("/generate", {"inputs": "hi", "parameters": {}}, True),
        ("/v1/messages/count_tokens", ASKED, False),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/count-tokens:rawPredict", ASKED, False),
        ("/api/chat", {"messages": ["a person's chat"]}, False),
        ("/orders", {"model": "a car"}, False),
    ],
)
def test_what_only_looks_like_a_call_gets_a_note(path, route, body, noted):
    with record(path, (wire.post(route, body), b"{}")) as trace:
        assert [diagnostic.code for diagnostic in trace.diagnostics] == ["unknown-api"] * noted
        assert (trace.health, list(trace.calls())) == ("clean", [])


@pytest.mark.parametrize("keep", ["all", "model"])
def test_the_closing_line_counts_those_notes(path, keep):
    post = ["curl", "-so/dev/null", "--noproxy", "*", "--json", wire.encode(ASKED).decode()]
    with Provider() as provider:
        done = tracerig("trace", "-o", path, "--keep", keep, "--", *post, *[f"{provider.base_url}/ours"] * 2)
    assert b"0 LLM calls, and perhaps 2 more in an API that is not decoded" in done.stderr


@pytest.mark.parametrize(
    ("route", "reply", "reason"),
    [
        ("/model/m/converse-stream", amazon(block(0, text="x" * 2000)), "limit"),
        ("/model/m/converse-stream", amazon(block(0, text="ok")).replace(b"ok", b"no"), "checksum"),
        ("/api/chat", b'{}\n{"message": {"content": "%s' % (b"x" * 2000), "limit"),
    ],
    ids=["a long event", "a damaged event", "a long line"],
)
def test_a_stream_that_cannot_be_read_says_why(path, monkeypatch, route, reply, reason):
    monkeypatch.setattr(limits, "LINE", 1000)
    with record(path, (wire.post(route, BLOCKS | {"model": "m"}), reply)) as trace:
        (call,) = trace.calls()
        assert (call.status, trace.health) == ("incomplete", "degraded")
        assert reason in call.reason
