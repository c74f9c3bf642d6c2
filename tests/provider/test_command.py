"""`tracerig provider`, and the class that starts it."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.provider.helpers import CHAT, call_of, chat, chat_text, connect, only, request_bytes
from tracerig import cli
from tracerig.errors import InputError, TracerigError
from tracerig.model.ledger import read_ledger
from tracerig.model.script import Script
from tracerig.process import Network, Tree
from tracerig.provider import Provider

COMMAND = [sys.executable, "-m", "tracerig", "provider"]


@contextlib.contextmanager
def running(*flags, network=None):
    with Tree([*COMMAND, *flags], stdout=subprocess.PIPE, network=network) as tree:
        yield tree, dict(tree.stdout.readline().decode().rstrip("\n").split("=", 1) for _ in range(4))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT])
def test_with_no_flags_it_takes_the_usual_port_and_leaves_nothing(ending):
    with Network() as network:
        if not network.isolated:
            pytest.skip(f"the usual port may be in use, and {network.reason}")
        with running(network=network) as (tree, said):
            assert list(said) == ["tls_base_url", "ca_file", "ca_dir", "proxy_base_url"]
            assert said["proxy_base_url"] == "http://127.0.0.1:18098"
            assert Path(said["ca_file"]).read_text().startswith("-----BEGIN CERTIFICATE-----")
            tree.send_signal(ending)
            assert tree.wait(60) == 0
    assert not Path(said["ca_file"]).parent.exists()


def test_flags_override_the_script(tmp_path):
    (tmp_path / "script.json").write_text(
        '{"text": "from the file", "send_done": true}', encoding="utf-8-sig"
    )
    flags = ["--script", tmp_path / "script.json", "--local-stream-response-text", "from the flag"]
    flags += ["--local-stream-reasoning-tokens", "2", "--local-tool-command", "ls", "--bind-port", "0"]
    with running(*flags, "--response-chunk-delay-seconds", "0.001") as (_, said):
        url = said["proxy_base_url"] + CHAT
        body = httpx.post(url, json=chat()).content
        called = httpx.post(url, json=call_of("openai-chat", stream=False, tools=True)[1]).json()
    assert (chat_text(body), body.count(b"reasoning_content"), b"[DONE]" in body) == (
        "from the flag",
        2,
        True,
    )
    assert only(called["choices"][0]["message"]["tool_calls"])["function"]["arguments"] == '{"command":"ls"}'


@pytest.mark.parametrize(
    ("flags", "script", "complaint"),
    [
        (["--bind-host", "0.0.0.0"], None, "not a loopback address"),
        (["--bind-host", "example.invalid"], None, "not a loopback address"),
        (["--listen-fd", "999"], None, "not a listening TCP socket"),
        (["--net-pid", "99999999"], None, "no process 99999999"),
        (["--ledger", "/proc/none/ledger"], None, "cannot write /proc/none/ledger"),
        (["--script", "/proc/none"], None, "cannot read /proc/none"),
        ([], '{\r\n"seed": 1,\r\n"deltas": NaN\r\n}', "invalid character (line 3)"),
        ([], "{", "not a JSON object"),
        ([], '{"delta": 3}', "Did you mean 'deltas'?"),
        ([], '{"faults": [{"kind": "stal"}]}', "Did you mean 'stall'?"),
        ([], '{"faults": [{"kind": "status", "headers": {"a": "b\\nc"}}]}', "header 'a' is malformed"),
        ([], '{"echo": "("}', "not a regular expression"),
        ([], '{"echo": "a", "text": "b"}', "both set"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, capfd, flags, script, complaint):
    if script:
        (tmp_path / "script.json").write_text(script)
        flags = ["--script", str(tmp_path / "script.json")]
    assert cli.main(["provider", "--bind-port", "0", *flags]) == 2
    out, err = capfd.readouterr()
    assert complaint in err
    assert (out, len(err.splitlines())) == ("", 2)


@pytest.mark.parametrize(
    "flag",
    [
        "--bind-port=65536",
        "--read-chunk-bytes=0",
        "--timeout-seconds=nan",
        "--local-stream-response-text=caf\udce9",
        "--local-tool-command=caf\udce9",
    ],
)
def test_a_bad_value_names_its_flag(capfd, flag):
    with pytest.raises(SystemExit):
        cli.main(["provider", flag])
    assert f"argument {flag.partition('=')[0]}: " in capfd.readouterr().err


def test_a_port_in_use_leaves_an_earlier_ledger_alone(tmp_path, capfd):
    (ledger := tmp_path / "ledger").write_text("earlier")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            cli.main(["provider", "--bind-port", str(taken.getsockname()[1]), "--ledger", str(ledger)]) == 2
        )
    assert "Address already in use" in capfd.readouterr().err
    assert ledger.read_text() == "earlier"


def test_a_ledger_that_cannot_be_written_ends_the_provider(capfd):
    with running("--bind-port", "0", "--ledger", "/dev/full") as (tree, said):
        httpx.post(said["proxy_base_url"] + CHAT, json=chat())
        assert tree.wait(60) == 2
    assert capfd.readouterr().err.startswith("tracerig: cannot write /dev/full: No space left")


def test_what_arrived_just_before_the_signal_is_in_the_ledger(start):
    provider = start()
    os.kill(provider.pid, signal.SIGSTOP)
    with connect(provider) as sock:
        sock.sendall(request_bytes(chat("last words")))
        os.kill(provider.pid, signal.SIGTERM)
        os.kill(provider.pid, signal.SIGCONT)
        assert only(provider.ledger().calls).messages[0].text == "last words"


def test_a_provider_that_was_killed_gives_no_ledger(tmp_path):
    provider = Provider(Script(), tmp_path)
    os.kill(provider.pid, signal.SIGKILL)
    for _ in range(2):
        with pytest.raises(TracerigError, match="ledger may not be whole"):
            provider.ledger()


def test_a_provider_that_cannot_start_says_why(tmp_path):
    with socket.socket() as idle, pytest.raises(TracerigError, match=r"did not start: .*not a listening"):
        Provider(Script(), tmp_path, listener=idle)


def test_a_second_run_in_a_folder_trusts_only_its_own_ca(tmp_path):
    for _ in range(2):
        with Provider(Script(), tmp_path) as provider:
            assert only(provider.ca_dir.iterdir()).read_bytes() == provider.ca_file.read_bytes()


def test_importing_the_launcher_does_not_import_the_server():
    code = "import sys, tracerig.provider; print({'asyncio', 'h11', 'h2', 'trustme'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_newer_ledger_is_refused(tmp_path):
    (tmp_path / "ledger").write_text('{"version": 2}\n')
    with pytest.raises(InputError, match="format 2"):
        read_ledger(tmp_path / "ledger")
