"""`tracerig trace` as a user runs it: the real engine, real clients and the local provider."""

import hashlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.recorder.helpers import KEY, TRACERIG, chat_body, stored, tracerig
from tracerig.model.script import Script
from tracerig.paths import shipped
from tracerig.process import clean_environment
from tracerig.provider import Provider
from tracerig.recorder import open_trace
from tracerig.toolchains import tool

REPLY = "the reply, 안녕"


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with Provider(Script(text=REPLY), tmp_path_factory.mktemp("provider")) as running:
        yield running


@pytest.fixture(scope="module")
def environment(provider, tmp_path_factory):
    authority = str(provider.ca_file)
    return clean_environment(tmp_path_factory.mktemp("home")) | {
        "PATH": os.environ["PATH"],
        "OPENAI_API_KEY": KEY.decode(),
        **dict.fromkeys(["SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"], authority),
    }


@pytest.fixture
def trace(path, environment):
    def run(*command, options=(), **settings):
        return tracerig("trace", "-o", path, *options, "--", *command, env=environment, **settings)

    return run


@pytest.fixture
def curl(provider):
    url = f"{provider.tls_base_url}/v1/chat/completions"
    headers = ["-H", f"Authorization: Bearer {KEY.decode()}", "-H", "Content-Type: application/json"]
    return [installed("curl"), "-sS", url, *headers, "--data-binary", chat_body().decode()]


@pytest.fixture(scope="module")
def go_clients(tmp_path_factory):
    built = {name: tmp_path_factory.mktemp("go") / name for name in ("plain", "stripped")}
    go = tool("go")
    for name, flags in (("plain", ""), ("stripped", "-s -w")):
        command = [go.path, "build", "-buildvcs=false", "-trimpath", f"-ldflags={flags}", "-o", built[name]]
        settings = go.environment() | {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
        subprocess.run([*command, "./cmd/net-http"], cwd=shipped() / "workloads/go", env=settings, check=True)
    return built


def installed(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on PATH")


def shown(path):
    return json.loads(tracerig("show", path, "--json", check=True).stdout)


def calls_in(path):
    with open_trace(path) as trace:
        return list(trace.calls())


@pytest.mark.parametrize("protocol", ["--http1.1", "--http2"])
def test_curl_over_https(trace, curl, path, provider, protocol):
    result = trace(*curl, protocol, options=["--expect-calls", "1", "--name", "first try"])
    assert (result.returncode, result.stderr.decode()) == (
        0,
        f"tracerig: 1 LLM call, health clean, in {path}\n",
    )
    (call,) = shown(path)["calls"]
    expected = {
        "source": "TlsUserSpace",
        "server_port": provider.port,
        "api": "openai-chat",
        "model": "model-a",
        "http_status": 200,
        "status": "success",
        "request_sha256": hashlib.sha256(chat_body()).hexdigest(),
        "response_sha256": hashlib.sha256(result.stdout).hexdigest(),
        "text": REPLY,
    }
    assert {key: call[key] for key in expected} == expected
    outline = tracerig("show", path).stdout.decode()
    assert outline.startswith("first try: 1 LLM call")
    assert f"reply: {REPLY}" in outline
    assert "Authorization: Bearer ***" in outline
    assert list(path.parent.iterdir()) == [path]
    assert KEY not in stored(path)


def test_a_large_body_over_tls(trace, curl, path, tmp_path):
    (tmp_path / "body").write_bytes(body := chat_body("x" * 2_000_000))
    trace(*curl[:-1], f"@{tmp_path / 'body'}", "-H", f"X-Padding: {'p' * 8000}", check=True)
    assert [call.request_sha256 for call in calls_in(path)] == [hashlib.sha256(body).hexdigest()]


def test_fetch_in_node(trace, path, provider):
    script = "fetch(process.argv[1], {method: 'POST', body: process.argv[2]}).then((reply) => reply.text())"
    url = f"{provider.tls_base_url}/v1/chat/completions"
    trace(
        tool("node").path,
        "-e",
        script,
        url,
        chat_body().decode(),
        options=["--expect-calls", "1"],
        check=True,
    )
    assert [(call.source, call.text) for call in calls_in(path)] == [("TlsUserSpace", REPLY)]


def test_go_gives_the_same_call_stripped_or_not(trace, path, provider, go_clients):
    seen = set()
    for client in go_clients.values():
        trace(client, "--url", f"{provider.tls_base_url}/v1", "--model", "m", "--prompt", "hi", check=True)
        (call,) = calls_in(path)
        seen.add((call.library, call.status, call.text, call.request_sha256, call.usage))
    assert [each[:3] for each in seen] == [("go", "success", REPLY)]


def test_a_tls_client_with_no_probe_points_is_named(trace, path, provider, go_clients, tmp_path):
    client = tmp_path / "unknown-stack"
    client.write_bytes(
        go_clients["stripped"].read_bytes().replace(b"crypto/tls.(*Conn)", b"crypto/tls.(*Link)")
    )
    client.chmod(0o755)
    command = [client, "--url", f"{provider.tls_base_url}/v1", "--model", "m", "--prompt", "hi"]
    result = trace(*command, options=["--expect-calls", "0"])
    assert (result.returncode, REPLY in result.stdout.decode()) == (125, True)
    report = shown(path)
    assert (report["health"], report["calls"]) == ("degraded", [])
    assert "unknown-stack" in " ".join(report["diagnostics"])
    assert b"unknown-stack" in result.stderr


def test_streams_and_status_pass_through(trace):
    result = trace("sh", "-c", 'cat; echo "$@" >&2; exit 7', "sh", "--", "-o", input=b"\xff\0in")
    assert (result.returncode, result.stdout) == (7, b"\xff\0in")
    assert result.stderr.startswith(b"-- -o\ntracerig: 0 LLM calls, health clean")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGPIPE])
def test_it_dies_by_the_signal_that_the_command_died_by(trace, path, number):
    script = f"kill -{number} $$"
    assert trace("env", "--default-signal", "sh", "-c", script).returncode == -number
    with open_trace(path) as recorded:
        assert (recorded.state, recorded.run.returncode) == ("finished", -number)


def test_the_command_gets_the_environment_that_the_tracer_was_given(path):
    given = {"PATH": os.environ["PATH"], "ODD": "a=b \udcff", "EMPTY": ""}  # so the locale is C
    untraced = subprocess.run(["env"], env=given, capture_output=True).stdout
    assert tracerig("trace", "-o", path, "--", "env", env=given).stdout == untraced


def test_too_few_calls(trace):
    result = trace("true", options=["--expect-calls", "1"])
    assert result.returncode == 125
    assert b"--expect-calls 1 is not met: there were 0" in result.stderr


def test_the_status_survives_a_closed_standard_error_and_a_spoilt_trace(trace, path):
    inner = shlex.join([*TRACERIG, "trace", "-o", str(path), "--", "sh", "-c", "exit 7"])
    result = subprocess.run(f"{inner} 2>&-", shell=True, capture_output=True)
    assert (result.returncode, result.stdout) == (7, b"")
    result = trace("sh", "-c", 'rm "$0"; echo notes > "$0"; exit 7', path)
    assert (result.returncode, b"cannot be put back" in result.stderr) == (7, True)
    assert path.read_text() == "notes\n"


@pytest.mark.parametrize("removed", ["", "t.db"], ids=["its folder", "the file"])
def test_a_trace_that_the_command_removes_is_put_back(trace, curl, path, removed):
    script = f'{shlex.join(curl)}; rm -r "$0"; {shlex.join(curl)}'
    trace("sh", "-c", script, path.parent / removed, options=["--expect-calls", "2"], check=True)
    assert [call.text for call in calls_in(path)] == [REPLY, REPLY]
    assert (path.stat().st_mode & 0o777, list(path.parent.iterdir())) == (0o600, [path])


def test_closed_streams_stay_closed_for_the_command(path):
    script = "for n in 0 1 2; do [ -e /proc/$$/fd/$n ] && exit 1$n; done; exit 7"
    traced = shlex.join([*TRACERIG, "trace", "-o", str(path), "--", "sh", "-c", script])
    assert subprocess.run(f"{traced} <&- >&- 2>&-", shell=True).returncode == 7
    show = shlex.join([*TRACERIG, "show", str(path)])
    result = subprocess.run(f"{show} >&-", shell=True, capture_output=True)
    assert (result.returncode, result.stderr) == (2, b"tracerig: standard output is closed.\n")


def test_it_says_when_it_killed_what_the_command_left_running(trace):
    result = trace("sh", "-c", "sleep 60 &")
    assert (result.returncode, b"survivor-killed" in result.stderr) == (0, True)


def test_a_launch_that_fails_leaves_no_trace(trace, path, tmp_path):
    (script := tmp_path / "script").write_text("#!/no/such/interpreter\n")
    script.chmod(0o755)
    assert trace(script).returncode == 127
    assert not list(path.parent.glob(f"{path.name}*"))


def test_a_command_that_cannot_run_costs_no_earlier_trace(trace, path, tmp_path):
    trace("true", check=True)
    before = path.read_bytes()
    (tmp_path / "notes").write_text("not a program")
    assert trace("no-such-command").returncode == 127
    assert trace(tmp_path / "notes").returncode == 126
    assert path.read_bytes() == before


def test_a_refused_output_file_stops_it_before_the_command_runs(trace, path):
    path.write_text("notes")
    result = trace("echo", "ran")
    assert (result.returncode, result.stdout, path.read_text()) == (2, b"", "notes")


def test_after_sigkill_the_file_has_what_had_happened(curl, path, environment):
    command = [*TRACERIG, "trace", "-o", path, "--", "sh", "-c", f"{shlex.join(curl)}; exec cat"]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tracer:
        assert tracer.stdout.readline()
        while [call.status for call in calls_in(path)] != ["success"]:
            time.sleep(0.02)  # a commit is not an event that can be waited for
        assert shown(path)["state"] == "running"
        tracer.kill()
    report = shown(path)
    assert (report["state"], report["health"]) == ("incomplete", "degraded")
    assert [call["text"] for call in report["calls"]] == [REPLY]
    assert KEY not in stored(path)


def test_on_a_full_disk_the_agent_goes_on(curl, path, environment, tmp_path):
    small = tmp_path / "small"
    small.mkdir()
    private = [installed("unshare"), "--map-root-user", "--mount", "sh", "-c"]
    mount = f"mount -t tmpfs -o size=1m none {small}"
    if subprocess.run([*private, mount], capture_output=True).returncode:
        pytest.skip("a small file system needs a user namespace, which is not allowed here")
    (tmp_path / "body").write_bytes(chat_body(os.urandom(1_500_000).hex()))
    show = shlex.join([*TRACERIG, "show", "--json", f"{small}/t.db"])
    agent = (
        f"{shlex.join(curl)} >/dev/null; for _ in $(seq 99); do {show} | grep -q success && break; done;"
        f"{shlex.join(curl[:-1])} @{tmp_path}/body >/dev/null && {shlex.join(curl)} >/dev/null && exit 7"
    )
    traced = shlex.join([*TRACERIG, "trace", "-o", f"{small}/t.db", "--", "sh", "-c", agent])
    result = subprocess.run(
        [*private, f"{mount}; {traced}; echo $? >&2; {show}"], env=environment, capture_output=True, text=True
    )
    assert "disk is full" in result.stderr
    assert result.stderr.endswith("\n7\n")
    report = json.loads(result.stdout)
    assert (report["state"], report["health"]) == ("incomplete", "degraded")
    assert [call["text"] for call in report["calls"]] == [REPLY]


def test_a_command_with_no_traffic_loads_no_decoder(path):
    command = [sys.executable, "-X", "importtime", "-m", "tracerig", "trace", "-o", path, "--", "true"]
    subprocess.run(command, capture_output=True, check=True)  # so that its probe plans are cached
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "sqlite3" in loaded
    assert not loaded & {"tracerig.recorder.decode", "hpack", "httpx", "rich", "google.protobuf"}


def test_a_command_that_cannot_start_costs_no_earlier_trace(path, tmp_path, environment):
    assert tracerig("trace", "-o", path, "--", "true", env=environment).returncode == 0
    before = path.read_bytes()
    (script := tmp_path / "script").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    script.chmod(0o755)
    done = tracerig("trace", "-o", path, "--", script, env=environment, text=True)
    assert (done.returncode, "CRLF" in done.stderr, path.read_bytes()) == (127, True, before)


@pytest.mark.parametrize("place", ["read-only", "no/such/folder"])
def test_a_place_that_cannot_be_written_is_refused_and_nothing_runs(tmp_path, environment, place):
    assert tracerig("trace", "-o", tmp_path / "read-only", "--", "true", env=environment).returncode == 0
    (tmp_path / "read-only").chmod(0o400)
    done = tracerig(
        "trace", "-o", tmp_path / place, "--", "touch", tmp_path / "ran", env=environment, text=True
    )
    assert (done.returncode, place in done.stderr, (tmp_path / "ran").exists()) == (2, True, False)


def test_a_program_that_tracing_changes_is_named_once_while_the_command_runs(path, environment):
    debugger = shlex.join([sys.executable, "-c", "import ctypes; ctypes.CDLL(None).ptrace(0, 0, 0, 0)"])
    argv = [*TRACERIG, "trace", "-o", path, "--", "sh", "-c", f"{debugger}; {debugger}; read x"]
    with subprocess.Popen(
        argv, env=environment, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        assert f"program-changed: {os.path.realpath(sys.executable)}" in run.stderr.readline()
        assert "program-changed" not in run.communicate("\n")[1]
