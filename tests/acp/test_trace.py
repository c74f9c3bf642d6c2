"""`--trace`, and the case that holds it against the ledger. The stand-in makes real calls to the provider."""

import json
import signal
import subprocess

import pytest

from tests.acp.helpers import AGENT, COMPLETED, KEY, NSEC, TRACERIG, turn, until
from tracerig.model.script import Script
from tracerig.provider.launch import Provider
from tracerig.recorder import open_trace


def test_a_trace_is_finished_after_a_signal_and_never_keeps_the_key(start, tmp_path):
    with Provider(Script(text="Bzz."), tmp_path / "provider") as provider:
        env = {"ANTHROPIC_BASE_URL": provider.base_url, "ANTHROPIC_API_KEY": "sk-dummy"}
        stopped = start(
            "--trace",
            "t.db",
            key=True,
            env=env,
            steps=turn(["call_model", "My key is $KEY"], "start_sleepers", "await_cancel"),
        )
        careless = start("--trace", "t.db", key=True, env=env, steps=turn(["call_model", f"Or {NSEC}"]))
        until(lambda: stopped.logged("sleepers"))
        stopped.process.send_signal(signal.SIGTERM)
        assert stopped.finish().code == 143
        assert careless.finish().verdict == (1, "failed", "key_in_trace")
    with open_trace(stopped.folder / "t.db") as trace:
        assert (trace.state, trace.health) == ("finished", "clean")
        assert [call.text for call in trace.calls()] == ["Bzz."]
    kept = (stopped.folder / "t.db").read_bytes()
    assert b"My key is ****" in kept
    assert KEY.encode() not in kept
    assert list(careless.folder.glob("t.db*")) == []


def test_a_trace_never_replaces_another_kind_of_file(start, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    run = start("--trace", notes)
    assert (run.finish().code, run.wire(), notes.read_text()) == (1, [], "mine")


def test_sleepers_do_not_hold_up_a_traced_agents_end(start):
    exiting = start("--trace", "t.db", steps=turn("start_sleepers", ["exit", 0]))
    lingering = start("--trace", "t.db", steps=turn("start_sleepers") | {"end-of-input": ["hang"]})
    assert exiting.finish().verdict == (1, "failed", "agent_execution_failed")
    assert lingering.finish().record == COMPLETED


@pytest.fixture
def check(tmp_path):
    """Runs a case like acp-task on the stand-in. Returns the exit code and the checks by name."""

    def check(protocol, steps, provider="{}"):
        script = json.dumps({"results": {"initialize": {"protocolVersion": protocol}}, "steps": turn(*steps)})
        (case := tmp_path / "stand-in").mkdir()
        (case / "build.toml").write_text(f'[agent]\nkind = "program"\nprogram = "{AGENT.name}"\n')
        (case / "case.toml").write_text(
            f'description = "d"\n[drive]\ndriver = "acp"\nprovider = {provider}\n[[drive.agents]]\n'
            f"recipe = 'agent'\nvendor = 'claude'\ntool = false\nenv.ACP_AGENT = '{script}'\n"
        )
        env = {"PATH": f"{AGENT.parent}:/usr/bin:/bin", "TRACERIG_CACHE": str(tmp_path / "cache")}
        done = subprocess.run(
            [TRACERIG, "check", case, "--out", tmp_path / "out"], env=env, capture_output=True
        )
        (result,) = json.loads((tmp_path / "out" / "results.json").read_bytes())["results"]
        assert result["checks"], result["detail"]
        return done.returncode, {each["name"].removeprefix("agent-"): each for each in result["checks"]}

    return check


def verdicts(checks):
    return {name: check["verdict"] for name, check in checks.items()}


def test_the_case_passes_when_result_prompt_and_trace_agree_with_the_ledger(check):
    code, checks = check(1, ["call_model"])
    assert (code, verdicts(checks)) == (0, {"result": "pass", "prompt": "pass", "trace": "pass"}), checks


def test_the_case_fails_and_shows_a_401_that_the_agent_hid_behind_end_turn(check):
    code, checks = check(2, ["call_model"], '{ faults = [{ kind = "status", status = 401 }] }')
    assert (code, verdicts(checks)) == (1, {"result": "fail", "prompt": "fail", "trace": "fail"})
    assert "POST /v1/messages got 401" in checks["result"]["detail"]
    assert "end_turn and no text" in checks["result"]["detail"]
    # Under protocol 2 the stand-in keeps its instructions from the model.
    assert "lacks '<base>'" in checks["prompt"]["detail"]
