"""Event streams and their outcomes, shown with Chat Completions."""

import pytest

from tests.decode.helpers import (
    CHAT,
    IN,
    OUT,
    call_to,
    chat_stream,
    chunked,
    completion,
    decode,
    delta,
    post,
    response,
    split,
    sse,
)

TWO_DELTAS = sse(delta("a"), delta("b"))


def test_characters_split_at_every_byte():
    body = chat_stream("안녕🦀")
    assert decode((OUT, post()), (IN, chunked(*split(body, 1)))).outcomes == [("success", "안녕🦀")]


def test_only_cr_and_lf_end_a_line():
    text = "a\u0085b\u2028c\u2029d"
    assert text.encode() in chat_stream(text)
    assert call_to(CHAT, chat_stream(text)).reply.text == text


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_comments_line_ends_and_data_with_no_space(end):
    lines = [
        b"\xef\xbb\xbf: ping",
        b"",
        b"id: 1",
        b'data:{"choices": [{"delta":',
        b'data:{"content": "x"}}]}',
        b"",
    ]
    body = b"".join(line + end for line in [*lines, b"retry: 5", b"", b"data: [DONE]", b""])
    call = call_to(CHAT, body)
    assert (call.outcome, call.reply.text) == ("success", "x")


def test_a_cut_after_two_deltas():
    events = decode((OUT, post()), (IN, chunked(TWO_DELTAS + b'data: {"choi', end=False)))
    assert events.outcomes == [("incomplete", "ab")]
    assert events.call.reason == "the connection closed before the reply's terminal event"
    assert not events.diagnostics


@pytest.mark.parametrize(
    ("ending", "outcome", "reason"),
    [
        (sse({"error": {"message": "overloaded"}}), "error", "overloaded"),
        (sse({"error": "overloaded"}, b"[DONE]"), "error", "overloaded"),
        (b"event: error\ndata: overloaded\n\n", "error", "overloaded"),
        (sse(delta(finish="stop")), "success", ""),
        (sse(delta(finish="length"), delta(""), b"[DONE]"), "success", ""),
        (sse(b"[DONE]"), "success", ""),
        (b"", "incomplete", "the response ended before the reply's terminal event"),
    ],
)
def test_endings_after_two_deltas(ending, outcome, reason):
    call = call_to(CHAT, TWO_DELTAS + ending)
    assert (call.outcome, call.reason, call.reply.text) == (outcome, reason, "ab")


def test_a_broken_event_is_flagged():
    events = decode((OUT, post()), (IN, chunked(TWO_DELTAS + sse(b'{"choices": [') + chat_stream("c"))))
    assert events.outcomes == [("incomplete", "ab")]
    assert "JSON is not valid" in events.diagnostics[0].message


@pytest.mark.parametrize(
    ("body", "outcome"),
    [(b"<html>Sign in</html>", "error"), (b'{"ok": true}', "error"), (completion("a")[:-3], "incomplete")],
)
def test_a_200_that_is_no_reply(body, outcome):
    assert call_to(CHAT, body).outcome == outcome


def test_half_a_surrogate_pair_becomes_text_that_can_be_stored():
    request = b'{"model": "m", "messages": [{"role": "user", "content": "\\ud83e\\udd80 \\ud83e"}]}'
    events = decode((OUT, post(body=request)), (IN, response(completion("A"))))
    assert events.started[0].messages[0].text == "🦀 \ufffd"
    assert events.call.outcome == "success"
