import gzip

import pytest

from tests.decode.helpers import (
    CHAT,
    H2_OPENING,
    IN,
    MESSAGES,
    OUT,
    WS_OPENING,
    Gap,
    Peer,
    chat_stream,
    chunk,
    chunked,
    completion,
    decode,
    delta,
    encode,
    get,
    head,
    post,
    prompt,
    response,
    sha256,
    sse,
)
from tracerig.model.llm import Message


def test_three_posts_on_one_connection_are_paired_in_order():
    refusal = encode({"error": {"message": "slow down"}})
    requests = [post(body=prompt(text)) for text in "abc"]
    replies = [response(completion("A")), chunked(chat_stream("B")), response(refusal, 429)]
    in_turn = [
        step for pair in zip(requests, replies, strict=True) for step in zip((OUT, IN), pair, strict=True)
    ]
    pipelined = [(OUT, b"".join(requests)), (IN, b"".join(replies))]
    for script in (in_turn, pipelined):
        events = decode(*script, close=False)
        assert [call.messages for call in events.started] == [(Message("user", text),) for text in "abc"]
        assert events.outcomes == [("success", "A"), ("success", "B"), ("error", "")]
        assert [call.request_sha256 for call in events.ended] == [sha256(prompt(text)) for text in "abc"]
        assert [call.response_sha256 for call in events.ended] == [
            sha256(body) for body in (completion("A"), chat_stream("B"), refusal)
        ]
        assert (events.ended[2].http_status, events.ended[2].reason) == (429, "HTTP 429: slow down")
        assert not events.diagnostics


def test_messages_carry_their_heads_and_times():
    request, body = post(CHAT + "?v=1", X_Trace="a"), chat_stream("x")
    events = decode(
        (OUT, request[:30]),
        (OUT, request[30:]),
        (IN, chunked(end=False)),
        (IN, chunk(body)),
        (IN, chunk(b"")),
    )
    sent, started, received, ended = events
    assert (sent.method, sent.path, sent.authority, sent.protocol) == ("POST", CHAT + "?v=1", "h", "http/1.1")
    assert ("x-trace", "a") in sent.headers
    assert (sent.start_ns, sent.end_ns, sent.body_size, sent.complete) == (0, 1, len(prompt()), True)
    assert (started.api, started.model, started.body["model"]) == ("openai-chat", "m", "m")
    assert (received.status, received.start_ns, received.end_ns) == (200, 2, 4)
    assert (received.body_size, received.body_sha256) == (len(body), sha256(body))
    assert (ended.first_chunk_ns, ended.response_model, ended.response_id) == (3, "m-1", "c1")


def test_a_call_is_reported_as_soon_as_its_request_is_whole():
    assert len(decode((OUT, post()), close=False).started) == 1


def test_a_download_and_other_json_apis_are_not_calls():
    events = decode(
        (OUT, get("/model.bin")),
        (IN, response(bytes(range(256)))),
        (OUT, post("/channels/1/messages", {"content": "hello"})),
        (IN, response({"id": 1})),
        (OUT, post("/forms/1/responses", b"a=1")),
        (IN, response({"id": 2})),
        (OUT, post(MESSAGES + "/count_tokens")),
        (IN, response({"input_tokens": 3})),
        (OUT, get(CHAT)),
        (IN, response({"data": []})),
        (OUT, post()),
        (IN, response(completion("A"))),
    )
    assert len(events.requests) == len(events.responses) == 6
    assert events.responses[0].body_sha256 == sha256(bytes(range(256)))
    assert events.call.exchange == 6


def test_responses_that_have_no_body():
    events = decode(
        (OUT, get("/a", "HEAD") + get("/b") + get("/c") + post()),
        (IN, head("HTTP/1.1 404 Not Found", Content_Length=50)),
        (IN, head("HTTP/1.1 204 No Content")),
        (IN, head("HTTP/1.1 304 Not Modified", Transfer_Encoding="chunked")),
        (IN, response(completion("A"))),
    )
    assert [(each.status, each.complete) for each in events.responses] == [
        (status, True) for status in (404, 204, 304, 200)
    ]
    assert events.outcomes == [("success", "A")]


def test_interim_responses_are_passed_over():
    request = post(Expect="100-continue")
    events = decode(
        (OUT, request.removesuffix(prompt())),
        (IN, head("HTTP/1.1 100 Continue")),
        (OUT, prompt()),
        (IN, head("HTTP/1.1 103 Early Hints", Link="</a>") + response(completion("A"))),
    )
    assert [each.status for each in events.responses] == [200]
    assert events.outcomes == [("success", "A")]


def test_a_body_that_runs_until_the_close():
    events = decode((OUT, post()), (IN, head("HTTP/1.0 200 OK") + chat_stream("a", "b")))
    assert (events.responses[0].complete, events.responses[0].protocol) == (True, "http/1.0")
    assert events.outcomes == [("success", "ab")]


def test_a_chunked_request_with_extensions_and_trailers():
    start = head(f"POST {CHAT} HTTP/1.1", Transfer_Encoding="Chunked", Content_Length=3)
    body = b"A;note=1\r\n" + prompt()[:10] + b"\r\n" + chunk(prompt()[10:]) + b"0\r\nDigest: x\r\n\r\n"
    events = decode((OUT, start + body + b"\r\n" + get("/next")))
    assert events.started[0].request_sha256 == sha256(prompt())
    assert [each.path for each in events.requests] == [CHAT, "/next"]


def test_bare_line_feeds_folded_headers_and_no_reason_phrase():
    events = decode((OUT, b"GET / HTTP/1.1\nA: 1\n 2\n\n"), (IN, b"HTTP/1.1 200\ncontent-length:0\n\n"))
    assert events.requests[0].headers == (("a", "1 2"),)
    assert events.responses[0].status == 200


def test_a_compressed_transfer_coding():
    reply = head("HTTP/1.1 200 OK", Transfer_Encoding="gzip, chunked") + chunk(gzip.compress(completion("A")))
    assert decode((OUT, post()), (IN, reply + chunk(b""))).outcomes == [("success", "A")]


@pytest.mark.parametrize("unread", [0, 2, 3, 4])
def test_a_client_may_stop_reading_at_the_terminal_event(unread):
    reply = chunked(chat_stream("a"), end=False)
    events = decode((OUT, post()), (IN, reply[: len(reply) - unread]))
    assert not events.responses[0].complete
    assert events.outcomes == [("success", "a")]
    assert not events.diagnostics


def test_a_request_that_gets_no_response():
    call = decode((OUT, post())).call
    assert (call.outcome, call.http_status, call.response_sha256) == ("incomplete", None, None)


def test_a_refusal_before_the_request_has_ended():
    events = decode((OUT, post()[:-5]), (IN, response(status=413)))
    assert not events.requests[0].complete
    assert (events.call.outcome, events.call.reason) == ("error", "HTTP 413")


def test_a_response_captured_ahead_of_its_request():
    first = [(OUT, get("/")), (IN, response())]
    for earlier in ([], first):
        events = decode(*earlier, (IN, response(completion("A"))), (OUT, post()))
        assert events.outcomes == [("success", "A")]
        assert not events.diagnostics


@pytest.mark.parametrize(("status", "diagnostics"), [(200, 1), (408, 0)])
def test_a_response_to_nothing(status, diagnostics):
    events = decode((OUT, get("/")), (IN, response() + response(status=status)))
    assert (len(events.responses), len(events.diagnostics)) == (1, diagnostics)


def test_a_request_to_a_proxy():
    (request,) = decode((OUT, post("http://user:secret@example.test:81" + CHAT))).requests
    assert (request.authority, request.path) == ("example.test:81", CHAT)


CONNECT = [(OUT, get("example.test:443", "CONNECT")), (IN, head("HTTP/1.1 200 Connection established"))]


def test_http_inside_a_tunnel():
    for inner in (
        [(OUT, post()), (IN, chunked(chat_stream("a")))],
        [*H2_OPENING, (OUT, Peer().post(1)), (IN, Peer().respond(1, chat_stream("a")))],
    ):
        eager = [CONNECT[0], inner[0], CONNECT[1], *inner[1:]]
        for script in (CONNECT + inner, eager):
            events = decode(*script)
            assert [(each.exchange, each.method) for each in events.requests] == [(1, "CONNECT"), (2, "POST")]
            assert events.outcomes == [("success", "a")]


def test_ciphertext_inside_a_tunnel_is_ignored():
    events = decode(*CONNECT, (OUT, b"\x16\x03\x01" + bytes(range(200))), (IN, b"\x16\x03\x03" + bytes(90)))
    request, reply = events
    assert (request.authority, reply.status, reply.complete) == ("example.test:443", 200, True)


def test_http_goes_on_after_a_refused_tunnel_or_upgrade():
    events = decode(
        CONNECT[0],
        (IN, response(b"who?", 407)),
        WS_OPENING[0],
        (IN, response(status=426)),
        (OUT, post()),
        (IN, response(completion("A"))),
    )
    assert [each.status for each in events.responses] == [407, 426, 200]
    assert events.outcomes == [("success", "A")]


@pytest.mark.parametrize(
    "script",
    [
        [(OUT, b"\x16\x03\x01\x02\x00" + bytes(range(256)))],
        [(IN, b"220 mail ready\r\n"), (OUT, b"EHLO example.test\r\n"), (IN, b"250 ok\r\n")],
        [(OUT, b"SSH-2.0-OpenSSH_9.2\r\n"), (OUT, Gap(5))],
        [(OUT, b"GET key\r\n"), (IN, b"$1\r\na\r\n")],
        [(IN, post()), (OUT, response(completion("the traced process is the server")))],
    ],
)
def test_other_protocols_are_ignored_quietly(script):
    assert decode(*script) == []


@pytest.mark.parametrize(
    "broken",
    [
        chunked(sse(delta("a")), end=False) + b"zz\r\n",
        chunked(end=False) + b"1\r\nabc\r\n",
        head("HTTP/1.1 200 OK", Content_Length="-1"),
        head("HTTP/1.1 200 OK", Content_Length="1, 2"),
        b"nonsense\r\n",
    ],
)
def test_broken_framing_is_flagged_and_the_next_call_is_read(broken):
    events = decode((OUT, post()), (IN, broken), (OUT, post()), (IN, response(completion("B"))))
    assert [call.outcome for call in events.ended] == ["incomplete", "success"]
    assert len(events.diagnostics) == 1
