import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.forbid import forbidding
from tracerig.process import Network, Tree
from tracerig.process import network as network_module

DESCRIBE = """
import json, os, socket
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps({
    "interfaces": [name for _, name in socket.if_nameindex()],
    "uid": os.getuid(),
    "capabilities": int(status["CapEff"], 16),
}))
"""


@pytest.fixture
def network():
    with Network() as network:
        if not network.isolated:
            pytest.skip(network.reason)
        yield network


def run(code, network=None):
    with Tree([sys.executable, "-c", code], network=network, stdout=subprocess.PIPE) as tree:
        return tree.stdout.read()


def test_a_child_has_loopback_only_its_own_uid_and_no_more_capabilities(network):
    inside, outside = json.loads(run(DESCRIBE, network)), json.loads(run(DESCRIBE))
    assert "lo" in inside["interfaces"]
    assert run("print(len(open('/proc/net/route').readlines()[1:]))", network) == b"0\n"
    assert inside["uid"] == os.getuid()
    assert inside["capabilities"] == outside["capabilities"]


def test_a_server_outside_can_listen_inside(network):
    with network.listen() as server:
        port = server.getsockname()[1]
        run(f"import socket; socket.create_connection(('127.0.0.1', {port})).send(b'hi')", network)
        with server.accept()[0] as client:
            assert client.recv(2) == b"hi"
        assert f":{port:04X} " in Path(f"/proc/{network.pid}/net/tcp").read_text()


def test_two_networks_do_not_see_each_other(network):
    with network.listen() as server, Network() as other, other.socket() as client:
        assert client.connect_ex(server.getsockname()) == errno.ECONNREFUSED


def test_without_a_namespace_proxies_point_at_a_closed_port():
    code = """
import socket, subprocess, urllib.parse
from tracerig.process import Network, Tree
with Network() as network:
    tree = Tree(["printenv", "HTTPS_PROXY"], env={}, network=network, stdout=subprocess.PIPE)
    proxy = urllib.parse.urlsplit(tree.stdout.read().decode().strip())
    print(network.isolated, proxy.hostname, socket.socket().connect_ex((proxy.hostname, proxy.port)))
    print(network.reason)
"""
    output = subprocess.check_output(forbidding("unshare", [sys.executable, "-c", code]), text=True)
    assert output.startswith("False 127.0.0.1 111\nthe kernel refused a network namespace")


def test_a_container_on_ubuntu_is_told_of_its_own_filter_and_then_of_its_hosts_rule(tmp_path, monkeypatch):
    monkeypatch.setattr(network_module, "_PROC", tmp_path)
    for folder in ("self", "sys/kernel"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "sys/kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    (tmp_path / "self/status").write_text("Seccomp:\t0\n")
    assert "Docker" not in network_module._explain(errno.EPERM)
    (tmp_path / "self/status").write_text("Seccomp:\t2\n")
    said = network_module._explain(errno.EPERM)
    assert said.index("seccomp=unconfined") < said.index("unprivileged_userns=0` on the host")
