"""`--trace`, and the case that holds it against the ledger. The stand-in makes real calls to the provider."""

import gzip
import json
import signal
import subprocess
import sys

import pytest

from tests.acp.helpers import AGENT, COMPLETED, KEY, NSEC, TRACERIG, turn, until
from tests.recorder.helpers import stored
from tracerig.model.script import Script
from tracerig.provider.launch import Provider
from tracerig.recorder import open_trace


def test_a_trace_is_finished_after_a_signal_and_never_keeps_the_key(start, tmp_path):
    with Provider(Script(text="Bzz."), tmp_path / "provider") as provider:
        env = {"ANTHROPIC_BASE_URL": provider.base_url, "ANTHROPIC_API_KEY": "sk-dummy"}
        said = f"My key is $KEY, or {NSEC}, or {NSEC.upper()}"
        stopped = start(
            "--trace",
            "t.db",
            key=True,
            env=env,
            steps=turn(["call_model", said], "start_sleepers", "await_cancel"),
        )
        until(lambda: stopped.logged("sleepers"))
        stopped.process.send_signal(signal.SIGTERM)
        assert stopped.finish().code == 143
    with open_trace(stopped.folder / "t.db") as trace:
        assert (trace.state, trace.health) == ("finished", "clean")
        assert [call.text for call in trace.calls()] == ["Bzz."]
    kept = stored(stopped.folder / "t.db")
    assert b"My key is ****" in kept
    assert KEY.encode() not in kept
    assert NSEC.encode() not in kept.lower()


@pytest.mark.parametrize("name", ["agent", "a=b"])
def test_only_the_tracer_is_told_the_keys_other_spellings(start, tmp_path, name):
    (agent := tmp_path / name).write_text(f'#!/bin/sh\nenv > seen\nexec "{sys.executable}" -S "{AGENT}"\n')
    agent.chmod(0o700)
    run = start("--agent-command", agent, "--trace", "t.db", "--keep", "model", key=True)
    assert run.finish().record == COMPLETED
    seen = (run.folder / "seen").read_text().lower().splitlines()
    assert [line for line in seen if NSEC in line or line.endswith(KEY)] == [f"buzz_private_key={KEY}"]
    with open_trace(run.folder / "t.db") as trace:
        assert trace.run.name == name
        assert "model-rows" in trace.run.captured


def send_then_act(start, tmp_path, body, headers):
    """Runs an agent that first posts `body`, the source of a Python expression."""
    with Provider(Script(), tmp_path / "provider") as provider:
        (agent := tmp_path / "agent").write_text(
            f"#!{sys.executable} -S\nimport http.client, runpy\n"
            f"connection = http.client.HTTPConnection({provider.host!r}, {provider.port})\n"
            f"connection.request('POST', '/v1/messages', {body}, {headers})\n"
            f"connection.getresponse().read()\nrunpy.run_path({str(AGENT)!r}, run_name='__main__')\n"
        )
        agent.chmod(0o700)
        run = start("--agent-command", agent, "--trace", "t.db", key=True)
        return run.folder, run.finish()


def saying(text):
    return json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()


@pytest.mark.parametrize("spelling", [KEY, NSEC], ids=["hex", "nsec"])
def test_a_trace_whose_rows_hold_the_key_in_pieces_is_removed(start, tmp_path, spelling):
    body = saying(spelling)
    folder, ended = send_then_act(start, tmp_path, repr([body[:-30], body[-30:]]), {})
    assert ended.verdict == (1, "failed", "key_in_trace")
    assert list(folder.glob("t.db*")) == []


@pytest.mark.parametrize("spelling", [KEY, NSEC], ids=["hex", "nsec"])
def test_a_compressed_body_with_the_key_is_overwritten(start, tmp_path, spelling):
    packed = gzip.compress(saying(spelling))
    folder, ended = send_then_act(start, tmp_path, repr(packed), {"content-encoding": "gzip"})
    assert ended.record == COMPLETED
    kept = stored(folder / "t.db")
    assert b"\r\n\r\n" + b"*" * len(packed) in kept
    assert spelling.encode() not in kept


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
