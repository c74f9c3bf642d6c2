"""Plaintext from real TLS libraries, compared with what the server saw."""

import os
import sys

import pytest
from msgspec.structs import replace

from tests.capture.helpers import find_plans, python, run_tracer, trace
from tracerig.recorder.capture.events import Opened

IN_MEMORY = """
    import asyncio
    async def call(number):
        reader, writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]), ssl=tls_context())
        writer.write(b"GET %d 50\\n" % number)
        await reader.readuntil(b"end\\n")
        writer.close()
        await writer.wait_closed()
"""


def no_plans(path, executable):
    return ()


def without_close_points(path, executable):
    return [
        replace(plan, points=tuple(point for point in plan.points if point.convention != "close"))
        for plan in find_plans(path, executable)
    ]


def test_eight_threads_lose_nothing(server):
    result = trace(python("in_threads(8, lambda number: ask(secure(), f'GET {number} 1000'))", server.port))
    result.assert_equals(server, 8)
    assert {(o.source, o.library, o.server_port) for o in result.of(Opened)} == {
        ("TlsUserSpace", "openssl", server.port)
    }


def test_a_large_write_on_a_slow_socket_is_recorded_once(server):
    source = """
        connection = connect()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 32768)
        connection.settimeout(60)
        ask(secure(connection), "POST " + os.urandom(1_500_000).hex() + " 3")
    """
    trace(python(source, server.port)).assert_equals(server, 1)


def test_encrypting_into_memory_is_paired_with_its_socket(server):
    source = (
        IN_MEMORY
        + """
    async def main():
        await asyncio.gather(*map(call, range(8)))
    asyncio.run(main())
    """
    )
    result = trace(python(source, server.port))
    result.assert_equals(server, 8)
    assert {opened.server_port for opened in result.of(Opened)} == {server.port}


@pytest.mark.parametrize("resolver", [find_plans, without_close_points])
@pytest.mark.parametrize(
    "source",
    [
        "for number in range(20): ask(secure(), f'GET {number} 3')",
        IN_MEMORY + "    import gc\n    for number in range(20): asyncio.run(call(number)); gc.collect()",
    ],
    ids=["direct", "in-memory"],
)
def test_a_reused_address_is_a_new_stream(server, source, resolver):
    trace(python(source, server.port), resolver).assert_equals(server, 20)


def test_a_tunnel_gives_plain_rows_until_the_handshake(server):
    result = trace(python("c = connect(); ask(c, 'CONNECT there'); ask(secure(c))", server.port))
    result.assert_equals(server, 2)
    assert result.streams("Syscall") == [(b"CONNECT there\n", b"end\n")]


def test_a_library_with_no_probes_degrades_the_trace_and_is_named(server):
    result = trace(python("ask(secure())", server.port), no_plans)
    [diagnostic] = result.degraded
    assert result.streams() == []
    assert os.path.realpath(sys.executable) in diagnostic.message
    assert f"port {server.port}" in diagnostic.message


def test_one_captured_stack_does_not_hide_a_missed_one(server):
    source = """
        import ctypes
        ask(secure())
        gnutls = ctypes.CDLL("libgnutls.so.30")
        session, credentials, other = ctypes.c_void_p(), ctypes.c_void_p(), connect()
        gnutls.gnutls_init(ctypes.byref(session), 2)
        gnutls.gnutls_set_default_priority(session)
        gnutls.gnutls_certificate_allocate_credentials(ctypes.byref(credentials))
        gnutls.gnutls_credentials_set(session, 1, credentials)
        gnutls.gnutls_transport_set_int2(session, other.fileno(), other.fileno())
        assert gnutls.gnutls_handshake(session) == 0
        gnutls.gnutls_record_send(session, b"GET two 0\\n", 10)
        while gnutls.gnutls_record_recv(session, ctypes.create_string_buffer(9), 9) < 0: pass
    """
    both = trace(python(source, server.port))
    both.assert_equals(server, 2)
    assert [opened.library for opened in both.of(Opened)] == ["openssl", "gnutls"]

    one = trace(
        python(source, server.port), lambda *file: [p for p in find_plans(*file) if p.library == "openssl"]
    )
    assert len(one.streams()) == 1
    assert [diagnostic.code for diagnostic in one.degraded] == ["tls-without-plaintext"]


@pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
@pytest.mark.parametrize(("sends", "missed"), [("", 0), ("ask(c, 'abc')", 1), ("ask(c, 'a' * 35)", 1)])
def test_only_application_data_counts_as_missed(server, version, sends, missed):
    source = f"""
        import ssl
        context = tls_context()
        context.maximum_version = ssl.TLSVersion.{version}
        c = context.wrap_socket(connect())
        {sends}
        try: c.unwrap()
        except OSError: pass
    """
    result = trace(python(source, server.port), no_plans)
    assert (result.returncode, len(result.degraded)) == (0, missed)


def test_a_child_forked_after_hiding_is_captured_and_stays_hidden(server):
    source = """
        import ctypes
        prctl, SET_DUMPABLE, GET_DUMPABLE = ctypes.CDLL(None).prctl, 4, 3
        prctl(SET_DUMPABLE, 0, 0, 0, 0)
        if os.fork() == 0:
            ask(secure(), "GET tls 3")
            ask(connect(), "GET plain 3")
            os._exit(prctl(GET_DUMPABLE, 0, 0, 0, 0))
        sys.exit(os.wait()[1] or prctl(GET_DUMPABLE, 0, 0, 0, 0))
    """
    report = run_tracer(python(source, server.port), unprivileged=True)
    assert (report["returncode"], report["degraded"]) == (0, [])
    assert report["plaintext"] == b"".join(b"".join(pair) for pair in server.exchanges()[::-1])


def test_many_short_processes_do_not_use_up_the_tracers_descriptors(server):
    script = 'i=0; while [ $i -lt 300 ]; do /bin/true; i=$((i+1)); done; exec "$@"'
    report = run_tracer(["sh", "-c", script, "sh", *python("ask(secure())", server.port)], descriptors=32)
    assert report == {"returncode": 0, "plaintext": b"".join(server.exchanges()[0]), "degraded": []}
