"""Forward mode, with a second local provider as the upstream."""

import sys

import httpx
import msgspec
import pytest

from tests.provider.helpers import (
    APIS,
    CHAT,
    KEY,
    all_that_was_kept,
    call_of,
    chat,
    chat_text,
    client,
    only,
    request_bytes,
)
from tracerig.errors import MissingPrerequisite, TracerigError
from tracerig.model.ledger import fingerprint
from tracerig.process import Network, complete
from tracerig.provider import Upstream

REAL_KEY = "sk-real/0b7d41c9e2f6a835"


@pytest.fixture
def forward(start, monkeypatch):
    """Starts a provider that forwards to another."""

    def forward(upstream, network=None, script=None, **fields):
        monkeypatch.setenv("UPSTREAM_KEY", REAL_KEY)
        monkeypatch.setenv("SSL_CERT_FILE", str(upstream.ca_file))
        fields = {"base_url": upstream.tls_base_url, "api_key_env": "UPSTREAM_KEY"} | fields
        return start(network=network, upstream=Upstream(**fields), **(script or {}))

    return forward


def test_the_sdks_find_in_each_relayed_reply_what_the_upstream_meant(start, forward):
    plain = [call_of(api, stream=s, tools=t) for api in APIS for s in (True, False) for t in (True, False)]
    plain.append(("/v1beta/models/m:streamGenerateContent", call_of("gemini")[1]))
    kinds = ("status", "error-event", "cut")
    broken = [(kind, call_of(api, tools=tools)) for kind in kinds for api in APIS for tools in (True, False)]
    faults = [
        {"kind": kind, "call": n, "after_deltas": 4} for n, (kind, _) in enumerate(broken, len(plain) + 1)
    ]
    upstream = start(commands=["echo hello"], reasoning_deltas=2, encoding="br", faults=faults)
    relay = forward(upstream)
    with client(relay, tls=True) as http:
        for kind, (path, body) in [(None, each) for each in plain] + broken:
            if kind == "cut":
                with pytest.raises(httpx.RemoteProtocolError):
                    http.post(path, json=body)
            else:
                assert http.post(path, json=body).status_code == (500 if kind == "status" else 200)
    relayed, meant = relay.ledger(), upstream.ledger()
    assert len(meant.calls) == len(plain) + len(broken)
    for ours, theirs in zip(relayed.calls, meant.calls, strict=True):
        # Each has its own clock and its own connections.
        assert msgspec.structs.replace(ours, times=theirs.times, required=theirs.required) == theirs
        assert ours.times.asked < theirs.times.asked < theirs.times.reply_began < ours.times.reply_began
        assert theirs.times.reply_ended < ours.times.reply_ended
    assert {each.client for each in relayed.connections} == {fingerprint(KEY)}
    assert {each.client for each in meant.connections} == {fingerprint(REAL_KEY)}
    assert [each.error for each in relayed.connections if each.error] == []


def test_events_are_relayed_as_they_arrive_and_a_silent_upstream_is_given_up(start, forward):
    upstream = start(text="abcdefgh", faults=[{"kind": "stall"}])
    relay, read = forward(upstream, timeout_seconds=3), []
    with client(relay) as http, http.stream("POST", CHAT, json=chat()) as response:
        with pytest.raises(httpx.RemoteProtocolError):
            read.extend(response.iter_bytes())
        assert chat_text(b"".join(read)) == "ab"
    call = only(relay.ledger().calls)
    assert (call.outcome, call.reply.text) == ("incomplete", "ab")


def test_the_real_key_never_comes_back_even_when_it_is_echoed(start, forward):
    echoed = {"message": f"Bad key {REAL_KEY}", "headers": {"x-seen": f"Bearer {REAL_KEY}"}}
    faults = [{"kind": "status", "status": 401, "call": 1} | echoed, {"kind": "error-event"} | echoed]
    relay = forward(start(faults=faults, write_bytes=5, encoding="gzip"))
    with client(relay) as http:
        refused, failed = http.post(CHAT, json=chat()), http.post(CHAT, json=chat())
    assert (refused.status_code, refused.headers["x-seen"]) == (401, "Bearer ***")
    assert refused.json()["error"]["message"] == "Bad key ***"
    assert b'"Bad key ***"' in failed.content
    assert REAL_KEY.encode() not in all_that_was_kept(relay)


@pytest.mark.parametrize(
    ("base", "target"),
    [
        ("", "/v1/chat/completions"),
        ("/openai", "/openai/v1/chat/completions"),
        ("/api/v1", "/api/v1/chat/completions"),
        ("/v1beta/openai/", "/v1beta/openai/chat/completions"),
        ("/api/paas/v4", "/api/paas/v4/chat/completions"),
        ("/inference/chat/completions", "/inference/chat/completions"),
        ("/chat/completions", "/chat/completions"),
    ],
)
def test_a_base_url_is_taken_as_its_vendor_publishes_it(start, forward, base, target):
    upstream = start()
    with client(forward(upstream, base_url=upstream.tls_base_url + base)) as http:
        http.post(CHAT, json=chat()).raise_for_status()
    assert [each.path for wire in upstream.ledger().connections for each in wire.exchanges] == [target]


def test_a_local_server_needs_no_tls_and_gets_no_key(start, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", REAL_KEY)
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    upstream = start(reasoning_deltas=2, commands=["ls"])
    relay = start(upstream=Upstream(base_url=upstream.base_url))
    asked = call_of("openai-chat", tools=True)[1]
    embed = {"model": "m", "input": ["a", "b"]}
    calls = [("/api/chat", asked), ("/api/chat", asked | {"stream": False}), (CHAT, asked)]
    with client(relay, trust_env=False) as http:
        for path, body in *calls, ("/api/embed", embed), ("/v1/embeddings", embed):
            http.post(path, json=body).raise_for_status()
        assert http.post("/model/m/converse", json={"messages": []}).status_code == 501
    relayed, meant = relay.ledger(), upstream.ledger()
    assert len(meant.calls) == 5
    for ours, theirs in zip(relayed.calls, meant.calls, strict=True):
        assert msgspec.structs.replace(ours, times=theirs.times, required=theirs.required) == theirs
    assert not any(each.client for each in meant.connections)


def test_where_the_key_and_the_path_go(start, forward):
    upstream = start(send_done=True)
    relay = forward(upstream, base_url=f"{upstream.tls_base_url}/v1/")
    with client(relay, headers={}) as http:
        http.get("/models", headers={"x-api-key": KEY, "cookie": "a=b"}).raise_for_status()
        http.get(f"/v1/models?key={KEY}&page=2").raise_for_status()
        assert http.get("/v1/files").status_code == 404
        assert http.post(CHAT, json=chat(), headers={"origin": "https://page.invalid"}).status_code == 403
        http.post(CHAT, json=chat()).raise_for_status()
    with client(forward(upstream, auth_header_name="api-key", auth_scheme="Token")) as http:
        http.get("/models").raise_for_status()
    inbound = only(relay.ledger().connections).inbound
    assert inbound.data[inbound.required :] == b"\r\ne\r\ndata: [DONE]\n\n\r\n0\r\n\r\n"
    ledger = upstream.ledger()
    assert [each.path for each in ledger.exchanges] == ["/v1/models", "/v1/models?page=2", CHAT, "/models"]
    lines = b"".join(each.outbound.data for each in ledger.connections).lower().split(b"\r\n")
    assert [line for line in lines if line.endswith(b"***")] == [
        name + b": ***" for name in (b"x-api-key", b"x-goog-api-key", b"authorization", b"api-key")
    ]
    assert {each.client for each in ledger.connections} == {fingerprint(REAL_KEY)}


def test_the_shells_proxy_is_used(start, forward, monkeypatch):
    upstream = start()
    monkeypatch.setenv("https_proxy", upstream.base_url)
    with client(forward(upstream, base_url="https://localhost:1"), trust_env=False) as http:
        http.get("/models").raise_for_status()
    assert only(upstream.ledger().connections).tunnel.request.startswith(b"CONNECT localhost:1 ")


def test_an_untrusted_upstream_gets_no_key(start, forward):
    upstream = start()
    relay = forward(start(), base_url=upstream.tls_base_url)
    with client(relay) as http:
        response = http.post(CHAT, json=chat())
    assert response.status_code == 502
    assert "CERTIFICATE_VERIFY_FAILED" in response.json()["error"]["message"]
    assert (only(relay.ledger().calls).outcome, upstream.ledger().exchanges) == ("error", [])


def test_a_client_with_no_network_reaches_the_upstream_through_it(start, forward):
    code = (
        "import os, socket, sys; sock = socket.create_connection(('127.0.0.1', int(sys.argv[1])));"
        "sock.sendall(sys.argv[2].encode()); print(os.getpid(), b'200 OK' in sock.makefile('rb').read())"
    )
    with Network() as network:
        relay = forward(start(), network)
        request = request_bytes(chat(), more="Connection: close\r\n").decode()
        done = complete([sys.executable, "-c", code, str(relay.port), request], timeout=60, network=network)
        assert done.stdout == b"%d True\n" % only(only(relay.ledger().connections).owners).pid


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"base_url": "http://llm.invalid"}, "must be https://"),
        ({"api_key_env": REAL_KEY}, "Give the name, not the key"),
        ({"auth_scheme": "two words"}, "one word"),
        ({"script": {"faults": [{"kind": "cut"}]}}, "injects no faults"),
    ],
)
def test_bad_settings_are_refused_before_any_call(start, forward, fields, complaint):
    with pytest.raises(TracerigError, match=complaint) as raised:
        forward(start(), **fields)
    assert REAL_KEY not in str(raised.value)


def test_a_missing_key_is_a_missing_prerequisite(start):
    with pytest.raises(MissingPrerequisite, match="UNSET_KEY, which is not set"):
        start(upstream=Upstream(base_url="https://127.0.0.1:1", api_key_env="UNSET_KEY"))
