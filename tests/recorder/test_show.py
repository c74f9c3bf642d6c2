import json
import os
import re

import pytest

from tests.recorder.helpers import ROOT, ScriptedEngine, tracerig
from tracerig.cli import main
from tracerig.recorder.capture import events

HOSTILE = "\x1b[2J\x1b]0;title\x07\r\x9b31m\x7f\u202e안녕"


def show(capsys, *arguments):
    assert main(["show", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def test_the_outline(path, capsys):
    with ScriptedEngine(path) as engine:
        engine.call(prompt="list\nthe files", text="I will.", tool="ls")
        engine.spawn(101, ROOT, b"ls", b"a b")
        engine.emit(events.Exited, 101, 2)
    about, basis = "openai-chat, openssl, HTTP 200, 11 in, 7 out", "inferred from the tool's arguments"
    assert show(capsys, path).splitlines() == [
        "agent: 1 LLM call, health clean",
        "agent  [exit 0, 0.010 s]",
        "tokens: 11 in, 7 out",
        "time: 0.01 s: model 0.00 s, tools 0.00 s, other 0.01 s",
        "",
        "   0.000 s  agent.invocation  agent  [pid 100]",
        "   0.000 s    process.exec  agent  [pid 100, exit 0, 0.008 s]",
        f"   0.002 s    llm.call  model-a  success  [{about}, 0.001 s, served by model-a-2]",
        r"                user: list\nthe files",
        "                reply: I will.",
        "   0.003 s    tool.call  shell  ls  [failed, exit 2, no result]",
        f"   0.006 s      process.exec  ls 'a b'  [pid 101, exit 2, 0.001 s, {basis}]",
    ]


def test_long_text_is_shortened_unless_all_is_asked_for(path, capsys):
    with ScriptedEngine(path) as engine:
        engine.call(text="x" * 500 + "\nthe end")
    assert "the end" not in show(capsys, path)
    assert "| the end" in show(capsys, path, "--full")


@pytest.mark.parametrize("options", [[], ["--full"], ["--json"]])
def test_captured_text_cannot_drive_a_terminal(path, capsys, options):
    with ScriptedEngine(path, [b"agent", HOSTILE.encode(), b"\xff"]) as engine:
        engine.call(prompt=HOSTILE, text=HOSTILE, tool=HOSTILE)
        engine.emit(events.Diagnostic, ROOT, "note", HOSTILE, True)
    printed = show(capsys, path, *options)
    assert "[2J" in printed
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", printed)


def test_json_has_the_exact_text_in_any_locale(path):
    with ScriptedEngine(path) as engine:
        engine.call(text=HOSTILE)
        engine.call()
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    shown = json.loads(tracerig("show", path, "--json", env=ascii_only).stdout)
    assert (shown["version"], shown["health"], shown["diagnostics"]) == (1, "clean", [])
    assert [call["text"] for call in shown["calls"]] == [HOSTILE, "hi there"]
    unsent = dict.fromkeys(("cache_read_tokens", "cache_write_tokens", "reasoning_tokens"))
    assert shown["calls"][0]["usage"] == {"input_tokens": 11, "output_tokens": 7, **unsent}
    assert rb"\uc548" in tracerig("show", path, env=ascii_only).stdout
