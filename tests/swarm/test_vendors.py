"""The adapter, with a stand-in CLI that forces faults. The case `swarm-claude` has the real one."""

import contextlib
import os
import signal

import pytest

from tests.swarm.helpers import PATIENCE, ask, finish, folder_of, processes_of, texts, until
from tracerig.agents.swarm import inbox
from tracerig.agents.vendors import Endpoint, find_vendor
from tracerig.errors import InputError
from tracerig.model.script import Fault, Script
from tracerig.paths import shipped
from tracerig.process import clean_environment
from tracerig.provider import Provider
from tracerig.recorder import open_trace


@pytest.fixture
def env(swarm, tmp_path):
    return clean_environment(tmp_path / "home") | {"TRACERIG_SWARM_ROOT": str(swarm.root)}


@pytest.fixture
def standin(swarm, env, tmp_path, monkeypatch):
    """Spawns the stand-in as `a`, against a provider that answers with the last `mark-N` of a request."""
    with contextlib.ExitStack() as stack:

        def spawn(task, *faults, provider_faults=(), **options):
            with monkeypatch.context() as patch:
                patch.delenv("TRACERIG_SWARM_ROOT")
                provider = stack.enter_context(
                    Provider(Script(echo=r"mark-\d", faults=provider_faults), tmp_path)
                )
            endpoint = Endpoint(provider.base_url, "sk-dummy-0123456789", provider.ca_file)
            env.update(find_vendor("claude").offline(endpoint).env)
            exe, args = shipped() / "workloads/standin/cli.py", [f"--fault={fault}" for fault in faults]
            swarm.spawn(task, vendor="claude", exe=exe, args=args, name="a", env=env, **options)
            return provider

        yield spawn


def sleepers(swarm):
    return sum(line.startswith("sleeper=") for line in texts(swarm, "a", "stderr"))


def prompts(call):
    return [message.text for message in call.messages if message.role == "user"]


def test_messages_queue_and_each_is_a_resumed_turn_even_after_a_crash(swarm, env, standin):
    provider = standin("keep mark-1", "sleepers", "separators")
    sent = [swarm.send("a", text, ready_timeout=PATIENCE) for text in ("-second\nline", "keep mark-2")]
    replies = [swarm.reply("a", each, timeout=PATIENCE) for each in (None, *sent)]
    assert replies == [(f"mark-{number}\x85\u2028", None) for number in (1, 1, 2)]
    assert sleepers(swarm) == 6
    assert len(processes_of(swarm)) == 3, "a sleeper outlived its turn"
    os.kill(swarm.info("a").watcher_pid, signal.SIGKILL)
    finish(swarm, "a")
    swarm.resume("a", env=env)
    assert ask(swarm, "a", "which?").error is None
    assert prompts(provider.ledger().calls[-1]) == ["keep mark-1", "-second\nline", "keep mark-2", "which?"]
    assert os.listdir() == []


def test_cancel_ends_the_turn_and_stop_reports_what_was_queued(swarm, standin):
    standin("mark-1", "hang", "sleepers")
    until(lambda: sleepers(swarm) == 2)
    swarm.send("a", "second")
    swarm.send("a", "third")
    swarm.cancel("a")
    assert swarm.reply("a", timeout=PATIENCE).error == "cancelled"
    until(lambda: sleepers(swarm) == 4)
    assert swarm.info("a").activity == "thinking"
    assert swarm.stop("a").status == "killed"
    assert processes_of(swarm) == []
    assert texts(swarm, "a", "queued") == ["second", "third"]
    assert texts(swarm, "a", "user_message") == ["mark-1", "second"]
    assert texts(swarm, "a", "error") == ["shut down with queued messages not run: 1"]


def test_a_message_that_comes_once_a_shutdown_has_begun_is_refused(swarm, standin):
    standin("mark-1", "hang", "stubborn", "sleepers")
    until(lambda: sleepers(swarm) == 2)
    swarm.shutdown("a")
    until(lambda: not (folder_of(swarm, "a") / "inbox").exists())
    with pytest.raises(InputError, match="is not running"):
        swarm.send("a", "late", ready_timeout=PATIENCE)
    assert texts(swarm, "a", "error") == []
    assert swarm.info("a").status == "failed", "the shutdown cancelled a turn"


def test_a_message_that_was_taken_just_behind_a_shutdown_is_reported(swarm, standin):
    standin("mark-1", "hang", "stubborn", "sleepers")
    until(lambda: sleepers(swarm) == 2)
    # In one write, so that the inbox cannot go between the two.
    inbox.deliver(folder_of(swarm, "a") / "inbox", inbox.SHUTDOWN + inbox.user_line("late"))
    assert swarm.wait("a", timeout=PATIENCE).status == "failed"
    assert texts(swarm, "a", "error") == ["shut down with queued messages not run: 1"]
    assert texts(swarm, "a", "user_message") == ["mark-1"]


def test_a_failed_turn_is_reported_and_the_agent_goes_on(swarm, standin):
    standin("mark-1", provider_faults=(Fault(kind="status", status=401, call=2),))
    assert "authentication" in ask(swarm, "a", "refused").error
    assert "401" in texts(swarm, "a", "error")[0]
    assert "too long" in ask(swarm, "a", "x" * 200_000).error
    assert ask(swarm, "a", "which?") == ("mark-1", None)


def test_a_cli_that_resumes_into_another_session_fails_the_turn(swarm, standin):
    standin("mark-1", "new-session")
    assert "session-changed" in ask(swarm, "a", "which?").error
    assert len({event.data["session"] for event in swarm.events("a") if event.type == "turn_end"}) == 1


FORGETFUL = """\
#!/bin/sh
case "$*" in *--resume*) echo "No conversation found with that session ID" >&2; exit 1;; esac
echo '{"type": "system", "subtype": "init", "session_id": "'$$'"}'
case "$*" in *crash) exit 1;; esac
echo '{"type": "assistant", "message": {"content": [{"type": "text", "text": "hello"}]}}'
echo '{"type": "result", "subtype": "success", "is_error": false, "num_turns": 1}'
"""


def test_a_missing_session_is_replaced_only_if_it_held_no_answer(swarm, env, tmp_path):
    exe = tmp_path / "forgetful"
    exe.write_text(FORGETFUL)
    exe.chmod(0o700)
    swarm.spawn("crash", vendor="claude", exe=exe, name="a", env=env)
    assert ask(swarm, "a", "again") == ("hello", None)
    assert "starting a new session" in texts(swarm, "a", "warning")[0]
    assert "session-not-found" in ask(swarm, "a", "and again").error


UNFINISHED = """\
#!/bin/sh
echo '{"type": "system", "subtype": "init", "session_id": "s"}'
echo '{"type": "assistant", "message": {"content": [{"type": "text", "text": "mine"}]}}'
echo '{"type": "assistant", "parent_tool_use_id": "t",' \\
  '"message": {"content": [{"type": "text", "text": "its"}]}}'
echo '{"type": "result", "subtype": "success", "is_error": false, "num_turns": 1,' \\
  '"stop_reason": "max_tokens"}'
"""


def test_a_reply_is_the_agents_own_and_says_what_cut_it_short(swarm, env, tmp_path):
    (exe := tmp_path / "unfinished").write_text(UNFINISHED)
    exe.chmod(0o700)
    swarm.spawn("go", vendor="claude", exe=exe, name="a", env=env)
    error = "the turn was cut short: the model reached its limit of output tokens"
    assert swarm.reply("a", timeout=PATIENCE) == ("mine", error)
    assert texts(swarm, "a", "subagent_message") == ["its"]
    swarm.shutdown("a")
    assert finish(swarm, "a").status == "done"


def test_a_newer_session_file_is_refused(swarm, env):
    swarm.stop(swarm.spawn(vendor="claude", exe="false", name="a", env=env).id, grace=0)
    (folder_of(swarm, "a") / "session.json").write_text('{"version": 2}')
    assert finish(swarm, swarm.resume("a", env=env).id).status == "failed"
    assert "format 2, of a newer tracerig" in texts(swarm, "a", "error")[0]


def test_a_child_that_speaks_the_protocol_gets_a_trace_for_each_generation(swarm, stub):
    id = swarm.spawn(exe=stub, trace=True, keep="model").id
    for _ in range(2):
        assert ask(swarm, id, "traced").text == "echo: traced"
        swarm.shutdown(id)
        info = finish(swarm, id)
        if info.generation == 1:
            swarm.resume(id)
    assert (info.status, [os.path.basename(path) for path in info.traces]) == ("done", ["1.db", "2.db"])
    for path in info.traces:
        with open_trace(path) as trace:
            assert (trace.health, trace.run.command[0]) == ("clean", stub)
            assert "model-rows" in trace.run.captured
