import os
import shutil
from pathlib import Path

import pytest

from tests.swarm.helpers import ask, contents, edit_state, finish, folder_of, texts
from tracerig.agents.swarm.keys import Keys
from tracerig.errors import InputError


@pytest.fixture
def kept(swarm, stub):
    """What release 0.1 left of the stub. Every later release must open it: never regenerate it."""
    shutil.copytree(Path(__file__).with_name("format-1"), folder_of(swarm, "kept"))
    edit_state(swarm, "kept", lambda state: state["spec"].update(exe=stub))
    return folder_of(swarm, "kept")


def test_format_1_is_read_and_resumed(swarm, kept):
    info = swarm.info("kept")
    assert (info.status, info.exit_code, info.generation, info.task) == ("killed", 0, 2, "first task")
    notes = [event.type for event in swarm.events("kept") if event.source == "swarm"]
    assert notes == ["started", "torn", "lost", "started", "stopping", "ended"]
    assert swarm.resume("kept").generation == 3
    ask(swarm, "kept", "today")
    assert texts(swarm, "kept") == ["echo: first task", "echo: two\nlines, Привет", "echo: today"]


@pytest.mark.parametrize("torn", [b'{"version":1,"ti', b"\0" * 100, b'{"version":1,"time":"\xd0'])
def test_a_torn_last_line_spoils_neither_the_log_nor_the_next_append(swarm, kept, torn):
    whole = list(swarm.events("kept"))
    with open(kept / "events.jsonl", "ab") as log:
        log.write(torn)
    before = (kept / "events.jsonl").read_bytes()
    assert list(swarm.events("kept")) == whole
    assert list(swarm.events("kept", last=2)) == whole[-2:]
    swarm.resume("kept")
    assert ask(swarm, "kept", "after").text == "echo: after"
    added = list(swarm.events("kept"))[len(whole) :]
    assert [event.type for event in added[:3]] == ["torn", "started", "agent_ready"]
    assert added[0].data == {"bytes": len(torn)}
    assert (kept / "events.jsonl").read_bytes().startswith(before)


def test_a_newer_state_is_refused_and_left_alone(swarm, kept):
    edit_state(swarm, "kept", lambda state: state.update(version=2, status="paused"))
    before = (kept / "state.json").read_bytes()
    for action in (swarm.info, swarm.resume, swarm.stop, swarm.cancel):
        with pytest.raises(InputError, match=r"format 2, of a newer tracerig; .* format 1\.\nUpgrade"):
            action("kept")
    assert (kept / "state.json").read_bytes() == before


def test_a_newer_log_is_refused_and_left_alone(swarm, kept):
    with open(kept / "events.jsonl", "ab") as log:
        log.write(b'{"version":2,"something":"else"}\ntorn\n')
    before = contents(kept)
    for action in (swarm.resume, lambda id: list(swarm.events(id))):
        with pytest.raises(InputError, match="format 2, of a newer tracerig"):
            action("kept")
    assert before.items() <= contents(kept).items()


def test_keys_in_the_environment_reach_no_file(swarm, scripted):
    key, password = 'k3y-"quoted"-é-0123456789', "pr0xy-passw0rd"
    env = {**os.environ, "SOME_API_KEY": key, "HTTPS_PROXY": f"http://me:{password}@127.0.0.1:9"}
    source = """
key = os.environ["SOME_API_KEY"]
say(f"{len(key)} {key}")
say(json.dumps(key))
write(json.dumps({"type": "escaped", key: [key]}).encode() + b"\\n")
write(f"{key} {os.environ['HTTPS_PROXY']}\\n".encode(), 2)
say(str(key in sys.argv[-1]))
"""
    info = finish(swarm, scripted(source, f"use {key}", env=env))
    assert texts(swarm, info.id) == [f"{len(key)} ***", '"***"', "True"]
    assert texts(swarm, info.id, "stderr") == ["*** http://me:***@127.0.0.1:9"]
    assert info.task == "use ***"
    for path, data in contents(swarm.root).items():
        assert b"0123456789" not in data, path
        assert password.encode() not in data, path
    with pytest.raises(InputError, match=r"holds the key in \$SOME_API_KEY"):
        swarm.spawn(exe="true", args=[f"--key={key}"], env=env)


@pytest.mark.parametrize(
    ("name", "value", "masked"),
    [
        ("CLAUDE_CODE_OAUTH_TOKEN", "abcdefgh1234", "***"),
        ("AWS_SECRET_ACCESS_KEY", "abcdefgh1234", "***"),
        ("OPENAI_API_KEY_2", "abcdefgh1234", "***"),
        ("PGPASSWORD", "abcdefgh1234", "***"),
        ("DEPLOY_KEY", "abcdefgh1234\nijklmnop5678", "***\n***"),
        ("CUSTOM_HEADERS", "Authorization: Bearer abcdefgh1234", "Authorization: Bearer ***"),
        ("CONFIG_CONTENT", '{"apiKey": "abcdefgh1234"}', '{"apiKey": "***"}'),
        ("API_KEY", "dummy", "dummy"),
        ("SSH_KEY", "/home/me/.ssh/id", "/home/me/.ssh/id"),
        ("KEYBOARD", "abcdefgh1234", "abcdefgh1234"),
    ],
)
def test_what_counts_as_a_key(name, value, masked):
    assert Keys({name: value}).mask(value) == masked
