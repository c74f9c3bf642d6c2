import json
import socket
import sys

import pytest

import tracerig
from tests.recorder.helpers import tracerig as run

UNBLOCKED = "s = socket.socket(); s.setblocking(False); s.connect_ex(to); select.select([], [s], [])"
ATTEMPTS = {
    "blocking": "socket.create_connection(to)",
    "with a timeout": "socket.create_connection(to, 30)",
    "asyncio": "import asyncio; asyncio.run(asyncio.open_connection(*to))",
    "never asked": UNBLOCKED,
    "learnt by a write": f"{UNBLOCKED}; s.send(b'x')",
}


def hosts(path):
    return json.loads(run("summary", path, "--json").stdout)["hosts"]


@pytest.mark.parametrize("keep", ["all", "model"])
@pytest.mark.parametrize("how", ATTEMPTS)
def test_a_connection_and_a_refusal(path, how, keep):
    with socket.create_server(("127.0.0.1", 0)) as listening, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        peers = [each.getsockname() for each in (listening, closed)]
        source = f"import select, socket\nfor to in {peers}:\n try: {ATTEMPTS[how]}\n except OSError: pass"
        with tracerig.record([sys.executable, "-I", "-S", "-c", source], output=path, keep=keep) as trace:
            found = [(x.detail.port, x.detail.outcome) for x in trace.actions("net.connection")]
    assert found == [(peers[0][1], "connected"), (peers[1][1], "refused")]


@pytest.mark.parametrize("tls", [False, True])
def test_the_name_and_the_bytes(path, tls):
    with tracerig.Provider() as provider:
        scheme, port = "https" if tls else "http", provider.port
        curl = ["curl", "-s", "-o/dev/null", "--noproxy", "*", "--cacert", provider.ca_file, "--ipv4"]
        tracerig.record([*curl, f"{scheme}://localhost:{port}/v1/models"], output=path).close()
    (served,), (host,) = provider.ledger().connections, hosts(path)
    assert [host[key] for key in ("host", "address", "port", "connections", "refused")] == [
        "localhost",
        "127.0.0.1",
        port,
        1,
        0,
    ]
    sizes = len(served.outbound.data), len(served.inbound.data)
    assert (
        (host["sent"] > sizes[0] and host["received"] > sizes[1])
        if tls
        else (host["sent"], host["received"]) == sizes
    )
