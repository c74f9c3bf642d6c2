import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import psutil
import pytest

from tracerig.errors import InputError
from tracerig.process import Crew, Tree, clean_environment, wait_any

# Prints the pids of two sleepers, one of which has left the session and ignores SIGTERM.
SLEEPERS = """
sleep 600 & echo $!
setsid sh -c 'trap "" TERM; echo $$; exec sleep 600' &
"""


def sleepers(stream):
    return [psutil.Process(int(stream.readline())) for _ in range(2)]


def test_return_code_and_streams_pass_through():
    with Tree(["sh", "-c", "cat; echo oops >&2; exit 7"], stdin=PIPE, stdout=PIPE, stderr=PIPE) as tree:
        tree.stdin.write(b"hello")
        tree.stdin.close()
        assert (tree.stdout.read(), tree.stderr.read(), tree.wait()) == (b"hello", b"oops\n", 7)


def test_death_by_signal_is_a_negative_return_code():
    with Tree(["sleep", "600"]) as tree:
        assert tree.poll() is None
        tree.send_signal(signal.SIGINT)
        assert tree.wait() == -signal.SIGINT


def test_nothing_outlives_the_command_and_its_pipes_close():
    with Tree(["sh", "-c", SLEEPERS + "read go"], stdin=PIPE, stdout=PIPE) as tree:
        left = sleepers(tree.stdout)
        tree.stdin.close()
        assert tree.stdout.read() == b""
        tree.wait()
        assert not any(process.is_running() for process in left)


def test_stop_kills_what_ignores_sigterm():
    with Tree(["sh", "-c", 'trap "" TERM' + SLEEPERS + "wait"], stdout=PIPE) as tree:
        left = sleepers(tree.stdout)
        assert tree.stop(grace=0.1)
        assert tree.returncode == -signal.SIGKILL
        assert not any(process.is_running() for process in left)


def test_stop_gives_the_command_its_grace():
    script = "trap 'exit 3' TERM; echo ready; while :; do sleep 600 & wait; done"
    with Tree(["sh", "-c", script], stdout=PIPE) as tree:
        tree.stdout.readline()
        assert tree.stop(grace=60)
        assert tree.returncode == 3


def test_nothing_outlives_a_killed_owner():
    owner_code = f"from tracerig.process import Tree; Tree(['sh', '-c', {SLEEPERS + 'wait'!r}]).wait()"
    with subprocess.Popen([sys.executable, "-c", owner_code], stdout=PIPE) as owner:
        left = sleepers(owner.stdout)
        owner.kill()
        assert psutil.wait_procs(left, timeout=30)[1] == []


def test_a_deadline_leaves_the_tree_running():
    with Tree(["sleep", "600"]) as tree:
        with pytest.raises(subprocess.TimeoutExpired):
            tree.wait(0.01)
        assert psutil.pid_exists(tree.pid)
    assert not psutil.pid_exists(tree.pid)


def test_a_held_process_runs_nothing_until_released():
    with Tree(["sh", "-c", "echo $$"], stdout=PIPE, hold=True) as tree:
        assert psutil.Process(tree.pid).exe() == os.path.realpath(sys.executable)
        tree.release()
        assert int(tree.stdout.read()) == tree.pid


def test_a_missing_command_is_a_clear_error():
    with pytest.raises(InputError, match="cannot run no-such-program: No such file"):
        Tree(["no-such-program"])


def test_the_command_gets_only_what_it_was_given(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the user's own")
    env = clean_environment(tmp_path / "home")
    script = "env -u PWD; ls /proc/$$/fd; grep -E 'Sig(Ign|Blk)' /proc/self/status"
    with Tree(["sh", "-c", script], env=env, stdout=PIPE) as tree:
        lines = tree.stdout.read().decode().splitlines()
    assert dict(line.split("=", 1) for line in lines if "=" in line).keys() - {"SHLVL", "_"} == env.keys()
    assert [line for line in lines if line.isdigit()] == ["0", "1", "2"]
    assert [int(line.split()[1], 16) for line in lines if line.startswith("Sig")] == [0, 0]


def test_wait_any_names_the_tree_that_ended():
    with Tree(["sleep", "600"]) as slow, Tree(["true"]) as quick:
        assert wait_any([slow, quick]) == [quick]


def test_aborting_a_crew_ends_its_trees_and_refuses_it_new_ones_but_spares_all_others():
    crew = Crew()
    with (
        ThreadPoolExecutor(1, initializer=crew.join) as pool,
        pool.submit(Tree, ["sleep", "600"]).result() as theirs,
        Tree(["cat"], stdin=PIPE) as ours,
    ):
        crew.abort()
        assert theirs.wait() == -signal.SIGKILL
        assert isinstance(pool.submit(Tree, ["true"]).exception(), KeyboardInterrupt)
        ours.stdin.close()
        with Tree(["true"]) as later:
            assert (ours.wait(), later.wait()) == (0, 0)


def test_a_tree_that_one_thread_saw_end_has_ended_for_the_others_too():
    with Tree(["sh", "-c", "read go"], stdin=PIPE) as tree:
        waiter = threading.Thread(target=tree.wait)
        waiter.start()
        tree.stdin.close()
        waiter.join()
        # What made the descriptor readable must still be there, whether or not the keeper has exited yet.
        assert os.read(tree.fileno(), 1)
