"""`trace --leave-running`."""

import os
import re
import select
import shlex
import signal
import subprocess

import psutil
import pytest

from tests.capture.test_signals import Terminal
from tests.recorder.helpers import TRACERIG, tracerig
from tracerig import Provider
from tracerig.recorder import open_trace


def leaving(path, script):
    return ["trace", "-o", str(path), "--leave-running", "--", "sh", "-c", script]


def server_in(said):
    return psutil.Process(int(re.search(r"process (\d+) records", said)[1]))


def await_end(process):
    """It is no child of ours, and a container's first process may never reap it."""
    try:
        descriptor = os.pidfd_open(process.pid)
    except ProcessLookupError:
        return
    assert select.select([descriptor], [], [], 60)[0]
    os.close(descriptor)


def test_what_is_left_running_works_on_and_is_recorded(path, tmp_path, environment):
    os.mkfifo(gate := tmp_path / "gate")
    with Provider() as provider:
        body = '{"model": "m", "messages": [{"role": "user", "content": "later"}]}'
        curl = [
            "curl",
            "-sf",
            "--cacert",
            str(provider.ca_file),
            "-d",
            body,
            f"{provider.tls_base_url}/v1/chat/completions",
        ]
        script = f"(cat {gate}; sleep 1.2; {shlex.join(curl)}) >/dev/null 2>&1 & echo out; exit 3"
        done = tracerig(*leaving(path, script), env=environment, text=True, timeout=60)
        assert (done.returncode, done.stdout) == (3, "out\n")
        server = server_in(done.stderr)
        with open_trace(path) as trace:
            assert (trace.state, trace.run.returncode, list(trace.calls())) == ("running", 3, [])
        gate.write_text("")
        await_end(server)
    with open_trace(path) as trace:
        assert (trace.state, trace.health, trace.diagnostics) == ("finished", "clean", [])
        assert [call.status for call in trace.calls()] == ["success"]


def test_sigterm_to_the_tracer_then_ends_both(path, environment):
    done = tracerig(*leaving(path, "sleep 600 >/dev/null 2>&1 &"), env=environment, text=True, timeout=60)
    (server := server_in(done.stderr)).terminate()
    await_end(server)
    with open_trace(path) as trace:
        assert trace.state == "finished"
        assert [each.detail.returncode for each in trace.actions("process.exec")] == [0, -signal.SIGTERM]


@pytest.mark.parametrize(("command", "returncode"), [(["sh", "-c", "exit 4"], 4), (["no-such-command"], 127)])
def test_with_nothing_left_it_is_an_ordinary_run(path, environment, command, returncode):
    done = tracerig("trace", "-o", path, "--leave-running", "--", *command, env=environment, text=True)
    assert (done.returncode, "records" in done.stderr) == (returncode, False)
    assert [file.name for file in path.parent.iterdir()] == [path.name] * (returncode == 4)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_command_once_and_sigkill_ends_the_tree(path, environment, send):
    script = "trap 'echo got' USR1; echo ready; while :; do sleep 600 >/dev/null & wait; done"
    argv = [*TRACERIG, *leaving(path, script)]
    with subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"ready\n"
        send(process.pid, signal.SIGUSR1)
        assert process.stdout.readline() == b"got\n"
        process.kill()
        assert process.stdout.read() == b""


def test_ctrl_z_and_fg_work(path):
    with Terminal(["sh", "-i"]) as terminal:
        terminal.expect("prompt>")
        terminal.type(shlex.join([*TRACERIG, *leaving(path, "echo $((40 + 2)); read x; echo got$x")]) + "\n")
        terminal.expect("42")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        terminal.expect("prompt>")
        terminal.type("fg\nit\n")
        terminal.expect("gotit")
        terminal.expect("health clean")
