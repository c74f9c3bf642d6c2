"""The ledger holds exactly what crossed the socket, and no key."""

import gzip
import hashlib
import json
import socket
import ssl
import time
import zlib

import brotli
import pytest
import zstandard

from tests.provider.helpers import (
    CHAT,
    KEY,
    all_that_was_kept,
    call_of,
    chat,
    chat_text,
    client,
    connect,
    only,
    reads_until,
    request_bytes,
    trust,
)
from tracerig.model.ledger import fingerprint

LAST_CHUNK = b"\r\n0\r\n\r\n"
COMPRESS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
}


def masked(data):
    return data.replace(f"Bearer {KEY}".encode(), b"***")


@pytest.mark.parametrize("alpn", [(), ("http/1.1",)])
def test_streams_and_required_offsets_are_exact(start, alpn):
    provider = start()
    requests, unfinished, received = [request_bytes(chat(n)) for n in "ab"], b"POST /v1/chat/compl", b""
    with connect(provider, *alpn) as sock:
        for request in requests:
            sock.sendall(request)
            received += b"".join(reads_until(sock, LAST_CHUNK))
        sock.sendall(unfinished)
        connection = only(provider.ledger().connections)
    assert (connection.tls, connection.protocol) == (bool(alpn), "http/1.1")
    assert (connection.client, connection.server_port) == (fingerprint(KEY), provider.port)
    assert connection.outbound.data == masked(b"".join(requests)) + unfinished
    assert connection.outbound.data[connection.outbound.required :] == unfinished
    assert connection.inbound.data == received
    assert received[connection.inbound.required :] == LAST_CHUNK
    assert [(each.method, each.path, each.status) for each in connection.exchanges] == [
        ("POST", CHAT, 200)
    ] * 2


def test_each_event_is_a_tls_record_and_the_last_has_the_finish_reason(start):
    provider = start(deltas=5)
    with connect(provider, "http/1.1") as sock:
        sock.sendall(request_bytes(chat()))
        head, *events, end = reads_until(sock, LAST_CHUNK)  # a TLS read returns one record
    assert (head[-4:], end) == (b"\r\n\r\n", b"0\r\n\r\n")
    assert [event.count(b"data: ") for event in events] == [1] * 7
    assert b'"finish_reason":"stop"' in events[-1]


def test_done_is_a_setting(start):
    with client(start(send_done=True)) as http:
        assert http.post(CHAT, json=chat()).content.endswith(b"\n\ndata: [DONE]\n\n")


def test_write_bytes_splits_records(start):
    provider = start(write_bytes=7)
    with connect(provider, "http/1.1") as sock:
        sock.sendall(request_bytes(chat()))
        records = reads_until(sock, LAST_CHUNK)
    assert max(map(len, records)) == 7
    assert only(provider.ledger().connections).inbound.data == b"".join(records)


def test_large_bodies_after_100_continue(start):
    provider = start(reply_bytes=8_000_000)
    body = chat("x" * 2_000_000, stream=False)
    head, _, data = request_bytes(body, more="Expect: 100-continue\r\nConnection: close\r\n").partition(
        b"\r\n\r\n"
    )
    with connect(provider, "http/1.1") as sock:
        sock.sendall(head + b"\r\n\r\n")
        assert sock.recv(99).startswith(b"HTTP/1.1 100 ")
        sock.sendall(data)
        reply = b"".join(reads_until(sock, None)).partition(b"\r\n\r\n")[2]
    call = only(provider.ledger().calls)
    assert (call.body, call.outcome) == (body, "success")
    assert call.request_sha256 == hashlib.sha256(data).hexdigest()
    assert call.response_sha256 == hashlib.sha256(reply).hexdigest()
    assert len(call.reply.text.encode()) >= 8_000_000


def test_pipelined_requests_from_a_client_that_has_shut_its_side(start):
    provider = start()
    with connect(provider) as sock:
        sock.sendall(request_bytes(chat("a")) + request_bytes(chat("b")))
        sock.shutdown(socket.SHUT_WR)
        assert b"".join(reads_until(sock, None)).count(b"HTTP/1.1 200 OK") == 2
    assert [(call.messages[0].text, call.outcome) for call in provider.ledger().calls] == [
        ("a", "success"),
        ("b", "success"),
    ]


@pytest.mark.parametrize("encoding", COMPRESS)
def test_compression_in_both_directions(start, encoding):
    provider = start(encoding=encoding)
    sent, read = [json.dumps(chat(stream=stream)).encode() for stream in (True, False, True)], []
    with client(provider) as http:
        for body, accepted in zip(sent, [encoding, "*", f"identity, {encoding};q=0"], strict=True):
            headers = {"content-encoding": encoding, "accept-encoding": accepted}
            read.append(http.post(CHAT, content=COMPRESS[encoding](body), headers=headers))
    ledger = provider.ledger()
    expected = [encoding, encoding, None]
    assert [response.headers.get("content-encoding") for response in read] == expected
    assert [(each.request_encoding, each.response_encoding) for each in ledger.exchanges] == [
        (encoding, each) for each in expected
    ]
    assert [(call.request_sha256, call.response_sha256) for call in ledger.calls] == [
        (hashlib.sha256(body).hexdigest(), hashlib.sha256(response.content).hexdigest())
        for body, response in zip(sent, read, strict=True)
    ]
    assert only(ledger.connections).inbound.data.count(b'"finish_reason":"stop"') < 3


@pytest.mark.parametrize("encoding", COMPRESS)
def test_a_compressed_event_can_be_read_before_the_stream_ends(start, encoding):
    provider = start(encoding=encoding, text="abcdefgh", faults=[{"kind": "stall", "after_deltas": 1}])
    with client(provider) as http, http.stream("POST", CHAT, json=chat()) as response:
        assert response.headers["content-encoding"] == encoding
        assert next(line for line in response.iter_lines() if '"content":"a"' in line)


def test_tls_inside_a_tunnel_to_any_host(start):
    provider = start()
    opening = (
        b"CONNECT llm.invalid:443 HTTP/1.1\r\nHost: llm.invalid\r\nProxy-Authorization: Basic eDp5\r\n\r\n"
    )
    with connect(provider) as plain:
        plain.sendall(opening)
        answer = b"".join(reads_until(plain, b"\r\n\r\n"))
        with trust(provider).wrap_socket(plain, server_hostname="llm.invalid") as sock:
            sock.sendall(request_bytes(chat()))
            received = b"".join(reads_until(sock, LAST_CHUNK))
    connection = only(provider.ledger().connections)
    assert (connection.tunnel.request, connection.tunnel.response) == (
        opening.replace(b"Basic eDp5", b"***"),
        answer,
    )
    assert (connection.outbound.data, connection.inbound.data) == (masked(request_bytes(chat())), received)
    assert connection.tls
    assert only(connection.exchanges).path == CHAT


def test_the_hashed_folder_is_enough_to_trust_it_under_strict_rules(start):
    provider = start()
    context = ssl.create_default_context(capath=provider.ca_dir)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    for name in ("127.0.0.1", "localhost"):
        with context.wrap_socket(connect(provider), server_hostname=name) as sock:
            assert sock.getpeercert()


def test_a_client_that_does_not_trust_the_ca_is_on_record(start):
    provider = start()
    with pytest.raises(ssl.SSLCertVerificationError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(connect(provider), server_hostname="localhost")
    connection = only(provider.ledger().connections)
    assert connection.error == "TLS handshake failed: TLSV1_ALERT_UNKNOWN_CA"
    assert connection.outbound.data == b""


def test_no_key_is_kept_wherever_it_was_sent(start):
    provider = start(echo=r"sk-\S+")
    with client(provider, headers={}) as http:
        for name in ("x-api-key", "x-goog-api-key", "api-key"):
            assert chat_text(http.post(CHAT, json=chat(KEY), headers={name: KEY}).content) == KEY
    with client(provider, headers={}) as http:
        path, body = call_of("gemini")
        http.post(f"{path}&key={KEY}", json=body).raise_for_status()
    with connect(provider) as sock:
        sock.sendall(f"? GET /\r\nx-api-key: {KEY}\0\r\n\r\n".encode())
        assert sock.recv(99).startswith(b"HTTP/1.1 400")
    kept = all_that_was_kept(provider)
    assert KEY.encode() not in kept
    assert b"PRIVATE KEY" not in kept
    ledger = provider.ledger()
    assert [each.client for each in ledger.connections] == [fingerprint(KEY), fingerprint(KEY), None]
    assert ledger.exchanges[-1].path == f"{path}&key=***"
    assert provider.ledger_file.stat().st_mode & 0o777 == 0o600


def test_bad_requests_get_400_and_the_connection_goes_on(start):
    provider = start()
    bad = [
        (b"{", {}, "not a JSON object"),
        (b"[]", {}, "not a JSON object"),
        (b'{"a":"\xff"}', {}, "not a JSON object"),
        (b'{"a":' + b"[" * 100_000, {}, "not a JSON object"),
        (b'{"messages":[]}', {}, "'model' must be"),
        (b'{"model":"m","messages":3}', {}, "'messages' must be"),
        (b"{}", {"content-encoding": "gzip"}, "not valid gzip"),
        (b"{}", {"content-encoding": "lzma"}, "must be one of"),
    ]
    with client(provider) as http:
        for body, headers, complaint in bad:
            response = http.post(CHAT, content=body, headers=headers)
            assert response.status_code == 400
            assert complaint in response.json()["error"]["message"]
        http.post(CHAT, json=chat()).raise_for_status()
    assert [len(each.calls) for each in only(provider.ledger().connections).exchanges] == [0] * len(bad) + [1]


def test_what_is_not_http_is_recorded_and_harms_nothing(start):
    provider = start()
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
    for garbage in (
        b"\0\xff" * 9,
        b"\x16" + b"x" * 9,
        b"CONNECT  \r\n\r\n",
        preface + b"\0\0\1\4" + b"\0" * 6,
    ):
        with connect(provider) as sock:
            sock.sendall(garbage)
            reads_until(sock, None)
    connect(provider).close()
    with client(provider) as http:
        http.post(CHAT, json=chat()).raise_for_status()
    assert [bool(each.error) for each in provider.ledger().connections] == [True] * 4 + [False] * 2


def test_timestamps_say_when_each_event_was_sent(start):
    with client(start(timestamps=True, deltas=3)) as http:
        before = time.monotonic_ns()
        events = http.post(CHAT, json=chat()).text.split("\n\n")[:-1]
        after = time.monotonic_ns()
    stamps = [int(event.split("\ndata: ")[0].removeprefix(": sent ")) for event in events]
    assert len(stamps) == 5
    assert [before, *stamps, after] == sorted([before, *stamps, after])
