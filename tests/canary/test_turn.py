"""One turn and one session, on the stand-in."""

import dataclasses
import os
import queue
import re
import signal

import psutil
import pytest

from tests.canary.helpers import STAND_IN, faults
from tracerig.agents import turn as turn_module
from tracerig.agents.agent import Agent
from tracerig.agents.session import Session
from tracerig.agents.turn import Turn
from tracerig.agents.vendors import Endpoint, find_vendor
from tracerig.errors import InputError
from tracerig.model.script import Script
from tracerig.process import Network
from tracerig.provider import Provider


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("provider")
    with Network() as network, Provider(Script(echo=r"mark-\w+"), folder, network=network) as provider:
        yield network, Endpoint(provider.tls_base_url, "sk-dummy", provider.ca_file)


@pytest.fixture
def agent(local, tmp_path):
    def make(*args, vendor="claude"):
        network, endpoint = local
        made = Agent.offline(find_vendor(vendor), STAND_IN, endpoint, home=tmp_path / "home", network=network)
        return dataclasses.replace(made, args=args)

    return make


def run(agent, cwd, prompt="mark-one", **options):
    with Turn(agent, prompt, cwd, **options) as turn:
        return turn.wait()


def assert_no_sleeper_is_left(outcome):
    pids = [int(pid) for pid in re.findall(r"sleeper=(\d+)", outcome.stderr)]
    assert len(pids) == 2
    assert not any(map(psutil.pid_exists, pids))


def test_the_agent_gets_end_of_file_when_our_stdin_is_a_silent_pipe(agent, tmp_path):
    saved, (silent, held_open) = os.dup(0), os.pipe()
    os.dup2(silent, 0)
    try:
        assert run(agent(), tmp_path).problems == ()
    finally:
        os.dup2(saved, 0)
        for fd in (saved, silent, held_open):
            os.close(fd)


def test_an_agent_that_stays_after_its_result_gives_that_result(agent, tmp_path):
    outcome = run(agent(*faults("linger", "sleepers")), tmp_path, linger=0.1)
    assert (outcome.ok, outcome.text, outcome.problems) == (True, "mark-one", ("lingered",))
    assert_no_sleeper_is_left(outcome)


def test_an_agent_that_goes_silent_times_out_with_its_partial_log(agent, tmp_path):
    # A shell is the agent here, since it has spoken long before any timeout.
    script = """echo '{"type": "thread.started", "thread_id": "t1"}'; printf 'half a li'; sleep 600"""
    silent = dataclasses.replace(agent(vendor="codex"), prefix=("sh", "-c", script))
    outcome = run(silent, tmp_path, timeout=2)
    assert (outcome.ok, outcome.problems[0], outcome.tree_gone) == (False, "timeout", True)
    assert [(event.kind, event.id or event.text) for event in outcome.events] == [
        ("session", "t1"),
        ("gap", "half a li"),
    ]


def test_no_sleeper_survives_an_exit_or_holds_up_the_result(agent, tmp_path):
    outcome = run(agent(*faults("sleepers")), tmp_path)
    assert outcome.problems == ()
    assert_no_sleeper_is_left(outcome)


@pytest.mark.parametrize(("extra", "ended_by"), [((), signal.SIGTERM), (("stubborn",), signal.SIGKILL)])
def test_no_sleeper_survives_a_stop(agent, tmp_path, monkeypatch, extra, ended_by):
    if extra:
        monkeypatch.setattr(turn_module, "_GRACE_SECONDS", 0.1)
    events = queue.Queue()
    with Turn(agent(*faults("hang", "sleepers", *extra)), "hi", tmp_path, on_event=events.put) as turn:
        assert events.get(timeout=60).kind == "session"
        assert turn.stop()
        outcome = turn.wait()
    assert (outcome.problems[0], outcome.exit_code, turn.active) == ("stopped", -ended_by, False)
    assert_no_sleeper_is_left(outcome)


def test_resuming_an_unknown_session_fails_though_the_cli_exits_0(agent, tmp_path):
    session = Session(agent(vendor="codex"), tmp_path, id="no-such-session")
    with session.start("mark-one") as turn:
        outcome = turn.wait()
    assert (outcome.exit_code, outcome.ok, outcome.problems) == (0, False, ("session-changed",))
    assert (session.id, session.generation) == ("no-such-session", 0)


def test_a_flag_that_resume_rejects_holds_for_both_turns(agent, tmp_path):
    (work := tmp_path / "work").mkdir()
    session = Session(agent("--cd", str(work), vendor="codex"), tmp_path)
    for generation, prompt in enumerate(["mark-one", "Which was it?"], 1):
        with session.start(prompt) as turn:
            outcome = turn.wait()
        assert (outcome.problems, outcome.text, outcome.stderr) == ((), "mark-one", f"cwd={work}\n")
        assert (session.id, session.generation) == (outcome.session_id, generation)


def test_a_session_has_one_turn_at_a_time(agent, tmp_path):
    session = Session(agent(*faults("hang")), tmp_path)
    with session.start("one"), pytest.raises(InputError, match="in flight"):
        session.start("two")
    assert not session.active


def test_raw_unicode_line_breaks_do_not_end_a_line(agent, tmp_path):
    lines = []
    outcome = run(agent(*faults("separators")), tmp_path, on_line=lambda _, line: lines.append(line))
    assert any("\x85\u2028".encode() in line for line in lines)
    assert (outcome.problems, outcome.text) == ((), "mark-one\x85\u2028")


def test_a_line_of_5_mb_is_read_whole(agent, tmp_path):
    outcome = run(agent(*faults("large")), tmp_path)
    assert (outcome.problems, outcome.text) == ((), "mark-one" + "x" * 5_000_000)


def test_a_prompt_may_look_like_an_option(agent, tmp_path):
    assert run(agent(), tmp_path, "--version mark-two").text == "mark-two"


def test_a_callback_that_raises_ends_the_tree_and_reaches_the_caller(agent, tmp_path):
    with Turn(agent(*faults("hang")), "hi", tmp_path, on_event=lambda _: 1 / 0) as turn:
        with pytest.raises(ZeroDivisionError):
            turn.wait()
        assert not psutil.pid_exists(turn.pid)


def test_a_missing_folder_is_named(agent, tmp_path):
    with pytest.raises(InputError, match="nowhere is not a folder"):
        run(agent(), tmp_path / "nowhere")


def test_a_prompt_too_long_for_a_command_line_is_refused(agent, tmp_path):
    with pytest.raises(InputError, match="too long for a command line"):
        run(agent(), tmp_path, "я" * 70_000)
