"""Unix and UDP sockets: HTTP and TLS are followed, QUIC is reported, and all else is left out."""

import asyncio
import os
import socket
import sys
import tempfile
import threading
from pathlib import Path

import pytest
import trustme
from aioquic.asyncio import serve
from aioquic.quic.configuration import QuicConfiguration

from tests.capture.helpers import Server, python, trace
from tracerig.recorder.capture.events import Diagnostic, Opened

QUIC_CLIENT = """
import asyncio, ssl, sys
from aioquic.asyncio import connect
from aioquic.quic.configuration import QuicConfiguration

async def main():
    settings = QuicConfiguration(alpn_protocols=["h3"], verify_mode=ssl.CERT_NONE)
    settings.idle_timeout, settings.original_version = float(sys.argv[2]), int(sys.argv[3])
    async with connect("127.0.0.1", int(sys.argv[1]), configuration=settings) as connection:
        await connection.ping()

asyncio.run(main())
"""


@pytest.fixture
def path():
    # pytest's own folders can be too long for a socket's address.
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "socket")


@pytest.fixture
def server(server_context, path):
    with Server(server_context, path=path) as running:
        yield running


@pytest.fixture
def quic_port(tmp_path):
    issued = trustme.CA().issue_cert("localhost")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    settings = QuicConfiguration(is_client=False, alpn_protocols=["h3"])
    settings.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(serve("127.0.0.1", 0, configuration=settings))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield server._transport.get_extra_info("sockname")[1]
    loop.call_soon_threadsafe(lambda: (server.close(), loop.call_soon(loop.stop)))
    thread.join()
    loop.close()


ASLEEP_FIRST = """
    c = connect()
    reader = threading.Thread(target=drain, args=(c.recv,))
    reader.start()
    while not open(f'/proc/self/task/{reader.native_id}/syscall').read().startswith('45 '): os.sched_yield()
    c.send(b'GET late 3\\n'); reader.join(); c.close()
"""


@pytest.mark.parametrize(
    ("source", "connections"),
    [
        ("ask(connect(), 'POST one 300')", 1),
        ("c = connect(); c.sendmsg([b'GE', b'T two 3\\n']); drain(c.recv)", 1),
        ("in_threads(8, lambda number: ask(connect(), f'GET {number} 100'))", 8),
        # The second time, the descriptor's reads are trapped before it has shown what it carries.
        (ASLEEP_FIRST * 2, 2),
    ],
    ids=["send", "sendmsg", "threads", "reader-asleep-first"],
)
def test_http_on_a_unix_socket_is_complete(server, source, connections):
    result = trace(python(source, server.path))
    result.assert_equals(server, connections)
    assert {(each.source, each.server_port) for each in result.of(Opened)} == {("Syscall", None)}


@pytest.mark.parametrize("tunnel", [False, True])
def test_tls_on_a_unix_socket_is_read_or_degrades_the_trace(server, tunnel):
    command = python(f"c = connect(); {tunnel} and ask(c, 'CONNECT there'); ask(secure(c))", server.path)
    trace(command).assert_equals(server, 1 + tunnel)
    assert [each.code for each in trace(command, lambda *file: ()).degraded] == ["tls-without-plaintext"]


def test_another_protocol_on_a_unix_socket_is_left_out(server):
    source = "ask(connect()); c = connect(); ask(c, 'AUTH EXTERNAL 3'); ask(c, 'GET inside 3')"
    result = trace(python(source, server.path))
    assert (result.returncode, result.of(Diagnostic)) == (0, [])
    assert result.streams() == [each for each in server.exchanges() if each[0] == b"GET one 3\n"] != []


def test_a_unix_server_in_the_tree_is_not_recorded_twice(path):
    source = """
        listener = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
        client = connect()
        client.send(b"GET here\\n")
        accepted, _ = listener.accept()
        accepted.send(accepted.recv(99) + b"end\\n")
        drain(client.recv)
    """
    result = trace(python(source, path))
    assert (result.returncode, result.of(Diagnostic)) == (0, [])
    assert result.streams() == [(b"GET here\n", b"GET here\nend\n")]


def test_a_connection_sent_over_a_named_unix_socket_is_reported(server):
    source = "c = connect(); ask(c); socket.send_fds(connect(), [b'x'], [c.fileno()])"
    assert [each.code for each in trace(python(source, server.path)).degraded] == ["socket-not-followed"]


@pytest.mark.parametrize("version", [1, 0x6B3343CF])
def test_quic_degrades_the_trace_and_the_program_is_named(quic_port, version):
    result = trace([sys.executable, "-c", QUIC_CLIENT, quic_port, 60, version])
    [diagnostic] = result.degraded
    assert (result.returncode, diagnostic.code) == (0, "quic-not-read")
    assert os.path.realpath(sys.executable) in diagnostic.message


def test_quic_that_gets_no_answer_does_not():
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        result = trace([sys.executable, "-c", QUIC_CLIENT, silent.getsockname()[1], 0.5, 1])
        assert len(silent.recv(2000, socket.MSG_DONTWAIT)) >= 1200
    assert (result.returncode, result.of(Diagnostic)) == (1, [])


def test_other_datagrams_are_left_out():
    source = """
        here, there = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        there.bind(("127.0.0.1", 0))
        here.connect(there.getsockname())
        for data in (b"GET / HTTP/1.1", b"\\xc0\\0\\0\\0\\1" + bytes(1200), b"\\x40"):
            here.send(data)
            assert there.recv(2000) == data
    """
    result = trace(python(source))
    assert (result.returncode, result.of(Diagnostic), result.streams()) == (0, [], [])


def test_a_request_that_begins_with_one_byte_is_followed(server):
    result = trace(python("c = connect(); c.send(b'P'); ask(c, 'OST slowly 3')", server.path))
    result.assert_equals(server, 1)
    assert result.of(Opened)[0].server_address == str(server.path)


def test_a_request_from_a_file_degrades_the_trace(server, tmp_path):
    (tmp_path / "request").write_bytes(b"POST from a file\n")
    result = trace(
        python(f"c = connect(); c.sendfile(open('{tmp_path}/request', 'rb')); drain(c.recv)", server.path)
    )
    assert ([each.code for each in result.degraded], result.streams()) == (["bytes-lost"], [(b"", b"end\n")])
