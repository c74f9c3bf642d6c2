"""Arguments, configuration and the task: what is refused, and that no agent starts for it."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.acp.helpers import AGENT, COMPLETED, KEY, PROMPT, PUBKEY, TASK, TRACERIG

MIB = 1024 * 1024
TEXT = json.dumps(TASK, ensure_ascii=False, indent=1)
WRONG_JSON, WRONG_FIELDS = "invalid_task_json", "invalid_task_fields"


def refused(run, error, *words, task_id=None):
    done = run.finish()
    assert (done.verdict, done.record["taskId"]) == ((2, "invalid", error), task_id), done.stderr
    assert all(word in done.stderr for word in words), done.stderr
    assert run.wire() == []


def without(field):
    return json.dumps({name: value for name, value in TASK.items() if name != field}).encode()


@pytest.mark.parametrize(
    ("task", "error", "words"),
    [
        ({"version": 2}, "unsupported_task_version", "version 2"),
        ({"version": "1"}, WRONG_JSON, "version"),
        ({"version": True}, WRONG_JSON, "version"),
        ({"version": 1.0}, WRONG_JSON, "version"),
        ({"taskId": " \u3000"}, WRONG_FIELDS, "blank"),
        ({"taskId": "é" * 128 + "x"}, WRONG_FIELDS, "256 bytes"),
        ({"taskId": "a\nb"}, WRONG_FIELDS, "control"),
        ({"taskId": "a\x85b"}, WRONG_FIELDS, "control"),
        ({"taskId": 7}, WRONG_JSON, "taskId"),
        ({"prompt": "\n"}, WRONG_FIELDS, "`prompt` is blank"),
        ({"maxDurationMs": 0}, WRONG_FIELDS, "maxDurationMs"),
        ({"maxDurationMs": -1}, WRONG_JSON, "maxDurationMs"),
        ({"maxDurationMs": 2**64}, WRONG_JSON, "maxDurationMs"),
        ({"maxDurationMs": float("nan")}, WRONG_JSON, "maxDurationMs"),
        ({"agentPubkey": PUBKEY.upper()}, WRONG_FIELDS, "lower-case"),
        ({"agentPubkey": None}, WRONG_JSON, "agentPubkey"),
        ({"task_id": "x"}, WRONG_JSON, "Did you mean 'taskId'?"),
        (without("prompt"), WRONG_JSON, "prompt"),
        (TEXT.replace("{", '{"prompt": "first",').encode(), WRONG_JSON, "'prompt' is given 2 times"),
        (TEXT.replace("Count", r"\ud83d").encode(), WRONG_JSON, "surrogate"),
        (f"{TEXT} {{}}".encode(), WRONG_JSON, "Extra data: line 6"),
        (f"[{TEXT}]".encode(), WRONG_JSON, "JSON object"),
        (TEXT.replace("蜂 🐝", "é").encode("latin-1"), WRONG_JSON, "line 4 is not UTF-8"),
        (b"", WRONG_JSON, "empty"),
        (b"[" * 100_000, WRONG_JSON, "nested"),
        (TEXT.encode().ljust(MIB + 1), "task_too_large", "1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_task_is_refused_with_its_cause(start, task, error, words):
    refused(start(task=task), error, words)


def test_too_much_on_standard_input_is_refused_without_waiting_for_its_end(start):
    run = start("--task", "-", task=None)
    run.process.stdin.write(b" " * (MIB + 1))
    run.process.stdin.flush()
    refused(run, "task_too_large")


@pytest.mark.parametrize(
    ("source", "error"),
    [("missing.json", "task_read_failed"), (".", "task_read_failed"), ("a://b", "remote_task_not_supported")],
)
def test_a_source_that_is_no_file_is_refused(start, source, error):
    refused(start("--task", source, task=None), error)


def test_the_task_must_name_the_agent_whose_key_is_given(start):
    other = start(key=True, task={"agentPubkey": "0" * 64})
    refused(other, "agent_identity_mismatch", PUBKEY[:16], task_id="t-1")
    refused(start(env={"BUZZ_PRIVATE_KEY": KEY}), WRONG_JSON, "`agentPubkey` is missing")
    refused(start("--relay-url", "wss://relay.invalid"), WRONG_JSON, "`agentPubkey` is missing")


@pytest.mark.parametrize(
    ("flags", "error", "words"),
    [
        (["--privat-key", KEY], "invalid_arguments", "Did you mean '--private-key'?"),
        ([KEY], "invalid_arguments", "belongs to no flag"),
        (["--max-turn-duration", KEY], "invalid_arguments", "whole number"),
        (["--permission-mode", "bypass"], "invalid_arguments", "bypassPermissions"),
        (["--system-prompt", "a", "--system-prompt-file", "b"], "invalid_arguments", "both set"),
        (["--system-prompt", b"\xff"], "invalid_arguments", "not UTF-8"),
        (["--max-turn-duration", "0"], "invalid_configuration", "1 to 604800"),
        (["--private-key", KEY[:-1]], "invalid_configuration", "private key is not valid"),
        (["--relay-url", "relay.invalid"], "invalid_configuration", "ws, wss"),
        (["--agent-command", " "], "invalid_configuration", "empty"),
        (["--system-prompt-file", "missing"], "invalid_configuration", "No such file"),
        (["--base-prompt-file", "/dev/zero"], "invalid_configuration", "larger than 1 MiB"),
        (["--output", "missing/out.txt"], "invalid_configuration", "cannot write"),
        (["--output", "./task.json"], "invalid_configuration", "another file of this run"),
        (["--trace", "-"], "invalid_configuration", "standard output"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_also_get_one_line(start, flags, error, words):
    run = start(*flags)
    refused(run, error, words)
    assert json.loads((run.folder / "task.json").read_bytes()) == TASK


def test_the_task_and_the_agent_are_required(start):
    refused(start(task=None), "invalid_arguments", "--task")
    refused(
        start(env={"BUZZ_ACP_AGENT_COMMAND": "", "PATH": "/nowhere"}), "invalid_arguments", "--agent-command"
    )


def test_the_help_says_what_the_default_mode_allows():
    done = subprocess.run([TRACERIG, "run", "--help"], capture_output=True, text=True, check=True)
    assert "the default, bypassPermissions, lets the agent run any command" in " ".join(done.stdout.split())


def test_the_largest_task_is_taken_from_standard_input(start):
    task = TASK | {"taskId": "é" * 128, "maxDurationMs": 2**64 - 1, "prompt": "x" * (MIB - 1024)}
    run = start("--task", "-", task=None)
    run.process.stdin.write(json.dumps(task).encode().ljust(MIB))
    run.process.stdin.close()
    assert run.finish().record == COMPLETED | {"taskId": "é" * 128}
    assert run.sent("session/prompt")[0]["prompt"] == [{"type": "text", "text": task["prompt"]}]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_are_read_as_windows_saves_them_in_any_locale(start, tmp_path, encoding):
    (persona := tmp_path / "образ.md").write_bytes("Be 簡潔.\r\nBe kind.\r\n".encode(encoding))
    flags = ["--system-prompt-file", persona, "--team-instructions", "équipe", "--output", "ответ 1.txt"]
    run = start(*flags, task=TEXT.replace("\n", "\r\n").encode(encoding), env={"LANG": "C", "LC_ALL": "C"})
    assert run.finish().record == COMPLETED
    assert run.sent("session/prompt")[0]["prompt"] == [{"type": "text", "text": PROMPT}]
    (session,) = run.sent("session/new")
    assert ">\nBe 簡潔.\nBe kind.\n<" in session["systemPrompt"]
    assert "\néquipe\n" in session["systemPrompt"]
    assert session["cwd"] == str(run.folder)
    assert (run.folder / "ответ 1.txt").read_text() == "Done."


def test_variables_stand_in_for_flags_and_a_flag_beats_them(start):
    env = {
        "BUZZ_ACP_AGENT_COMMAND": sys.executable,
        "BUZZ_ACP_AGENT_ARGS": f"{AGENT}, two words ,,-x",
        "BUZZ_ACP_MODEL": "large",
        "BUZZ_ACP_PERMISSION_MODE": "dont-ask",
        "BUZZ_ACP_NO_BASE_PROMPT": "true",
        "BUZZ_ACP_SYSTEM_PROMPT_FILE": "missing",
        "BUZZ_ACP_MAX_TURN_DURATION": "soon",
    }
    refused(start(env=env), "invalid_arguments", "BUZZ_ACP_MAX_TURN_DURATION")
    run = start("--system-prompt", "Be brief.", "--max-turn-duration", "100", env=env)
    assert run.finish().record == COMPLETED
    assert run.agent()["argv"] == ["two words", "-x"]
    assert [each["value"] for each in run.sent("session/set_config_option")] == ["large", "dontAsk"]
    assert (
        run.sent("session/new")[0]["systemPrompt"] == "<agent-instructions>\nBe brief.\n</agent-instructions>"
    )


def blocked_on(start, tmp_path, flag):
    """A run that is known to be reading a source that gives nothing, and that source's open end."""
    if flag == "--task":
        run = start("--task", "-", task=None)
        run.process.stdin.write(b" " * 200_000)  # more than a pipe holds, so this returns once it reads
        run.process.stdin.flush()
        return run, run.process.stdin
    os.mkfifo(fifo := tmp_path / f"fifo{flag}")
    return start(flag, fifo), fifo.open("wb")


@pytest.mark.parametrize("flag", ["--system-prompt-file", "--base-prompt-file", "--task"])
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_a_blocked_read_at_once(start, tmp_path, flag, number, code):
    run, source = blocked_on(start, tmp_path, flag)
    with source:
        signalled = time.monotonic()
        run.process.send_signal(number)
        done = run.finish()
    assert time.monotonic() - signalled < 3
    assert (done.verdict, done.record["taskId"]) == ((code, "cancelled", "signal_received"), None)
    assert run.wire() == []


def test_signals_are_taken_before_any_library_is_imported(start):
    run = start("--task", "-", task=None, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert any(b"msgspec" in line for line in run.process.stderr)
    run.process.send_signal(signal.SIGTERM)
    done = run.finish()
    assert done.verdict == (143, "cancelled", "signal_received")
    assert "pydantic" not in done.stderr


def test_each_read_has_ten_seconds(start, tmp_path):
    began = time.monotonic()
    os.mkfifo(unopened := tmp_path / "unopened")
    waiting = start("--base-prompt-file", unopened)
    reading, fifo = blocked_on(start, tmp_path, "--system-prompt-file")
    pending, _ = blocked_on(start, tmp_path, "--task")
    with fifo:
        refused(waiting, "configuration_timeout")
        assert time.monotonic() - began >= 10
        refused(reading, "configuration_timeout")
        refused(pending, "task_input_timeout")
    assert time.monotonic() - began < 20
