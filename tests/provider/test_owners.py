import os
import shutil
import socket
import subprocess
import sys

import pytest

from tests.provider.helpers import chat, connect, only, request_bytes
from tracerig.model.ledger import Owner
from tracerig.process import Network, Tree, complete
from tracerig.provider.owners import Owners

PYTHON = os.path.realpath(sys.executable)
# Makes a call, and has a child make another on the same socket.
CALLS_AND_FORKS = """
import os, socket, sys
sock = socket.create_connection((sys.argv[1], int(sys.argv[2])))
def call():
    sock.sendall(sys.argv[3].encode())
    reply = b""
    while not reply.endswith(b"\\r\\n0\\r\\n\\r\\n"):
        reply += sock.recv(65536)
    print(os.getpid(), flush=True)
call()
os.wait() if os.fork() else call()
"""


@pytest.mark.parametrize("host", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_owners_are_all_that_held_the_socket_and_no_others(start, host):
    with Network() as network:
        provider = start(network=network)
        argv = [
            sys.executable,
            "-c",
            CALLS_AND_FORKS,
            host,
            str(provider.port),
            request_bytes(chat()).decode(),
        ]
        printed = [complete(argv, timeout=60, network=network).stdout.split() for _ in range(2)]
        assert [set(each.owners) for each in provider.ledger().connections] == [
            {Owner(int(parent), PYTHON), Owner(int(child), PYTHON)} for parent, child in printed
        ]


@pytest.mark.parametrize("host", ["127.0.0.1", "::ffff:127.0.0.1"])
def test_a_socket_is_found_from_outside_its_network(host):
    if ":" in host and not os.path.exists("/proc/net/tcp6"):
        pytest.skip("this kernel has no IPv6")
    script = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2]))).recv(1)"
    with Network() as network, network.listen() as listener:
        server = listener.getsockname()
        with Tree([sys.executable, "-c", script, host, str(server[1])], network=network) as tree:
            accepted, client = listener.accept()
            with accepted:
                owners = Owners(network.pid)
                assert only(owners.holders(owners.find_socket(client, server))) == Owner(tree.pid, PYTHON)
                assert owners.holders(owners.find_socket((client[0], 1), server)) == []


def test_the_kernel_is_asked_for_a_socket_of_our_own_network(monkeypatch):
    monkeypatch.delattr(Owners, "_search_tables")
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as sock,
    ):
        found = Owners(os.getpid()).find_socket(sock.getsockname(), listener.getsockname())
        assert found == os.fstat(sock.fileno()).st_ino


def test_an_owner_whose_path_is_not_utf8(start, tmp_path):
    program = shutil.copy("/bin/cat", tmp_path / os.fsdecode(b"caf\xe9"))
    provider = start()
    with connect(provider) as sock, Tree([program], stdin=subprocess.PIPE, stdout=sock.fileno()) as tree:
        sock.sendall(request_bytes(chat()))
        sock.recv(1)
        assert Owner(tree.pid, f"{tmp_path}/caf\ufffd") in only(provider.ledger().connections).owners
