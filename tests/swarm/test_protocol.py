import json
import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.swarm.helpers import PATIENCE, ask, finish, folder_of, next_event, texts
from tracerig.agents.swarm import NotReady, Swarm, TimedOut
from tracerig.errors import InputError, TracerigError

REPEAT_LINES = "for line in lines(): say(line.decode())"


def test_the_argv_is_locked_and_a_resume_leaves_out_the_task(swarm, tmp_path_factory):
    swarm = Swarm(tmp_path_factory.mktemp("r"))
    exe = swarm.root / "argv"
    exe.write_text('#!/bin/sh\nprintf "%s\\n" "$0" "$@" "in $(pwd -P)"\n')
    exe.chmod(0o700)

    def head(id):
        folder = folder_of(swarm, id)
        inbox, session = f"{folder}/inbox", f"{folder}/session.json"
        return [str(exe), "--swarm-agent", inbox, "--session", session, "--cwd", os.getcwd()]

    chosen, where = ["--model", "m", "--provider", "p"], f"in {os.getcwd()}"
    finish(swarm, swarm.spawn("the task", exe=exe, name="a", model="m", provider="p").id)
    finish(swarm, swarm.resume("a").id)
    assert texts(swarm, "a", "stdout") == [*head("a"), *chosen, "the task", where, *head("a"), *chosen, where]
    finish(swarm, swarm.spawn(exe=exe, name="b").id)
    assert texts(swarm, "b", "stdout") == [*head("b"), where]
    assert os.listdir() == []


def test_the_lines_of_the_inbox(swarm, scripted):
    id = scripted(REPEAT_LINES)
    for text in ("Привет", "a\nb", "a\rb", "a\u2028b", " padded"):
        swarm.send(id, text, ready_timeout=PATIENCE)
    swarm.cancel(id)
    swarm.shutdown(id)
    next_event(swarm, id, "assistant_message", 7)
    assert texts(swarm, id) == [
        "user Привет\n",
        'user-json "a\\nb"\n',
        'user-json "a\\rb"\n',
        'user-json "a\\u2028b"\n',
        'user-json " padded"\n',
        "cancel\n",
        "shutdown\n",
    ]


@pytest.mark.parametrize("task", ["--help", "x" * 200_000, "a\0b"], ids=["option", "long", "nul"])
def test_a_task_that_cannot_be_an_argument_goes_through_the_inbox(swarm, stub, task):
    id = swarm.spawn(task, exe=stub).id
    assert swarm.reply(id, timeout=PATIENCE) == (f"echo: {task}", None)


def test_a_5_mb_message_comes_back_whole(swarm, stub):
    text = "안녕🦀\x85\u2028\n" * 320_000 + "end"
    assert ask(swarm, swarm.spawn(exe=stub).id, text).text == f"echo: {text}"


def test_every_line_is_logged(swarm, scripted):
    plain = ["plain", "", "[1]", '{"no": "type"}', '{"type": 3}', '{"type": "x", "n": NaN}', "[" * 9000]
    joined = "\n".join(plain).encode()
    id = scripted(f"""
say("a\\x85b\\u2028c")
say("x" * 5_000_000)
write({joined!r} + b"\\nbad \\xff\\n")
write(b'{{"type": "new", "half": "\\\\ud83e", "time": 1}}\\r\\n')
write(b'{{"type": "on stderr"}}\\nno end', 2)
write(b"no end")
""")
    assert finish(swarm, id).status == "done"
    assert texts(swarm, id) == ["a\x85b\u2028c", "x" * 5_000_000]
    assert texts(swarm, id, "stdout") == [*plain, "bad \ufffd", "no end"]
    assert texts(swarm, id, "stderr") == ['{"type": "on stderr"}', "no end"]
    assert next_event(swarm, id, "new").data == {"half": "\ud83e", "time": 1}
    assert (folder_of(swarm, id) / "events.jsonl").read_bytes().isascii()


def test_events_set_the_activity_and_a_child_cannot_speak_for_the_supervisor(swarm, scripted):
    id = scripted("for line in lines(): write(line.removeprefix(b'user '))")
    next_event(swarm, id, "agent_ready")
    assert swarm.info(id).activity == "idle"
    for event, activity in [
        ({"type": "turn_start"}, "thinking"),
        ({"type": "tool_call", "name": "bash"}, "tool: bash"),
        ({"type": "turn_end", "stop": "tool_use"}, "tool: bash"),
        ({"type": "tool_result", "content": 7}, "thinking"),
        ({"type": "ended", "source": "swarm"}, "thinking"),
        ({"type": "turn_end", "step": 1}, "idle"),
    ]:
        count = len(texts(swarm, id, event["type"]))
        swarm.send(id, json.dumps(event))
        assert next_event(swarm, id, event["type"], count + 1).source == "agent"
        assert swarm.info(id).activity == activity


def test_an_inbox_that_is_not_up_is_not_ready_and_is_tried_again(swarm, scripted):
    id = scripted(f"await_file('go')\n{REPEAT_LINES}")
    with pytest.raises(NotReady):
        swarm.send(id, "too early", ready_timeout=0.1)
    assert swarm.info(id).activity == "starting"
    threading.Timer(0.1, os.mkdir, ["go"]).start()
    swarm.send(id, "patient", ready_timeout=PATIENCE)
    assert next_event(swarm, id, "assistant_message").text == "user patient\n"
    swarm.stop(id, grace=0)
    with pytest.raises(InputError, match="is not running: killed"):
        swarm.send(id, "too late")


def test_a_message_that_the_child_drops_is_an_error(swarm, scripted):
    id = scripted("connection = listen().accept()[0]; connection.recv(1); connection.close(); stay()")
    next_event(swarm, id, "agent_ready")
    with pytest.raises(TracerigError, match="did not read the whole message"):
        swarm.send(id, "x" * 1_000_000)


def test_senders_take_turns_with_a_child_that_keeps_only_its_newest_connection(swarm, scripted):
    id = scripted("""
import select
server, current = listen(), []
while True:
    if server in select.select([server, *current], [], [])[0]:
        current = [server.accept()[0]]
    elif data := current[0].recv(4096):
        write(data)
    else:
        current = []
""")
    next_event(swarm, id, "agent_ready")
    messages = [str(digit) * 300_000 for digit in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda text: swarm.send(id, text), messages))
    next_event(swarm, id, "stdout", len(messages))
    assert sorted(texts(swarm, id, "stdout")) == [f"user {text}" for text in messages]


def test_only_the_owner_reaches_the_socket_under_a_deep_root(swarm, stub):
    swarm = Swarm(swarm.root / ("deep " * 40) / os.fsdecode(b"\xff" * 200))
    (swarm.root / "agents").mkdir(parents=True)
    (swarm.root / "agents").chmod(0o777)
    umask = os.umask(0)
    try:
        id = swarm.spawn(exe=stub).id
    finally:
        os.umask(umask)
    assert ask(swarm, id, "deep").text == "echo: deep"
    folder = folder_of(swarm, id)
    assert (folder / "inbox").is_socket()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder.parent)] == [0o700, 0o700]
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir() if not path.is_socket()} == {0o600}
    assert swarm.stop(id).detail == "exit 0", "the shutdown line did not get through"


def test_another_users_swarm_is_not_started(swarm, stub, monkeypatch):
    id = swarm.stop(swarm.spawn(exe=stub).id).id
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(InputError, match="belongs to another user"):
        swarm.resume(id)


@pytest.mark.parametrize(
    ("rest", "reply"),
    [
        ("emit('turn_end')", ("", "boom")),
        ("say('recovered'); emit('turn_end')", ("recovered", None)),
        ("emit('turn_end', error=None)", ("", None)),
    ],
)
def test_an_error_fails_its_turn_unless_the_child_gets_over_it(swarm, scripted, rest, reply):
    id = scripted(f"emit('turn_start'); emit('error', message='boom'); {rest}")
    assert swarm.reply(id, timeout=PATIENCE) == reply


def test_a_turn_in_flight_that_starts_another_step_is_not_the_next_messages(swarm, scripted):
    id = scripted(
        "inbox = listen(); emit('turn_start', step=1); emit('turn_end', stop='tool_use')\n"
        "inbox.accept()[0].recv(100)\n"
        "for text in 'earlier', 'ours': emit('turn_start', step=2); say(text); emit('turn_end', stop='end')\n"
    )
    next_event(swarm, id, "turn_end")
    assert ask(swarm, id, "next") == ("ours", None)


def test_a_reply_times_out_or_says_that_the_agent_ended(swarm, scripted):
    id = scripted("emit('turn_start'); say('so far'); await_file('go')")
    with pytest.raises(TimedOut):
        swarm.reply(id, timeout=0.1)
    with pytest.raises(TimedOut):
        swarm.wait(id, timeout=0)
    os.mkdir("go")
    assert swarm.reply(id, timeout=PATIENCE) == ("so far", "the agent ended before the turn did")
