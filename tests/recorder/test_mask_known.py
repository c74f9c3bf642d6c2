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
from tracerig.recorder.masking import Secrets, mask_arguments, secrets_of
from tracerig.recorder.masking.known import KnownValues, Value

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
    secrets = secrets_of({b"API_KEY": b"postgres"})
    secrets.in_header(b"authorization", b"Bearer ollama")
    assert secrets.known.mask(b"ollama and postgres") == b"ollama and postgres"


def test_a_key_in_use_outlasts_any_number_of_fresh_tokens():
    known = KnownValues([Value(b"from-the-environment")])
    for number in range(1000):
        known.learn(b"%032d" % number)
        if number % 10 == 0:
            known.learn(KEY)
    assert known.mask(KEY + b"from-the-environment") == STARS + b"*" * 20
    assert len(known.values) < 100


def test_a_key_may_begin_with_a_slash_but_a_files_name_is_no_key(tmp_path):
    text = b"/%s %s" % (KEY, bytes(tmp_path))
    secrets = secrets_of({b"AWS_SECRET_ACCESS_KEY": b"/" + KEY, b"TLS_KEY": bytes(tmp_path)})
    assert secrets.known.mask(text) == b"*%s %s" % (STARS, bytes(tmp_path))


PEM = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n@\n-----END PRIVATE KEY-----\n"


@pytest.mark.parametrize(
    ("name", "value", "stays"),
    [
        ("AWS_BEARER_TOKEN_BEDROCK", "@", "AWS_BEARER_TOKEN_BEDROCK="),
        ("OPENAI_API_KEY_2", "@", "OPENAI_API_KEY_2="),
        ("OPENAI_KEY", "@", "OPENAI_KEY="),
        ("API_KEYS", "@,other", "API_KEYS="),
        ("DB_PASSWORD", 'a"b\\<@', "DB_PASSWORD="),
        ("GOOGLE_CREDENTIALS", json.dumps({"private_key": PEM}), "GOOGLE_CREDENTIALS="),
        ("SERVICE_ACCOUNT", json.dumps({"project": "demo", "client_secret": "@"}), "demo"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: platform\nX-Gateway: @", "X-Team: platform"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=platform,authorization=Basic @", "x-team=platform"),
        ("DATABASE_URL", "postgres://app:@@db.test/orders", "postgres://app:"),
        ("https_proxy", "me:@@proxy.test:3128", "@proxy.test:3128"),
        ("STORAGE", "Account=demo;AccountKey=@;Suffix=core", ";Suffix=core"),
        ("HOOK", "https://hooks.test/in?token=@&team=platform", "team=platform"),
    ],
)
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_the_output_of_env_gives_no_credential_away(name, value, stays, depth):
    value = value.replace("@@", "\0").replace("@", KEY.decode()).replace("\0", f"{KEY.decode()}@")
    text = f"{name}={value}\n"
    for _ in range(depth):
        text = json.dumps(text)
    masked = secrets_of({name.encode(): value.encode()}).known.mask(text.encode())
    assert KEY[:8] not in masked
    assert stays.encode() in masked
    assert len(masked) == len(text)


def test_a_short_credential_is_masked_where_the_environment_has_it():
    secrets = secrets_of({b"PGPASSWORD": b"hunter2", b"DATABASE_URL": b"postgres://postgres:postgres@db/app"})
    text = b"PGPASSWORD=hunter2 postgres://postgres:postgres@db/app; hunter2 likes postgres"
    assert (
        secrets.known.mask(text)
        == b"PGPASSWORD=******* postgres://postgres:********@db/app; hunter2 likes postgres"
    )


@pytest.mark.parametrize(
    "line",
    [
        "SORT_KEY=customer_account_id",
        "PARTITION_KEY=customerAccountId",
        "CACHE_KEY=linux-x86-node-20-build",
        "TOKEN_BUCKET_STRATEGY=sliding_window_counter",
        "OAUTH_TOKEN_URL=https://login.test/oauth2/v2.0/token",
        "GOOGLE_APPLICATION_CREDENTIALS=/no/such/service-account.json",
        "MAX_THINKING_TOKENS=31999",
        "GIT_AUTHOR_EMAIL=someone@example.test",
        "REMOTE=git@git.test:team/repository.git",
        "COMMIT=9f2b7c1d4e5a6b7c8d9e0f1a2b3c4d5e6f7a8b9c",
    ],
)
def test_a_harmless_variable_is_no_credential(line):
    name, _, value = line.encode().partition(b"=")
    secrets = secrets_of({name: value})
    assert secrets.known.mask(line.encode()) == line.encode()
    assert mask_arguments([b"env", line.encode(), value], secrets) == ("env", line, value.decode())
