"""A case takes its replies from a recording of what real providers said."""

import json

import pytest

from tests.decode.cassettes import recordings
from tests.recorder.helpers import ScriptedEngine, request, response
from tests.suite.helpers import results, subjects, tracerig

CASE = """
description = "What a provider once said"
include = "${workloads}/sdk/clients.toml"
provider = { recording = "said.json" }
"""
ROUTES = {"openai-chat": "/v1/chat/completions", "anthropic": "/v1/messages"}


@pytest.mark.parametrize("client", ROUTES)
def test_a_tracer_is_judged_on_it(corpus, tmp_path, client):
    real = next(
        each
        for each in recordings(corpus)
        if each.path.partition("?")[0] == ROUTES[client]
        and "event-stream" in each.content_type
        and b"tool" not in each.body
    )
    with ScriptedEngine(tmp_path / "t.db") as engine:
        engine.write(stream := engine.open(), request(real.request, real.path.encode()))
        engine.read(stream, response(real.body))
    (case := tmp_path / "real").mkdir()
    (case / "case.toml").write_text(CASE)
    (case / "scenario.json").write_text(json.dumps({"turns": ["stream"]}))
    assert (
        tracerig("export", tmp_path / "t.db", "--format=recording", "-o", case / "said.json").returncode == 0
    )

    done = tracerig("check", case, f"--run={client}", "--out", tmp_path / "out")
    assert results(tmp_path / "out")[0]["verdict"] == "pass", done.stdout
    (subject,) = subjects(tmp_path / "out").values()
    said = json.loads(tracerig("show", tmp_path / "t.db", "--json").stdout)["calls"][0]
    assert said["response_sha256"] in {call.response_sha256 for call in subject.ledger.calls}


def test_a_recording_that_is_not_there_is_found_when_the_case_is_read(tmp_path):
    (tmp_path / "case.toml").write_text(CASE)
    done = tracerig("check", tmp_path)
    assert (done.returncode, "said.json: No such file" in done.stderr) == (2, True)
