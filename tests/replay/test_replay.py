import json
import socket
import sys
from pathlib import Path

import pytest

import tracerig
from tests.recorder.helpers import ScriptedEngine, chat_body, chat_events, request, response
from tests.recorder.helpers import tracerig as run
from tests.replay.helpers import AGENT, KEY, Place
from tracerig.model.script import Fault, Script, Step, Tool
from tracerig.recorder.capture import events

TESTS = Script(commands=("pwd", "cat tests.txt", "date"))
PASSED = {"work/tests.txt": "3 passed\n"}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    return Place(tmp_path_factory.mktemp("first"), PASSED).record(TESTS, [*AGENT, "test it"])


def said(done):
    return [
        line.removeprefix("tracerig: ") for line in done.stderr.splitlines() if line.startswith("tracerig: ")
    ]


def test_a_replay_needs_no_key_and_gives_the_same_bytes(first, tmp_path):
    done = Place(tmp_path, PASSED).replay(first.trace, [*AGENT, "test it"], "--strict")
    assert (done.returncode, done.stdout) == (0, first.stdout)
    assert said(done) == [f"4 of 4 calls came as recorded in {first.trace}"]


def test_without_strict_the_run_goes_on_and_a_difference_is_told_once(first, tmp_path):
    place = Place(tmp_path, {"work/tests.txt": "1 failed\n"})
    done = place.replay(first.trace, [*AGENT, "test it"], "-o", place.trace)
    assert (done.returncode, done.stdout) == (0, first.stdout)
    assert said(done)[1:3] == ['call 3: tool result "3 passed" is now "1 failed"', "call 4: as above"]
    differs = run("diff", first.trace, place.trace, text=True)
    assert differs.stdout == 'call 3: tool result "3 passed" is now "1 failed"\n1 difference\n'
    assert differs.returncode == 1
    assert run("diff", first.trace, place.trace, "--ignore", r"\d (passed|failed)").returncode == 0


@pytest.mark.parametrize(
    ("argv", "told"),
    [
        (
            [*AGENT, "test that"],
            ['call 1: user message "test it" is now "test that"', "calls 2 to 4 never came"],
        ),
        (["true"], ["calls 1 to 4 never came"]),
        (["sh", "-c", '"$@" && "$@"', "sh", *AGENT, "test it"], ["request 5 is new: it repeats call 1"]),
    ],
    ids=["differed", "never came", "new"],
)
def test_strict_exits_125(first, tmp_path, argv, told):
    done = Place(tmp_path, PASSED).replay(first.trace, argv, "--strict")
    assert (done.returncode, said(done)[:-1]) == (125, told)


def test_the_user_can_name_more_to_ignore(first, tmp_path):
    done = Place(tmp_path, PASSED).replay(
        first.trace, [*AGENT, "test that"], "--strict", "--ignore=test (it|that)"
    )
    assert done.returncode == 0
    wrong = Place(tmp_path / "b").replay(first.trace, ["true"], "--ignore=(")
    assert (wrong.returncode, "is not a regular expression" in wrong.stderr) == (2, True)


def test_errors_cuts_and_retries_come_again(tmp_path):
    faults = (
        Fault(kind="status", status=429, call=1),
        Fault(kind="cut", call=2),
        Fault(kind="error-event", call=4),
    )
    first = Place(tmp_path / "a").record(Script(commands=("true",), faults=faults), [*AGENT, "go"])
    assert [line.split()[0] for line in first.stdout.splitlines()[1:]] == ["429", "cut", "200", "200", "200"]
    second = Place(tmp_path / "b")
    done = second.replay(first.trace, [*AGENT, "go"], "--strict", "-o", second.trace)
    assert (done.returncode, done.stdout) == (0, first.stdout)
    assert run("diff", first.trace, second.trace).returncode == 0


def test_concurrent_calls_and_sub_agents_find_their_own_replies(tmp_path):
    tasks = tuple(Tool(name="task", arguments={"prompt": f"look into matter {x}"}) for x in "ab")
    prompts = ["one", "two", "three"]
    first = Place(tmp_path / "a").record(Script(turns=(Step(tools=tasks[:1]),)), [*AGENT, *prompts])
    done = Place(tmp_path / "b").replay(first.trace, [*AGENT, *reversed(prompts)], "--strict")
    assert done.returncode == 0, done.stderr
    assert {x for x in done.stdout.splitlines() if x[:4] != "200 "} == {
        x for x in first.stdout.splitlines() if x[:4] != "200 "
    }


def test_pace(tmp_path):
    first = Place(tmp_path / "a").record(Script(deltas=4, delay_seconds=0.1), [*AGENT, "go"])
    second = Place(tmp_path / "b")
    second.replay(first.trace, [*AGENT, "go"], "--pace", "-o", second.trace)
    with tracerig.open_trace(second.trace) as trace:
        (call,) = trace.calls()
    assert call.end_ns - call.start_ns > 0.3e9


def remote_call(engine, text="hi there"):
    stream = engine.open()
    engine.write(stream, request(chat_body()))
    engine.read(stream, response(chat_events(text)))


CURL = ["curl", "-sS", "https://llm.test:8443/v1/chat/completions", "--data", chat_body().decode()]


def test_a_host_in_the_program_is_reached_through_the_proxy(tmp_path):
    with ScriptedEngine(tmp_path / "t.db") as engine:
        remote_call(engine)
    done = Place(tmp_path).replay(tmp_path / "t.db", CURL, "--strict")
    assert (done.returncode, done.stdout) == (0, chat_events().decode())


def test_nothing_outside_is_reached_unless_the_network_is_kept(tmp_path):
    with ScriptedEngine(tmp_path / "t.db") as engine:
        remote_call(engine)
    with socket.create_server(("127.0.0.1", 0)) as outside:
        argv = [sys.executable, "-c", f"import socket; socket.create_connection({outside.getsockname()})"]
        assert "ConnectionRefusedError" in Place(tmp_path / "a").replay(tmp_path / "t.db", argv).stderr
        assert Place(tmp_path / "b").replay(tmp_path / "t.db", argv, "--keep-network").returncode == 0


def test_what_cannot_be_replayed_is_said_before_the_run(tmp_path):
    with ScriptedEngine(tmp_path / "t.db") as engine:
        remote_call(engine, text="your key is Zq7vK2mW9xR4tB8nL5cJ3hF6")
        engine.emit(events.Diagnostic, 100, "tls-without-plaintext", "java", True)
    done = Place(tmp_path).replay(tmp_path / "t.db", ["sh", "-c", "echo started >&2"])
    assert done.stderr.splitlines()[:3] == [
        "tracerig: warning: calls may be missing, because of tls-without-plaintext: java",
        "tracerig: warning: call 1 had part of the reply masked or lost, and the agent will get that",
        "started",
    ]


def test_a_reply_that_names_the_old_folder_is_warned_of(tmp_path):
    first = Place(tmp_path / "a")
    first.record(Script(commands=(f"ls {first.work}/",)), [*AGENT, "go"])
    assert (
        f"the replies name files in {first.work}"
        in Place(tmp_path / "b").replay(first.trace, ["true"]).stderr
    )


def test_a_format_1_trace_replays(tmp_path):
    old = Path(__file__).parents[1] / "recorder/fixtures/format-1.db"
    with tracerig.open_trace(old) as trace:
        calls = [(trace.request(call).body, call) for call in trace.calls()]
    lines = [
        f"curl -sS $OPENAI_BASE_URL/chat/completions -o {n} --data '{json.dumps(body)}'"
        for n, (body, _) in enumerate(calls)
    ]
    place = Place(tmp_path)
    done = place.replay(old, ["sh", "-c", "; ".join(lines)], "--strict", "-o", place.trace)
    with tracerig.open_trace(place.trace) as trace:
        assert [x.response_sha256 for x in trace.calls()] == [call.response_sha256 for _, call in calls]
    assert "never came" not in done.stderr


def test_a_saved_recording_is_small_masked_and_enough(tmp_path):
    script = Script(commands=("echo $OPENAI_API_KEY", "seq 5000", *["true"] * 10))
    first = Place(tmp_path / "a").record(script, [*AGENT, "go"])
    saved = tmp_path / "saved.json"
    assert run("export", first.trace, "--format=recording", "-o", saved).returncode == 0
    assert KEY not in saved.read_text()
    assert saved.read_text().count(r"4998\n4999") == 1
    first.trace.unlink()
    # As a checkout on Windows has it.
    saved.write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n"))
    second = Place(tmp_path / "b")
    done = tracerig.replay(saved, [*AGENT, "go"], strict=True, env=second.env, cwd=second.work)
    assert (done.returncode, done.differences, done.matched) == (0, [], 13)


@pytest.mark.parametrize("status", ["null", "20"])
def test_a_reply_whose_status_was_edited_away_is_refused(first, tmp_path, status):
    saved = tmp_path / "saved.json"
    text = run("export", first.trace, "--format=recording", text=True).stdout
    saved.write_text(text.replace('"status":200', f'"status":{status}', 1))
    done = Place(tmp_path).replay(saved, ["true"])
    assert (done.returncode, "no valid HTTP status" in done.stderr) == (2, True)


def test_a_real_key_is_not_told_in_a_difference(first, tmp_path):
    key = "sk-another-Zq7vK2mW9xR4tB8nL5cJ3hF6"
    place = Place(tmp_path, {"work/tests.txt": key})
    done = place.replay(first.trace, [*AGENT, "test it"], env={"OPENAI_API_KEY": key})
    assert 'is now "<masked>"' in done.stderr


@pytest.mark.parametrize(
    ("file", "argv", "status", "words"),
    [
        ("nothing.db", ["true"], 2, "cannot read"),
        (__file__, ["true"], 2, "export --format recording"),
        (None, [], 2, "no command"),
        (None, ["no-such-program"], 127, "cannot run no-such-program"),
        (None, ["sh", "-c", "exit 7"], 7, "never came"),
        (None, ["sh", "-c", "kill -TERM $$"], -15, "never came"),
    ],
)
def test_statuses(first, tmp_path, file, argv, status, words):
    done = Place(tmp_path).replay(file or first.trace, argv)
    assert (done.returncode, words in done.stderr) == (status, True)


def test_the_recording_is_not_overwritten(first, tmp_path):
    assert "would replace" in Place(tmp_path).replay(first.trace, ["true"], "-o", first.trace).stderr
