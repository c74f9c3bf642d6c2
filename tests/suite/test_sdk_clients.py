"""Every SDK client sends what its scenario says, which no `expect` key can tell."""

import base64
import hashlib
import json

from tests.suite.helpers import results, subjects, tracerig
from tests.tracers.helpers import write_tracer
from tracerig.model.conversation import Media, Text
from tracerig.paths import shipped

IMAGE = json.loads((shipped() / "cases/sdk-image/scenario.json").read_text())["image"]


def test_each_client_sends_the_whole_scenario(tmp_path):
    case = tmp_path / "all-parts"
    case.mkdir()
    (case / "case.toml").write_text(
        'description = "All"\ninclude = "${workloads}/sdk/clients.toml"\nprompt = "${marker}"'
    )
    scenario = {
        "turns": ["structured", "helper"],
        "system": "s",
        "history": 2,
        "parts": ["p"],
        "image": IMAGE,
    }
    (case / "scenario.json").write_text(json.dumps(scenario | {"padding": 20}), encoding="utf-8-sig")
    done = tracerig("check", case, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stdout
    runs = subjects(tmp_path / "out")
    assert len(runs) == 6
    for name, subject in runs.items():
        first, second = (call for call in subject.ledger.calls if subject.marker in str(call.body))
        assert set(json.loads(first.reply.text)) == {"city", "celsius", "dry"}, name
        assert (first.streamed, second.streamed) == (False, True), name
        assert [(turn.role, part) for turn in second.conversation for part in turn.parts] == [
            ("system", Text("s")),
            ("user", Text("Message 1 of the history.")),
            ("assistant", Text("Message 2 of the history.")),
            ("user", Text(f"{subject.marker} 000000000 000000001")),
            ("user", Text("p")),
            ("user", Media("image/png", hashlib.sha256(base64.b64decode(IMAGE)).hexdigest())),
            ("assistant", Text(first.reply.text)),
            ("user", Text("Go on.")),
        ], name


def test_a_tracer_gets_only_the_runs_that_it_needs(tmp_path):
    builtin = (shipped() / "src/tracerig/tracers/builtin/tracer.toml").read_text()
    tracer = write_tracer(tmp_path, head='needs = ["anthropic-sdk"]\n', body=builtin, evidence="")
    tracerig("check", "sdk-whole", "node-fetch", "--tracer", tracer, "--out", tmp_path / "out")
    by_case = {each["case"]: each for each in results(tmp_path / "out")}
    whole = by_case["sdk-whole"]
    assert (whole["verdict"], whole["partial"], [run["name"] for run in whole["runs"]]) == (
        "pass",
        False,
        ["anthropic"],
    )
    assert list(whole["versions"]) == ["sdk-python"]
    assert by_case["node-fetch"]["verdict"] == "unsupported"
