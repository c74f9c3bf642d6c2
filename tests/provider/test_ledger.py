"""When and where each call took place, by the ledger and by the client's own clock and socket."""

import json
import time

import httpx
import pytest

from tests.provider.helpers import (
    APIS,
    CHAT,
    call_of,
    chat,
    client,
    connect,
    only,
    reads_until,
    request_bytes,
)
from tests.provider.test_websocket import create, open_socket
from tracerig.provider import Upstream

HEADERS_FRAME = 1


@pytest.fixture(params=["scripted", "forwarded"])
def serve(request, start, monkeypatch):
    def serve(**settings):
        provider = start(**settings)
        if request.param == "scripted":
            return provider
        monkeypatch.setenv("UPSTREAM_KEY", "sk-real-0b7d41c9e2f6a835")
        monkeypatch.setenv("SSL_CERT_FILE", str(provider.ca_file))
        return start(upstream=Upstream(base_url=provider.tls_base_url, api_key_env="UPSTREAM_KEY"))

    return serve


@pytest.mark.parametrize("http2", [False, True])
def test_times_lie_within_what_the_client_saw(serve, http2):
    provider, seen = serve(delay_seconds=0.01, send_done=True), []
    with client(provider, tls=True, http2=http2) as http:
        for stream in (True, False):
            began = time.time_ns()
            with http.stream("POST", CHAT, json=chat(stream=stream)) as response:
                head = time.time_ns()
                lines = [(time.time_ns(), line) for line in response.iter_lines()]
            seen.append((began, head, only(at for at, line in lines if '"finish_reason":"stop"' in line)))
    connection = only(provider.ledger().connections)
    for exchange, (began, head, finish) in zip(connection.exchanges, seen, strict=True):
        call, times = only(exchange.calls), exchange.times
        assert call.times == times
        assert began < times.asked <= times.reply_began < head
        assert times.reply_ended < finish
        assert (times.reply_began < times.reply_ended) == call.streamed
        assert exchange.authority == f"{provider.host}:{provider.port}"
        assert exchange.reply_start < call.required == exchange.required
        if http2:
            assert connection.inbound.data[exchange.reply_start + 3] == HEADERS_FRAME
        # In HTTP/2 this client ends a request with an empty DATA frame.
        assert connection.outbound.data[: exchange.request_end - 9 * http2].endswith(b'"hi"}]}')
    assert connection.inbound.required == connection.exchanges[-1].required


def test_offsets_are_those_of_the_masked_streams(start):
    provider = start()
    with connect(provider) as sock:
        for _ in range(2):
            sock.sendall(request_bytes(chat()))
            reads_until(sock, b"0\r\n\r\n")
    connection = only(provider.ledger().connections)
    sent, received = connection.outbound.data, connection.inbound.data
    first, second = connection.exchanges
    assert b"***" in sent
    assert (first.request_end, second.request_end) == (sent.rindex(b"POST"), len(sent))
    assert (first.reply_start, second.reply_start) == (0, received.rindex(b"HTTP/1.1 200"))
    assert received[first.required : second.reply_start] == b"\r\n0\r\n\r\n"
    assert first.authority == "x"


def test_each_call_on_a_websocket_has_its_own_times_and_offset(start):
    provider, seen = start(), []
    with open_socket(provider, compression=None) as socket:
        for prompt in ("one", "two"):
            seen.append((time.time_ns(), create(socket, input=prompt)[-1], time.time_ns()))
    connection = only(provider.ledger().connections)
    upgrade, received = only(connection.exchanges), connection.inbound.data
    assert upgrade.times.asked <= upgrade.times.reply_began == upgrade.times.reply_ended < seen[0][0]
    assert (upgrade.reply_start, upgrade.required) == (0, received.index(b"\r\n\r\n") + 4)
    assert upgrade.request_end == connection.outbound.data.index(b"\r\n\r\n") + 4
    for call, (began, last, ended) in zip(upgrade.calls, seen, strict=True):
        assert began < call.times.asked <= call.times.reply_began < call.times.reply_ended < ended
        assert received[: call.required].endswith(last.encode())
        assert (call.response_model, call.response_id) == ("m", json.loads(last)["response"]["id"])


def test_a_call_names_the_response_that_the_client_got(serve):
    provider = serve()
    with client(provider) as http:
        replies = [
            http.post(path, json=body).json() for path, body in (call_of(a, stream=False) for a in APIS)
        ]
    assert [(call.response_model, call.response_id) for call in provider.ledger().calls] == [
        (each.get("model") or each["modelVersion"], each.get("id") or each["responseId"]) for each in replies
    ]


@pytest.mark.parametrize("http2", [False, True])
def test_an_incomplete_call_says_who_stopped_it(start, http2):
    faults = [{"kind": kind, "call": n} for n, kind in enumerate(("status", "cut", "stall"), 1)]
    provider = start(faults=faults, deltas=5000, delay_seconds=0.02)

    def call(then):
        with client(provider, tls=True, http2=http2) as http, http.stream("POST", CHAT, json=chat()) as reply:
            then(reply)

    call(httpx.Response.read)
    with pytest.raises(httpx.TransportError):
        call(httpx.Response.read)
    call(lambda _: provider.wait_for_stall(60))
    call(lambda reply: next(reply.iter_lines()))
    calls = provider.ledger().calls
    assert [call.stopped for call in calls] == [None, "cut", "stall", "client"]
    assert [call.response_model for call in calls] == [None, "m", "m", "m"]
    assert [call.required > 0 for call in calls] == [True, True, True, False]
