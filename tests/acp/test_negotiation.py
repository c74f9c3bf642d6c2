"""Agreeing on a protocol and a permission mode before the agent is given the task."""

import sys
from pathlib import Path

from tests.acp.helpers import COMPLETED
from tracerig.recorder import open_trace

ROUTED = Path(__file__).with_name("routed_agent.py")
UNAVAILABLE = (1, "failed", "permission_mode_unavailable")


def with_modes(current, *others, **more):
    modes = {"currentModeId": current, "availableModes": [{"id": name} for name in (current, *others)]}
    session = {"sessionId": "s", "modes": modes, **more}
    return {"session/new": session, "session/set_mode": {}, "session/set_model": {}}


def test_an_agent_on_the_sdks_version_router_runs_in_the_mode_that_was_asked_for(start):
    flags = ("--agent-command", sys.executable, "--permission-mode", "plan", "--output", "out")
    only_1 = start(*flags, f"--agent-args={ROUTED}")
    both = start(*flags, f"--agent-args={ROUTED},both", "--trace", "t.db")
    for run in (only_1, both):
        assert run.finish().record == COMPLETED
        assert (run.folder / "out").read_text() == "plan"
    with open_trace(both.folder / "t.db") as trace:
        assert trace.health == "clean"


def test_an_agent_that_refuses_2_or_answers_in_the_draft_is_asked_once_for_1(start):
    draft = {"protocolVersion": 2, "info": {"name": "new", "version": "1"}}
    for run in (start(results={"initialize": draft}), start(steps={"initialize": [["refuse", "no"]]})):
        assert run.finish().verdict == (1, "failed", "agent_initialize_failed")
        assert [each["protocolVersion"] for each in run.sent("initialize")] == [2, 1]
        assert run.methods() == ["initialize"] * 2


def test_the_task_is_not_given_to_an_agent_that_cannot_be_held_to_the_mode(start):
    unmoved = {"configOptions": [{"id": "mode", "currentValue": "default"}]}
    ignored = start("--permission-mode", "plan", results={"session/set_config_option": unmoved})
    absent = start("--permission-mode", "dontAsk", results=with_modes("build", "review"))
    refused = start(
        *("--permission-mode", "default"),
        results=with_modes("yolo", "default"),
        steps={"session/set_mode": [["refuse", "not today"]]},
    )
    for run, words in ((ignored, "mode plan"), (absent, "Its modes: build, review."), (refused, "not today")):
        done = run.finish()
        assert done.verdict == UNAVAILABLE
        assert words in done.stderr
        assert "session/prompt" not in run.methods()


def test_the_older_lists_have_their_own_methods_and_an_mcp_command_is_made_absolute(start):
    models = {"currentModelId": "small", "availableModels": [{"modelId": "small"}, {"modelId": "large"}]}
    run = start(
        *("--permission-mode", "acceptEdits", "--model", "large", "--mcp-command", "true"),
        results=with_modes("yolo", "default", models=models),
        env={"PATH": "/usr/bin"},
    )
    done = run.finish()
    assert done.record == COMPLETED
    assert run.sent("session/set_model") == [{"sessionId": "s", "modelId": "large"}]
    # It has no acceptEdits, so it is made to ask, and only its edits are granted.
    assert run.sent("session/set_mode") == [{"sessionId": "s", "modeId": "default"}]
    assert run.sent("session/new")[0]["mcpServers"][0]["command"] == "/usr/bin/true"


def test_an_mcp_command_that_cannot_be_found_is_refused(start):
    run = start("--mcp-command", "no-such-server --stdio")
    done = run.finish()
    assert (done.verdict, run.wire()) == ((2, "invalid", "invalid_configuration"), [])
    assert "with no arguments" in done.stderr
