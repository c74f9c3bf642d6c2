"""What is said to the agent, as the agent receives it, and what becomes of its answers."""

import json
import os
import subprocess

import jsonschema
import pytest

from tests.acp.helpers import AGENT, COMPLETED, PROMPT, PUBKEY, turn

EQUIPPED = [
    *(
        "--system-prompt",
        "PERSONA",
        "--team-instructions",
        "TEAM",
        "--model",
        "large",
        "--effort-level",
        "high",
    ),
    *("--mcp-command", "/opt/tools/notes.py", "--session-title", " A\ttitle\x07 "),
]
ALL_CHOICES = ("allow_always", "allow_once", "reject_always", "reject_once")


def ask(kind, *choices):
    return ["ask_permission", {"toolCallId": "call", "kind": kind}, *(choices or ALL_CHOICES)]


def answers(run):
    return [each["outcome"].get("optionId", "cancelled") for each in run.logged("result")]


def settings(run):
    return [(each["configId"], each["value"]) for each in run.sent("session/set_config_option")]


def assert_standing(text):
    parts = ["<base>\n", "\n## Task Session\n", "</base>", ">\nPERSONA\n<", "<team-instructions>\nTEAM\n"]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)


def test_protocol_2_gets_instructions_title_and_tools_in_one_new_session(start):
    service = ["--agents", "3", "--heartbeat-interval", "10", "--initial-message", "NEVER", "--no-presence"]
    inherited = {"BUZZ_ACP_SETUP_PAYLOAD": "not JSON", "BUZZ_ACP_ISOLATED_TURN_SOCKET": "turns.sock"}
    run = start(*EQUIPPED, *service, env=inherited)
    done = run.finish()
    assert (done.code, done.record, done.stderr) == (0, COMPLETED, "")
    assert run.methods() == [
        "initialize",
        "session/new",
        *["session/set_config_option"] * 3,
        "session/prompt",
    ]
    assert run.agent()["cwd"] == str(run.folder)
    assert run.sent("initialize")[0]["protocolVersion"] == 2
    (session,) = run.sent("session/new")
    assert_standing(session["systemPrompt"])
    assert session["_meta"] == {"sessionTitle": "A title"}
    assert session["mcpServers"] == [
        {"name": "notes", "command": "/opt/tools/notes.py", "args": [], "env": []}
    ]
    assert settings(run) == [("engine", "large"), ("effort", "high"), ("mode", "bypassPermissions")]
    assert run.sent("session/prompt")[0]["prompt"] == [{"type": "text", "text": PROMPT}]
    assert "NEVER" not in json.dumps(run.wire())
    assert sorted(os.listdir(run.folder)) == ["home", "task.json", "wire.jsonl"]
    assert not {"BUZZ_PRIVATE_KEY", "BUZZ_RELAY_URL", "GIT_CONFIG_COUNT"} & run.agent()["env"].keys()


@pytest.mark.parametrize(
    "greeting",
    [{"protocolVersion": 1}, {"protocolVersion": 2, "agentInfo": {"name": "goose"}}],
    ids=["1", "goose"],
)
def test_protocol_1_gets_its_instructions_with_the_prompt(start, tmp_path, greeting):
    (base := tmp_path / "base.md").write_text("OWN BASE\n")
    run = start(*EQUIPPED, "--base-prompt-file", base, results={"initialize": greeting})
    assert run.finish().record == COMPLETED
    (session,) = run.sent("session/new")
    assert session.keys() == {"cwd", "mcpServers", "_meta"}
    instructions, prompt = (block["text"] for block in run.sent("session/prompt")[0]["prompt"])
    assert_standing(instructions)
    assert instructions.startswith("<base>\nOWN BASE\n\n## Task Session")
    assert prompt == PROMPT


def test_every_kind_of_message_that_is_sent_fits_the_schema(start, corpus):
    definitions = json.loads((corpus / "acp" / "schema.json").read_bytes())["$defs"]
    steps = turn(
        ask("execute"), ["request", "fs/read_text_file", {"path": "/x"}], "await_cancel", ask("read")
    )
    run = start(*EQUIPPED, "--idle-timeout", "2", key=True, steps=steps)
    run.finish()
    shapes = {
        "initialize": "InitializeRequest",
        "session/new": "NewSessionRequest",
        "session/set_config_option": "SetSessionConfigOptionRequest",
        "session/prompt": "PromptRequest",
        "session/cancel": "CancelNotification",
    }
    found = [(shapes[each["method"]], each["params"]) for each in run.wire() if "method" in each]
    found += [("RequestPermissionResponse", each) for each in run.logged("result")]
    found += [("Error", each) for each in run.logged("error")]
    assert {name for name, _ in found} == {*shapes.values(), "RequestPermissionResponse", "Error"}
    for name, value in found:
        jsonschema.Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": definitions}).validate(value)
    # The schema allows any other field, so name the one that is meant.
    assert run.sent("session/new")[0].keys() - definitions["NewSessionRequest"]["properties"] == {
        "systemPrompt"
    }


def test_only_what_is_offered_is_set(start):
    grouped = {"id": "m", "category": "model", "options": [{"group": "g", "options": [{"value": "large"}]}]}
    modes = {"currentModeId": "auto", "availableModes": [{"id": "auto"}, {"id": "default"}]}
    results = {
        "session/new": {"sessionId": "s", "configOptions": [grouped], "modes": modes},
        "session/set_config_option": {},
        "session/set_mode": {},
    }
    run = start(*EQUIPPED, results=results, task={"agentPubkey": PUBKEY})
    done = run.finish()
    assert done.record == COMPLETED
    # Without bypassPermissions, the agent is at least made to ask.
    assert settings(run) == [("m", "large")]
    assert run.sent("session/set_mode") == [{"sessionId": "s", "modeId": "default"}]
    assert "--effort-level high is not available" in done.stderr
    assert "`agentPubkey` is not checked" in done.stderr


def test_a_refused_setting_is_reported_and_the_policy_still_holds(start):
    steps = {"session/set_config_option": [["refuse", "not today"]]} | turn(ask("edit"))
    run = start("--permission-mode", "dontAsk", steps=steps)
    done = run.finish()
    assert (done.record, answers(run)) == (COMPLETED, ["the-reject_once"])
    assert "not today" in done.stderr
    assert "--permission-mode dontAsk is not available" in done.stderr


def test_a_permission_request_is_answered_by_the_mode_with_no_terminal(start):
    announced = ["update", {"sessionUpdate": "tool_call", "toolCallId": "call", "title": "t", "kind": "edit"}]
    steps = turn(ask("execute"), ask("edit"), ask("execute", "allow_always"), announced, ask(None))
    yes, no = "the-allow_once", "the-reject_once"
    expected = {
        (): [yes, yes, "the-allow_always", yes],
        ("--permission-mode", "accept-edits"): [no, yes, "cancelled", yes],
        ("--permission-mode", "default"): [no, no, "cancelled", no],
    }
    runs = {flags: start(*flags, steps=steps, start_new_session=True) for flags in expected}
    assert [run.finish().record for run in runs.values()] == [COMPLETED] * 3
    assert {flags: answers(run) for flags, run in runs.items()} == expected


def test_the_stop_reason_decides_the_result(start):
    expected = {
        "refusal": (0, "completed", "refusal"),
        "max_tokens": (0, "completed", "max_tokens"),
        "cancelled": (1, "cancelled", "agent_cancelled"),
        "unheard-of": (1, "failed", "agent_execution_failed"),
    }
    runs = {reason: start(results={"session/prompt": {"stopReason": reason}}) for reason in expected}
    done = {reason: run.finish() for reason, run in runs.items()}
    assert {reason: each.verdict for reason, each in done.items()} == expected
    assert "stopped with max_tokens, so the task may be unfinished" in done["max_tokens"].stderr


def test_the_agents_error_is_explained_but_is_not_in_the_result(start):
    run = start("--output", "out.txt", key=True, steps=turn(["say", "So far"], ["refuse", "No \x1b[2J$KEY"]))
    done = run.finish()
    assert done.record == {
        "version": 1,
        "taskId": "t-1",
        "status": "failed",
        "error": "agent_execution_failed",
    }
    assert "during the turn: No ?[2J*** (error -32000)" in done.stderr
    assert (run.folder / "out.txt").read_text() == "So far"


def test_an_agent_that_does_not_start_has_its_own_codes(start):
    missing = start("--agent-command", "some-agent acp", key=True)
    dying = start(steps={"initialize": [["write", 2, "no licence"], ["exit", 3]]})
    done = missing.finish()
    assert (done.verdict, done.record["taskId"]) == ((1, "failed", "agent_spawn_failed"), "t-1")
    assert "--agent-args" in done.stderr
    done = dying.finish()
    assert done.verdict == (1, "failed", "agent_initialize_failed")
    assert done.stderr.startswith("no licence")


def test_the_output_is_the_text_of_the_turn_even_with_a_line_of_five_megabytes(start):
    thought = {"sessionUpdate": "agent_thought_chunk", "content": {"type": "text", "text": "Hmm."}}
    steps = {"session/new": [["write", 1, "A banner that is not JSON\n"], ["say", "Welcome."]]} | turn(
        ["update", thought],
        ["update", {"sessionUpdate": "something_new"}],
        ["say", "Not ours.", 1, "another-session"],
        ["say", "12345", 1_000_000],
        ["say", "\ud83d"],
        ["say", "\udc1d\r\n"],
    )
    run = start("--output", "out.txt", steps=steps)
    assert run.finish().record == COMPLETED
    assert (run.folder / "out.txt").read_bytes() == b"12345" * 1_000_000 + "🐝\r\n".encode()


def test_output_or_a_result_that_cannot_be_written_is_a_failure(start):
    with open("/dev/full", "wb") as full:
        unsaved, unprinted = start("--output", "/dev/full"), start(task=b"", stdout=full)
    assert unsaved.finish().verdict == (1, "failed", "output_failed")
    assert b"cannot write the result" in unprinted.process.communicate()[1]
    assert unprinted.process.returncode == 1


def test_the_default_argument_and_the_launch_prefix(start, tmp_path):
    (adapter := tmp_path / "claude-agent-acp").symlink_to(AGENT)
    prefix = {"BUZZ_ACP_LAUNCH_PREFIX": json.dumps(["/usr/bin/env", "WRAPPED=yes"])}
    plain = start("--agent-command", AGENT, env=prefix, stdin=subprocess.DEVNULL)
    bare = start("--agent-command", adapter)
    broken = start(env={"BUZZ_ACP_LAUNCH_PREFIX": '["sandbox"]'})
    assert plain.finish().record == bare.finish().record == COMPLETED
    assert (plain.agent()["argv"], plain.agent()["env"]["WRAPPED"]) == (["acp"], "yes")
    assert bare.agent()["argv"] == []
    assert (broken.finish().verdict, broken.wire()) == ((1, "failed", "agent_spawn_failed"), [])
