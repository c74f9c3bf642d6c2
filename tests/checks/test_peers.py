"""Other peers and side calls, in real runs under the built-in tracer."""

import pytest
from msgspec.structs import replace

from tests.checks.helpers import claiming, fails, passes
from tests.suite.helpers import results, subjects, tracerig, write_case
from tracerig.checks import sabotage

TOOL_SERVER = """
import http.server, threading
class Tool(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.send_header("Content-Length", "5"); self.end_headers()
        self.wfile.write(b"sunny")
server = http.server.HTTPServer(("127.0.0.1", 0), Tool)
threading.Thread(target=server.serve_forever, daemon=True).start()
urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/weather").read()
"""
# It waits until the reply has reached its socket, and reads none of it.
ABANDONED = """
import http.client, select
side = http.client.HTTPConnection(url.removeprefix("http://"))
body["messages"][0]["content"] = "Suggest a title"
side.request("POST", "/v1/chat/completions", json.dumps(body), headers)
select.select([side.sock], [], [])
"""


def checked(folder, **case):
    tracerig("check", write_case(folder, **case), "--out", folder / "out")
    [result], [subject] = results(folder / "out"), subjects(folder / "out").values()
    return result, subject


@pytest.fixture(scope="module")
def with_tool_server(tmp_path_factory):
    result, subject = checked(tmp_path_factory.mktemp("peer"), then=TOOL_SERVER)
    assert result["verdict"] == "pass", result["detail"]
    return subject


def nameless(subject):
    """As a tracer that knows no ports would have it."""
    rows = [replace(row, server_port=None) for row in subject.evidence.rows]
    actions = [replace(action, server=None) for action in subject.evidence.actions]
    return claiming(subject, rows=rows, actions=actions)


@pytest.mark.parametrize("form", [lambda subject: subject, nameless])
def test_a_tool_server_on_loopback_is_set_aside(with_tool_server, form):
    subject = form(with_tool_server)
    assert subject.other_connections == 2  # the bystander has its own
    for level in "bytes", "http":
        assert "with other peers not judged" in passes(subject, level)
        fails(replace(subject, other_connections=0), level)
        passes(replace(subject, other_connections=0, expect=replace(subject.expect, other_peers=True)), level)


@pytest.mark.parametrize("form", [lambda subject: subject, nameless])
@pytest.mark.parametrize(
    ("kind", "level"),
    [("flip-row", "bytes"), ("drop-row", "bytes"), ("drop-http", "http"), ("change-status", "http")],
)
def test_another_peer_hides_no_damage(with_tool_server, form, kind, level):
    for seed in range(8):
        fails(sabotage(kind, form(with_tool_server), seed), level)


def test_a_second_copy_of_the_provider_s_stream_is_no_other_peer(with_tool_server):
    subject = nameless(with_tool_server)
    first = subject.evidence.rows[0].stream
    again = [replace(row, stream="again") for row in subject.evidence.rows if row.stream == first]
    fails(claiming(subject, rows=[*subject.evidence.rows, *again]), "bytes", "a second time")


def test_a_side_call_may_be_left_unread(tmp_path):
    result, subject = checked(tmp_path, then=ABANDONED, extra='expect = { side_calls = ["Suggest a title"] }')
    assert result["verdict"] == "pass", result["detail"]
    assert len(subject.ledger.calls) == 4  # two are the bystander's
    unmarked = replace(subject, expect=replace(subject.expect, side_calls=(), prints_reply=False))
    for level in "bytes", "http", "llm":
        fails(unmarked, level)
    for seed in range(4):
        fails(sabotage("drop-call", subject, seed), "llm", "no llm.call stands for ledger call")
