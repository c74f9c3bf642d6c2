import fcntl
import json
import os
import pty
import re
import select
import struct
import subprocess
import termios

import pytest

from tests.swarm.helpers import COMMAND, PATIENCE, ask, command, finish, folder_of, next_event, processes_of
from tracerig.cli import main

HARMFUL = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e [bold]x[/]"
SPELT_OUT = r"\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e [bold]x[/]"


@pytest.fixture
def run(swarm, capsys):
    """The command in this process: its status, stdout and stderr."""

    def call(*arguments):
        return main(["swarm", *map(str, arguments)]), *capsys.readouterr()

    return call


def test_a_script_can_drive_it_with_json(swarm, stub, run):
    spawned = json.loads(run("spawn", "--exe", stub, "--json", "--wait", "first task")[1])
    assert spawned["reply"] == {"text": "echo: first task", "error": None}
    id = spawned["id"]
    assert re.fullmatch("swarm-stub-[0-9a-f]{6}", id)
    assert command("send", id, "-", "--wait", stdin="from\nstdin\n").stdout == "echo: from\nstdin\n"
    assert run("send", "--wait", id, "--", "-dash")[1] == "echo: -dash\n"
    assert run("send", id, "--wait", "--root", swarm.root, "list")[1] == "echo: list\n"
    (listed,) = json.loads(run("--root", swarm.root, "list", "--json")[1])["agents"]
    assert (listed["id"], listed["status"], listed["activity"]) == (id, "running", "idle")
    assert json.loads(run("list", "--root", "elsewhere", "--json")[1]) == {"version": 1, "agents": []}
    assert [each["status"] for each in json.loads(run("stop", "--all", "--json")[1])["agents"]] == ["killed"]
    assert run("resume", id)[1] == f"{id}\n"
    assert run("send", id, "--shutdown", "--ready-timeout", PATIENCE)[0] == 0
    events = [json.loads(line) for line in run("log", id, "--json", "--follow")[1].splitlines()]
    assert events == [
        json.loads(line) for line in (folder_of(swarm, id) / "events.jsonl").read_text().splitlines()
    ]
    assert run("log", id, "-n", 1)[1].endswith(" swarm   done: exit 0\n")
    finish(swarm, id)
    assert processes_of(swarm) == []


def test_exit_statuses(swarm, scripted, run):
    silent = scripted("stay()")
    assert run("send", silent, "hello", "--ready-timeout", 0)[0] == 75
    failing = scripted("for _ in lines(): emit('turn_start'); emit('turn_end', error='no luck')")
    next_event(swarm, failing, "agent_ready")
    status, _, complaint = run("send", failing, "hello", "--wait")
    assert (status, "no luck" in complaint) == (1, True)
    assert (
        run("--root", swarm.root, "spawn", "--exe=sh", "--wait", "--timeout=0", "x", "--", "-c", "sleep 600")[
            0
        ]
        == 124
    )


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("spawn task", "nothing to run"),
        ("spawn --agent cluade task", "Did you mean 'claude'?"),
        ("spawn --exe no-such-program task", "no program 'no-such-program'"),
        ("spawn --exe true --cwd nowhere task", "is not a folder"),
        ("spawn --exe true --name ../up task", "cannot name an agent"),
        ("spawn --exe true --wait", "no message"),
        ("spawn --exe true --timeout 1 task", "only --wait"),
        ("spawn --agent claude --exe true --provider p task", "takes no --provider"),
        ("spawn --agent claude --exe true -- task", "Put the task first"),
        ("send nobody", "nothing to send"),
        ("send nobody hello", "no agent 'nobody'"),
        ("log ..", "no agent '..'"),
        ("watch nobody", "no agent 'nobody'"),
        ("stop", "either ids or --all"),
    ],
)
def test_bad_input_is_explained_and_starts_nothing(swarm, run, arguments, said):
    status, output, complaint = run(*arguments.split())
    assert (status, output) == (2, "")
    assert said in complaint
    assert not swarm.root.exists()


def test_a_root_that_cannot_be_is_explained(run, tmp_path, monkeypatch):
    (file := tmp_path / "file").touch()
    status, _, said = run("list", "--root", file)
    assert (status, "is not a folder" in said) == (2, True)
    for name in ("TRACERIG_SWARM_ROOT", "XDG_STATE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    status, _, said = run("list")
    assert (status, "Set TRACERIG_SWARM_ROOT or HOME" in said) == (2, True)


def test_one_damaged_agent_does_not_hide_the_others(swarm, stub, run):
    swarm.spawn(exe=stub, name="good")
    finish(swarm, swarm.spawn(exe="true", name="bad").id)
    (folder_of(swarm, "bad") / "state.json").write_text("{")
    for arguments, shown in (["list"], "good  running"), (["stop", "--all"], "good  killed"):
        status, output, complaint = run(*arguments)
        assert (status, shown in output, "state.json is damaged" in complaint) == (2, True, True)


def test_captured_text_is_harmless(swarm, scripted, run):
    source = f"""
emit("turn_start")
say({HARMFUL!r} + "\\n00:00:00 swarm   done: forged")
emit("turn_end", error={HARMFUL!r})
write({HARMFUL.encode()!r} + b"\\n", 2)
emit("tool_call", name={HARMFUL!r}, args={{}})
stay()
"""
    child = os.path.join(os.path.dirname(__file__), "child.py")
    outputs = [run("spawn", "--exe=python3", "--name=a", "--wait", HARMFUL, "--", child, source)]
    next_event(swarm, "a", "tool_call")
    outputs += [run("list"), run("list", "--json"), run("stop", "a")]
    outputs += [run("log", "a", "--json"), run("watch"), run("log", "a")]
    for _, output, complaint in outputs:
        assert (output + complaint).replace("\n", "").isprintable()
    transcript = outputs[-1][1]
    assert transcript.count(SPELT_OUT) == 4
    assert "\n00:00:00" not in transcript


def test_watch_without_a_terminal_streams_until_no_agent_runs(swarm, stub):
    swarm.spawn(exe=stub, name="a")
    with subprocess.Popen([*COMMAND, "watch", "--json"], stdout=subprocess.PIPE) as watch:
        assert json.loads(watch.stdout.readline())["type"] == "started"
        swarm.reply(swarm.spawn("later", exe=stub, name="b").id, timeout=PATIENCE)
        swarm.stop("a")
        swarm.stop("b")
        events = [json.loads(line) for line in watch.stdout]
    assert watch.returncode == 0
    assert {(each["id"], each["type"]) for each in events} >= {
        ("b", "assistant_message"),
        ("a", "ended"),
        ("b", "ended"),
    }


def test_watch_on_a_terminal_is_live_and_leaves_the_terminal_as_it_was(swarm, stub):
    for name in "ab":
        swarm.reply(swarm.spawn(f"task of {name}", exe=stub, name=name).id, timeout=PATIENCE)
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    before = termios.tcgetattr(theirs)
    env = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")} | {
        "TERM": "xterm"
    }

    def shows(text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([ours], [], [], PATIENCE)[0], seen
            seen += os.read(ours, 1 << 16)
        assert b"\x1b]0;" not in seen

    with subprocess.Popen([*COMMAND, "watch"], stdin=theirs, stdout=theirs, env=env) as watch:
        try:
            shows("echo: task of b")
            ask(swarm, "b", HARMFUL)
            shows(f"echo: {SPELT_OUT}")
            os.write(ours, b"\x1b[A")
            shows("echo: task of a")
            ask(swarm, "a", "\n".join(f"line {number}." for number in range(30)))
            shows("line 29.")
            os.write(ours, b"\x1b[5~" * 9)
            shows("echo: task of a")
        finally:
            os.write(ours, b"q")
        shows("\x1b[?1049l")
    assert (watch.returncode, termios.tcgetattr(theirs)) == (0, before)
    assert [info.status for info in swarm.agents()] == ["running"] * 2
    os.close(ours)
    os.close(theirs)
