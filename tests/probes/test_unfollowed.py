"""Real libraries, in which probed calls are mixed with one that is not followed."""

import pytest

from tests.capture.helpers import trace
from tests.probes.helpers import PROGRAMS
from tracerig import toolchains
from tracerig.recorder.probes import watch


def run(library, function, server):
    client = toolchains.build(toolchains.recipes([PROGRAMS / "unfollowed"])[f"unfollowed-{library}"])
    return trace([client.path, server.port, function], watch=watch)


@pytest.mark.parametrize(
    ("library", "function"),
    [
        ("openssl", "SSL_write_early_data"),
        ("openssl", "SSL_sendfile"),
        ("gnutls", "gnutls_record_send_early_data"),
        ("gnutls", "gnutls_record_send_file"),
        ("gnutls", "gnutls_record_recv_packet"),
        ("nss", "PR_Writev"),
    ],
)
def test_a_call_degrades_the_trace_and_is_named(server, library, function):
    traced = run(library, function, server)
    assert traced.returncode == 0
    (diagnostic,) = traced.degraded
    assert f"called {function} in /" in diagnostic.message
    assert f"unfollowed-{library}" in diagnostic.message
    assert traced.streams()[0][0].startswith(b"hello 0\n")


@pytest.mark.parametrize("library", ["openssl", "gnutls", "nss"])
def test_without_such_a_call_the_trace_is_clean(server, library):
    run(library, "none", server).assert_equals(server, 1)
