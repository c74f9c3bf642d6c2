import json

from tests.recorder.helpers import tracerig
from tests.replay.helpers import AGENT, Place
from tracerig.model.script import Script

CONNECT = "bash -c ': </dev/tcp/127.0.0.1/9'"


def test_two_runs_that_did_other_things(tmp_path):
    a = Place(tmp_path / "a").record(Script(text="done", commands=("echo 1 > a.txt",)), [*AGENT, "go"])
    b = Place(tmp_path / "b").record(
        Script(text="gave up", commands=("echo 2 | tee b.txt", CONNECT)), [*AGENT, "go"]
    )
    done = tracerig("diff", a.trace, b.trace, "--json")
    found = json.loads(done.stdout)
    texts = [each["text"] for each in found["differences"]]
    assert (done.returncode, found["same"]) == (1, False)
    was, now = (
        json.dumps(f'shell {{"command":"{line}"}}') for line in ("echo 1 > a.txt", "echo 2 | tee b.txt")
    )
    assert texts[0] == f"call 1: tool call {was} is now {now}"
    assert {
        'call 2: tool result "" is now "2"',
        "call 3 is new",
        "file only in A: created a.txt",
        "file only in B: created b.txt",
        "host only in B: 127.0.0.1:9 (refused)",
    } <= set(texts)
    assert {"tokens", "cost"} <= {each["kind"] for each in found["differences"]}


def test_a_run_is_the_same_as_itself_and_a_missing_file_is_no_verdict(tmp_path):
    a = Place(tmp_path).record(None, [*AGENT, "go"])
    assert json.loads(tracerig("diff", a.trace, a.trace, "--json").stdout)["same"] is True
    assert tracerig("diff", a.trace, tmp_path / "nothing").returncode == 2
