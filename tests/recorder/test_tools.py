"""What goes under which tool call, with real programs as tools."""

import json
import os
import pty
import subprocess
import sys
import termios

import pytest

import tracerig
from tests.recorder.helpers import TRACERIG, ScriptedEngine, chat_events, request, response
from tests.recorder.helpers import tracerig as run
from tests.replay.helpers import AGENT, KEY, Place
from tracerig import toolchains
from tracerig.model.script import Fault, Script, Step, Tool
from tracerig.recorder.capture import events


def summary(*files):
    return json.loads(run("summary", *files, "--json").stdout)


@pytest.fixture(scope="module")
def parallel(tmp_path_factory):
    commands = ("touch a", "touch a b", "sleep 0.2; rm gone; exit 3")
    script = Script(turns=(Step(commands=commands),), faults=(Fault(kind="status", status=429, call=1),))
    return Place(tmp_path_factory.mktemp("run"), {"work/gone": "", "work/a": ""}).record(
        script, [*AGENT, "go"]
    )


def test_parallel_calls_each_get_their_own(parallel):
    found = summary(parallel.trace)
    first, second, third = found["tools"]
    assert [(x["status"], x["exit_code"]) for x in found["tools"]] == [
        ("success", 0),
        ("success", 0),
        ("error", 3),
    ]
    assert len({pid for tool in found["tools"] for pid in tool["pids"]}) == sum(
        len(x["pids"]) for x in found["tools"]
    )
    files = {os.path.basename(x["path"]): x for x in found["files"]}
    assert (files["b"]["tool_call_id"], files["gone"]["tool_call_id"]) == (second["id"], third["id"])
    assert files["gone"]["pid"] in third["pids"]
    assert first["pids"]
    assert 0.2 < found["seconds"]["tools"] < found["seconds"]["total"] - found["seconds"]["model"]
    assert (found["calls"], found["calls_without_cost"]) == (3, 1)


def test_several_traces_add_up(parallel):
    one, two = summary(parallel.trace), summary(parallel.trace, parallel.trace)
    assert (two["calls"], two["cost_usd"]) == (6, pytest.approx(2 * one["cost_usd"]))
    assert two["usage"]["input_tokens"] == 2 * one["usage"]["input_tokens"]
    assert two["hosts"][0]["connections"] == 2 * one["hosts"][0]["connections"]


def test_a_trace_of_an_earlier_release_has_null_for_what_it_never_saw():
    old = summary(os.path.join(os.path.dirname(__file__), "fixtures/format-1.db"))
    assert (old["files"], old["hosts"], old["seconds"]["tools"]) == (None, None, None)
    assert old["calls"]


def test_the_summary_fits_a_terminal(parallel):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 60))
    env = {name: value for name, value in os.environ.items() if name != "COLUMNS"}
    subprocess.run([*TRACERIG, "summary", *[parallel.trace] * 9], stdout=theirs, env=env, check=True)
    lines = os.read(ours, 1 << 16).decode().splitlines()
    assert (len(lines) < 24, max(map(len, lines)) <= 60) == (True, True)
    assert lines[1].startswith("Failed  18 things")


def test_the_export_has_the_conventions_tool_spans(parallel):
    spans = json.loads(run("export", parallel.trace).stdout)["resourceSpans"][0]["scopeSpans"][0]["spans"]
    tools = [span for span in spans if span["name"] == "execute_tool shell"]
    assert [span.get("status", {}).get("code") for span in tools] == [None, None, 2]
    assert "gone" not in json.dumps(spans)


def asking(engine, stream, messages, *tools):
    engine.write(stream, request(json.dumps({"model": "m", "messages": messages}).encode()))
    calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in tools]
    reply = {"choices": [{"message": {"content": "", "tool_calls": calls}, "finish_reason": "stop"}]}
    engine.read(stream, response(json.dumps(reply).encode(), kind=b"application/json"))
    return [{"role": "tool", "tool_call_id": name, "content": "ok"} for name in tools]


@pytest.mark.parametrize(
    ("tools", "basis"), [(["test"], "inferred from time alone"), (["test", "lint"], None)]
)
def test_what_no_arguments_name_goes_to_the_only_call_or_to_none(path, tools, basis):
    with ScriptedEngine(path) as engine:
        results = asking(engine, stream := engine.open(), [], *tools)
        engine.spawn(101, 100, b"pytest")
        engine.emit(events.Exited, 101, 1)
        engine.emit(events.Connecting, 100, 1, "192.0.2.1", 8443)
        asking(engine, stream, results)
    (line,) = (line for line in run("show", path, text=True).stdout.splitlines() if "pytest" in line)
    assert (basis in line) if basis else "inferred" not in line
    assert [tool["status"] for tool in summary(path)["tools"]] == (["error"] if basis else ["unknown"] * 2)
    with tracerig.open_trace(path) as trace:
        assert not next(trace.actions("net.connection")).inferred


@pytest.mark.parametrize(("parent", "pids"), [(100, [103]), (101, [102, 103])])
def test_an_older_shells_work_is_the_tools_only_if_that_shell_ran_the_command(path, parent, pids):
    with ScriptedEngine(path) as engine:
        engine.spawn(101, 100, b"bash")
        engine.write(stream := engine.open(), request())
        engine.read(stream, response(chat_events(tool="make all")))
        engine.spawn(102, 101, b"id", b"-u")
        engine.spawn(103, parent, b"make", b"all")
        asking(engine, stream, [{"role": "tool", "tool_call_id": "call_1", "content": "ok"}])
    assert sorted(summary(path)["tools"][0]["pids"]) == pids


def test_a_tool_that_starts_while_the_reply_streams(path):
    with ScriptedEngine(path) as engine:
        engine.write(stream := engine.open(), request())
        reply = response(chat_events(tool="make all"))
        engine.read(stream, reply[:-5])
        engine.spawn(101, 100, b"make", b"all")
        engine.read(stream, reply[-5:])
    assert summary(path)["tools"][0]["pids"] == [101]


def test_geminis_calls_have_no_ids(path):
    def turn(contents, parts):
        body = json.dumps({"contents": contents}).encode()
        engine.write(stream, request(body, b"/v1beta/models/g:generateContent"))
        reply = {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}
        engine.read(stream, response(json.dumps(reply).encode(), kind=b"application/json"))

    asked = [{"functionCall": {"name": name, "args": {}}} for name in "ab"]
    results = [{"functionResponse": {"name": "a", "response": {"output": 1}}}]
    results.append({"functionResponse": {"name": "b", "response": {"error": "no"}}})
    with ScriptedEngine(path) as engine:
        stream = engine.open()
        turn([], asked)
        turn([{"role": "model", "parts": asked}, {"role": "user", "parts": results}], [{"text": "done"}])
    assert [(tool["name"], tool["status"]) for tool in summary(path)["tools"]] == [
        ("a", "success"),
        ("b", "error"),
    ]


def test_claude_codes_sub_agent_and_housekeeping(tmp_path):
    claude = toolchains.build(toolchains.recipes()["claude"])
    task = {
        "description": "Count",
        "prompt": "Count the files here.",
        "subagent_type": "Explore",
        "run_in_background": False,
    }
    # The sub-agent's first reply asks for the same two, and it has only the shell.
    script = Script(turns=(Step(tools=(Tool(name="Agent", arguments=task),), commands=("ls | wc -l",)),))
    env = {
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_BASE_URL": "${plain}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    argv = [str(claude.path), "--print", "Look around.", "--allowedTools", "Bash", "Agent"]
    place = Place(tmp_path, bin_dirs=claude.bin_dirs).record(script, argv, env)
    with tracerig.open_trace(place.trace) as trace:
        starter = next(trace.actions("tool.call"))
        below = [trace.action(id) for id in trace.children(starter.id)]
    assert [action.kind for action in below] == ["llm.call", "tool.call", "tool.call", "llm.call"]
    assert all(action.inferred for action in below)
    shown = run("show", place.trace, text=True).stdout
    assert "housekeeping" in shown
    assert shown.count("tool.call  Bash  ls | wc -l") == 2
    assert "housekeeping" not in run("show", place.trace, "--full", text=True).stdout.replace(
        tmp_path.name, ""
    )


def test_follow_prints_a_reply_while_it_streams(tmp_path):
    script = Script(text="one two three four", deltas=4, faults=(Fault(kind="stall", after_deltas=2),))
    with tracerig.Provider(script) as provider:
        env = {"OPENAI_BASE_URL": f"{provider.base_url}/v1", "OPENAI_API_KEY": "k"}
        traced = [
            sys.executable,
            "-m",
            "tracerig",
            "trace",
            "-o",
            tmp_path / "t.db",
            "--",
            *AGENT,
            "count \x1b[2J",
        ]
        with subprocess.Popen(traced, env=env) as tracer:
            assert provider.wait_for_stall(60)
            with subprocess.Popen(
                [*TRACERIG, "show", "--follow", tmp_path / "t.db"], stdout=subprocess.PIPE
            ) as follower:
                printed = b""
                while b"reply: one two t" not in printed:
                    printed += (more := os.read(follower.stdout.fileno(), 4096))
                    assert more, printed
                assert "reply: one two t" in run("show", tmp_path / "t.db", text=True).stdout
                tracer.terminate()
                printed += follower.stdout.read()
    assert follower.returncode == 0
    assert (printed.count(b"one two"), b"\x1b" in printed) == (1, False)
    assert b"1 LLM call (1 incomplete)" in printed


def test_half_a_key_is_not_stored_while_the_rest_is_on_its_way(path):
    with ScriptedEngine(path) as engine:
        engine.write(stream := engine.open(), request())
        engine.recording.add([])
        (channel,) = engine.recording._channels.values()
        channel._connection._next_progress = 0
        engine.read(stream, response(chat_events("it is Zq7vK2mW9xR4"))[:-5])
        engine.writer.commit()
        with tracerig.open_trace(path) as trace:
            assert next(trace.calls()).text == "it is "


def test_show_marks_what_a_reader_would_miss(path):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [{"role": "tool", "content": "first failed"}, {"role": "tool", "content": "second"}]
    body = {"model": "m", "messages": [*messages, {"role": "user", "content": [image]}]}
    with ScriptedEngine(path) as engine:
        engine.write(stream := engine.open(), request(json.dumps(body).encode()))
        engine.read(stream, response(chat_events().replace(b'"stop"', b'"length"')))
    shown = run("show", path, text=True).stdout
    assert [
        each
        for each in ("tool: first failed", "image/png, 3 bytes", "hit the length limit")
        if each not in shown
    ] == []
