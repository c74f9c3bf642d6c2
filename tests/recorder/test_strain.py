"""`tracerig trace` at the edge of its resources: every call is in the trace, or is flagged there."""

import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import repeat
from subprocess import run
from textwrap import dedent

import pytest

from tests.decode.helpers import completion
from tests.recorder.helpers import TRACERIG
from tracerig.model.script import Script
from tracerig.provider import Provider
from tracerig.recorder import open_trace
from tracerig.recorder.decode import limits

CLIENT = """
import http.client, os, ssl, sys, threading
context = ssl.create_default_context(cafile=sys.argv[2] or None)

def connect(secure=False):
    address = "127.0.0.1", int(sys.argv[1])
    kind = http.client.HTTPSConnection if secure else http.client.HTTPConnection
    connection = kind(*address, **{"context": context} if secure else {})
    connection.connect()
    return connection

def send(connection, model, more=b""):
    body = b'{"model": "%s", "messages": [{"role": "user", "content": "hi"}]%s}' % (str(model).encode(), more)
    connection.request("POST", f"/v1/chat/completions?{model}", body)
    return connection

def finish(connection):
    reply = connection.getresponse()
    while reply.read(1 << 20):
        pass
"""
AT_ONCE = """
    connections = [send(connect(secure=n % 2), n) for n in range({})]
    for connection in connections:
        finish(connection)
"""
SCENARIOS = {
    "300 connections": (1024, 300, AT_ONCE.format(300)),
    "few descriptors": (256, 240, AT_ONCE.format(240)),
    "shared sockets": (
        256,
        4,
        """
        for first, secure in ((0, False), (2, True)):
            connection = connect(secure)
            if not secure:
                connection.sock = connection.sock.dup()
            finish(send(connection, first))
            if os.fork() == 0:
                finish(send(connection, first + 1))
                os._exit(0)
            os.wait()
        """,
    ),
    "exec from a thread": (
        256,
        2,
        """
        finish(send(connect(secure=True), len(sys.argv) - 3))
        if len(sys.argv) == 3:
            threading.Thread(target=os.execv, args=(sys.executable, [*sys.orig_argv, "again"])).start()
            threading.Event().wait()
        """,
    ),
}


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with Provider(Script(text="reply"), tmp_path_factory.mktemp("provider")) as running:
        yield running


def traced(path, ulimit, source, port, authority=""):
    """The limit is on the tracer as well as on its command."""
    client = [sys.executable, "-c", CLIENT + dedent(source), str(port), authority]
    command = [
        "sh",
        "-c",
        f'ulimit {ulimit} && exec "$@"',
        "sh",
        *TRACERIG,
        "trace",
        "-o",
        path,
        "--",
        *client,
    ]
    result = run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return open_trace(path)


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_call_is_lost(path, provider, name):
    descriptors, count, source = SCENARIOS[name]
    with traced(path, f"-n {descriptors}", source, provider.port, provider.ca_file) as trace:
        calls = [(call.model, call.status, call.text) for call in trace.calls()]
        assert (calls, trace.diagnostics) == ([(str(n), "success", "reply") for n in range(count)], [])


def test_two_thousand_short_children(path, provider):
    source = """
        os.system("for n in $(seq 2000); do /bin/echo $n & [ $((n % 50)) = 0 ] && wait; done")
        finish(send(connect(secure=True), "last"))
    """
    with traced(path, "-n 256", source, provider.port, provider.ca_file) as trace:
        programs = [action.detail for action in trace.actions("process.exec")]
        echoed = sorted(
            (int(each.argv[1]), each.returncode) for each in programs if "echo" in each.executable
        )
        assert echoed == [(n, 0) for n in range(1, 2001)]
        assert ([call.text for call in trace.calls()], trace.diagnostics) == (["reply"], [])


class Oversized(BaseHTTPRequestHandler):
    """The query names the limit that the reply passes, if it is to pass one."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        name = self.path.partition("?")[2]
        self.send_response(200)
        self.send_header("content-encoding", "gzip")
        self.end_headers()
        pieces = {
            "inflated": repeat(b" " * limits.MIB, limits.DECOMPRESSED // limits.MIB + 1),
            "line": [b"data: ", b"x" * limits.LINE],
        }.get(name, [completion("reply")])
        stream = zlib.compressobj(1, wbits=31)
        self.wfile.write(b"".join(map(stream.compress, pieces)) + stream.flush())

    def log_message(self, *_):
        pass


def test_each_limit_under_a_memory_cap(path):
    source = f"""
        finish(send(connect(), "body", b" " * {limits.BODY}))
        finish(send(connect(), "inflated"))
        finish(send(connect(), "line"))
        finish(send(connect(), "depth", b', "a": ' + b"[" * 100_000 + b"]" * 100_000))
        finish(send(connect(), "next"))
    """
    with HTTPServer(("127.0.0.1", 0), Oversized) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            trace = traced(path, "-d 350000", source, server.server_port)
        finally:
            server.shutdown()
    with trace:
        assert [(call.status, call.reason) for call in trace.calls()] == [
            ("incomplete", "the request is larger than the limit of 128 MiB"),
            ("incomplete", "the response is larger than the limit of 128 MiB"),
            ("incomplete", "a line or event of the stream is larger than the limit of 32 MiB"),
            ("incomplete", "the JSON is nested deeper than the limit of 200"),
            ("success", ""),
        ]
        assert {(each.code, each.degrades) for each in trace.diagnostics} == {("undecoded", True)}
    path.unlink()  # pytest would keep its 130 MB
