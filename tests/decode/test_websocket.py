import zlib

import pytest

from tests.decode.helpers import (
    IN,
    OUT,
    WS_OPENING,
    Gap,
    Socket,
    create,
    decode,
    encode,
    get,
    response_events,
    sha256,
)
from tracerig.model.llm import Usage


@pytest.mark.parametrize("options", [{}, {"deflate": True}, {"deflate": True, "forget": True, "bits": 9}])
def test_two_calls_are_reported_before_the_socket_closes(options):
    client, server = Socket(OUT, **options), Socket(IN, **options)
    warm, real = create(generate=False), create("안녕🦀" * 20)
    events = decode(
        *WS_OPENING,
        client.send(warm),
        server.send(*response_events("")),
        server.send(b'{"type": "codex.rate_limits"}'),
        client.send(real),
        server.send(*response_events("안녕🦀")),
        close=False,
    )
    assert [each.status for each in events.responses] == [101]
    assert [(each.exchange, each.model, each.websocket, each.prewarm) for each in events.started] == [
        (1, "m", True, True),
        (1, "m", True, False),
    ]
    assert events.outcomes == [("success", ""), ("success", "안녕🦀")]
    call = events.ended[1]
    assert (call.request_sha256, call.response_sha256) == (
        sha256(real),
        sha256(b"".join(response_events("안녕🦀"))),
    )
    assert (call.reply.usage, call.http_status, call.first_chunk_ns) == (Usage(3, 4), 101, 1)
    assert not events.diagnostics


def test_a_ping_between_the_fragments_of_a_compressed_message():
    client, request = Socket(OUT, deflate=True), create("x" * 99)
    wire = (
        client.frame(request[:30], fin=False)
        + client.frame(b"p", "PING")
        + client.frame(request[30:], "CONT")
    )
    assert decode(*WS_OPENING, (OUT, wire)).started[0].request_sha256 == sha256(request)


def test_plain_messages_and_final_deflate_blocks_among_compressed_ones():
    def final_block(data):
        frame = Socket(IN).frame(zlib.compress(data, wbits=-15) + b"\0")
        return bytes([frame[0] | 0x40]) + frame[1:]

    piece, end = response_events("a")
    wire = (
        final_block(piece)
        + Socket(IN).frame(piece)
        + final_block(piece)
        + Socket(IN, deflate=True).frame(end)
    )
    assert decode(*WS_OPENING, Socket(OUT).send(create()), (IN, wire)).outcomes == [("success", "aaa")]


def test_frames_in_the_same_read_as_the_handshake():
    request, reply = Socket(OUT).send(create())[1], Socket(IN).send(*response_events("a"))[1]
    events = decode((OUT, WS_OPENING[0][1] + request), (IN, WS_OPENING[1][1] + reply))
    assert events.outcomes == [("success", "a")]


def test_calls_on_different_lanes_interleave():
    left, right = response_events("L", stream_id="l"), response_events("R", stream_id="r")
    events = decode(
        *WS_OPENING,
        Socket(OUT).send(create(stream_id="l"), create(stream_id="r")),
        Socket(IN).send(right[0], left[0], right[1], left[1]),
    )
    assert [(call.call, call.reply.text) for call in events.ended] == [(2, "R"), (1, "L")]


def test_an_error_ends_one_call_and_a_close_the_next():
    client, server = Socket(OUT), Socket(IN)
    events = decode(
        *WS_OPENING,
        client.send(create()),
        server.send(encode({"type": "error", "status": 429, "error": {"message": "slow down"}})),
        client.send(create()),
        server.send(response_events("a")[0]),
        (IN, server.frame(b"\x03\xe8", "CLOSE")),
    )
    assert events.outcomes == [("error", ""), ("incomplete", "a")]
    assert events.ended[0].reason == "slow down"


@pytest.mark.parametrize("fault", [Gap(3), b"\x8f\x00", b"\xc1\x02\xff\xff"])
def test_a_gap_or_a_broken_frame_is_flagged(fault):
    events = decode(
        *WS_OPENING, Socket(OUT).send(create()), Socket(IN).send(response_events("a")[0]), (IN, fault)
    )
    assert events.outcomes == [("incomplete", "a")]
    assert "the rest of the WebSocket is not decoded" in events.diagnostics[0].message


def test_a_broken_event_is_flagged_and_a_word_is_not():
    client, server = Socket(OUT), Socket(IN)
    events = decode(
        *WS_OPENING,
        client.send(create()),
        server.send(b"pong", *response_events("a")),
        client.send(create()),
        server.send(response_events("lost")[0][:-1], *response_events("b")),
    )
    assert events.outcomes == [("success", "a"), ("incomplete", "")]
    assert "JSON is not valid" in events.diagnostics[0].message


def test_a_reply_with_no_request_is_flagged():
    events = decode(*WS_OPENING, Socket(IN).send(*response_events("a")))
    assert (len(events.started), len(events.diagnostics)) == (0, 1)


def test_other_websockets_are_only_their_handshake():
    events = decode((OUT, get("/chat", Upgrade="websocket")), WS_OPENING[1], Socket(OUT).send(create()))
    assert len(events) == 2
