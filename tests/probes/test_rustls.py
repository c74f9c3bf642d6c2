"""Calibration on a real rustls client, traced by the real engine, against an echo server's own record."""

import contextlib
import json
import socketserver
import ssl
import threading
from collections import defaultdict
from types import SimpleNamespace

import pytest
import trustme

from tests.probes.helpers import PROGRAMS
from tracerig import toolchains
from tracerig.cli import main
from tracerig.recorder.capture import Capture, events
from tracerig.recorder.probes import cache, plans_for, watch


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        received = bytearray()
        self.server.received.append(received)
        with contextlib.suppress(OSError), self.server.tls.wrap_socket(self.request, server_side=True) as tls:
            while data := tls.recv(self.server.record_bytes):
                received += data
                tls.sendall(data)


@pytest.fixture(scope="module")
def client():
    return toolchains.build(toolchains.recipes([PROGRAMS / "rustls"])["rustls-echo"]).path


@pytest.fixture
def trace(client, plan_cache, tmp_path):
    """Gives what the server received, each stream's (outbound, inbound), and what degraded the trace."""
    authority = trustme.CA()
    (tmp_path / "ca.der").write_bytes(ssl.PEM_cert_to_DER_cert(authority.cert_pem.bytes().decode()))

    def run(mode, threads, connections, watch=watch, record_bytes=1 << 16):
        streams, complaints = defaultdict(lambda: {"outbound": b"", "inbound": b""}), []
        with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as server:
            server.received, server.tls = [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            server.record_bytes = record_bytes
            authority.issue_cert("localhost").configure_cert(server.tls)
            argv = [client, server.server_address[1], tmp_path / "ca.der", mode, threads, connections]
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            try:
                with Capture(list(map(str, argv)), lambda path, _: plans_for(path), watch=watch) as capture:
                    for event in (event for batch in capture for event in batch):
                        if isinstance(event, events.Data):
                            streams[event.stream][event.direction] += event.data
                        elif isinstance(event, events.Diagnostic) and event.degrades:
                            complaints.append(event.message)
            finally:
                server.shutdown()
        assert capture.returncode == 0
        assert len(server.received) == threads * connections
        captured = sorted((stream["outbound"], stream["inbound"]) for stream in streams.values())
        return sorted(map(bytes, server.received)), captured, complaints

    return run


def listed(client, capsys):
    cache._known.clear()
    assert main(["probes", str(client), "--json"]) == 0
    (plan,) = json.loads(capsys.readouterr().out)["plans"]
    return sorted((point["direction"], point["symbol"]) for point in plan["points"])


@pytest.mark.parametrize("mode", ["plain", "dribble"])
def test_the_first_connection_settles_one_function_each_way_and_loses_nothing(trace, client, capsys, mode):
    assert set(listed(client, capsys)) == {("unknown", "candidate")}
    (sent,), captured, complaints = trace(mode, 1, 1)
    assert (captured, complaints) == ([(sent, sent)], [])
    assert listed(client, capsys) == [
        ("inbound", "MessageDecrypter::decrypt"),
        ("outbound", "MessageEncrypter::encrypt"),
    ]


def test_a_settled_plan_still_sees_other_cipher_suites_and_tls_versions(trace):
    trace("plain", 1, 1)
    cache._known.clear()
    received, captured, complaints = trace("plain", 1, 4)
    assert (captured, complaints) == ([(sent, sent) for sent in received], [])


def test_concurrent_connections_with_reused_addresses_stay_apart(trace):
    received, captured, complaints = trace("plain", 8, 8)
    assert (captured, complaints) == ([(sent, sent) for sent in received], [])


def test_a_long_reply_reaches_the_watcher_once_in_every_cipher_suite(trace):
    hits = []

    def counting(plan):
        watcher = watch(plan)
        return SimpleNamespace(hit=lambda hit: (hits.append(hit.point), watcher.hit(hit)))

    received, captured, complaints = trace("plain", 1, 4, counting, record_bytes=50)
    assert (captured, complaints) == ([(sent, sent) for sent in received], [])
    # Of more than 8,000 records.
    assert len(hits) < 200


def test_a_connection_is_followed_through_a_key_update(trace):
    (sent,), captured, complaints = trace("rekey", 1, 1)
    assert (captured, complaints) == ([(sent, sent)], [])


def test_a_record_that_fails_to_decrypt_is_not_stored(trace):
    received, captured, _ = trace("corrupt", 1, 4)
    assert captured == [(sent, sent[: len(sent) // 2]) for sent in received]


def test_without_http_nothing_is_settled_or_stored_and_the_trace_is_degraded(trace, client, capsys):
    _, captured, complaints = trace("not-http", 1, 1)
    assert captured == []
    assert any(str(client) in message and "did not begin with HTTP" in message for message in complaints)
    assert set(listed(client, capsys)) == {("unknown", "candidate")}
