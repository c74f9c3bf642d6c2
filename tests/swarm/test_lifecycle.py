import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.swarm.helpers import (
    COMMAND,
    PATIENCE,
    ask,
    edit_state,
    finish,
    folder_of,
    next_event,
    processes_of,
    texts,
    until,
)
from tracerig.agents.swarm import TimedOut, supervisor
from tracerig.errors import InputError, TracerigError


@pytest.mark.parametrize(
    ("ending", "status", "detail"),
    [
        ("pass", "done", "exit 0"),
        ("sys.exit(3)", "failed", "exit 3"),
        ("os.kill(os.getpid(), 9)", "failed", "signal 9"),
    ],
)
def test_an_exit_gives_the_status_and_no_sleeper_survives_it(swarm, scripted, ending, status, detail):
    info = finish(swarm, scripted(f"sleepers(); {ending}"))
    assert (info.status, info.detail, info.pid) == (status, detail, None)
    assert len(next_event(swarm, info.id, "sleepers").data["pids"]) == 2
    assert processes_of(swarm) == []


@pytest.mark.parametrize(
    ("source", "grace", "detail"),
    [
        ("stubborn(); next(lines()); say('last words')", PATIENCE, "exit 0"),
        ("emit('agent_ready'); stay()", PATIENCE, "signal 15"),
        ("stubborn(); server = listen(); stay()", 0.2, "signal 9"),
        ("stubborn(); emit('agent_ready')\nwhile True: say('flood')", 0.2, "signal 9"),
    ],
    ids=["shutdown", "no-inbox", "stubborn", "flooding"],
)
def test_stop_closes_the_inbox_and_ends_the_tree(swarm, scripted, source, grace, detail):
    id = scripted(f"sleepers(); {source}")
    next_event(swarm, id, "agent_ready")
    assert set(next_event(swarm, id, "sleepers").data["pids"]) < {each.pid for each in processes_of(swarm)}
    info = swarm.stop(id, grace=grace)
    assert (info.status, info.detail) == ("killed", detail)
    assert processes_of(swarm) == []
    assert not (folder_of(swarm, id) / "inbox").exists()
    assert ("last words" in texts(swarm, id)) == (detail == "exit 0")
    assert swarm.stop(id) == info


def test_an_agent_outlives_its_starter_and_the_starters_terminal(swarm, stub):
    script = '"$@" </dev/null | cat; kill -HUP 0'
    starter = subprocess.run(
        ["sh", "-c", script, "sh", *COMMAND, "spawn", "--exe", stub],
        start_new_session=True,
        capture_output=True,
    )
    assert starter.returncode == -signal.SIGHUP
    assert ask(swarm, starter.stdout.decode().strip(), "still there?").text == "echo: still there?"


def test_sigterm_to_the_watcher_is_a_stop(swarm, stub):
    info = swarm.spawn(exe=stub)
    os.kill(info.watcher_pid, signal.SIGTERM)
    assert finish(swarm, info.id).status == "killed"


def test_a_killed_watcher_takes_the_tree_with_it_and_loses_no_logged_event(swarm, scripted):
    id = scripted("sleepers(); stubborn()\nfor number in range(10**9): emit('count', number=number)")
    next_event(swarm, id, "count", 500)
    log = folder_of(swarm, id) / "events.jsonl"
    before = log.read_bytes()
    os.kill(swarm.info(id).watcher_pid, signal.SIGKILL)
    info = finish(swarm, id)
    assert (info.status, info.detail, info.pid) == ("failed", "its watcher died", None)
    assert processes_of(swarm) == []
    assert log.read_bytes().startswith(before)
    numbers = [event.data["number"] for event in swarm.events(id) if event.type == "count"]
    assert numbers == list(range(len(numbers)))


def test_a_recorded_pid_that_now_belongs_to_another_process(swarm, stub):
    info = swarm.spawn("first task", exe=stub)
    swarm.reply(info.id, timeout=PATIENCE)
    watcher, child = psutil.Process(info.watcher_pid), psutil.Process(info.pid)
    watcher.suspend()
    child.kill()
    watcher.kill()
    finish(swarm, info.id)
    # Blocked signals stay pending, where they can be counted.
    with subprocess.Popen(
        ["sleep", "600"], preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    ) as other:

        def reuse(state):
            assert state["status"] == "running"
            state["pid"] = state["watcher_pid"] = state["keeper"]["pid"] = other.pid

        try:
            edit_state(swarm, info.id, reuse)
            assert [each.status for each in swarm.agents()] == ["failed"]
            assert swarm.stop(info.id, grace=0).status == "failed"
            with pytest.raises(InputError, match="is not running"):
                swarm.send(info.id, "anyone?")
            assert swarm.resume(info.id).generation == 2
            assert ask(swarm, info.id, "again").text == "echo: again"
            swarm.stop(info.id)
            with open(f"/proc/{other.pid}/status") as status:
                assert [int(line.split()[1], 16) for line in status if "Pnd:" in line] == [0, 0]
            assert other.poll() is None
        finally:
            other.kill()
    assert texts(swarm, info.id) == ["echo: first task", "echo: again"]
    assert next_event(swarm, info.id, "lost").data == {"generation": 1}


def test_a_resume_waits_for_the_tree_of_a_killed_watcher(swarm, stub, monkeypatch):
    info = swarm.spawn(exe=stub)
    keeper = psutil.Process(info.pid).parent()
    # A stopped process gets SIGCONT when its group is orphaned, but the keeper's always was.
    keeper.suspend()
    until(lambda: keeper.status() == psutil.STATUS_STOPPED)
    os.kill(info.watcher_pid, signal.SIGKILL)
    until(lambda: swarm.info(info.id).status == "failed")
    with monkeypatch.context() as patch:
        patch.setattr(supervisor, "_END_SECONDS", 0.1)
        with pytest.raises(TimedOut, match="have not ended yet"):
            swarm.resume(info.id)
    keeper.resume()
    assert swarm.resume(info.id).generation == 2
    assert not psutil.pid_exists(info.pid)


def attempts(action, count=4):
    """The results of those that succeeded, out of several at once."""

    def attempt(_):
        try:
            return action()
        except InputError as error:
            return error

    with ThreadPoolExecutor(count) as pool:
        results = list(pool.map(attempt, range(count)))
    assert all("already" in str(each) for each in results if isinstance(each, InputError))
    return [each for each in results if not isinstance(each, InputError)]


def test_of_several_spawns_or_resumes_at_once_one_wins(swarm, stub):
    assert len(attempts(lambda: swarm.spawn("task", exe=stub, name="a"))) == 1
    assert swarm.reply("a", timeout=PATIENCE).text == "echo: task"
    assert [info.status for info in attempts(lambda: swarm.stop("a"))] == ["killed"] * 4
    assert [info.generation for info in attempts(lambda: swarm.resume("a"))] == [2]
    ask(swarm, "a", "more")
    assert [event.data["step"] for event in swarm.events("a") if event.type == "turn_end"] == [1, 2]
    swarm.stop("a")
    assert processes_of(swarm) == []


def test_a_stop_during_a_spawn_ends_the_agent(swarm, stub, monkeypatch):
    popen, stops = subprocess.Popen, []
    ask_to_stop, asked = supervisor.liveness.ask_to_stop, []
    monkeypatch.setattr(supervisor.liveness, "ask_to_stop", lambda *given: asked.append(ask_to_stop(*given)))

    def before_the_watcher_exists(*arguments, **options):
        assert (swarm.info("a").status, swarm.info("a").activity) == ("running", "starting")
        stops.append(pool.submit(swarm.stop, "a"))
        until(lambda: asked)
        return popen(*arguments, **options)

    monkeypatch.setattr(subprocess, "Popen", before_the_watcher_exists)
    with ThreadPoolExecutor() as pool:
        swarm.spawn("task", exe=stub, name="a")
        assert stops[0].result().status == "killed"
    assert processes_of(swarm) == []


def test_a_child_that_cannot_be_run_fails_the_spawn(swarm, tmp_path):
    exe = tmp_path / "broken"
    exe.write_text("#!/no/such/interpreter\n")
    exe.chmod(0o700)
    with pytest.raises(TracerigError, match="did not start: cannot run"):
        swarm.spawn(exe=exe, name="a")
    assert finish(swarm, "a").status == "failed"
    assert processes_of(swarm) == []


def test_an_agent_whose_log_cannot_grow_is_ended(swarm, scripted):
    id = scripted("sleepers(); await_file('go'); say('x' * 100_000); stay()")
    psutil.Process(swarm.info(id).watcher_pid).rlimit(psutil.RLIMIT_FSIZE, (10_000, 10_000))
    os.mkdir("go")
    info = finish(swarm, id)
    assert info.status == "failed"
    assert "File too large" in info.detail
    assert processes_of(swarm) == []
    assert [event.type for event in swarm.events(id)] == ["started", "sleepers"]


def test_fifty_agents_at_once_lose_no_event_and_leave_no_process(swarm, stub):
    ids, messages = [f"a{number}" for number in range(50)], 10

    def talk(id):
        sent = [swarm.send(id, f"{id} {number}", ready_timeout=PATIENCE) for number in range(1, messages)]
        return swarm.reply(id, sent[-1], timeout=PATIENCE)

    with ThreadPoolExecutor(len(ids)) as pool:
        list(pool.map(lambda id: swarm.spawn(f"{id} 0", exe=stub, name=id), ids))
        list(pool.map(talk, ids))
        assert [info.status for info in swarm.agents()] == ["running"] * len(ids)
        # A watcher, a keeper and a child each.
        assert len(processes_of(swarm)) == 3 * len(ids)
        list(pool.map(swarm.shutdown, ids[::2]))
        list(pool.map(swarm.stop, ids[1::2]))
    assert [finish(swarm, id).status for id in ids] == ["done", "killed"] * (len(ids) // 2)
    assert processes_of(swarm) == []
    turn = ["turn_start", "user_message", "assistant_message", "turn_end"]
    for id in ids:
        kinds = [event.type for event in swarm.events(id) if event.source != "swarm"]
        assert kinds == ["agent_ready", *turn * messages]
        assert texts(swarm, id) == [f"echo: {id} {number}" for number in range(messages)]
