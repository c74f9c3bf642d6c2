"""Whom each stream leads to, however its calls overlap."""

import os
import socket

import pytest

from tests.capture.helpers import Server, python, trace
from tracerig import toolchains
from tracerig.recorder.capture.events import Data, Located, Opened
from tracerig.recorder.capture.peers import Peer, peer_of

# All handshakes end, then all write lines of one length, and only then do their records go out, backwards.
SHUFFLED = """
    import ssl
    def connection(port):
        raw = socket.create_connection(("localhost", port))
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = tls_context().wrap_bio(incoming, outgoing, server_hostname=f"port{port}.test")
        def until_done(step):
            while True:
                try:
                    return step()
                except ssl.SSLWantReadError:
                    raw.sendall(outgoing.read())
                    incoming.write(raw.recv(65536))
        until_done(tls.do_handshake)
        raw.sendall(outgoing.read())
        return port, raw, tls, outgoing, until_done
    connections = [connection(int(port)) for port in sys.argv[1:] * 3]
    for port, _, tls, *_ in connections:
        tls.write(b"GET %d 0\\n" % port)
    for _, raw, tls, outgoing, until_done in reversed(connections):
        raw.sendall(outgoing.read())
        until_done(tls.read)
"""
NODE = """
for (const port of [1, 2, 1, 2, 2, 1].map((at) => process.argv[at])) {
  const options = { host: "127.0.0.1", port, servername: `port${port}.test`, rejectUnauthorized: false };
  const tls = require("tls").connect(options).on("data", () => tls.end());
  tls.write(`GET ${port} 0\\n`);
}
"""


def peers(result):
    """The last word on each stream's peer, with the port that its request names."""
    known = {each.stream: each for each in result.events if isinstance(each, Opened | Located)}
    asked = dict.fromkeys(known, b"")
    for each in result.of(Data):
        asked[each.stream] += each.data
    return [
        (int(asked[id].split()[1]), each.server_port, each.server_address, each.server_host)
        for id, each in known.items()
    ]


@pytest.mark.parametrize("client", ["python", "node"])
def test_overlapping_calls_of_one_length_each_have_their_server(server, server_context, client):
    with Server(server_context) as other:
        ports = server.port, other.port
        command = (
            python(SHUFFLED, *ports)
            if client == "python"
            else [toolchains.tool("node").path, "-e", NODE, *ports]
        )
        result = trace(command)
    assert (result.returncode, result.degraded) == (0, [])
    assert sorted(peers(result)) == sorted(
        (port, port, "127.0.0.1", f"port{port}.test") for port in ports * 3
    )


def test_a_tunnel_has_the_proxys_address_and_the_servers_name(server):
    source = "c = connect(); ask(c, 'CONNECT there')\n"
    source += "ask(tls_context().wrap_socket(c, server_hostname='llm.test'))"
    _, inner = trace(python(source, server.port)).of(Opened)
    assert (inner.server_port, inner.server_address, inner.server_host) == (
        server.port,
        "127.0.0.1",
        "llm.test",
    )


@pytest.mark.parametrize(
    ("address", "text"), [("::ffff:10.0.0.1", "10.0.0.1"), ("2001:db8::1", "2001:db8::1")]
)
def test_an_ipv6_peer(address, text):
    raw = b"\x0a\0\x01\xbb" + bytes(4) + socket.inet_pton(socket.AF_INET6, address) + bytes(4)
    assert peer_of(raw) == Peer(443, text)


def test_a_unix_peer():
    assert peer_of(b"\x01\0/run/llm\0junk") == Peer(None, os.fsdecode(b"/run/llm"))
    assert peer_of(b"\x01\0\0abstract") == Peer(None, "@abstract")
