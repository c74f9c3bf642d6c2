import h2.config
import h2.connection
import pytest
from hyperframe import frame as frames

from tests.decode.helpers import (
    CHAT,
    H2_OPENING,
    IN,
    MESSAGES,
    OUT,
    PREFACE,
    RESPONSES,
    SETTINGS,
    Peer,
    chat_stream,
    data_frame,
    decode,
    delta,
    head,
    post,
    prompt,
    sha256,
    sse,
)


def reset(stream, code):
    return frames.RstStreamFrame(stream, code).serialize()


def test_interleaved_streams_between_two_real_endpoints():
    client = h2.connection.H2Connection()
    server = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
    script = []

    def exchange():
        for direction, sender, receiver in ((IN, server, client), (OUT, client, server)):
            script.append((direction, sender.data_to_send()))
            receiver.receive_data(script[-1][1])

    # The server's SETTINGS come before the client's preface.
    server.initiate_connection()
    client.initiate_connection()
    streams = range(1, 65, 2)
    for stream in streams:
        fields = [(":method", "POST"), (":scheme", "https"), (":authority", "h"), (":path", CHAT)]
        client.send_headers(stream, fields, priority_weight=9)
        client.send_data(stream, prompt(str(stream)), end_stream=True, pad_length=stream)
    client.ping(b"12345678")
    exchange()
    for stream in streams:
        server.send_headers(stream, [(":status", "103")])
        server.send_headers(stream, [(":status", "200"), ("x-stream", str(stream))])
    server.push_stream(1, 2, [(":method", "GET"), (":scheme", "https"), (":authority", "h"), (":path", "/p")])
    server.send_headers(2, [(":status", "200"), ("x-pushed", "1")], end_stream=True)
    for stream in streams:
        server.send_data(stream, sse(delta(f"{stream}:")))
    for stream in reversed(streams):
        server.send_data(stream, chat_stream("end"), pad_length=0)
        server.send_headers(stream, [("x-trailer", "1")], end_stream=True)
    exchange()

    events = decode(*script, close=False)
    assert [(each.stream_id, each.protocol, each.path) for each in events.requests] == [
        (stream, "h2", CHAT) for stream in streams
    ]
    assert [each.headers for each in events.responses] == [(("x-stream", str(n)),) for n in reversed(streams)]
    assert events.outcomes == [("success", f"{stream}:end") for stream in reversed(streams)]
    assert [call.request_sha256 for call in events.ended] == [
        sha256(prompt(str(n))) for n in reversed(streams)
    ]
    assert not events.diagnostics


def test_the_second_post_has_indexed_headers():
    client = Peer()
    first, second = client.post(1, MESSAGES), client.post(3, MESSAGES)
    assert len(second) < len(first)
    events = decode(*H2_OPENING, (OUT, first + second))
    assert [(each.path, each.authority) for each in events.requests] == [(MESSAGES, "h")] * 2


def test_a_padded_header_block_in_continuation_frames():
    block = Peer().encoder.encode([(":method", "GET"), (":path", "/a"), ("x-long", "v" * 40)])
    wire = (
        frames.HeadersFrame(
            1, block[:5], flags=["PADDED", "PRIORITY", "END_STREAM"], pad_length=6
        ).serialize()
        + frames.ContinuationFrame(1, block[5:9]).serialize()
        + frames.ContinuationFrame(1, block[9:], flags=["END_HEADERS"]).serialize()
    )
    (request,) = decode(*H2_OPENING, (OUT, wire), close=False)
    assert (request.path, request.headers, request.complete) == ("/a", (("x-long", "v" * 40),), True)


def test_a_reset_after_two_deltas_is_incomplete_with_the_partial_text():
    partial = Peer().respond(1, sse(delta("a"), delta("b")), end=False)
    events = decode(*H2_OPENING, (OUT, Peer().post(1)), (IN, partial + reset(1, 2)), close=False)
    assert events.outcomes == [("incomplete", "ab")]
    assert "the server reset the stream with code 2" in events.call.reason
    assert not events.diagnostics


def test_a_client_may_cancel_after_the_terminal_event():
    reply = Peer().respond(1, chat_stream("a"), end=False)
    late = data_frame(1, b"", end=True)
    events = decode(
        *H2_OPENING, (OUT, Peer().post(1)), (IN, reply), (OUT, reset(1, 8)), (IN, late), close=False
    )
    assert events.outcomes == [("success", "a")]
    assert len(events.responses) == 1


def test_the_part_of_a_data_frame_that_was_read_counts():
    reply = Peer().respond(1, chat_stream("a") + b"data: [DONE]\n\n")
    assert decode(*H2_OPENING, (OUT, Peer().post(1)), (IN, reply[:-14])).outcomes == [("success", "a")]


def test_goaway_ends_only_the_streams_that_it_refuses():
    client = Peer()
    goaway = frames.GoAwayFrame(last_stream_id=1).serialize()
    events = decode(
        *H2_OPENING,
        (OUT, client.post(1) + client.post(3)),
        (IN, goaway + Peer().respond(1, chat_stream("a"))),
        close=False,
    )
    assert [(call.call, call.outcome) for call in events.ended] == [(2, "incomplete"), (1, "success")]


def test_a_response_captured_ahead_of_its_request():
    events = decode(*H2_OPENING, (IN, Peer().respond(1, chat_stream("a"))), (OUT, Peer().post(1)))
    assert events.outcomes == [("success", "a")]
    assert not events.diagnostics


def test_an_upgrade_from_http1():
    client, server = Peer(), Peer()
    events = decode(
        (OUT, post(Upgrade="h2c", Connection="Upgrade, HTTP2-Settings")),
        (IN, head("HTTP/1.1 101 Switching Protocols", Upgrade="h2c") + SETTINGS),
        (OUT, PREFACE + SETTINGS + client.post(3)),
        (IN, server.respond(1, chat_stream("a")) + server.respond(3, chat_stream("b"))),
    )
    assert events.outcomes == [("success", "a"), ("success", "b")]
    assert [each.protocol for each in events.requests] == ["http/1.1", "h2"]


def test_a_websocket_over_http2_is_not_passed_over_in_silence():
    fields = [(":method", "CONNECT"), (":protocol", "websocket"), (":path", RESPONSES)]
    (diagnostic,) = decode(*H2_OPENING, (OUT, Peer().headers(1, fields))).diagnostics
    assert "WebSocket over HTTP/2" in diagnostic.message


@pytest.mark.parametrize(
    "broken",
    [
        frames.HeadersFrame(1, b"\xff\x7f", flags=["END_HEADERS"]).serialize(),
        frames.ContinuationFrame(1, b"\x82").serialize(),
        b"\0\0\x01\0\x08\0\0\0\x01\x09",
    ],
    ids=["bad index", "stray continuation", "too much padding"],
)
def test_a_broken_frame_is_flagged_and_the_next_call_is_read(broken):
    events = decode(*H2_OPENING, (OUT, broken + Peer().post(3)), (IN, Peer().respond(3, chat_stream("a"))))
    assert len(events.diagnostics) == 1
    assert events.outcomes == [("success", "a")]
