"""The workloads and cases on their own, with no tracer: they must be able to fail."""

import socket
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from tracerig.model import template
from tracerig.model.case import load_case
from tracerig.model.script import Fault, Script
from tracerig.paths import shipped
from tracerig.process import Network, Tree, clean_environment, complete
from tracerig.provider import Provider
from tracerig.toolchains import build, recipes

CASES = sorted(path.parent for path in shipped().glob("cases/*/case.toml"))
CLIENTS = {
    "gnutls-real": (),
    "nspr-write-real": (),
    "nspr-send-real": (),
    "openssl-linked": (),
    "openssl-dlopen": (),
    "go-net-http": (),
    "go-library": (),
    "go-cgo-openssl": (),
    "node": (shipped() / "workloads/node/fetch.mjs",),
    "python-client": (shipped() / "workloads/python/httpx_client.py",),
}
TEXT = 'a "quoted" \\ 안녕🦀\u2028\x01 reply'
PROMPT = 'a "quoted"\n\\ 请只输出'


@pytest.fixture(scope="module")
def network():
    with Network() as isolated:
        yield isolated


@pytest.fixture(scope="module")
def providers(network, tmp_path_factory):
    """One that answers and one that cuts every reply short. Each has a CA of its own."""
    with (
        Provider(Script(text=TEXT), tmp_path_factory.mktemp("good"), network=network) as good,
        Provider(Script(faults=(Fault(kind="cut"),)), tmp_path_factory.mktemp("cut"), network=network) as cut,
    ):
        yield good, cut


def launch(name, url, ca_file, home):
    artifact = build(recipes()[name])
    trust = dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], str(ca_file))
    env = clean_environment(home, artifact.bin_dirs) | trust | {"OPENAI_API_KEY": "sk-dummy-key"}
    return [
        artifact.path,
        *CLIENTS.get(name, ()),
        "--url",
        f"{url}/v1",
        "--model",
        "m",
        "--prompt",
        PROMPT,
    ], env


@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_prints_its_pid_and_the_reply_or_else_fails(name, providers, network, tmp_path):
    good, cut = providers
    argv, env = launch(name, good.tls_base_url, good.ca_file, tmp_path)
    with Tree(argv, env=env, network=network, stdout=subprocess.PIPE) as tree:
        assert tree.stdout.read().decode() == f"pid={tree.pid}\n{TEXT}\n"
        assert tree.wait() == 0

    for provider, why in ((good, "the certificate is not trusted"), (cut, "the reply is cut short")):
        argv, env = launch(name, provider.tls_base_url, cut.ca_file, tmp_path)
        done = complete(argv, timeout=120, env=env, network=network)
        assert (done.returncode, done.stdout.count(b"\n")) == (1, 1), why


@pytest.mark.parametrize("name", ["gnutls-controlled", "nspr-write-controlled", "nspr-send-controlled"])
def test_a_test_library_puts_nothing_readable_on_its_socket(name, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as reserved, socket.socket(socket.AF_UNIX) as relay:
        port = reserved.getsockname()[1]
        relay.bind(f"\0tracerig-relay-{port}")
        relay.listen()
        argv, env = launch(name, f"https://127.0.0.1:{port}", "unused", tmp_path)
        with Tree(argv, env=env), relay.accept()[0] as wire:
            wire.shutdown(socket.SHUT_WR)
            sent = wire.makefile("rb").read()
    plain = bytes(byte ^ 0xA5 for byte in sent)
    for word in (b"POST /v1/chat/completions", b"sk-dummy-key", b"messages"):
        assert word in plain
        assert word not in sent


@pytest.mark.parametrize("name", ["go-net-http", "go-library", "go-cgo-openssl"])
def test_the_go_clients_are_stripped_and_only_one_links_openssl(name):
    with build(recipes()[name]).path.open("rb") as file:
        elf = ELFFile(file)
        assert not elf.has_section(".symtab")
        needed = [
            tag.needed for each in elf.iter_segments("PT_DYNAMIC") for tag in each.iter_tags("DT_NEEDED")
        ]
    assert any(each.startswith("libssl.so") for each in needed) == (name == "go-cgo-openssl")


def test_the_go_case_tells_the_tracer_nothing():
    for run in load_case(shipped() / "cases" / "go-net-http").runs:
        assert set(run.env) == {"OPENAI_API_KEY", "SSL_CERT_FILE"}
        assert run.command[1::2] == ("--url", "--model", "--prompt")
        assert (run.files, run.companion) == ({}, ())


def test_the_split_characters_are_on_the_wire_unescaped(network, tmp_path):
    (run,) = load_case(shipped() / "cases" / "hard-split-characters").runs
    assert run.provider.write_bytes == 1
    with Provider(run.provider, tmp_path, network=network) as provider:
        argv, env = launch("openssl-linked", provider.tls_base_url, provider.ca_file, tmp_path)
        assert complete(argv, timeout=120, env=env, network=network).returncode == 0
    (connection,) = provider.ledger().connections
    for character in "안🦀\u0085\u2028":
        assert character.encode() in connection.inbound.data


@pytest.mark.parametrize(
    "run", load_case(shipped() / "cases" / "hard-grandchild").runs, ids=lambda run: run.name
)
def test_the_grandchild_is_neither_the_command_nor_its_child(run):
    shells = run.command[: run.command.index("${build.openssl-linked}")]
    with Tree([*shells, "/bin/sh", "-c", "echo $$ $PPID"], stdout=subprocess.PIPE) as tree:
        own, parent = map(int, tree.stdout.read().split())
        assert tree.pid not in (own, parent)


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_a_case_names_only_recipes_and_scripts_that_exist(folder):
    case = load_case(folder)
    assert {name for run in case.runs for name in run.builds} <= set(recipes([folder]))
    assert "\n" not in case.description
    for word in (word for run in case.runs for word in (*run.command, *run.companion)):
        if template.names(word) == {"workloads"}:
            assert (shipped() / word.replace("${workloads}", "workloads")).is_file()
