"""`--keep model`, and what `trace` says of other traffic."""

import http.server
import json
import sys
import textwrap
import threading

import pytest

from tests.capture.helpers import tls_server_context
from tests.recorder.helpers import chat_events, tracerig
from tracerig.recorder import open_trace, read_exchanges

SIZE = 3_000_000
CLIENT = """
import http.client, json, socket, ssl, sys
port, tls = int(sys.argv[1]), sys.argv[2] == "True"
context = ssl._create_unverified_context()
def connect():
    if tls:
        return http.client.HTTPSConnection("localhost", port, context=context)
    return http.client.HTTPConnection("localhost", port)
connection = connect()
def ask(method, path, body=None, **headers):
    connection.request(method, path, body, headers)
    connection.getresponse().read()
def call():
    body = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
    ask("POST", "/v1/chat/completions", json.dumps(body))
"""


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        body = {"/big": b"OTHER." * (SIZE // 6), "/v1/chat/completions": chat_events()}.get(self.path, b"{}")
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = answer

    def log_message(self, *_):
        pass


@pytest.fixture(params=[False, True], ids=["plain", "tls"])
def run(request, path, environment):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if request.param:
            server.socket = tls_server_context().wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def run(steps, *flags):
            client = [
                sys.executable,
                "-c",
                CLIENT + textwrap.dedent(steps),
                server.server_port,
                request.param,
            ]
            done = tracerig("trace", "-o", path, *flags, "--", *client, env=environment, text=True)
            assert done.returncode == 0, done.stderr
            return done.stderr

        yield run
        server.shutdown()


STEPS = """
    ask("GET", "/big"); call()
    ask("PUT", "/store", b"OTHER." * 100_000); ask("POST", "/telemetry", b"OTHER." * 100_000)
    ask("POST", "/tools", '{"jsonrpc": "2.0"}', accept="application/json, text/event-stream")
    ask("GET", "/big"); call()
    connection = connect(); ask("GET", "/big"); connection.close()
"""


def test_only_calls_and_mcp_have_rows_and_the_rest_is_counted(run, path):
    run(STEPS)
    with open_trace(path) as trace:
        everything = sum(len(row.data) for row in trace.rows())
        hashes = [(call.request_sha256, call.response_sha256) for call in trace.calls()]
    said = run(STEPS, "--keep", "model", "--expect-calls", "2")
    with open_trace(path) as trace:
        kept = b"".join(row.data for row in trace.rows())
        assert [(call.request_sha256, call.response_sha256) for call in trace.calls()] == hashes
        exchanges = [(each.request.action.detail.path, each.response.exact) for each in read_exchanges(trace)]
        assert "model-rows" in trace.run.captured
        assert {call.server_host for call in trace.calls()} == {"localhost"}
    assert exchanges == [("/v1/chat/completions", True), ("/tools", True), ("/v1/chat/completions", True)]
    assert b"OTHER" not in kept
    assert b"/big" not in kept
    assert json.loads(tracerig("show", "--json", path).stdout)["other_bytes"] == everything - len(kept)
    assert f"{everything - len(kept):,} bytes of other traffic left out" in said


def test_a_call_in_tiny_writes_after_a_download_is_kept(run):
    steps = """
        ask("GET", "/big")
        whole = connection.send
        connection.send = lambda data: [whole(data[at : at + 1]) for at in range(len(data))]
        call()
    """
    run(steps, "--keep", "model", "--expect-calls", "1")


def test_the_closing_line_names_the_flag_when_other_traffic_is_most_of_a_trace(run):
    assert "3 MB of it is other traffic, which --keep model leaves out" in run('ask("GET", "/big"); call()')
    assert "--keep" not in run('ask("GET", "/small"); call()')


@pytest.mark.parametrize(
    "before", ["", "import threading; threading.Timer(0.5, int).start()"], ids=["alone", "threads"]
)
def test_another_protocol_is_counted_and_a_late_call_is_still_seen(run, path, before):
    steps = f"""
        import os
        {before}
        connection.connect()
        [os.getppid() for _ in range(99)]
        call()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            with socket.create_connection(listener.getsockname()) as other, listener.accept()[0] as peer:
                for _ in range(100):
                    other.sendall(b"*1 OTHER"), peer.recv(99), peer.sendall(b"+OK"), other.recv(99)
                other.close()
    """
    assert "; 1,100 bytes of other traffic left out" in run(steps, "--keep", "model", "--expect-calls", "1")
