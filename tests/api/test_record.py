import gc
import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from tracerig import open_trace, record
from tracerig.errors import InputError, TracerigError

KEY = "7Zr0aVb5NcY8uHd3KtP6wq"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    return tmp_path


@pytest.mark.parametrize(
    ("line", "status"), [("true", 0), ("exit 2", 2), ("exit 127", 127), ("kill $$", -15)]
)
def test_the_exit_status_is_on_the_trace(line, status):
    with record(["sh", "-c", line]) as trace:
        assert (trace.state, trace.run.returncode, trace.run.name) == ("finished", status, "sh")


def test_the_command_has_our_streams_and_no_other_descriptor_and_tracerig_prints_nothing(capfd):
    record(["sh", "-c", "ls /proc/$$/fd; echo said >&2"]).close()
    assert capfd.readouterr() == ("0\n1\n2\n", "said\n")


def test_the_default_environment_is_pythons_of_the_moment(monkeypatch, capfd):
    monkeypatch.setenv("SET_LATE", "yes")
    record(["printenv", "SET_LATE"]).close()
    assert capfd.readouterr().out == "yes\n"


def test_env_is_all_that_the_command_gets_and_does_not_act_on_the_tracer(capfdbinary):
    record(["env"], env={"PYTHONHOME": "/nowhere", "ODD": "\udcff"}).close()
    assert capfdbinary.readouterr() == (b"PYTHONHOME=/nowhere\nODD=\xff\n", b"")


def test_a_key_in_env_is_masked(folder):
    with record(["true", KEY], env={"MY_API_KEY": KEY}, output="t.db") as trace:
        assert trace.run.command == ("true", "***")
    assert KEY.encode() not in (folder / "t.db").read_bytes()


def test_the_program_is_found_from_cwd_and_env_but_output_is_ours(folder, capfd):
    (folder / "in").mkdir()
    (folder / "in/where").write_text("#!/bin/sh\npwd\n")
    (folder / "in/where").chmod(0o755)
    record(["./where"], cwd="in", output="a.db").close()
    record(["where"], env={"PATH": str(folder / "in")}, output=folder / "b.db").close()
    record([folder / "in/where"], cwd=folder / "in").close()
    assert capfd.readouterr().out.split() == [f"{folder}/in", str(folder), f"{folder}/in"]
    assert sorted(file.name for file in folder.glob("*.db")) == ["a.db", "b.db"]


def test_a_temporary_file_lasts_as_long_as_its_trace(folder):
    with record(["true"]) as trace:
        pass
    open_trace(trace.path).close()
    del trace
    gc.collect()
    assert list((folder / "tmp").iterdir()) == []


def test_a_default_socket_timeout_does_not_limit_the_command():
    socket.setdefaulttimeout(0.001)
    try:
        assert record(["true"]).run.returncode == 0
    finally:
        socket.setdefaulttimeout(None)


@pytest.mark.parametrize(
    ("argv", "options", "said"),
    [
        (["no-such-program"], {}, "cannot run no-such-program"),
        (["true"], {"env": {"PATH": "/nowhere"}}, "cannot run true"),
        (["true"], {"cwd": "gone"}, "cannot enter gone"),
        (["true"], {"env": {"A=B": ""}}, "cannot name an environment variable"),
        (["true", "\0"], {}, "NUL"),
        ([], {}, "empty"),
        ("echo hi", {}, "a list of words"),
    ],
)
def test_bad_input_is_an_error_and_costs_no_earlier_trace(folder, capfd, argv, options, said):
    record(["true"], output="t.db").close()
    before = (folder / "t.db").read_bytes()
    for output in ("t.db", None):
        with pytest.raises(InputError, match=said):
            record(argv, output=output, **options)
    assert (folder / "t.db").read_bytes() == before
    assert list((folder / "tmp").iterdir()) == []
    assert capfd.readouterr().err == ""


def test_what_only_the_tracer_finds_wrong_is_raised_in_its_words(folder):
    (folder / "script").write_text("#!/nowhere\n")
    (folder / "script").chmod(0o755)
    with pytest.raises(TracerigError, match="interpreter"):
        record(["./script"])
    with pytest.raises(InputError, match="exists and is not a trace"):
        record(["true"], output="script")


def test_a_killed_tracer_is_an_error():
    with pytest.raises(TracerigError, match="ended early, with signal 9"):
        record(["sh", "-c", "kill -9 $PPID; sleep 600"])


@pytest.mark.parametrize(
    ("send", "number", "traps", "ending"),
    [
        (os.killpg, signal.SIGINT, "trap 'exit 7' INT", ("finished", 7)),
        (os.kill, signal.SIGINT, "trap 'exit 8' TERM", ("finished", 8)),
        (os.kill, signal.SIGINT, "trap '' TERM", ("incomplete", None)),
        (os.kill, signal.SIGKILL, ":", ("incomplete", None)),
    ],
)
def test_an_interrupted_or_killed_caller_leaves_a_trace_and_no_process(send, number, traps, ending):
    line = f"{traps}; sleep 600 & echo ready; wait"
    source = f"import tracerig; tracerig.record(['sh', '-c', {line!r}], output='t.db')"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source], start_new_session=True, **pipes) as caller:
        assert caller.stdout.readline() == b"ready\n"
        assert len(psutil.Process(caller.pid).children(recursive=True)) == 3
        send(caller.pid, number)
        # Each of those holds the pipes for as long as it lives.
        _, said = caller.communicate(timeout=60)
    assert caller.returncode == -number
    assert said.count(b"Traceback") == (number == signal.SIGINT)
    with open_trace("t.db") as trace:
        assert (trace.run.end_ns is not None, trace.run.returncode) == (ending[0] == "finished", ending[1])
