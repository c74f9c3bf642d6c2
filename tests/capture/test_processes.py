"""Starting, following and ending the tree."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from tests.capture.helpers import ENVIRONMENT, find_plans, python, trace
from tests.forbid import forbidding
from tracerig.recorder.capture import Capture, LaunchError, check_support
from tracerig.recorder.capture.events import Data, Diagnostic, Executed, Exited, Forked

CHECK = [sys.executable, "-c", "from tracerig.recorder.capture import check_support; check_support()"]


@pytest.mark.parametrize(("script", "returncode"), [("exit 0", 0), ("exit 42", 42), ("kill -ABRT $$", -6)])
def test_the_return_code_is_the_commands(script, returncode):
    assert trace(["sh", "-c", f"ulimit -c 0; {script}"]).returncode == returncode


def test_the_environment_is_the_present_one(monkeypatch, capfd):
    monkeypatch.setenv("SET_IN_PYTHON", "a=b \udcff")
    monkeypatch.delenv("LD_PRELOAD", raising=False)
    with Capture(["sh", "-c", 'printf %s "$SET_IN_PYTHON" | od -An -tx1'], find_plans) as capture:
        list(capture)
    assert bytes.fromhex(capfd.readouterr().out) == b"a=b \xff"


def test_forks_execs_and_exits_are_reported_in_order():
    root, forked, child, child_end, root_end = trace(["sh", "-c", "/bin/true 'a b' '' \udcff; exit 3"]).events
    assert (type(forked), forked.parent_pid) == (Forked, root.pid)
    assert (child.pid, child.executable) == (forked.pid, os.path.realpath("/bin/true"))
    assert child.argv == (b"/bin/true", b"a b", b"", b"\xff")
    assert [(end.pid, end.returncode) for end in (child_end, root_end)] == [(child.pid, 0), (root.pid, 3)]


def test_exec_from_a_thread_is_followed(server):
    inner = python("ask(secure())", server.port)
    source = f"""
        def work(number):
            os.execv(sys.executable, {inner}) if number == 3 else os.read(os.pipe()[0], 1)
        in_threads(4, work)
    """
    result = trace(python(source))
    result.assert_equals(server, 1)
    assert len(result.of(Executed)) == 2
    assert {event.pid for kind in (Executed, Data, Exited) for event in result.of(kind)} == {
        result.events[0].pid
    }


def test_a_command_that_cannot_run_gives_the_shells_codes(tmp_path):
    (tmp_path / "data").write_text("")
    (tmp_path / "script").write_text("#!/no/such/interpreter\n")
    (tmp_path / "script").chmod(0o755)
    expected = {"no-such-command": (127, "not found"), tmp_path / "data": (126, "cannot be executed")}
    for command, (returncode, words) in (expected | {tmp_path / "script": (127, "interpreter")}).items():
        with pytest.raises(LaunchError, match=words) as raised:
            trace([command])
        assert raised.value.returncode == returncode


def test_a_descendant_may_finish_after_the_root_but_not_stay():
    result = trace(["sh", "-c", "(sleep 0.05; exit 7) & setsid sleep 600 & exit 0"])
    [diagnostic] = result.of(Diagnostic)
    assert (result.returncode, diagnostic.code, diagnostic.degrades) == (0, "survivor-killed", False)
    assert sorted(exited.returncode for exited in result.of(Exited)) == [-signal.SIGTERM, 0, 0, 7]


def test_leaving_early_kills_the_tree_even_with_a_full_queue(server):
    source = "c = connect()\nwhile True: c.sendall(b'POST ' + b'x' * 1_000_000)"
    with Capture(python(source, server.port), find_plans, env=ENVIRONMENT) as capture:
        next(event for batch in capture for event in batch if isinstance(event, Data))
    assert not os.path.exists(f"/proc/{capture.pid}")


def test_the_hosts_other_children_are_left_to_it():
    with subprocess.Popen(["sh", "-c", "exit 5"]) as other:
        os.waitid(os.P_PID, other.pid, os.WEXITED | os.WNOWAIT)
        trace(["true"])
        assert other.wait() == 5


def test_support_is_confirmed_here():
    assert check_support() is None


def test_forbidden_ptrace_is_explained():
    complaint = subprocess.run(forbidding("ptrace", CHECK), capture_output=True, text=True).stderr
    for words in ("MissingPrerequisite: ptrace is not allowed", "SYS_PTRACE", "Yama", "AppArmor"):
        assert words in complaint


def test_being_traced_already_is_explained(capfd):
    assert trace(["env", f"PYTHONPATH={os.pathsep.join(sys.path)}", *CHECK]).returncode == 1
    assert "already being traced" in capfd.readouterr().err


def test_a_survivor_may_clean_up_before_it_is_killed(tmp_path):
    survivor = f"trap 'sleep 0.1; echo tidy > {tmp_path}/out' TERM; echo; while :; do sleep 600 & wait; done"
    result = trace(["sh", "-c", '(sh -c "$0" &) | head -1', survivor])
    assert (tmp_path / "out").read_text() == "tidy\n"
    assert -signal.SIGKILL in [exited.returncode for exited in result.of(Exited)]


def test_a_leak_checker_gets_a_note(tmp_path):
    (tmp_path / "empty.c").write_text("int main(void) { return 0; }")
    subprocess.run(["cc", "-fsanitize=address", tmp_path / "empty.c", "-o", tmp_path / "checked"], check=True)
    note, *_ = trace([tmp_path / "checked"]).of(Diagnostic)
    assert (note.code, note.degrades) == ("program-changed", False)
    assert f"{tmp_path}/checked" in note.message
    (way_round,) = re.findall(r"ASAN_OPTIONS=\S+", note.message)
    result = trace(["env", way_round, tmp_path / "checked"])
    assert (result.returncode, result.of(Diagnostic)) == (0, [])


def test_a_setuid_program_gets_a_note(tmp_path):
    program = shutil.which("su")
    if os.getuid() == 0:
        os.chown(program := shutil.copy("/bin/true", tmp_path), 1, 1)
        os.chmod(program, 0o4755)
    notes = [
        each.message
        for each in trace([program, "--version"]).of(Diagnostic)
        if each.code == "program-changed"
    ]
    assert [os.path.realpath(program) in each and "setuid" in each for each in notes] == [True]
