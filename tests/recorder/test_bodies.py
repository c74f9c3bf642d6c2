"""The bodies of a trace's exchanges."""

import gzip
import hashlib

import h2.config
import h2.connection

from tests.recorder.helpers import KEY, ROOT, ScriptedEngine, chat_body, chat_events, request, response
from tracerig.recorder import open_trace, read_exchanges
from tracerig.recorder.capture import events


def exchanges(path):
    with open_trace(path) as trace:
        return list(read_exchanges(trace)), list(trace.calls())


def test_framing_and_encoding_are_removed_and_each_is_tied_to_its_call(path):
    with ScriptedEngine(path) as engine:
        stream = engine.open()
        engine.write(stream, request(gzip.compress(chat_body("one")), headers=b"Content-Encoding: gzip\r\n"))
        engine.read(stream, response(chat_events("1")))
        engine.write(stream, request(b"ping", b"/other"))
        engine.read(stream, response(b"pong", kind=b"text/plain"))
        engine.write(stream, request(chat_body("two")))
    (first, other, unanswered), calls = exchanges(path)
    assert [first.call, other.call, unanswered.call] == [calls[0].id, None, calls[1].id]
    assert (first.request.data, first.response.data) == (chat_body("one"), chat_events("1"))
    assert (other.request.data, other.response.data) == (b"ping", b"pong")
    assert (other.request.action.detail.path, other.response.action.detail.status) == ("/other", 200)
    assert (unanswered.request.data, unanswered.response) == (chat_body("two"), None)
    assert all(body.exact for body in (first.request, first.response, other.request, other.response))


def test_http2_requests_of_one_write_that_are_answered_out_of_order(path):
    client = h2.connection.H2Connection()
    server = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    client.initiate_connection()
    server.initiate_connection()
    head = {":method": "POST", ":scheme": "https", ":authority": "a", ":path": "/v1/chat/completions"}
    for number in (1, 3):
        client.send_headers(number, head.items())
    for number in (3, 1):
        client.send_data(number, chat_body(f"ask {number}"), end_stream=True)
    server.receive_data(sent := client.data_to_send())
    for number in (1, 3):
        server.send_headers(number, [(":status", "200")])
        server.send_data(number, chat_events(f"say {number}"), end_stream=True)
    with ScriptedEngine(path) as engine:
        engine.write(stream := engine.open(), sent)
        engine.read(stream, server.data_to_send())
    found, calls = exchanges(path)
    assert [(each.request.data, each.response.data) for each in found] == [
        (chat_body(f"ask {number}"), chat_events(f"say {number}")) for number in (1, 3)
    ]
    assert {each.call: hashlib.sha256(each.response.data).hexdigest() for each in found} == {
        call.id: call.response_sha256 for call in calls
    }


def test_a_body_that_is_masked_cut_or_partly_lost_is_not_exact(path):
    with ScriptedEngine(path) as engine:
        engine.write(stream := engine.open(), request(chat_body(KEY.decode())))
        engine.read(stream, response()[:-40])
        engine.emit(events.Closed, stream)
        engine.write(stream := engine.open(), request()[:-20])
        engine.emit(events.Lost, ROOT, stream, "outbound", 20)
    (masked, lost), _ = exchanges(path)
    assert masked.request.data == chat_body("*" * len(KEY))
    assert masked.response.data == chat_events()[:-33]
    assert [masked.request.exact, masked.response.exact, lost.request.exact] == [False] * 3
