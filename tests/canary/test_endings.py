"""When a turn is over, and whether its work was done. The lines have the shapes that the real CLIs print."""

import json
import shlex
from pathlib import Path

import pytest

from tests.canary.test_events import blocks, part, read
from tracerig.agents import turn as turn_module
from tracerig.agents.agent import Agent
from tracerig.agents.outcome import Outcome
from tracerig.agents.turn import Turn
from tracerig.agents.vendors import Event, find_vendor

START, STOP = part("step_start"), part("step_finish", reason="stop")
TOOL = {"tool": "bash", "callID": "t", "state": {"status": "completed", "input": "ls", "output": "a"}}
INIT = {"type": "system", "subtype": "init", "session_id": "s"}
RESULT = {"type": "result", "subtype": "success", "is_error": False, "num_turns": 1}
GEMINI_INIT, GEMINI_RESULT = {"type": "init", "session_id": "s"}, {"type": "result", "status": "success"}
LOOP = {"type": "error", "severity": "warning", "message": "Loop detected, stopping execution"}
BUSY, IDLE = (
    {"type": "system", "subtype": "background_tasks_changed", "tasks": tasks}
    for tasks in ([{"task_id": "b"}], [])
)
STOPPED = {"type": "system", "subtype": "task_notification", "status": "stopped"}


def outcome(vendor, *records):
    return Outcome(events=tuple(read(vendor, *records)), stderr="", exit_code=0)


def play(vendor, *script, **limits):
    """A shell stands in for the CLI. It prints each record, and sleeps for each number."""
    steps = (
        f"printf '%s\\n' {shlex.quote(json.dumps(each))}" if isinstance(each, dict) else f"sleep {each}"
        for each in script
    )
    agent = Agent(find_vendor(vendor), Path("unused"), {}, prefix=("/bin/sh", "-c", "; ".join(steps)))
    with Turn(agent, "hi", Path("/"), **limits) as turn:
        return turn.wait()


def test_opencode_goes_on_after_a_tool_call_whose_reason_is_stop():
    first = (START, part("text", text="Let me look."), part("tool_use", **TOOL), STOP)
    done = play("opencode", *first, 0.4, START, part("text", text="Final."), STOP, linger=0.2)
    assert (done.ok, done.text) == (True, "Let me look.\nFinal.")
    assert outcome("opencode", *first).problems == ("no-session-end",)


def test_opencode_does_end_after_a_tool_that_the_provider_ran():
    searched = part("tool_use", **TOOL, metadata={"providerExecuted": True})
    assert outcome("opencode", START, searched, STOP).problems == ()


def test_work_after_a_terminal_event_has_the_turns_own_time_limit():
    done = play("opencode", START, STOP, START, 1, part("text", text="Final."), STOP, linger=0.5)
    assert (done.ok, done.text) == (True, "Final.")
    late = play("opencode", START, STOP, START, 600, linger=0.5, timeout=1)
    assert (late.ok, late.problems) == (False, ("timeout", "no-session-end"))


@pytest.mark.parametrize(
    ("vendor", "records", "category"),
    [
        ("opencode", [START, part("step_finish", reason="length")], "output-limit"),
        ("opencode", [START, part("step_finish", reason="content-filter")], "content-filter"),
        ("claude", [INIT, RESULT | {"stop_reason": "max_tokens"}], "output-limit"),
        ("claude", [INIT, RESULT | {"terminal_reason": "hook_stopped"}], "unclassified"),
        ("claude", [INIT, BUSY, STOPPED, IDLE, RESULT], "unclassified"),
        ("claude", [INIT, BUSY, RESULT, STOPPED, IDLE], "unclassified"),
        ("gemini", [GEMINI_INIT, LOOP, GEMINI_RESULT], "unclassified"),
    ],
)
def test_a_cli_that_gives_up_and_exits_0_has_not_succeeded(vendor, records, category):
    done = outcome(vendor, *records)
    assert (done.ok, done.problems, done.categories) == (False, ("cut-short",), (category,))


def test_claude_is_given_time_for_a_task_in_the_background_and_for_the_answer_to_it():
    final = blocks("assistant", type="text", text="Final.")
    done = play("claude", INIT, BUSY, RESULT, 0.7, IDLE, INIT, 0.7, final, RESULT, linger=0.5)
    assert (done.ok, done.text) == (True, "Final.")
    # Here the model stopped the task itself.
    assert outcome("claude", INIT, BUSY, STOPPED, IDLE, final, RESULT).problems == ()


def test_a_task_in_the_background_that_never_ends_fails_the_turn(monkeypatch):
    monkeypatch.setattr(turn_module, "BACKGROUND_SECONDS", 0.1)
    done = play("claude", INIT, BUSY, RESULT, 600, timeout=None)
    assert (done.ok, done.problems) == (False, ("timeout", "no-session-end"))


def test_gemini_may_recover_from_a_loop():
    answer = {"type": "message", "role": "assistant", "content": "Final."}
    assert outcome("gemini", GEMINI_INIT, LOOP, answer, GEMINI_RESULT).problems == ()


def test_the_words_of_claudes_subagent_are_not_its_own():
    theirs = blocks("assistant", type="text", text="Theirs.") | {"parent_tool_use_id": "t"}
    done = outcome("claude", INIT, blocks("assistant", type="text", text="Mine."), theirs, RESULT)
    assert done.text == "Mine."
    assert Event("text", "Theirs.", parent="t") in done.events


def test_codex_reports_its_subagents_and_a_tool_that_has_no_start():
    spawn = {"id": "c", "type": "collab_tool_call", "tool": "spawn_agent", "prompt": "Look."}
    patch = {"id": "p", "type": "file_change", "changes": [{"path": "a"}], "status": "completed"}
    assert read(
        "codex",
        {"type": "turn.started"},
        {"type": "item.started", "item": spawn},
        {"type": "item.completed", "item": spawn | {"agents_states": {"x": {"status": "running"}}}},
        {"type": "item.completed", "item": patch},
        {"type": "turn.completed"},
    ) == [
        Event("turn_start"),
        Event("tool_call", "Look.", "spawn_agent", "c"),
        Event("tool_result", '{"x": {"status": "running"}}', id="c"),
        Event("tool_call", '[{"path": "a"}]', "file_change", "p"),
        Event("tool_result", id="p"),
        Event("warning", "the CLI ends without waiting for a subagent that may still be at work"),
        Event("turn_end"),
        Event("end"),
    ]
