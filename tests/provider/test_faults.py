"""Faults, gates and clients that leave."""

import contextlib
import hashlib
import os
import signal
import socket

import httpx
import psutil
import pytest

from tests.provider.helpers import CHAT, chat, chat_text, client, connect, only, reads_until, request_bytes
from tracerig.model.ledger import fingerprint
from tracerig.model.llm import Reply

LAST_CHUNK = b"\r\n0\r\n\r\n"


def settle(provider):
    """Returns once the provider has dealt with all that was sent to it before."""
    with client(provider) as http:
        for _ in range(3):
            http.get("/v1/models")


def has_reply(sock):
    sock.setblocking(False)
    try:
        return bool(sock.recv(1, socket.MSG_PEEK))
    except BlockingIOError:
        return False
    finally:
        sock.settimeout(60)


def test_a_fault_counts_each_clients_own_calls(start):
    provider = start(faults=[{"kind": "status", "status": 503, "call": 2}])
    with client(provider, headers={}) as http:
        statuses = [http.post(CHAT, json=chat(), headers={"x-api-key": key}).status_code for key in "abbaab"]
    assert statuses == [200, 200, 503, 503, 200, 200]
    assert [call.index for call in provider.ledger().calls] == list(range(6))


@pytest.mark.parametrize("http2", [False, True])
def test_a_cut_delivers_all_that_the_ledger_requires(start, http2):
    provider = start(text="abcdefgh", faults=[{"kind": "cut"}])
    for stream in (True, False):
        read = []
        with (
            client(provider, tls=True, http2=http2) as http,
            http.stream("POST", CHAT, json=chat(stream=stream)) as reply,
        ):
            with pytest.raises(httpx.RemoteProtocolError):
                read.extend(reply.iter_bytes())
            assert chat_text(b"".join(read)) == ("ab" if stream else "")
    ledger = provider.ledger()
    assert [(call.outcome, call.reply) for call in ledger.calls] == [
        ("incomplete", Reply(text="ab")),
        ("incomplete", Reply()),
    ]
    assert ledger.calls[1].response_sha256 == hashlib.sha256(b"".join(read)).hexdigest()
    assert all(each.inbound.required == len(each.inbound.data) for each in ledger.connections)


@pytest.mark.parametrize(("text", "after", "sent"), [("abc", 0, ""), ("abc", 99, "abc"), ("", 2, "")])
def test_a_fault_always_comes_before_the_end(start, text, after, sent):
    provider = start(text=text, faults=[{"kind": "error-event", "after_deltas": after}])
    with client(provider) as http:
        body = http.post(CHAT, json=chat()).content
        assert http.post(CHAT, json=chat(stream=False)).status_code == 500
    assert (chat_text(body), b'"stop"' in body, b"server_error" in body) == (sent, False, True)
    assert [(call.outcome, call.reply.text) for call in provider.ledger().calls] == [
        ("error", sent),
        ("error", ""),
    ]


def test_a_stalled_call_is_announced_and_survives_the_providers_end(start):
    provider = start(text="abcdefgh", faults=[{"kind": "stall", "after_deltas": 3}])
    assert not provider.wait_for_stall(0)
    with connect(provider) as sock:
        sock.sendall(request_bytes(chat()))
        assert provider.wait_for_stall(60)
        ledger = provider.ledger()
        assert b"".join(reads_until(sock, None)) == only(ledger.connections).inbound.data
    assert [(call.outcome, call.reply.text) for call in ledger.calls] == [("incomplete", "abc")]


def test_a_client_that_leaves_mid_stream_makes_an_incomplete_call(start):
    provider = start(deltas=1000, delay_seconds=0.05)
    with connect(provider) as sock:
        sock.sendall(request_bytes(chat()))
        sock.recv(1)
    ledger = provider.ledger()
    assert (only(ledger.calls).outcome, only(ledger.connections).inbound.required) == ("incomplete", 0)


def test_a_success_is_required_up_to_its_finish_reason_though_the_client_leaves_there(start):
    provider = start(deltas=1, send_done=True, delay_seconds=0.5)
    with connect(provider) as sock:
        sock.sendall(request_bytes(chat()))
        read = b""
        while b'"stop"' not in read:
            read += sock.recv(1 << 16)
    ledger = provider.ledger()
    assert only(ledger.calls).outcome == "success"
    assert only(ledger.connections).inbound.required > read.index(b'"stop"')


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("listening", [True, False])
def test_a_reply_to_a_client_that_had_already_closed_is_not_in_the_ledger(start, stream, listening):
    provider = start()
    os.kill(provider.pid, signal.SIGSTOP)
    while psutil.Process(provider.pid).status() != psutil.STATUS_STOPPED:
        os.sched_yield()
    with connect(provider) as sock:
        sock.sendall(request_bytes(chat(stream=stream)))
        sock.shutdown(socket.SHUT_WR) if listening else sock.close()
        os.kill(provider.pid, signal.SIGCONT)
        read = b"".join(reads_until(sock, None)) if listening else b""
    settle(provider)
    connection = provider.ledger().connections[0]
    exchange = only(connection.exchanges)
    assert connection.inbound.data == read
    assert (exchange.status, only(exchange.calls).outcome) == (
        (200, "success") if listening else (None, "incomplete")
    )


def test_replies_wait_for_enough_clients_that_are_still_there(start):
    provider = start(gather_clients=2)
    with contextlib.ExitStack() as stack:

        def call(key):
            sock = stack.enter_context(connect(provider))
            sock.sendall(request_bytes(chat(), key=key))
            settle(provider)
            return sock

        call("gone").close()
        settle(provider)
        held = [call("a"), call("a")]
        assert not any(map(has_reply, held))
        for sock in (*held, call("b")):
            assert reads_until(sock, LAST_CHUNK)
        assert reads_until(call("later"), LAST_CHUNK)
    connections = [each for each in provider.ledger().connections if each.exchanges[0].calls]
    assert [(each.client, each.exchanges[0].status) for each in connections] == [
        (fingerprint(key), None if key == "gone" else 200) for key in ("gone", "a", "a", "b", "later")
    ]


def test_300_connections_at_once(start):
    provider = start(gather_calls=300)
    with contextlib.ExitStack() as stack:
        socks = [stack.enter_context(connect(provider)) for _ in range(300)]
        for number, sock in enumerate(socks):
            sock.sendall(request_bytes(chat(str(number))))
        read = [b"".join(reads_until(sock, LAST_CHUNK)) for sock in socks]
    ledger = provider.ledger()
    assert [each.inbound.data for each in ledger.connections] == read
    assert max(call.concurrent for call in ledger.calls) == 300
    assert all(each.owners for each in ledger.connections)
