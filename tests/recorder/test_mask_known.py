"""A credential that is known by its value is masked in bodies too."""

import gzip
import hashlib
import json

import pytest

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
from tracerig.recorder import open_trace
from tracerig.recorder.capture import events
from tracerig.recorder.masking import Secrets
from tracerig.recorder.masking.known import KnownValues

STARS = b"*" * len(KEY)
REFUSAL = json.dumps({"error": {"message": f"Incorrect API key: {KEY.decode()}."}}).encode()


def rows(trace, direction):
    return [row.data for row in trace.rows() if row.direction == direction]


def pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


@pytest.mark.parametrize("size", [1, 7, 23, 1 << 20])
def test_a_key_in_a_prompt_and_in_a_refusal(path, size):
    body = chat_body(f"OPENAI_API_KEY={KEY.decode()} Zq7 {KEY.decode()}")
    sent, received = request(body), response(REFUSAL, b"401 Unauthorized", b"application/json")
    with ScriptedEngine(path) as engine:
        stream = engine.open()
        for piece in pieces(sent, size):
            engine.write(stream, piece)
        for piece in pieces(received, size):
            engine.read(stream, piece)
    assert KEY not in stored(path)
    with open_trace(path) as trace:
        assert b"".join(rows(trace, "outbound")) == sent.replace(KEY, STARS)
        assert b"".join(rows(trace, "inbound")) == received.replace(KEY, STARS)
        (call,) = trace.calls()
        assert trace.request(call).body == json.loads(body.replace(KEY, STARS))
        assert trace.health == "clean"
    assert call.reason == f"HTTP 401: Incorrect API key: {STARS.decode()}."
    assert call.request_sha256 == hashlib.sha256(body).hexdigest()
    assert call.response_sha256 == hashlib.sha256(REFUSAL).hexdigest()


def test_what_is_decoded_from_a_compressed_reply_is_masked(path):
    body = gzip.compress(chat_events(KEY.decode() * 9, tool=f"echo {KEY.decode()}"))
    with ScriptedEngine(path) as engine:
        stream = engine.open()
        engine.write(stream, request())
        engine.read(stream, response(body, kind=b"text/event-stream\r\nContent-Encoding: gzip"))
    assert KEY not in stored(path)
    with open_trace(path) as trace:
        (call,) = trace.calls()
    assert call.text == STARS.decode() * 9
    assert json.loads(call.tool_calls[0].arguments) == {"command": f"echo {STARS.decode()}"}


def test_a_key_that_was_sent_is_known_to_other_processes_and_protocols(path):
    with ScriptedEngine(path) as engine:
        engine.call()
        engine.spawn(101, ROOT, b"echo", KEY)
        engine.write(engine.open(101), b"\x01\x02 login " + KEY, 101)
    assert KEY not in stored(path)


def test_a_row_that_only_began_like_a_key_is_kept_in_its_place(path):
    with ScriptedEngine(path) as engine:
        engine.call()
        stream = engine.open()
        engine.write(stream, b"\x01 Zq7")
        engine.emit(events.Lost, ROOT, stream, "outbound", 5)
        engine.read(other := engine.open(), b"\x02 Zq7")
        engine.read(other, b"vK2")
    with open_trace(path) as trace:
        kept = [(row.data, row.lost) for row in trace.rows() if row.stream > 1]
    assert kept == [(b"\x01 Zq7", 0), (b"", 5), (b"\x02 Zq7", 0), (b"vK2", 0)]


@pytest.mark.parametrize(
    ("name", "value", "learnt"),
    [
        (b"authorization", b" Bearer %s " % KEY, True),
        (b"x-goog-api-key", KEY, True),
        (b":path", b"/v1?key=%s&alt=sse" % KEY, True),
        (b"authorization", b"%s Credential=a, Signature=b" % KEY, False),
        (b"x-page-token", KEY, False),
        (None, KEY, False),
    ],
)
def test_only_api_keys_are_learnt(name, value, learnt):
    secrets = Secrets({})
    secrets.in_header(name, value)
    assert secrets.known.mask(KEY) == (STARS if learnt else KEY)


def test_a_short_key_could_be_any_word():
    secrets = Secrets({b"API_KEY": b"postgres"})
    secrets.in_header(b"authorization", b"Bearer ollama")
    assert secrets.known.mask(b"ollama and postgres") == b"ollama and postgres"


def test_a_key_in_use_outlasts_any_number_of_fresh_tokens():
    known = KnownValues([b"from-the-environment"])
    for number in range(1000):
        known.learn(b"%032d" % number)
        if number % 10 == 0:
            known.learn(KEY)
    assert known.mask(KEY + b"from-the-environment") == STARS + b"*" * 20
    assert len(known.values) < 100


def test_a_key_may_begin_with_a_slash_but_a_files_name_is_no_key(tmp_path):
    text = b"/%s %s" % (KEY, bytes(tmp_path))
    secrets = Secrets({b"AWS_SECRET_ACCESS_KEY": b"/" + KEY, b"TLS_KEY": bytes(tmp_path)})
    assert secrets.known.mask(text) == b"*%s %s" % (STARS, bytes(tmp_path))
